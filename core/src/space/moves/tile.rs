//! Strips, columns and rectangles.

use itertools::{Itertools, iproduct};

use super::Move;
use crate::ir::LoopKind;
use crate::space::steps::{Editing, Hosting, LoopEditor, Tiler, Tiling, WHOLE};
use crate::space::{FuncId, Placement, SHORT};

/// The sides of the first tiles to try, for stages with one, two and three long dimensions. The vector's comes first.
/// Each is four times the next, and edits find the sizes between.
const SIDES: [&[&[u32]]; 3] = [
    &[&[WHOLE, 512, 128]],
    &[&[WHOLE, 512, 128], &[WHOLE, 128, 32, 8]],
    &[&[WHOLE, 128], &[WHOLE, 32], &[32, 8, 1]],
];

pub const MOVE: Move = Move {
    name: "tile",
    summary: "Cuts a stage into strips, columns or rectangles for a producer to be computed in, with up to three levels",
    host_tilings,
    edits,
    ..Move::IDLE
};

fn host_tilings(at: &Hosting) -> Vec<(FuncId, Placement)> {
    let mut all =
        at.retile(|tiler, present| if tiler.is_root { first_tiles(tiler, &present) } else { Vec::new() });
    all.extend(larger_tiles(at));
    all
}

fn first_tiles(tiler: &Tiler, tiling: &Tiling) -> Vec<Tiling> {
    let along = tiling.vector.map(|vector| vector.0).filter(|&var| var < tiler.dims());
    let long = tiler
        .pure_vars()
        .filter(|&var| Some(var) != along && tiler.extent(var) > SHORT)
        .take(2)
        .collect_vec();
    let vars = [along].into_iter().chain(long.iter().copied().map(Some));
    let sides =
        vars.zip(SIDES[long.len()]).filter_map(|(var, sides)| Some((var?, sides))).map(|(var, sides)| {
            sides
                .iter()
                .map(|&side| (var, if side < tiler.extent(var) { side } else { WHOLE }))
                .unique()
                .collect_vec()
        });
    let mut all = Vec::new();
    for (sides, short) in iproduct!(sides.multi_cartesian_product(), [WHOLE, 1]) {
        let tile = (0..tiler.dims()).map(|var| if tiler.extent(var) > SHORT { 1 } else { short }).collect();
        let mut tiled = Tiling { tile, ..tiling.clone() };
        sides.into_iter().for_each(|(var, side)| tiled.tile[var] = side);
        if !all.contains(&tiled) {
            all.push(tiled);
        }
    }
    all
}

/// Each further producer adds to the overlap of the tiles, so these are twice as large in one dimension.
fn larger_tiles(at: &Hosting) -> Vec<(FuncId, Placement)> {
    let Some(root) = at.occupied_root() else { return Vec::new() };
    let ranges = at.nest.graph().ranges(root);
    let larger = at.nest.loops(root).list.iter().enumerate().filter_map(|(position, each)| {
        let factor = each.factor.filter(|_| !each.is_flat())?.checked_mul(2)?;
        let mut placement = at.nest[root.func].placement()?.clone();
        placement.stages[root.index].list[position].factor = Some(factor);
        (factor < ranges[each.var].extent().div_ceil(each.step)).then_some((root.func, placement))
    });
    larger.collect()
}

fn edits(at: &Editing) -> Vec<Placement> {
    let others = |trips: u32, whole: u32| {
        // As many tiles as there are now, or one more, of even sizes.
        let even = [0, 1].map(|more| whole.div_ceil(whole.div_ceil(trips) + more));
        [trips / 2, trips.saturating_mul(2)].into_iter().chain(even).filter(|&trips| trips < whole).collect()
    };
    let of_stage = |editor: &LoopEditor| {
        [
            editor.rescaled(LoopKind::Serial, others),
            editor.rescaled(LoopKind::Parallel, others),
            editor.split(true),
        ]
        .concat()
    };
    at.editors.iter().flat_map(of_stage).collect()
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn a_reader_gets_rectangles_for_its_producer() {
        offers(&MOVE, STENCIL, "split(x, x, xi, 8, guard).split(y, y, yi, 32, guard)");
        is_idle(&MOVE, "input a: f32[x] estimate [4] output g(x) estimate [4] = a(x) * 3");
    }
}
