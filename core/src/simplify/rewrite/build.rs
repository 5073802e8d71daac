//! Builds the expression that a term stands for.

use super::Context;
use super::matching::{Bindings, Bound, chooses, unbroadcast};
use super::term::{Class, Term};
use crate::ir::{Args, Expr, Intrinsic, Kind, Op, Scalar, Type};

/// One application of a rule.
pub struct Scope<'a> {
    pub bindings: &'a Bindings<'a>,
    pub context: &'a mut dyn Context,
    /// For proofs, where constants are unknown: the numbers that were built as variables instead.
    pub unfolded: Option<Vec<(Expr, Term)>>,
}

impl Scope<'_> {
    /// `term` as an expression of type `ty`.
    pub fn replacement(&mut self, term: &Term, ty: Type) -> Option<Expr> {
        let e = self.build(term, ty.element())?;
        Some(if e.ty().is_scalar() { e.broadcast(ty.lanes) } else { e }).filter(|e| e.ty() == ty)
    }

    /// `None` if it would be ill typed. Numbers with no typed neighbour get the type `expected`.
    /// Constants are built as scalars, and broadcast by the operation that meets a vector.
    pub fn build(&mut self, term: &Term, expected: Type) -> Option<Expr> {
        let e = match term {
            Term::Wild(slot, class) => match self.bindings.0[*slot] {
                Bound::Expr(e) if *class == Class::Any => return Some(e.clone()),
                Bound::Expr(e) => return Some(unbroadcast(e).clone()),
                _ => self.number(term, expected)?,
            },
            Term::Literal(_) | Term::Query(..) => self.number(term, expected)?,
            Term::Bool(value) => Expr::bool(*value),
            Term::Type(_) => return None,
            Term::Cast(op, target, operand) => {
                let operand = self.build(operand, self.bindings.target(*target, None).unwrap_or(expected))?;
                let ty = self.bindings.target(*target, Some(operand.ty()))?.with_lanes(operand.lanes());
                if ty == operand.ty() { operand } else { Expr::new(*op, ty, [operand]) }
            }
            Term::Node { op, args, counts } => {
                let args = self.operands(*op, args, expected)?;
                if counts.is_empty() { lanewise(*op, args)? } else { self.shaped(*op, args, counts)? }
            }
        };
        e.check_node().is_ok().then_some(e)
    }

    fn number(&mut self, term: &Term, ty: Type) -> Option<Expr> {
        if let (Some(unfolded), Term::Query(..)) = (&mut self.unfolded, term) {
            let variable = Expr::typed_var(format!("fold{}", unfolded.len()).into(), ty);
            unfolded.push((variable.clone(), term.clone()));
            return Some(variable);
        }
        match self.value(term)? {
            Scalar::Int(value) if ty.never_wraps() && !ty.holds(value) => None,
            Scalar::Float(_) if ty.is_integer() => None,
            value => Some(Expr::constant(ty, value)),
        }
    }

    fn operands(&mut self, op: Op, args: &[Term], expected: Type) -> Option<Args> {
        let values = self.bindings.value_type(op, args).map_or(expected, Type::element);
        let expected = |position| match (op, position) {
            (Op::Select, 0) => Type::BOOL,
            (Op::Intrinsic(Intrinsic::Mux), 0) => Type::I32,
            (Op::Intrinsic(Intrinsic::MulShiftRight | Intrinsic::RoundingMulShiftRight), 2) => {
                values.with_kind(Kind::UInt)
            }
            _ => values,
        };
        args.iter().enumerate().map(|(position, arg)| self.build(arg, expected(position))).collect()
    }

    fn shaped(&mut self, op: Op, args: Args, counts: &[Term]) -> Option<Expr> {
        let lanes = self.count(counts.last()?)?;
        let op = match (op, counts) {
            (Op::Ramp | Op::Broadcast, _) if lanes == 1 => return Some(args[0].clone()),
            (Op::Ramp | Op::Broadcast, _) => op,
            // It may be a constant that has lost its lanes.
            _ if args[0].ty().is_scalar() => return None,
            (_, [start, stride, _]) => Op::Slice { start: self.count(start)?, stride: self.count(stride)? },
            _ => op,
        };
        Some(Expr::new(op, args[0].ty().with_lanes(lanes), args))
    }

    fn count<T: TryFrom<i128>>(&mut self, term: &Term) -> Option<T> {
        self.integer(term)?.try_into().ok()
    }
}

fn lanewise(op: Op, mut args: Args) -> Option<Expr> {
    let lanes = args.iter().map(Expr::lanes).max()?;
    for arg in args[usize::from(chooses(op))..].iter_mut().filter(|arg| arg.ty().is_scalar()) {
        *arg = arg.broadcast(lanes);
    }
    let types: smallvec::SmallVec<[Type; 4]> = args.iter().map(Expr::ty).collect();
    Some(Expr::new(op, op.result_type(&types).ok()?, args))
}
