//! What the decisions so far will cost the Funcs that are not yet decided.

use loopwright_core::space::{FuncId, LoopNest, points};

/// Of one operation on a native vector.
const OPERATION_SECONDS: f64 = 0.2e-9;

/// Of writing one byte beyond the level 2 cache and reading it back.
const BYTE_SECONDS: f64 = 0.05e-9;

/// A low estimate of what is lost on `func`, which is undecided, because its readers have no loop in
/// common: it must either be computed again for each call, or go through memory.
pub fn remaining_seconds(nest: &LoopNest, func: FuncId) -> f64 {
    let (graph, readers) = (nest.graph(), nest.readers(func));
    let (info, buffer) = (&graph[func], graph.buffer(func));
    if readers.is_empty()
        || nest.shared_frames(&readers) > 1
        || buffer.total_bytes() < graph.target.caches[1] as f64
    {
        return 0.0;
    }
    let calls = readers.iter().map(|&reader| {
        let reads = nest.body(reader).reads_of(func);
        reads.map(|read| read.count).sum::<f64>()
            * nest.frames(reader).last().map_or(0.0, |frame| frame.count)
    });
    let operations: f64 =
        info.stages.iter().map(|stage| (stage.body.size - 1.0).max(0.0) * stage.reduction_trips()).sum();
    let repeated = (calls.sum::<f64>() - points(&buffer.region)).max(0.0);
    let recomputing = repeated * operations * buffer.bytes as f64 / graph.target.vector_bytes() as f64;
    (recomputing * OPERATION_SECONDS).min(buffer.total_bytes() * BYTE_SECONDS)
        / graph.target.threads.max(1) as f64
}
