//! Operations as users write them: operands are checked and converted by Halide's rules.
//!
//! Ensures: operands that need no conversion give exactly the node that they spell. The pipeline
//! checker and the printer rely on that, so these rules are the definition of "well typed".

use std::cmp::max;

use itertools::Itertools;

use super::halves;
use crate::diagnostic::{Diagnostic, counted, refuse};
use crate::ir::{Expr, Intrinsic, Kind, Op, Scalar, Type};

/// An operand or a result.
#[derive(Clone, Debug, PartialEq)]
pub enum Number {
    /// A bare literal, which takes its type from what is beside it.
    Literal(Scalar),
    Typed(Expr),
}

type Checked<T> = Result<T, Diagnostic>;

impl From<Expr> for Number {
    fn from(e: Expr) -> Number {
        Number::Typed(e)
    }
}

impl Number {
    pub fn int(value: i128) -> Number {
        Number::Literal(Scalar::Int(value))
    }

    /// With nothing beside it, a literal is an `i32` or an `f32`.
    pub fn expr(&self) -> Checked<Expr> {
        self.beside(Type::I32)
    }

    /// As [`Number::expr`], but a half stays one. That is for what stores it or takes its bits.
    pub fn stored(&self) -> Checked<Expr> {
        if let Number::Typed(e) = self { Ok(e.clone()) } else { self.expr() }
    }

    /// A half is read as an `f32`. A literal takes the type `other`, except that one with a fraction stays a float.
    pub fn beside(&self, other: Type) -> Checked<Expr> {
        match *self {
            Number::Typed(ref e) => Ok(halves::widened(e)),
            Number::Literal(value) if other.is_half() => Ok(Expr::constant(Type::F32, value)),
            Number::Literal(Scalar::Int(value)) if other.is_integer() && !other.holds(value) => {
                Err(Diagnostic::error(format!("{value} does not fit in {other}"))
                    .help("a literal takes the type of what is beside it, or else i32; cast to a wider type"))
            }
            Number::Literal(value @ Scalar::Float(_)) if other.is_integer() => {
                Ok(Expr::constant(Type::F32, value))
            }
            Number::Literal(value) => Ok(Expr::constant(other, value)),
        }
    }

    /// This as a `ty`, where only a literal is converted, or an `f32` to a half. `role` names it in the error.
    pub fn exactly(&self, ty: Type, role: &str) -> Checked<Expr> {
        if ty.is_half() {
            return self.exactly(Type::F32, role).and_then(|_| cast(ty, self));
        }
        let e = self.beside(ty)?;
        if e.ty() != ty {
            let help = if ty.is_bool() {
                "compare it with something".into()
            } else {
                format!("cast it: `{ty}(...)`")
            };
            return Err(Diagnostic::error(format!("{role} must be {ty}, but this is {}", e.ty())).help(help));
        }
        Ok(e)
    }

    /// This as a `ty`, if that loses nothing.
    pub fn lossless(&self, ty: Type, role: &str) -> Checked<Expr> {
        match self {
            Number::Typed(e) if represents(ty, e.ty()) => Ok(halves::widened(e).cast(ty)),
            Number::Typed(e) if e.as_int().is_some() => {
                Number::int(e.as_int().unwrap_or(0)).exactly(ty, role)
            }
            _ => self.exactly(ty, role),
        }
    }

    pub fn coordinate(&self) -> Checked<Expr> {
        self.lossless(Type::I32, "a coordinate")
    }

    /// The value, if it is known at compile time.
    pub fn constant(&self) -> Option<Scalar> {
        match self {
            Number::Literal(value) => Some(*value),
            Number::Typed(e) => e.as_const().or_else(|| e.evaluate(|_| None)),
        }
    }

    fn ty(&self) -> Option<Type> {
        match self {
            Number::Literal(_) => None,
            Number::Typed(e) => Some(if e.ty().is_half() { Type::F32 } else { e.ty() }),
        }
    }
}

/// Whether every value of `narrow` is one of `wide`.
fn represents(wide: Type, narrow: Type) -> bool {
    match (wide.is_float(), narrow.is_float()) {
        (true, true) => wide.bits >= narrow.bits,
        (true, false) => wide.bits > narrow.bits,
        (false, true) => false,
        (false, false) => wide.holds(narrow.min_value()) && wide.holds(narrow.max_value()),
    }
}

