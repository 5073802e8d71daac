//! Operations that LLVM lacks or does badly, written in terms of others.

use super::expr::reduction_name;
use crate::ir::{Expr, Intrinsic, Kind, Op, Reduction, Scalar};
use crate::options::Options;

/// An equal expression that is nearer to instructions, if `e` needs one.
pub fn rewrite(e: &Expr, options: &Options) -> Option<Expr> {
    let ty = e.ty();
    let float = |intrinsic, x: Expr| Expr::intrinsic(intrinsic, ty, [x]);
    Some(match e.view() {
        (Op::Mod, [a, b]) if ty.is_float() => {
            // Dividing by a reciprocal could fall short of a whole quotient, and leave all of `b` over.
            let rest = a - b * float(Intrinsic::Floor, a.binary(Op::Div.strict(), b));
            let [low, high] = [b.min(0.0), b.max(0.0)].map(|limit| limit.fold().unwrap_or(limit));
            rest.lt(&low).select(low, rest.gt(&high).select(high, rest))
        }
        (Op::Div, [a, b]) if ty.is_integer() => divide(a, b),
        (Op::Div, [a, b]) if !options.strict_float => a * reciprocal(b)?,
        (Op::Mod, [a, b]) => match power_of_two(b) {
            Some(log) => a & Expr::int(ty, (1 << log) - 1),
            None => remainder(a, b, a / b),
        },
        (Op::Intrinsic(Intrinsic::DivRoundToZero), [a, b]) if ty.is_signed() => {
            with_sign(quotient(&magnitude(a), &magnitude(b)), &(a ^ b))
        }
        (Op::Intrinsic(Intrinsic::ModRoundToZero), [a, b]) => remainder(a, b, quotient(a, b)),
        (Op::Intrinsic(Intrinsic::FastInverse), [x]) => Expr::int(ty, 1) / x,
        (Op::Intrinsic(Intrinsic::FastInverseSqrt), [x]) => {
            Expr::int(ty, 1) / float(Intrinsic::Sqrt, x.clone())
        }
        (Op::Reduce(_), [x]) if x.lanes() == ty.lanes => x.clone(),
        (Op::Reduce(reduction), [x]) if reduction_name(reduction, ty).is_none() => {
            reduce(reduction, x, ty.lanes, options.strict_float)
        }
        _ => return None,
    })
}

/// Of a float constant, if it has all its digits.
fn reciprocal(e: &Expr) -> Option<Expr> {
    let value = 1.0 / e.as_const()?.to_f64();
    let is_normal = if e.ty().bits == 32 { (value as f32).is_normal() } else { value.is_normal() };
    is_normal.then(|| Expr::constant(e.ty(), Scalar::Float(value)))
}

fn power_of_two(e: &Expr) -> Option<i64> {
    e.as_int().filter(|&value| value > 0 && value.count_ones() == 1).map(|value| value.ilog2().into())
}

/// The same bits, in a type whose arithmetic wraps.
fn unsigned(e: &Expr) -> Expr {
    let ty = e.ty().with_kind(Kind::UInt);
    e.as_int().map_or_else(|| e.cast(ty), |value| Expr::int(ty, value))
}

fn magnitude(e: &Expr) -> Expr {
    let abs = Expr::intrinsic(Intrinsic::Abs, e.ty().with_kind(Kind::UInt), [e.clone()]);
    abs.fold().unwrap_or(abs)
}

fn quotient(a: &Expr, b: &Expr) -> Expr {
    a.binary(Op::Intrinsic(Intrinsic::DivRoundToZero), b)
}

/// All ones where `e` is negative, and zero elsewhere.
fn sign_mask(e: &Expr) -> Expr {
    unsigned(&(e >> i64::from(e.ty().bits - 1)))
}

/// The unsigned `value` in the type of `sign`, negated where that is negative.
fn with_sign(value: Expr, sign: &Expr) -> Expr {
    ((value ^ sign_mask(sign)) - sign_mask(sign)).cast(sign.ty())
}

/// Euclidean division.
fn divide(a: &Expr, b: &Expr) -> Expr {
    if let Some(log) = power_of_two(b) {
        return a >> log;
    }
    if a.ty().is_unsigned() {
        return quotient(a, b);
    }
    // Complementing a negative numerator before and after makes the quotient round down.
    let floored = half_range_quotient(&(unsigned(a) ^ sign_mask(a)), &magnitude(b)) ^ sign_mask(a);
    match b.as_int() {
        Some(1..) => floored.cast(a.ty()),
        _ => b.equals(0).select(Expr::int(a.ty(), 0), with_sign(floored, b)),
    }
}

/// The quotient of an unsigned `a` whose top bit is clear. LLVM cannot see that, and would correct
/// its 16-bit multiply with three more instructions.
fn half_range_quotient(a: &Expr, b: &Expr) -> Expr {
    let Some(divisor) = b.as_int().filter(|&divisor| divisor > 2 && a.ty().bits == 16) else {
        return quotient(a, b);
    };
    let shift = 16 + (divisor - 1).ilog2();
    let [factor, shift] = [(1 << shift) / divisor + 1, shift.into()].map(|value| Expr::int(a.ty(), value));
    Expr::intrinsic(Intrinsic::MulShiftRight, a.ty(), [a.clone(), factor, shift])
}

fn remainder(a: &Expr, b: &Expr, quotient: Expr) -> Expr {
    let rest = (unsigned(a) - unsigned(&quotient) * unsigned(b)).cast(a.ty());
    if b.as_int().is_some_and(|b| b != 0) { rest } else { b.equals(0).select(Expr::int(a.ty(), 0), rest) }
}

/// One step of reducing `x` to `lanes`: by halves where the order is free, or else left to right.
fn reduce(reduction: Reduction, x: &Expr, lanes: u16, strict_float: bool) -> Expr {
    let (ty, run, half) = (x.ty(), x.lanes() / lanes, x.lanes() / 2);
    let is_ordered =
        if ty.is_float() { strict_float } else { reduction == Reduction::SaturatingAdd && ty.is_signed() };
    if is_ordered || run % 2 == 1 {
        let rest = (1..run).map(|start| x.slice(start, run as i16, lanes));
        return rest.fold(x.slice(0, run as i16, lanes), |total, next| total.binary(reduction.op(), next));
    }
    let (second, stride) = if lanes == 1 { (half, 1) } else { (1, 2) };
    x.slice(0, stride, half).binary(reduction.op(), x.slice(second, stride, half)).reduce(reduction, lanes)
}
