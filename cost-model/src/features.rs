//! What the network is told of a stage. Each feature is of the order of one.
//!
//! Weights find their inputs by name, so a feature that comes to mean something else needs a new one.

use loopwright_core::policy::OpKind;

use crate::facts::{PAGE, StageFacts};
use crate::terms::TERMS;

pub struct Feature {
    pub name: &'static str,
    /// Before it is scaled.
    pub meaning: &'static str,
    pub value: fn(&StageFacts) -> f64,
}

const fn feature(name: &'static str, meaning: &'static str, value: fn(&StageFacts) -> f64) -> Feature {
    Feature { name, meaning, value }
}

/// The network also reads the share of the stage's time that each of [`TERMS`] has.
pub const FEATURES: &[Feature] = &[
    feature("threads", "Threads of the target", |stage| scale(stage.machine.threads)),
    feature("vector_bytes", "Bytes in a native vector", |stage| scale(stage.machine.vector_bytes / 64.0)),
    feature("is_update", "Whether the stage is an update", |stage| stage.is_update.into()),
    feature("is_output", "Whether its Func is an output", |stage| stage.is_output.into()),
    feature("is_root", "Whether it is computed at root", |stage| stage.is_root.into()),
    feature("slides", "Whether it is a sliding window", |stage| stage.slides.into()),
    feature("has_guarded_copies", "Whether unrolled copies keep their guards", |stage| {
        stage.has_guarded_copies.into()
    }),
    feature("element_bytes", "Bytes of the stored type", |stage| 2.0 * scale(stage.element_bytes / 4.0)),
    feature("points", "Points that its tiles ask for", |stage| scale(stage.points / 65536.0) / 2.0),
    feature("recomputation", "Those, per point that the run needs", |stage| {
        scale(stage.points / stage.points_needed)
    }),
    feature("vectors_per_value", "Native vectors in one vector of the stored type", |stage| {
        scale(stage.lanes * stage.element_bytes / stage.machine.vector_bytes)
    }),
    feature("lane_use", "The share of lanes that compute a point", |stage| stage.lane_use()),
    feature("copies", "Unrolled copies in a block", |stage| scale(stage.copies)),
    feature("inner_trips", "Trips of the loop around the block", |stage| {
        scale(stage.blocks / stage.loop_entries) / 2.0
    }),
    feature("reduction_trips", "Trips of its reduction loops together", |stage| {
        scale(stage.reduction_trips) / 2.0
    }),
    feature("points_per_realization", "Points computed at a time", |stage| {
        scale(stage.points / stage.realizations / 4096.0) / 2.0
    }),
    feature("tasks_per_thread", "Tasks of the parallel loop around it, per thread", |stage| {
        scale(stage.tasks / stage.machine.threads) / 2.0
    }),
    feature("code_size", "Instructions in a block", |stage| {
        scale((1.0 + stage.instructions.code_size) / 16.0)
    }),
    feature("register_pressure", "Vectors that are live at once, per register", |stage| {
        (stage.instructions.live_vectors / stage.machine.registers).min(2.0)
    }),
    feature("loads_per_instruction", "The share of its operations that are loads", |stage| {
        stage.operations.loads.total() / stage.operations.total().max(1.0)
    }),
    feature("allocation_in_level_1", "One allocation, against the level 1 cache", |stage| {
        fill(stage.allocation_bytes, stage.machine.caches[0])
    }),
    feature("working_set_in_level_1", "What one realization touches, against level 1", |stage| {
        fill(stage.traffic.working_set, stage.machine.caches[0])
    }),
    feature("working_set_in_level_2", "The same against level 2", |stage| {
        fill(stage.traffic.working_set, stage.machine.caches[1])
    }),
    feature("resident_in_level_2", "All that is stored in the same loop, against level 2", |stage| {
        fill(stage.traffic.resident_bytes, stage.machine.caches[1])
    }),
    feature("resident_in_level_3", "The same against level 3", |stage| {
        fill(stage.traffic.resident_bytes, stage.machine.caches[2])
    }),
    feature("external_in_level_3", "The inputs and outputs, against level 3", |stage| {
        fill(stage.external_bytes, stage.machine.caches[2])
    }),
    feature("imports_in_level_3", "What it exchanges with other loop nests, against level 3", |stage| {
        scale((stage.traffic.imported + stage.traffic.exported) / stage.machine.caches[2]) / 2.0
    }),
    feature("is_serial", "Whether it runs on one thread", |stage| (stage.tasks <= 1.0).into()),
    feature("is_scalar", "Whether it has no vectors", |stage| (stage.lanes <= 1.0).into()),
    feature("is_float", "Whether it stores floats", |stage| stage.is_float.into()),
    feature("is_specialized", "Whether it is in a branch for the estimated sizes", |stage| {
        stage.is_specialized.into()
    }),
    feature("is_on_heap", "Whether it allocates from the heap", |stage| {
        (stage.heap_allocations > 0.0).into()
    }),
    feature("reduces_innermost", "Whether the loop around the block is one of a reduction", |stage| {
        stage.reduces_innermost.into()
    }),
    feature("follows_rows", "Whether that loop moves along the vectors", |stage| stage.follows_rows.into()),
    feature("accumulates_in_registers", "Whether the sums of an update can stay in registers", |stage| {
        stage.accumulates_in_registers.into()
    }),
    feature("depth", "Loops around its Func", |stage| scale(1.0 + stage.depth)),
    feature("blocks_per_row", "Blocks side by side along the vectors", |stage| {
        scale(stage.blocks_per_row).min(1.5)
    }),
    feature("widest_bytes", "Bytes of the widest lane that it computes", |stage| {
        2.0 * scale(stage.instructions.widest_bytes / 4.0)
    }),
    feature("narrowest_bytes", "Bytes of the narrowest lane that it loads or stores", |stage| {
        2.0 * scale(stage.instructions.narrowest_bytes / 4.0)
    }),
    feature("vectors_per_widest_value", "Native vectors in one vector of the widest type", |stage| {
        scale(stage.lanes * stage.instructions.widest_bytes / stage.machine.vector_bytes)
    }),
    feature("streams", "Rows of buffers that a block reads", |stage| scale(1.0 + stage.instructions.streams)),
    feature("instructions_per_block", "Operations in one pass through the block", |stage| {
        scale(stage.operations.total() / stage.blocks / 16.0)
    }),
    feature(
        "instructions_per_byte",
        "Operations per byte that misses level 2, which they may hide",
        |stage| {
            let bytes = stage.traffic.read[1] + stage.traffic.written[1];
            scale(stage.operations.total() / bytes.max(1.0)).clamp(-2.0, 1.0) / 2.0
        },
    ),
    feature(
        "sweep_segments",
        "Runs of contiguous bytes that one pass of the innermost loop begins",
        |stage| scale(1.0 + stage.traffic.sweep_segments) / 2.0,
    ),
    feature("sweep_in_level_1", "What that pass touches, against level 1", |stage| {
        scale(stage.traffic.sweep_bytes / stage.machine.caches[0]) / 2.0
    }),
    feature("sweep_crowding", "How badly its rows compete for the same cache sets", |stage| {
        scale(stage.traffic.sweep_room / stage.traffic.sweep_bytes.max(1.0))
    }),
    feature("written_rows", "Rows of large buffers that a block writes", |stage| {
        scale(1.0 + stage.traffic.written_rows)
    }),
    feature("has_one_trip", "Whether a realization is straight-line code", |stage| {
        (stage.blocks <= stage.realizations).into()
    }),
    feature("joined_share", "The share of its steps that dot products save", |stage| {
        stage.instructions.joined_share
    }),
    feature("threads_per_page", "The threads' runs that one page of its storage is cut into", |stage| {
        scale((PAGE / stage.traffic.own_run).max(1.0))
    }),
    feature("is_woven", "Whether interleaved channels are computed in the order of memory", |stage| {
        stage.instructions.is_woven.into()
    }),
    feature("has_inline_loops", "Whether an inline reduction has a loop in it", |stage| {
        (stage.operations.scalar[OpKind::Trip as usize] > 0.0).into()
    }),
];

