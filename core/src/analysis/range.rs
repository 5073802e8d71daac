//! Constant bounds on values: the transfer function of each operation.
//!
//! Ensures: every value that the interpreter gives an operation lies in its range, NaN and infinities
//! included, unless the language leaves that value undefined.

use std::f64::consts::{FRAC_PI_2, PI};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Sign, Slope, slopes};
use crate::ir::Scalar::{self, Float, Int};
use crate::ir::{Expr, Field, Intrinsic, Op, Reduction, Type, exact_result, expand, with_stack};

/// Far beyond any type, yet safe to add up.
const HUGE: i128 = 1 << 100;
/// The relative error to allow in a function that is not rounded correctly.
const APPROXIMATION: f64 = 1e-5;

/// The least and the greatest value, over all lanes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ValueRange {
    pub min: Scalar,
    pub max: Scalar,
    /// Whether the value may be NaN instead.
    pub nan: bool,
}

/// What to make of a value that the language leaves undefined: an `i32` or an `i64` that overflows, and
/// a float that does not fit the integer type that it is cast to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Undefined {
    /// Bound the defined values alone. Data can break such a bound, so no access may rest on it.
    Ignored,
    /// It is anything that its type holds. So is every integer made from a float, which may be rounded otherwise.
    Anything,
    /// As `Ignored`, but an `i32` has no limits. That is how indices are computed.
    Widened,
}

impl ValueRange {
    pub fn integers(min: i128, max: i128) -> ValueRange {
        ValueRange { min: Int(min), max: Int(max), nan: false }
    }

    pub fn floats(min: f64, max: f64) -> ValueRange {
        ValueRange { min: Float(min), max: Float(max), nan: false }
    }

    /// Every value of a type.
    pub fn of_type(ty: Type) -> ValueRange {
        match ty.is_float() {
            true => ValueRange::floats(f64::NEG_INFINITY, f64::INFINITY).or_nan(true),
            false => ValueRange::integers(ty.min_value(), ty.max_value()),
        }
    }

    pub fn point(value: Scalar) -> ValueRange {
        match value {
            Float(value) if value.is_nan() => ValueRange::of_type(Type::F64),
            _ => ValueRange { min: value, max: value, nan: false },
        }
    }

    pub fn as_integers(self) -> (i128, i128) {
        (self.min.to_i128(), self.max.to_i128())
    }

    pub fn as_floats(self) -> [f64; 2] {
        [self.min.to_f64(), self.max.to_f64()]
    }

    pub fn contains(self, value: Scalar) -> bool {
        (self.min <= value && value <= self.max) || (self.nan && value.to_f64().is_nan())
    }

    pub fn hull(self, other: ValueRange) -> ValueRange {
        let min = if other.min < self.min { other.min } else { self.min };
        let max = if other.max > self.max { other.max } else { self.max };
        ValueRange { min, max, nan: self.nan || other.nan }
    }

    pub fn sign(self) -> Sign {
        match self.as_floats() {
            [min, _] if min > 0.0 => Sign::Positive,
            [_, max] if max < 0.0 => Sign::Negative,
            [0.0, _] => Sign::NotNegative,
            [_, 0.0] => Sign::NotPositive,
            _ => Sign::Unknown,
        }
    }

    fn or_nan(self, nan: bool) -> ValueRange {
        ValueRange { nan: self.nan || nan, ..self }
    }

    fn has_infinity(self) -> bool {
        self.as_floats().iter().any(|end| end.is_infinite())
    }

    fn magnitude(self) -> i128 {
        self.min.to_i128().abs().max(self.max.to_i128().abs())
    }
}

/// Finds the ranges of whole expressions, each node once.
pub struct Ranges<Leaf> {
    undefined: Undefined,
    /// What is known of a node already. It is asked about every node, before its operands.
    known: Leaf,
    memo: FxHashMap<Expr, ValueRange>,
}

impl<Leaf: FnMut(&Expr) -> Option<ValueRange>> Ranges<Leaf> {
    pub fn new(undefined: Undefined, known: Leaf) -> Self {
        Ranges { undefined, known, memo: FxHashMap::default() }
    }

