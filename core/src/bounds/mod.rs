//! Finds which coordinates of each buffer are accessed.
//!
//! Ensures: a region may be too large, never too small, whatever the data.
//! Ignores: the target, so every backend shares these bounds.

mod accesses;
mod coordinates;
mod edges;
mod hints;
mod index_inputs;
mod interval;
mod monotonic;
mod overflow;
mod predicate;
mod regions;
mod sized;

pub use accesses::{Check, Guards, Inputs, Window, guard_accesses};
pub use coordinates::is_exact;
pub use edges::{Exposure, may_jump, paddable, paddable_over};
pub use hints::with_plain_hints;
pub use index_inputs::index_ranges;
pub use interval::{Interval, Intervals};
pub use monotonic::slope;
pub use overflow::coordinates_fit;
pub use regions::{Accesses, Demand, FuncRegions, Region, Span, buffer_region, rvar_span};
pub use sized::{required_inputs, unstorable};

use crate::ir::Name;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("`{user}` uses `{buffer}` at coordinates that have no bounds in dimension {dim}; clamp the index")]
pub struct BoundsError {
    pub user: Name,
    pub buffer: Name,
    pub dim: usize,
}
