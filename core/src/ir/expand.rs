//! Defines the compound intrinsics by plainer operations.
//!
//! Ensures: no expansion overflows an `i32` or an `i64`, or shifts by a whole width, where the
//! original is defined. Expanding again and again ends in operations that every target has.

use super::{Expr, Intrinsic, Kind, Op, Scalar, Type};

/// The definition of the root of `e`, which may use simpler intrinsics. `None` if it is primitive.
pub fn expand(e: &Expr) -> Option<Expr> {
    use Intrinsic::*;
    let (Op::Intrinsic(intrinsic), ty) = (e.op(), e.ty()) else { return None };
    Some(match (intrinsic, e.args()) {
        (ShiftLeft | ShiftRight, [a, amount]) if amount.as_int().is_none_or(|amount| amount < 0) => {
            let other = if intrinsic == ShiftLeft { ShiftRight } else { ShiftLeft };
            by_direction(amount, |by| shift(intrinsic, a, by), |by| shift(other, a, by))?
        }
        (Absd, [a, b]) if ty.is_float() => Expr::intrinsic(Abs, ty, [a - b]),
        (Absd, [a, b]) => a.max(b).cast(ty) - a.min(b).cast(ty),
        (Lerp, [a, b, weight]) => lerp(a, b, weight),
        (Mux, [index, values @ .., last]) => mux(index, values, last),
        (SaturatingCast, [a]) => saturating_cast(a, ty),

        (DivRoundToZero, [a, b]) if !ty.is_signed() => a / b,
        (ModRoundToZero, [a, b]) if !ty.is_signed() => a % b,
        (DivRoundToZero, [a, b]) => negated_where(&(a ^ b).lt(0), magnitude(a) / magnitude(b)).cast(ty),
        (ModRoundToZero, [a, b]) => negated_where(&a.lt(0), magnitude(a) % magnitude(b)).cast(ty),

        (WideningAdd, [a, b]) => a.cast(ty) + b.cast(ty),
        (WideningSub, [a, b]) => a.cast(ty) - b.cast(ty),
        (WideningMul, [a, b]) => a.cast(ty) * b.cast(ty),
        (WideningShiftLeft, [a, by]) => shift(ShiftLeft, &a.cast(ty), &widened(by)),
        (WideningShiftRight, [a, by]) => shift(ShiftRight, &a.cast(ty), &widened(by)),
        (WidenRightAdd, [a, b]) => wrapping(Op::Add, a, &b.cast(ty)),
        (WidenRightSub, [a, b]) => wrapping(Op::Sub, a, &b.cast(ty)),
        (WidenRightMul, [a, b]) => wrapping(Op::Mul, a, &b.cast(ty)),

        (SaturatingAdd, [a, b]) if ty.is_unsigned() => a + b.min(bit_not(a)),
        (SaturatingSub, [a, b]) if ty.is_unsigned() => a.max(b) - b,
        (SaturatingAdd, [a, b]) => a.clamp(least(ty) - b.min(0), greatest(ty) - b.max(0)) + b,
        (SaturatingSub, [a, b]) => a.clamp(least(ty) + b.max(0), greatest(ty) + b.min(0)) - b,

        // A sum is its carries, doubled, plus its bits without them.
        (HalvingAdd, [a, b]) => (a & b) + half(&(a ^ b)),
        (HalvingSub, [a, b]) => half(&(a ^ b)) - (bit_not(a) & b),
        (RoundingHalvingAdd, [a, b]) => (a | b) - half(&(a ^ b)),

        (RoundingShiftRight, [a, amount]) => {
            by_direction(amount, |by| rounded(a, by), |by| shift(ShiftLeft, a, by))
                .unwrap_or_else(|| rounded(a, amount))
        }
        (RoundingShiftLeft, [a, amount]) => {
            by_direction(amount, |by| shift(ShiftLeft, a, by), |by| rounded(a, by))
                .unwrap_or_else(|| shift(ShiftLeft, a, amount))
        }
        (MulShiftRight | RoundingMulShiftRight, [a, b, by]) => {
            mul_shift_right(a, b, by, intrinsic == RoundingMulShiftRight)
        }
        _ => return None,
    })
}