    pub fn of(&mut self, e: &Expr) -> ValueRange {
        if let Some(&range) = self.memo.get(e) {
            return range;
        }
        let range = (self.known)(e).unwrap_or_else(|| {
            let operands: SmallVec<[ValueRange; 3]> =
                with_stack(|| e.args().iter().map(|arg| self.of(arg)).collect());
            transfer(e, &operands, self.undefined)
        });
        self.memo.insert(e.clone(), range);
        range
    }
}

/// The range of the root of `e`, given those of its operands.
pub fn transfer(e: &Expr, operands: &[ValueRange], undefined: Undefined) -> ValueRange {
    let ty = e.ty();
    let from_float = ty.is_integer() && e.args().first().is_some_and(|arg| arg.ty().is_float());
    let Some(exact) =
        exact_range(e, operands, undefined).filter(|_| !from_float || undefined != Undefined::Anything)
    else {
        return ValueRange::of_type(ty);
    };
    if ty.is_float() {
        // Rounding keeps the order of values.
        let [min, max] = [exact.min, exact.max].map(|end| Scalar::from_bits(end.to_bits(ty), ty));
        return ValueRange { min, max, ..exact };
    }
    let ((min, max), (least, greatest)) = (exact.as_integers(), (ty.min_value(), ty.max_value()));
    let overflows = ty.never_wraps() && is_arithmetic(e.op()) && undefined != Undefined::Anything;
    match e.op() {
        _ if ty.holds(min) && ty.holds(max) => ValueRange::integers(min, max),
        _ if overflows && undefined == Undefined::Widened && ty == Type::I32 => {
            ValueRange::integers(min.clamp(-HUGE, HUGE), max.clamp(-HUGE, HUGE))
        }
        op if overflows || from_float || op == Op::Intrinsic(Intrinsic::SaturatingCast) => {
            ValueRange::integers(min.clamp(least, greatest), max.clamp(least, greatest))
        }
        _ => ValueRange::of_type(ty),
    }
}

/// Whether an `i32` result that does not fit has overflowed. Other operations lose high bits, as defined.
fn is_arithmetic(op: Op) -> bool {
    match op {
        Op::Intrinsic(intrinsic) => intrinsic.is_hint(),
        _ => op != Op::Cast,
    }
}

/// Before the result is wrapped or rounded to its type. `None` if nothing is known.
fn exact_range(e: &Expr, operands: &[ValueRange], undefined: Undefined) -> Option<ValueRange> {
    use Intrinsic::*;
    let (ty, op) = (e.ty(), e.op().relaxed());
    Some(match (op, operands) {
        (Op::Const(_), _) => ValueRange::point(e.as_const()?),
        (Op::Field(_, Field::Extent, _), _) => ValueRange::integers(0, ty.max_value()),
        (Op::Call(..) | Op::Load(_), _) | (_, []) => return None,
        (Op::Select | Op::Intrinsic(Mux), [_, values @ ..])
        | (Op::Broadcast | Op::Slice { .. } | Op::Interleave | Op::Concat, values)
        | (Op::Reduce(Reduction::Min | Reduction::Max), values) => {
            values.iter().copied().reduce(ValueRange::hull)?
        }
        // The value counts for nothing, since its range is the very thing in doubt.
        (Op::Confine, &[_, low, high]) => ValueRange { min: low.min, ..low.hull(high) },
        (Op::Intrinsic(PromiseClamped), &[value, low, high]) if ty.is_integer() => {
            let (min, max) = value.as_integers();
            let min = low.min.to_i128().clamp(min, max);
            ValueRange::integers(min, high.max.to_i128().clamp(min, max))
        }
        (Op::Intrinsic(hint), &[value, ..]) if hint.is_hint() => value,
        _ if op.is_comparison() => return None,
        _ if undefined == Undefined::Anything && may_shift_too_far(e, operands) => return None,
        _ if let Some(range) = by_slopes(e, operands) => range,
        _ if let Some(range) = by_rule(e, operands, undefined) => range,
        _ => {
            let known = |node: &Expr| Some(operands[e.args().iter().position(|arg| arg == node)?]);
            Ranges::new(undefined, &known as &dyn Fn(&Expr) -> _).of(&expand(e)?)
        }
    })
}

