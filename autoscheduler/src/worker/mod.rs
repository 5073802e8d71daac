//! Generated code under trial runs in a process of its own, so that a crash or a hang costs one
//! trial. [`Runner`] is the parent's side, and [`serve`] the worker's.

mod process;
mod protocol;
mod reference;
mod runner;
mod serve;

pub use protocol::Baseline;
pub use runner::{Bench, Job, Runner, Unusable};
pub use serve::serve;

/// The argument that makes the executable call [`serve`].
pub const SUBCOMMAND: &str = "worker";
