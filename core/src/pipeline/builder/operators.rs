//! Rust's operators on expressions and variables, and methods for those that Rust cannot overload.

use std::ops;

use super::{Expr, Var};
use crate::ir::{Intrinsic, Type};
use crate::pipeline::typed::{self, Number};

fn infix(symbol: &'static str, left: impl Into<Expr>, right: impl Into<Expr>) -> Expr {
    Expr::apply((left, right), move |args| typed::infix(symbol, &args[0], &args[1]))
}

macro_rules! methods {
    ($($method:ident => $symbol:literal,)*) => {
        impl Expr {$(
            #[doc = concat!("`self ", $symbol, " other`")]
            pub fn $method(&self, other: impl Into<Expr>) -> Expr {
                infix($symbol, self, other)
            }
        )*}
    };
}

methods! {
    equals => "==",
    differs => "!=",
    lt => "<",
    le => "<=",
    gt => ">",
    ge => ">=",
    and => "&&",
    or => "||",
}

macro_rules! operators {
    ($($trait:ident :: $method:ident => $symbol:literal,)*) => {$(
        operators!(@each $trait $method $symbol: Expr, &Expr, Var);
    )*};
    (@each $trait:ident $method:ident $symbol:literal: $($operand:ty),*) => {$(
        operators!(@one $trait $method $symbol <R> $operand, R);
        operators!(@one $trait $method $symbol <> i32, $operand);
        operators!(@one $trait $method $symbol <> f64, $operand);
    )*};
    (@one $trait:ident $method:ident $symbol:literal <$($any:ident)?> $left:ty, $right:ty) => {
        impl<$($any: Into<Expr>)?> ops::$trait<$right> for $left {
            type Output = Expr;

            fn $method(self, right: $right) -> Expr {
                infix($symbol, self, right)
            }
        }
    };
}

operators! {
    Add::add => "+",
    Sub::sub => "-",
    Mul::mul => "*",
    Div::div => "/",
    Rem::rem => "%",
    BitAnd::bitand => "&",
    BitOr::bitor => "|",
    BitXor::bitxor => "^",
    Shl::shl => "<<",
    Shr::shr => ">>",
}

macro_rules! prefixes {
    ($($operand:ty),*) => {$(
        impl ops::Neg for $operand {
            type Output = Expr;

            fn neg(self) -> Expr {
                Expr::apply(self, |args| typed::negate(&args[0]))
            }
        }

        /// Logical on a bool and bitwise on an integer, as in Rust.
        impl ops::Not for $operand {
            type Output = Expr;

            fn not(self) -> Expr {
                Expr::apply(self, |args| match &args[0] {
                    Number::Typed(e) if e.ty() == Type::BOOL => Ok(!e),
                    _ => typed::intrinsic(Intrinsic::BitNot, args),
                })
            }
        }
    )*};
}

prefixes!(Expr, &Expr, Var);
