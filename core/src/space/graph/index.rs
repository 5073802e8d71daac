//! Coordinates as numbers: an affine part, an interval for the rest, and limits.
//!
//! This predicts costs and is never used to size a buffer, so it may be approximate. What is not
//! affine has the range that `analysis` gives it.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::region::{Certainty, HIDDEN, Mask, Span, bit, coordinate, key_of};
use crate::analysis::{Undefined, ValueRange, transfer};
use crate::ir::{Expr, Intrinsic, Name, Op, Scalar, Type, with_stack};
use crate::pipeline::{Pipeline, Sizes};

type Interval = [f64; 2];

const ANYTHING: Interval = [-1e18, 1e18];
/// A coordinate that can spread this far has no bound worth the name.
const UNBOUNDED: f64 = (1 << 28) as f64;
const SLACK: f64 = 1e-6;

/// `clamp(sum of coefficient * variable + offset, limits)`, for some `offset` in an interval.
#[derive(Clone, Debug, PartialEq)]
pub struct Index {
    /// By variable, in order.
    terms: SmallVec<[(usize, f64); 2]>,
    offset: Interval,
    limits: Interval,
    /// The variables on which the offset depends in no simple way.
    pub irregular: Mask,
    /// The variables whose remainder by a small constant the offset depends on.
    pub periodic: Mask,
    /// Whether it wraps around or is mirrored at its limits, so that bounds inference takes all between.
    pub wraps: bool,
    /// Whether the compiler learns only at run time how far the offset spreads, or where it wraps.
    is_estimated: bool,
    /// Whether it learns the coefficients only then.
    is_scaled: bool,
    /// The one remainder that makes it periodic, if that is all.
    phase: Option<Phase>,
    /// Tells apart offsets that have one interval.
    identity: u64,
}

/// `factor * ((scale * var + shift) % modulus)`. The offset covers all its values.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Phase {
    factor: f32,
    scale: i16,
    shift: i16,
    var: u8,
    modulus: u8,
}

impl Phase {
    /// With `inner` in place of its variable, if that is plain.
    fn of(self, inner: &Index) -> Option<Phase> {
        let [(var, scale)] = inner.terms[..] else { return None };
        let is_plain = inner.spread() == 0.0
            && !inner.is_clamped()
            && scale.fract() == 0.0
            && inner.offset[0].fract() == 0.0;
        let reduced = |value: f64| (f64::from(self.scale) * value).rem_euclid(self.modulus.into()) as i16;
        let shift = (reduced(inner.offset[0]) + self.shift) % i16::from(self.modulus);
        is_plain.then_some(Phase { var: var.try_into().ok()?, scale: reduced(scale), shift, ..self })
    }

    /// What to add to the ends of the offset when the variable is known to be `value`.
    fn narrowing(self, value: i32) -> Interval {
        let remainder = (i64::from(self.scale) * i64::from(value) + i64::from(self.shift))
            .rem_euclid(self.modulus.into());
        scale([0.0, f64::from(self.modulus - 1)], self.factor.into())
            .map(|end| f64::from(self.factor) * remainder as f64 - end)
    }
}

impl Index {
    pub fn constant(value: f64) -> Index {
        Index::within([value; 2], 0, 0)
    }

    pub fn variable(var: usize) -> Index {
        Index { terms: smallvec![(var, 1.0)], ..Index::constant(0.0) }
    }

    /// The counter of a loop over `span` that the stage does not see.
    pub fn hidden(span: Span, identity: u64) -> Index {
        let is_estimated = span.certainty == Certainty::Estimated;
        Index { is_estimated, ..Index::within([span.min.into(), span.max.into()], HIDDEN, identity) }
    }

    fn within(offset: Interval, irregular: Mask, identity: u64) -> Index {
        Index {
            terms: SmallVec::new(),
            offset,
            limits: ANYTHING,
            irregular,
            periodic: 0,
            wraps: false,
            is_estimated: false,
            is_scaled: false,
            phase: None,
            identity,
        }
    }