fn least(ty: Type) -> Expr {
    Expr::int(ty, ty.min_value())
}

fn greatest(ty: Type) -> Expr {
    Expr::int(ty, ty.max_value())
}

fn unsigned(a: &Expr) -> Expr {
    a.cast(a.ty().with_kind(Kind::UInt))
}

fn widened(a: &Expr) -> Expr {
    a.cast(a.ty().widen())
}

fn magnitude(a: &Expr) -> Expr {
    let abs = Expr::intrinsic(Intrinsic::Abs, a.ty().with_kind(Kind::UInt), [a.clone()]);
    abs.fold().unwrap_or(abs)
}

fn negated_where(condition: &Expr, a: Expr) -> Expr {
    condition.select(Expr::int(a.ty(), 0) - &a, a)
}

fn bit_not(a: &Expr) -> Expr {
    Expr::intrinsic(Intrinsic::BitNot, a.ty(), [a.clone()])
}

fn half(a: &Expr) -> Expr {
    if a.ty().is_bool() { Expr::int(a.ty(), 0) } else { a >> 1 }
}

fn wrapping(op: Op, a: &Expr, b: &Expr) -> Expr {
    if a.ty().never_wraps() { unsigned(a).binary(op, unsigned(b)).cast(a.ty()) } else { a.binary(op, b) }
}

fn shift(intrinsic: Intrinsic, a: &Expr, by: &Expr) -> Expr {
    Expr::intrinsic(intrinsic, a.ty(), [a.clone(), by.clone()])
}

/// A shift by a signed amount, as one of two by its magnitude. `None` if the amount is unsigned.
fn by_direction(
    amount: &Expr,
    forward: impl FnOnce(&Expr) -> Expr,
    backward: impl FnOnce(&Expr) -> Expr,
) -> Option<Expr> {
    let by = amount.ty().is_signed().then(|| magnitude(amount))?;
    Some(match amount.as_int() {
        Some(0..) => forward(&by),
        Some(_) => backward(&by),
        None => amount.lt(0).select(backward(&by), forward(&by)),
    })
}

/// `a` shifted right by an unsigned amount, plus the last bit that fell off.
fn rounded(a: &Expr, by: &Expr) -> Expr {
    let last_bit = match by.as_i64() {
        Some(0) => return a.clone(),
        Some(by) => (a >> (by - 1)) & 1,
        None => (((unsigned(a) + unsigned(a)) >> by) & 1).cast(a.ty()),
    };
    shift(Intrinsic::ShiftRight, a, by) + last_bit
}

fn mux(index: &Expr, values: &[Expr], last: &Expr) -> Expr {
    let reachable = values.iter().enumerate().filter(|&(position, _)| index.ty().holds(position as i128));
    reachable.rfold(last.clone(), |others, (position, value)| {
        index.equals(position as i64).select(value.clone(), others)
    })
}

fn saturating_cast(a: &Expr, to: Type) -> Expr {
    let from = a.ty();
    if to.is_float() {
        return a.cast(to);
    }
    let (low, high) = (Expr::int(from, to.min_value()), Expr::int(from, to.max_value()));
    if from.is_integer() {
        let a = if from.max_value() > to.max_value() { a.min(high) } else { a.clone() };
        return if from.min_value() < to.min_value() { a.max(low) } else { a }.cast(to);
    }
    // NaN becomes zero, as the greater of the two does if that is the lower limit.
    let a = if to.is_signed() { a.equals(a).select(a.clone(), Expr::int(from, 0)) } else { a.clone() };
    if to.bits < from.bits {
        return a.max(low).min(high).cast(to);
    }
    // The greatest value has rounded up to a power of two, which does not convert.
    let below = Scalar::from_bits(Scalar::Int(to.max_value()).to_bits(from) - 1, from);
    a.ge(high).select(greatest(to), a.max(low).min(Expr::constant(from, below)).cast(to))
}

