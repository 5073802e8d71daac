//! The counting mode: what the lowered code of each stage executes at given sizes.
//!
//! It follows the code's loops and branches, with no data and no machine code, so it serves any target.
//! A condition on data is taken to hold. Values are hoisted and shared as `policy` says that LLVM will.

mod flow;
mod tally;
#[cfg(test)]
mod tests;

use indexmap::IndexMap;

use crate::ir::Name;
use crate::lower::{LowerError, snapshots};
use crate::options::Options;
use crate::pipeline::Sizes;
use crate::policy::Operations;
use crate::schedule::Plan;

/// Totals for one run. Those of an inline Func with updates go to the stage that it is in.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct StageCounts {
    /// With those that a tail computes twice, or past the end.
    pub points: f64,
    pub operations: Operations,
    /// The first stage that writes a Func has its allocations.
    pub heap_allocations: f64,
    /// Iterations of the stage's own parallel loops.
    pub tasks: f64,
}

/// By Func and number: zero for the pure definition, and one more than its own for an update.
pub type Counts = IndexMap<(Name, usize), StageCounts>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effort {
    Exact,
    /// A few iterations stand for all of a long loop, so the time does not grow with the sizes.
    Sampled,
}

#[derive(Debug, thiserror::Error)]
pub enum CountError {
    #[error(transparent)]
    Lower(#[from] LowerError),
    #[error("cannot count the loop `{0}`, whose extent depends on the data")]
    DependsOnData(Name),
}

pub fn count(plan: &Plan, options: &Options, sizes: &Sizes, effort: Effort) -> Result<Counts, CountError> {
    let mut plan = plan.clone();
    plan.confine_to(sizes);
    // Points are plain to see before there are vectors, and operations before they are lifted into others.
    let [loops, vectors] = snapshots(&plan, options, ["build-loops", "accumulate"])?;
    let mut counts = Counts::default();
    tally::points(&plan, &loops, flow::follow(&loops.body, sizes, effort)?, &mut counts);
    tally::work(&plan, &vectors, flow::follow(&vectors.body, sizes, effort)?, &options.target, &mut counts);
    Ok(counts)
}
