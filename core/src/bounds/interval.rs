//! Symbolic interval arithmetic.
//!
//! An operation with slopes is bounded by itself at the ends of its operands' intervals. Where that
//! gives no bound, its constant range does. Both are those of `analysis`, and hold for defined values.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::analysis::{Sign, Slope, Undefined, ValueRange, slopes, transfer};
use crate::ir::{
    Expr, Intrinsic, Name, Op, Scalar, Type, VarFilter, expand, promises_in, with_stack, without,
};
use crate::simplify::Simplifier;

/// A constant bound this large only reflects the limits of a wide type.
pub(super) const USELESS: f64 = (1 << 28) as f64;
/// Nodes. Such a bound is worked out at each access, and each stencil on the way multiplies its size.
const LARGEST_BOUND_ON_DATA: u32 = 256;
/// An index that is shifted left by no more than this is taken for a product, which must not overflow.
pub(super) const LONGEST_SCALING_SHIFT: i64 = 8;

/// Inclusive scalar bounds on every lane of a value. `None` is no bound.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Interval {
    pub min: Option<Expr>,
    pub max: Option<Expr>,
}

impl Interval {
    pub fn new(min: Expr, max: Expr) -> Interval {
        Interval { min: Some(min), max: Some(max) }
    }

    pub fn point(value: &Expr) -> Interval {
        Interval::new(value.clone(), value.clone())
    }

    pub fn as_point(&self) -> Option<&Expr> {
        self.min.as_ref().filter(|_| self.min == self.max)
    }

    pub fn both(&self) -> Option<(&Expr, &Expr)> {
        self.min.as_ref().zip(self.max.as_ref())
    }

    /// Through a function that never decreases.
    pub fn map(&self, mut f: impl FnMut(&Expr) -> Expr) -> Interval {
        Interval { min: self.min.as_ref().map(&mut f), max: self.max.as_ref().map(f) }
    }

    /// Through a function that never decreases in either operand.
    fn zip(&self, other: &Interval, f: impl Fn(&Expr, &Expr) -> Expr) -> Interval {
        Interval { min: combine(&self.min, &other.min, &f), max: combine(&self.max, &other.max, &f) }
    }

    fn union(&self, other: &Interval) -> Interval {
        Interval {
            min: combine(&self.min, &other.min, |a, b| extreme(Op::Min, a, b)),
            max: combine(&self.max, &other.max, |a, b| extreme(Op::Max, a, b)),
        }
    }

    /// The ends at which a function with `slope` may be least, or greatest.
    fn candidates(&self, slope: Slope, greatest: bool) -> Option<Vec<&Expr>> {
        match slope {
            _ if let Some(point) = self.as_point() => Some(vec![point]),
            Slope::Unknown => None,
            Slope::Monotonic => self.both().map(|(min, max)| vec![min, max]),
            _ if (slope == Slope::Falling) == greatest => Some(vec![self.min.as_ref()?]),
            _ => Some(vec![self.max.as_ref()?]),
        }
    }

    /// Bounds on the absolute value, where the ends have type `ty`.
    fn magnitude(&self, ty: Type) -> Interval {
        let zero = Expr::int(ty, 0);
        let negated = self.map(|end| as_bound(Op::Sub, ty, [zero.clone(), end.clone()]));
        Interval {
            min: tighter(&tighter(&self.min, &negated.max, Op::Max), &Some(zero), Op::Max),
            max: combine(&self.max, &negated.min, |a, b| a.max(b)),
        }
    }
}

fn combine(a: &Option<Expr>, b: &Option<Expr>, f: impl Fn(&Expr, &Expr) -> Expr) -> Option<Expr> {
    Some(f(a.as_ref()?, b.as_ref()?))
}

fn extreme(op: Op, a: &Expr, b: &Expr) -> Expr {
    if a == b { a.clone() } else { a.binary(op, b) }
}