    pub fn varies(&self) -> Mask {
        self.terms.iter().fold(self.irregular | self.periodic, |mask, &(var, _)| mask | bit(var))
    }

    /// The variables with which the compiler cannot tell that it moves one way.
    pub fn erratic(&self) -> Mask {
        self.periodic | if self.is_scaled { self.irregular } else { 0 }
    }

    pub fn coefficient(&self, var: usize) -> f64 {
        self.terms.iter().find(|term| term.0 == var).map_or(0.0, |term| term.1)
    }

    /// Those that it is affine in.
    pub fn variables(&self) -> impl Iterator<Item = usize> {
        self.terms.iter().map(|term| term.0)
    }

    /// The steps of a variable that it takes to move by a whole number, if those are few. Otherwise one.
    pub fn cycle(&self) -> u32 {
        let is_whole =
            |steps: &u32| self.terms.iter().all(|term| (term.1 * f64::from(*steps)).fract().abs() < SLACK);
        (1..=16).find(is_whole).unwrap_or(1)
    }

    /// The variable that this is, give or take a constant.
    pub fn shifted_variable(&self) -> Option<usize> {
        match self.terms[..] {
            [(var, 1.0)] if self.irregular | self.periodic == 0 => Some(var),
            _ => None,
        }
    }

    pub fn is_clamped(&self) -> bool {
        self.limits != ANYTHING
    }

    /// Whether it has a boundary condition, as opposed to no limits or a constant period.
    pub fn has_borders(&self) -> bool {
        self.is_clamped() && (self.is_estimated || !self.wraps)
    }

    /// How far apart the least and the greatest offset are.
    pub fn spread(&self) -> f64 {
        self.offset[1] - self.offset[0]
    }

    fn as_constant(&self) -> Option<f64> {
        (self.varies() == 0 && self.spread() == 0.0).then(|| self.limit(self.offset[0]))
    }

    /// Equal for indices that differ by their offsets alone.
    pub fn shape_key(&self) -> u64 {
        let start = key_of((self.irregular, self.periodic, self.is_clamped()));
        self.terms.iter().fold(start, |key, &(var, coefficient)| key_of((key, var, coefficient.to_bits())))
    }

    pub fn key(&self) -> u64 {
        // Adding zero makes one number of 0 and -0.
        let bits = [self.offset, self.limits].map(|interval| interval.map(|end| (end + 0.0).to_bits()));
        key_of((self.shape_key(), bits, self.identity))
    }

    /// Covers `other` too, which has the same shape.
    pub fn widen(&mut self, other: &Index) {
        self.offset = hull(self.offset, other.offset);
        self.limits = hull(self.limits, other.limits);
        self.wraps |= other.wraps;
        self.is_estimated |= other.is_estimated;
        self.is_scaled |= other.is_scaled;
        self.phase = self.phase.filter(|_| self.phase == other.phase);
    }

    fn limit(&self, value: f64) -> f64 {
        value.min(self.limits[1]).max(self.limits[0])
    }

    fn interval(&self, vars: &[Span]) -> Interval {
        self.interval_with(|var| [vars[var].min, vars[var].max])
    }

    fn interval_with(&self, ends: impl Fn(usize) -> [i32; 2]) -> Interval {
        let term = |&(var, coefficient): &(usize, f64)| scale(ends(var).map(f64::from), coefficient);
        let phase =
            self.phase.map(|phase| (phase, ends(phase.var.into()))).filter(|(_, [min, max])| min == max);
        let terms =
            self.terms.iter().map(term).chain(phase.map(|(phase, [value, _])| phase.narrowing(value)));
        terms.fold(self.offset, add).map(|end| self.limit(end))
    }

    /// How far it would pass its lower and its upper limit.
    pub fn excess(&self, vars: &[Span]) -> [f64; 2] {
        let term = |&(var, coefficient): &(usize, f64)| {
            scale([vars[var].min.into(), vars[var].max.into()], coefficient)
        };
        let [low, high] = self.terms.iter().map(term).fold(self.offset, add);
        // A quotient stays within its limits until it is rounded to the next whole number.
        let rounding = self.terms.iter().map(|term| 1.0 - term.1.abs()).reduce(f64::min).unwrap_or(0.0);
        [self.limits[0] - low, high - self.limits[1]].map(|excess| (excess - rounding.max(0.0)).max(0.0))
    }

