//! Builds the loop nest: each stage's loops, with its producers computed inside them.
//!
//! Ensures: a producer computes all that the algorithm needs of it at its place. A tail that
//! overcomputes may read more; that is padding, which `place-storage` allocates and nobody uses.

mod fusion;
mod loops;
mod provide;
mod site;
mod slide;
mod tails;

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use self::loops::{StageLoop, StageLoops};
use self::site::{Site, Spot};
use super::state::Names;
use super::{LowerError, Lowering};
use crate::bounds::{Accesses, Check, Demand, Region, coordinates_fit};
use crate::ir::{
    Block, Expr, Loop, LoopKind, Message, Name, Stmt, Type, map_exprs, substitution, with_stack,
};
use crate::pipeline::{Func, Source};
use crate::schedule::{Level, Plan, Role, StagePlan};
use crate::simplify::Simplifier;

type Result<T> = std::result::Result<T, LowerError>;

/// What `place-storage` has to know about the nest.
#[derive(Default)]
pub(super) struct Placements {
    /// By the `Produce` or the loop in front of which they begin to hold values.
    pub realizations: FxHashMap<Name, Vec<Realization>>,
    /// By loop.
    pub prefetches: FxHashMap<Name, Vec<Lookahead>>,
    /// By loop, what holds inside it and its guard. The simplifier could not show that of a fused loop's parts.
    pub limits: FxHashMap<Name, Expr>,
}

/// One buffer of a Func's values. A Func that is computed at several places has several.
pub(super) struct Realization {
    /// What calls and `Provide`s know it as.
    pub name: Name,
    pub func: Name,
    /// A dimension, and how many of its coordinates are live at once.
    pub fold: Option<(usize, i64)>,
    /// The outermost loop that the allocation is to be moved out of.
    pub hoist: Option<Name>,
}

/// Fetch what the loop's body would read of `source` if `var` were `offset` greater.
pub(super) struct Lookahead {
    pub source: Name,
    pub element: Type,
    pub var: Name,
    pub offset: Expr,
}

pub(super) fn build(lowering: &mut Lowering) -> Result<()> {
    let mut spilled = FxHashSet::default();
    match build_with(lowering, Some(&mut spilled)) {
        // A schedule that unrolls or vectorizes a whole dimension of an output keeps that to its buffer.
        Err(LowerError::UnboundedLoop { .. } | LowerError::LongLoop { .. }) if !spilled.is_empty() => {
            (lowering.placements, lowering.module.stages) = Default::default();
            build_with(lowering, None)
        }
        outcome => outcome,
    }
}

/// Outputs may outgrow their buffers if there is a set of `spilled` ones to add them to.
fn build_with(lowering: &mut Lowering, spilled: Option<&mut FxHashSet<Name>>) -> Result<()> {
    let Lowering {
        plan, options, funcs, simplifier, names, checks, placements, module, marks_stages, ..
    } = lowering;
    let groups = fusion::order_groups(funcs, plan);
    let accesses = Demand::accesses(funcs);
    let mut nest = Nest {
        plan,
        strict_float: options.strict_float,
        funcs,
        accesses: &accesses,
        checks,
        groups,
        joints: fusion::joints(plan),
        spilled,
        names,
        placements,
        whole: FxHashMap::default(),
        frames: Vec::new(),
        realized: FxHashMap::default(),
        marks: marks_stages.then_some(&mut module.stages),
    };
    let site = nest.root_site(simplifier)?;
    module.body = nest.produce_all(&site, &site.here, simplifier)?;
    let overshoot = |func: &Func| tails::overshoot(func, &plan.funcs[&func.name]);
    lowering.coordinates_fit = coordinates_fit(funcs, &site.regions, overshoot, simplifier);
    Ok(())
}

