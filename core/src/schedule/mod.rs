//! Schedules: in what order, and where, a pipeline is computed. None changes the result.
//!
//! A [`Schedule`] is a list of directives. [`Schedule::apply`] follows them one by one, refusing
//! any that is wrong by itself, then checks how the Funcs' loops nest and gives a [`Plan`].

mod apply;
mod associativity;
mod builder;
mod directive;
mod error;
mod filters;
mod fusion;
mod json;
mod lineage;
mod loops;
mod operand;
mod partial;
mod placement;
mod plain;
mod plan;
mod random;
mod rfactor;
mod storage;
mod tagged;
#[cfg(test)]
mod tests;
mod wrap;

pub use associativity::{Combiner, is_order_free};
pub use builder::{Amount, ChainBuilder, Factor, ScheduleBuilder, StageName};
pub use directive::{
    Alignment, Chain, ComputeWith, Directive, FilterRewrite, Level, OUTERMOST, Prefetch, Schedule, Tail,
};
pub use error::ScheduleError;
pub use filters::Expanded;
pub use operand::MAX_FACTOR;
pub use partial::Given;
pub use plain::plain;
pub use plan::{Bound, Dim, FuncPlan, Plan, Role, Specialization, Split, StagePlan, StorageDim};
pub use random::random;