/// The type that literals take among `operands`: that of the first typed one.
fn common_type(operands: &[&Number]) -> Type {
    let is_float = |operand: &&Number| matches!(operand, Number::Literal(Scalar::Float(_)));
    let fallback = if operands.iter().any(is_float) { Type::F32 } else { Type::I32 };
    operands.iter().find_map(|operand| operand.ty()).unwrap_or(fallback)
}

fn typed(operands: &[&Number]) -> Checked<Vec<Expr>> {
    let ty = common_type(operands);
    operands.iter().map(|operand| operand.beside(ty)).collect()
}

/// Converts both operands of an arithmetic operator to one type.
fn promoted(a: &Number, b: &Number) -> Checked<[Expr; 2]> {
    let operands = typed(&[a, b])?;
    let (a, b) = (operands[0].ty(), operands[1].ty());
    let ty = match (a.is_float(), b.is_float()) {
        (true, false) => a,
        (false, true) => b,
        _ => Type::new(if a.kind == b.kind { a.kind } else { Kind::Int }, max(a.bits, b.bits)),
    };
    Ok([operands[0].cast(ty), operands[1].cast(ty)])
}

/// Alternatives, which must have one type already.
fn alike(what: &str, operands: &[&Number]) -> Checked<Vec<Expr>> {
    let operands = typed(operands)?;
    match operands.iter().map(Expr::ty).all_equal_value() {
        Err(Some((a, b))) => Err(Diagnostic::error(format!("the values of `{what}` are {a} and {b}"))
            .help("cast them to one type")),
        _ => Ok(operands),
    }
}

fn same_width(a: Expr, b: Expr) -> [Expr; 2] {
    let bits = max(a.ty().bits, b.ty().bits);
    [a, b].map(|e| e.cast(e.ty().with_bits(bits)))
}

fn integers<const N: usize>(what: &str, operands: [Expr; N]) -> Checked<[Expr; N]> {
    match operands.iter().find(|e| e.ty().is_float()) {
        Some(e) => refuse!("`{what}` takes integers, but this is {}", e.ty()),
        None => Ok(operands),
    }
}

fn float(e: Expr) -> Expr {
    if e.ty().is_float() { e } else { e.cast(Type::F32) }
}

fn widened(what: &str, ty: Type) -> Checked<Type> {
    if ty.bits == 64 {
        refuse!("`{what}` has no type wider than {ty} to give");
    }
    Ok(ty.widen())
}

/// What the infix operator `symbol` gives.
pub fn infix(symbol: &str, a: &Number, b: &Number) -> Checked<Number> {
    const OPS: [Op; 11] =
        [Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Mod, Op::Eq, Op::Ne, Op::Lt, Op::Le, Op::And, Op::Or];
    let op = match symbol {
        ">" => return binary(Op::Lt, b, a),
        ">=" => return binary(Op::Le, b, a),
        "&" => Op::Intrinsic(Intrinsic::BitAnd),
        "|" => Op::Intrinsic(Intrinsic::BitOr),
        "^" => Op::Intrinsic(Intrinsic::BitXor),
        "<<" => Op::Intrinsic(Intrinsic::ShiftLeft),
        ">>" => Op::Intrinsic(Intrinsic::ShiftRight),
        _ => match OPS.into_iter().find(|op| op.symbol() == Some(symbol)) {
            Some(op) => op,
            None => refuse!("`{symbol}` is not an operator"),
        },
    };
    binary(op, a, b)
}

/// An operation on two operands. Arithmetic on two literals gives a literal.
pub fn binary(op: Op, a: &Number, b: &Number) -> Checked<Number> {
    if let (Number::Literal(a), Number::Literal(b)) = (a, b)
        && let Some(folded) = fold_literals(op, *a, *b)?
    {
        return Ok(folded);
    }
    Ok(Number::Typed(match op {
        Op::Intrinsic(which) => intrinsic(which, &[a.clone(), b.clone()])?,
        Op::And | Op::Or => {
            let condition = |operand| condition(operand, "an operand of `&&` or `||`");
            condition(a)?.binary(op, condition(b)?)
        }
        _ => {
            let [a, b] = promoted(a, b)?;
            a.binary(op, b)
        }
    }))
}