struct Nest<'a> {
    plan: &'a Plan,
    strict_float: bool,
    funcs: &'a IndexMap<Name, Func>,
    accesses: &'a FxHashMap<Name, Vec<Accesses>>,
    checks: &'a FxHashMap<(Name, usize), Vec<Check>>,
    /// The outputs of which more may be needed than their buffers hold.
    spilled: Option<&'a mut FxHashSet<Name>>,
    /// For each Func, the first of those that `compute_with` joins it to.
    groups: FxHashMap<Name, Name>,
    joints: Vec<([(Name, usize); 2], usize)>,
    names: &'a mut Names,
    placements: &'a mut Placements,
    /// What the whole run needs of each Func.
    whole: FxHashMap<Name, Region>,
    /// The places around the one being built, outermost first.
    frames: Vec<Frame>,
    /// The realization of each Func that is in scope.
    realized: FxHashMap<Name, Name>,
    marks: Option<&'a mut IndexMap<Name, (Name, usize)>>,
}

/// A loop, or the outermost place of a stage.
struct Frame {
    /// What levels call it: one name for each stage that shares it.
    spots: Vec<Spot>,
    /// With an empty body.
    each: Option<Loop>,
    /// Conditions around its body.
    guards: Vec<Expr>,
}

impl<'a> Nest<'a> {
    /// The code of `funcs`, which are computed at `site`.
    fn produce_all(&mut self, site: &Site, funcs: &[Name], simplifier: &mut Simplifier) -> Result<Block> {
        let groups: Vec<&[Name]> = funcs.chunk_by(|a, b| self.groups[a] == self.groups[b]).collect();
        let mut block = Block::new();
        for group in groups {
            let label = self.realize(site, group);
            let mut body: Block =
                group.iter().flat_map(|func| site.checks.get(func)).flatten().cloned().collect();
            for stages in fusion::order_stages(group, self.plan) {
                let plan = &self.plan.funcs[&stages[0].0].stages[stages[0].1];
                let code = with_stack(|| self.specialize(site, &stages, plan, 0, simplifier))?;
                body.extend(self.marked(stages[0], code));
            }
            block.push(Stmt::Produce { func: label, body });
        }
        Ok(block)
    }

    fn marked(&mut self, stage: (Name, usize), body: Block) -> Block {
        let Some(marks) = &mut self.marks else { return body };
        let label = self.names.fresh(format!("{}.stage{}", stage.0, stage.1));
        marks.insert(label, stage);
        vec![Stmt::Produce { func: label, body }]
    }

    /// Gives each Func of `group` a buffer, and returns the first one's name.
    fn realize(&mut self, site: &Site, group: &[Name]) -> Name {
        for &func in group {
            if self.plan.pipeline.output(func).is_some()
                && !self.spilled.iter().any(|set| set.contains(&func))
            {
                self.realized.insert(func, func);
                continue;
            }
            let name = self.names.fresh(func);
            self.realized.insert(func, name);
            let window = site.windows.get(&func);
            let hoist = self.loops_inside(self.plan.funcs[&func].hoist).next().map(|(_, each)| each.var);
            let anchor = window.map_or(self.realized[&group[0]], |window| window.kept_across);
            let fold = window.and_then(|window| window.fold);
            let realization = Realization { name, func, fold, hoist: hoist.filter(|&hoist| hoist != anchor) };
            self.placements.realizations.entry(anchor).or_default().push(realization);
        }
        self.realized[&group[0]]
    }

    /// The loops between `level` and here that run in order, outermost first, with their positions.
    fn loops_inside(&self, level: Level) -> impl Iterator<Item = (usize, &Loop)> {
        let concurrent = |each: &Loop| matches!(each.kind, LoopKind::Parallel | LoopKind::Vectorized);
        let is_limit = |frame: &Frame| {
            level == Level::Inline
                || frame.spots.iter().any(|spot| spot.is(level))
                || frame.each.as_ref().is_some_and(concurrent)
        };
        let first = self.frames.iter().rposition(is_limit).map_or(0, |limit| limit + 1);
        self.frames.iter().enumerate().skip(first).filter_map(|(at, frame)| Some((at, frame.each.as_ref()?)))
    }

