//! The arithmetic of a stage, and what else bears on how fast its instructions run.

use loopwright_core::policy::{OP_KINDS, OpKind, Operations, native_vectors};
use loopwright_core::space::{Access, HIDDEN, Layout, Mask, bit};

use super::View;

/// The instructions that a core looks ahead, over which short dependency chains overlap.
const WINDOW: f64 = 200.0;
/// The operations that find the phase of a variable which is neither vectorized nor unrolled.
const PHASE_TEST: f64 = 3.0;

/// What [`Operations`] do not tell.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instructions {
    /// Dense loads of a stencil along the vector, which straddle cache lines.
    pub shifted_loads: f64,
    /// Those of them that straddle two stores which have not yet reached the cache, and must wait for both.
    pub unforwarded_loads: f64,
    /// The dense vectors behind strided accesses whose narrow lanes must cross between the halves of a register.
    pub crossing_shuffles: f64,
    /// The dense vectors behind strided loads, times the share of their elements that the block has no use for.
    pub skipped_phases: f64,
    /// Whether interleaved channels are computed in the order of memory.
    pub is_woven: bool,
    /// Lanes that are loaded at coordinates which depend on data.
    pub looked_up_lanes: f64,
    /// Lanes that a loop loads or stores, one at a time and through the stack.
    pub looped_lanes: f64,
    /// Gathered lanes that come with a neighbour's load, or out of a window.
    pub shared_lanes: f64,
    /// Registers that are gathered by two dense loads and a permute.
    pub windows: f64,
    /// The share of the steps of a sum of narrow products that are taken together with the one before.
    pub joined_share: f64,
    /// Lanes of one or two bytes that are loaded one by one, for which there is no instruction.
    pub narrow_lanes: f64,
    /// Vector loads at coordinates that are clamped along the vector.
    pub clamped_loads: f64,
    /// The lanes of those that touch a border,
    pub border_lanes: f64,
    /// and of those where the border is mirrored or repeated.
    pub mirrored_lanes: f64,
    /// Shuffles that turn a block of vectors on its side, or set the steps of a dot product side by side.
    pub transposing_shuffles: f64,
    /// Reductions across the lanes of a vector.
    pub horizontal_reductions: f64,
    /// Cycles in which nothing can start, because each step of a reduction waits for the last.
    pub stalls: f64,
    /// Further cycles in which a register tile has too few sums to keep the multipliers busy.
    pub idle_multipliers: f64,
    /// Vectors that are wanted in registers at once.
    pub live_vectors: f64,
    /// The rows of buffers that one block touches, each of which wants a register for its address.
    pub streams: f64,
    /// Of a lane of the widest vector that is computed, and of the narrowest that is loaded.
    pub widest_bytes: f64,
    pub narrowest_bytes: f64,
    /// The accesses of single lanes in the stage's code, with its borders and its tail.
    pub written_lanes: f64,
    /// The instructions of one block.
    pub code_size: f64,
}

