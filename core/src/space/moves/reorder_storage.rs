//! Chooses the dimension that is contiguous in memory.

use std::iter::zip;

use super::Move;
use crate::space::steps::Editing;
use crate::space::{Placement, SHORT};

pub const MOVE: Move = Move {
    name: "reorder_storage",
    summary: "Makes any dimension of an inner Func the contiguous one, unless it is a long reduction. Without it, that is the one with the vectors",
    edits,
    ..Move::IDLE
};

fn edits(at: &Editing) -> Vec<Placement> {
    let info = &at.nest.graph()[at.func];
    let dims = if info.is_output { 0 } else { at.realization.region.len() };
    // Sums that are stored across their vectors leave the registers in each step.
    let long =
        zip(&info.stages, &at.placement.stages).filter(|(stage, _)| stage.reduction_trips() > SHORT.into());
    let summed = long.filter_map(|(_, loops)| Some(loops.vector()?.var)).find(|&var| var < dims);
    let options = (0..dims).filter(|&dim| summed.is_none_or(|var| var == dim));
    options.map(|innermost| Placement { innermost, ..at.placement.clone() }).collect()
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn scratch_memory_may_be_turned_and_an_output_may_not() {
        offers(&MOVE, STENCIL, "f.compute_root().reorder_storage(y, x)");
        is_idle(&MOVE, POINTWISE);
    }
}
