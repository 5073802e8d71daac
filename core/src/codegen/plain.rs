//! Operations that LLVM lacks or does badly, written in terms of others.

use super::expr::reduction_name;
use crate::ir::{Expr, Intrinsic, Kind, Op, Reduction, Type};
use crate::options::Options;

/// An equal expression that is nearer to instructions, if `e` needs one.
pub fn rewrite(e: &Expr, options: &Options) -> Option<Expr> {
    let ty = e.ty();
    let float = |intrinsic, x: Expr| Expr::intrinsic(intrinsic, ty, [x]);
    Some(match e.view() {
        (Op::Mod, [a, b]) if ty.is_float() => {
            // Dividing by a reciprocal could fall short of a whole quotient, and leave all of `b` over.
            a - b * float(Intrinsic::Floor, a.binary(Op::Intrinsic(Intrinsic::StrictDiv), b))
        }
        (Op::Div, [a, b]) if ty.is_integer() => divide(a, b),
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
        (Op::Lt | Op::Le, [a, _]) if usize::from(a.lanes()) * 4 > options.target.vector_bytes() => {
            lane_range(e)?
        }
        _ => return None,
    })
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

/// Redoes a comparison of a dense `i32` ramp with a scalar in bytes, which take a quarter of the registers.
fn lane_range(comparison: &Expr) -> Option<Expr> {
    let (op, [a, b]) = comparison.view() else { return None };
    let (ramp, limit, ramp_is_less) = if a.op() == Op::Ramp { (a, b, true) } else { (b, a, false) };
    let ((Op::Ramp, [base, stride]), (Op::Broadcast, [limit])) = (ramp.view(), limit.view()) else {
        return None;
    };
    if base.ty() != Type::I32 || stride.as_int() != Some(1) || ramp.lanes() > i8::MAX as u16 {
        return None;
    }
    let limit =
        (limit.cast(Type::I64) - base.cast(Type::I64)).clamp(-1, i64::from(ramp.lanes())).cast(Type::I8);
    let lane = Expr::int(Type::I8, 0).ramp(1, ramp.lanes());
    Some(if ramp_is_less { lane.binary(op, limit) } else { limit.binary(op, lane) })
}
