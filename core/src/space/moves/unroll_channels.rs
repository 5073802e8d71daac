//! Takes all the channels of a vector of interleaved pixels at once.

use super::Move;
use crate::space::steps::{Tiler, Tiling};

pub const MOVE: Move = Move {
    name: "unroll_channels",
    summary: "Starts a stage on interleaved pixels with its channels unrolled, so that its accesses leave no gaps",
    needs: &["vectorize", "unroll"],
    usual,
    ..Move::IDLE
};

fn usual(tiler: &Tiler, _: Option<usize>, tiling: &mut Tiling) {
    let most = tiler.graph.config.limits.copies;
    let channels = tiler.pure_vars().find(|&var| tiler.is_channel(var) && tiler.extent(var) <= most);
    if let Some(var) = channels.filter(|&var| tiling.vector.is_some_and(|vector| vector.0 != var)) {
        tiling.unroll[var] = tiler.extent(var);
    }
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;
    use crate::space::SpaceConfig;

    #[test]
    fn the_first_loops_of_an_interleaved_stage_have_its_channels_unrolled() {
        let is_unrolled = |config: SpaceConfig| {
            first_schedules(INTERLEAVED, &config).iter().any(|it| it.contains("unroll(c"))
        };
        assert!(is_unrolled(SpaceConfig::default()));
        assert!(!is_unrolled(SpaceConfig::default().without(MOVE.name).unwrap()));
        is_idle(&MOVE, POINTWISE);
    }
}