impl View<'_> {
    pub(super) fn instructions(&self, copies: f64) -> (Operations, Instructions) {
        let (mut operations, mut counts, store) =
            (Operations::default(), Instructions::default(), &self.stage.store);
        let mut borders = None;
        for work in &self.body.work {
            let share =
                if work.is_at_borders { *borders.get_or_insert_with(|| self.border_share()) } else { 1.0 };
            let share = share * self.unshared(|var| work.taps.get(var).map_or(0.0, |&taps| taps.into()));
            let (times, is_vector) =
                (self.evaluations(work.varies, work.picked) * share, self.is_vector(work.varies));
            for (kind, by_width) in work.ops.iter().enumerate() {
                for (width, &count) in by_width.iter().enumerate().filter(|(_, count)| **count > 0.0) {
                    match is_vector {
                        true => operations.vector[kind] += times * count * self.vectors(1 << width),
                        false => operations.scalar[kind] += times * count,
                    }
                }
            }
        }
        let in_block = self.loops.list[..self.block_end].iter().fold(0, |mask, each| mask | bit(each.var));
        if let tested @ 1.. = self.body.picked() & !in_block {
            operations.scalar[OpKind::Simple as usize] += PHASE_TEST * self.evaluations(tested, 0);
        }
        self.add_accesses(&mut operations, &mut counts);
        if self.loops.vector().is_some_and(|vector| !self.stage.is_pure(vector.var)) {
            counts.horizontal_reductions = self.entries(self.block_end);
        }
        if let Some((_, steps)) = self.unrolled().next().filter(|_| self.has_dot_products()) {
            let whole = (steps / f64::from(self.stage.steps_at_once)).floor();
            let rest = steps - whole * f64::from(self.stage.steps_at_once);
            counts.joined_share = 1.0 - (whole + (rest / 2.0).ceil()) / steps;
            counts.transposing_shuffles += operations.loads.dense * counts.joined_share;
        }
        counts.code_size = copies * self.body.size * self.vectors(self.widest_bytes());
        counts.written_lanes = self.written_lanes();
        counts.widest_bytes = self.widest_bytes() as f64;
        counts.narrowest_bytes =
            self.body.reads.iter().map(|read| read.bytes).fold(store.bytes, usize::min) as f64;
        counts.live_vectors = self.live_vectors();
        counts.streams = self.streams(copies);
        counts.stalls = self.stalls(&operations);
        counts.idle_multipliers = self.idle_multipliers(&operations, counts.stalls);
        (operations, counts)
    }

    pub(super) fn has_dot_products(&self) -> bool {
        let takes_steps = self.unrolled().next().is_some_and(|(each, _)| !self.stage.is_pure(each.var));
        self.stage.steps_at_once > 1 && takes_steps
    }

    pub(super) fn is_vector(&self, varies: Mask) -> bool {
        self.loops.vector().is_some_and(|vector| varies & bit(vector.var) != 0)
    }

    /// The native vectors that one vector of `bytes`-wide lanes takes.
    pub(super) fn vectors(&self, bytes: usize) -> f64 {
        native_vectors(&self.graph.target, self.lanes() as usize, bytes)
    }

    /// Independent results in flight in one block.
    pub(super) fn results(&self) -> f64 {
        let copies = self.unrolled().filter(|(each, _)| self.stage.is_pure(each.var));
        copies.map(|(_, trips)| trips).product::<f64>()
            * self.vectors(self.stage.store.bytes)
            * self.stage.store.count
    }

    /// Of a lane of the widest vector that is computed.
    fn widest_bytes(&self) -> usize {
        let width =
            |ops: &[[f64; 4]; OP_KINDS]| (0..4).rfind(|&width| ops.iter().any(|kind| kind[width] > 0.0));
        let vector_work = self.body.work.iter().filter(|work| self.is_vector(work.varies));
        vector_work
            .filter_map(|work| width(&work.ops))
            .map(|width| 1 << width)
            .chain(
                self.body
                    .reads
                    .iter()
                    .filter(|read| self.is_vector(read.varies()))
                    .map(|read| read.cast_bytes),
            )
            .fold(self.stage.store.bytes, usize::max)
    }

    fn live_vectors(&self) -> f64 {
        let temporaries = self.vectors(self.widest_bytes()) * (self.body.call_count() as f64).sqrt();
        match self.innermost_loop() {
            Some((_, each)) if !self.stage.is_pure(each.var) => {
                let row = self
                    .loops
                    .vector()
                    .map_or(1.0, |vector| f64::from(self.loops.block(vector.var)) / self.lanes());
                self.results() + temporaries.max(row + 2.0)
            }
            _ => temporaries,
        }
    }

    fn streams(&self, copies: f64) -> f64 {
        let block = &self.frames[self.frames.len() - 1 - self.block_end].region;
        let rows = |read: &Access| {
            let Layout { innermost, strides, .. } = self.nest.layout(read.buffer);
            let is_near = |dim: usize| dim == innermost || strides.get(dim).is_some_and(Option::is_some);
            let outer = read.indices.iter().enumerate().filter(|(dim, _)| !is_near(*dim));
            outer
                .map(|(_, index)| f64::from(index.over(block).extent()))
                .product::<f64>()
                .min(read.count * copies)
        };
        self.body
            .reads
            .iter()
            .filter(|read| read.buffer != self.id.func && read.varies() & HIDDEN == 0)
            .map(rows)
            .sum()
    }

    /// Two units that take four cycles each need eight sums in flight. Loads fill no gap in those units, though they
    /// hide it from `stalls`. One sum that has no register holds up each step while it goes through the stack.
    fn idle_multipliers(&self, operations: &Operations, stalls: f64) -> f64 {
        let spills = self.live_vectors() > self.machine.registers;
        let is_tile =
            self.is_float() && self.lanes() > 1.0 && (spills || self.accumulates_in_registers(false));
        let Some((position, _)) =
            self.innermost_loop().filter(|(_, each)| is_tile && !self.stage.is_pure(each.var))
        else {
            return 0.0;
        };
        let steps = self.entries(self.block_end);
        let latency = if spills { 13.0 } else { 4.0 };
        let idle = latency * steps - operations.vector.iter().sum::<f64>() / 2.0;
        (idle * (self.census.trips[position] * operations.total() / steps / WINDOW).min(1.0) - stalls)
            .max(0.0)
    }

    fn stalls(&self, operations: &Operations) -> f64 {
        let per_cycle = 2.0;
        // The loops of inlined reductions, and then the stage's own.
        let trips = operations.scalar[OpKind::Trip as usize];
        let mut stalls = 0.0;
        if trips > 0.0 {
            let each = operations.total() / trips;
            let chain = self
                .body
                .reads
                .iter()
                .filter(|read| read.varies() & HIDDEN != 0)
                .map(|read| read.count)
                .fold(1.0, f64::max);
            stalls += trips * (4.0 - each / per_cycle).max(0.0) * (chain * each / WINDOW).min(1.0);
        }
        if let Some((position, each)) =
            self.innermost_loop().filter(|(_, each)| !self.stage.is_pure(each.var))
        {
            let (steps, store) = (self.entries(self.block_end), &self.stage.store);
            let is_scan = store.indices.iter().any(|index| index.coefficient(each.var) != 0.0);
            let through_memory = is_scan || !self.accumulates_in_registers(false);
            let latency = if self.is_float() { 4.0 } else { 1.0 } + if through_memory { 5.0 } else { 0.0 };
            let each = operations.total() / steps;
            stalls += steps
                * (latency - each / per_cycle).max(0.0)
                * (self.census.trips[position] * each / WINDOW).min(1.0);
        }
        stalls
    }
}
