//! Vectors along a pure variable.

use super::Move;
use crate::space::steps::{Shaping, Tiler, Tiling};

pub const MOVE: Move = Move {
    name: "vectorize",
    summary: "Vectorizes along any dimension in which some buffer is contiguous",
    usual,
    tilings,
    ..Move::IDLE
};

/// Sums fill a vector of the widest type, and all else one of the narrowest.
fn usual(tiler: &Tiler, var: Option<usize>, tiling: &mut Tiling) {
    let lanes = tiler.native_lanes()[usize::from(tiler.accumulates())];
    tiling.vector = var.filter(|&var| tiler.stage.is_pure(var)).and_then(|var| tiler.vector(var, lanes));
}

fn tilings(at: &Shaping) -> Vec<Tiling> {
    let scalar = at.tiler.recut(Tiling { vector: None, ..at.usual.clone() });
    [scalar].into_iter().chain(at.along.iter().map(|(_, tiling)| tiling.clone())).collect()
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn vectors_follow_the_store_or_a_load() {
        offers(&MOVE, POINTWISE, "vectorize(x, 16, guard)");
        offers(&MOVE, &POINTWISE.replace("= a(x, y)", "= a(y, x)"), "vectorize(y, 16, guard)");
    }
}