fn may_shift_too_far(e: &Expr, operands: &[ValueRange]) -> bool {
    use Intrinsic::*;
    let limit = match e.op() {
        Op::Intrinsic(RoundingShiftLeft | RoundingShiftRight | WideningShiftLeft | WideningShiftRight)
        | Op::Intrinsic(ShiftLeft | ShiftRight) => e.ty().bits,
        Op::Intrinsic(MulShiftRight | RoundingMulShiftRight) => 2 * e.ty().bits,
        _ => return false,
    };
    operands[operands.len() - 1].magnitude() >= limit.into()
}

/// An operation that is monotonic in each operand has its extremes at the corners.
fn by_slopes(e: &Expr, operands: &[ValueRange]) -> Option<ValueRange> {
    let (op, ty, from) = (e.op().relaxed(), e.ty(), e.args()[0].ty());
    let (a, b) = match *operands {
        [a] => (a, a),
        [a, b] => (a, b),
        _ => return None,
    };
    let is_fixed = |range: ValueRange| range.min == range.max && from.is_integer();
    let [in_a, in_b] = slopes(e, |position| operands[position].sign());
    if in_a == Slope::Unknown || (in_b == Slope::Unknown && !is_fixed(b)) {
        return None;
    }
    let at = |values: [Scalar; 2]| {
        Some(ValueRange::point(match (op, values) {
            (Op::Mul, [Int(a), Int(b)]) => Int(a.saturating_mul(b).clamp(-HUGE, HUGE)),
            (Op::Not, [Int(a), _]) => Int(1 - a),
            (Op::Intrinsic(Intrinsic::ShiftLeft), [Int(a), _]) if !from.holds(a) => return None,
            (Op::Cast | Op::Intrinsic(Intrinsic::SaturatingCast), [a, _]) if ty.is_integer() => {
                Int(a.to_i128())
            }
            _ => match exact_result(op, from, ty, &values[..operands.len()])? {
                // Beside 0 * inf or inf / inf, the other corners lack nothing but zero.
                Float(value) if value.is_nan() && matches!(op, Op::Mul | Op::Div) => Float(0.0),
                value => value,
            },
        }))
    };
    let range = match (in_a, in_b) {
        (Slope::Rising, Slope::Rising | Slope::Flat) => at([a.min, b.min])?.hull(at([a.max, b.max])?),
        _ => {
            at([a.min, b.min])?.hull(at([a.min, b.max])?).hull(at([a.max, b.min])?).hull(at([a.max, b.max])?)
        }
    };
    Some(if from.is_float() { at_float_edges(e, range, a, b) } else { range })
}

/// Adds to `range` what comes of NaN, of infinities and of approximation.
fn at_float_edges(e: &Expr, range: ValueRange, a: ValueRange, b: ValueRange) -> ValueRange {
    let ([low, high], nan) = (range.as_floats(), a.nan || b.nan);
    match e.op().relaxed() {
        Op::Min | Op::Max => {
            let others = [(a, b), (b, a)].into_iter().filter(|(operand, _)| operand.nan);
            ValueRange { nan: a.nan && b.nan, ..others.fold(range, |range, (_, other)| range.hull(other)) }
        }
        Op::Intrinsic(Intrinsic::SaturatingCast) if e.ty().is_integer() && nan => {
            range.hull(ValueRange::point(Int(0)))
        }
        _ if e.ty().is_integer() => range,
        Op::Add | Op::Sub | Op::Div => range.or_nan(nan || (a.has_infinity() && b.has_infinity())),
        Op::Mul => {
            let is_undefined = |a: ValueRange, b: ValueRange| a.has_infinity() && !b.sign().excludes_zero();
            let range = range.or_nan(nan || is_undefined(a, b) || is_undefined(b, a));
            if e.args()[0] == e.args()[1] && a == b {
                ValueRange { min: Float(low.max(0.0)), ..range }
            } else {
                range
            }
        }
        // `pow` makes 1 of some NaNs.
        Op::Intrinsic(Intrinsic::Pow) if nan => roughly(low.min(1.0), high.max(1.0)).or_nan(true),
        Op::Intrinsic(intrinsic) if intrinsic.is_approximate() => roughly(low, high).or_nan(nan),
        _ => range.or_nan(nan),
    }
}