/// Combines two bounds of which either would do.
fn tighter(a: &Option<Expr>, b: &Option<Expr>, op: Op) -> Option<Expr> {
    a.iter().chain(b).cloned().reduce(|a, b| a.binary(op, b))
}

/// An operation in a form that has one value wherever it is evaluated, and stays monotonic to its ends.
pub(super) fn as_bound(op: Op, ty: Type, args: impl IntoIterator<Item = Expr>) -> Expr {
    let args = args.into_iter().collect_vec();
    let op = match op {
        Op::Cast if ty.is_integer() && args[0].ty().is_float() => Op::Intrinsic(Intrinsic::SaturatingCast),
        Op::Add | Op::Sub | Op::Mul | Op::Div if ty.is_float() => op.strict(),
        _ => op,
    };
    Expr::new(op, ty, args)
}

/// For a product or a quotient by a uniform factor of unknown sign, the condition under which it rises.
fn rises_if(op: Op, args: &[Interval], slopes: [Slope; 2]) -> Option<Expr> {
    let varying: &[usize] = match op {
        Op::Mul => &[0, 1],
        Op::Div => &[0],
        _ => &[],
    };
    let is_open = |&&at: &&usize| slopes[at] == Slope::Monotonic && args[at].as_point().is_none();
    let factor = args[1 - varying.iter().find(is_open)?].as_point().filter(|factor| factor.is_uniform())?;
    let (ty, zero) = (factor.ty(), Expr::int(factor.ty(), 0));
    // Only its reciprocal tells -0 from 0.
    Some(match op == Op::Div && ty.is_float() {
        true => as_bound(op, ty, [Expr::int(ty, 1), factor.clone()]).ge(zero),
        false => factor.ge(zero),
    })
}

/// Bounds expressions over some of their variables, over all lanes, and over anything in memory.
pub struct Intervals<'a> {
    simplifier: &'a mut Simplifier,
    scope: FxHashMap<Name, Interval>,
    /// Promises about these variables may be false where the results are used.
    doubted: Vec<Name>,
    /// And so may these.
    unproved: Vec<Expr>,
    keeps_limits: bool,
    restates_limits: bool,
    is_monotonic: bool,
    filter: VarFilter,
    memo: FxHashMap<Expr, Interval>,
    ranges: FxHashMap<Expr, ValueRange>,
}

impl<'a> Intervals<'a> {
    /// Variables that are not in `scope` stay in the results.
    pub fn new(simplifier: &'a mut Simplifier, scope: impl IntoIterator<Item = (Name, Interval)>) -> Self {
        let scope: FxHashMap<Name, Interval> = scope.into_iter().collect();
        let (filter, (doubted, memo, ranges)) = (scope.keys().copied().collect(), Default::default());
        Intervals {
            simplifier,
            scope,
            doubted,
            unproved: Vec::new(),
            keeps_limits: false,
            restates_limits: false,
            is_monotonic: false,
            filter,
            memo,
            ranges,
        }
    }

    /// For results that are used outside the guards on `vars`. None then holds a promise about them:
    /// where one is false, the interval is empty.
    pub fn doubting(self, vars: &[Name]) -> Self {
        Intervals {
            doubted: vars.to_vec(),
            filter: self.filter.union(vars.iter().copied().collect()),
            ..self
        }
    }

    /// As `doubting`, for results that may yet end up under some of those guards. A guard would simplify
    /// away the `min` that takes the place of a promise, so the result promises that limit again.
    pub fn doubting_for_now(self, vars: &[Name]) -> Self {
        Intervals { restates_limits: true, ..self.doubting(vars) }
    }

