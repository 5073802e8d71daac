//! The call graph as the moves that rewrite it see it.

use rustc_hash::FxHashSet;

use crate::ir::Name;
use crate::options::Options;
use crate::pipeline::Pipeline;
use crate::schedule::{Chain, Directive, Schedule};
use crate::space::{FuncId, Graph, Space, StageInfo};

pub struct Rewriting<'a> {
    /// As it was declared, and the directives so far.
    pub declared: &'a Pipeline,
    pub opening: &'a Schedule,
    /// With those applied.
    pub pipeline: &'a Pipeline,
    pub graph: &'a Graph,
    pub options: &'a Options,
    /// The Funcs and buffers that are to be left alone, since a user's directives or a filter's have scheduled them.
    pub mentioned: FxHashSet<Name>,
}

/// A Func that copies `producer` for `consumers`, or for all if there are none.
pub struct Wrapper {
    pub producer: Name,
    pub consumers: Vec<Name>,
    /// Ends its name.
    pub suffix: &'static str,
}

impl<'a> Rewriting<'a> {
    pub fn new(space: &'a Space, kept: &Schedule, options: &'a Options) -> Rewriting<'a> {
        let Space { pipeline: declared, opening, start, graph, .. } = space;
        let adds_func = |chain: &&Chain| chain.directives.iter().any(|it| it.new_func().is_some());
        let added = opening.chains[kept.chains.len()..].iter().filter(|chain| !adds_func(chain));
        let scheduled = Schedule { chains: kept.chains.iter().chain(added).cloned().collect() };
        let mut mentioned = scheduled.mentions();
        // Directives may also reach the pieces of a filter by their tags.
        mentioned.extend(
            graph.funcs().filter(|&func| graph[func].pin.is_scheduled()).map(|func| graph[func].func.name),
        );
        Rewriting { declared, opening, pipeline: &start.pipeline, graph, options, mentioned }
    }

    pub fn is_long_reduction(&self, stage: &StageInfo) -> bool {
        stage.reduction_trips() >= self.graph.config.limits.short_reduction.into()
    }

    /// The Funcs that are open to a rewrite, and fold a long reduction into each of their points.
    pub fn contractions(&self) -> impl Iterator<Item = FuncId> {
        self.graph.funcs().filter(|&func| {
            let info = &self.graph[func];
            info.func.is_pointwise()
                && !self.mentioned.contains(&info.func.name)
                && info.stages.iter().any(|stage| self.is_long_reduction(stage))
        })
    }

    /// Those of all moves, each with its name.
    pub fn wrappers(&self) -> Vec<(Name, Chain)> {
        let mut all: Vec<(Name, Chain)> = Vec::new();
        for Wrapper { producer, consumers, suffix } in
            self.graph.config.moves().flat_map(|each| (each.wrappers)(self))
        {
            let name =
                self.fresh_func(&format!("{producer}_{suffix}"), |name| all.iter().any(|it| it.0 == name));
            all.push((name, Chain { func: producer, directives: vec![Directive::In { consumers, name }] }));
        }
        all
    }

    pub fn fresh_func(&self, stem: &str, is_taken: impl Fn(Name) -> bool) -> Name {
        let stem: String =
            stem.chars().map(|letter| if letter.is_alphanumeric() { letter } else { '_' }).collect();
        let is_param = |name: Name| self.pipeline.params.iter().any(|param| param.name == name);
        fresh(&stem, |name| self.pipeline.source(name).is_some() || is_param(name) || is_taken(name))
    }
}

pub fn fresh(stem: &str, is_taken: impl Fn(Name) -> bool) -> Name {
    let (mut name, mut number) = (Name::from(stem), 1);
    while is_taken(name) {
        number += 1;
        name = format!("{stem}{number}").into();
    }
    name
}

/// Set `n` has the `n`th of each of `ways`, or the last of one that has fewer. All combinations would be too many.
pub fn nth_of_each<T: Clone>(ways: &[Vec<T>]) -> impl Iterator<Item = Vec<T>> {
    let most = ways.iter().map(Vec::len).max().unwrap_or(0);
    (0..most).map(|n| ways.iter().filter_map(|ways| ways.get(n).or(ways.last())).cloned().collect())
}
