//! Chooses the dimension that is contiguous in memory.

use super::Move;
use crate::space::Placement;
use crate::space::steps::Editing;

pub const MOVE: Move = Move {
    name: "reorder_storage",
    summary: "Makes any dimension of an inner Func the contiguous one. Without it, that is the one with the vectors",
    edits,
    ..Move::IDLE
};

fn edits(at: &Editing) -> Vec<Placement> {
    let dims = if at.nest.graph()[at.func].is_output { 0 } else { at.realization.region.len() };
    (0..dims).map(|innermost| Placement { innermost, ..at.placement.clone() }).collect()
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
