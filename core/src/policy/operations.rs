//! The units in which work is predicted and counted.

use super::AccessKind;
use crate::ir::{Expr, Intrinsic, Op, Type};
use crate::target::{Isa, Target};

/// Operations that cost about the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpKind {
    Simple,
    Multiply,
    /// A sum or a product of floats, or both fused.
    Float,
    Divide,
    Math,
    Convert,
    /// One trip of the reduction loop of an inlined Func.
    Trip,
}

pub const OP_KINDS: usize = 7;

/// The arithmetic, loads and stores that some code executes. Vectors are counted in native ones.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Operations {
    /// By [`OpKind`].
    pub vector: [f64; OP_KINDS],
    pub scalar: [f64; OP_KINDS],
    pub loads: Accesses,
    pub stores: Accesses,
}

/// By [`AccessKind`].
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Accesses {
    pub scalar: f64,
    pub dense: f64,
    /// The dense vectors behind them.
    pub strided: f64,
    pub stretched: f64,
    pub lanes: f64,
}

impl Operations {
    pub fn arithmetic(&self) -> f64 {
        self.vector.iter().chain(&self.scalar).sum()
    }

    pub fn total(&self) -> f64 {
        self.arithmetic() + self.loads.total() + self.stores.total()
    }
}

impl Accesses {
    /// Adds an access of type `ty` that runs `times`.
    pub fn add(&mut self, target: &Target, kind: AccessKind, ty: Type, times: f64) {
        let vectors = times * native_vectors(target, ty.lanes.into(), ty.element().bytes());
        match kind {
            AccessKind::Scalar => self.scalar += times,
            AccessKind::Dense => self.dense += vectors,
            AccessKind::Strided(stride) => self.strided += vectors * stride as f64,
            AccessKind::Stretched => self.stretched += vectors,
            AccessKind::ByLane => self.lanes += times * f64::from(ty.lanes),
        }
    }

    pub fn total(&self) -> f64 {
        self.scalar + self.dense + self.strided + self.stretched + self.lanes
    }
}

/// The registers that a vector of `lanes` takes, of `bytes` each.
pub fn native_vectors(target: &Target, lanes: usize, bytes: usize) -> f64 {
    (lanes * bytes).div_ceil(target.vector_bytes()) as f64
}

/// How many products of values of these types one instruction adds to a 32-bit sum.
pub fn products_at_once(target: &Target, factors: [Type; 2]) -> u32 {
    let fit_words = factors.iter().all(|it| [Type::U8, Type::I8, Type::I16].contains(it));
    match (target.isa, factors) {
        (Isa::Aarch64, [Type::U8, Type::U8] | [Type::I8, Type::I8]) if target.has("dotprod") => 4,
        (Isa::Aarch64, _) => 1,
        (Isa::Avx512, [Type::U8, Type::I8] | [Type::I8, Type::U8]) if target.has("avx512vnni") => 4,
        (Isa::Avx2, [Type::U8, Type::I8] | [Type::I8, Type::U8]) if target.has("avxvnni") => 4,
        _ if fit_words => 2,
        _ => 1,
    }
}

/// Of the widest lane that a node reads or writes.
pub fn lane_bytes(e: &Expr) -> usize {
    e.args().iter().chain([e]).map(|it| it.ty().element().bytes()).max().unwrap_or(1)
}

/// The kind and the number of the instructions that a node takes, roughly.
pub fn operation(e: &Expr) -> Option<(OpKind, f64)> {
    use Intrinsic::*;
    let (op, args) = e.view();
    let op = op.relaxed();
    let float = e.ty().is_float();
    let by = args.get(1).and_then(Expr::as_const).map(|by| by.to_f64().abs());
    let shift = !float && by.is_some_and(|by| by.log2().fract() == 0.0);
    Some(match op {
        _ if args.is_empty() => return None,
        _ if !op.is_lanewise() => return None,
        // Loop counters and addresses are stepped, not computed.
        Op::Add | Op::Sub | Op::Mul if e.ty().element() == Type::I32 && !e.reads_memory() => return None,
        Op::Call(..) | Op::Load(_) | Op::Confine => return None,
        Op::Reinterpret | Op::Intrinsic(Likely | PromiseClamped | UnsafePromiseClamped) => return None,
        // It fuses with the product.
        Op::Add | Op::Sub if float && args.iter().any(|arg| arg.op() == Op::Mul) => return None,
        Op::Cast if args[0].ty().bits == e.ty().bits && args[0].ty().is_float() == float => return None,
        Op::Mul | Op::Div if by == Some(1.0) => return None,
        Op::Cast => (OpKind::Convert, 1.0),
        Op::Intrinsic(SaturatingCast) => (OpKind::Convert, 2.0),
        Op::Mul | Op::Div | Op::Mod if shift => (OpKind::Simple, 1.0),
        Op::Add | Op::Sub | Op::Mul if float => (OpKind::Float, 1.0),
        Op::Div if by.is_some() && float => (OpKind::Float, 1.0),
        Op::Intrinsic(Lerp) if float => (OpKind::Float, 2.0),
        Op::Div if by.is_some() => (OpKind::Multiply, 3.0),
        Op::Mod if by.is_some() => (OpKind::Multiply, 4.0),
        Op::Div | Op::Mod | Op::Intrinsic(DivRoundToZero | ModRoundToZero) if !float => (OpKind::Divide, 6.0),
        Op::Div | Op::Mod | Op::Intrinsic(Sqrt) => (OpKind::Divide, 1.0),
        Op::Mul | Op::Intrinsic(WideningMul | WidenRightMul) => (OpKind::Multiply, 1.0),
        Op::Intrinsic(Lerp) => (OpKind::Multiply, 8.0),
        Op::Intrinsic(MulShiftRight | RoundingMulShiftRight) => (OpKind::Multiply, 2.0),
        Op::Intrinsic(Exp | Log) => (OpKind::Math, 1.0),
        Op::Intrinsic(Pow | Sin | Cos | Tan | Asin | Acos | Atan | Atan2) => (OpKind::Math, 2.5),
        Op::Intrinsic(Sinh | Cosh | Tanh | Asinh | Acosh | Atanh) => (OpKind::Math, 2.5),
        Op::Intrinsic(Mux) => (OpKind::Simple, (args.len() - 1) as f64),
        _ => (OpKind::Simple, 1.0),
    })
}
