//! From a nest to the directives that a person would write for it, and back.

mod emit;
mod equivalence;
mod read;
mod state;
#[cfg(test)]
mod tests;

pub(super) use read::{innermost, loops_of};
pub use state::{FuncVar, StageScheduleState};
