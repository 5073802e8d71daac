//! The search space: the schedules worth trying for a pipeline, and the moves that reach them.
//!
//! A [`Space`] fixes the rewrites of the call graph. In it a [`LoopNest`] grows by one [`Choice`] per
//! Func, from the outputs back, and becomes a [`Schedule`] when it is complete. Any legal schedule
//! can be read back as a nest, so costs are only ever computed from nests.
//!
//! Ensures: every nest that the moves reach is right at every size. Sizes are estimates; they steer
//! the choices, and legality never rests on them.

mod config;
mod convert;
mod graph;
mod kept;
mod moves;
mod nest;
mod steps;

use std::sync::Arc;

pub use config::{ConfigError, LIMITS, Limit, Limits, SpaceConfig};
pub use convert::{FuncVar, StageScheduleState};
pub use graph::{
    Access, Body, BufferId, BufferInfo, Certainty, FuncId, FuncInfo, Graph, HIDDEN, Index, LoopId, Mask,
    Region, SHORT, SpaceError, Span, StageId, StageInfo, Variable, Work, bit, key_of, points,
};
pub use moves::{MOVES, Move};
pub use nest::{Census, Choice, Frame, Layout, Loop, LoopNest, Loops, Node, Placement, Realization, Site};
use steps::Rewriting;

use crate::ir::Name;
use crate::options::Options;
use crate::pipeline::{Pipeline, Sizes};
use crate::schedule::{Chain, Plan, Schedule};

/// The schedules of a pipeline that rewrite its call graph in the same way.
pub struct Space {
    pipeline: Pipeline,
    /// What every schedule starts with: the directives that are kept, then the rewrites.
    opening: Schedule,
    /// The last move that rewrote the pipeline, if one did.
    pub rewrite: Option<&'static str>,
    /// A wrapper that ends up inline does nothing, and is left out of the schedule.
    wrappers: Vec<(Name, Chain)>,
    /// The result of all of those, with the loops that they leave.
    start: Plan,
    graph: Arc<Graph>,
}

impl Space {
    /// The space that rewrites nothing, then one for each rewrite that the moves offer. All their
    /// schedules start with `kept`, and add only what it leaves open.
    pub fn all(
        pipeline: &Pipeline,
        sizes: &Sizes,
        options: &Options,
        config: &SpaceConfig,
        kept: &Schedule,
    ) -> Result<Vec<Space>, SpaceError> {
        let after = |opening: Schedule, wrappers: Vec<(Name, Chain)>| {
            let chains =
                opening.chains.iter().chain(wrappers.iter().map(|wrapper| &wrapper.1)).cloned().collect();
            let (start, given) = Schedule { chains }.partial(pipeline, options.strict_float)?;
            let mut graph = Graph::new(&start, sizes, options, config)?;
            graph.pin(&start, &given, sizes);
            Ok::<_, SpaceError>(Space {
                pipeline: pipeline.clone(),
                opening,
                rewrite: None,
                wrappers,
                start,
                graph: graph.into(),
            })
        };
        let bare = after(kept.clone(), Vec::new())?;
        let opening = config.moves().flat_map(|each| (each.opening)(&Rewriting::new(&bare, kept, options)));
        let chains: Vec<Chain> = kept.chains.iter().cloned().chain(opening).collect();
        let mut spaces =
            vec![if chains == kept.chains { bare } else { after(Schedule { chains }, Vec::new())? }];
        for each in config.moves() {
            for space in std::mem::take(&mut spaces) {
                let rewrites = (each.rewrites)(&Rewriting::new(&space, kept, options)).into_iter();
                let openings =
                    rewrites.map(|chains| Schedule { chains: [&space.opening.chains[..], &chains].concat() });
                // A rewrite may be illegal, or its Funcs may have the names of others.
                let others: Vec<Space> = openings.flat_map(|opening| after(opening, Vec::new())).collect();
                let others = others.into_iter().map(|other| Space { rewrite: Some(each.name), ..other });
                spaces.extend([space].into_iter().chain(others));
            }
        }
        let wrapped = |space: Space| match Rewriting::new(&space, kept, options).wrappers() {
            wrappers if wrappers.is_empty() => Ok(space),
            wrappers => Ok(Space { rewrite: space.rewrite, ..after(space.opening, wrappers)? }),
        };
        spaces.into_iter().map(wrapped).collect()
    }

    /// The nest in which nothing is decided.
    pub fn root(&self) -> LoopNest {
        LoopNest::new(self.graph.clone())
    }

    pub fn contains(&self, nest: &LoopNest) -> bool {
        Arc::ptr_eq(&self.graph, nest.graph())
    }
}
