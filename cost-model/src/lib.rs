//! Predicts how long a schedule takes. Internal to Loopwright: nothing here is a stable API.
//!
//! The time of a pipeline is the sum over its stages. For each, [`StageFacts`] counts what it does;
//! [`TERMS`] prices those counts by the machine's probes; and a small network, which reads [`FEATURES`], corrects
//! each price by a factor.

mod calibrate;
mod evaluate;
mod facts;
mod features;
mod model;
mod probes;
mod remaining;
mod sample;
mod terms;
#[cfg(test)]
mod tests;
mod train;
mod weights;

pub use calibrate::{Calibration, calibrate};
pub use evaluate::{Evaluation, Scores, evaluate};
pub use facts::StageFacts;
pub use features::{FEATURES, Feature};
pub use model::{Analytic, Cost, Learned, Model};
pub use remaining::remaining_seconds;
pub use sample::Sample;
pub use terms::{TERMS, Term};
pub use train::{Training, train};
