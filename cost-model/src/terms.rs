//! The parts that the time of a stage is the sum of, each a count with a price.
//!
//! Weights find their terms by name, so one with another unit or price needs a new name.

use loopwright_core::policy::{CACHE_LINE, OpKind};
use loopwright_core::target::Probe;

use crate::facts::StageFacts;

pub struct Term {
    pub name: &'static str,
    /// What it counts.
    pub meaning: &'static str,
    /// Of one, before the network corrects it: so many times what a probe takes.
    pub price: (f64, Probe),
    count: fn(&StageFacts) -> f64,
    scaling: Scaling,
}

/// The runs that are taken to share the work on constant inputs.
const RUNS_PER_BINDING: f64 = 1000.0;

/// How much of a term the busiest thread bears.
enum Scaling {
    Cores,
    /// As `Cores`, but they contend as the probes say, and it proceeds while they compute.
    Cache,
    /// As `Cache`, and many cores use up the bandwidth even if the few that were probed did not.
    Bandwidth,
    None,
}

const fn term(
    name: &'static str,
    meaning: &'static str,
    price: (f64, Probe),
    count: fn(&StageFacts) -> f64,
) -> Term {
    Term { name, meaning, price, count, scaling: Scaling::Cores }
}

pub const TERMS: &[Term] = &[
    term(
        "simple_ops",
        "Vector additions of integers, shifts, comparisons and selects",
        (2.2, Probe::Simple),
        |stage| vector_ops(stage, OpKind::Simple),
    ),
    term("multiplies", "Vector products of integers", (1.5, Probe::Multiply), |stage| {
        vector_ops(stage, OpKind::Multiply)
    }),
    term("float_ops", "Vector sums and products of floats, or both fused", (1.6, Probe::Float), |stage| {
        vector_ops(stage, OpKind::Float)
    }),
    term("divisions", "Vector divisions and square roots", (3.2, Probe::Divide), |stage| {
        vector_ops(stage, OpKind::Divide)
    }),
    term("math_functions", "Vector exponentials, logarithms and their like", (39.0, Probe::Float), |stage| {
        vector_ops(stage, OpKind::Math)
    }),
    term("conversions", "Vector casts", (1.9, Probe::Float), |stage| vector_ops(stage, OpKind::Convert)),
    term("scalar_ops", "Scalar operations, in units of a simple one", (1.4, Probe::Scalar), scalar_ops),
    term(
        "horizontal_reductions",
        "Reductions across the lanes of a vector",
        (2.0, Probe::FloatLatency),
        |stage| stage.instructions.horizontal_reductions,
    ),
    term("transposing_shuffles", "Shuffles that turn a block on its side", (4.5, Probe::Simple), |stage| {
        stage.instructions.transposing_shuffles
    }),
    term("scalar_loads", "Loads of one element", (1.4, Probe::Scalar), |stage| {
        stage.operations.loads.scalar * (1.0 - stage.instructions.joined_share)
    }),
    term("dense_loads", "Loads of adjacent elements", (1.5, Probe::Load), |stage| {
        stage.operations.loads.dense
    }),
    term("strided_loads", "The dense vectors behind loads at a small stride", (2.3, Probe::Load), |stage| {
        stage.operations.loads.strided
    }),
    term(
        "skipped_phases",
        "The share of those that the block has no use for, and so cannot share",
        (1.5, Probe::Load),
        |stage| stage.instructions.skipped_phases,
    ),
    term(
        "crossing_shuffles",
        "Strided loads and stores whose narrow lanes cross the halves of an AVX2 register",
        (2.0, Probe::Load),
        |stage| stage.instructions.crossing_shuffles,
    ),
    term(
        "stretched_loads",
        "Loads in which neighbouring lanes share an element",
        (3.8, Probe::Load),
        |stage| stage.operations.loads.stretched,
    ),
    term("gathered_lanes", "Lanes that are loaded one by one", (1.0, Probe::Gather), |stage| {
        (stage.operations.loads.lanes - stage.instructions.shared_lanes).max(0.0)
    }),
    term(
        "windows",
        "Gathers of lanes so close that dense loads and a permute bring them",
        (5.0, Probe::Load),
        |stage| stage.instructions.windows,
    ),
    term("shifted_loads", "Dense loads that straddle cache lines", (0.42, Probe::Load), |stage| {
        stage.instructions.shifted_loads
    }),
    term(
        "unforwarded_loads",
        "Those of them that wait for the stores just before",
        (0.81, Probe::FloatLatency),
        |stage| stage.instructions.unforwarded_loads,
    ),
    term("looked_up_lanes", "Gathered lanes whose places are computed", (0.17, Probe::Gather), |stage| {
        stage.instructions.looked_up_lanes
    }),
    term("narrow_lanes", "Gathered lanes of one or two bytes", (1.2, Probe::Scalar), |stage| {
        stage.instructions.narrow_lanes
    }),
    term(
        "looped_lanes",
        "Lanes that a loop loads or stores through the stack",
        (6.9, Probe::Scalar),
        |stage| stage.instructions.looped_lanes,
    ),
    term("mirrored_lanes", "Lanes at a border that is mirrored or repeated", (3.5, Probe::Scalar), |stage| {
        stage.instructions.mirrored_lanes
    }),
    term("clamped_loads", "Loads that are clamped along the vector", (0.35, Probe::Scalar), |stage| {
        stage.instructions.clamped_loads
    }),
    term("border_lanes", "Their lanes at a border", (0.87, Probe::Gather), |stage| {
        stage.instructions.border_lanes
    }),
    term("scalar_stores", "Stores of one element", (3.5, Probe::Scalar), |stage| {
        stage.operations.stores.scalar
    }),
    term("dense_stores", "Stores of adjacent elements", (1.9, Probe::Store), |stage| {
        stage.operations.stores.dense
    }),
    term(
        "strided_stores",
        "The dense vectors behind stores at a small stride",
        (1.6, Probe::Store),
        |stage| stage.operations.stores.strided + stage.operations.stores.stretched,
    ),
    term("scattered_lanes", "Lanes that are stored one by one", (9.2, Probe::Scalar), |stage| {
        stage.operations.stores.lanes
    }),
    term(
        "stalls",
        "Cycles in which each step of a reduction waits for the last",
        (0.27, Probe::FloatLatency),
        |stage| stage.instructions.stalls,
    ),
    term(
        "idle_multipliers",
        "Further cycles that a register tile of too few sums leaves unused",
        (0.44, Probe::FloatLatency),
        |stage| stage.instructions.idle_multipliers,
    ),
    term("spills", "Operations on values that have no register", (3.2, Probe::Store), spills),
    term("address_reloads", "Loads whose address has no register", (1.4, Probe::Scalar), address_reloads),
    term("guards", "Tests of unrolled copies", (1.7, Probe::Scalar), |stage| {
        if stage.has_guarded_copies { stage.blocks * stage.copies } else { 0.0 }
    }),
    term("iterations", "Passes through a block, or through an inline loop", (2.9, Probe::Scalar), |stage| {
        stage.blocks + stage.operations.scalar[OpKind::Trip as usize]
    }),
    term(
        "loop_entries",
        "Starts of the innermost loop, weighted by its length",
        (17.0, Probe::Scalar),
        loop_entries,
    ),
    term("realizations", "Times that the Func is computed", (12.0, Probe::Scalar), |stage| {
        stage.realizations
    }),
    term("row_addresses", "Addresses that those starts work out", (1.7, Probe::Scalar), |stage| {
        stage.loop_entries * stage.instructions.streams
    }),
    term("partial_vectors", "Blocks that run under a mask", (23.0, Probe::Scalar), |stage| {
        stage.partial_vectors
    }),
    term("heap_allocations", "Allocations from the heap", (460.0, Probe::Scalar), |stage| {
        stage.heap_allocations
    }),
    term("mapped_bytes", "Bytes that are mapped and faulted in afresh", (0.82, Probe::PageFault), |stage| {
        stage.mapped_bytes
    }),
    term("tasks", "Iterations of its parallel loops", (0.32, Probe::Launch), |stage| {
        stage.launches * stage.tasks
    }),
    term(
        "uncached_instructions",
        "Operations of a block too long for the cache of decoded instructions",
        (0.92, Probe::Scalar),
        uncached_instructions,
    ),
    term(
        "segments",
        "Runs of contiguous bytes, at each of which a prefetcher starts anew",
        (460.0, Probe::Level3),
        |stage| stage.traffic.segments,
    ),
    term(
        "contended_stores",
        "Updates of a cache line that another thread updates too",
        (400.0, Probe::Level3),
        contended_stores,
    ),
    term(
        "torn_bytes",
        "Bytes of non-temporal stores that leave lines unfinished",
        (4.0, Probe::Memory),
        |stage| stage.traffic.torn,
    ),
    term("imported_bytes", "Bytes from inputs and from other loop nests", (0.38, Probe::Level3), |stage| {
        stage.traffic.imported
    }),
    term("exported_bytes", "Bytes for outputs and for other loop nests", (0.38, Probe::Level3), |stage| {
        stage.traffic.exported
    }),
    Term {
        scaling: Scaling::Cache,
        ..term("level_2_bytes", "Bytes that miss level 1", (1.0, Probe::Level2), |stage| {
            stage.traffic.read[0] + stage.traffic.written[0]
        })
    },
    Term {
        scaling: Scaling::Cache,
        ..term("level_3_bytes", "Bytes that miss level 2", (1.5, Probe::Level3), |stage| {
            stage.traffic.read[1] + stage.traffic.written[1]
        })
    },
    Term {
        scaling: Scaling::Bandwidth,
        ..term("memory_bytes_read", "Bytes read that miss level 3", (0.85, Probe::Memory), |stage| {
            stage.traffic.read[2]
        })
    },
    Term {
        scaling: Scaling::Bandwidth,
        ..term("memory_bytes_written", "Bytes written that miss level 3", (1.5, Probe::Memory), |stage| {
            stage.traffic.written[2]
        })
    },
    Term {
        scaling: Scaling::None,
        ..term("launches", "Starts of its parallel loops", (8.0, Probe::Launch), |stage| stage.launches)
    },
    Term {
        scaling: Scaling::None,
        ..term(
            "cold_instructions",
            "Instructions that are fetched for the first time",
            (12.0, Probe::Scalar),
            |stage| 20.0 + stage.instructions.code_size,
        )
    },
];

