//! Which way each operation's result moves as an operand grows.

use crate::ir::{Expr, Intrinsic, Op};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slope {
    Flat,
    /// Never falls. A condition rises when it can only turn true.
    Rising,
    Falling,
    /// One of those throughout, but it is not known which.
    Monotonic,
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sign {
    Positive,
    NotNegative,
    NotPositive,
    Negative,
    Unknown,
}

impl Slope {
    /// The slope of a result that moves in both of two ways, through two operands.
    pub fn with(self, other: Slope) -> Slope {
        match (self, other) {
            (Slope::Flat, slope) | (slope, Slope::Flat) => slope,
            (Slope::Rising, Slope::Rising) | (Slope::Falling, Slope::Falling) => self,
            _ => Slope::Unknown,
        }
    }

    /// The chain rule: the slope of a function that has this one, applied to one that has `inner`.
    pub fn of(self, inner: Slope) -> Slope {
        match (self, inner) {
            (Slope::Flat, _) | (_, Slope::Flat) => Slope::Flat,
            (Slope::Unknown, _) | (_, Slope::Unknown) => Slope::Unknown,
            (Slope::Monotonic, _) | (_, Slope::Monotonic) => Slope::Monotonic,
            _ if self == inner => Slope::Rising,
            _ => Slope::Falling,
        }
    }
}

impl Sign {
    /// The slope of a product in its other factor.
    fn slope(self) -> Slope {
        match self {
            Sign::Positive | Sign::NotNegative => Slope::Rising,
            Sign::Negative | Sign::NotPositive => Slope::Falling,
            Sign::Unknown => Slope::Monotonic,
        }
    }

    pub fn excludes_zero(self) -> bool {
        matches!(self, Sign::Positive | Sign::Negative)
    }

    pub fn is_never_negative(self) -> bool {
        matches!(self, Sign::Positive | Sign::NotNegative)
    }
}

/// The slope of the root of `e` in its first operand and in its second, wherever nothing is NaN and the
/// exact result fits its type. `sign` is asked about an operand, by its position, only if that matters.
pub fn slopes(e: &Expr, mut sign: impl FnMut(usize) -> Sign) -> [Slope; 2] {
    use Intrinsic::*;
    use Slope::{Falling, Flat, Monotonic, Rising, Unknown};
    match e.op().relaxed() {
        Op::Add | Op::Min | Op::Max | Op::And | Op::Or => [Rising, Rising],
        Op::Sub => [Rising, Falling],
        Op::Lt | Op::Le => [Falling, Rising],
        Op::Not => [Falling, Flat],
        Op::Mul => [sign(1).slope(), sign(0).slope()],
        Op::Div => match sign(1) {
            divisor if divisor.excludes_zero() => [divisor.slope(), Falling.of(sign(0).slope())],
            // A float that is not negative may still be -0.
            _ if e.ty().is_float() => [Monotonic, Unknown],
            divisor => [divisor.slope(), Unknown],
        },
        Op::Intrinsic(ShiftLeft) if sign(1).is_never_negative() => [Rising, sign(0).slope()],
        Op::Intrinsic(ShiftRight) if sign(1).is_never_negative() => [Rising, Falling.of(sign(0).slope())],
        Op::Intrinsic(BitAnd) if e.args()[1].as_i64().is_some_and(clears_low_bits) => [Rising, Unknown],
        Op::Cast | Op::Intrinsic(SaturatingCast | Floor | Ceil | Round | Trunc | Exp) => [Rising, Flat],
        Op::Intrinsic(Sqrt | Log) if sign(0).is_never_negative() => [Rising, Flat],
        Op::Intrinsic(Pow) if sign(0).is_never_negative() && sign(1).is_never_negative() => {
            [Rising, Monotonic]
        }
        Op::Intrinsic(Abs) if sign(0) != Sign::Unknown => [sign(0).slope(), Flat],
        _ => [Unknown, Unknown],
    }
}

fn clears_low_bits(mask: i64) -> bool {
    mask < 0 && mask.unsigned_abs().is_power_of_two()
}
