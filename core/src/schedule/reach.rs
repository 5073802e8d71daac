//! Rough numeric ranges of the coordinates at which Funcs are read.
//!
//! These only guide the choice of a schedule. Bounds inference decides what is computed.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Expr, Field, Intrinsic, Name, Op, calls_in, with_stack};
use crate::pipeline::{Definition, Func, Pipeline};

/// The extent that stands for one that is not known before the pipeline runs.
const TYPICAL_EXTENT: f64 = 32.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Span {
    low: f64,
    high: f64,
}

impl Span {
    pub const ANY: Span = Span { low: f64::NEG_INFINITY, high: f64::INFINITY };

    pub fn point(value: f64) -> Span {
        Span { low: value, high: value }
    }

    pub fn union(self, other: Span) -> Span {
        Span { low: self.low.min(other.low), high: self.high.max(other.high) }
    }

    pub fn count(self) -> f64 {
        (self.high - self.low + 1.0).max(1.0)
    }

    pub fn is_finite(self) -> bool {
        self.low.is_finite() && self.high.is_finite()
    }

    fn combine(self, other: Span, op: impl Fn(f64, f64) -> f64) -> Span {
        let corners = [self.low, self.high].into_iter().cartesian_product([other.low, other.high]);
        let values =
            corners.map(|(a, b)| op(a, b)).map(|v| if v.is_nan() { Span::ANY } else { Span::point(v) });
        values.reduce(Span::union).unwrap_or(Span::ANY)
    }
}

pub(super) struct Reach {
    /// The tuple elements of each pure Func, over all its arguments.
    values: FxHashMap<Name, Vec<Span>>,
    /// The Funcs of which no finite region covers the uses, so that they cannot have a buffer.
    pub unbounded: FxHashSet<Name>,
}

impl Reach {
    pub fn of(pipeline: &Pipeline) -> Reach {
        let mut reach = Reach { values: FxHashMap::default(), unbounded: FxHashSet::default() };
        for func in pipeline.funcs.values().filter(|func| !func.has_updates()) {
            let mut spans = reach.over(func, 0, &vec![Span::ANY; func.args.len()]);
            let values = func.stages[0].values.iter().map(|value| spans.of(value)).collect();
            reach.values.insert(func.name, values);
        }
        let typical = Span { low: 0.0, high: TYPICAL_EXTENT - 1.0 };
        let whole = |func: Name| (func, vec![typical; pipeline.funcs[&func].args.len()]);
        let mut regions: FxHashMap<_, _> = pipeline.outputs.iter().map(|output| whole(output.func)).collect();
        for func in pipeline.funcs.values().rev() {
            let region = regions.remove(&func.name).unwrap_or_default();
            if !region.iter().all(|span| span.is_finite()) && pipeline.output(func.name).is_none() {
                reach.unbounded.insert(func.name);
            }
            for (callee, read) in (0..func.stages.len()).flat_map(|stage| reach.reads(func, stage, &region)) {
                let all = regions.entry(callee).or_insert_with(|| read.clone());
                all.iter_mut().zip(read).for_each(|(all, read)| *all = all.union(read));
            }
        }
        reach
    }

    /// The box that each distinct call of another Func or a buffer reads when a stage covers `region`.
    pub fn reads(&self, func: &Func, stage: usize, region: &[Span]) -> Vec<(Name, Vec<Span>)> {
        let mut spans = self.over(func, stage, region);
        let calls = calls_in(func.stages[stage].exprs()).into_iter().filter(|call| call.0 != func.name);
        calls.map(|(callee, call)| (callee, call.args().iter().map(|arg| spans.of(arg)).collect())).collect()
    }

    /// The points of a stage's reduction domain.
    pub fn domain_size(&self, definition: &Definition) -> f64 {
        let mut spans = Spans { reach: self, memo: FxHashMap::default() };
        definition.domain.iter().map(|rvar| spans.of(&rvar.extent).high.max(1.0)).product()
    }

