//! A space like that of Halide's Adams2019, for measuring what the wider one adds.

use loopwright_cost_model::{Cost, StageFacts};

/// The most vectors in a block.
const MOST_VECTORS: f64 = 12.0;

/// What a stage outside the space is charged, as a multiple of its cost.
const PENALTY: f64 = 100.0;

/// Keeps a search to one vector width, small blocks, innermost reductions and no specializations.
/// [`Explorer::without_rewrites`](super::Explorer::without_rewrites) takes away the rest.
pub struct Narrow<'a>(pub &'a dyn Cost);

impl Cost for Narrow<'_> {
    fn stage_seconds(&self, stages: &[StageFacts]) -> Vec<f64> {
        let seconds = self.0.stage_seconds(stages).into_iter().zip(stages);
        seconds.map(|(seconds, stage)| if is_narrow(stage) { seconds } else { PENALTY * seconds }).collect()
    }
}

fn is_narrow(stage: &StageFacts) -> bool {
    stage.lanes * stage.instructions.narrowest_bytes <= stage.machine.vector_bytes
        && stage.copies <= MOST_VECTORS
        && (stage.reduction_trips <= 1.0 || stage.reduces_innermost)
        && stage.instructions.horizontal_reductions == 0.0
        && !stage.is_specialized
}
