//! The operand types that each operation accepts, and the type that it gives.

use std::ops::RangeInclusive;

use super::{Expr, Intrinsic, Kind, Op, Scalar, Type};

/// What an operation needs and did not get, worded to follow "needs".
pub type Need = &'static str;

fn need(met: bool, what: Need) -> Result<(), Need> {
    if met { Ok(()) } else { Err(what) }
}

impl Op {
    /// How many operands it takes.
    pub fn arity(self) -> RangeInclusive<usize> {
        use Intrinsic::*;
        let count = match self {
            Op::Call(..) => return 0..=usize::MAX,
            Op::Interleave | Op::Concat => return 1..=usize::MAX,
            Op::Intrinsic(Mux) => return 2..=usize::MAX,
            Op::Const(_) | Op::Var(_) | Op::Param(_) | Op::Field(..) | Op::Intrinsic(Undef) => 0,
            Op::Cast | Op::Reinterpret | Op::Not | Op::Load(_) => 1,
            Op::Broadcast | Op::Slice { .. } | Op::Reduce(_) => 1,
            Op::Select | Op::Confine => 3,
            Op::Intrinsic(intrinsic) => match intrinsic {
                BitNot | Popcount | CountLeadingZeros | CountTrailingZeros | Abs | SaturatingCast
                | Likely => 1,
                Sqrt | Exp | Log | Sin | Cos | Tan | Asin | Acos | Atan | Sinh | Cosh | Tanh => 1,
                Asinh | Acosh | Atanh | Floor | Ceil | Round | Trunc | IsNan | IsInf | IsFinite => 1,
                FastInverse | FastInverseSqrt => 1,
                Lerp | MulShiftRight | RoundingMulShiftRight | PromiseClamped | UnsafePromiseClamped => 3,
                _ => 2,
            },
            _ => 2,
        };
        count..=count
    }

    /// The type of the result, for an operation whose operands decide it: not for a leaf, a cast,
    /// a read of memory, or an operation that is told its lanes.
    pub fn result_type(self, operands: &[Type]) -> Result<Type, Need> {
        need(self.arity().contains(&operands.len()), "another number of operands")?;
        match (self, operands) {
            (Op::Add | Op::Sub | Op::Mul | Op::Div | Op::Mod | Op::Min | Op::Max, _) => common(operands),
            (Op::Confine, [a, ..]) => need(a.element() == Type::I32, "i32 operands").and(common(operands)),
            (Op::Eq | Op::Ne | Op::Lt | Op::Le, _) => common(operands).map(bools),
            (Op::And | Op::Or | Op::Not, [a, ..]) => need(a.is_bool(), "bool operands").and(common(operands)),
            (Op::Select, [condition, values @ ..]) => {
                need(condition.is_bool(), "a bool condition").and(chosen(*condition, values))
            }
            (Op::Interleave | Op::Concat, _) => {
                let ty = common(operands)?;
                let lanes = u16::try_from(usize::from(ty.lanes) * operands.len());
                lanes.map(|lanes| ty.with_lanes(lanes)).or(Err("fewer lanes"))
            }
            (Op::Intrinsic(intrinsic), [_, ..]) => intrinsic_type(intrinsic, operands),
            _ => Err("a stated type"),
        }
    }
}

fn bools(ty: Type) -> Type {
    Type::BOOL.with_lanes(ty.lanes)
}

fn common(types: &[Type]) -> Result<Type, Need> {
    need(types.iter().all(|&ty| ty == types[0]), "operands of one type").map(|()| types[0])
}

fn chosen(chooser: Type, values: &[Type]) -> Result<Type, Need> {
    let ty = common(values)?;
    need(chooser.is_scalar() || chooser.lanes == ty.lanes, "a scalar first operand, or one lane per value")?;
    Ok(ty)
}

fn widened(ty: Type) -> Result<Type, Need> {
    need(ty.bits < 64, "operands of fewer than 64 bits").map(|()| ty.widen())
}

