//! Recognizes how the lanes of an index relate, which decides the kind of a load or a store.

use super::{MOST_SHUFFLED_STRIDE, Stride};
use crate::analysis::Linear;
use crate::ir::{Expr, Op};

/// How many nodes of one index are taken apart. The rest are computed as they are.
pub const FUEL: u32 = 100;

/// How deep a nest of `min`, `max` and offsets may be and still count as a clamp.
const MOST_CLAMP_DEPTH: u32 = 8;

pub enum Shape {
    Uniform(Expr),
    Ramp {
        base: Expr,
        stride: Expr,
    },
    /// The `Concat` or the `Interleave` of some indices.
    Parts(Op, Vec<Expr>),
    /// `(base + lane) / run * stride`.
    Stretched {
        base: Expr,
        run: i64,
        stride: Expr,
    },
    Clamped(Clamped),
    Irregular,
}

/// An ascending ramp, of which the lanes below `first` or above `last` are replaced by those.
pub struct Clamped {
    pub base: Expr,
    pub stride: i64,
    pub first: Expr,
    pub last: Expr,
}

impl Stride {
    pub fn of(stride: &Expr) -> Stride {
        stride.as_i64().map_or(Stride::Unknown, Stride::Constant)
    }

    /// Of `(base + lane) / run`.
    pub fn fraction(base: &Linear, run: i64) -> Stride {
        Stride::Fraction { run, knows_phase: base.terms().all(|(_, factor)| factor % run == 0) }
    }
}

/// A reader of indices.
pub trait Shapes {
    /// What a variable stands for, if that may hide a vector's shape or a loop counter.
    fn definition(&self, var: &Expr) -> Option<&Expr>;

    /// Looks through hints and such variables.
    fn resolve<'e>(&'e self, mut e: &'e Expr) -> &'e Expr {
        loop {
            e = match e.view() {
                (Op::Intrinsic(hint), [value, ..]) if hint.is_hint() => value,
                (Op::Var(_), _) if let Some(definition) = self.definition(e) => definition,
                _ => return e,
            };
        }
    }

    /// The scalar in every lane of `e`, if it is a broadcast.
    fn uniform(&self, e: &Expr) -> Option<Expr> {
        match self.resolve(e).view() {
            (Op::Broadcast, [scalar]) => Some(scalar.clone()),
            _ => None,
        }
    }

    /// Splits a vector index into what varies by lane and a scalar offset.
    fn peel(&self, index: &Expr) -> (Expr, Expr) {
        peel(self, index, &mut { FUEL })
    }

    /// Of what [`Shapes::peel`] leaves.
    fn shape(&self, index: &Expr) -> Shape {
        match index.view() {
            (Op::Broadcast, [scalar]) => Shape::Uniform(scalar.clone()),
            (Op::Ramp, [base, stride]) => Shape::Ramp { base: base.clone(), stride: stride.clone() },
            (op @ (Op::Concat | Op::Interleave), parts) => Shape::Parts(op, parts.to_vec()),
            (Op::Div | Op::Mul, _) => stretched(self, index).unwrap_or(Shape::Irregular),
            _ => clamped(self, index, MOST_CLAMP_DEPTH).map_or(Shape::Irregular, Shape::Clamped),
        }
    }
}

fn peel(shapes: &(impl Shapes + ?Sized), index: &Expr, fuel: &mut u32) -> (Expr, Expr) {
    let index = shapes.resolve(index);
    *fuel = fuel.saturating_sub(1);
    let (op @ (Op::Add | Op::Sub), [a, b]) = index.view() else { return (index.clone(), Expr::index(0)) };
    let (rest, scalar) = match (shapes.uniform(a), shapes.uniform(b)) {
        _ if *fuel == 0 => return (index.clone(), Expr::index(0)),
        (_, Some(scalar)) => (a, scalar),
        (Some(scalar), _) if op == Op::Add => (b, scalar),
        (Some(_), _) => return (index.clone(), Expr::index(0)),
        _ => {
            let ((a, a_offset), (b, b_offset)) = (peel(shapes, a, fuel), peel(shapes, b, fuel));
            return (a.binary(op, b), a_offset.binary(op, b_offset));
        }
    };
    let (varying, offset) = peel(shapes, rest, fuel);
    (varying, offset.binary(op, scalar))
}

fn stretched(shapes: &(impl Shapes + ?Sized), index: &Expr) -> Option<Shape> {
    let (quotient, stride) = match index.view() {
        (Op::Mul, [quotient, stride]) => (shapes.resolve(quotient), shapes.uniform(stride)?),
        _ => (index, Expr::index(1)),
    };
    let (Op::Div, [ramp, run]) = quotient.view() else { return None };
    let (Op::Ramp, [base, step]) = shapes.resolve(ramp).view() else { return None };
    let run = run.as_i64().filter(|&run| run > 1 && step.as_i64() == Some(1))?;
    Some(Shape::Stretched { base: base.clone(), run, stride })
}

fn clamped(shapes: &(impl Shapes + ?Sized), index: &Expr, depth: u32) -> Option<Clamped> {
    match shapes.resolve(index).view() {
        (Op::Ramp, [base, stride]) => {
            let stride = stride.as_i64().filter(|stride| (1..=MOST_SHUFFLED_STRIDE).contains(stride))?;
            let last = base + stride * i64::from(index.lanes() - 1);
            Some(Clamped { base: base.clone(), stride, first: base.clone(), last })
        }
        (op @ (Op::Min | Op::Max | Op::Add | Op::Sub), [a, b]) if depth > 0 => {
            let swapped = || shapes.uniform(a).filter(|_| op != Op::Sub).map(|scalar| (b, scalar));
            let (vector, scalar) = shapes.uniform(b).map(|scalar| (a, scalar)).or_else(swapped)?;
            let Clamped { base, stride, first, last } = clamped(shapes, vector, depth - 1)?;
            let base = if matches!(op, Op::Add | Op::Sub) { base.binary(op, &scalar) } else { base };
            Some(Clamped { base, stride, first: first.binary(op, &scalar), last: last.binary(op, &scalar) })
        }
        _ => None,
    }
}