    fn over(&self, func: &Func, stage: usize, region: &[Span]) -> Spans<'_> {
        let memo = func.stages[0].site.iter().cloned().zip(region.iter().copied()).collect();
        let mut spans = Spans { reach: self, memo };
        for rvar in &func.stages[stage].domain {
            let span = spans.of(&rvar.min).union(spans.of(&(&rvar.min + &rvar.extent - 1)));
            spans.memo.insert(Expr::var(rvar.name), span);
        }
        spans
    }
}

struct Spans<'a> {
    reach: &'a Reach,
    memo: FxHashMap<Expr, Span>,
}

impl Spans<'_> {
    fn of(&mut self, e: &Expr) -> Span {
        if let Some(&span) = self.memo.get(e) {
            return span;
        }
        let (mut span, ty) = (with_stack(|| self.unwrapped(e)), e.ty());
        let (low, high) = (ty.min_value() as f64, ty.max_value() as f64);
        if ty.is_integer() && !ty.never_wraps() && (span.low < low || span.high > high) {
            span = if ty.bits <= 16 { Span { low, high } } else { Span { low, ..Span::ANY } };
        }
        self.memo.insert(e.clone(), span);
        span
    }

    fn unwrapped(&mut self, e: &Expr) -> Span {
        use Intrinsic::{BitAnd, Ceil, Floor, Likely, Round, SaturatingCast, ShiftLeft, ShiftRight, Trunc};
        if let Op::Call(callee, element) = e.op() {
            return self.reach.values.get(&callee).map_or(Span::ANY, |values| values[usize::from(element)]);
        }
        let args: Vec<Span> = e.args().iter().map(|arg| self.of(arg)).collect();
        match (e.op(), &args[..]) {
            (Op::Const(_), _) => e.as_const().map_or(Span::ANY, |value| Span::point(value.to_f64())),
            (Op::Field(_, Field::Min, _), _) => Span::point(0.0),
            (Op::Field(..), _) => Span::point(TYPICAL_EXTENT),
            (Op::Param(_), _) => Span::point(4.0),
            (Op::Cast | Op::Intrinsic(Likely | Floor | Ceil | Round | Trunc | SaturatingCast), &[a]) => a,
            (Op::Add, &[a, b]) => a.combine(b, |a, b| a + b),
            (Op::Sub, &[a, b]) => a.combine(b, |a, b| a - b),
            (Op::Mul, &[a, b]) => a.combine(b, |a, b| a * b),
            (Op::Min, &[a, b]) => a.combine(b, f64::min),
            (Op::Max, &[a, b]) => a.combine(b, f64::max),
            (Op::Div, &[a, b]) if b.low > 0.0 || b.high < 0.0 => a.combine(b, |a, b| a / b),
            (Op::Div, &[a, _]) if e.ty().is_integer() => {
                a.combine(Span { low: -1.0, high: 1.0 }, |a, b| a * b)
            }
            (Op::Mod, &[_, b]) => Span { low: 0.0, high: b.high.max(-b.low) },
            (Op::Select, &[_, a, b]) => a.union(b),
            (Op::Intrinsic(ShiftLeft), &[a, b]) => a.combine(b, |a, b| a * b.exp2()),
            (Op::Intrinsic(ShiftRight), &[a, b]) => a.combine(b, |a, b| a / b.exp2()),
            (Op::Intrinsic(BitAnd), &[_, mask]) if mask.low >= 0.0 => Span { low: 0.0, ..mask },
            (Op::Intrinsic(Intrinsic::Abs), &[a]) => Span { low: 0.0, high: a.high.max(-a.low) },
            (Op::Intrinsic(Intrinsic::Mux), [_, values @ ..]) => {
                values.iter().copied().reduce(Span::union).unwrap_or(Span::ANY)
            }
            (Op::Intrinsic(promise), &[a, low, high]) if promise.is_hint() => {
                a.combine(high, f64::min).combine(low, f64::max)
            }
            _ => Span::ANY,
        }
    }
}
