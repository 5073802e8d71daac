//! Halide computes with 16-bit floats, and we only store them. Each operation is one on `f32`s, rounded.

use crate::ir::{Expr, Type};
use crate::pipeline::halves::narrowed;
pub use crate::pipeline::halves::widened;

/// `e` as a `ty`, where either may be a half.
pub fn cast(e: &Expr, ty: Type) -> Expr {
    match ty {
        _ if e.ty() == ty => e.clone(),
        _ if ty.is_half() => narrowed(ty, &widened(e).cast(Type::F32)),
        _ => widened(e).cast(ty),
    }
}

/// The type in which an operation that gives a `ty` is done.
pub fn computed_as(ty: Type) -> Type {
    if ty.is_half() { Type::F32 } else { ty }
}

/// The result of such an operation as a `ty`.
pub fn rounded(e: Expr, ty: Type) -> Expr {
    if ty.is_half() && e.ty() == Type::F32 { narrowed(ty, &e) } else { e }
}

/// `e`, or its bits if it is a half.
pub fn as_bits(e: Expr) -> Expr {
    if e.ty().is_half() { e.reinterpret(Type::U16) } else { e }
}

/// The inverse of [`as_bits`].
pub fn from_bits(e: Expr, ty: Type) -> Expr {
    if ty.is_half() { e.reinterpret(ty) } else { e }
}
