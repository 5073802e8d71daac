//! Replays a stage's Split records: the extents of its loops, and its variables in terms of them.

use indexmap::IndexMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::site::Spot;
use super::{LowerError, Names, Result};
use crate::bounds::{Interval, Intervals, Region, Span, rvar_span};
use crate::ir::{
    Expr, Intrinsic, LoopKind, Message, Name, Partition, Stmt, promises_in, substitution, without,
};
use crate::pipeline::{Definition, Func};
use crate::schedule::{OUTERMOST, Role, Split, StagePlan, Tail};
use crate::simplify::Simplifier;

const MOST_LANES: i64 = 1024;
const MOST_UNROLLED: i64 = 4096;

/// One stage at one place in the nest.
#[derive(Clone)]
pub(super) struct StageLoops<'a> {
    pub func: &'a Func,
    pub index: usize,
    pub plan: &'a StagePlan,
    /// Outermost first. Each counts from zero.
    pub loops: Vec<StageLoop>,
    /// The definition's variables in terms of the loops. They promise what the guards ensure.
    pub values: IndexMap<Name, Expr>,
    /// Conditions on the loops that are not yet placed.
    pub guards: Vec<Expr>,
}

#[derive(Clone)]
pub(super) struct StageLoop {
    /// The schedule's name for it.
    pub label: Name,
    pub var: Name,
    /// The value of `label` in the first iteration.
    pub origin: Expr,
    pub extent: Expr,
    pub kind: LoopKind,
    pub role: Role,
    pub partition: Partition,
}

/// A Split record with the range that it consumed.
enum Step {
    Split { old: Name, outer: Name, inner: Name, factor: Expr, tail: Option<Tail>, span: Span },
    Fuse { inner: Name, outer: Name, fused: Name, spans: [Span; 2] },
    Rename { old: Name, new: Name },
}

impl<'a> StageLoops<'a> {
    /// The stage's loops over `region`. Nothing is computed beyond it in the `exact` dimensions.
    pub fn new(
        func: &'a Func,
        index: usize,
        plan: &'a StagePlan,
        region: &Region,
        exact: &[usize],
        names: &mut Names,
        simplifier: &mut Simplifier,
    ) -> StageLoops<'a> {
        let definition = &func.stages[index];
        let pure = (0..region.len())
            .filter(|&dim| func.is_pure_in(index, dim))
            .map(|dim| (func.args[dim], region[dim].clone()));
        let original: Vec<(Name, Span)> =
            pure.chain(definition.domain.iter().map(|rvar| (rvar.name, rvar_span(rvar)))).collect();
        let mut spans: FxHashMap<Name, Span> = original.iter().cloned().collect();
        let mut exact: FxHashSet<Name> = exact.iter().map(|&dim| func.args[dim]).collect();
        let steps: Vec<Step> =
            plan.splits.iter().map(|split| step(split, &mut spans, &mut exact, simplifier)).collect();

        let stem =
            if index == 0 { func.name.to_string() } else { format!("{}.update{}", func.name, index - 1) };
        let loops: Vec<StageLoop> = (plan.dims.iter().rev())
            .map(|dim| StageLoop {
                label: dim.var,
                var: names.fresh(format!("{stem}.{}", dim.var)),
                origin: simplifier.expr(&spans[&dim.var].min),
                extent: simplifier.expr(&spans[&dim.var].extent()),
                kind: dim.kind,
                role: dim.role,
                partition: dim.partition,
            })
            .collect();

