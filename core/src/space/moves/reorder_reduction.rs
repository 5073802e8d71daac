//! Moves the loops of a reduction among the others.

use super::Move;
use crate::space::steps::{Around, Shaping, Tiling};

/// Few and large tasks reuse more of what a reduction reads.
const FEW_TASKS: u32 = 2;

pub const MOVE: Move = Move {
    name: "reorder_reduction",
    summary: "Puts the loops of a reduction around a block, a row or a tile; splits them; and reorders them where the update allows",
    tilings,
    edits: |at| {
        at.editors.iter().flat_map(|editor| [editor.swapped(false), editor.split(false)].concat()).collect()
    },
    ..Move::IDLE
};

fn tilings(&Shaping { tiler, along, .. }: &Shaping) -> Vec<Tiling> {
    let mut all = Vec::new();
    for (_, usual) in along.iter().filter(|_| tiler.stage.reduction_trips() > 1.0) {
        for reduction in [Around::Block, Around::Row, Around::Tile] {
            let ordered = Tiling { reduction, ..tiler.rolled(usual) };
            if usual.parallel {
                all.extend([tiler.in_tasks(ordered.clone(), FEW_TASKS), tiler.recut(ordered.clone())]);
            }
            all.push(ordered);
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn a_reduction_may_go_around_a_row() {
        offers(&MOVE, &PRODUCT.replace("1024", "15"), "reorder(j, k)");
        is_idle(&MOVE, STENCIL);
    }
}
