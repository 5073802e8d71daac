//! A decision tree that picks the patterns worth trying, by the operators of a node and its operands.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::matching::shape;
use super::term::{Class, Term};
use crate::ir::{Expr, Op};

/// The root, and then this many operands, are tested.
const OPERANDS: usize = 3;

/// Stands for every constant, broadcast or not.
const CONSTANT: Op = Op::Const(0);

#[derive(Clone, Debug)]
pub enum Tree<T> {
    /// In the order in which they were given.
    Candidates(Vec<T>),
    /// Place 0 is the root, and the following places are its operands.
    Test { place: usize, branches: FxHashMap<Op, Tree<T>>, otherwise: Box<Tree<T>> },
}

impl<T: Copy> Tree<T> {
    pub fn new(patterns: &[(&Term, T)]) -> Tree<T> {
        Tree::from_place(0, patterns)
    }

    fn from_place(place: usize, patterns: &[(&Term, T)]) -> Tree<T> {
        if place > OPERANDS {
            return Tree::Candidates(patterns.iter().map(|&(_, value)| value).collect());
        }
        let accepting = |head: Option<Op>| {
            let kept = patterns.iter().filter(|(pattern, _)| accepts(demand(pattern, place), head));
            Tree::from_place(place + 1, &kept.copied().collect_vec())
        };
        let demands = patterns.iter().filter_map(|(pattern, _)| demand(pattern, place));
        let heads = demands.flat_map(|op| [op, if op == Op::Broadcast { CONSTANT } else { op }]).unique();
        let branches: FxHashMap<_, _> = heads.map(|head| (head, accepting(Some(head)))).collect();
        let otherwise = accepting(None);
        if branches.is_empty() {
            otherwise
        } else {
            Tree::Test { place, branches, otherwise: otherwise.into() }
        }
    }

    pub fn candidates(&self, e: &Expr) -> &[T] {
        match self {
            Tree::Candidates(values) => values,
            Tree::Test { place, branches, otherwise } => {
                let node = if *place == 0 { Some(e) } else { e.args().get(place - 1) };
                let head =
                    node.map(|node| if node.as_const().is_some() { CONSTANT } else { shape(node.op()) });
                head.and_then(|head| branches.get(&head)).unwrap_or(otherwise).candidates(e)
            }
        }
    }
}

/// The operator that `pattern` needs at `place`, if it needs one.
fn demand(pattern: &Term, place: usize) -> Option<Op> {
    match if place == 0 { pattern } else { pattern.operands().get(place - 1)? } {
        Term::Node { op, .. } | Term::Cast(op, ..) => Some(*op),
        Term::Wild(_, Class::Const(_)) | Term::Literal(_) | Term::Bool(_) => Some(CONSTANT),
        _ => None,
    }
}

fn accepts(demand: Option<Op>, head: Option<Op>) -> bool {
    demand.is_none() || demand == head || (demand, head) == (Some(Op::Broadcast), Some(CONSTANT))
}
