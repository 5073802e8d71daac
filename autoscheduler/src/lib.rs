//! Beam search, measuring, tuning and the log. Internal to Loopwright: nothing here is a stable API.

mod advice;
pub mod audition;
pub mod collect;
pub mod data;
pub mod deadline;
pub mod explain;
pub mod lab;
pub mod log;
pub mod machine;
pub mod measure;
pub mod problem;
pub mod random;
pub mod samples;
pub mod search;
pub mod tune;
pub mod worker;
