//! The parts that the time of a stage is the sum of, each a count with a price.
//!
//! Weights name the terms they were trained with. So a count may become more exact, but a term never
//! goes, and one with another unit or price needs a new name.

use loopwright_core::space::OpKind;

use crate::facts::StageFacts;

pub struct Term {
    pub name: &'static str,
    /// The price of one, on a typical core, before the network corrects it.
    pub nanoseconds: f64,
    count: fn(&StageFacts) -> f64,
    scaling: Scaling,
}

/// How much of a term the busiest thread bears.
enum Scaling {
    Cores,
    /// As `Cores`, and it proceeds while they compute.
    Cache,
    /// As `Cache`, but a few cores are enough to use up the bandwidth.
    Bandwidth,
    None,
}

const fn term(name: &'static str, nanoseconds: f64, count: fn(&StageFacts) -> f64) -> Term {
    Term { name, nanoseconds, count, scaling: Scaling::Cores }
}

pub const TERMS: [Term; 45] = [
    term("simple_ops", 0.17, |stage| vector_ops(stage, OpKind::Simple)),
    term("multiplies", 0.3, |stage| vector_ops(stage, OpKind::Multiply)),
    term("float_ops", 0.25, |stage| vector_ops(stage, OpKind::Float)),
    term("divisions", 3.0, |stage| vector_ops(stage, OpKind::Divide)),
    term("math_functions", 6.0, |stage| vector_ops(stage, OpKind::Math)),
    term("conversions", 0.3, |stage| vector_ops(stage, OpKind::Convert)),
    term("scalar_ops", 0.12, scalar_ops),
    term("horizontal_reductions", 2.5, |stage| stage.instructions.horizontal_reductions),
    term("transposing_shuffles", 0.35, |stage| stage.instructions.transposing_shuffles),
    term("scalar_loads", 0.12, |stage| stage.instructions.loads.scalar),
    term("dense_loads", 0.35, |stage| stage.instructions.loads.dense),
    term("strided_loads", 0.55, |stage| stage.instructions.loads.strided),
    term("stretched_loads", 0.9, |stage| stage.instructions.loads.stretched),
    term("gathered_lanes", 0.6, |stage| stage.instructions.loads.lanes),
    term("shifted_loads", 0.1, |stage| stage.instructions.shifted_loads),
    term("looked_up_lanes", 0.1, |stage| stage.instructions.looked_up_lanes),
    term("narrow_lanes", 0.1, |stage| stage.instructions.narrow_lanes),
    term("mirrored_lanes", 0.3, |stage| stage.instructions.mirrored_lanes),
    term("clamped_loads", 0.03, |stage| stage.instructions.clamped_loads),
    term("border_lanes", 0.5, |stage| stage.instructions.border_lanes),
    term("scalar_stores", 0.3, |stage| stage.instructions.stores.scalar),
    term("dense_stores", 0.6, |stage| stage.instructions.stores.dense),
    term("strided_stores", 0.5, |stage| {
        stage.instructions.stores.strided + stage.instructions.stores.stretched
    }),
    term("scattered_lanes", 0.8, |stage| stage.instructions.stores.lanes),
    term("stalls", 0.33, |stage| stage.instructions.stalls),
    term("spills", 1.0, spills),
    term("address_reloads", 0.12, address_reloads),
    term("guards", 0.15, |stage| if stage.has_guarded_copies { stage.blocks * stage.copies } else { 0.0 }),
    term("iterations", 0.25, |stage| stage.blocks + stage.instructions.scalar_ops[OpKind::Trip as usize]),
    term("loop_entries", 1.5, loop_entries),
    term("realizations", 1.0, |stage| stage.realizations),
    term("row_addresses", 0.15, |stage| stage.loop_entries * stage.instructions.streams),
    term("partial_vectors", 2.0, |stage| stage.partial_vectors),
    term("heap_allocations", 40.0, |stage| stage.heap_allocations),
    term("tasks", 80.0, |stage| stage.launches * stage.tasks),
    term("uncached_instructions", 0.08, uncached_instructions),
    term("segments", 6.0, |stage| stage.traffic.segments),
    term("imported_bytes", 0.005, |stage| stage.traffic.imported),
    term("exported_bytes", 0.005, |stage| stage.traffic.exported),
    Term {
        scaling: Scaling::Cache,
        ..term("level_2_bytes", 0.01, |stage| stage.traffic.read[0] + stage.traffic.written[0])
    },
    Term {
        scaling: Scaling::Cache,
        ..term("level_3_bytes", 0.02, |stage| stage.traffic.read[1] + stage.traffic.written[1])
    },
    Term { scaling: Scaling::Bandwidth, ..term("memory_bytes_read", 0.05, |stage| stage.traffic.read[2]) },
    Term {
        scaling: Scaling::Bandwidth,
        ..term("memory_bytes_written", 0.09, |stage| stage.traffic.written[2])
    },
    Term { scaling: Scaling::None, ..term("launches", 8000.0, |stage| stage.launches) },
    Term {
        scaling: Scaling::None,
        ..term("cold_instructions", 1.0, |stage| 20.0 + stage.instructions.code_size)
    },
];

