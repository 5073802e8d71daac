//! What an output's buffer must be like for its blocks to go unguarded.

use smallvec::SmallVec;

use super::Loops;
use crate::ir::{Expr, Field, Name};
use crate::schedule::Tail;
use crate::space::{FuncId, Graph};

/// A test of one dimension.
#[derive(Clone, Copy)]
enum Condition {
    StartsAt(i64),
    Exactly(i64),
    AtLeast(i64),
    MultipleOf(i64),
}

/// The tests of a branch for sizes like the estimates.
pub struct Conditions {
    output: Name,
    tests: SmallVec<[(usize, Condition); 4]>,
}

impl Conditions {
    /// Those under which the tails of `loops` are right. There are none unless `func` is an output.
    pub fn of(graph: &Graph, func: FuncId, loops: &Loops) -> Conditions {
        let buffer = graph.buffer(func);
        let mut tests = SmallVec::new();
        for (dim, span) in buffer.region.iter().enumerate().filter(|_| graph[func].is_output) {
            let block =
                loops.list.iter().find(|each| each.var == dim && each.is_flat() && each.factor.is_some());
            let Some(tail) = block.map(|each| each.tail).filter(|&tail| tail != Tail::GuardWithIf) else {
                continue;
            };
            let (block, extent) = (i64::from(loops.block(dim)), span.extent());
            let is_free = |field| !graph.pinned.contains_key(&Expr::field(buffer.name, field, dim));
            let mut require = |field, condition| tests.extend(is_free(field).then_some((dim, condition)));
            // For a `select` to fold away in each copy, the copies must keep their phases.
            let folds =
                |copies: &u32| graph.has_phases && (*copies == extent || graph.periods.contains(copies));
            let phases = loops.phases(dim).filter(folds);
            if phases.is_some() {
                require(Field::Min, Condition::StartsAt(span.min.into()));
            }
            match tail {
                _ if phases == Some(extent) => require(Field::Extent, Condition::Exactly(block)),
                Tail::RoundUp => require(Field::Extent, Condition::MultipleOf(block)),
                _ => {
                    require(Field::Extent, Condition::AtLeast(block));
                    if let Some(phases) = phases.filter(|&phases| extent.is_multiple_of(phases)) {
                        require(Field::Extent, Condition::MultipleOf(phases.into()));
                    }
                }
            }
        }
        Conditions { output: buffer.name, tests }
    }

    pub fn is_empty(&self) -> bool {
        self.tests.is_empty()
    }

    pub fn to_expr(&self) -> Expr {
        Expr::all(self.tests.iter().map(|&(dim, condition)| {
            let extent = Expr::field(self.output, Field::Extent, dim);
            match condition {
                Condition::StartsAt(min) => Expr::field(self.output, Field::Min, dim).equals(min),
                Condition::Exactly(size) => extent.equals(size),
                Condition::AtLeast(size) => extent.ge(size),
                Condition::MultipleOf(size) => (extent % size).equals(0),
            }
        }))
    }
}