    /// For how many values of a variable, at one end, it is at a limit.
    pub fn points_beyond(&self, vars: &[Span]) -> f64 {
        let ([before, after], slopes) = (self.excess(vars), self.terms.iter().map(|term| term.1.abs()));
        slopes.reduce(f64::max).map_or(0.0, |slope| (before.max(after) / slope).ceil())
    }

    /// The ends of [`Index::required`], given those of the variables. Any of them may be the wrong way round.
    pub fn required_ends(&self, ends: impl Fn(usize) -> [i32; 2]) -> [i32; 2] {
        let [low, high] =
            if self.wraps && self.is_clamped() { self.limits } else { self.interval_with(ends) };
        [(low - SLACK).ceil(), (high + SLACK).floor()].map(coordinate)
    }

    /// The coordinates that this takes while the variables range over `vars`.
    pub fn over(&self, vars: &[Span]) -> Span {
        let [low, high] = self.interval(vars);
        let steady = !self.is_clamped() && self.terms.iter().all(|term| term.1.abs() >= 1.0);
        let best = match steady && self.phase.is_none() {
            _ if self.is_estimated && !self.wraps => Certainty::Estimated,
            _ if self.is_scaled && self.variables().any(|var| vars[var].extent() > 1) => Certainty::Estimated,
            true => Certainty::Exact,
            false => Certainty::Bounded,
        };
        let certainty = self.terms.iter().map(|term| vars[term.0].certainty).fold(best, Certainty::min);
        Span::new((low - SLACK).ceil(), (high + SLACK).floor(), certainty)
    }

    /// What a compiler computes of a Func that is called here, which may be more than is read.
    pub fn required(&self, vars: &[Span]) -> Span {
        if self.wraps && self.is_clamped() {
            Span::new(
                self.limits[0],
                self.limits[1],
                if self.is_estimated { Certainty::Estimated } else { Certainty::Exact },
            )
        } else {
            self.over(vars)
        }
    }

    /// This index with `args` in place of its variables.
    pub fn compose(&self, args: &[Index]) -> Index {
        let mut result = Index::within(self.offset, through(self.irregular, args), self.identity);
        result.periodic = through(self.periodic, args);
        (result.wraps, result.is_estimated, result.is_scaled) =
            (self.wraps, self.is_estimated, self.is_scaled);
        result.phase = self.phase.and_then(|phase| phase.of(&args[usize::from(phase.var)]));
        if self.irregular | self.periodic != 0 {
            result.identity = key_of((self.identity, projection(self.irregular | self.periodic, args)));
        }
        for &(var, coefficient) in &self.terms {
            result = result.plus(&args[var].times(coefficient));
        }
        result.clamped(self.limits)
    }

    fn times(&self, factor: f64) -> Index {
        if factor == 0.0 {
            return Index::constant(0.0);
        }
        // A quotient that is scaled up again moves in jumps.
        let jumps = self
            .terms
            .iter()
            .filter(|term| term.1.fract() != 0.0 && factor.abs() > 1.0 && self.spread() > 0.0);
        Index {
            periodic: jumps.fold(self.periodic, |mask, term| mask | bit(term.0)),
            terms: self.terms.iter().map(|&(var, coefficient)| (var, coefficient * factor)).collect(),
            offset: scale(self.offset, factor),
            limits: if self.is_clamped() { scale(self.limits, factor) } else { ANYTHING },
            phase: self.phase.map(|phase| Phase { factor: phase.factor * factor as f32, ..phase }),
            ..*self
        }
    }