    /// The code of `stages`, which share loops, under `plan` for the first of them: a branch for each
    /// of its specializations from number `tried` on.
    fn specialize(
        &mut self,
        site: &Site,
        stages: &[(Name, usize)],
        plan: &'a StagePlan,
        tried: usize,
        simplifier: &mut Simplifier,
    ) -> Result<Block> {
        let Some(special) = plan.specializations.get(tried) else {
            return match &plan.failure {
                Some(text) => {
                    Ok(vec![Stmt::Assert { condition: Expr::bool(false), message: Message::new(text) }])
                }
                None => self.start_stages(site, stages, plan, simplifier),
            };
        };
        let condition = simplifier.expr(&special.condition);
        match condition.as_bool() {
            Some(true) => self.specialize(site, stages, &special.plan, 0, simplifier),
            Some(false) => self.specialize(site, stages, plan, tried + 1, simplifier),
            None => {
                let then = simplifier
                    .assuming(&condition, |s| self.specialize(site, stages, &special.plan, 0, s))?;
                let otherwise = self.specialize(site, stages, plan, tried + 1, simplifier)?;
                Ok(vec![Stmt::If { condition, then, otherwise }])
            }
        }
    }

    fn start_stages(
        &mut self,
        site: &Site,
        stages: &[(Name, usize)],
        first_plan: &'a StagePlan,
        simplifier: &mut Simplifier,
    ) -> Result<Block> {
        let (mut block, mut members) = (Block::new(), Vec::new());
        for (position, &(func, index)) in stages.iter().enumerate() {
            let plan = if position == 0 { first_plan } else { &self.plan.funcs[&func].stages[index] };
            let region: &Region = &site.regions[&func].stages[index];
            let exact = site.windows.get(&func).map_or(&[][..], |window| &window.moving);
            let stage =
                StageLoops::new(&self.funcs[&func], index, plan, region, exact, self.names, simplifier);
            block.extend(stage.factor_checks());
            members.push(stage.with_safe_kinds(self.strict_float));
        }
        block.extend(self.place(members, 0, None, simplifier)?);
        Ok(block)
    }

    /// The code at the place inside the first `depth` loops of `stages`, the last of which is `each`.
    fn place(
        &mut self,
        mut stages: Vec<StageLoops<'a>>,
        depth: usize,
        each: Option<Loop>,
        simplifier: &mut Simplifier,
    ) -> Result<Block> {
        // The guards of stages that share this loop wait until they part.
        let guards = if let [alone] = &mut stages[..] { alone.take_guards(depth) } else { Vec::new() };
        if let ([alone], Some(each)) = (&stages[..], &each) {
            self.placements.limits.insert(each.var, alone.limits(depth));
        }
        let spots = stages.iter().flat_map(|stage| fusion::spots(stage, depth, &self.joints)).collect();
        self.frames.push(Frame { spots, each: each.clone(), guards: guards.clone() });
        let guarded = |this: &mut Self, site: &Site, simplifier: &mut Simplifier| {
            let condition = simplifier.expr(&Expr::all(guards.iter().cloned()));
            let body = simplifier.assuming(&condition, |s| this.fill(site, &stages, depth, s))?;
            Ok::<_, LowerError>(if condition.as_bool() == Some(true) {
                body
            } else {
                vec![Stmt::when(condition, body)]
            })
        };
        let block = match each {
            None => {
                let site = self.site(&stages, depth, simplifier)?;
                guarded(self, &site, simplifier)?
            }
            Some(each) => {
                let site =
                    simplifier.with_free(each.var, |simplifier| self.site(&stages, depth, simplifier))?;
                let (min, extent) =
                    (Expr::index(-site.warm_up), simplifier.expr(&(&each.extent + site.warm_up)));
                let body = simplifier.in_loop(each.var, &min, &extent, |s| guarded(self, &site, s))?;
                vec![Stmt::For(Loop { min, extent, body, ..each })]
            }
        };
        self.frames.pop();
        Ok(block)
    }

