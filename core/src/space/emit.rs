//! From a loop nest to the directives that a person would write for it.

use itertools::Itertools;

use super::Space;
use super::choice::{Choice, Loop, Loops, Placement, Site};
use super::graph::{FuncInfo, Stage};
use super::kept::Place;
use super::nest::{LoopNest, StageId};
use super::region::{Certainty, bit};
use super::tails::Tails;
use crate::ir::{Expr, LoopKind, Name};
use crate::schedule::{Chain, Directive, Level, Schedule, Tail};

/// One loop of a stage, with its name.
#[derive(Clone, Debug, PartialEq)]
pub struct FuncVar {
    /// The variable of the algorithm that this loop is part of.
    pub orig: Name,
    pub var: Name,
    /// Halide source that fetches `orig` from its stage. Empty for a loop that a split makes.
    pub accessor: String,
    /// The trips at the estimated sizes.
    pub extent: u32,
    /// The position of `orig` among the stage's loops before any directive.
    pub index: usize,
    /// Whether `orig` is the variable along which the stage is vectorized.
    pub innermost_pure_dim: bool,
    /// Whether this is never the inner loop of a split, so that it keeps the name `orig`.
    pub outermost: bool,
    pub parallel: bool,
    /// False once the loop is fused into the one inside it.
    pub exists: bool,
    /// Whether its iterations may run in any order.
    pub pure: bool,
    /// Whether `extent` holds at every size.
    pub constant_extent: bool,
}

/// The loops of one stage, named, and the directives that make them.
#[derive(Clone, Debug, PartialEq)]
pub struct StageScheduleState {
    /// The threads that can be busy at once.
    pub num_cores: usize,
    /// The dimension of the Func that is contiguous in memory.
    pub vector_dim: usize,
    /// The [`FuncVar::index`] of the vectorized loop.
    pub vectorized_loop_index: Option<usize>,
    /// Innermost first.
    pub vars: Vec<FuncVar>,
    /// The branch for sizes like the estimates, if there is one, and then the loops for all others.
    pub branches: Vec<Vec<Directive>>,
}

impl Space {
    /// The schedule of a complete nest.
    pub fn schedule(&self, nest: &LoopNest) -> Schedule {
        let states: Vec<Vec<StageScheduleState>> =
            (0..nest.nodes().len()).map(|func| self.states(nest, func)).collect();
        let is_stored = |name: Name| {
            self.funcs()
                .zip(nest.nodes())
                .any(|(info, node)| info.func.name == name && node.placement().is_some())
        };
        let wrappers = self.wrappers.iter().filter(|(name, _)| is_stored(*name)).map(|(_, chain)| chain);
        let mut chains: Vec<Chain> = self.opening.iter().chain(wrappers).cloned().collect();
        let level = |site: Site| match site {
            Site::Root => Level::Root,
            Site::Loop { func, stage, depth } => {
                let vars = &states[func][stage].vars;
                let kept = self.graph.funcs[func].pin.stages[stage].name_at(depth);
                let var = kept.unwrap_or(vars[vars.len() - 1 - depth].var);
                Level::At { func: self.graph.buffers[func].name, stage: None, var }
            }
        };
        for ((info, node), own) in self.funcs().zip(nest.nodes()).zip(&states) {
            let by_stage = match &node.choice {
                Choice::Inline { unrolled } => info
                    .stages
                    .iter()
                    .filter(|_| *unrolled && !info.pin.has_level)
                    .map(|stage| vec![unroll_reduction(stage)])
                    .collect(),
                Choice::Stored(placement) => {
                    let mut by_stage = own.iter().map(|state| state.branches.clone()).collect_vec();
                    by_stage[0]
                        .last_mut()
                        .into_iter()
                        .for_each(|pure| drop(pure.splice(..0, place(info, placement, level))));
                    by_stage
                }
            };
            for (stage, branches) in by_stage.into_iter().enumerate() {
                for directives in branches.into_iter().filter(|directives| !directives.is_empty()) {
                    let directives =
                        stage.checked_sub(1).map(Directive::Update).into_iter().chain(directives).collect();
                    chains.push(Chain { func: info.func.name, directives });
                }
            }
        }
        Schedule { chains }
    }

    fn funcs(&self) -> impl Iterator<Item = &FuncInfo> {
        self.graph.funcs.iter()
    }