fn intrinsic_type(intrinsic: Intrinsic, operands: &[Type]) -> Result<Type, Need> {
    use Intrinsic::*;
    let (first, last) = (operands[0], operands[operands.len() - 1]);
    let integers = need(operands.iter().all(|ty| ty.is_integer()), "integer operands");
    let floats = need(first.is_float(), "float operands");
    let one_width = need(first.with_kind(last.kind) == last, "operands of one width");
    let signed_if =
        |ty: Type, signed: bool| if signed && ty.is_integer() { ty.with_kind(Kind::Int) } else { ty };
    match intrinsic {
        BitAnd | BitOr | BitXor | BitNot | Popcount | CountLeadingZeros | CountTrailingZeros
        | DivRoundToZero | ModRoundToZero | SaturatingAdd | SaturatingSub | HalvingAdd | HalvingSub
        | RoundingHalvingAdd => integers.and(common(operands)),
        ShiftLeft | ShiftRight | RoundingShiftLeft | RoundingShiftRight => {
            integers.and(one_width).and(Ok(first))
        }
        WideningShiftLeft | WideningShiftRight => integers.and(one_width).and(widened(first)),
        Abs | Absd => common(operands).map(|ty| if ty.is_signed() { ty.with_kind(Kind::UInt) } else { ty }),
        Lerp => {
            need(first.is_float() || first.bits < 64, "floats, or integers of fewer than 64 bits")?;
            need(!last.is_signed() && last.lanes == first.lanes, "an unsigned or float weight per lane")?;
            common(&operands[..2])
        }
        Mux => need(first.is_integer(), "an integer index").and(chosen(first, &operands[1..])),
        WideningAdd => widened(common(operands)?),
        WideningSub => Ok(signed_if(widened(common(operands)?)?, true)),
        WideningMul => {
            need(first.is_float() == last.is_float(), "two integers or two floats").and(one_width)?;
            Ok(signed_if(widened(first)?, last.is_signed()))
        }
        WidenRightAdd | WidenRightSub | WidenRightMul => {
            need(first == widened(last)?, "a left operand twice as wide as the right one")?;
            integers.and(Ok(first))
        }
        MulShiftRight | RoundingMulShiftRight => {
            need(last.is_unsigned() && last.lanes == first.lanes, "an unsigned amount per lane")?;
            integers.and(common(&operands[..2]))
        }
        Likely | PromiseClamped | UnsafePromiseClamped => common(operands),
        SaturatingCast | Undef => Err("a stated type"),
        IsNan | IsInf | IsFinite | StrictEq | StrictLt | StrictLe => floats.and(common(operands)).map(bools),
        Sqrt | Exp | Log | Pow | Sin | Cos | Tan | Asin | Acos | Atan | Atan2 | Sinh | Cosh | Tanh
        | Asinh | Acosh | Atanh | Floor | Ceil | Round | Trunc | FastInverse | FastInverseSqrt
        | StrictAdd | StrictSub | StrictMul | StrictDiv | StrictMin | StrictMax => {
            floats.and(common(operands))
        }
    }
}

impl Expr {
    /// Checks the type of this one node against those of its operands.
    pub fn check_node(&self) -> Result<(), Need> {
        let (op, ty) = (self.op(), self.ty());
        let operands: smallvec::SmallVec<[Type; 4]> = self.args().iter().map(Expr::ty).collect();
        need(ty.lanes > 0 && Type::SCALARS.contains(&ty.element()), "a type that exists")?;
        need(op.arity().contains(&operands.len()), "another number of operands")?;
        match (op, &operands[..]) {
            (Op::Const(bits), _) => {
                need(ty.is_scalar(), "a scalar type")?;
                need(
                    ty.is_float() || Scalar::from_bits(bits, ty).to_bits(ty) == bits,
                    "bits that fit its type",
                )
            }
            (Op::Var(_) | Op::Intrinsic(Intrinsic::Undef), _) => Ok(()),
            (Op::Param(_), _) => need(ty.is_scalar(), "a scalar type"),
            (Op::Field(..), _) => need(ty == Type::I32, "the type i32"),
            (Op::Cast | Op::Intrinsic(Intrinsic::SaturatingCast), [a]) => {
                need(a.lanes == ty.lanes, "as many lanes as its operand")
            }
            (Op::Reinterpret, [a]) => need(a.with_kind(ty.kind) == ty, "the width and lanes of its operand"),
            (Op::Call(..) | Op::Load(_), _) => need(
                operands.iter().all(|&a| a == Type::I32.with_lanes(ty.lanes)),
                "an i32 position per lane",
            ),
            (Op::Ramp | Op::Broadcast, _) => {
                need(operands.iter().all(|&a| a == ty.element()), "scalar operands of its element type")
            }
            (Op::Slice { start, stride }, [a]) => {
                let last = i64::from(start) + i64::from(stride) * i64::from(ty.lanes - 1);
                need(a.element() == ty.element(), "the element type of its operand")?;
                need(start < a.lanes && (0..a.lanes.into()).contains(&last), "lanes that its operand has")
            }
            (Op::Reduce(reduction), &[a]) => {
                need(
                    reduction.op().result_type(&[a, a])?.element() == ty.element(),
                    "the element type of its operand",
                )?;
                need(a.lanes.is_multiple_of(ty.lanes), "lanes that divide those of its operand")
            }
            _ => need(op.result_type(&operands)? == ty, "the result type that its operands imply"),
        }
    }
}
