//! Draws the loops of one stage.

use rustc_hash::FxHashMap;

use super::Dice;
use crate::ir::{Expr, LoopKind, Name, Partition};
use crate::pipeline::draft::fresh_name;
use crate::pipeline::{Func, Parts};
use crate::schedule::apply::loops::Loops;
use crate::schedule::{Dim, Directive, Prefetch, Role, Split, StagePlan, Tail, is_order_free};
use crate::simplify::Simplifier;

/// The most copies of one definition that unrolling, specializing and inlining may make.
pub(super) const MOST_COPIES: i64 = 32;
const MOST_LANES: i64 = 64;

/// What some loops do to the code inside them.
#[derive(Clone, Copy)]
pub(super) struct Load {
    pub copies: i64,
    pub lanes: i64,
    /// They may run past the region that is needed.
    pub overcomputes: bool,
}

impl Load {
    pub const NONE: Load = Load { copies: 1, lanes: 1, overcomputes: false };

    /// This load, and that of the outermost `depth` loops of `plan`.
    pub fn inside(self, plan: &StagePlan, depth: usize) -> Load {
        let extents = constant_extents(plan);
        let product = |kind| -> i64 {
            let dims = plan.dims.iter().rev().take(depth).filter(|dim| dim.kind == kind);
            dims.filter_map(|dim| extents.get(&dim.var)).product()
        };
        let overcomputes = |split: &Split| matches!(split, Split::Split { tail, .. } if !is_exact(*tail));
        Load {
            copies: self.copies * product(LoopKind::Unrolled),
            lanes: self.lanes * product(LoopKind::Vectorized),
            overcomputes: self.overcomputes || plan.splits.iter().any(overcomputes),
        }
    }

    /// The load on code that is placed under both.
    pub fn and(self, other: Load) -> Load {
        let (lanes, overcomputes) = (self.lanes.max(other.lanes), self.overcomputes || other.overcomputes);
        Load { copies: self.copies + other.copies, lanes, overcomputes }
    }
}

fn is_exact(tail: Tail) -> bool {
    matches!(tail, Tail::GuardWithIf | Tail::Predicate)
}

/// The loops whose extents splits have fixed or bounded, with the greatest extent of each.
fn constant_extents(plan: &StagePlan) -> FxHashMap<Name, i64> {
    let mut extents = FxHashMap::default();
    for split in &plan.splits {
        let old: Vec<Option<i64>> = split.consumed().iter().map(|var| extents.remove(var)).collect();
        let new = match split {
            Split::Split { factor, .. } => {
                let outer = old[0].zip(factor.as_i64()).map(|(old, by)| (old + by - 1) / by);
                vec![outer, Simplifier::default().upper_bound(factor)]
            }
            _ => vec![old.into_iter().product()],
        };
        extents
            .extend(split.produced().into_iter().zip(new).filter_map(|(var, extent)| Some((var, extent?))));
    }
    extents
}

/// One stage, or one of its specializations, and the directives that it has accepted.
pub(super) struct StageDraft<'a> {
    pub parts: &'a Parts,
    pub func: &'a Func,
    pub index: usize,
    pub plan: StagePlan,
    pub directives: Vec<Directive>,
    /// From the loops around the Func.
    pub around: Load,
    /// Running past the needed region would not leave an input or an output.
    pub may_overcompute: bool,
}

