//! The trees that patterns, results and guards are made of.

use itertools::Itertools;

use crate::ir::{Intrinsic, Kind, Op, Scalar, Type};

/// The wildcards that one rule may have.
pub const SLOTS: usize = 12;

#[derive(Clone, Debug, PartialEq)]
pub enum Term {
    /// A wildcard, by its slot.
    Wild(usize, Class),
    /// A number, in whatever type its place calls for.
    Literal(Scalar),
    Bool(bool),
    /// The name of a type.
    Type(Type),
    /// An operation on `args`. `counts` are a slice's start and stride, and the result's lanes.
    Node {
        op: Op,
        args: Vec<Term>,
        counts: Vec<Term>,
    },
    /// A plain, saturating or reinterpreting cast.
    Cast(Op, Target, Box<Term>),
    /// A number that is worked out when the rule is applied.
    Query(Query, Box<Term>),
}

/// What a wildcard stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    Any,
    /// A constant or a broadcast one, of any kind or of the given one.
    Const(Option<Kind>),
    Count,
    Type,
}

/// The element type that a cast gives.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// That of the wildcard in this slot.
    Wild(usize),
    Exact(Type),
    Widen,
    Narrow,
    /// The operand's width, with this kind.
    Kind(Kind),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Query {
    Fold,
    Log2,
    Exp2,
    Overflows,
    IsConst,
    CanProve,
    Lower,
    Upper,
    /// A property of the operand's type.
    Type(Property),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Property {
    Is(Kind),
    Bits,
    Lanes,
    Least,
    Greatest,
}

impl Property {
    pub fn of(self, ty: Type) -> Option<i128> {
        match self {
            Property::Is(kind) => Some((ty.kind == kind).into()),
            Property::Bits => Some(ty.bits.into()),
            Property::Lanes => Some(ty.lanes.into()),
            Property::Least => ty.is_integer().then(|| ty.min_value()),
            Property::Greatest => ty.is_integer().then(|| ty.max_value()),
        }
    }
}

pub fn commutes(op: Op) -> bool {
    use Intrinsic::*;
    match op {
        Op::Intrinsic(BitAnd | BitOr | BitXor | Absd | WideningAdd | WideningMul) => true,
        Op::Intrinsic(SaturatingAdd | HalvingAdd | RoundingHalvingAdd) => true,
        _ => matches!(op, Op::Add | Op::Mul | Op::Min | Op::Max | Op::Eq | Op::Ne | Op::And | Op::Or),
    }
}

impl Term {
    pub fn node(op: Op, args: impl Into<Vec<Term>>) -> Term {
        Term::Node { op, args: args.into(), counts: Vec::new() }
    }

    /// The terms directly below, other than counts.
    pub fn operands(&self) -> &[Term] {
        match self {
            Term::Node { args, .. } => args,
            Term::Cast(_, _, operand) | Term::Query(_, operand) => std::slice::from_ref(operand),
            _ => &[],
        }
    }

    /// How many terms in here, other than counts, pass `test`.
    pub fn count(&self, test: &impl Fn(&Term) -> bool) -> usize {
        usize::from(test(self)) + self.operands().iter().map(|operand| operand.count(test)).sum::<usize>()
    }

    /// This pattern, then those that differ from it in the order of commutative operands.
    pub fn commutations(&self) -> Vec<Term> {
        match self {
            Term::Cast(op, target, operand) => operand
                .commutations()
                .into_iter()
                .map(|inner| Term::Cast(*op, *target, inner.into()))
                .collect(),
            Term::Node { op, args, counts } => {
                let mut orders = args.iter().map(Term::commutations).multi_cartesian_product().collect_vec();
                if commutes(*op) && args[0] != args[1] {
                    orders.extend(
                        orders.iter().map(|pair| vec![pair[1].clone(), pair[0].clone()]).collect_vec(),
                    );
                }
                orders.into_iter().map(|args| Term::Node { op: *op, args, counts: counts.clone() }).collect()
            }
            _ => vec![self.clone()],
        }
    }
}