    fn plus(&self, other: &Index) -> Index {
        let mut terms = self.terms.clone();
        for &(var, coefficient) in &other.terms {
            match terms.binary_search_by_key(&var, |term| term.0) {
                Ok(found) => terms[found].1 += coefficient,
                Err(place) => terms.insert(place, (var, coefficient)),
            }
        }
        terms.retain(|term| term.1 != 0.0);
        let limits = match (self.terms.is_empty(), other.terms.is_empty()) {
            (false, true) if self.is_clamped() => add(self.limits, other.offset),
            (true, false) if other.is_clamped() => add(other.limits, self.offset),
            _ => ANYTHING,
        };
        Index {
            terms,
            offset: add(self.offset, other.offset),
            limits,
            irregular: self.irregular | other.irregular,
            periodic: self.periodic | other.periodic,
            wraps: self.wraps || other.wraps,
            is_estimated: self.is_estimated || other.is_estimated,
            is_scaled: self.is_scaled || other.is_scaled,
            phase: self.phase.or(other.phase),
            identity: self.identity.wrapping_add(other.identity),
        }
    }

    fn clamped(mut self, [low, high]: Interval) -> Index {
        self.phase = self.phase.filter(|_| !self.terms.is_empty() || [low, high] == ANYTHING);
        let ends = if self.terms.is_empty() { &mut self.offset } else { &mut self.limits };
        *ends = ends.map(|end| end.min(high).max(low));
        self
    }

    fn wrapped(self, limits: Interval, is_estimated: bool) -> Index {
        Index { wraps: true, is_estimated, ..self.clamped(limits) }
    }

    /// Less by up to `loss`, as after rounding down.
    fn rounded_down(mut self, loss: f64) -> Index {
        self.offset[0] -= loss;
        self.limits = self.limits.map(f64::floor);
        if self.terms.is_empty() {
            self.offset = [(self.offset[0] - SLACK).ceil(), (self.offset[1] + SLACK).floor()];
        }
        self
    }
}

/// The variables on which `args` depend, of those at the positions in `mask`.
pub fn through(mask: Mask, args: &[Index]) -> Mask {
    let chosen = args.iter().enumerate().filter(|(var, _)| mask & bit(*var) != 0);
    chosen.fold(mask & HIDDEN, |mask, (_, arg)| mask | arg.varies())
}

/// Identifies the `args` at the positions in `mask`.
pub fn projection(mask: Mask, args: &[Index]) -> u64 {
    let chosen = args.iter().enumerate().filter(|(var, _)| mask & bit(*var) != 0);
    chosen.fold(1, |key, (_, arg)| key_of((key, arg.key())))
}

fn hull(a: Interval, b: Interval) -> Interval {
    [a[0].min(b[0]), a[1].max(b[1])]
}

fn add(a: Interval, b: Interval) -> Interval {
    [a[0] + b[0], a[1] + b[1]]
}

fn scale([low, high]: Interval, factor: f64) -> Interval {
    let ends = if factor < 0.0 { [high, low] } else { [low, high] };
    ends.map(|end| (end * factor).clamp(ANYTHING[0], ANYTHING[1]))
}

fn range_of(ty: Type) -> Interval {
    if ty.is_integer() && ty.bits <= 16 { [ty.min_value() as f64, ty.max_value() as f64] } else { ANYTHING }
}

/// The value of each tuple element of a pure Func, in terms of its arguments.
#[derive(Default)]
pub struct FuncValues(FxHashMap<(Name, u8), Index>);

/// Turns the expressions of one stage into indices.
pub struct Indexer<'a> {
    pipeline: &'a Pipeline,
    sizes: &'a Sizes,
    names: &'a [Option<Name>],
    /// What the variables range over in a whole run.
    vars: &'a [Span],
    values: &'a mut FuncValues,
    memo: FxHashMap<Expr, Index>,
}