impl StageDraft<'_> {
    /// Applies `directive` unless it is illegal or makes too much code.
    pub fn attempt(&mut self, directive: Directive) {
        let mut plan = self.plan.clone();
        let (parts, func, stage) = (self.parts, self.func, self.index);
        let applied =
            Loops { parts, func, stage, plan: &mut plan, strict: true, trusted: false }.apply(&directive);
        if applied.is_ok() && self.is_modest(&plan) {
            self.plan = plan;
            self.directives.push(directive);
        }
    }

    fn is_modest(&self, plan: &StagePlan) -> bool {
        let (extents, load) = (constant_extents(plan), self.around.inside(plan, plan.dims.len()));
        let is_expanded = |dim: &&Dim| matches!(dim.kind, LoopKind::Vectorized | LoopKind::Unrolled);
        let outside_vectors =
            plan.dims.iter().rev().take_while(|dim| dim.kind != LoopKind::Vectorized).count();
        let mut in_vectors =
            plan.dims.iter().rev().skip(if self.around.lanes > 1 { 0 } else { outside_vectors });
        plan.dims.iter().filter(is_expanded).all(|dim| extents.contains_key(&dim.var))
            && load.copies <= MOST_COPIES.max(self.around.copies)
            && load.lanes <= MOST_LANES
            && in_vectors.all(|dim| dim.kind != LoopKind::Parallel)
    }

    /// Splits, fuses, renames and reorders.
    pub fn shape(&mut self, dice: &mut Dice) {
        for _ in 0..dice.one_of([0, 1, 1, 2, 2, 3, 4]) {
            let vars = Vec::from_iter(self.plan.dims.iter().map(|dim| dim.var));
            let directive = match (dice.below(12), &dice.some(&vars, 2)[..]) {
                (_, []) => return,
                (0 | 1, &[x, y]) => {
                    let (old, inner) = (vec![x, y], vec![self.fresh(x, "i"), self.fresh(y, "i")]);
                    let factors = vec![dice.factor(), dice.factor()];
                    Directive::Tile { outer: old.clone(), old, inner, factors, tail: self.tail(dice) }
                }
                (2 | 3, &[inner, outer]) => Directive::Fuse { inner, outer, fused: self.fresh(inner, "f") },
                (4..=6, [_, _]) => Directive::Reorder(dice.some(&vars, vars.len())),
                (7, &[old, ..]) if dice.percent(40) => Directive::Rename { old, new: self.fresh(old, "n") },
                (_, &[old, ..]) => {
                    let outer = if dice.percent(50) { old } else { self.fresh(old, "o") };
                    let (inner, factor) = (self.fresh(old, "i"), dice.factor());
                    Directive::Split { old, outer, inner, factor, tail: self.tail(dice) }
                }
            };
            self.attempt(directive);
        }
    }

    /// Makes loops vector, unrolled or parallel ones, and gives them hints.
    pub fn mark(&mut self, dice: &mut Dice) {
        let is_impure = |dim: &Dim| dim.role == Role::ImpureRVar;
        let commutes = || is_order_free(self.func.name, &self.func.stages[self.index], true);
        if !self.plan.atomic && self.plan.dims.iter().any(is_impure) && commutes() && dice.percent(50) {
            self.plan.atomic = true;
            self.directives.push(Directive::Atomic { trusted: false });
        }
        let vectors = if self.around.lanes > 1 { [8, 0] } else { [60, 6] };
        let (vector, unrolled, parallel) = (LoopKind::Vectorized, LoopKind::Unrolled, LoopKind::Parallel);
        for (kind, chance) in [(vector, vectors[0]), (vector, vectors[1]), (unrolled, 25), (parallel, 30)] {
            if let Some(var) = self.pick_loop(kind == vector, dice).filter(|_| dice.percent(chance)) {
                let is_ready = kind == parallel || constant_extents(&self.plan).contains_key(&var);
                let factor = match kind {
                    LoopKind::Parallel => dice.factor(),
                    LoopKind::Unrolled => Expr::index(dice.one_of([2, 2, 3, 4])),
                    _ => Expr::index(dice.one_of([2, 3, 4, 4, 5, 8, 8, 12, 16, 16, 32])),
                };
                let split = (!is_ready || dice.percent(25)).then(|| (factor, self.tail(dice)));
                self.attempt(Directive::Mark { kind, var, split });
            }
        }
        if let Some(var) = self.pick_loop(false, dice).filter(|_| dice.percent(8)) {
            let policy = dice.one_of([Partition::Never, Partition::Never, Partition::Always]);
            self.attempt(Directive::Partition { var, policy });
        }
    }

    /// No loop may be split or moved after this.
    pub fn prefetch(&mut self, dice: &mut Dice) {
        let outer = self.plan.dims.iter().rev().take_while(|dim| dim.kind != LoopKind::Vectorized);
        let outer = Vec::from_iter(outer.map(|dim| dim.var));
        if let Some(source) =
            dice.pick(&self.func.callees()).filter(|_| !outer.is_empty() && self.around.lanes == 1)
        {
            let depth = dice.below(outer.len());
            let (at, from, offset) =
                (outer[depth], outer[dice.below(depth + 1)], Expr::index(dice.one_of([1, 2, 8])));
            self.directives.push(Directive::Prefetch(Prefetch { source, at, from, offset }));
        }
    }

    fn pick_loop(&self, prefers_innermost: bool, dice: &mut Dice) -> Option<Name> {
        let serial = Vec::from_iter(self.plan.dims.iter().filter(|dim| dim.kind == LoopKind::Serial));
        let innermost = serial.iter().find(|dim| self.plan.atomic || dim.role != Role::ImpureRVar).copied();
        innermost
            .filter(|_| prefers_innermost && dice.percent(65))
            .or_else(|| dice.pick(&serial))
            .map(|dim| dim.var)
    }

    fn tail(&self, dice: &mut Dice) -> Tail {
        use Tail::*;
        if dice.percent(if self.may_overcompute { 35 } else { 99 }) {
            return dice.one_of([GuardWithIf, GuardWithIf, GuardWithIf, Predicate]);
        }
        let shifting = if self.index == 0 { ShiftInwards } else { ShiftInwardsAndBlend };
        let rare = dice.one_of([PredicateLoads, PredicateStores, ShiftInwardsAndBlend, RoundUpAndBlend]);
        dice.one_of([Auto, Auto, RoundUp, RoundUp, shifting, shifting, rare, rare])
    }

    fn fresh(&self, var: Name, suffix: &str) -> Name {
        fresh_name(&format!("{var}{suffix}"), |name| self.plan.position(name).is_some())
    }
}
