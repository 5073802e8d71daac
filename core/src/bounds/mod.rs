//! Finds which coordinates of each buffer are accessed.
//!
//! Ensures: a region may be too large, never too small.
//! Ignores: the target, so every backend shares these bounds.

mod indices;
mod inputs;
mod interval;
mod monotonic;
mod regions;

pub use indices::bound_indices;
pub use inputs::required_inputs;
pub use interval::{Interval, Intervals};
pub use monotonic::{Trend, trend};
pub use regions::{Accesses, Demand, FuncRegions, Region, Span, buffer_region, rvar_span};

use crate::ir::Name;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("`{user}` uses `{buffer}` at coordinates that have no bounds in dimension {dim}; clamp the index")]
pub struct BoundsError {
    pub user: Name,
    pub buffer: Name,
    pub dim: usize,
}
