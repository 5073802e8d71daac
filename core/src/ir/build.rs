//! Constructors and operators for expressions.
//!
//! These convert nothing: operands must have one element type already, and a scalar beside a
//! vector is broadcast. The language's rules for mixed operands are in `pipeline`.

use std::ops;

use super::{Expr, Field, Intrinsic, Name, Op, Reduction, Scalar, Type};

/// The right operand of an operator: an expression, or a literal that takes the left one's type.
pub trait Operand {
    fn beside(self, left: Type) -> Expr;
}

impl Operand for Expr {
    fn beside(self, _: Type) -> Expr {
        self
    }
}

impl Operand for &Expr {
    fn beside(self, _: Type) -> Expr {
        self.clone()
    }
}

impl Operand for i64 {
    fn beside(self, left: Type) -> Expr {
        Expr::int(left, self.into())
    }
}

impl Operand for f64 {
    fn beside(self, left: Type) -> Expr {
        Expr::constant(left, Scalar::Float(self))
    }
}

impl Expr {
    /// `value`, wrapped or rounded to `ty` and broadcast to its lanes.
    pub fn constant(ty: Type, value: Scalar) -> Expr {
        Expr::new(Op::Const(value.to_bits(ty)), ty.element(), []).broadcast(ty.lanes)
    }

    /// A whole number of any type.
    pub fn int(ty: Type, value: i128) -> Expr {
        Expr::constant(ty, Scalar::Int(value))
    }

    /// A constant coordinate or size. Indices are computed in 64 bits, so one that no `i32` holds is a sum of products.
    pub fn index(value: i64) -> Expr {
        match i32::try_from(value) {
            Ok(value) => Expr::int(Type::I32, value.into()),
            Err(_) => Expr::index(value >> 16) * (1 << 16) + (value & 0xffff),
        }
    }

    pub fn bool(value: bool) -> Expr {
        Expr::int(Type::BOOL, value.into())
    }

    /// An `i32` variable.
    pub fn var(name: impl Into<Name>) -> Expr {
        Expr::typed_var(name.into(), Type::I32)
    }

    pub fn typed_var(name: Name, ty: Type) -> Expr {
        Expr::new(Op::Var(name), ty, [])
    }

    pub fn param(name: Name, ty: Type) -> Expr {
        Expr::new(Op::Param(name), ty, [])
    }

    pub fn field(buffer: Name, field: Field, dim: usize) -> Expr {
        Expr::new(Op::Field(buffer, field, dim as u8), Type::I32, [])
    }

    pub fn call(callee: Name, element: usize, ty: Type, coordinates: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::new(Op::Call(callee, element as u8), ty, coordinates)
    }

    pub fn load(buffer: Name, element: Type, index: Expr) -> Expr {
        Expr::new(Op::Load(buffer), element.with_lanes(index.lanes()), [index])
    }

    pub fn intrinsic(intrinsic: Intrinsic, ty: Type, args: impl IntoIterator<Item = Expr>) -> Expr {
        Expr::new(Op::Intrinsic(intrinsic), ty, args)
    }

    /// An operator or an intrinsic whose operands have one type. The result has it too, unless
    /// this is a comparison.
    pub fn binary(&self, op: Op, right: impl Operand) -> Expr {
        let right = right.beside(self.ty());
        debug_assert_eq!(self.ty().element(), right.ty().element(), "operands of {op:?}: {self}, {right}");
        let lanes = self.lanes().max(right.lanes());
        let ty = if op.is_comparison() { Type::BOOL } else { self.ty() };
        Expr::new(op, ty.with_lanes(lanes), [self.broadcast(lanes), right.broadcast(lanes)])
    }

    pub fn min(&self, right: impl Operand) -> Expr {
        self.binary(Op::Min, right)
    }

    pub fn max(&self, right: impl Operand) -> Expr {
        self.binary(Op::Max, right)
    }

    /// `low` wins where the bounds cross.
    pub fn clamp(&self, low: impl Operand, high: impl Operand) -> Expr {
        self.min(high).max(low)
    }

    /// See [`Op::Confine`]. `low` wins where the bounds cross.
    pub fn confine(&self, low: Expr, high: Expr) -> Expr {
        Expr::new(Op::Confine, self.ty(), [self.clone(), low, high])
    }

    pub fn equals(&self, right: impl Operand) -> Expr {
        self.binary(Op::Eq, right)
    }

    pub fn differs(&self, right: impl Operand) -> Expr {
        self.binary(Op::Ne, right)
    }

    pub fn lt(&self, right: impl Operand) -> Expr {
        self.binary(Op::Lt, right)
    }

    pub fn le(&self, right: impl Operand) -> Expr {
        self.binary(Op::Le, right)
    }

    pub fn gt(&self, right: impl Operand) -> Expr {
        right.beside(self.ty()).lt(self)
    }

    pub fn ge(&self, right: impl Operand) -> Expr {
        right.beside(self.ty()).le(self)
    }

    pub fn and(&self, right: impl Operand) -> Expr {
        self.binary(Op::And, right)
    }

    pub fn or(&self, right: impl Operand) -> Expr {
        self.binary(Op::Or, right)
    }

