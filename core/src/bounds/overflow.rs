//! The condition, on sizes and parameters, under which coordinates are what their bounds take them for.
//!
//! Scalars are computed in 64 bits, but the lanes of a vector have 32. A sum that wraps and is only added
//! to does no harm there. One that is divided, compared for a clamp or converted must fit.

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::predicate::fact;
use super::{FuncRegions, Intervals, Region, Span, rvar_span};
use crate::analysis::Linear;
use crate::ir::{Expr, Intrinsic, Name, Op, Type, calls_in};
use crate::pipeline::{Definition, Func};
use crate::simplify::Simplifier;

/// That every region fits an `i32`, and that no coordinate overflows or has a float that is not finite.
/// `overshoot` gives the offsets by which a schedule may pass the ends of a Func's region.
pub fn coordinates_fit(
    funcs: &IndexMap<Name, Func>,
    regions: &IndexMap<Name, FuncRegions>,
    overshoot: impl Fn(&Func) -> Region,
    simplifier: &mut Simplifier,
) -> Expr {
    let mut limits = Limits::default();
    for (name, FuncRegions { stages, .. }) in regions {
        let margins =
            overshoot(&funcs[name]).iter().map(|it| it.map(|end| simplifier.expr(end))).collect_vec();
        let widened = |region: &Region| -> Region {
            let widen =
                |(span, by): (&Span, &Span)| Span { min: &span.min + &by.min, max: &span.max + &by.max };
            region.iter().zip(&margins).map(widen).collect()
        };
        widened(&stages[0]).iter().for_each(|span| limits.add(span));
        for (stage, (definition, region)) in funcs[name].stages.iter().zip(stages).enumerate() {
            definition.domain.iter().for_each(|rvar| limits.add(&rvar_span(rvar)));
            // A valid pipeline may have floats that are not finite just outside its region, as `sqrt(x)` has.
            let (of_floats, of_integers): (Vec<Expr>, Vec<Expr>) =
                at_risk(definition).into_iter().partition(|e| e.any(|e| e.ty().is_float()));
            for (risks, region) in [(of_floats, region), (of_integers, &widened(region))] {
                let scope = funcs[name].scope(stage, region).collect_vec();
                let vars = scope.iter().map(|(var, _)| *var).collect_vec();
                let mut intervals = Intervals::new(simplifier, scope).doubting(&vars);
                risks.iter().filter_map(|e| intervals.span(e)).for_each(|span| limits.add(&span));
            }
        }
    }
    let sums = limits.sums.into_iter().map(|(terms, constant)| terms + constant);
    let sums = sums.filter(|sum| simplifier.range(&sum.to_expr()).1 > 0).map(|sum| sum.at_most_zero());
    sums.chain(limits.others).tree_reduce(|a, b| a.and(b)).unwrap_or_else(|| Expr::bool(true))
}

#[derive(Default)]
struct Limits {
    /// Terms, and the greatest constant with which they must be at most zero.
    sums: IndexMap<Linear, i64>,
    others: IndexSet<Expr>,
}

impl Limits {
    /// An empty span passes, whatever its ends.
    fn add(&mut self, Span { min, max }: &Span) {
        let (least, greatest) = (i64::from(i32::MIN), i64::from(i32::MAX));
        match min.ty() {
            Type::I32 => {
                for sum in [-Linear::of(min) + least, Linear::of(max) + -greatest] {
                    let known = self.sums.entry(sum.filter(|_, _| true)).or_insert(sum.constant);
                    *known = sum.constant.max(*known);
                }
            }
            Type::I64 => self.others.extend([min.ge(least), max.le(greatest)]),
            _ => self.others.extend([min.gt(f64::NEG_INFINITY), max.lt(f64::INFINITY)]),
        }
    }
}

/// The parts of a stage's coordinates and conditions that must fit.
fn at_risk(definition: &Definition) -> IndexSet<Expr> {
    let coordinates = calls_in(definition.exprs()).into_iter().flat_map(|(_, call)| call.args());
    let conditions = definition.predicate.iter().flat_map(Expr::conjuncts).filter(|it| fact(it).is_some());
    let mut pending = coordinates.chain(&definition.site).cloned().chain(conditions).collect_vec();
    let (mut risks, mut seen) = (IndexSet::new(), FxHashSet::default());
    while let Some(e) = pending.pop() {
        if e.is_uniform() || !seen.insert(e.clone()) {
            continue;
        }
        let operands = match e.view() {
            // These have their bounds whatever the first operand is.
            (Op::Confine | Op::Select | Op::Mod | Op::Intrinsic(Intrinsic::Mux), [_, rest @ ..]) => rest,
            (Op::Intrinsic(Intrinsic::BitAnd), [_, mask]) if mask.as_int() >= Some(0) => &[],
            (Op::Intrinsic(hint), operands) if hint.is_hint() => &operands[..1],
            (Op::Call(..), _) => &[],
            (_, operands) => operands,
        };
        let is_at_risk = |operand: &&Expr| match e.op() {
            Op::Cast if operand.ty() == Type::I64 => e.ty() == Type::I32,
            _ if operand.ty() != Type::I32 || cannot_wrap(operand) => false,
            Op::Add | Op::Sub | Op::Lt | Op::Le | Op::Select => false,
            Op::Mul => e.args()[1].as_int().is_none(),
            Op::Min | Op::Max | Op::Confine => !operand.is_uniform(),
            Op::Intrinsic(hint) => !hint.is_hint(),
            _ => true,
        };
        risks.extend(operands.iter().filter(is_at_risk).cloned());
        let is_product = e.op() == Op::Mul && e.args().iter().all(|factor| !factor.is_uniform());
        if e.ty().is_float()
            || e.op() == Op::Intrinsic(Intrinsic::ShiftLeft)
            || (is_product && e.ty() == Type::I32)
        {
            risks.insert(e.clone());
        }
        pending.extend(operands.iter().cloned());
    }
    risks
}

/// Whether `e` is a constant, or one term that is no product. Even `term + 1` wraps if the term is saturated.
fn cannot_wrap(e: &Expr) -> bool {
    let sum = Linear::of(e);
    let is_plain = |(atom, factor): (&Expr, i64)| factor == 1 && atom.op() != Op::Mul;
    sum.as_constant().is_some_and(|_| sum.fits())
        || (sum.constant == 0 && sum.terms().exactly_one().is_ok_and(is_plain))
}
