//! The fast form of an expression, and the conditions under which it is right.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::analysis::Linear;
use crate::bounds::Intervals;
use crate::ir::{Expr, Intrinsic, Name, Op, Type, with_stack};
use crate::simplify::Simplifier;

/// Sums of scalar indices that must all be at most zero.
#[derive(Clone, Default)]
pub(super) struct Assumptions(Vec<Linear>);

impl Assumptions {
    pub fn add(&mut self, assumption: Linear) {
        for part in assumption.split_extrema() {
            match self.0.iter_mut().find(|known| (part.clone() - known).as_constant().is_some()) {
                Some(known) => known.constant = known.constant.max(part.constant),
                None => self.0.push(part),
            }
        }
    }

    pub fn extend(&mut self, other: Assumptions) {
        other.0.into_iter().for_each(|assumption| self.add(assumption));
    }

    pub fn iter(&self) -> impl Iterator<Item = &Linear> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn condition(&self) -> Expr {
        Expr::all(self.iter().map(Linear::at_most_zero))
    }
}

/// Rewrites the expressions of one statement as they would be away from borders and tails.
pub(super) struct SteadyState<'a> {
    simplifier: &'a mut Simplifier,
    /// Scalar clamps are cheap beside vector work; they matter only if they vary with this variable.
    hot: Option<Name>,
    pub assumptions: Assumptions,
    /// By expression, and whether it is part of an index.
    memo: FxHashMap<(Expr, bool), Expr>,
}

impl<'a> SteadyState<'a> {
    pub fn new(simplifier: &'a mut Simplifier, hot: Option<Name>) -> SteadyState<'a> {
        SteadyState { simplifier, hot, assumptions: Assumptions::default(), memo: FxHashMap::default() }
    }

    pub fn expr(&mut self, e: &Expr, in_index: bool) -> Expr {
        if !(e.reads_memory() || e.has_likely() || (in_index && self.varies(e))) {
            return e.clone();
        }
        if let Some(done) = self.memo.get(&(e.clone(), in_index)) {
            return done.clone();
        }
        let done = with_stack(|| self.node(e, in_index));
        self.memo.insert((e.clone(), in_index), done.clone());
        done
    }

    fn varies(&self, e: &Expr) -> bool {
        (e.ty().is_vector() && e.op() != Op::Broadcast) || self.hot.is_some_and(|var| e.mentions(var))
    }

    fn node(&mut self, e: &Expr, in_index: bool) -> Expr {
        match e.view() {
            (Op::Load(_), _) => e.map_args(|index| self.expr(index, true)),
            // No bound holds for the value in here, so none can show that a clamp of it is idle.
            (Op::Confine, _) => e.map_args(|operand| self.expr(operand, false)),
            (Op::Select, [condition, usual, other]) if condition.has_likely() && self.varies(condition) => {
                let (condition, usual) = (self.condition(condition), self.expr(usual, in_index));
                if condition.as_bool() == Some(true) { usual } else { condition.select(usual, other.clone()) }
            }
            (Op::Min | Op::Max, _) if in_index && e.ty().element() == Type::I32 && !e.reads_memory() => {
                let clamp = e.map_args(|operand| self.expr(operand, true));
                let (value, limit) = match clamp.args() {
                    [value, limit] | [limit, value] if self.varies(value) && !self.varies(limit) => {
                        (value, limit)
                    }
                    _ => return clamp,
                };
                let excess = if e.op() == Op::Min { value - limit } else { limit - value };
                if self.worst(&excess).is_some_and(|worst| self.assume(worst)) {
                    value.clone()
                } else {
                    clamp
                }
            }
            _ => e.map_args(|arg| self.expr(arg, in_index)),
        }
    }

    /// What is left of a condition once its likely parts are assumed true.
    pub fn condition(&mut self, condition: &Expr) -> Expr {
        self.rest_of(condition, false).unwrap_or_else(|| Expr::bool(true))
    }

    fn rest_of(&mut self, condition: &Expr, likely: bool) -> Option<Expr> {
        match condition.view() {
            (Op::Intrinsic(Intrinsic::Likely), [inner]) => self.rest_of(inner, true),
            (Op::Broadcast, [inner]) => self.rest_of(inner, likely),
            (Op::And, parts) => {
                parts.iter().filter_map(|part| self.rest_of(part, likely)).reduce(|a, b| a.and(b))
            }
            (Op::Or, [other, usual]) if usual.has_likely() && !other.has_likely() => {
                self.rest_of(usual, likely).map(|rest| other.or(rest))
            }
            (Op::Not, [inner]) if let Some(negated) = negate(inner) => self.rest_of(&negated, likely),
            (Op::Le | Op::Lt | Op::Or, _) if likely && let Some(excess) = self.excess(condition) => {
                (!self.assume(excess)).then(|| condition.clone())
            }
            _ => Some(self.expr(condition, false)),
        }
    }

    /// A sum that is at most zero only if `condition` holds in every lane.
    fn excess(&mut self, condition: &Expr) -> Option<Linear> {
        match condition.view() {
            (Op::Not, [inner]) => self.excess(&negate(inner)?),
            (op @ (Op::Le | Op::Lt), [a, b])
                if a.ty().element() == Type::I32 && !condition.reads_memory() =>
            {
                let excess = self.expr(a, false) - self.expr(b, false) + i64::from(op == Op::Lt);
                self.worst(&excess)
            }
            // What the simplifier makes of one comparison with a `min` or a `max` in it.
            (Op::Or, [a, b]) => {
                let (a, b) = (self.excess(a)?, self.excess(b)?);
                let less = (b.clone() - &a).to_expr().min(0);
                if less.var_filter().is_empty() {
                    return Some(a + &Linear::of(&self.simplifier.expr(&less)));
                }
                // Either will do, and only one that moves with a loop can hold in just a part of it.
                [a, b].into_iter().filter(|it| !it.to_expr().var_filter().is_empty()).exactly_one().ok()
            }
            _ => None,
        }
    }

    /// The greatest of the lanes of `e`.
    fn worst(&mut self, e: &Expr) -> Option<Linear> {
        let e = self.simplifier.expr(e);
        Intervals::new(self.simplifier, []).of(&e).max.map(|worst| Linear::of(&worst))
    }

    /// Assumes that `excess <= 0`, unless that cannot be.
    fn assume(&mut self, excess: Linear) -> bool {
        let is_possible = is_possible(&excess, self.simplifier);
        if is_possible {
            self.assumptions.add(excess);
        }
        is_possible
    }
}

pub(super) fn is_possible(assumption: &Linear, simplifier: &mut Simplifier) -> bool {
    assumption.fits() && !simplifier.proves(&(-assumption.clone() + 1))
}

fn negate(condition: &Expr) -> Option<Expr> {
    match condition.view() {
        (Op::Or, [a, b]) => Some((!a).and(!b)),
        (Op::And, [a, b]) => Some((!a).or(!b)),
        (Op::Lt, [a, b]) if a.ty().is_integer() => Some(b.le(a)),
        (Op::Le, [a, b]) if a.ty().is_integer() => Some(b.lt(a)),
        (Op::Broadcast, [inner]) => Some(!inner),
        _ => None,
    }
}