    /// The conjunction of `conditions`; true if there are none.
    pub fn all(conditions: impl IntoIterator<Item = Expr>) -> Expr {
        conditions.into_iter().reduce(|all, next| all.and(next)).unwrap_or_else(|| Expr::bool(true))
    }

    /// The operands of a tree of `&&`, each once.
    pub fn conjuncts(&self) -> Vec<Expr> {
        let mut found = Vec::new();
        self.visit(|e| {
            if e.op() != Op::And {
                found.push(e.clone());
            }
            e.op() == Op::And
        });
        found
    }

    /// `if_true` where this condition holds, and `if_false` elsewhere.
    pub fn select(&self, if_true: Expr, if_false: Expr) -> Expr {
        debug_assert_eq!(if_true.ty().element(), if_false.ty().element(), "arms: {if_true}, {if_false}");
        let lanes = self.lanes().max(if_true.lanes()).max(if_false.lanes());
        let ty = if_true.ty().with_lanes(lanes);
        Expr::new(Op::Select, ty, [self.clone(), if_true.broadcast(lanes), if_false.broadcast(lanes)])
    }

    /// Converts each lane to `element`.
    pub fn cast(&self, element: Type) -> Expr {
        let ty = element.with_lanes(self.lanes());
        if ty == self.ty() { self.clone() } else { Expr::new(Op::Cast, ty, [self.clone()]) }
    }

    /// Reads each lane's bits as an `element` of the same width.
    pub fn reinterpret(&self, element: Type) -> Expr {
        let ty = element.with_lanes(self.lanes());
        if ty == self.ty() { self.clone() } else { Expr::new(Op::Reinterpret, ty, [self.clone()]) }
    }

    pub fn likely(&self) -> Expr {
        Expr::intrinsic(Intrinsic::Likely, self.ty(), [self.clone()])
    }

    /// This index, which the compiler knows to lie within the given bounds wherever it places it.
    pub fn promise(&self, min: Option<Expr>, max: Option<Expr>) -> Expr {
        let min = min.unwrap_or_else(|| Expr::index(i32::MIN.into()));
        let max = max.unwrap_or_else(|| Expr::index(i32::MAX.into()));
        Expr::intrinsic(Intrinsic::PromiseClamped, self.ty(), [self.clone(), min, max])
    }

    /// This scalar in `lanes` lanes. An expression that has as many already stays as it is.
    pub fn broadcast(&self, lanes: u16) -> Expr {
        if self.lanes() == lanes {
            return self.clone();
        }
        debug_assert!(self.ty().is_scalar(), "broadcast of the vector {self}");
        Expr::new(Op::Broadcast, self.ty().with_lanes(lanes), [self.clone()])
    }

    pub fn ramp(&self, stride: impl Operand, lanes: u16) -> Expr {
        if lanes == 1 {
            return self.clone();
        }
        Expr::new(Op::Ramp, self.ty().with_lanes(lanes), [self.clone(), stride.beside(self.ty())])
    }

    pub fn slice(&self, start: u16, stride: i16, lanes: u16) -> Expr {
        Expr::new(Op::Slice { start, stride }, self.ty().with_lanes(lanes), [self.clone()])
    }

    /// Joins vectors of one type with [`Op::Interleave`] or [`Op::Concat`].
    pub fn join(op: Op, vectors: &[Expr]) -> Expr {
        let ty = vectors[0].ty();
        Expr::new(op, ty.with_lanes(ty.lanes * vectors.len() as u16), vectors.iter().cloned())
    }

    /// Reduces runs of adjacent lanes, leaving `lanes` of them.
    pub fn reduce(&self, reduction: Reduction, lanes: u16) -> Expr {
        Expr::new(Op::Reduce(reduction), self.ty().with_lanes(lanes), [self.clone()])
    }
}

macro_rules! operators {
    ($($trait:ident :: $method:ident => $op:expr,)*) => {$(
        impl<R: Operand> ops::$trait<R> for &Expr {
            type Output = Expr;

            fn $method(self, right: R) -> Expr {
                self.binary($op, right)
            }
        }

        impl<R: Operand> ops::$trait<R> for Expr {
            type Output = Expr;

            fn $method(self, right: R) -> Expr {
                self.binary($op, right)
            }
        }
    )*};
}

operators! {
    Add::add => Op::Add,
    Sub::sub => Op::Sub,
    Mul::mul => Op::Mul,
    Div::div => Op::Div,
    Rem::rem => Op::Mod,
    BitAnd::bitand => Op::Intrinsic(Intrinsic::BitAnd),
    BitOr::bitor => Op::Intrinsic(Intrinsic::BitOr),
    BitXor::bitxor => Op::Intrinsic(Intrinsic::BitXor),
    Shl::shl => Op::Intrinsic(Intrinsic::ShiftLeft),
    Shr::shr => Op::Intrinsic(Intrinsic::ShiftRight),
}

impl ops::Not for &Expr {
    type Output = Expr;

    fn not(self) -> Expr {
        Expr::new(Op::Not, self.ty(), [self.clone()])
    }
}

impl ops::Not for Expr {
    type Output = Expr;

    fn not(self) -> Expr {
        !&self
    }
}
