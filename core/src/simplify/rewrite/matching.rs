//! Matches a pattern against an expression, without allocating.

use super::term::{Class, SLOTS, Target, Term};
use crate::ir::{Expr, Op, Scalar, Type};

#[derive(Clone, Copy, PartialEq)]
pub enum Bound<'e> {
    Free,
    Expr(&'e Expr),
    Count(i128),
    Type(Type),
}

/// What each wildcard of a rule stands for.
pub struct Bindings<'e>(pub [Bound<'e>; SLOTS]);

/// The operand of a broadcast, or else `e`.
pub fn unbroadcast(e: &Expr) -> &Expr {
    match e.view() {
        (Op::Broadcast, [value]) => value,
        _ => e,
    }
}

/// `op` without the values in it, which patterns match apart.
pub fn shape(op: Op) -> Op {
    match op {
        Op::Slice { .. } => Op::Slice { start: 0, stride: 0 },
        _ => op,
    }
}

impl<'e> Bindings<'e> {
    pub fn of(pattern: &Term, e: &'e Expr) -> Option<Bindings<'e>> {
        let mut bindings = Bindings([Bound::Free; SLOTS]);
        bindings.matches(pattern, e).then_some(bindings)
    }

    fn matches(&mut self, pattern: &Term, e: &'e Expr) -> bool {
        match pattern {
            Term::Wild(slot, Class::Const(kind)) => match self.0[*slot] {
                Bound::Expr(earlier) => unbroadcast(earlier) == unbroadcast(e),
                _ => {
                    e.as_const().is_some()
                        && kind.is_none_or(|kind| kind == e.ty().kind)
                        && self.bind(*slot, Bound::Expr(e))
                }
            },
            Term::Wild(slot, _) => self.bind(*slot, Bound::Expr(e)),
            // By bits, so that 0 is not the float -0.
            Term::Literal(value) if e.ty().is_float() => {
                unbroadcast(e).op() == Op::Const(value.to_bits(e.ty()))
            }
            Term::Literal(value) => e.as_const() == Some(*value),
            Term::Bool(value) => e.as_bool() == Some(*value),
            Term::Node { op, args, counts } => {
                shape(e.op()) == *op
                    && args.len() == e.args().len()
                    && args.iter().zip(e.args()).all(|(pattern, arg)| self.matches(pattern, arg))
                    && self.matches_counts(counts, e)
            }
            Term::Cast(op, target, operand) => {
                let to = e.ty().element();
                e.op() == *op
                    && self.matches(operand, &e.args()[0])
                    && match target {
                        Target::Wild(slot) => self.bind(*slot, Bound::Type(to)),
                        _ => self.target(*target, Some(e.args()[0].ty())) == Some(to),
                    }
            }
            Term::Type(_) | Term::Query(..) => false,
        }
    }

    fn matches_counts(&mut self, counts: &[Term], e: &Expr) -> bool {
        let lanes = i128::from(e.lanes());
        let values = match e.op() {
            Op::Slice { start, stride } => [start.into(), stride.into(), lanes],
            _ => [lanes; 3],
        };
        counts.iter().zip(values).all(|(count, value)| match count {
            Term::Wild(slot, _) => self.bind(*slot, Bound::Count(value)),
            _ => *count == Term::Literal(Scalar::Int(value)),
        })
    }

    fn bind(&mut self, slot: usize, value: Bound<'e>) -> bool {
        if self.0[slot] == Bound::Free {
            self.0[slot] = value;
        }
        self.0[slot] == value
    }

    pub fn type_in(&self, slot: usize) -> Option<Type> {
        match self.0[slot] {
            Bound::Expr(e) => Some(e.ty()),
            Bound::Type(ty) => Some(ty),
            Bound::Free | Bound::Count(_) => None,
        }
    }

    /// The element type that a cast gives to an operand of type `from`, if there is such a type.
    pub fn target(&self, target: Target, from: Option<Type>) -> Option<Type> {
        let ty = match target {
            Target::Wild(slot) => self.type_in(slot)?,
            Target::Exact(ty) => ty,
            Target::Widen => from?.widen(),
            Target::Narrow => from?.with_bits(from?.bits / 2),
            Target::Kind(kind) => from?.with_kind(kind),
        };
        Some(ty.element()).filter(|ty| Type::SCALARS.contains(ty))
    }

    /// The type of `term`, unless it is a number that takes its type from its place.
    pub fn type_of(&self, term: &Term) -> Option<Type> {
        match term {
            Term::Wild(slot, _) => self.type_in(*slot),
            Term::Bool(_) => Some(Type::BOOL),
            Term::Type(ty) => Some(*ty),
            Term::Literal(_) | Term::Query(..) => None,
            Term::Cast(_, target, operand) => {
                let from = self.type_of(operand);
                Some(self.target(*target, from)?.with_lanes(from.map_or(1, |from| from.lanes)))
            }
            Term::Node { op, args, .. } => {
                let values = self.value_type(*op, args)?;
                let types =
                    args.iter().map(|arg| self.type_of(arg).map_or(values, |ty| ty.with_lanes(values.lanes)));
                Some(op.result_type(&types.collect::<smallvec::SmallVec<[Type; 4]>>()).unwrap_or(values))
            }
        }
    }

    /// The type of the first operand that has one, leaving out an operand that only chooses.
    pub fn value_type(&self, op: Op, args: &[Term]) -> Option<Type> {
        args[usize::from(chooses(op))..].iter().find_map(|arg| self.type_of(arg))
    }
}

/// Whether the first operand picks among the others.
pub fn chooses(op: Op) -> bool {
    matches!(op, Op::Select | Op::Intrinsic(crate::ir::Intrinsic::Mux))
}
