//! Research on schedules: the loop of `loopwright autotune` with a [`CostModel`] or a [`Strategy`] of your own, and
//! its parts one by one. A [`Problem`] proposes and describes schedules, and a [`Lab`] tries them.
//!
//! Trials are compiled, checked, timed and logged as on the command line, so `loopwright report` can compare the logs.
//! `examples/own_cost_model.rs` and `examples/own_strategy.rs` are whole programs.

mod arrays;
mod explanation;
mod hosts;
mod interrupter;
mod lab;
mod model;
mod network;
mod problem;
mod state;
mod strategy;
mod trial;
mod tuner;

pub use arrays::{Arrays, Dataset};
pub use explanation::Explanation;
pub use hosts::Hosts;
pub use interrupter::Interrupter;
pub use lab::{Lab, Tuned};
pub use model::{CostModel, Example, Stage};
pub use network::Network;
pub use problem::{Problem, Search};
pub use state::State;
pub use strategy::{Nest, Space, Strategy};
pub use trial::{Outcome, Trial};
pub use tuner::{Baseline, Tuner};