        let mut values = loops.iter().map(|each| (each.label, &each.origin + Expr::var(each.var))).collect();
        let mut past_end = FxHashSet::default();
        let mut guards: Vec<Expr> =
            steps.iter().rev().filter_map(|step| undo(step, &mut values, &mut past_end)).collect();
        let predicates =
            definition.predicate.iter().flat_map(Expr::conjuncts).filter(|part| !part.reads_memory());
        guards.extend(predicates.map(|part| part.substitute_all(&values)));
        let values = original.iter().map(|(var, _)| (*var, values[var].clone())).collect();
        StageLoops { func, index, plan, loops, values, guards }
    }

    pub fn definition(&self) -> &'a Definition {
        &self.func.stages[self.index]
    }

    /// Assertions that the factors which are known only at run time are positive.
    pub fn factor_checks(&self) -> impl Iterator<Item = Stmt> {
        self.plan.splits.iter().filter_map(|split| match split {
            Split::Split { old, factor, .. } if factor.as_int().is_none() => Some(Stmt::Assert {
                condition: factor.gt(0),
                message: Message::new(format!("the factor that splits `{old}` of `{}` is ", self.func.name))
                    .then(factor, "; it must be positive"),
            }),
            _ => None,
        })
    }

    /// Runs in order the loops over impure reduction variables that no instruction can make atomic.
    pub fn with_safe_kinds(mut self, strict_float: bool) -> StageLoops<'a> {
        let definition = self.definition();
        let reorders_floats = strict_float && definition.values.iter().any(|value| value.ty().is_float());
        let site_vars: Vec<Name> = definition.site.iter().flat_map(Expr::vars).collect();
        for each in self.loops.iter_mut().filter(|each| each.role == Role::ImpureRVar) {
            let scatters = site_vars.iter().any(|var| self.values[var].mentions(each.var));
            let keeps = match each.kind {
                LoopKind::Parallel => !self.plan.atomic || (definition.values.len() == 1 && !reorders_floats),
                LoopKind::Vectorized => !scatters && !reorders_floats,
                LoopKind::Serial | LoopKind::Unrolled => true,
            };
            each.kind = if keeps { each.kind } else { LoopKind::Serial };
        }
        self
    }

    /// Whether other threads may update the same elements.
    pub fn is_contended(&self) -> bool {
        let shared = |each: &StageLoop| each.role == Role::ImpureRVar && each.kind == LoopKind::Parallel;
        self.plan.atomic && self.loops.iter().any(shared)
    }

    /// The place inside the first `depth` loops.
    pub fn spot(&self, depth: usize) -> Spot {
        let var = depth.checked_sub(1).map_or_else(|| OUTERMOST.into(), |last| self.loops[last].label);
        Spot { func: self.func.name, stage: self.index, var }
    }

    /// Removes the guards that can be tested inside the first `depth` loops.
    pub fn take_guards(&mut self, depth: usize) -> Vec<Expr> {
        let inner = &self.loops[depth..];
        self.guards.extract_if(.., |guard| !inner.iter().any(|each| guard.mentions(each.var))).collect()
    }

    /// The upper limits that are promised from loop `depth - 1` inwards, once its guards have passed.
    pub fn limits(&self, depth: usize) -> Expr {
        let innermost = |e: &Expr| self.loops.iter().rposition(|each| e.mentions(each.var));
        let due = promises_in(self.values.values()).into_iter().filter(|it| innermost(it) == Some(depth - 1));
        Expr::all(due.map(|promise| promise.args()[0].le(&promise.args()[2])))
    }

    /// The values that the definition's variables take during one iteration of the first `depth`
    /// loops. Unless `guarded`, that iteration may be one in which the stage does not run.
    pub fn scope(&self, depth: usize, guarded: bool, simplifier: &mut Simplifier) -> Vec<(Name, Interval)> {
        let inner = self.loops[depth..]
            .iter()
            .map(|each| (each.var, Interval::new(Expr::index(0), &each.extent - 1)));
        let doubted: Vec<Name> = self.loops.iter().map(|each| each.var).filter(|_| !guarded).collect();
        let mut intervals = Intervals::new(simplifier, inner).doubting(&doubted);
        self.values.iter().map(|(&var, value)| (var, intervals.of(value))).collect()
    }

    /// The variables of the parts of the `where` that are not yet tested inside the first `depth` loops.
    /// What the other parts promise stays in the regions of producers, and so in the checks on inputs.
    pub fn untested(&self, depth: usize, guarded: bool) -> Vec<Name> {
        let is_fixed =
            |var: Name| self.loops[depth..].iter().all(|each| !self.values[&var].mentions(each.var));
        let is_open = |part: &Expr| !guarded || part.reads_memory() || !part.vars().into_iter().all(is_fixed);
        let parts = self.definition().predicate.iter().flat_map(Expr::conjuncts);
        parts.filter(is_open).flat_map(|part| part.vars()).collect()
    }

    /// `extent`, or a constant at least as large if loop `depth` is vectorized or unrolled.
    pub fn fixed_extent(&self, depth: usize, extent: Expr, simplifier: &mut Simplifier) -> Result<Expr> {
        let (func, var) = (self.func.name, self.loops[depth].label);
        let (verb, limit) = match self.loops[depth].kind {
            LoopKind::Serial | LoopKind::Parallel => return Ok(extent),
            LoopKind::Vectorized => ("vectorize", MOST_LANES),
            LoopKind::Unrolled => ("unroll", MOST_UNROLLED),
        };
        match simplifier.upper_bound(&without(Intrinsic::Likely)(&extent)) {
            None => Err(LowerError::UnboundedLoop { verb, func, var }),
            Some(extent) if extent > limit => Err(LowerError::LongLoop { verb, func, var, extent, limit }),
            Some(extent) => Ok(Expr::index(extent.max(0))),
        }
    }

    /// Makes loop `depth` the part, from `offset` on, of a loop over `var` that runs `extent` times.
    pub fn run_in(
        &mut self,
        depth: usize,
        var: Name,
        offset: &Expr,
        extent: &Expr,
        simplifier: &mut Simplifier,
    ) {
        let own = &mut self.loops[depth];
        let mut value = Expr::var(var) - offset;
        let mut guards = Vec::new();
        if offset.as_int() != Some(0) {
            guards.push(value.ge(0).likely());
            value = value.promise(Some(Expr::index(0)), None);
        }
        if !simplifier.proves_at_most(extent, &(offset + &own.extent)) {
            guards.push(value.lt(&own.extent).likely());
            value = value.promise(None, Some(&own.extent - 1));
        }
        if !guards.is_empty() || own.var != var {
            let replacement = [(std::mem::replace(&mut own.var, var), value)].into_iter().collect();
            let mut replace = substitution(&replacement);
            self.values.values_mut().chain(&mut self.guards).for_each(|e| *e = replace(e));
            self.guards.splice(0..0, guards);
        }
    }
}

