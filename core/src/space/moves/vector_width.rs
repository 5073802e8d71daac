//! Vectors of other widths than the usual one.

use itertools::Itertools;

use super::Move;
use crate::ir::LoopKind;
use crate::space::Placement;
use crate::space::steps::{Editing, LoopEditor, Shaping, Tiling};

pub const MOVE: Move = Move {
    name: "vector_width",
    summary: "Makes a vector fill a register of the widest type, or several registers",
    needs: &["vectorize"],
    tilings,
    edits,
    ..Move::IDLE
};

fn tilings(at: &Shaping) -> Vec<Tiling> {
    let [most, least] = at.tiler.native_lanes();
    let widths = |(var, usual): &(usize, Tiling)| {
        let vectors =
            [most, least, 2 * most].into_iter().filter_map(|lanes| at.tiler.vector(*var, lanes)).unique();
        vectors.map(|vector| Tiling { vector: Some(vector), ..usual.clone() }).collect_vec()
    };
    at.along.iter().flat_map(widths).collect()
}

fn edits(at: &Editing) -> Vec<Placement> {
    let halved_and_doubled = |editor: &LoopEditor| {
        editor.rescaled(LoopKind::Vectorized, |lanes, whole| {
            let useful = 2..=editor.graph.most_lanes(editor.stage).min(whole.next_power_of_two());
            [lanes / 2, lanes * 2].into_iter().filter(|lanes| useful.contains(lanes)).collect()
        })
    };
    at.editors.iter().flat_map(halved_and_doubled).collect()
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn a_vector_may_take_two_registers_if_the_row_fills_them() {
        offers(&MOVE, POINTWISE, "vectorize(x, 32, guard)");
        is_idle(&MOVE, &POINTWISE.replace("1024", "2").replace("512", "2"));
    }
}