    /// The producers at `site`, then the rest of `stages`.
    fn fill(
        &mut self,
        site: &Site,
        stages: &[StageLoops<'a>],
        depth: usize,
        simplifier: &mut Simplifier,
    ) -> Result<Block> {
        let (early, late): (Vec<Name>, Vec<Name>) =
            site.here.iter().partition(|func| site.warming.contains(func));
        let var = self.start_loop_at(-site.warm_up);
        let mut block = self.produce_all(site, &early, simplifier)?;
        self.start_loop_at(0);
        let rest = |this: &mut Self, simplifier: &mut Simplifier| {
            let mut rest = this.produce_all(site, &late, simplifier)?;
            this.note_prefetches(stages, depth);
            for sharing in fusion::sharing_loop(stages, depth) {
                rest.extend(with_stack(|| this.descend(sharing, depth, simplifier))?);
            }
            Ok::<_, LowerError>(rest)
        };
        match var.filter(|_| site.warm_up > 0) {
            None => block.extend(rest(self, simplifier)?),
            Some(var) => {
                let warm = Expr::var(var).ge(0);
                let mut then = simplifier.assuming(&warm, |simplifier| rest(self, simplifier))?;
                let promise =
                    [(var, Expr::var(var).promise(Some(Expr::index(0)), None))].into_iter().collect();
                map_exprs(&mut then, &mut substitution(&promise));
                block.push(Stmt::when(warm, then));
            }
        }
        self.realized.retain(|func, _| !site.here.contains(func));
        Ok(block)
    }

    /// Records the first iteration of the innermost loop in which the code to come runs.
    fn start_loop_at(&mut self, first: i64) -> Option<Name> {
        let each = self.frames.last_mut()?.each.as_mut()?;
        each.min = Expr::index(first);
        Some(each.var)
    }

    /// Opens the next loop of `stages`, which share it, or stores a value if there is none.
    fn descend(
        &mut self,
        mut stages: Vec<StageLoops<'a>>,
        depth: usize,
        simplifier: &mut Simplifier,
    ) -> Result<Block> {
        let Some(&StageLoop { var, kind, partition, .. }) = stages[0].loops.get(depth) else {
            let checks =
                self.checks.get(&(stages[0].func.name, stages[0].index)).map_or(&[][..], Vec::as_slice);
            return Ok(provide::provide(&stages[0], checks, &self.realized, self.names));
        };
        let (offsets, extent) = fusion::line_up(&stages, depth, simplifier);
        let extent = stages[0].fixed_extent(depth, extent, simplifier)?;
        for (stage, offset) in stages.iter_mut().zip(&offsets) {
            stage.run_in(depth, var, offset, &extent, simplifier);
        }
        let reduces = stages.iter().any(|stage| stage.loops[depth].role == Role::ImpureRVar);
        let each = Loop { var, min: Expr::index(0), extent, kind, partition, reduces, body: Block::new() };
        self.place(stages, depth + 1, Some(each), simplifier)
    }

    fn note_prefetches(&mut self, stages: &[StageLoops], depth: usize) {
        for stage in stages {
            let Some(here) = depth.checked_sub(1).map(|last| &stage.loops[last]) else { continue };
            for prefetch in stage.plan.prefetches.iter().filter(|prefetch| prefetch.at == here.label) {
                let Some(from) = stage.loops[..depth].iter().find(|each| each.label == prefetch.from) else {
                    continue;
                };
                let source = self.realized.get(&prefetch.source).copied().unwrap_or(prefetch.source);
                let element = match self.plan.pipeline.source(prefetch.source) {
                    Some(Source::Func(func)) => func.types()[0],
                    Some(Source::Input(input)) => input.element,
                    Some(Source::Table(table)) => table.data.element(),
                    None => continue,
                };
                let lookahead = Lookahead { source, element, var: from.var, offset: prefetch.offset.clone() };
                self.placements.prefetches.entry(here.var).or_default().push(lookahead);
            }
        }
    }
}
