//! Writes a large output past the caches.

use super::Move;
use crate::policy::has_streaming;
use crate::space::Placement;
use crate::space::steps::Editing;

pub const MOVE: Move = Move {
    name: "stream_stores",
    summary: "Writes an output with non-temporal stores, if nothing reads it and the data do not fit in the last cache",
    needs: &["vectorize"],
    edits,
    ..Move::IDLE
};

fn edits(at: &Editing) -> Vec<Placement> {
    let (graph, info) = (at.nest.graph(), &at.nest.graph()[at.func]);
    let cache = graph.target.caches[2] as f64;
    let is_large = graph.external_bytes > cache && graph.buffer(at.func).total_bytes() > cache / 2.0;
    let is_written_once = info.is_output && info.consumers.is_empty() && !info.func.has_updates();
    let applies = is_large && is_written_once && has_streaming(&graph.target, graph.config.profile);
    applies
        .then(|| Placement { streams: !at.placement.streams, ..at.placement.clone() })
        .into_iter()
        .collect()
}

#[cfg(test)]
mod tests {
    use super::super::testing::*;
    use super::*;

    #[test]
    fn only_an_output_that_would_not_stay_in_the_cache_is_streamed() {
        offers(&MOVE, &POINTWISE.replace("512", "8192"), "g.stream_stores()");
        is_idle(&MOVE, POINTWISE);
    }
}
