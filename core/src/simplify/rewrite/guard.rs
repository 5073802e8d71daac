//! Works out guards, counts and what `fold` encloses.
//!
//! Integer arithmetic is exact here, whatever the types of the constants. A term has no value if
//! it needs more than 128 bits or something that is not a constant, and the rule then does not apply.

use super::build::Scope;
use super::matching::Bound;
use super::term::{Query, Term};
use crate::ir::{Intrinsic, Op, Scalar, Type};

/// Whether guards can apply `op` to numbers.
pub fn is_arithmetic(op: Op) -> bool {
    op.symbol().is_some()
        || matches!(op, Op::Not | Op::Min | Op::Max)
        || matches!(op, Op::Intrinsic(Intrinsic::BitAnd | Intrinsic::BitOr | Intrinsic::BitXor))
}

fn truth(value: bool) -> Option<Scalar> {
    Some(Scalar::Int(value.into()))
}

impl Scope<'_> {
    pub fn truth(&mut self, term: &Term) -> Option<bool> {
        self.integer(term).map(|value| value != 0)
    }

    pub fn integer(&mut self, term: &Term) -> Option<i128> {
        match self.value(term)? {
            Scalar::Int(value) => Some(value),
            Scalar::Float(_) => None,
        }
    }

    pub fn value(&mut self, term: &Term) -> Option<Scalar> {
        match term {
            Term::Wild(slot, _) => match self.bindings.0[*slot] {
                Bound::Expr(e) => e.as_const(),
                Bound::Count(count) => Some(Scalar::Int(count)),
                Bound::Free | Bound::Type(_) => None,
            },
            Term::Literal(value) => Some(*value),
            Term::Bool(value) => truth(*value),
            Term::Type(_) | Term::Cast(..) => None,
            Term::Query(query, operand) => self.answer(*query, operand),
            Term::Node { op, args, .. } => match (op, &args[..]) {
                (Op::Not, [a]) => truth(!self.truth(a)?),
                (Op::And, [a, b]) => truth(self.truth(a)? && self.truth(b)?),
                (Op::Or, [a, b]) => truth(self.truth(a)? || self.truth(b)?),
                (_, [a, b]) => match (self.value(a)?, self.value(b)?) {
                    (Scalar::Int(a), Scalar::Int(b)) => on_integers(*op, a, b).map(Scalar::Int),
                    (a, b) => on_floats(*op, a.to_f64(), b.to_f64()),
                },
                _ => None,
            },
        }
    }

    fn answer(&mut self, query: Query, operand: &Term) -> Option<Scalar> {
        Some(Scalar::Int(match query {
            Query::Fold => return self.value(operand),
            Query::Type(property) => property.of(self.bindings.type_of(operand)?)?,
            Query::IsConst => self.value(operand).is_some().into(),
            Query::Log2 => match self.integer(operand)? {
                value if value > 0 && value.count_ones() == 1 => value.ilog2().into(),
                _ => -1,
            },
            Query::Exp2 => 2_i128.checked_pow(self.integer(operand)?.try_into().ok()?)?,
            Query::Overflows => {
                let ty = self.bindings.type_of(operand)?;
                (ty.is_integer() && !self.integer(operand).is_some_and(|value| ty.holds(value))).into()
            }
            Query::CanProve => {
                let condition = self.build(operand, Type::I32).filter(|e| e.ty().is_bool())?;
                self.context.can_prove(&condition).into()
            }
            Query::Lower => self.range(operand)?.0,
            Query::Upper => self.range(operand)?.1,
        }))
    }

    fn range(&mut self, term: &Term) -> Option<(i128, i128)> {
        let e = self.build(term, Type::I32).filter(|e| e.ty().is_integer())?;
        Some(e.as_int().map_or_else(|| self.context.range(&e), |value| (value, value)))
    }
}

fn on_integers(op: Op, a: i128, b: i128) -> Option<i128> {
    match op {
        Op::Add => a.checked_add(b),
        Op::Sub => a.checked_sub(b),
        Op::Mul => a.checked_mul(b),
        Op::Div | Op::Mod if b == 0 => Some(0),
        Op::Div => a.checked_div_euclid(b),
        Op::Mod => a.checked_rem_euclid(b),
        Op::Min => Some(a.min(b)),
        Op::Max => Some(a.max(b)),
        Op::Intrinsic(Intrinsic::BitAnd) => Some(a & b),
        Op::Intrinsic(Intrinsic::BitOr) => Some(a | b),
        Op::Intrinsic(Intrinsic::BitXor) => Some(a ^ b),
        _ => compare(op, a, b).map(i128::from),
    }
}

fn on_floats(op: Op, a: f64, b: f64) -> Option<Scalar> {
    Some(Scalar::Float(match op {
        Op::Add => a + b,
        Op::Sub => a - b,
        Op::Mul => a * b,
        Op::Div => a / b,
        Op::Min => a.min(b),
        Op::Max => a.max(b),
        _ => return truth(compare(op, a, b)?),
    }))
}

fn compare<T: PartialOrd>(op: Op, a: T, b: T) -> Option<bool> {
    match op {
        Op::Eq => Some(a == b),
        Op::Ne => Some(a != b),
        Op::Lt => Some(a < b),
        Op::Le => Some(a <= b),
        _ => None,
    }
}
