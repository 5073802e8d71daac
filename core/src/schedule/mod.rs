//! Schedules: in what order, and where, a pipeline is computed. None changes the result.

mod directive;
mod plan;

pub use directive::{Alignment, Chain, ComputeWith, Directive, Level, OUTERMOST, Prefetch, Schedule, Tail};
pub use plan::{Bound, Dim, FuncPlan, Plan, Role, Specialization, Split, StagePlan, StorageDim};
