//! Makes the bounds of a coordinate true, whatever the data.
//!
//! Interval analysis bounds the values that the language defines. NaN, overflow and the uninitialised
//! padding of a Func make others, so each part of a coordinate that could meet them is confined to its bounds.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::interval::{LONGEST_SCALING_SHIFT, USELESS, signed_magnitude};
use super::{Interval, Intervals, Span};
use crate::analysis::{Linear, ValueRange};
use crate::ir::{Expr, Field, Intrinsic, Name, Op, Scalar, Type, visit_all, with_stack};
use crate::pipeline::{Func, Param, Table};
use crate::simplify::Simplifier;

/// So few coordinates are a small table, of which nothing is gained by computing a part.
pub(super) const SMALL_TABLE: i64 = 256;

/// Whether the `i32` `e` is integer arithmetic on variables and sizes, whose bounds hold unless it overflows.
pub fn is_exact(e: &Expr) -> bool {
    use Intrinsic::*;
    let (mut exact, mut magnitudes) = (!e.reads_memory(), Vec::new());
    e.visit(|e| {
        exact &= match e.view() {
            _ if e.is_uniform() => return false,
            (Op::Cast, [magnitude]) if signed_magnitude(e).is_some() => {
                magnitudes.push(magnitude.clone());
                true
            }
            (Op::Cast, [from]) => from.ty().is_bool(),
            (Op::Intrinsic(ShiftLeft), [_, by]) => matches!(by.as_i64(), Some(0..=LONGEST_SCALING_SHIFT)),
            (Op::Intrinsic(BitAnd), [_, mask]) => mask.as_int().is_some(),
            (Op::Intrinsic(Abs | Absd), _) => magnitudes.contains(e),
            (Op::Intrinsic(other), _) => other.is_hint() || other == Mux,
            (op, _) => op != Op::Reinterpret,
        } && (matches!(e.ty(), Type::I32 | Type::BOOL) || magnitudes.contains(e));
        exact
    });
    exact
}

/// What the bounds of a coordinate may depend on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Extent {
    /// Its variables, so that a tile of a consumer needs only a part of the producer.
    Local,
    /// Sizes and parameters alone.
    Global,
}

pub(super) struct Confiner<'a> {
    funcs: &'a IndexMap<Name, Func>,
    tables: &'a [Table],
    pub simplifier: &'a mut Simplifier,
    /// Of each tuple element of a Func or a table, in terms of its arguments.
    values: FxHashMap<(Name, u8), Option<(Interval, ValueRange)>>,
    memo: FxHashMap<(Expr, Extent), Option<Expr>>,
}

impl<'a> Confiner<'a> {
    pub fn new(funcs: &'a IndexMap<Name, Func>, tables: &'a [Table], simplifier: &'a mut Simplifier) -> Self {
        Confiner { funcs, tables, simplifier, values: FxHashMap::default(), memo: FxHashMap::default() }
    }

    /// A coordinate with the same defined values as `e`, and with bounds over any region. `None` if it has none.
    pub fn bounded(&mut self, e: &Expr) -> Option<Expr> {
        if is_exact(e) {
            return Some(e.clone());
        }
        let any_region = |var: Name| {
            let [min, max] = ["min", "max"].map(|end| Expr::param(format!("{var} {end}").into(), Type::I32));
            (var, Interval::new(min, max))
        };
        [Extent::Local, Extent::Global].into_iter().find_map(|extent| {
            let confined = self.confined(e, extent)?;
            let scope = confined.vars().into_iter().map(any_region);
            Intervals::new(self.simplifier, scope).span(&confined).map(|_| confined)
        })
    }

    /// `e` as exact arithmetic on confined parts.
    pub fn confined(&mut self, e: &Expr, extent: Extent) -> Option<Expr> {
        if is_exact(e) {
            return Some(e.clone());
        }
        if let Some(done) = self.memo.get(&(e.clone(), extent)) {
            return done.clone();
        }
        let done = with_stack(|| self.by_operands(e, extent).or_else(|| self.as_a_whole(e, extent)));
        self.memo.insert((e.clone(), extent), done.clone());
        done
    }

    /// Neighbouring accesses then share the confined part.
    fn by_operands(&mut self, e: &Expr, extent: Extent) -> Option<Expr> {
        let kept = match e.view() {
            (Op::Add | Op::Sub | Op::Min | Op::Max, _) => 0,
            (Op::Mul | Op::Div, [_, by]) if by.as_i64().is_some_and(|by| by.abs() <= SMALL_TABLE) => 0,
            (Op::Select, _) => 1,
            _ => return None,
        };
        let (condition, operands) = e.args().split_at(kept);
        let operands: Vec<Expr> =
            operands.iter().map(|arg| self.confined(arg, extent)).collect::<Option<_>>()?;
        Some(e.with_args(condition.iter().cloned().chain(operands).collect()))
    }

