//! The simplifier, its rewriter and its rules.
//!
//! Index arithmetic has a normal form and a prover of its own, since lowering lives on cancelling
//! terms and comparing bounds. Everything else is simplified by the table of rules.

mod index;
mod lift;
mod prove;
mod range;
pub mod rewrite;
pub mod rules;
mod scope;
mod simplifier;
mod stmt;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;

pub use lift::{Lifter, lift};
pub use simplifier::Simplifier;

use crate::ir::Expr;

/// Simplifies `e` with nothing known about its variables.
pub fn simplify(e: &Expr) -> Expr {
    Simplifier::default().expr(e)
}
