//! What the network is told of a stage. Each feature is of the order of one.
//!
//! Weights name the features they read, so a feature whose formula changes needs a new name.

use loopwright_core::space::OpKind;

use crate::facts::StageFacts;
use crate::terms::TERMS;

pub struct Feature {
    pub name: &'static str,
    pub value: fn(&StageFacts) -> f64,
}

macro_rules! features {
    ($($name:ident),* $(,)?) => { [$(Feature { name: stringify!($name), value: $name }),*] };
}

/// The network also reads the share of the stage's time that each of [`TERMS`] has.
pub const FEATURES: [Feature; 50] = features![
    threads,
    vector_bytes,
    is_update,
    is_output,
    is_root,
    slides,
    has_guarded_copies,
    element_bytes,
    points,
    recomputation,
    vectors_per_value,
    lane_use,
    copies,
    inner_trips,
    reduction_trips,
    points_per_realization,
    tasks_per_thread,
    code_size,
    register_pressure,
    loads_per_instruction,
    allocation_in_level_1,
    working_set_in_level_1,
    working_set_in_level_2,
    resident_in_level_2,
    resident_in_level_3,
    external_in_level_3,
    imports_in_level_3,
    is_serial,
    is_scalar,
    is_float,
    is_specialized,
    is_on_heap,
    reduces_innermost,
    follows_rows,
    accumulates_in_registers,
    depth,
    blocks_per_row,
    widest_bytes,
    narrowest_bytes,
    vectors_per_widest_value,
    streams,
    instructions_per_block,
    instructions_per_byte,
    sweep_segments,
    sweep_in_level_1,
    sweep_crowding,
    written_rows,
    has_one_trip,
    has_inline_loops,
    is_zen,
];

pub const INPUTS: usize = FEATURES.len() + TERMS.len();

/// One stage, as the network sees it.
#[derive(Clone)]
pub struct Row {
    pub inputs: [f32; INPUTS],
    /// Of each term, at its hand-set price.
    pub seconds: [f32; TERMS.len()],
}

