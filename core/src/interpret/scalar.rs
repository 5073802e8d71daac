//! The meaning of each operation on single values.
//!
//! Where the language leaves a result undefined, this still gives one: `i32` and `i64` wrap, a
//! shift by the width or more moves every bit out, and a float out of an integer's range wraps.

use crate::ir::Scalar::{self, Float, Int};
use crate::ir::{Intrinsic, Op, Type};

/// The value of type `ty` that `op` makes of `operands`, whose types are `types`. Lane counts are
/// ignored. `None` for leaves, reads, operations across lanes and operands of the wrong kind.
pub fn operate(op: Op, ty: Type, types: &[Type], operands: &[Scalar]) -> Option<Scalar> {
    use Intrinsic::{Lerp, Mux, SaturatingCast};
    let from = *types.first()?;
    let exact = match (op, operands) {
        (Op::Select, &[Int(condition), if_true, if_false]) => {
            [if_true, if_false][usize::from(condition == 0)]
        }
        (Op::Intrinsic(hint), &[value, ..]) if hint.is_hint() => value,
        (Op::Intrinsic(Mux), [Int(index), values @ ..]) => {
            *usize::try_from(*index).ok().and_then(|index| values.get(index)).or(values.last())?
        }
        (Op::Reinterpret, &[value]) => Scalar::from_bits(value.to_bits(from), ty),
        (Op::Intrinsic(SaturatingCast), &[value]) if ty.is_integer() => Int(saturate(ty, value.to_i128())),
        (Op::Cast | Op::Intrinsic(SaturatingCast), &[value]) => cast(ty, value),
        (Op::Intrinsic(Lerp), &[Int(a), Int(b), weight]) => {
            Int(integer_lerp(ty, a, b, *types.get(2)?, weight))
        }
        (Op::Intrinsic(Lerp), &[Float(a), Float(b), weight]) => {
            Float(float_lerp(ty, a, b, *types.get(2)?, weight))
        }
        (Op::Intrinsic(intrinsic), &[Int(a), Int(b), Int(shift)]) => {
            Int(saturate(ty, shifted_product(intrinsic, a, b, shift)?))
        }
        (_, &[Int(a)]) => Int(integer_unary(op, from, a)?),
        (_, &[Int(a), Int(b)]) => Int(integer_binary(op, ty, a, b)?),
        (Op::Intrinsic(intrinsic), &[Float(a)]) => float_unary(intrinsic, from, a)?,
        (_, &[Float(a), Float(b)]) => float_binary(op, from, a, b)?,
        _ => return None,
    };
    Some(match exact {
        Int(value) => Int(ty.wrap(value)),
        Float(value) => Float(round(ty, value)),
    })
}

/// Whether the language says what [`operate`] gives, so that compiled code must give it too.
pub fn is_defined(op: Op, ty: Type, types: &[Type], operands: &[Scalar]) -> bool {
    use Intrinsic::*;
    match (op, operands) {
        (Op::Cast, &[Float(a)]) => ty.is_float() || (!a.is_nan() && ty.holds(a as i128)),
        (Op::Add | Op::Sub | Op::Mul | Op::Div, &[Int(a), Int(b)]) => {
            !ty.never_wraps() || integer_binary(op, ty, a, b).is_some_and(|exact| ty.holds(exact))
        }
        (Op::Intrinsic(ShiftLeft | ShiftRight | RoundingShiftLeft | RoundingShiftRight), &[_, Int(by)])
        | (Op::Intrinsic(WideningShiftLeft | WideningShiftRight), &[_, Int(by)]) => by.abs() < ty.bits.into(),
        (Op::Intrinsic(MulShiftRight | RoundingMulShiftRight), &[_, _, Int(by)]) => {
            (0..2 * i128::from(types[0].bits)).contains(&by)
        }
        (Op::Intrinsic(Lerp), &[Int(_), _, Float(weight)]) => (0.0..=1.0).contains(&weight),
        _ => true,
    }
}

/// An f64 has over twice the digits of an f32, so a sum, product, quotient or square root of f32s
/// that is rounded to f64 and then to f32 is the correctly rounded one.
fn round(ty: Type, value: f64) -> f64 {
    if ty.bits == 32 { f64::from(value as f32) } else { value }
}

fn saturate(ty: Type, value: i128) -> i128 {
    value.clamp(ty.min_value(), ty.max_value())
}

