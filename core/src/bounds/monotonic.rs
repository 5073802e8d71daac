//! Which way an index moves as a variable grows.

use rustc_hash::FxHashMap;

use crate::ir::{Expr, Name, Op, VarFilter, with_stack};
use crate::simplify::{Linear, Simplifier};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trend {
    Flat,
    /// Never falls.
    Rising,
    Falling,
    Unknown,
}

impl Trend {
    /// The trend of a sum, or of an extremum, of two values.
    pub fn with(self, other: Trend) -> Trend {
        match (self, other) {
            (Trend::Flat, trend) | (trend, Trend::Flat) => trend,
            _ if self == other => self,
            _ => Trend::Unknown,
        }
    }

    fn reversed(self) -> Trend {
        match self {
            Trend::Rising => Trend::Falling,
            Trend::Falling => Trend::Rising,
            other => other,
        }
    }
}

/// The trend of the simplified `e` in `var`. A condition rises when it can only turn true.
pub fn trend(simplifier: &mut Simplifier, e: &Expr, var: Name) -> Trend {
    Analysis { simplifier, var, memo: FxHashMap::default() }.of(e)
}

struct Analysis<'a> {
    simplifier: &'a mut Simplifier,
    var: Name,
    memo: FxHashMap<Expr, Trend>,
}

impl Analysis<'_> {
    fn of(&mut self, e: &Expr) -> Trend {
        if !e.var_filter().may_meet(VarFilter::of(self.var)) {
            return Trend::Flat;
        }
        if let Some(&known) = self.memo.get(e) {
            return known;
        }
        let found = with_stack(|| self.node(e));
        self.memo.insert(e.clone(), found);
        found
    }

    fn node(&mut self, e: &Expr) -> Trend {
        let trends: Vec<Trend> = e.args().iter().map(|arg| self.of(arg)).collect();
        match (e.op(), &trends[..]) {
            (Op::Var(name), _) if name == self.var => Trend::Rising,
            _ if trends.iter().all(|&trend| trend == Trend::Flat) => Trend::Flat,
            (Op::Intrinsic(hint), &[value, ..]) if hint.is_hint() => value,
            (Op::And | Op::Or | Op::Min | Op::Max, &[a, b]) | (Op::Select, &[Trend::Flat, a, b]) => a.with(b),
            (Op::Lt | Op::Le, &[a, b]) => b.with(a.reversed()),
            _ if !e.ty().never_wraps() => Trend::Unknown,
            (Op::Add, &[a, b]) => a.with(b),
            (Op::Sub, &[a, b]) => a.with(b.reversed()),
            (Op::Mul | Op::Div, &[a, Trend::Flat]) => self.scaled(a, &e.args()[1]),
            (Op::Mul, &[Trend::Flat, b]) => self.scaled(b, &e.args()[0]),
            _ => Trend::Unknown,
        }
    }

    fn scaled(&mut self, trend: Trend, factor: &Expr) -> Trend {
        let factor = Linear::of(factor);
        match self.simplifier.proves(&-factor.clone()) {
            true => trend,
            false if self.simplifier.proves(&factor) => trend.reversed(),
            false => Trend::Unknown,
        }
    }
}
