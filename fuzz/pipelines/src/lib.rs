//! Runs random pipelines under plain, searched and random schedules, on data that is tame or hostile.
//!
//! Every access is checked, by guard pages. Values are checked wherever the language defines them.

mod case;
mod data;
mod generate;
mod memory;
mod reference;
mod shrink;

pub use case::{Case, Failure, Kind, Tally};
pub use memory::run_guarded;
pub use shrink::shrink;