/// Applies `split` to the ranges of the variables. `exact` holds those that must not overcompute.
fn step(
    split: &Split,
    spans: &mut FxHashMap<Name, Span>,
    exact: &mut FxHashSet<Name>,
    simplifier: &mut Simplifier,
) -> Step {
    let mut take =
        |var: Name| (spans.remove(&var).expect("a plan splits only its own loops"), exact.remove(&var));
    let from_zero = |extent: Expr| Span::from_extent(&Expr::index(0), &extent);
    let (step, made, is_exact) = match *split {
        Split::Split { old, outer, inner, ref factor, exact: of_rvar, tail } => {
            let ((span, is_exact), factor) = (take(old), simplifier.expr(&factor.max(1)));
            let tail = match tail {
                _ if simplifier.expr(&(span.extent() % &factor)).as_int() == Some(0) => None,
                Tail::RoundUp | Tail::ShiftInwards if !is_exact && !of_rvar => Some(tail),
                // The predicated and blended tails differ from a guard only in what else they touch.
                _ => Some(Tail::GuardWithIf),
            };
            let made = vec![
                (outer, from_zero((span.extent() + &factor - 1) / &factor)),
                (inner, from_zero(factor.clone())),
            ];
            (Step::Split { old, outer, inner, factor, tail, span }, made, is_exact)
        }
        Split::Fuse { inner, outer, fused } => {
            let spans = [take(inner).0, take(outer).0];
            let made = vec![(fused, from_zero(spans[0].extent().max(0) * spans[1].extent().max(0)))];
            // Past its end, the quotient would break its promise.
            (Step::Fuse { inner, outer, fused, spans }, made, true)
        }
        Split::Rename { old, new } | Split::Purify { old, new } => {
            let (span, is_exact) = take(old);
            (Step::Rename { old, new }, vec![(new, span)], is_exact)
        }
    };
    exact.extend(made.iter().map(|(var, _)| *var).filter(|_| is_exact));
    spans.extend(made);
    step
}

/// Replaces the values of the variables that `step` made by those that it consumed, and returns the
/// guard that it needs. `past_end` holds the variables that may pass their ends.
///
/// A promise is about the whole value, origin included: bounding the origin and the offset apart
/// would lose that a tile which starts late is short.
fn undo(step: &Step, values: &mut FxHashMap<Name, Expr>, past_end: &mut FxHashSet<Name>) -> Option<Expr> {
    let mut take = |var: &Name| values.remove(var).expect("each variable is a loop or is consumed later");
    let within = |value: &Expr, span: &Span| value.promise(None, Some(span.max.clone()));
    match step {
        Step::Split { old, outer, inner, factor, tail, span } => {
            let (start, offset) = (&span.min + take(outer) * factor, take(inner));
            let (plain, inherited) = (&start + &offset, past_end.remove(outer) | past_end.remove(inner));
            let (value, overcomputes) = match tail {
                Some(Tail::ShiftInwards) => (start.min(&span.max - factor + 1) + offset, inherited),
                Some(Tail::GuardWithIf) => (within(&plain, span), false),
                None if !inherited && plain.has_hint() => (within(&plain, span), false),
                _ => (plain.clone(), inherited || tail.is_some()),
            };
            values.insert(*old, value);
            past_end.extend(overcomputes.then_some(*old));
            return (*tail == Some(Tail::GuardWithIf)).then(|| plain.le(&span.max).likely());
        }
        Step::Fuse { inner, outer, fused, spans } => {
            // The loop is empty unless the period is positive; this way bounds know so too.
            let (fused, period) = (take(fused), spans[0].extent().max(1));
            for (var, span, offset) in
                [(inner, &spans[0], &fused % &period), (outer, &spans[1], &fused / &period)]
            {
                values.insert(*var, within(&(&span.min + offset), span));
            }
        }
        Step::Rename { old, new } => {
            let (value, overcomputes) = (take(new), past_end.remove(new));
            values.insert(*old, value);
            past_end.extend(overcomputes.then_some(*old));
        }
    }
    None
}
