//! Constant folding.

use std::cmp::Ordering;

use super::{Expr, Intrinsic, Op, Scalar, Type};

impl Expr {
    /// The constant that this node equals, if its operands are constants and it has a defined value.
    pub fn fold(&self) -> Option<Expr> {
        if !self.op().is_lanewise() || self.args().is_empty() || self.args().len() > 3 {
            return None;
        }
        let mut values = [Scalar::Int(0); 3];
        for (value, arg) in values.iter_mut().zip(self.args()) {
            *value = arg.as_const()?;
        }
        let (op, ty) = (self.op(), self.ty());
        let value = exact_result(op, self.args()[0].ty(), ty, &values[..self.args().len()])?;
        let may_overflow = matches!(op, Op::Add | Op::Sub | Op::Mul | Op::Div) && ty.never_wraps();
        (!may_overflow || ty.holds(value.to_i128())).then(|| Expr::constant(ty, value))
    }

    /// The value of this expression, where `leaf` gives those of variables, parameters and fields.
    pub fn evaluate(&self, mut leaf: impl FnMut(&Expr) -> Option<Scalar>) -> Option<Scalar> {
        self.transform(|e| {
            let known =
                if e.args().is_empty() { leaf(&e).map(|v| Expr::constant(e.ty(), v)) } else { e.fold() };
            known.unwrap_or(e)
        })
        .as_const()
    }
}

/// The result, before it is wrapped or rounded to the type `to`. `from` is the first operand's type.
pub fn exact_result(op: Op, from: Type, to: Type, values: &[Scalar]) -> Option<Scalar> {
    use Scalar::{Float, Int};
    let op = op.relaxed();
    Some(match (op, values) {
        (Op::Select, &[condition, if_true, if_false]) => [if_false, if_true][condition.to_i128() as usize],
        (Op::Intrinsic(hint), &[value, ..]) if hint.is_hint() => value,
        (Op::Confine, &[Int(value), Int(low), Int(high)]) => Int(value.min(high).max(low)),
        (Op::Intrinsic(Intrinsic::SaturatingCast), &[value]) if to.is_integer() => {
            Int(value.to_i128().clamp(to.min_value(), to.max_value()))
        }
        (Op::Reinterpret, &[value]) => Scalar::from_bits(value.to_bits(from), to),
        // Straight to f32, since going through f64 would round twice.
        (Op::Cast, &[Int(a)]) if to.element() == Type::F32 => Float(f64::from(a as f32)),
        (Op::Cast, &[Float(a)]) if to.is_integer() => Int(Some(a as i128).filter(|&a| to.holds(a))?),
        (Op::Cast, &[value]) => value,
        (_, &[a, b]) if op.is_comparison() => Int(compare(op, a.partial_cmp(&b)).into()),
        (_, &[Int(a)]) => Int(integer_unary(op, a)?),
        (_, &[Int(a), Int(b)]) => Int(integer_binary(op, to, a, b)?),
        (_, &[Float(a)]) => Float(float_unary(op, to, a)?),
        (_, &[Float(a), Float(b)]) => Float(float_binary(op, to, a, b)?),
        _ => return None,
    })
}

fn compare(op: Op, order: Option<Ordering>) -> bool {
    match op {
        Op::Eq => order == Some(Ordering::Equal),
        Op::Ne => order != Some(Ordering::Equal),
        Op::Lt => order == Some(Ordering::Less),
        _ => order.is_some_and(Ordering::is_le),
    }
}

fn integer_unary(op: Op, a: i128) -> Option<i128> {
    match op {
        Op::Not | Op::Intrinsic(Intrinsic::BitNot) => Some(!a),
        Op::Intrinsic(Intrinsic::Abs) => Some(a.abs()),
        _ => None,
    }
}

fn integer_binary(op: Op, ty: Type, a: i128, b: i128) -> Option<i128> {
    let amount = || u32::try_from(b).ok().filter(|&amount| amount < u32::from(ty.bits));
    Some(match op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a.wrapping_mul(b),
        Op::Div => a.checked_div_euclid(b).unwrap_or(0),
        Op::Mod => a.checked_rem_euclid(b).unwrap_or(0),
        Op::Min => a.min(b),
        Op::Max => a.max(b),
        Op::And | Op::Intrinsic(Intrinsic::BitAnd) => a & b,
        Op::Or | Op::Intrinsic(Intrinsic::BitOr) => a | b,
        Op::Intrinsic(Intrinsic::BitXor) => a ^ b,
        Op::Intrinsic(Intrinsic::ShiftLeft) => a << amount()?,
        Op::Intrinsic(Intrinsic::ShiftRight) => a >> amount()?,
        Op::Intrinsic(Intrinsic::Absd) => (a - b).abs(),
        _ => return None,
    })
}

/// A function of `libm` in the precision of `ty`.
macro_rules! libm {
    ($ty:expr, $single:ident, $double:ident, $($arg:expr),+) => {
        if $ty.bits == 32 { f64::from(libm::$single($($arg as f32),+)) } else { libm::$double($($arg),+) }
    };
}

fn float_unary(op: Op, ty: Type, a: f64) -> Option<f64> {
    let Op::Intrinsic(intrinsic) = op else { return None };
    Some(match intrinsic {
        Intrinsic::Abs => a.abs(),
        Intrinsic::Sqrt => a.sqrt(),
        Intrinsic::Floor => a.floor(),
        Intrinsic::Ceil => a.ceil(),
        Intrinsic::Round => a.round_ties_even(),
        Intrinsic::Trunc => a.trunc(),
        Intrinsic::Exp => libm!(ty, expf, exp, a),
        Intrinsic::Log => libm!(ty, logf, log, a),
        Intrinsic::Sin => libm!(ty, sinf, sin, a),
        Intrinsic::Cos => libm!(ty, cosf, cos, a),
        _ => return None,
    })
}

/// For these operations, rounding an f64 result to f32 gives what f32 arithmetic would.
fn float_binary(op: Op, ty: Type, a: f64, b: f64) -> Option<f64> {
    Some(match op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a * b,
        Op::Div => a / b,
        Op::Min if a < b || b.is_nan() => a,
        Op::Max if a > b || b.is_nan() => a,
        Op::Min | Op::Max => b,
        Op::Intrinsic(Intrinsic::Pow) => libm!(ty, powf, pow, a, b),
        _ => return None,
    })
}
