//! Vectors along a reduction, whose lanes are then combined.

use super::Move;
use crate::space::steps::{Shaping, Tiling};

pub const MOVE: Move = Move {
    name: "vectorize_reduction",
    summary: "Vectorizes a reduction into one value whose terms may come in any order, with `atomic`",
    needs: &["vectorize"],
    tilings,
    ..Move::IDLE
};

fn tilings(Shaping { tiler, .. }: &Shaping) -> Vec<Tiling> {
    if !(tiler.accumulates() && tiler.stage.is_order_free && tiler.stage.store.count == 1.0) {
        return Vec::new();
    }
    // Two registers at a time halve the cost of combining the lanes.
    let vector = tiler.vector(tiler.reduction_vars().start, 2 * tiler.native_lanes()[0]);
    vec![Tiling { vector, unroll_reduction: false, ..tiler.usual(None) }]
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn a_sum_is_vectorized_and_a_recurrence_is_not() {
        offers(&MOVE, TOTAL, "atomic().vectorize(x, 32, guard)");
        is_idle(
            &MOVE,
            "input a: f32[x] estimate [999] output t() = 0.0 t() = t() * 0.5 + a(k) over k in a.x",
        );
    }
}