impl StageFacts {
    /// The seconds of each of [`TERMS`], at its hand-set price.
    pub fn term_seconds(&self) -> [f64; TERMS.len()] {
        let share = self.critical_share();
        let mut seconds = TERMS.each_ref().map(|term| {
            let share = match term.scaling {
                Scaling::Cores | Scaling::Cache => share,
                Scaling::Bandwidth => share.max(share.sqrt() / 2.0),
                Scaling::None => 1.0,
            };
            (term.count)(self) * share * term.nanoseconds * 1e-9
        });
        // The more a stage computes, the more of its traffic is hidden; at most, two thirds.
        let overlaps = |term: &Term| matches!(term.scaling, Scaling::Cache | Scaling::Bandwidth);
        let traffic: f64 =
            TERMS.iter().zip(seconds).filter(|(term, _)| overlaps(term)).map(|(_, seconds)| seconds).sum();
        let exposed = (1.0 + 2.0 * traffic / seconds.iter().sum::<f64>()) / 3.0;
        TERMS
            .iter()
            .zip(&mut seconds)
            .filter(|(term, _)| overlaps(term))
            .for_each(|(_, seconds)| *seconds *= exposed);
        seconds
    }
}

fn vector_ops(stage: &StageFacts, kind: OpKind) -> f64 {
    stage.instructions.vector_ops[kind as usize]
}

/// In units of one simple operation.
fn scalar_ops(stage: &StageFacts) -> f64 {
    let weights = [
        (OpKind::Simple, 1.0),
        (OpKind::Multiply, 1.5),
        (OpKind::Float, 1.5),
        (OpKind::Convert, 1.0),
        (OpKind::Divide, 8.0),
        (OpKind::Math, 40.0),
    ];
    weights.iter().map(|&(kind, weight)| stage.instructions.scalar_ops[kind as usize] * weight).sum()
}

/// Instructions that touch a value which has no register.
fn spills(stage: &StageFacts) -> f64 {
    let homeless = (1.0 - stage.machine.registers / stage.instructions.live_vectors.max(1.0)).max(0.0);
    homeless * stage.instructions.total()
}

/// Loads whose address has no register. About ten are free.
fn address_reloads(stage: &StageFacts) -> f64 {
    (1.0 - 10.0 / stage.instructions.streams.max(10.0)) * stage.instructions.loads.total()
}

/// Each entry works out its bounds and its addresses, the more so the longer the body.
fn loop_entries(stage: &StageFacts) -> f64 {
    (stage.loop_entries + stage.realizations * 0.5)
        * (1.0 + (stage.instructions.code_size / stage.copies).sqrt() / 4.0)
}

/// Instructions of a block too long for the cache of decoded instructions.
fn uncached_instructions(stage: &StageFacts) -> f64 {
    stage.instructions.total() * (stage.instructions.code_size / 2000.0).powi(2).min(1.0)
}