impl Row {
    pub fn of(stage: &StageFacts) -> Row {
        let seconds = stage.term_seconds();
        let total: f64 = seconds.iter().sum();
        let inputs = std::array::from_fn(|input| match FEATURES.get(input) {
            Some(feature) => (feature.value)(stage) as f32,
            None => (seconds[input - FEATURES.len()] / total).sqrt() as f32,
        });
        Row { inputs, seconds: seconds.map(|seconds| seconds as f32) }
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

fn threads(stage: &StageFacts) -> f64 {
    scale(stage.machine.threads)
}

fn vector_bytes(stage: &StageFacts) -> f64 {
    scale(stage.machine.vector_bytes / 64.0)
}

/// The sizes of caches do not tell their speeds, which differ most between AMD's cores and the rest.
fn is_zen(stage: &StageFacts) -> f64 {
    stage.machine.is_zen.into()
}

fn is_update(stage: &StageFacts) -> f64 {
    stage.is_update.into()
}

fn is_output(stage: &StageFacts) -> f64 {
    stage.is_output.into()
}

fn is_root(stage: &StageFacts) -> f64 {
    stage.is_root.into()
}

fn slides(stage: &StageFacts) -> f64 {
    stage.slides.into()
}

fn has_guarded_copies(stage: &StageFacts) -> f64 {
    stage.has_guarded_copies.into()
}

fn element_bytes(stage: &StageFacts) -> f64 {
    2.0 * scale(stage.element_bytes / 4.0)
}

fn points(stage: &StageFacts) -> f64 {
    scale(stage.points / 65536.0) / 2.0
}

/// Points computed per point needed.
fn recomputation(stage: &StageFacts) -> f64 {
    scale(stage.points / stage.points_needed)
}

/// The native vectors that one vector of the stored type takes.
fn vectors_per_value(stage: &StageFacts) -> f64 {
    scale(stage.lanes * stage.element_bytes / stage.machine.vector_bytes)
}

fn lane_use(stage: &StageFacts) -> f64 {
    stage.lane_use()
}

fn copies(stage: &StageFacts) -> f64 {
    scale(stage.copies)
}

/// The trips of the loop around the block.
fn inner_trips(stage: &StageFacts) -> f64 {
    scale(stage.blocks / stage.loop_entries) / 2.0
}

fn reduction_trips(stage: &StageFacts) -> f64 {
    scale(stage.reduction_trips) / 2.0
}

fn points_per_realization(stage: &StageFacts) -> f64 {
    scale(stage.points / stage.realizations / 4096.0) / 2.0
}

fn tasks_per_thread(stage: &StageFacts) -> f64 {
    scale(stage.tasks / stage.machine.threads) / 2.0
}

fn code_size(stage: &StageFacts) -> f64 {
    scale((1.0 + stage.instructions.code_size) / 16.0)
}

fn register_pressure(stage: &StageFacts) -> f64 {
    (stage.instructions.live_vectors / stage.machine.registers).min(2.0)
}

fn loads_per_instruction(stage: &StageFacts) -> f64 {
    stage.instructions.loads.total() / stage.instructions.total().max(1.0)
}

fn allocation_in_level_1(stage: &StageFacts) -> f64 {
    fill(stage.allocation_bytes, stage.machine.caches[0])
}

fn working_set_in_level_1(stage: &StageFacts) -> f64 {
    fill(stage.traffic.working_set, stage.machine.caches[0])
}

fn working_set_in_level_2(stage: &StageFacts) -> f64 {
    fill(stage.traffic.working_set, stage.machine.caches[1])
}

fn resident_in_level_2(stage: &StageFacts) -> f64 {
    fill(stage.traffic.resident_bytes, stage.machine.caches[1])
}

fn resident_in_level_3(stage: &StageFacts) -> f64 {
    fill(stage.traffic.resident_bytes, stage.machine.caches[2])
}

fn external_in_level_3(stage: &StageFacts) -> f64 {
    fill(stage.external_bytes, stage.machine.caches[2])
}

fn imports_in_level_3(stage: &StageFacts) -> f64 {
    scale((stage.traffic.imported + stage.traffic.exported) / stage.machine.caches[2]) / 2.0
}

fn is_serial(stage: &StageFacts) -> f64 {
    (stage.tasks <= 1.0).into()
}

fn is_scalar(stage: &StageFacts) -> f64 {
    (stage.lanes <= 1.0).into()
}

fn is_float(stage: &StageFacts) -> f64 {
    stage.is_float.into()
}

fn is_specialized(stage: &StageFacts) -> f64 {
    stage.is_specialized.into()
}

fn is_on_heap(stage: &StageFacts) -> f64 {
    (stage.heap_allocations > 0.0).into()
}

fn reduces_innermost(stage: &StageFacts) -> f64 {
    stage.reduces_innermost.into()
}

fn follows_rows(stage: &StageFacts) -> f64 {
    stage.follows_rows.into()
}

fn accumulates_in_registers(stage: &StageFacts) -> f64 {
    stage.accumulates_in_registers.into()
}

fn depth(stage: &StageFacts) -> f64 {
    scale(1.0 + stage.depth)
}

fn blocks_per_row(stage: &StageFacts) -> f64 {
    scale(stage.blocks_per_row).min(1.5)
}

fn widest_bytes(stage: &StageFacts) -> f64 {
    2.0 * scale(stage.instructions.widest_bytes / 4.0)
}

fn narrowest_bytes(stage: &StageFacts) -> f64 {
    2.0 * scale(stage.instructions.narrowest_bytes / 4.0)
}

fn vectors_per_widest_value(stage: &StageFacts) -> f64 {
    scale(stage.lanes * stage.instructions.widest_bytes / stage.machine.vector_bytes)
}

fn streams(stage: &StageFacts) -> f64 {
    scale(1.0 + stage.instructions.streams)
}

fn instructions_per_block(stage: &StageFacts) -> f64 {
    scale(stage.instructions.total() / stage.blocks / 16.0)
}

/// Per byte that misses level 2. The more there are, the better they hide it.
fn instructions_per_byte(stage: &StageFacts) -> f64 {
    let bytes = stage.traffic.read[1] + stage.traffic.written[1];
    scale(stage.instructions.total() / bytes.max(1.0)).clamp(-2.0, 1.0) / 2.0
}

fn sweep_segments(stage: &StageFacts) -> f64 {
    scale(1.0 + stage.traffic.sweep_segments) / 2.0
}

fn sweep_in_level_1(stage: &StageFacts) -> f64 {
    scale(stage.traffic.sweep_bytes / stage.machine.caches[0]) / 2.0
}

/// How badly the rows of one sweep compete for the same sets of a cache.
fn sweep_crowding(stage: &StageFacts) -> f64 {
    scale(stage.traffic.sweep_room / stage.traffic.sweep_bytes.max(1.0))
}

fn written_rows(stage: &StageFacts) -> f64 {
    scale(1.0 + stage.traffic.written_rows)
}

/// Whether a realization is straight-line code, whose values may never leave the registers.
fn has_one_trip(stage: &StageFacts) -> f64 {
    (stage.blocks <= stage.realizations).into()
}

fn has_inline_loops(stage: &StageFacts) -> f64 {
    (stage.instructions.scalar_ops[OpKind::Trip as usize] > 0.0).into()
}
