//! Expressions. A node becomes an instruction of the target if there is a special one, or else
//! plainer nodes, or else LLVM's own operation.

use inkwell::values::{BasicValue, FastMathFlags, InstructionOpcode as Opcode};
use itertools::Itertools;

use super::builder::Value;
use super::emitter::{Emitter, Key};
use super::plain;
use crate::analysis::{Ranges, Undefined, ValueRange};
use crate::ir::{Expr, Intrinsic, Kind, Op, Reduction, Type, expand, with_stack};
use crate::target::Isa;

/// With any other flag, LLVM would make a NaN of some infinity or zero: it factors `a * (1 - w) + b * w`,
/// and refines an estimate of `1 / sqrt(a)`.
const FAST_MATH: FastMathFlags = FastMathFlags::AllowContract;

impl<'ctx> Emitter<'_, 'ctx> {
    pub fn value(&mut self, e: &Expr) -> Value<'ctx> {
        let key = Key::Value(e.clone());
        let raw = self.recall(&key).unwrap_or_else(|| {
            let raw = with_stack(|| self.compute(e)).raw;
            self.remember(key, raw);
            raw
        });
        Value { raw, ty: e.ty() }
    }

    /// The value of a scalar integer, as an `i64`.
    pub fn wide_value(&mut self, e: &Expr) -> Value<'ctx> {
        let wide = self.widened(e);
        self.value(&wide)
    }

    pub fn values(&mut self, exprs: &[Expr]) -> Vec<Value<'ctx>> {
        exprs.iter().map(|e| self.value(e)).collect_vec()
    }

    fn compute(&mut self, e: &Expr) -> Value<'ctx> {
        let (b, ty) = (self.b, e.ty());
        match e.view() {
            (Op::Const(bits), _) => b.bits(ty, bits),
            (Op::Var(_) | Op::Param(_) | Op::Field(..), _) => {
                Value { raw: self.capture(Key::Value(e.clone())), ty }
            }
            (Op::Load(buffer), [index]) => self.load(buffer, ty, index),
            (Op::Intrinsic(hint), [value, ..]) if hint.is_hint() => self.value(value),
            _ => self.native(e).or_else(|| self.derived(e)).unwrap_or_else(|| {
                self.unit.reject(format!("an operation {:?} of type {ty}", e.op()));
                b.int(ty, 0)
            }),
        }
    }

    fn derived(&mut self, e: &Expr) -> Option<Value<'ctx>> {
        if let Some(value) = self.in_lanes_that_fit(e) {
            return Some(value);
        }
        if let Some(plainer) = self.without_overflow(e).or_else(|| plain::rewrite(e, self.options)) {
            return Some(self.value(&plainer));
        }
        let args = self.values(e.args());
        let direct = match e.op() {
            Op::Intrinsic(intrinsic) => self.intrinsic(intrinsic, e, &args),
            op => self.operation(op, e, &args),
        };
        direct.or_else(|| Some(self.value(&expand(e)?)))
    }

    fn operation(&self, op: Op, e: &Expr, args: &[Value<'ctx>]) -> Option<Value<'ctx>> {
        let (b, ty) = (self.b, e.ty());
        Some(match (op, args) {
            (Op::Cast, &[x]) => b.cast(x, ty),
            (Op::Reinterpret, &[x]) => b.reinterpret(x, ty),
            (Op::Add, &[x, y]) => self.loosen(e, b.add(x, y)),
            (Op::Sub, &[x, y]) => self.loosen(e, b.sub(x, y)),
            (Op::Mul, &[x, y]) => self.loosen(e, b.mul(x, y)),
            (Op::Div, &[x, y]) => self.loosen(e, b.binary(Opcode::FDiv, x, y)),
            (Op::Min | Op::Max, &[x, y]) if ty.is_float() => self.float_extremum(op, e, x, y),
            (Op::Min, &[x, y]) => b.min(x, y),
            (Op::Max, &[x, y]) => b.max(x, y),
            (Op::Eq | Op::Ne | Op::Lt | Op::Le, &[x, y]) => b.compare(op, x, y),
            (Op::And, &[x, y]) => b.and(x, y),
            (Op::Or, &[x, y]) => b.binary(Opcode::Or, x, y),
            (Op::Not, &[x]) => b.not(x),
            (Op::Select, &[condition, x, y]) => b.select(condition, x, y),
            (Op::Broadcast, &[x]) => b.splat(x, ty.lanes),
            (Op::Ramp, &[base, stride]) => {
                b.add(b.splat(base, ty.lanes), b.mul(b.by_lane(ty, |lane| lane), b.splat(stride, ty.lanes)))
            }
            (Op::Slice { start, stride }, &[x]) => b.slice(x, start.into(), stride.into(), ty.lanes),
            (Op::Interleave, _) => b.interleave(args),
            (Op::Concat, _) => b.concat(args),
            (Op::Reduce(reduction), &[x]) => b.reduce(reduction_name(reduction, ty)?, x),
            _ => return None,
        })
    }

    /// The lesser or the greater float, or the one that is not NaN.
    fn float_extremum(&self, op: Op, e: &Expr, x: Value<'ctx>, y: Value<'ctx>) -> Value<'ctx> {
        let b = self.b;
        // This gives its second operand if either is NaN, and of two zeros.
        let pick = |x, y| if op == Op::Min { b.min(x, y) } else { b.max(x, y) };
        match [0, 1].map(|position| is_number(&e.args()[position])) {
            _ if self.target().isa == Isa::Aarch64 && !self.is_strict(e) => {
                b.lanewise(if op == Op::Min { "llvm.minimumnum" } else { "llvm.maximumnum" }, &[x, y])
            }
            [_, true] => pick(x, y),
            [true, _] if !self.is_strict(e) => pick(y, x),
            _ => b.select(b.compare(Op::Ne, y, y), x, pick(x, y)),
        }
    }

    fn is_strict(&self, e: &Expr) -> bool {
        self.options.strict_float || matches!(e.op(), Op::Intrinsic(it) if it.relaxed().is_some())
    }

    /// Tells LLVM what it may assume of the arithmetic instruction for `e`.
    fn loosen(&self, e: &Expr, value: Value<'ctx>) -> Value<'ctx> {
        // Arithmetic on constants leaves no instruction.
        let Some(instruction) = value.raw.as_instruction_value() else { return value };
        let outcome = match e.ty() {
            ty if ty.is_float() && !self.is_strict(e) => instruction.set_fast_math_flags(FAST_MATH),
            // Loaded values and lanes that are off may be garbage, which does overflow.
            ty if ty.never_wraps() && ty.is_scalar() && !e.reads_memory() => {
                instruction.set_no_signed_wrap_flag(true)
            }
            _ => Ok(()),
        };
        outcome.expect("arithmetic takes these flags");
        value
    }

    fn intrinsic(&mut self, intrinsic: Intrinsic, e: &Expr, args: &[Value<'ctx>]) -> Option<Value<'ctx>> {
        use Intrinsic::*;
        let (b, ty) = (self.b, e.ty());
        if let Some(op) = intrinsic.relaxed() {
            return self.operation(op, e, args);
        }
        let no_poison = b.int(Type::BOOL, 0);
        Some(match (intrinsic, args) {
            (Undef, _) => b.int(ty, 0),
            (BitAnd, &[x, y]) => b.and(x, y),
            (BitOr, &[x, y]) => b.binary(Opcode::Or, x, y),
            (BitXor, &[x, y]) => b.binary(Opcode::Xor, x, y),
            (BitNot, &[x]) => b.not(x),
            (ShiftLeft | ShiftRight, &[x, amount]) => {
                let known = e.args()[1].as_int();
                if amount.ty.is_signed() && known.is_none_or(|amount| amount < 0) {
                    return None;
                }
                let shifted = if intrinsic == ShiftLeft {
                    b.binary(Opcode::Shl, x, amount)
                } else {
                    b.shift_right(x, amount)
                };
                if known.is_some_and(|amount| amount < ty.bits.into()) { shifted } else { b.freeze(shifted) }
            }
            (Popcount, _) => b.lanewise("llvm.ctpop", args),
            (CountLeadingZeros, &[x]) => b.lanewise("llvm.ctlz", &[x, no_poison]),
            (CountTrailingZeros, &[x]) => b.lanewise("llvm.cttz", &[x, no_poison]),
            (Abs, &[x]) => match x.ty.kind {
                Kind::Float | Kind::BFloat => b.lanewise("llvm.fabs", args),
                Kind::Int => b.lanewise("llvm.abs", &[x, no_poison]),
                Kind::UInt => x,
            },
            (Absd, &[x, y]) if ty.is_integer() => b.sub(b.max(x, y), b.min(x, y)),
            (SaturatingAdd, _) if ty.is_signed() => b.lanewise("llvm.sadd.sat", args),
            (SaturatingSub, _) if ty.is_signed() => b.lanewise("llvm.ssub.sat", args),
            (SaturatingAdd, _) if ty.is_unsigned() => b.lanewise("llvm.uadd.sat", args),
            (SaturatingSub, _) if ty.is_unsigned() => b.lanewise("llvm.usub.sat", args),
            (DivRoundToZero, &[x, y]) => self.divide_unsigned(x, y, e.args()[1].as_int()),
            (Sqrt, _) => b.lanewise("llvm.sqrt", args),
            (Floor, _) => b.lanewise("llvm.floor", args),
            (Ceil, _) => b.lanewise("llvm.ceil", args),
            (Round, _) => b.lanewise("llvm.roundeven", args),
            (Trunc, _) => b.lanewise("llvm.trunc", args),
            (IsNan, &[x]) => b.compare(Op::Ne, x, x),
            (IsInf | IsFinite, &[x]) => {
                let op = if intrinsic == IsInf { Op::Eq } else { Op::Lt };
                b.compare(op, b.lanewise("llvm.fabs", args), b.float(x.ty, f64::INFINITY))
            }
            _ => return self.transcendental(intrinsic, args),
        })
    }

    /// The one division that [`plain`] leaves. Dividing by zero gives zero.
    fn divide_unsigned(&self, x: Value<'ctx>, y: Value<'ctx>, constant: Option<i128>) -> Value<'ctx> {
        let (b, ty) = (self.b, x.ty);
        if constant.is_some_and(|divisor| divisor != 0) {
            // LLVM multiplies and shifts.
            return b.binary(Opcode::UDiv, x, y);
        }
        let (y, zero) = (b.freeze(y), b.int(ty, 0));
        let divisor = b.max(y, b.int(ty, 1));
        let quotient = if ty.is_vector() && ty.bits <= 32 {
            // No target divides integer vectors. With this much precision to spare, the float
            // quotient never rounds up to the next integer.
            let float = if ty.bits <= 16 { Type::F32 } else { Type::F64 };
            b.cast(b.binary(Opcode::FDiv, b.cast(x, float), b.cast(divisor, float)), ty)
        } else {
            b.binary(Opcode::UDiv, x, divisor)
        };
        b.select(b.compare(Op::Eq, y, zero), zero, quotient)
    }
}

/// Whether a glance at the float `e` shows that it is never NaN.
pub fn is_number(e: &Expr) -> bool {
    const FARTHEST: u32 = 4;
    let far = |node: &Expr| {
        (node.depth() + FARTHEST < e.depth() && node.as_const().is_none())
            .then(|| ValueRange::of_type(node.ty()))
    };
    !Ranges::new(Undefined::Anything, far).of(e).nan
}

/// LLVM's name for reducing a whole vector to the scalar `ty`, where we use its reduction.
pub fn reduction_name(reduction: Reduction, ty: Type) -> Option<&'static str> {
    Some(match (reduction, ty.kind) {
        _ if ty.is_vector() => return None,
        (_, Kind::Float | Kind::BFloat) | (Reduction::SaturatingAdd, _) => return None,
        (Reduction::Add, _) => "add",
        (Reduction::Mul, _) => "mul",
        (Reduction::And, _) => "and",
        (Reduction::Or, _) => "or",
        (Reduction::Min, Kind::Int) => "smin",
        (Reduction::Min, Kind::UInt) => "umin",
        (Reduction::Max, Kind::Int) => "smax",
        (Reduction::Max, Kind::UInt) => "umax",
    })
}