fn fold_literals(op: Op, a: Scalar, b: Scalar) -> Checked<Option<Number>> {
    let bitwise =
        [Intrinsic::BitAnd, Intrinsic::BitOr, Intrinsic::BitXor, Intrinsic::ShiftLeft, Intrinsic::ShiftRight];
    let value = match (op, a, b) {
        (Op::And | Op::Or, ..) => return Ok(None),
        (Op::Intrinsic(which), Scalar::Int(_), Scalar::Int(_)) if !bitwise.contains(&which) => {
            return Ok(None);
        }
        (Op::Intrinsic(Intrinsic::ShiftLeft), Scalar::Int(a), Scalar::Int(b @ 0..63)) => {
            return fold_literals(Op::Mul, Scalar::Int(a), Scalar::Int(1 << b));
        }
        (_, Scalar::Int(a), Scalar::Int(b)) => (Type::I64.holds(a) && Type::I64.holds(b))
            .then(|| Expr::int(Type::I64, a).binary(op, Expr::int(Type::I64, b)).fold())
            .flatten(),
        (Op::Intrinsic(_), ..) => return Ok(None),
        (Op::Mod, ..) => {
            let (a, b) = (a.to_f64(), b.to_f64());
            Some(Expr::constant(Type::F64, Scalar::Float(a - b * (a / b).floor())))
        }
        _ => Expr::constant(Type::F64, a).binary(op, Expr::constant(Type::F64, b)).fold(),
    };
    match value {
        Some(e) if op.is_comparison() => Ok(Some(e.into())),
        Some(e) => Ok(e.as_const().map(Number::Literal)),
        None => refuse!("arithmetic on the literals {a} and {b} overflows i64"),
    }
}

pub fn negate(a: &Number) -> Checked<Number> {
    match *a {
        Number::Literal(Scalar::Int(value)) => Ok(Number::int(-value)),
        Number::Literal(Scalar::Float(value)) => Ok(Number::Literal(Scalar::Float(-value))),
        Number::Typed(_) => binary(Op::Sub, &Number::int(0), a),
    }
}

/// `a`, which must be a bool.
pub fn condition(a: &Number, role: &str) -> Checked<Expr> {
    Number::Typed(a.expr()?).exactly(Type::BOOL, role)
}

pub fn not(a: &Number) -> Checked<Expr> {
    Ok(!condition(a, "the operand of `!`")?)
}

/// The arm of the first test that holds. There is one more arm than tests, for when none does.
pub fn select(tests: &[Number], arms: &[Number]) -> Checked<Expr> {
    let arms = alike("select", &arms.iter().collect_vec())?;
    tests.iter().zip(&arms).try_rfold(arms[tests.len()].clone(), |otherwise, (test, arm)| {
        Ok(condition(test, "the condition of `select`")?.select(arm.clone(), otherwise))
    })
}

pub fn clamp(a: &Number, low: &Number, high: &Number) -> Checked<Expr> {
    let [a, low, high] = bounded(a, low, high)?;
    Ok(a.clamp(low, high))
}

fn bounded(a: &Number, low: &Number, high: &Number) -> Checked<[Expr; 3]> {
    let a = a.beside(common_type(&[a, low, high]))?;
    let bound = |bound: &Number| bound.lossless(a.ty(), "a bound of this value");
    Ok([a.clone(), bound(low)?, bound(high)?])
}

/// The cast of a literal is a constant.
pub fn cast(ty: Type, a: &Number) -> Checked<Expr> {
    match *a {
        Number::Typed(ref e) if e.ty() == ty => Ok(e.clone()),
        _ if ty.is_half() => Ok(halves::narrowed(ty, &cast(Type::F32, a)?)),
        Number::Literal(Scalar::Float(value)) if ty.is_integer() => Number::int(value as i128).beside(ty),
        _ => Ok(a.beside(ty)?.cast(ty)),
    }
}

pub fn saturating_cast(ty: Type, a: &Number) -> Checked<Expr> {
    let a = a.expr()?;
    Ok(if a.ty() == ty { a } else { Expr::intrinsic(Intrinsic::SaturatingCast, ty, [a]) })
}

/// A literal gives the constant with those bits, which is how to write an exact NaN.
pub fn reinterpret(ty: Type, a: &Number) -> Checked<Expr> {
    let bits = if let Number::Typed(e) = a { e.clone() } else { a.beside(ty.with_kind(Kind::UInt))? };
    if bits.ty().bits != ty.bits {
        refuse!("cannot reinterpret {} as {ty}, which has another width", bits.ty());
    }
    Ok(match (a, bits.op()) {
        (Number::Literal(_), op) => Expr::new(op, ty, []),
        _ => bits.reinterpret(ty),
    })
}

pub fn undef(ty: Type) -> Expr {
    Expr::intrinsic(Intrinsic::Undef, ty, [])
}

