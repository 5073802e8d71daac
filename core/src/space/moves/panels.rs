//! Walks register tiles down a column, so that one operand stays in cache.

use smallvec::smallvec;

use super::{Move, register_tile};
use crate::space::steps::{Around, Hosting, Tiler, Tiling, WHOLE};
use crate::space::{FuncId, Placement};

/// With fewer columns than this for each thread, the columns are cut up to make tasks.
const LEAST_COLUMNS: u32 = 4;
/// The blocks in a piece of a column.
const BLOCKS: u32 = 16;

pub const MOVE: Move = Move {
    name: "panels",
    summary: "Orders the register tiles of a reader in columns one block wide",
    needs: &["register_tile"],
    host_tilings,
    ..Move::IDLE
};

fn host_tilings(at: &Hosting) -> Vec<(FuncId, Placement)> {
    if !register_tile::is_for_sums(at) {
        return Vec::new();
    }
    at.retile(|tiler, present| {
        register_tile::blocks(tiler, &present).iter().filter_map(|it| in_columns(tiler, it)).collect()
    })
}

fn in_columns(tiler: &Tiler, tiling: &Tiling) -> Option<Tiling> {
    let (along, _) = tiling.vector.filter(|vector| vector.0 < tiler.dims())?;
    let across = tiler.pure_vars().find(|&var| var != along && tiler.blocks(tiling, var) > 1)?;
    let mut panels = Tiling { tile: smallvec![1; tiler.dims()], ..tiling.clone() };
    let are_enough =
        !tiling.parallel || tiler.blocks(tiling, along) >= LEAST_COLUMNS * tiler.graph.target.threads as u32;
    panels.tile[across] = if are_enough { WHOLE } else { BLOCKS * tiler.block(tiling, across) };
    if tiler.stage.reduction_trips() > 1.0 {
        panels.reduction = Around::Tile;
    }
    (tiler.blocks(tiling, along) > 1).then_some(panels)
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn the_tiles_of_a_product_go_down_its_columns() {
        let source = PRODUCT
            .replace("+= a(k, i) * b(j, k) over k in 0..1024", "= sum(k in 0..1024, a(k, i) * b(j, k))");
        offers(&MOVE, &source, "reorder(ji, i, j).vectorize(ji).unroll(i, 12, shift_inwards).parallel(j)");
        is_idle(&MOVE, STENCIL);
    }
}