    /// As `doubting`, for every promise in `exprs` that does not follow from the loops in scope and from `guard`.
    pub fn doubting_beyond<'e>(self, guard: &Expr, exprs: impl IntoIterator<Item = &'e Expr>) -> Self {
        let mut promises = promises_in(exprs);
        if !promises.is_empty() {
            let mut plain = without(Intrinsic::PromiseClamped);
            let guard = self.simplifier.expr(&plain(guard));
            // Anything follows from a false guard, though the simplifier learns nothing by assuming one.
            if guard.as_bool() == Some(false) {
                return self;
            }
            self.simplifier.assuming(&guard, |simplifier| {
                promises.retain(|promise| {
                    let [value, low, high] = [0, 1, 2].map(|at| plain(&promise.args()[at]));
                    let is_open = |end: &Expr, at: i32| end.as_i64() == Some(at.into());
                    let is_above = is_open(&low, i32::MIN) || simplifier.proves_at_most(&low, &value);
                    !(is_above && (is_open(&high, i32::MAX) || simplifier.proves_at_most(&value, &high)))
                });
            });
        }
        let filter = promises.iter().fold(self.filter, |filter, promise| filter.union(promise.var_filter()));
        Intervals { unproved: promises, filter, ..self }
    }

    /// For results that will be bounded again, over outer loops. The upper limit of a promise then
    /// stays in them even where it is redundant, since it may be the tighter bound there.
    pub fn keeping_limits(self) -> Self {
        Intervals { keeps_limits: true, ..self }
    }

    /// For results in which the variables of the scope are left only under monotonic operations.
    pub(super) fn monotonic(self) -> Self {
        Intervals { is_monotonic: true, ..self }
    }

    /// Takes the value of `call` to be within the given bounds.
    pub(super) fn know(&mut self, call: &Expr, interval: Interval, range: ValueRange) {
        self.ranges.insert(call.clone(), range);
        self.memo.insert(call.clone(), interval);
    }

    pub fn simplifier(&mut self) -> &mut Simplifier {
        self.simplifier
    }

    /// Simplified bounds on `e`.
    pub fn of(&mut self, e: &Expr) -> Interval {
        self.raw(e).map(|end| self.simplifier.expr(end))
    }

    /// Constant bounds on `e`.
    pub(super) fn range(&mut self, e: &Expr) -> ValueRange {
        if let Some(&known) = self.ranges.get(e) {
            return known;
        }
        let mut range = with_stack(|| self.transferred(e, Undefined::Ignored));
        if e.ty().is_integer() {
            let (Interval { min, max }, (least, greatest)) = (self.of(e), range.as_integers());
            let least = min.map_or(least, |min| self.simplifier.range(&min).0.clamp(least, greatest));
            let greatest = max.map_or(greatest, |max| self.simplifier.range(&max).1.clamp(least, greatest));
            range = ValueRange::integers(least, greatest);
        }
        self.ranges.insert(e.clone(), range);
        range
    }

    fn transferred(&mut self, e: &Expr, undefined: Undefined) -> ValueRange {
        let operands = if matches!(e.op(), Op::Call(..) | Op::Load(_)) { &[] } else { e.args() };
        transfer(e, &operands.iter().map(|arg| self.range(arg)).collect_vec(), undefined)
    }

    fn is_fixed(&self, e: &Expr) -> bool {
        !e.var_filter().may_meet(self.filter) && !e.reads_memory() && e.ty().is_scalar() && !e.has_undef()
    }

    fn raw(&mut self, e: &Expr) -> Interval {
        if self.is_fixed(e) {
            return Interval::point(e);
        }
        if let Some(known) = self.memo.get(e) {
            return known.clone();
        }
        let mut interval = with_stack(|| self.node(e));
        if self.is_monotonic && e.reads_memory() {
            // With a vast end, `x` plus a saturated value would pass for having bounds.
            let is_vast = |end: &Expr| {
                e.ty().is_integer() && end.evaluate(|_| None).is_some_and(|it| it.to_f64().abs() >= USELESS)
            };
            let is_useful = |end: &Expr| end.size() <= LARGEST_BOUND_ON_DATA && !is_vast(end);
            interval = Interval { min: interval.min.filter(is_useful), max: interval.max.filter(is_useful) };
        }
        if interval.both().is_none() {
            let ValueRange { min, max, .. } = self.transferred(e, Undefined::Ignored);
            let usable =
                |end: Scalar| (end.to_f64().abs() < USELESS).then(|| Expr::constant(e.ty().element(), end));
            interval = Interval {
                min: interval.min.or_else(|| usable(min)),
                max: interval.max.or_else(|| usable(max)),
            };
        }
        self.memo.insert(e.clone(), interval.clone());
        interval
    }

    fn node(&mut self, e: &Expr) -> Interval {
        match e.view() {
            (Op::Var(name), _) => {
                return self.scope.get(&name).cloned().unwrap_or_else(|| Interval::point(e));
            }
            (Op::Call(..) | Op::Load(_) | Op::Intrinsic(Intrinsic::Undef), _) => return Interval::default(),
            (Op::Confine, [_, low, high]) => {
                return Interval { min: self.raw(low).min, max: self.raw(&extreme(Op::Max, high, low)).max };
            }
            _ => {}
        }
        let args: Vec<Interval> = e.args().iter().map(|arg| self.raw(arg)).collect();
        let points = args.iter().map(|arg| arg.as_point().cloned()).collect::<Option<Vec<Expr>>>();
        let is_doubted = e.op() == Op::Intrinsic(Intrinsic::PromiseClamped)
            && (self.unproved.contains(e) || self.doubted.iter().any(|&var| e.mentions(var)));
        match points {
            Some(points) if e.op().is_lanewise() && !is_doubted && !self.is_monotonic => {
                Interval::point(&as_bound(e.op(), e.ty().element(), points))
            }
            _ => self.varying(e, &args),
        }
    }

    /// The bounds of an operation on intervals that are not all points.
    fn varying(&mut self, e: &Expr, args: &[Interval]) -> Interval {
        use Intrinsic::*;
        let (op, ty) = (e.op().relaxed(), e.ty().element());
        let from_zero = |max: Option<Expr>| Interval { min: Some(Expr::int(ty, 0)), max };
        match (op, args) {
            (Op::Min | Op::Max, [a, b]) => self.extremum(e, a, b),
            (Op::Select, [condition, a, b]) => match condition.as_point() {
                Some(condition) => a.zip(b, |a, b| condition.select(a.clone(), b.clone())),
                None => a.union(b),
            },
            (Op::Intrinsic(Mux), [_, values @ ..])
            | (Op::Broadcast | Op::Slice { .. } | Op::Interleave | Op::Concat, values) => {
                values[1..].iter().fold(values[0].clone(), |hull, value| hull.union(value))
            }
            (Op::Intrinsic(Likely), [value]) => value.clone(),
            (Op::Intrinsic(PromiseClamped | UnsafePromiseClamped), [value, low, high]) => {
                let restates = self.restates_limits && self.doubted.iter().any(|&var| e.mentions(var));
                self.promised(value, low, high, restates)
            }
            (Op::Ramp, [base, stride]) if ty.never_wraps() => {
                let last = base.zip(stride, |base, stride| base + stride * i64::from(e.lanes() - 1));
                match self.sign(stride) {
                    sign if sign.is_never_negative() => Interval { max: last.max, ..base.clone() },
                    Sign::Unknown => base.union(&last),
                    _ => Interval { min: last.min, ..base.clone() },
                }
            }
            (Op::Cast, _) if let Some(signed) = signed_magnitude(e) => self.raw(&signed).magnitude(ty),
            (Op::Intrinsic(ShiftLeft), [a, b])
                if let Some(by @ 0..=LONGEST_SCALING_SHIFT) = b.as_point().and_then(Expr::as_i64)
                    && ty == Type::I32 =>
            {
                a.map(|end| end * (1_i64 << by))
            }
            (Op::Mul, [a, _]) if ty.is_float() && e.args()[0] == e.args()[1] && a.as_point().is_none() => {
                a.magnitude(ty).map(|size| as_bound(op, ty, [size.clone(), size.clone()]))
            }
            _ if let Some(interval) = self.by_slopes(e, args) => interval,
            (Op::Mod, [_, b]) if ty.is_unsigned() => from_zero(b.max.as_ref().map(|max| max.max(1) - 1)),
            (Op::Mod, [_, b]) if ty.never_wraps() => {
                from_zero(b.magnitude(ty).max.map(|size| (size - 1).max(0)))
            }
            (Op::Mod, [_, b]) if ty.is_float() => b.union(&Interval::point(&Expr::int(ty, 0))),
            (Op::Div, [a, _]) if ty.never_wraps() => {
                let size = a.magnitude(ty).max;
                Interval { min: size.as_ref().map(|size| Expr::int(ty, 0) - size), max: size }
            }
            (Op::Intrinsic(Abs), [a]) if ty.is_float() => a.magnitude(ty),
            _ => expand(e).map(|plain| self.raw(&plain)).unwrap_or_default(),
        }
    }

    fn by_slopes(&mut self, e: &Expr, args: &[Interval]) -> Option<Interval> {
        let (op, ty) = (e.op().relaxed(), e.ty().element());
        let slopes = slopes(e, |position| self.sign(&args[position]));
        let is_known = |(arg, slope): (&Interval, Slope)| slope != Slope::Unknown || arg.as_point().is_some();
        if slopes[0] == Slope::Unknown || !args.iter().zip(slopes).all(is_known) || !self.keeps_order(e, args)
        {
            return None;
        }
        let end = |slopes: [Slope; 2], greatest: bool| {
            let ends = args.iter().zip(slopes).map(|(arg, slope)| arg.candidates(slope, greatest));
            let corners = ends.collect::<Option<Vec<_>>>()?.into_iter().multi_cartesian_product();
            let values = corners.map(|corner| as_bound(op, ty, corner.into_iter().cloned()));
            values.reduce(|a, b| extreme(if greatest { Op::Max } else { Op::Min }, &a, &b))
        };
        let under = |slopes| Interval { min: end(slopes, false), max: end(slopes, true) };
        let Some(rises) = rises_if(op, args, slopes) else { return Some(under(slopes)) };
        // The hull of both ends would be as tight, but not once it is bounded over outer loops. That would take in how
        // late a tile may start and how early it may end, which are known only loosely.
        let [rising, falling] = [Slope::Rising, Slope::Falling].map(|slope| under([slope; 2]));
        Some(rising.zip(&falling, |a, b| rises.select(a.clone(), b.clone())))
    }

    /// Whether the result neither wraps nor is approximate, so that its slopes are those of exact arithmetic.
    fn keeps_order(&mut self, e: &Expr, args: &[Interval]) -> bool {
        let (ty, from) = (e.ty().element(), e.args()[0].ty().element());
        match e.op() {
            Op::Intrinsic(intrinsic) if intrinsic.is_approximate() => false,
            // NaN saturates to zero.
            Op::Intrinsic(Intrinsic::SaturatingCast) => !self.may_be_nan(&e.args()[0]),
            _ if ty.is_bool() => false,
            Op::Cast if from.is_float() => true,
            // A product that needs 64 bits comes back to an index, and `check-arguments` sees that it fits.
            Op::Cast if from == Type::I64 && ty == Type::I32 && !e.reads_memory() => args[0].both().is_some(),
            _ if ty.is_float() || (ty == Type::I32 && !matches!(e.op(), Op::Cast | Op::Intrinsic(_))) => true,
            Op::Intrinsic(Intrinsic::ShiftRight | Intrinsic::BitAnd) => true,
            _ => {
                // The operation is applied to the ends themselves, which may lie beyond any value.
                let reach = |(arg, Interval { min, max }): (&Expr, &Interval)| {
                    let own = self.range(arg);
                    let ends = min.iter().chain(max).map(|end| self.simplifier.range(end));
                    ends.fold(own, |hull, (least, greatest)| hull.hull(ValueRange::integers(least, greatest)))
                };
                let operands = e.args().iter().zip(args).map(reach).collect_vec();
                let (min, max) = operands[0].as_integers();
                match e.op() {
                    Op::Cast => ty.holds(min.max(from.min_value())) && ty.holds(max.min(from.max_value())),
                    _ => transfer(e, &operands, Undefined::Anything) != ValueRange::of_type(ty),
                }
            }
        }
    }

    /// Arithmetic on coordinates alone is checked to be finite, before any bound rests on it.
    fn may_be_nan(&mut self, e: &Expr) -> bool {
        e.ty().is_float() && (e.reads_memory() || self.is_monotonic) && self.range(e).nan
    }

    /// Either operand limits the result on one side, unless it is NaN.
    fn extremum(&mut self, e: &Expr, a: &Interval, b: &Interval) -> Interval {
        let op = e.op().relaxed();
        let ends = |it: &Interval| if op == Op::Min { it.max.clone() } else { it.min.clone() };
        let both = a.zip(b, |a, b| a.binary(op, b));
        // A NaN that is its own bound drops out of that too.
        let [a_is_lost, b_is_lost] = [(a, 0), (b, 1)]
            .map(|(it, position)| it.as_point().is_none() && self.may_be_nan(&e.args()[position]));
        let limit = match (a_is_lost, b_is_lost) {
            (false, false) => tighter(&ends(a), &ends(b), op),
            (true, false) if !self.may_be_nan(&e.args()[1]) || b.as_point().is_some() => ends(b),
            (false, true) if !self.may_be_nan(&e.args()[0]) || a.as_point().is_some() => ends(a),
            _ => ends(&a.union(b)),
        };
        if op == Op::Min { Interval { max: limit, ..both } } else { Interval { min: limit, ..both } }
    }

    fn promised(&mut self, value: &Interval, low: &Interval, high: &Interval, restates: bool) -> Interval {
        let stated = |end: &Option<Expr>| {
            end.clone().filter(|end| end.as_const().is_none_or(|it| it.to_f64().abs() < USELESS))
        };
        let (limit, min) = (stated(&high.max), tighter(&value.min, &stated(&low.min), Op::Max));
        let max = tighter(&value.max, &limit, Op::Min);
        let keeps_limits = self.keeps_limits;
        let mut is_needed = |limit: &Expr| {
            let limit = self.simplifier.expr(limit);
            !limit.var_filter().is_empty() && max.iter().any(|max| self.simplifier.expr(max) != limit)
        };
        let kept = limit.filter(|limit| restates || (keeps_limits && is_needed(limit)));
        Interval {
            min,
            max: combine(&max, &kept, |max, limit| max.promise(None, Some(limit.clone()))).or(max),
        }
    }

    fn sign(&mut self, interval: &Interval) -> Sign {
        let mut of = |end: &Option<Expr>| end.as_ref().map_or(Sign::Unknown, |end| self.simplifier.sign(end));
        match of(&interval.min) {
            sign if sign.is_never_negative() || interval.as_point().is_some() => sign,
            _ => Some(of(&interval.max)).filter(|sign| !sign.is_never_negative()).unwrap_or(Sign::Unknown),
        }
    }
}

/// `abs` is unsigned, but an index goes on as the signed number that it came from. This is that number.
pub(super) fn signed_magnitude(cast: &Expr) -> Option<Expr> {
    match cast.args().first()?.view() {
        (Op::Intrinsic(Intrinsic::Abs | Intrinsic::Absd), [a, rest @ ..])
            if cast.op() == Op::Cast && a.ty() == cast.ty() && a.ty().never_wraps() =>
        {
            Some(rest.iter().fold(a.clone(), |a, b| a - b))
        }
        _ => None,
    }
}
