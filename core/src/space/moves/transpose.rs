//! Moves square blocks through registers.

use smallvec::smallvec;

use super::Move;
use crate::space::steps::{Shaping, Tiler, Tiling, WHOLE};

/// The side of the largest block, whose rows take a register each.
pub const MOST_SIDE: usize = 16;

pub const MOVE: Move = Move {
    name: "transpose",
    summary: "Loads square blocks along one dimension and stores them along the first, in a stage with no reduction",
    needs: &["vectorize", "unroll"],
    tilings,
    ..Move::IDLE
};

fn tilings(at: &Shaping) -> Vec<Tiling> {
    at.along.iter().flat_map(|(var, usual)| squares(at.tiler, *var, usual)).collect()
}

/// By rows of blocks, and by columns.
fn squares(tiler: &Tiler, var: usize, usual: &Tiling) -> Vec<Tiling> {
    let side = (tiler.graph.target.vector_bytes() / tiler.stage.store.bytes).min(MOST_SIDE) as u32;
    let is_wide = [0, var].iter().all(|&var| tiler.stage.is_pure(var) && tiler.extent(var) >= 2 * side);
    if var == 0 || !is_wide || !tiler.reduction_vars().is_empty() {
        return Vec::new();
    }
    let mut square = Tiling { vector: Some((var, side)), ..usual.clone() };
    square.unroll[0] = side;
    let mut columns = Tiling { tile: smallvec![1; tiler.dims()], ..square.clone() };
    (columns.tile[0], columns.tile[var]) = (WHOLE, side);
    vec![tiler.recut(square), columns]
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn a_stage_that_reads_across_its_rows_gets_squares() {
        offers(
            &MOVE,
            &POINTWISE.replace("= a(x, y)", "= a(y, x)"),
            "vectorize(yi).unroll(x, 16, shift_inwards)",
        );
        is_idle(&MOVE, POINTWISE);
    }
}