fn cast(ty: Type, value: Scalar) -> Scalar {
    match value {
        _ if ty.is_integer() => Int(value.to_i128()),
        // A wide integer must not be rounded twice.
        Int(value) if ty.bits == 32 && value.unsigned_abs() >> 53 != 0 => Float(f64::from(value as f32)),
        _ => Float(value.to_f64()),
    }
}

fn integer_unary(op: Op, ty: Type, a: i128) -> Option<i128> {
    let (bits, width) = (Int(a).to_bits(ty), u32::from(ty.bits));
    Some(match op {
        Op::Not | Op::Intrinsic(Intrinsic::BitNot) => !a,
        Op::Intrinsic(Intrinsic::Abs) => a.abs(),
        Op::Intrinsic(Intrinsic::Popcount) => bits.count_ones().into(),
        Op::Intrinsic(Intrinsic::CountLeadingZeros) => (bits.leading_zeros() - (64 - width)).into(),
        Op::Intrinsic(Intrinsic::CountTrailingZeros) => bits.trailing_zeros().min(width).into(),
        _ => return None,
    })
}

fn integer_binary(op: Op, ty: Type, a: i128, b: i128) -> Option<i128> {
    Some(match op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a.wrapping_mul(b),
        Op::Div => a.checked_div_euclid(b).unwrap_or(0),
        Op::Mod => a.checked_rem_euclid(b).unwrap_or(0),
        Op::Min => a.min(b),
        Op::Max => a.max(b),
        Op::Eq => (a == b).into(),
        Op::Ne => (a != b).into(),
        Op::Lt => (a < b).into(),
        Op::Le => (a <= b).into(),
        Op::And => a & b,
        Op::Or => a | b,
        Op::Intrinsic(intrinsic) => integer_intrinsic(intrinsic, ty, a, b)?,
        _ => return None,
    })
}

fn integer_intrinsic(intrinsic: Intrinsic, ty: Type, a: i128, b: i128) -> Option<i128> {
    use Intrinsic::*;
    Some(match intrinsic {
        BitAnd => a & b,
        BitOr => a | b,
        BitXor => a ^ b,
        ShiftLeft | WideningShiftLeft => shift_right(a, -b),
        ShiftRight | WideningShiftRight => shift_right(a, b),
        RoundingShiftLeft => rounding_shift_right(a, -b),
        RoundingShiftRight => rounding_shift_right(a, b),
        Absd => (a - b).abs(),
        DivRoundToZero => a.checked_div(b).unwrap_or(0),
        ModRoundToZero => a.checked_rem(b).unwrap_or(0),
        WideningAdd | WidenRightAdd => a + b,
        WideningSub | WidenRightSub => a - b,
        WideningMul | WidenRightMul => a.wrapping_mul(b),
        SaturatingAdd => saturate(ty, a + b),
        SaturatingSub => saturate(ty, a - b),
        HalvingAdd => (a + b) >> 1,
        HalvingSub => (a - b) >> 1,
        RoundingHalvingAdd => (a + b + 1) >> 1,
        _ => return None,
    })
}

/// `floor(a / 2^amount)`, of which the low 64 bits are right.
fn shift_right(a: i128, amount: i128) -> i128 {
    if amount < 0 { a << (-amount).min(127) } else { a >> amount.min(127) }
}

fn rounding_shift_right(a: i128, amount: i128) -> i128 {
    let half = if amount > 0 { shift_right(a, amount - 1) & 1 } else { 0 };
    shift_right(a, amount) + half
}

/// `a * b / 2^amount`, exact wherever a 64-bit type could hold it.
fn shifted_product(intrinsic: Intrinsic, a: i128, b: i128, amount: i128) -> Option<i128> {
    let amount = amount.max(0);
    // Only the product of two u64s can pass i128. Halving it first loses no bit that matters.
    let (product, amount) = match a.checked_mul(b) {
        Some(product) => (product, amount),
        None => (((a as u128).wrapping_mul(b as u128) >> 1) as i128, (amount - 1).max(0)),
    };
    match intrinsic {
        Intrinsic::MulShiftRight => Some(shift_right(product, amount)),
        Intrinsic::RoundingMulShiftRight => Some(rounding_shift_right(product, amount)),
        _ => None,
    }
}