/// `e` with each of its float operations in the strict form.
pub fn strict_float(e: &Expr) -> Expr {
    let strict = |op| Intrinsic::ALL.iter().copied().find(|which| which.relaxed() == Some(op));
    e.transform(|e| match e.view() {
        (Op::Ne, [a, b]) if a.ty().is_float() => {
            !Expr::intrinsic(Intrinsic::StrictEq, e.ty(), [a.clone(), b.clone()])
        }
        (op, [a, b]) if a.ty().is_float() => match strict(op) {
            Some(which) => Expr::intrinsic(which, e.ty(), [a.clone(), b.clone()]),
            None => e,
        },
        _ => e,
    })
}

/// Any intrinsic but [`saturating_cast`] and [`undef`], which take a type.
pub fn intrinsic(which: Intrinsic, args: &[Number]) -> Checked<Expr> {
    let wanted = *Op::Intrinsic(which).arity().start();
    if args.len() != wanted && !(which == Intrinsic::Mux && args.len() > wanted) {
        refuse!("`{}` takes {}, not {}", which.name(), counted(wanted, "argument"), args.len());
    }
    match args {
        [index, values @ ..] if which == Intrinsic::Mux => {
            let values = alike("mux", &values.iter().collect_vec())?;
            let index = integers("mux", [index.expr()?])?;
            Ok(Expr::intrinsic(which, values[0].ty(), index.into_iter().chain(values)))
        }
        [a] => unary_intrinsic(which, a.expr()?),
        [a, Number::Literal(Scalar::Int(power @ 1..=64))] if which == Intrinsic::Pow => {
            Ok(integer_power(&float(a.expr()?), *power))
        }
        [a, b] => binary_intrinsic(which, a, b).map(|(ty, args)| Expr::intrinsic(which, ty, args)),
        [a, b, c] => ternary_intrinsic(which, a, b, c).map(|args| Expr::intrinsic(which, args[0].ty(), args)),
        _ => refuse!("`{}` needs a type", which.name()),
    }
}

fn integer_power(base: &Expr, power: i128) -> Expr {
    if power == 1 {
        return base.clone();
    }
    let root = integer_power(base, power / 2);
    if power % 2 == 0 { &root * &root } else { &root * &root * base }
}

fn unary_intrinsic(which: Intrinsic, a: Expr) -> Checked<Expr> {
    use Intrinsic::*;
    let ty = a.ty();
    Ok(match which {
        Likely => a.likely(),
        BitNot | Popcount | CountLeadingZeros | CountTrailingZeros => {
            Expr::intrinsic(which, ty, integers(which.name(), [a])?)
        }
        Abs if ty.is_unsigned() => a,
        Abs => Expr::intrinsic(which, magnitude(ty), [a]),
        IsNan | IsInf | IsFinite => Expr::intrinsic(which, Type::BOOL, [float(a)]),
        SaturatingCast => refuse!("`saturating_cast` needs a type"),
        _ => {
            let a = float(a);
            Expr::intrinsic(which, a.ty(), [a])
        }
    })
}

fn magnitude(ty: Type) -> Type {
    if ty.is_float() { ty } else { ty.with_kind(Kind::UInt) }
}

/// The result's type and the converted operands.
fn binary_intrinsic(which: Intrinsic, a: &Number, b: &Number) -> Checked<(Type, [Expr; 2])> {
    use Intrinsic::*;
    let name = which.name();
    let operands = match which {
        BitAnd | BitOr | BitXor => bitwise_operands(name, a, b)?,
        ShiftLeft | ShiftRight | RoundingShiftLeft | RoundingShiftRight | WideningShiftLeft
        | WideningShiftRight => shift_operands(name, a, b)?,
        WidenRightAdd | WidenRightSub | WidenRightMul => widen_right_operands(name, a, b)?,
        WideningMul => match (a.ty(), b.ty()) {
            (Some(x), Some(y)) if x.is_integer() && y.is_integer() => same_width(a.expr()?, b.expr()?),
            _ => promoted(a, b)?,
        },
        Absd | WideningAdd | WideningSub => promoted(a, b)?,
        _ if matches!(which, Pow | Atan2) || which.relaxed().is_some() => promoted(a, b)?.map(float),
        _ => integers(name, promoted(a, b)?)?,
    };
    let ty = operands[0].ty();
    let result = match which {
        Absd => magnitude(ty),
        StrictEq | StrictLt | StrictLe => Type::BOOL,
        WideningSub if ty.is_integer() => widened(name, ty)?.with_kind(Kind::Int),
        WideningMul if operands[1].ty().is_signed() => widened(name, operands[1].ty())?,
        WideningAdd | WideningSub | WideningMul | WideningShiftLeft | WideningShiftRight => {
            widened(name, ty)?
        }
        _ => ty,
    };
    Ok((result, operands))
}