    /// One for each stage of `func`, unless it is inline.
    pub fn states(&self, nest: &LoopNest, func: usize) -> Vec<StageScheduleState> {
        let Some(placement) = nest.nodes()[func].placement() else { return Vec::new() };
        (0..placement.stages.len()).map(|stage| self.state(nest, (func, stage), placement)).collect()
    }

    fn state(&self, nest: &LoopNest, (func, stage): StageId, placement: &Placement) -> StageScheduleState {
        let (info, loops) = (&self.graph.funcs[func], &placement.stages[stage]);
        let start =
            self.start.funcs[&info.func.name].stages[stage].dims.iter().map(|dim| dim.var).collect_vec();
        let vars = self.func_vars(nest, (func, stage), loops, &start);
        let tails = Tails::of(&self.graph, (func, stage), loops, placement.store != placement.compute);
        let shifts =
            (0..loops.list.len()).map(|position| nest.shifting_factor((func, stage), position)).collect();
        let writer = Writer { stage: &info.stages[stage], loops, vars: &vars, shifts, start: &start };
        let branches = if info.stages[stage].is_empty || info.pin.stages[stage].is_kept() {
            vec![Vec::new()]
        } else if tails.is_conditional() {
            let test = Directive::Specialize(tails.condition(info.func.name));
            let fast = [test].into_iter().chain(writer.directives(&tails.of_block, true)).collect();
            vec![fast, writer.directives(&vec![Tail::GuardWithIf; tails.of_block.len()], false)]
        } else {
            vec![writer.directives(&tails.of_block, true)]
        };
        let tasks = nest.frames((func, stage)).last().map_or(1.0, |frame| frame.tasks);
        let vector = loops.list.iter().position(|each| each.kind == LoopKind::Vectorized);
        StageScheduleState {
            num_cores: self.graph.target.threads.min(tasks as usize),
            vector_dim: placement.innermost,
            vectorized_loop_index: vector.map(|position| vars[position].index),
            vars,
            branches,
        }
    }

    fn func_vars(
        &self,
        nest: &LoopNest,
        (func, stage): StageId,
        loops: &Loops,
        start: &[Name],
    ) -> Vec<FuncVar> {
        let (info, frames) = (&self.graph.funcs[func], nest.frames((func, stage)));
        let ranges = &frames[frames.len() - 1 - loops.list.len()].region;
        let variables = info.stages[stage].variables().map(|(_, variable)| variable.name);
        let mut taken = variables.chain(info.func.args.iter().copied()).collect_vec();
        let is_fusable = |each: &Loop| {
            each.kind == LoopKind::Parallel
                && info.stages[stage].vars[each.var].is_some_and(|v| v.domain.is_none())
        };
        let mut vars = Vec::new();
        for (position, each) in loops.list.iter().enumerate().rev() {
            let Some(variable) = info.stages[stage].vars[each.var] else { continue };
            let index = start.iter().position(|&name| name == variable.name).unwrap_or(0);
            let outermost = each.factor.is_none();
            let is_constant = variable.domain.is_some_and(|span| span.certainty == Certainty::Exact);
            vars.push(FuncVar {
                orig: variable.name,
                var: if outermost { variable.name } else { inner_name(variable.name, &mut taken) },
                accessor: if outermost {
                    format!("get_schedule().dims()[{index}].var")
                } else {
                    String::new()
                },
                extent: each.trips(ranges[each.var].extent()),
                index,
                innermost_pure_dim: loops.vector().is_some_and(|vector| vector.var == each.var),
                outermost,
                parallel: each.kind == LoopKind::Parallel,
                exists: !(is_fusable(each) && position > 0 && is_fusable(&loops.list[position - 1])),
                pure: variable.pure,
                constant_extent: if outermost { is_constant } else { !each.guarded },
            });
        }
        vars.reverse();
        vars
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
    let (args, mut directives) = (&info.func.args, Vec::new());
    if placement.store != placement.compute && info.pin.place != Place::Outermost {
        directives.push(Directive::Store(level(placement.store)));
    }
    if !info.is_output && !info.pin.has_level {
        directives.push(Directive::Compute(level(placement.compute)));
    }
    if placement.innermost > 0 && info.pin.innermost.is_none() {
        let order = [placement.innermost]
            .into_iter()
            .chain((0..args.len()).filter(|&dim| dim != placement.innermost));
        directives.push(Directive::ReorderStorage(order.map(|dim| args[dim]).collect()));
    }
    for dim in (0..args.len()).filter(|&dim| placement.aligned & bit(dim) != 0) {
        directives.push(Directive::AlignBounds {
            var: args[dim],
            modulus: Expr::index(2),
            remainder: Expr::index(0),
        });
    }
    directives
}

fn unroll_reduction(stage: &Stage) -> Vec<Directive> {
    let vars = stage.variables().filter(|(_, variable)| !variable.pure);
    vars.map(|(_, variable)| Directive::Mark { kind: LoopKind::Unrolled, var: variable.name, split: None })
        .collect()
}

/// Writes the directives for the loops of one stage.
struct Writer<'a> {
    stage: &'a Stage,
    loops: &'a Loops,
    /// One for each of `loops`.
    vars: &'a [FuncVar],
    /// Likewise: the factor of a tile that shifts inwards.
    shifts: Vec<Option<Expr>>,
    /// The order of the loops before any directive.
    start: &'a [Name],
}

