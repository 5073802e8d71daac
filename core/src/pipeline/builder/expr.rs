//! The handles and expressions that a [`Builder`](super::Builder) takes.

use std::sync::Arc;
use std::{fmt, ops};

use crate::diagnostic::Diagnostic;
use crate::ir::{self, Field, Intrinsic, Name, Op, Scalar, with_stack};
use crate::pipeline::draft;
use crate::pipeline::idioms::Reducer;
use crate::pipeline::typed::{self, Number};

/// The type of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Type {
    Bool,
    U8,
    U16,
    U32,
    U64,
    I8,
    I16,
    I32,
    I64,
    F32,
    F64,
    /// This and the next are only stored. What is read of them is an `f32`.
    F16,
    Bf16,
}

impl Type {
    pub(super) fn to_ir(self) -> ir::Type {
        [&ir::Type::SCALARS[..], &ir::Type::HALVES].concat()[self as usize]
    }
}

/// A pure variable, or a reduction variable where a [`Domain`] binds it. Equal names are one variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Var(pub(super) Name);

impl Var {
    pub fn new(name: &str) -> Var {
        Var(name.into())
    }
}

/// A Func, an input or a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Func(pub(super) Name);

impl Func {
    /// Its value, or its tuple of values, at some coordinates.
    pub fn at(self, coordinates: impl Exprs) -> Expr {
        Expr::new(Kind::Call(self, coordinates.into_exprs()))
    }

    /// The coordinates that an input or an output has in one dimension, counted from the innermost.
    pub fn dim(self, dim: u8) -> Interval {
        let field = |field| Expr::number(ir::Expr::field(self.0, field, dim.into()).into());
        Interval { min: field(Field::Min), extent: field(Field::Extent) }
    }
}

/// Consecutive coordinates, from `a..b`, `a..=b` or [`Func::dim`]. The ends may depend on parameters
/// and buffer sizes.
#[derive(Clone, Debug)]
pub struct Interval {
    min: Expr,
    extent: Expr,
}

impl Interval {
    pub fn min(&self) -> Expr {
        self.min.clone()
    }

    pub fn extent(&self) -> Expr {
        self.extent.clone()
    }

    pub fn max(&self) -> Expr {
        Expr::apply((self.min(), self.extent()), |args| Ok(draft::Interval::new(&args[0], &args[1])?.max()))
    }

    fn between(min: Expr, end: Expr, inclusive: bool) -> Interval {
        let extent =
            move |ends: &[Number]| Ok(draft::Interval::between(&ends[0], &ends[1], inclusive)?.extent);
        Interval { extent: Expr::apply((&min, end), extent), min }
    }
}

impl<T: Into<Expr>> From<ops::Range<T>> for Interval {
    fn from(range: ops::Range<T>) -> Interval {
        Interval::between(range.start.into(), range.end.into(), false)
    }
}

impl<T: Into<Expr>> From<ops::RangeInclusive<T>> for Interval {
    fn from(range: ops::RangeInclusive<T>) -> Interval {
        let (start, end) = range.into_inner();
        Interval::between(start.into(), end.into(), true)
    }
}

/// The points that an update or an inline reduction runs over. At first there is just one.
#[derive(Clone, Debug, Default)]
pub struct Domain {
    pub(super) vars: Vec<(Var, Interval)>,
    pub(super) predicate: Option<Expr>,
}

impl Domain {
    pub fn new() -> Domain {
        Domain::default()
    }

    /// Adds a loop outside those so far.
    pub fn over(mut self, var: Var, range: impl Into<Interval>) -> Domain {
        self.vars.push((var, range.into()));
        self
    }

    /// Skips the points where `condition` is false.
    pub fn filter(mut self, condition: impl Into<Expr>) -> Domain {
        self.predicate = Some(match self.predicate {
            Some(earlier) => earlier.and(condition),
            None => condition.into(),
        });
        self
    }

    fn reduce(&self, reducer: Reducer, body: Expr) -> Expr {
        Expr::new(Kind::Reduce(reducer, self.clone(), body))
    }
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $method:ident => $reducer:ident,)*) => {
        /// Inline reductions. Each becomes a Func, named after the one that uses it.
        impl Domain {$(
            $(#[$doc])*
            pub fn $method(&self, body: impl Into<Expr>) -> Expr {
                self.reduce(Reducer::$reducer, body.into())
            }
        )*}
    };
}

reductions! {
    sum => Sum,
    product => Product,
    minimum => Minimum,
    maximum => Maximum,
    /// A tuple of the first point where `body` is least, and then that value.
    argmin => Argmin,
    /// A tuple of the first point where `body` is greatest, and then that value.
    argmax => Argmax,
}

/// A value or a tuple. Cloning is cheap. Rust numbers convert to literals, which take the type of
/// what is beside them.
#[derive(Clone)]
pub struct Expr(pub(super) Arc<Node>);

pub(super) struct Node(pub Kind);

type Operation = Box<dyn Fn(&[Number]) -> Result<Number, Diagnostic> + Send + Sync>;

pub(super) enum Kind {
    Number(Number),
    Apply(Operation, Vec<Expr>),
    Tuple(Vec<Expr>),
    Item(Expr, usize),
    Call(Func, Vec<Expr>),
    Reduce(Reducer, Domain, Expr),
}

/// A sum that was built in a loop is as deep as it is long.
impl Drop for Node {
    fn drop(&mut self) {
        with_stack(|| self.0 = Kind::Tuple(Vec::new()));
    }
}

