//! The search space: the schedules worth trying for a pipeline, and the moves that reach them.
//!
//! A [`Space`] fixes the rewrites of the call graph. In it a [`LoopNest`] grows by one [`Choice`] per
//! Func, from the outputs back, and becomes a [`Schedule`] when it is complete. Any legal schedule
//! can be read back as a nest, so costs are only ever computed from nests.
//!
//! Ensures: every nest that the moves reach is right at every size. Sizes are estimates, and all
//! regions here are approximate; they steer the choices, and legality never rests on them.

mod body;
mod choice;
mod emit;
mod graph;
mod index;
mod moves;
mod mutate;
mod nest;
mod overrun;
mod read;
mod region;
mod rewrites;
mod tails;
mod tiling;

use std::sync::Arc;

pub use body::{Access, Body, OP_KINDS, OpKind, SHORT, Work};
pub use choice::{Choice, Loop, Loops, Placement, Site};
pub use emit::{FuncVar, StageScheduleState};
pub use graph::{BufferInfo, FuncInfo, Graph, SpaceError, Stage, Variable};
pub use index::Index;
pub use nest::{Frame, LoopNest, Node, Realization, StageId};
pub use region::{Certainty, HIDDEN, Mask, Region, Span, bit, key_of, points};

use crate::ir::Name;
use crate::options::Options;
use crate::pipeline::{Pipeline, Sizes};
use crate::schedule::{Chain, Plan, Schedule};

/// The schedules of a pipeline that factor the same reductions in the same way.
pub struct Space {
    pipeline: Pipeline,
    factorings: Vec<Chain>,
    /// A wrapper that ends up inline does nothing, and is left out of the schedule.
    wrappers: Vec<(Name, Chain)>,
    /// The result of all of those rewrites, with the loops that they leave.
    start: Plan,
    graph: Arc<Graph>,
}

impl Space {
    /// The space that factors nothing, then one for each way of factoring that may pay.
    pub fn all(pipeline: &Pipeline, sizes: &Sizes, options: &Options) -> Result<Vec<Space>, SpaceError> {
        let plain = Arc::new(Graph::new(pipeline, sizes, options)?);
        let graph_of = |plan: &Plan| Graph::new(&plan.pipeline, sizes, options).map(Arc::new);
        let space = |factorings: Vec<Chain>| {
            let mut schedule = Schedule { chains: factorings.clone() };
            let mut start = schedule.apply(pipeline)?;
            let mut graph = if factorings.is_empty() { plain.clone() } else { graph_of(&start)? };
            let wrappers = rewrites::wrappers(&start.pipeline, &graph);
            if !wrappers.is_empty() {
                schedule.chains.extend(wrappers.iter().map(|wrapper| wrapper.1.clone()));
                start = schedule.apply(pipeline)?;
                graph = graph_of(&start)?;
            }
            Ok(Space { pipeline: pipeline.clone(), factorings, wrappers, start, graph })
        };
        rewrites::factorings(pipeline, &plain, options.strict_float).into_iter().map(space).collect()
    }

    /// The nest in which nothing is decided.
    pub fn root(&self) -> LoopNest {
        LoopNest::new(self.graph.clone())
    }

    pub fn contains(&self, nest: &LoopNest) -> bool {
        Arc::ptr_eq(&self.graph, nest.graph())
    }
}