fn lerp(a: &Expr, b: &Expr, weight: &Expr) -> Expr {
    let (ty, weight_ty) = (a.ty(), weight.ty());
    if ty.is_float() {
        let weight = float_weight(weight).cast(ty);
        return a * (Expr::int(ty, 1) - &weight) + b * weight;
    }
    if ty.is_bool() {
        let middle =
            if weight_ty.is_float() { Scalar::Float(0.5) } else { Scalar::Int(weight_ty.max_value() / 2) };
        return weight.gt(Expr::constant(weight_ty, middle)).select(b.clone(), a.clone());
    }
    // Flipping the sign bit maps signed values to unsigned ones in order.
    let flipped = |a: &Expr| if ty.is_signed() { a ^ least(ty) } else { a.clone() };
    let narrow = ty.with_kind(Kind::UInt);
    let weighted =
        |a, weight| Expr::intrinsic(Intrinsic::WideningMul, narrow.widen(), [unsigned(&flipped(a)), weight]);
    let (weight, bits) = (integer_weight(weight, narrow), i64::from(ty.bits));
    let sum = weighted(a, bit_not(&weight)) + weighted(b, weight) + (1 << (bits - 1));
    // Divides by 2^bits - 1, exactly for any such sum.
    flipped(&((&sum + (&sum >> bits)) >> bits).cast(ty))
}

/// A weight that runs from zero to one.
fn float_weight(weight: &Expr) -> Expr {
    let from = weight.ty();
    if from.is_float() {
        return weight.clone();
    }
    let exact = if from.bits < 32 { Type::F32 } else { Type::F64 };
    weight.cast(exact) / Expr::int(exact, from.max_value())
}

/// A weight that runs over the whole of the unsigned type `to`.
fn integer_weight(weight: &Expr, to: Type) -> Expr {
    let from = weight.ty();
    if from.is_float() {
        let exact = if to.bits < 32 { from } else { Type::F64 };
        return (weight.cast(exact) * Expr::int(exact, to.max_value())).cast(to);
    }
    match from.bits.cmp(&to.bits) {
        std::cmp::Ordering::Less => weight.cast(to) * Expr::int(to, to.max_value() / from.max_value()),
        std::cmp::Ordering::Equal => weight.clone(),
        std::cmp::Ordering::Greater => (weight / Expr::int(from, from.max_value() / to.max_value())).cast(to),
    }
}

fn mul_shift_right(a: &Expr, b: &Expr, by: &Expr, round: bool) -> Expr {
    let ty = a.ty();
    let amount = Type::new(Kind::UInt, ty.widen().bits.min(64)).with_lanes(ty.lanes);
    let by = &by.as_int().map_or_else(|| by.cast(amount), |value| Expr::int(amount, value));
    if ty.bits == 64 {
        let product = Int128::product(a, b);
        let shifted = product.shifted_right(by);
        let last_bit = || by.equals(0).select(by.clone(), product.shifted_right(&(by - 1)).low & 1);
        return if round { shifted.plus(&last_bit()) } else { shifted }.saturated();
    }
    let product = Expr::intrinsic(Intrinsic::WideningMul, ty.widen(), [a.clone(), b.clone()]);
    let (right, product) = match by.as_i64() {
        _ if !round => (Intrinsic::ShiftRight, product),
        // The product has room for so small a half.
        Some(by) if (1..=ty.bits.into()).contains(&by) => (Intrinsic::ShiftRight, product + (1 << (by - 1))),
        _ => (Intrinsic::RoundingShiftRight, product),
    };
    Expr::intrinsic(Intrinsic::SaturatingCast, ty, [shift(right, &product, by)])
}

/// The double width that 64-bit types lack. `low` is unsigned, and `high` has the signedness.
struct Int128 {
    high: Expr,
    low: Expr,
}

