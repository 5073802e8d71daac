//! Chooses what a block does where it overhangs the region, so that the result is right at every size.
//!
//! A guard is always right. Rounding up is right where the Func may overcompute. An output's blocks go
//! unguarded only in a branch that tests its extents.

use smallvec::{SmallVec, smallvec};

use super::choice::{Loops, Site};
use super::graph::Graph;
use super::nest::{LoopNest, StageId};
use super::region::bit;
use crate::ir::{Expr, Field, LoopKind, Name};
use crate::schedule::Tail;

/// Under a guard, Halide slides the first two of a chain of windows and recomputes the others.
const MOST_GUARDED_WINDOWS: usize = 2;

/// A test of one dimension of an output.
#[derive(Clone, Copy)]
enum Condition {
    StartsAt(i64),
    Exactly(i64),
    AtLeast(i64),
    MultipleOf(i64),
}

pub struct Tails {
    /// By variable: the tail of the split that cuts off the block.
    pub of_block: SmallVec<[Tail; 8]>,
    conditions: SmallVec<[(usize, Condition); 4]>,
}

impl Tails {
    pub fn of(graph: &Graph, (func, stage): StageId, loops: &Loops, slides: bool) -> Tails {
        let info = &graph.funcs[func];
        let vars = &info.stages[stage].vars;
        let mut tails =
            Tails { of_block: smallvec![Tail::GuardWithIf; vars.len()], conditions: SmallVec::new() };
        let is_var = |var: usize| vars[var].is_some_and(|variable| variable.domain.is_none());
        let unrolls = loops.list.iter().any(|each| each.kind == LoopKind::Unrolled && is_var(each.var));
        for dim in (0..vars.len()).filter(|&var| is_var(var) && loops.block(var) > 1) {
            // Extra rows would overwrite those that a folded window still holds.
            let folds = slides && loops.vector().is_none_or(|vector| vector.var != dim);
            if info.is_output && unrolls {
                tails.specialize(graph, (func, stage), loops, dim);
            } else if info.may_overcompute & bit(dim) != 0 && !folds {
                tails.of_block[dim] = Tail::RoundUp;
            }
        }
        tails
    }

    fn specialize(&mut self, graph: &Graph, (func, stage): StageId, loops: &Loops, dim: usize) {
        let buffer = &graph.buffers[func];
        let (span, block) = (buffer.region[dim], i64::from(loops.block(dim)));
        let extent = i64::from(span.extent());
        let is_free = |field| !graph.pinned.contains_key(&Expr::field(buffer.name, field, dim));
        let mut require =
            |field, condition| self.conditions.extend(is_free(field).then_some((dim, condition)));
        // Otherwise more of it may be computed than its buffer holds, and the test says nothing of that.
        let is_exact =
            graph.funcs[func].consumers.is_empty() && graph.funcs[func].func.is_always_pure_in(dim);
        // Shifting inwards recomputes points, which an update must not do.
        let tail = match stage {
            0 if extent >= block => Tail::ShiftInwards,
            _ if extent % block == 0 && is_exact => Tail::RoundUp,
            _ => return,
        };
        let phases = loops.phases(dim).map(i64::from);
        let phases = phases.filter(|&phases| graph.has_phases && (phases == 2 || phases == extent));
        if phases.is_some() {
            require(Field::Min, Condition::StartsAt(span.min.into()));
        }
        match tail {
            _ if phases == Some(extent) => require(Field::Extent, Condition::Exactly(block)),
            Tail::RoundUp => require(Field::Extent, Condition::MultipleOf(block)),
            _ => {
                require(Field::Extent, Condition::AtLeast(block));
                if phases.is_some() && extent % 2 == 0 {
                    require(Field::Extent, Condition::MultipleOf(2));
                }
            }
        }
        self.of_block[dim] = tail;
    }

    pub fn is_conditional(&self) -> bool {
        !self.conditions.is_empty()
    }

    /// What must hold of `output` for these tails to be right.
    pub fn condition(&self, output: Name) -> Expr {
        Expr::all(self.conditions.iter().map(|&(dim, condition)| {
            let extent = Expr::field(output, Field::Extent, dim);
            match condition {
                Condition::StartsAt(min) => Expr::field(output, Field::Min, dim).equals(min),
                Condition::Exactly(size) => extent.equals(size),
                Condition::AtLeast(size) => extent.ge(size),
                Condition::MultipleOf(size) => (extent % size).equals(0),
            }
        }))
    }
}

impl LoopNest {
    /// The factor with which the loop at `position` of a stage can shift inwards, if so many windows
    /// slide along it that it should. Its tiles are made even, so that they hardly overlap.
    pub(super) fn shifting_factor(&self, (func, stage): StageId, position: usize) -> Option<Expr> {
        let (info, buffer) = (&self.graph().funcs[func], &self.graph().buffers[func]);
        let placement =
            self.nodes()[func].placement().filter(|own| own.compute == Site::Root && stage == 0)?;
        let list = &placement.stages[stage].list;
        let (each, site) = (list[position], Site::Loop { func, stage, depth: list.len() - 1 - position });
        let guests = self.nodes()[func..].iter().filter_map(|node| node.placement());
        let windows = guests.filter(|guest| guest.compute == site && guest.store != site).count();
        if windows <= MOST_GUARDED_WINDOWS || list.iter().filter(|other| other.var == each.var).count() != 2 {
            return None;
        }
        let extent = buffer.region[each.var].extent();
        let even = Expr::index(extent.div_ceil(extent.div_ceil(each.factor?)).into());
        match info.is_output {
            true => Some(Expr::field(buffer.name, Field::Extent, each.var).min(even).max(1)),
            false => (info.may_overcompute & bit(each.var) != 0).then_some(even),
        }
    }
}