impl fmt::Debug for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Expr").finish_non_exhaustive()
    }
}

impl Expr {
    fn new(kind: Kind) -> Expr {
        Expr(Arc::new(Node(kind)))
    }

    pub(super) fn number(number: Number) -> Expr {
        Expr::new(Kind::Number(number))
    }

    pub(super) fn apply<T: Into<Number>>(
        args: impl Exprs,
        operation: impl Fn(&[Number]) -> Result<T, Diagnostic> + Send + Sync + 'static,
    ) -> Expr {
        Expr::new(Kind::Apply(Box::new(move |args| operation(args).map(Into::into)), args.into_exprs()))
    }

    pub fn tuple(items: impl Exprs) -> Expr {
        Expr::new(Kind::Tuple(items.into_exprs()))
    }

    /// One element of a tuple.
    pub fn get(&self, index: usize) -> Expr {
        Expr::new(Kind::Item(self.clone(), index))
    }

    /// The language's function `name`: `exp`, `lerp`, `mux`, `absd`, `widening_mul` and the rest of
    /// those that have no method here.
    pub fn function(name: &str, args: impl Exprs) -> Expr {
        let name = name.to_owned();
        Expr::apply(args, move |args| match Intrinsic::named(&name) {
            Some(which) => typed::intrinsic(which, args),
            None => Err(Diagnostic::error(format!("there is no function `{name}`"))
                .suggest(&name, Intrinsic::ALL.iter().map(|which| which.name()))),
        })
    }

    /// No value: storing it leaves the element alone.
    pub fn undef(ty: Type) -> Expr {
        Expr::number(typed::undef(ty.to_ir()).into())
    }

    pub fn cast(&self, ty: Type) -> Expr {
        Expr::apply(self, move |args| typed::cast(ty.to_ir(), &args[0]))
    }

    pub fn saturating_cast(&self, ty: Type) -> Expr {
        Expr::apply(self, move |args| typed::saturating_cast(ty.to_ir(), &args[0]))
    }

    /// The same bits as another type.
    pub fn reinterpret(&self, ty: Type) -> Expr {
        Expr::apply(self, move |args| typed::reinterpret(ty.to_ir(), &args[0]))
    }

    /// This with float operations that round exactly as written.
    pub fn strict_float(&self) -> Expr {
        Expr::apply(self, |args| Ok(typed::strict_float(&args[0].expr()?)))
    }

    pub fn min(&self, other: impl Into<Expr>) -> Expr {
        Expr::apply((self, other), |args| typed::binary(Op::Min, &args[0], &args[1]))
    }

    pub fn max(&self, other: impl Into<Expr>) -> Expr {
        Expr::apply((self, other), |args| typed::binary(Op::Max, &args[0], &args[1]))
    }

    pub fn clamp(&self, low: impl Into<Expr>, high: impl Into<Expr>) -> Expr {
        Expr::apply((self, low, high), |args| typed::clamp(&args[0], &args[1], &args[2]))
    }

    /// `if_true` where this condition holds, and `if_false` elsewhere. Both are evaluated.
    pub fn select(&self, if_true: impl Into<Expr>, if_false: impl Into<Expr>) -> Expr {
        Expr::apply((self, if_true, if_false), |args| typed::select(&args[..1], &args[1..]))
    }
}

impl From<&Expr> for Expr {
    fn from(e: &Expr) -> Expr {
        e.clone()
    }
}

impl From<Var> for Expr {
    fn from(var: Var) -> Expr {
        Expr::number(ir::Expr::var(var.0).into())
    }
}

impl From<bool> for Expr {
    fn from(value: bool) -> Expr {
        Expr::number(ir::Expr::bool(value).into())
    }
}

macro_rules! literals {
    ($($rust:ty => $scalar:ident),*) => {$(
        impl From<$rust> for Expr {
            fn from(value: $rust) -> Expr {
                Expr::number(Number::Literal(Scalar::$scalar(value.into())))
            }
        }
    )*};
}

literals!(i8 => Int, i16 => Int, i32 => Int, i64 => Int, u8 => Int, u16 => Int, u32 => Int, u64 => Int, f32 => Float, f64 => Float);

/// Some expressions: one alone, or a Rust tuple, array or `Vec` of things that convert to [`Expr`].
pub trait Exprs {
    fn into_exprs(self) -> Vec<Expr>;
}

impl<T: Into<Expr>> Exprs for T {
    fn into_exprs(self) -> Vec<Expr> {
        vec![self.into()]
    }
}

impl<T: Into<Expr>> Exprs for Vec<T> {
    fn into_exprs(self) -> Vec<Expr> {
        self.into_iter().map(Into::into).collect()
    }
}

impl<T: Into<Expr>, const N: usize> Exprs for [T; N] {
    fn into_exprs(self) -> Vec<Expr> {
        self.into_iter().map(Into::into).collect()
    }
}

macro_rules! tuples {
    ($(($($item:ident . $index:tt),*))*) => {$(
        impl<$($item: Into<Expr>),*> Exprs for ($($item,)*) {
            fn into_exprs(self) -> Vec<Expr> {
                vec![$(self.$index.into()),*]
            }
        }
    )*};
}

tuples! { () (A.0, B.1) (A.0, B.1, C.2) (A.0, B.1, C.2, D.3) (A.0, B.1, C.2, D.3, E.4) (A.0, B.1, C.2, D.3, E.4, F.5) }