impl StageFacts {
    /// The seconds of each of [`TERMS`], at its price on the machine.
    pub fn term_seconds(&self) -> [f64; TERMS.len()] {
        let (share, runs) = (self.critical_share(), if self.is_kept { RUNS_PER_BINDING } else { 1.0 });
        let mut seconds: [f64; TERMS.len()] = std::array::from_fn(|index| {
            let (term @ Term { price: (multiple, probe), .. }, probes) =
                (&TERMS[index], &self.machine.probes);
            let contended = || share * probes.contention(*probe, 1.0 / share);
            let share = match term.scaling {
                Scaling::Cores => share,
                Scaling::Cache => contended(),
                Scaling::Bandwidth => contended().max(share.sqrt() / 2.0),
                Scaling::None => 1.0,
            };
            (term.count)(self) * share * multiple * probes.nanoseconds[*probe] * 1e-9 / runs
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
    stage.operations.vector[kind as usize] * (1.0 - stage.instructions.joined_share)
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
    let all: f64 =
        weights.iter().map(|&(kind, weight)| stage.operations.scalar[kind as usize] * weight).sum();
    all * (1.0 - stage.instructions.joined_share)
}

/// Instructions that touch a value which has no register.
fn spills(stage: &StageFacts) -> f64 {
    let homeless = (1.0 - stage.machine.registers / stage.instructions.live_vectors.max(1.0)).max(0.0);
    homeless * stage.operations.total()
}

/// Loads whose address has no register. About ten are free.
fn address_reloads(stage: &StageFacts) -> f64 {
    let loads = stage.operations.loads.total() * (1.0 - stage.instructions.joined_share);
    (1.0 - 10.0 / stage.instructions.streams.max(10.0)) * loads
}

/// Tasks that share a line pass it to and fro with each step of a reduction.
fn contended_stores(stage: &StageFacts) -> f64 {
    let shared = (1.0 - stage.traffic.own_run / CACHE_LINE as f64).max(0.0);
    if stage.reduction_trips > 1.0 { shared * stage.operations.stores.total() } else { 0.0 }
}

/// Each entry works out its bounds and its addresses, the more so the longer the body.
fn loop_entries(stage: &StageFacts) -> f64 {
    (stage.loop_entries + stage.realizations * 0.5)
        * (1.0 + (stage.instructions.code_size / stage.copies).sqrt() / 4.0)
}

/// Instructions of a block too long for the cache of decoded instructions.
fn uncached_instructions(stage: &StageFacts) -> f64 {
    stage.operations.total() * (stage.instructions.code_size / 2000.0).powi(2).min(1.0)
}
