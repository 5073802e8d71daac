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
mod graft;
mod graph;
mod index;
mod kept;
mod moves;
mod mutate;
mod nest;
mod read;
mod region;
mod rewrites;
mod strategy;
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
    /// What every schedule starts with: the directives that are kept, then the `rfactor`s.
    opening: Vec<Chain>,
    /// A wrapper that ends up inline does nothing, and is left out of the schedule.
    wrappers: Vec<(Name, Chain)>,
    /// The result of all of those rewrites, with the loops that they leave.
    start: Plan,
    graph: Arc<Graph>,
}

impl Space {
    /// The space that rewrites nothing, then one for each way of tiling filters and of factoring that may
    /// pay. All their schedules start with `kept`, and add only what it leaves open.
    pub fn all(
        pipeline: &Pipeline,
        sizes: &Sizes,
        options: &Options,
        kept: &Schedule,
    ) -> Result<Vec<Space>, SpaceError> {
        let mut spaces = Space::after(pipeline, sizes, options, kept)?;
        for chains in rewrites::filter_strategies(pipeline, spaces[0].graph.as_ref(), options, kept)? {
            let opening = Schedule { chains: [&kept.chains[..], &chains].concat() };
            // A tiled filter's pieces may have the names of other Funcs.
            spaces.extend(Space::after(pipeline, sizes, options, &opening).into_iter().flatten());
        }
        Ok(spaces)
    }

    /// One space for each way of factoring.
    fn after(
        pipeline: &Pipeline,
        sizes: &Sizes,
        options: &Options,
        kept: &Schedule,
    ) -> Result<Vec<Space>, SpaceError> {
        let (base, given) = kept.partial(pipeline, options.strict_float)?;
        let mentioned = kept.mentions().into_iter().chain(given.keys().copied()).collect();
        let rewritten = |chains: Vec<Chain>| {
            let (plan, _) = Schedule { chains }.partial(pipeline, false)?;
            let mut graph = Graph::new(&plan.pipeline, sizes, options)?;
            graph.pin(&plan, &given, sizes);
            Ok::<_, SpaceError>((plan, Arc::new(graph)))
        };
        let unfactored = rewritten(kept.chains.clone())?;
        let space = |factorings: Vec<Chain>| {
            let opening = [&kept.chains[..], &factorings].concat();
            let (mut start, mut graph) =
                if factorings.is_empty() { unfactored.clone() } else { rewritten(opening.clone())? };
            let wrappers = rewrites::wrappers(&start.pipeline, &graph, &mentioned);
            if !wrappers.is_empty() {
                let chains = opening.iter().chain(wrappers.iter().map(|wrapper| &wrapper.1));
                (start, graph) = rewritten(chains.cloned().collect())?;
            }
            Ok(Space { pipeline: pipeline.clone(), opening, wrappers, start, graph })
        };
        let factorings =
            rewrites::factorings(&base.pipeline, &unfactored.1, &mentioned, options.strict_float);
        factorings.into_iter().map(space).collect()
    }

    /// The space of the pipeline's own Funcs alone.
    pub fn without_rewrites(
        pipeline: &Pipeline,
        sizes: &Sizes,
        options: &Options,
    ) -> Result<Space, SpaceError> {
        let (start, mut graph) =
            (Schedule::default().apply(pipeline)?, Graph::new(pipeline, sizes, options)?);
        graph.pin(&Schedule::default().partial(pipeline, false)?.0, &Default::default(), sizes);
        let graph = Arc::new(graph);
        Ok(Space { pipeline: pipeline.clone(), opening: Vec::new(), wrappers: Vec::new(), start, graph })
    }

    /// The nest in which nothing is decided.
    pub fn root(&self) -> LoopNest {
        LoopNest::new(self.graph.clone())
    }

    pub fn contains(&self, nest: &LoopNest) -> bool {
        Arc::ptr_eq(&self.graph, nest.graph())
    }
}
