//! From a loop nest to a schedule. Every decision is in the nest by now; here they only get names.

use itertools::Itertools;

use super::{FuncVar, StageScheduleState};
use crate::ir::{Expr, Field, LoopKind, Name};
use crate::schedule::{Chain, ComputeWith, Directive, Level, OUTERMOST, Schedule, Tail};
use crate::space::kept::Place;
use crate::space::nest::Conditions;
use crate::space::{
    Choice, FuncId, FuncInfo, Loop, LoopId, LoopNest, Placement, Site, Space, StageId, StageInfo,
};

impl Space {
    /// The schedule of a complete nest.
    pub fn schedule(&self, nest: &LoopNest) -> Schedule {
        let graph = &*self.graph;
        let is_stored =
            |name: Name| graph.func_named(name).is_some_and(|func| nest[func].placement().is_some());
        let wrappers = self.wrappers.iter().filter(|(name, _)| is_stored(*name)).map(|(_, chain)| chain);
        let mut chains: Vec<Chain> = self.opening.chains.iter().chain(wrappers).cloned().collect();
        let level = |site: Site| match site {
            Site::Root => Level::Root,
            Site::Loop(id) => {
                Level::At { func: graph[id.stage.func].func.name, stage: None, var: self.name_of(nest, id) }
            }
        };
        for stage in nest.funcs().flat_map(|func| graph.stages(func)) {
            let info = &graph[stage.func];
            let branches = match &nest[stage.func].choice {
                Choice::Inline { unrolled: true } if !info.pin.has_level => {
                    vec![unroll_reduction(&graph[stage])]
                }
                Choice::Inline { .. } => Vec::new(),
                Choice::Stored(placement) => {
                    let mut branches = self.state(nest, stage).branches();
                    if let Some(pure) = branches.last_mut().filter(|_| stage.index == 0) {
                        let panels = nest.panel_width(stage.func).map(|width| Directive::SplitStorage {
                            var: info.func.args[placement.innermost],
                            width: Expr::index(width.into()),
                        });
                        pure.splice(..0, place(info, placement, level).into_iter().chain(panels));
                        pure.extend(
                            nest.sibling(stage.func)
                                .filter(|_| placement.joins)
                                .map(|it| self.join(nest, it)),
                        );
                    }
                    branches
                }
            };
            chains.extend(
                branches.into_iter().filter_map(|it| Chain::of_stage(info.func.name, stage.index, it)),
            );
        }
        Schedule { chains }
    }

    /// Shares all the loops of `sibling` that are around its block.
    fn join(&self, nest: &LoopNest, sibling: FuncId) -> Directive {
        let (vars, block_end) =
            (self.state(nest, sibling.stage(0)).vars, nest.loops(sibling.stage(0)).block_end());
        let var = vars.get(block_end).map_or_else(|| OUTERMOST.into(), |it| it.var);
        Directive::ComputeWith(ComputeWith {
            func: self.graph[sibling].func.name,
            stage: 0,
            var,
            alignments: Vec::new(),
        })
    }

    fn name_of(&self, nest: &LoopNest, id: LoopId) -> Name {
        let pin = &self.graph[id.stage.func].pin.stages[id.stage.index];
        match pin.is_kept() {
            // Only a schedule from elsewhere has a loop there with no name, and then it does not come back the same.
            true => pin.name_at(id.depth).unwrap_or_else(|| OUTERMOST.into()),
            false => self.state(nest, id.stage).vars[nest.loops(id.stage).position(id.depth)].var,
        }
    }

    /// Of a stage whose Func is stored. It has no loops if kept directives give them.
    pub fn state(&self, nest: &LoopNest, stage: StageId) -> StageScheduleState {
        let (info, own, loops) = (&self.graph[stage.func], &self.graph[stage], nest.loops(stage));
        if info.pin.stages[stage.index].is_kept() {
            return StageScheduleState::default();
        }
        let start = &self.start.funcs[&info.func.name].stages[stage.index];
        let variables = own.variables().map(|(_, variable)| variable.name);
        let mut taken = variables.chain(info.func.args.iter().copied()).collect_vec();
        let is_fusable = |each: &Loop| {
            each.kind == LoopKind::Parallel && own.vars[each.var].is_some_and(|it| it.domain.is_none())
        };
        let factor = |each: &Loop, factor: u32| match Expr::index(factor.into()) {
            // A tile that shifts inwards must not be longer than the buffer.
            factor if info.is_output && each.tail == Tail::ShiftInwards && !each.is_flat() => {
                Expr::field(info.func.name, Field::Extent, each.var).min(factor).max(1)
            }
            factor => factor,
        };
        let vars = loops.list.iter().enumerate().rev().filter_map(|(position, each)| {
            let variable = own.vars[each.var]?;
            Some(FuncVar {
                orig: variable.name,
                var: each.factor.map_or(variable.name, |_| inner_name(variable.name, &mut taken)),
                index: start.position(variable.name).unwrap_or(0),
                split: each.factor.map(|number| (factor(each, number), each.tail)),
                kind: each.kind,
                exists: !(is_fusable(each) && position > 0 && is_fusable(&loops.list[position - 1])),
                pure: variable.pure,
            })
        });
        let condition = loops.specialized.then(|| Conditions::of(&self.graph, stage.func, loops).to_expr());
        StageScheduleState { vars: vars.collect_vec().into_iter().rev().collect(), condition }
    }
}

/// `name` with as many `i`s after it as make it new.
fn inner_name(name: Name, taken: &mut Vec<Name>) -> Name {
    let mut text: String = name.chars().filter(|letter| letter.is_alphanumeric() || *letter == '_').collect();
    text.push('i');
    while taken.iter().any(|name| *name == text) {
        text.push('i');
    }
    taken.push(text.as_str().into());
    text.into()
}

fn place(info: &FuncInfo, placement: &Placement, level: impl Fn(Site) -> Level) -> Vec<Directive> {
    let Placement { compute, store, hoist, innermost, ref aligned, streams, joins: _, stages: _ } =
        *placement;
    let (args, mut directives) = (&info.func.args, Vec::new());
    if info.pin.place != Place::Outermost {
        directives.extend(hoist.map(|site| Directive::HoistStorage(level(site))));
        directives.extend((store != compute).then(|| Directive::Store(level(store))));
    }
    if !info.is_output && !info.pin.has_level {
        directives.push(Directive::Compute(level(compute)));
    }
    if info.pin.innermost.is_none() {
        let order = [innermost].into_iter().chain((0..args.len()).filter(|&dim| dim != innermost));
        directives
            .extend((innermost > 0).then(|| Directive::ReorderStorage(order.map(|dim| args[dim]).collect())));
        directives.extend(streams.then_some(Directive::StreamStores));
        directives.extend(aligned.iter().map(|&(dim, modulus)| Directive::AlignBounds {
            var: args[dim],
            modulus: Expr::index(modulus.into()),
            remainder: Expr::index(0),
        }));
    }
    directives
}

fn unroll_reduction(stage: &StageInfo) -> Vec<Directive> {
    let vars = stage.variables().filter(|(_, variable)| !variable.pure);
    vars.map(|(_, variable)| Directive::Mark { kind: LoopKind::Unrolled, var: variable.name, split: None })
        .collect()
}