impl Int128 {
    fn product(a: &Expr, b: &Expr) -> Int128 {
        let low_half = |a: &Expr| a & 0xffff_ffff;
        let (x, y) = (unsigned(a), unsigned(b));
        let first = (&x >> 32) * low_half(&y) + ((low_half(&x) * low_half(&y)) >> 32);
        let second = low_half(&x) * (&y >> 32) + low_half(&first);
        let mut high = (&x >> 32) * (&y >> 32) + (first >> 32) + (second >> 32);
        if a.ty().is_signed() {
            // Read as unsigned, a negative factor was too great by 2^64.
            high = high - unsigned(&((a >> 63) & b)) - unsigned(&((b >> 63) & a));
        }
        Int128 { high: high.cast(a.ty()), low: x * y }
    }

    fn shifted_right(&self, by: &Expr) -> Int128 {
        let (within, part) = (by.lt(64), by & 63);
        let high = shift(Intrinsic::ShiftRight, &self.high, &part);
        let low = (&self.low >> &part) | ((unsigned(&self.high) << 1) << (part ^ 63));
        let sign = &self.high >> 63 >> 1;
        Int128 { low: within.select(low, unsigned(&high)), high: within.select(high, sign) }
    }

    fn plus(&self, addend: &Expr) -> Int128 {
        let low = &self.low + addend;
        Int128 { high: &self.high + low.lt(addend).cast(self.high.ty()), low }
    }

    fn saturated(&self) -> Expr {
        let ty = self.high.ty();
        let low = self.low.cast(ty);
        self.high.equals(&low >> 63 >> 1).select(low, (&self.high >> 63 >> 1) ^ greatest(ty))
    }
}

#[cfg(test)]
mod tests {
    use itertools::Itertools;
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::simplify::testing::{Point, Undefined};

    fn expand_fully(e: &Expr) -> Expr {
        e.transform(|node| expand(&node).map_or(node, |plainer| expand_fully(&plainer)))
    }

    /// Each intrinsic that has an expansion, on variables of every type that it accepts.
    fn compound_nodes() -> Vec<Expr> {
        let mut nodes = Vec::new();
        for (&intrinsic, count) in Intrinsic::ALL.iter().cartesian_product(1..=3) {
            let op = Op::Intrinsic(intrinsic);
            for types in std::iter::repeat_n(Type::SCALARS, count).multi_cartesian_product() {
                let results = match op.result_type(&types) {
                    Ok(ty) => vec![ty],
                    Err(_) if intrinsic == Intrinsic::SaturatingCast && count == 1 => Type::SCALARS.to_vec(),
                    Err(_) => continue,
                };
                for (ty, lanes) in results.into_iter().cartesian_product([1, 3]) {
                    let variable =
                        |(&ty, name): (&Type, &str)| Expr::typed_var(name.into(), ty.with_lanes(lanes));
                    nodes.push(Expr::new(
                        op,
                        ty.with_lanes(lanes),
                        types.iter().zip(["a", "b", "c"]).map(variable),
                    ));
                }
            }
        }
        nodes.retain(|node| expand(node).is_some());
        nodes
    }

    #[test]
    fn expansions_are_well_typed_and_agree_with_the_interpreter() {
        let mut rng = ChaCha8Rng::seed_from_u64(1);
        let nodes = compound_nodes();
        assert_eq!(nodes.iter().map(Expr::op).unique().count(), 25);
        for node in nodes {
            let (general, mut compared) = (expand_fully(&node), 0);
            for _ in 0..if node.ty().is_scalar() { 300 } else { 10 } {
                let point = Point::random(&node, &mut rng);
                let Ok(expected) = point.evaluate(&node) else { continue };
                // A constant amount or weight takes another path.
                let last = &node.args()[node.args().len() - 1..];
                let plain = if node.ty().is_scalar() && rng.random_ratio(1, 8) {
                    expand_fully(&point.fix(&node, last))
                } else {
                    general.clone()
                };
                assert!(
                    plain.ty() == node.ty() && !plain.any(|e| e.check_node().is_err()),
                    "{node} gave {plain}"
                );
                assert_eq!(
                    point.evaluate(&plain),
                    Ok::<_, Undefined>(expected),
                    "{node} as {plain} at {point:?}"
                );
                compared += 1;
            }
            assert!(compared > 0 || node.ty().is_vector(), "{node} was never defined");
        }
    }
}