impl Writer<'_> {
    /// Without `unroll` the loops are the same, for the producers in them, but the code is smaller.
    fn directives(&self, tails: &[Tail], unroll: bool) -> Vec<Directive> {
        let mut directives = Vec::new();
        for (var, variable) in self.stage.variables() {
            self.split(variable.name, var, tails[var], &mut directives);
        }
        directives.extend(self.reorder());
        let is_racy = |(each, var): (&Loop, &FuncVar)| each.kind == LoopKind::Vectorized && !var.pure;
        if self.loops.list.iter().zip(self.vars).any(is_racy) {
            directives.push(Directive::Atomic { trusted: false });
        }
        for (inner, outer) in self.vars.iter().tuple_windows().collect_vec().into_iter().rev() {
            if !outer.exists {
                directives.push(Directive::Fuse { inner: inner.var, outer: outer.var, fused: inner.var });
            }
        }
        for (position, (each, var)) in self.loops.list.iter().zip(self.vars).enumerate() {
            let kind = each.kind;
            if self.is_brief(position) && (unroll || kind != LoopKind::Unrolled) {
                let split = Some((Expr::index(var.extent.into()), tails[each.var]));
                directives.push(Directive::Mark { kind, var: var.orig, split });
            } else if var.exists && kind != LoopKind::Serial && (unroll || kind != LoopKind::Unrolled) {
                directives.push(Directive::Mark { kind, var: var.var, split: None });
            }
        }
        directives
    }

    /// Whether `vectorize(x, 16)` or its like makes this loop, with no `split` and no name.
    fn is_brief(&self, position: usize) -> bool {
        let [inner, outer, ..] = &self.loops.list[position..] else { return false };
        inner.is_flat()
            && inner.step == 1
            && outer.var == inner.var
            && outer.factor.is_none()
            && outer.kind == LoopKind::Serial
    }

    /// The block is cut off first, so the splits into tiles guard whole blocks and not points.
    fn split(&self, name: Name, var: usize, tail: Tail, directives: &mut Vec<Directive>) {
        let positions = (0..self.vars.len()).filter(|&position| !self.is_brief(position));
        let inner = positions
            .filter(|&position| self.loops.list[position].var == var && !self.vars[position].outermost);
        let (block, tiles): (Vec<usize>, Vec<usize>) =
            inner.partition(|&position| self.loops.list[position].is_flat());
        let mut split = |old: Name, inner: Name, factor: Expr, tail: Tail| {
            directives.push(Directive::Split { old, outer: old, inner, factor, tail });
        };
        let trips = |position: usize| Expr::index(self.vars[position].extent.into());
        if let Some((&last, within)) = block.split_last() {
            let whole = self.vars[last].var;
            split(name, whole, Expr::index(self.loops.block(var).into()), tail);
            within
                .iter()
                .for_each(|&position| split(whole, self.vars[position].var, trips(position), Tail::Auto));
        }
        for position in tiles {
            match self.shifts[position].clone() {
                Some(factor) => split(name, self.vars[position].var, factor, Tail::ShiftInwards),
                None => split(name, self.vars[position].var, trips(position), Tail::GuardWithIf),
            }
        }
    }

    fn reorder(&self) -> Option<Directive> {
        let named = (0..self.vars.len()).filter(|&position| !self.is_brief(position));
        let wanted = named.map(|position| &self.vars[position]).collect_vec();
        let present = self.start.iter().flat_map(|&orig| wanted.iter().filter(move |var| var.orig == orig));
        let last = wanted
            .iter()
            .zip(present.collect_vec())
            .rposition(|(wanted, present)| wanted.var != present.var)?;
        Some(Directive::Reorder(wanted[..=last].iter().map(|var| var.var).collect()))
    }
}
