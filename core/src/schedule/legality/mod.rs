//! What a whole schedule must satisfy, and the proofs that let a reduction be regrouped.

pub(super) mod associativity;
mod fusion;
pub(super) mod placement;
