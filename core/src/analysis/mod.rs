//! What can be said of an expression without running it. Each question has one answer, here, which
//! the simplifier, bounds inference, the schedulers and the search space all ask for.

mod linear;
mod purity;
mod range;
mod slope;
#[cfg(test)]
mod tests;

pub use linear::{Limit, Linear, VAST, gcd, is_index, rank};
pub use purity::independent_vars;
pub use range::{Ranges, Undefined, ValueRange, transfer};
pub use slope::{Sign, Slope, slopes};