fn bitwise_operands(name: &str, a: &Number, b: &Number) -> Checked<[Expr; 2]> {
    let operands = typed(&[a, b])?;
    let [a, b] = integers(name, [operands[0].clone(), operands[1].clone()])?;
    if a.ty().kind != b.ty().kind {
        let message = format!("`{name}` needs operands of one signedness, not {} and {}", a.ty(), b.ty());
        return Err(Diagnostic::error(message).help("cast one of them"));
    }
    Ok(same_width(a, b))
}

fn shift_operands(name: &str, a: &Number, amount: &Number) -> Checked<[Expr; 2]> {
    let a = a.beside(amount.ty().unwrap_or(Type::I32))?;
    let ty = match *amount {
        Number::Literal(Scalar::Int(amount)) if amount < 0 && !a.ty().is_bool() => {
            a.ty().with_kind(Kind::Int)
        }
        _ => a.ty(),
    };
    let [a, by] = integers(name, [a, amount.beside(ty)?])?;
    let width = if name.starts_with("widening") { a.ty().widen().bits } else { a.ty().bits };
    if let Number::Literal(Scalar::Int(amount)) = *amount
        && amount.abs() >= width.into()
    {
        refuse!("a shift of {} by {amount} bits is undefined", a.ty());
    }
    Ok(same_width(a, by))
}

fn widen_right_operands(name: &str, a: &Number, b: &Number) -> Checked<[Expr; 2]> {
    let a = a.beside(b.ty().map_or(Ok(Type::I32), |ty| widened(name, ty))?)?;
    let b = b.beside(a.ty().with_bits(max(a.ty().bits / 2, 8)))?;
    if a.ty() != widened(name, b.ty())? {
        refuse!("`{name}` needs a first operand twice as wide as its second, not {} and {}", a.ty(), b.ty());
    }
    integers(name, [a, b])
}

fn ternary_intrinsic(which: Intrinsic, a: &Number, b: &Number, c: &Number) -> Checked<[Expr; 3]> {
    match which {
        Intrinsic::Lerp => {
            let ends = alike("lerp", &[a, b])?;
            let weight =
                c.beside(if ends[0].ty().is_float() { ends[0].ty() } else { magnitude(ends[0].ty()) })?;
            if weight.ty().is_signed() {
                refuse!("the weight of `lerp` must be a float or unsigned, but this is {}", weight.ty());
            }
            if ends[0].ty().is_integer() && ends[0].ty().bits > 32 {
                refuse!("`lerp` takes integers of 32 bits at most, not {}", ends[0].ty());
            }
            Ok([ends[0].clone(), ends[1].clone(), weight])
        }
        Intrinsic::MulShiftRight | Intrinsic::RoundingMulShiftRight => {
            let [a, b] = integers(which.name(), promoted(a, b)?)?;
            let amount = c.beside(magnitude(a.ty()))?;
            if !amount.ty().is_unsigned() {
                refuse!("the shift of `{}` must be unsigned, but this is {}", which.name(), amount.ty());
            }
            Ok([a, b, amount])
        }
        _ => bounded(a, b, c),
    }
}

/// Any operation but a leaf or a call. `ty` is the result's type, for those that are told it.
pub fn apply(op: Op, ty: Type, args: &[Number]) -> Checked<Number> {
    Ok(Number::Typed(match (op, args) {
        (Op::Cast, [a]) => cast(ty, a)?,
        (Op::Reinterpret, [a]) => reinterpret(ty, a)?,
        (Op::Intrinsic(Intrinsic::SaturatingCast), [a]) => saturating_cast(ty, a)?,
        (Op::Intrinsic(Intrinsic::Undef), []) => undef(ty),
        (Op::Intrinsic(_) | Op::Min | Op::Max, [a, b]) => return binary(op, a, b),
        (_, [a, b]) if op.symbol().is_some() => return binary(op, a, b),
        (Op::Intrinsic(which), _) => intrinsic(which, args)?,
        (Op::Not, [a]) => not(a)?,
        (Op::Select, [_, _, _]) => select(&args[..1], &args[1..])?,
        _ => refuse!("{op:?} with {} is not an operation of pipelines", counted(args.len(), "operand")),
    }))
}
