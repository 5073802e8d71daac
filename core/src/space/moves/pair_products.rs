//! Takes two steps of a sum of narrow products at once, which is one multiply-add of pairs.

use super::Move;
use crate::policy::pairs_products;
use crate::space::steps::{Tiler, Tiling};

pub const MOVE: Move = Move {
    name: "pair_products",
    summary: "Unrolls a sum of 8- or 16-bit products by two, just around its vectors, where an instruction adds pairs",
    needs: &["vectorize", "unroll"],
    usual,
    ..Move::IDLE
};

fn usual(tiler: &Tiler, _: Option<usize>, tiling: &mut Tiling) {
    let applies =
        tiler.stage.sums_narrow_products && tiler.accumulates() && pairs_products(&tiler.graph.target);
    if applies
        && tiler.graph.config.limits.copies > 1
        && tiler.extent(tiler.reduction_vars().start).is_multiple_of(2)
    {
        tiling.steps = 2;
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn bytes_are_paired_and_floats_are_not() {
        let source = PRODUCT.replace("f32", "i8").replace("a(k, i) * b(j, k)", "i32(a(k, i)) * i32(b(j, k))");
        offers(&MOVE, &source, "reorder(jii, ki, ji, ");
        is_idle(&MOVE, PRODUCT);
    }
}