impl<'a> Indexer<'a> {
    pub fn new(
        (pipeline, sizes): (&'a Pipeline, &'a Sizes),
        names: &'a [Option<Name>],
        vars: &'a [Span],
        values: &'a mut FuncValues,
    ) -> Indexer<'a> {
        Indexer { pipeline, sizes, names, vars, values, memo: FxHashMap::default() }
    }

    pub fn vars(&self) -> &[Span] {
        self.vars
    }

    pub fn position(&self, name: Name) -> Option<usize> {
        self.names.iter().position(|&known| known == Some(name))
    }

    /// The value of a condition that tests only variables with one value each.
    pub fn decides(&self, condition: &Expr) -> Option<bool> {
        let single =
            |name: Name| self.position(name).map(|var| self.vars[var]).filter(|span| span.extent() == 1);
        let is_known = !condition.reads_memory()
            && condition.size() < 32
            && condition.vars().into_iter().all(|it| single(it).is_some());
        let value = is_known
            .then(|| condition.evaluate(|leaf| Some(Scalar::Int(single(leaf.as_var()?)?.min.into()))));
        value.flatten().map(|holds| holds.to_i128() != 0)
    }

    /// Whether `e` is a cast to a narrower integer that holds every value of its operand.
    pub fn narrows_exactly(&mut self, e: &Expr) -> bool {
        let (Op::Cast, [value]) = e.view() else { return false };
        let ([least, most], [low, high]) = (self.index(value).interval(self.vars), range_of(e.ty()));
        let is_narrowing = value.ty().is_integer() && e.ty().is_integer() && e.ty().bits < value.ty().bits;
        is_narrowing && least > low - 1.0 && most < high + 1.0
    }

    /// Whether `e` is a `min` or a `max` of data that its limit cannot change, so that it is simplified away.
    pub fn is_idle_clamp(&mut self, e: &Expr) -> bool {
        let (op @ (Op::Min | Op::Max), [value, limit]) = e.view() else { return false };
        let Some(limit) = limit.as_int().filter(|_| value.reads_memory()) else { return false };
        let index = self.index(value);
        let [low, high] = index.interval(self.vars);
        index.terms.is_empty() && if op == Op::Min { high <= limit as f64 } else { low >= limit as f64 }
    }

    /// The coordinates of an access. One that has no bound is taken to be anywhere in the estimates.
    pub fn coordinates(&mut self, exprs: &[Expr]) -> Vec<Index> {
        let coordinate = |(dim, e): (usize, &Expr)| {
            let index = self.index(e);
            let [low, high] = index.interval(self.vars);
            if high - low < UNBOUNDED || index.spread() < UNBOUNDED {
                return index;
            }
            let shapes = || self.sizes.buffers.values();
            let extents = shapes().filter_map(|shape| shape.get(dim)).map(|range| range.extent);
            let extent = extents.max().or_else(|| shapes().flatten().map(|range| range.extent).max());
            Index::within([0.0, f64::from(extent.unwrap_or(1).max(1) - 1)], index.varies(), e.fingerprint())
        };
        exprs.iter().enumerate().map(coordinate).collect()
    }

    pub fn index(&mut self, e: &Expr) -> Index {
        if let Some(known) = self.memo.get(e) {
            return known.clone();
        }
        let args: SmallVec<[Index; 3]> = with_stack(|| e.args().iter().map(|arg| self.index(arg)).collect());
        let ([low, high], affine) = (range_of(e.ty()), self.affine(e, &args));
        let fits = |[least, most]: Interval| least > low - 1.0 && most < high + 1.0;
        let index = match affine {
            Some(index) if high == ANYTHING[1] || fits(index.interval(self.vars)) => {
                let is_scaled = is_scaled_at_run_time(e) && index.varies() != 0;
                let is_rounded = e.ty().is_integer() && e.args().first().is_some_and(|it| it.ty().is_float());
                // The compiler sees no constant stride in either, however regular it is at these sizes.
                let irregular = if is_scaled || is_rounded { index.varies() } else { index.irregular };
                Index { irregular, is_scaled: index.is_scaled || is_scaled, ..index }
            }
            _ => {
                let varies = args.iter().fold(0, |mask, arg| mask | arg.varies());
                Index::within(self.interval(e, &args), varies, e.fingerprint())
            }
        };
        self.memo.insert(e.clone(), index.clone());
        index
    }

    /// The index of `e`, where it keeps the form of its operands'.
    fn affine(&mut self, e: &Expr, args: &[Index]) -> Option<Index> {
        use Intrinsic::{BitAnd, Ceil, Floor, Round, SaturatingCast, ShiftLeft, ShiftRight, Trunc};
        let right = args.get(1).and_then(Index::as_constant);
        let divided = |a: &Index, by: f64| match a.times(by.recip()) {
            quotient if e.ty().is_float() => quotient,
            quotient => quotient.rounded_down(1.0 - by.abs().recip()),
        };
        Some(match (e.op().relaxed(), args, right) {
            (Op::Const(_), ..) => Index::constant(e.as_const()?.to_f64()).clamped(ANYTHING),
            (Op::Param(_) | Op::Field(..), ..) => {
                Index::constant(Some(self.sizes.leaf(e)?.to_f64()).filter(|value| value.is_finite())?)
            }
            (Op::Var(name), ..) => Index::variable(self.position(name)?),
            (Op::Cast, [a], _) if e.ty().is_float() || e.args()[0].ty().is_integer() => a.clone(),
            (Op::Cast | Op::Intrinsic(SaturatingCast), [a], _)
                if e.ty().bits >= 32 && is_whole(&e.args()[0]) =>
            {
                a.clone()
            }
            (Op::Cast | Op::Intrinsic(Floor | Trunc), [a], _) => a.clone().rounded_down(0.999),
            (Op::Intrinsic(Round), [a], _) => a.plus(&Index::constant(0.5)).rounded_down(0.999),
            (Op::Intrinsic(Ceil), [a], _) => a.times(-1.0).rounded_down(0.999).times(-1.0),
            (Op::Intrinsic(SaturatingCast), [a], _) if e.ty().bits >= 32 => a.clone().rounded_down(0.999),
            (Op::Call(callee, element), ..) => {
                // It may be read from memory, however plain its definition.
                let irregular = args.iter().fold(0, |mask, arg| mask | arg.varies());
                let value = self.value_of(callee, element)?.compose(args);
                Index { irregular, periodic: 0, identity: e.fingerprint(), ..value }
            }
            (Op::Add, [a, b], _) => a.plus(b),
            (Op::Sub, [a, b], _) => a.plus(&b.times(-1.0)),
            (Op::Mul, [a, _], Some(factor)) => a.times(factor),
            (Op::Mul, [a, b], _) => b.times(a.as_constant()?),
            (Op::Div, [a, _], Some(by)) if by != 0.0 => divided(a, by),
            (Op::Intrinsic(ShiftLeft), [a, _], Some(by)) if by.abs() < 64.0 => a.times(by.exp2()),
            (Op::Intrinsic(ShiftRight), [a, _], Some(by)) if by.abs() < 64.0 => divided(a, by.exp2()),
            (Op::Mod, [a, _], Some(by)) => remainder(e, a, by)?,
            (Op::Intrinsic(BitAnd), [a, _], Some(mask)) => remainder(e, a, mask + 1.0)?,
            (Op::Min | Op::Max, [a, b], _) => self.extreme(e.op().relaxed(), a, b)?,
            (Op::Select, [_, a, b], _) => self.choice(e, a, b)?,
            (Op::Intrinsic(hint), [a], _) if hint.is_hint() => a.clone(),
            (Op::Intrinsic(hint), [a, low, high], _) if hint.is_hint() => {
                a.clone().clamped([low.interval(self.vars)[0], high.interval(self.vars)[1]])
            }
            _ => return None,
        })
    }

    fn extreme(&self, op: Op, a: &Index, b: &Index) -> Option<Index> {
        let (value, limit) = if b.varies() == 0 { (a, b) } else { (b, a) };
        let [low, high] = Some(limit).filter(|limit| limit.varies() == 0)?.offset;
        Some(value.clone().clamped(if op == Op::Min { [ANYTHING[0], high] } else { [low, ANYTHING[1]] }))
    }

    /// A boundary condition is taken for its usual arm.
    fn choice(&self, e: &Expr, a: &Index, b: &Index) -> Option<Index> {
        if let Some(holds) = self.sizes.evaluate(&e.args()[0]) {
            return Some(if holds.to_i128() != 0 { a } else { b }.clone());
        }
        let both = hull(a.interval(self.vars), b.interval(self.vars));
        match (e.args()[1].has_likely(), e.args()[2].has_likely()) {
            (true, false) => Some(a.clone().wrapped(both, true)),
            (false, true) => Some(b.clone().wrapped(both, true)),
            _ => (a.terms == b.terms).then(|| {
                let mut either = Index { identity: e.fingerprint(), ..a.clone() };
                either.widen(b);
                either.irregular |= b.irregular | self.memo[&e.args()[0]].varies();
                either
            }),
        }
    }

    fn interval(&self, e: &Expr, args: &[Index]) -> Interval {
        let range = |(arg, index): (&Expr, &Index)| {
            let ([low, high], ty) = (index.interval(self.vars), arg.ty());
            let whole = |end: f64| (end as i128).clamp(ty.min_value(), ty.max_value());
            match ty.is_float() {
                true => ValueRange::floats(low, high),
                false => ValueRange::point(Scalar::Int(whole((low - SLACK).ceil())))
                    .hull(ValueRange::point(Scalar::Int(whole((high + SLACK).floor())))),
            }
        };
        let operands: SmallVec<[ValueRange; 3]> = e.args().iter().zip(args).map(range).collect();
        let [low, high] = transfer(e, &operands, Undefined::Ignored).as_floats();
        [if low > -UNBOUNDED { low } else { ANYTHING[0] }, if high < UNBOUNDED { high } else { ANYTHING[1] }]
    }

    fn value_of(&mut self, callee: Name, element: u8) -> Option<Index> {
        let func = self.pipeline.funcs.get(&callee).filter(|func| !func.has_updates())?;
        if !self.values.0.contains_key(&(callee, element)) {
            let names: Vec<Option<Name>> = func.args.iter().copied().map(Some).collect();
            let anywhere = vec![Span::new(ANYTHING[0], ANYTHING[1], Certainty::Estimated); names.len()];
            let mut indexer = Indexer::new((self.pipeline, self.sizes), &names, &anywhere, self.values);
            let value = indexer.index(&func.stages[0].values[usize::from(element)]);
            self.values.0.insert((callee, element), value);
        }
        Some(self.values.0[&(callee, element)].clone())
    }
}