pub const INPUTS: usize = FEATURES.len() + TERMS.len();

/// One stage, as the network sees it.
pub fn row(stage: &StageFacts) -> loopwright_network::Row {
    row_of(FEATURES.iter().map(|feature| (feature.value)(stage)), &stage.term_seconds())
}

/// From the values of [`FEATURES`] and the `seconds` of [`TERMS`].
pub fn row_of(features: impl Iterator<Item = f64>, seconds: &[f64]) -> loopwright_network::Row {
    let total: f64 = seconds.iter().sum();
    let inputs = features.chain(seconds.iter().map(|seconds| (seconds / total).sqrt()));
    loopwright_network::Row {
        inputs: inputs.map(|input| input as f32).collect(),
        seconds: seconds.iter().map(|&seconds| seconds as f32).collect(),
    }
}

pub fn input_names() -> Vec<String> {
    let shares = TERMS.iter().map(|term| format!("share_of_{}", term.name));
    FEATURES.iter().map(|feature| feature.name.to_owned()).chain(shares).collect()
}

/// The logarithm to base 16, so that counts stay small.
fn scale(count: f64) -> f64 {
    count.max(1e-3).log2() / 4.0
}

/// Between -1 and 1, and zero where `bytes` just fill `cache`.
fn fill(bytes: f64, cache: f64) -> f64 {
    scale(bytes / cache).clamp(-1.0, 1.0)
}