fn integer_lerp(ty: Type, a: i128, b: i128, weight_type: Type, weight: Scalar) -> i128 {
    let one = (1_i128 << ty.bits) - 1;
    let weight = match weight {
        Float(weight) if ty.is_bool() => (weight > 0.5).into(),
        Int(weight) if ty.is_bool() => (weight > weight_type.max_value() / 2).into(),
        Float(weight) if ty.bits >= 32 => (weight * one as f64) as i128,
        Float(weight) => round(weight_type, weight * one as f64) as i128,
        Int(weight) if weight_type.bits <= ty.bits => weight * (one / weight_type.max_value()),
        Int(weight) => weight / (weight_type.max_value() / one).max(1),
    };
    a.wrapping_add((b - a).wrapping_mul(weight).wrapping_add(one / 2).div_euclid(one))
}

fn float_lerp(ty: Type, a: f64, b: f64, weight_type: Type, weight: Scalar) -> f64 {
    let weight = match weight {
        Float(weight) => weight,
        Int(weight) if weight_type.bits >= 32 => weight as f64 / weight_type.max_value() as f64,
        Int(weight) => round(Type::F32, weight as f64 / weight_type.max_value() as f64),
    };
    let weight = round(ty, weight);
    round(ty, a * round(ty, 1.0 - weight)) + round(ty, b * weight)
}

/// A function of `libm` in the precision of `ty`.
macro_rules! libm {
    ($ty:expr, $single:ident, $double:ident, $($arg:expr),+) => {
        if $ty.bits == 32 { f64::from(libm::$single($($arg as f32),+)) } else { libm::$double($($arg),+) }
    };
}

fn float_unary(intrinsic: Intrinsic, ty: Type, a: f64) -> Option<Scalar> {
    use Intrinsic::*;
    Some(Float(match intrinsic {
        IsNan => return Some(Int(a.is_nan().into())),
        IsInf => return Some(Int(a.is_infinite().into())),
        IsFinite => return Some(Int(a.is_finite().into())),
        Abs => a.abs(),
        Floor => a.floor(),
        Ceil => a.ceil(),
        Round => a.round_ties_even(),
        Trunc => a.trunc(),
        Sqrt => a.sqrt(),
        FastInverse => 1.0 / a,
        FastInverseSqrt => 1.0 / round(ty, a.sqrt()),
        Exp => libm!(ty, expf, exp, a),
        Log => libm!(ty, logf, log, a),
        Sin => libm!(ty, sinf, sin, a),
        Cos => libm!(ty, cosf, cos, a),
        Tan => libm!(ty, tanf, tan, a),
        Asin => libm!(ty, asinf, asin, a),
        Acos => libm!(ty, acosf, acos, a),
        Atan => libm!(ty, atanf, atan, a),
        Sinh => libm!(ty, sinhf, sinh, a),
        Cosh => libm!(ty, coshf, cosh, a),
        Tanh => libm!(ty, tanhf, tanh, a),
        Asinh => libm!(ty, asinhf, asinh, a),
        Acosh => libm!(ty, acoshf, acosh, a),
        Atanh => libm!(ty, atanhf, atanh, a),
        _ => return None,
    }))
}

fn float_binary(op: Op, ty: Type, a: f64, b: f64) -> Option<Scalar> {
    Some(Float(match op {
        Op::Eq => return Some(Int((a == b).into())),
        Op::Ne => return Some(Int((a != b).into())),
        Op::Lt => return Some(Int((a < b).into())),
        Op::Le => return Some(Int((a <= b).into())),
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a * b,
        Op::Div => a / b,
        Op::Mod => match round(ty, a - round(ty, b * round(ty, a / b).floor())) {
            rest if rest < b.min(0.0) => b.min(0.0),
            rest if rest > b.max(0.0) => b.max(0.0),
            rest => rest,
        },
        Op::Min if a < b || b.is_nan() => a,
        Op::Max if a > b || b.is_nan() => a,
        Op::Min | Op::Max => b,
        Op::Intrinsic(Intrinsic::Absd) => (a - b).abs(),
        Op::Intrinsic(Intrinsic::WideningAdd) => a + b,
        Op::Intrinsic(Intrinsic::WideningSub) => a - b,
        Op::Intrinsic(Intrinsic::WideningMul) => a * b,
        Op::Intrinsic(Intrinsic::Pow) => libm!(ty, powf, pow, a, b),
        Op::Intrinsic(Intrinsic::Atan2) => libm!(ty, atan2f, atan2, a, b),
        Op::Intrinsic(strict) => return float_binary(strict.relaxed()?, ty, a, b),
        _ => return None,
    }))
}
