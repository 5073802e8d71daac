//! Schedules: in what order, and where, a pipeline is computed. None changes the result.
//!
//! A [`Schedule`] is a list of directives. [`Schedule::apply`] follows them one by one, refusing
//! any that is wrong by itself, then checks how the Funcs' loops nest and gives a [`Plan`].

mod apply;
mod builder;
mod directive;
mod error;
mod generate;
mod legality;
mod plan;
#[cfg(test)]
mod tests;

pub use apply::{Expanded, Given, MAX_FACTOR, folded, tagged_loops};
pub(crate) use builder::Term;
pub use builder::{Amount, ChainBuilder, Factor, ScheduleBuilder, StageName};
pub use directive::{
    Alignment, Chain, ComputeWith, Directive, FilterRewrite, Level, OUTERMOST, Prefetch, Schedule, Tail,
};
pub use error::ScheduleError;
pub use generate::{plain, random};
pub use legality::associativity::{Combiner, is_order_free};
pub use plan::{Bound, Dim, FuncPlan, Plan, Role, Specialization, Split, StagePlan, StorageDim};
