//! Takes several steps of a sum of narrow products at once, which is one instruction.

use super::Move;
use crate::space::steps::{Tiler, Tiling};

pub const MOVE: Move = Move {
    name: "dot_product",
    summary: "Unrolls a sum of 8- or 16-bit products, just around its vectors, by the two or four that one instruction adds",
    needs: &["vectorize", "unroll"],
    usual,
    ..Move::IDLE
};

/// With fewer whole groups than this, the steps that are left over cost more than the groups save.
const LEAST_GROUPS: u32 = 4;

fn usual(tiler: &Tiler, _: Option<usize>, tiling: &mut Tiling) {
    let most = tiler.stage.steps_at_once.min(tiler.graph.config.limits.copies);
    if tiler.accumulates() {
        let trips = tiler.extent(tiler.reduction_vars().start);
        let suits =
            |&steps: &u32| steps <= most && (trips.is_multiple_of(steps) || trips >= LEAST_GROUPS * steps);
        tiling.steps = [4, 2].into_iter().find(suits).unwrap_or(1);
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn bytes_are_grouped_and_floats_are_not() {
        let source = PRODUCT.replace("f32", "i8").replace("a(k, i) * b(j, k)", "i32(a(k, i)) * i32(b(j, k))");
        offers(&MOVE, &source, "reorder(jii, ki, ji, ");
        is_idle(&MOVE, PRODUCT);
    }
}