fn roughly(min: f64, max: f64) -> ValueRange {
    let outwards = |end: f64, way: f64| end * (1.0 + APPROXIMATION * way * end.signum());
    ValueRange::floats(outwards(min, -1.0), outwards(max, 1.0))
}

/// The operations that are not monotonic, or not where their operands are.
fn by_rule(e: &Expr, operands: &[ValueRange], undefined: Undefined) -> Option<ValueRange> {
    match e.args()[0].ty().is_float() {
        true if e.ty().is_float() => by_float_rule(e, operands),
        true => None,
        false => by_integer_rule(e, operands, undefined).map(|(min, max)| ValueRange::integers(min, max)),
    }
}

fn by_integer_rule(e: &Expr, operands: &[ValueRange], undefined: Undefined) -> Option<(i128, i128)> {
    use Intrinsic::*;
    let (ty, size) = (e.ty(), |position: usize| operands[position].magnitude());
    let ends: SmallVec<[(i128, i128); 3]> = operands.iter().map(|range| range.as_integers()).collect();
    Some(match (e.op(), &ends[..]) {
        (Op::Div, &[a, b]) if a.0 >= 0 && b.0 >= 0 => (0, a.1),
        (Op::Div, _) => (-size(0), size(0)),
        (Op::Mod, &[a, _]) => (0, (size(1) - 1).clamp(0, if a.0 >= 0 { a.1 } else { i128::MAX })),
        (Op::Ramp, &[base, stride]) => {
            let steps = i128::from(ty.lanes) - 1;
            (base.0 + steps * stride.0.min(0), base.1 + steps * stride.1.max(0))
        }
        (Op::Reduce(Reduction::Add), &[a]) => {
            let run = i128::from(e.args()[0].lanes() / ty.lanes);
            (run * a.0, run * a.1)
        }
        (Op::Intrinsic(BitAnd), both) => (0, both.iter().filter(|it| it.0 >= 0).map(|it| it.1).min()?),
        (Op::Intrinsic(BitOr | BitXor), &[a, b]) if a.0 >= 0 && b.0 >= 0 => {
            (0, (a.1.max(b.1) as u128 + 1).next_power_of_two() as i128 - 1)
        }
        (Op::Intrinsic(Abs), &[a]) => (a.0.max(-a.1).max(0), size(0)),
        (Op::Intrinsic(Absd), &[a, b]) => ((a.0 - b.1).max(b.0 - a.1).max(0), (a.1 - b.0).max(b.1 - a.0)),
        (Op::Intrinsic(Lerp), _) if e.args()[2].ty().is_integer() || undefined != Undefined::Anything => {
            operands[0].hull(operands[1]).as_integers()
        }
        (Op::Intrinsic(Lerp), _) => (ty.min_value(), ty.max_value()),
        (Op::Intrinsic(Popcount | CountLeadingZeros | CountTrailingZeros), _) => (0, ty.bits.into()),
        _ => return None,
    })
}

fn by_float_rule(e: &Expr, operands: &[ValueRange]) -> Option<ValueRange> {
    use Intrinsic::*;
    let (a, nan) = (operands[0], operands.iter().any(|range| range.nan));
    let [low, high] = a.as_floats();
    Some(match e.op() {
        Op::Mod => operands[1].hull(ValueRange::point(Float(0.0))).or_nan(true),
        Op::Intrinsic(Abs) => ValueRange::floats(low.max(-high).max(0.0), high.max(-low)).or_nan(nan),
        Op::Intrinsic(Sqrt | Log) => by_slopes(e, &[ValueRange::floats(0.0, high.max(0.0))])?.or_nan(true),
        Op::Intrinsic(Sin | Cos) => ValueRange::floats(-1.0, 1.0).or_nan(nan || a.has_infinity()),
        Op::Intrinsic(Tanh) => ValueRange::floats(-1.0, 1.0).or_nan(nan),
        Op::Intrinsic(Atan) => roughly(-FRAC_PI_2, FRAC_PI_2).or_nan(nan),
        Op::Intrinsic(Atan2) => roughly(-PI, PI).or_nan(nan),
        Op::Intrinsic(Asin) => roughly(-FRAC_PI_2, FRAC_PI_2).or_nan(true),
        Op::Intrinsic(Acos) => roughly(0.0, PI).or_nan(true),
        _ => return None,
    })
}