    fn as_a_whole(&mut self, e: &Expr, extent: Extent) -> Option<Expr> {
        let global = self.span(e, Extent::Global);
        let is_small = global.as_ref().and_then(spread).is_some_and(|spread| spread <= SMALL_TABLE);
        let Span { min, max } = if extent == Extent::Global || is_small {
            global
        } else {
            self.span(e, Extent::Local).or(global)
        }?;
        Some(if min == max { min } else { self.confine(e, min, max) })
    }

    /// A clamp at the root of `e` that has the same limits becomes the confinement.
    fn confine(&mut self, e: &Expr, min: Expr, max: Expr) -> Expr {
        match e.view() {
            (Op::Max, [capped, low]) if *low == min => match capped.view() {
                (Op::Min, [value, high])
                    if !high.reads_memory() && self.simplifier.expr(&high.max(low)) == max =>
                {
                    value.confine(min, high.clone())
                }
                _ => capped.confine(min, max),
            },
            (Op::Min, [value, high]) if *high == max && self.simplifier.proves_at_most(&min, high) => {
                value.confine(min, max)
            }
            _ => e.confine(min, max),
        }
    }

    /// Bounds on the defined values of `e`.
    pub fn span(&mut self, e: &Expr, extent: Extent) -> Option<Span> {
        let Interval { min, max } = self.bounds(e, extent).0;
        let is_useful =
            |end: &Expr| Linear::of(end).as_constant().is_none_or(|value| (value.abs() as f64) < USELESS);
        Some(Span { min: min.filter(is_useful)?, max: max.filter(is_useful)? })
    }

    fn bounds(&mut self, e: &Expr, extent: Extent) -> (Interval, ValueRange) {
        let mut calls = Vec::new();
        visit_all([e], |e| {
            calls.extend(matches!(e.op(), Op::Call(..)).then_some(e));
            e.reads_memory()
        });
        calls.sort_by_key(|call| call.depth());
        let values = calls.into_iter().filter_map(|call| Some((call, self.value_of(call)?))).collect_vec();
        let own = |var| {
            if extent == Extent::Local { Interval::point(&Expr::var(var)) } else { Interval::default() }
        };
        let scope = e.vars().into_iter().map(|var| (var, own(var)));
        let mut intervals = Intervals::new(self.simplifier, scope).monotonic();
        for (call, (Interval { min, max }, range)) in values {
            let is_known = |end: &Expr| extent == Extent::Local && !end.reads_memory();
            let min = min.and_then(|min| if is_known(&min) { Some(min) } else { intervals.of(&min).min });
            let max = max.and_then(|max| if is_known(&max) { Some(max) } else { intervals.of(&max).max });
            intervals.know(call, Interval { min, max }, range);
        }
        (intervals.of(e), intervals.range(e))
    }

    /// Bounds on a call of a pure Func or a table, in terms of its coordinates.
    fn value_of(&mut self, call: &Expr) -> Option<(Interval, ValueRange)> {
        let Op::Call(callee, element) = call.op() else { return None };
        let func = self.funcs.get(&callee).filter(|func| !func.has_updates());
        if !self.values.contains_key(&(callee, element)) {
            let value = func.map(|func| &func.stages[0].values[usize::from(element)]);
            let found = match value.filter(|value| !value.has_undef()) {
                Some(value) => Some(with_stack(|| self.bounds(value, Extent::Local))),
                None => self.tables.iter().find(|table| table.name == callee).and_then(table_bounds),
            };
            self.values.insert((callee, element), found);
        }
        let (interval, range) = self.values[&(callee, element)].as_ref()?;
        let args = func.iter().flat_map(|func| func.args.iter().copied());
        let coordinates = args.zip(call.args().iter().cloned()).collect();
        Some((interval.map(|end| end.substitute_all(&coordinates)), *range))
    }
}

fn table_bounds(Table { data, .. }: &Table) -> Option<(Interval, ValueRange)> {
    let range = (0..data.len()).map(|offset| ValueRange::point(data.get(offset))).reduce(ValueRange::hull)?;
    let [min, max] = [range.min, range.max]
        .map(|end| (end.to_f64().abs() < USELESS).then(|| Expr::constant(data.element(), end)));
    Some((Interval { min, max }, range))
}

/// How many coordinates `span` has, if that is a constant.
fn spread(span: &Span) -> Option<i64> {
    Linear::difference(&span.max, &span.min).as_constant().map(|difference| difference + 1)
}

/// How many it has with each parameter at its default, or else at one. What buffers' sizes add is left out.
pub(super) fn typical_spread(span: &Span, params: &[Param]) -> Option<i64> {
    let typical = |leaf: &Expr| match leaf.op() {
        Op::Param(name) => {
            let default = params.iter().find(|param| param.name == name).and_then(|param| param.default);
            default.or(Expr::int(leaf.ty(), 1).as_const())
        }
        Op::Field(_, Field::Extent, _) => Some(Scalar::Int(1)),
        Op::Field(..) | Op::Var(_) => Some(Scalar::Int(0)),
        _ => None,
    };
    let value = |end: &Expr| Some(end.evaluate(typical)?.to_i128() as i64);
    spread(span).or_else(|| Some((value(&span.max)? - value(&span.min)? + 1).max(1)))
}
