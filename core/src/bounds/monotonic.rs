//! Which way an index moves as a variable grows.

use rustc_hash::FxHashMap;

use crate::analysis::{Slope, slopes};
use crate::ir::{Expr, Name, Op, VarFilter, with_stack};
use crate::simplify::Simplifier;

/// The slope of the simplified `e` in `var`.
pub fn slope(simplifier: &mut Simplifier, e: &Expr, var: Name) -> Slope {
    Analysis { simplifier, var, memo: FxHashMap::default() }.of(e)
}

struct Analysis<'a> {
    simplifier: &'a mut Simplifier,
    var: Name,
    memo: FxHashMap<Expr, Slope>,
}

impl Analysis<'_> {
    fn of(&mut self, e: &Expr) -> Slope {
        if !e.var_filter().may_meet(VarFilter::of(self.var)) {
            return Slope::Flat;
        }
        if let Some(&known) = self.memo.get(e) {
            return known;
        }
        let found = with_stack(|| self.node(e));
        self.memo.insert(e.clone(), found);
        found
    }

    fn node(&mut self, e: &Expr) -> Slope {
        let inner: Vec<Slope> = e.args().iter().map(|arg| self.of(arg)).collect();
        match (e.op(), &inner[..]) {
            (Op::Var(name), _) if name == self.var => Slope::Rising,
            _ if inner.iter().all(|&slope| slope == Slope::Flat) => Slope::Flat,
            (Op::Intrinsic(hint), &[value, ..]) if hint.is_hint() => value,
            (Op::Select, &[Slope::Flat, a, b]) => a.with(b),
            // What may wrap has no slope.
            (Op::Cast | Op::Intrinsic(_), _) | (_, [_, _, _, ..]) => Slope::Unknown,
            (op, _) if !e.args()[0].ty().never_wraps() && !matches!(op, Op::And | Op::Or) => Slope::Unknown,
            _ => {
                let outer = slopes(e, |position| self.simplifier.sign(&e.args()[position]));
                outer.iter().zip(inner).fold(Slope::Flat, |total, (outer, inner)| total.with(outer.of(inner)))
            }
        }
    }
}