fn is_scaled_at_run_time(e: &Expr) -> bool {
    use Intrinsic::{ShiftLeft, ShiftRight};
    matches!(e.op().relaxed(), Op::Mul | Op::Div | Op::Intrinsic(ShiftLeft | ShiftRight))
        && e.args().iter().any(|arg| arg.is_uniform() && arg.evaluate(|_| None).is_none())
}

/// Whether `e` is a float that has been rounded already.
fn is_whole(e: &Expr) -> bool {
    use Intrinsic::{Ceil, Floor, Round, Trunc};
    matches!(e.op(), Op::Intrinsic(Floor | Ceil | Round | Trunc))
}

/// A remainder by a large number wraps at a border, and one by a small number is a phase.
fn remainder(e: &Expr, a: &Index, by: f64) -> Option<Index> {
    let range = [0.0, Some(by - 1.0).filter(|&most| most >= 0.0)?];
    Some(match a.as_constant() {
        Some(value) if e.op() == Op::Mod => Index::constant(value.rem_euclid(by)),
        _ if a.irregular != 0 || a.terms.is_empty() => Index::within(range, a.varies(), e.fingerprint()),
        _ if by >= 16.0 => a.clone().wrapped(range, e.args()[1].as_const().is_none()),
        _ => {
            let phase = Phase { factor: 1.0, scale: 1, shift: 0, var: 0, modulus: by as u8 }.of(a);
            let is_exact = e.ty().is_integer() && (e.op() == Op::Mod || (by as u8).is_power_of_two());
            Index {
                periodic: a.varies(),
                phase: phase.filter(|_| is_exact),
                ..Index::within(range, 0, e.fingerprint())
            }
        }
    })
}
