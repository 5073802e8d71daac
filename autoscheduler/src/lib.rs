//! Beam search, measuring, tuning and the log. Internal to Loopwright: nothing here is a stable API.

pub mod data;
pub mod log;
pub mod measure;
pub mod search;
