//! The simplifier, its rewriter and its rules.

mod expand;
mod lift;
pub mod rewrite;
pub mod rules;
#[cfg(test)]
mod testing;

pub use expand::expand;
pub use lift::{Lifter, lift};
