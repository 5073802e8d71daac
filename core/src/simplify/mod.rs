//! The simplifier, its rewriter and its rules.

mod expand;

pub use expand::expand;
