//! Counts the instructions that a stage executes, by kind.

use loopwright_core::ir::LoopKind;
use loopwright_core::lower::LEAST_TRANSPOSED;
use loopwright_core::space::{Access, Certainty, HIDDEN, Mask, OP_KINDS, OpKind, bit};

use super::View;

/// Strides up to this are done by dense accesses and shuffles.
const MOST_STRIDE: f64 = 8.0;

/// The instructions that a core looks ahead, over which short dependency chains overlap.
const WINDOW: f64 = 200.0;

/// Vector instructions are counted in native vectors.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Instructions {
    /// By [`OpKind`].
    pub vector_ops: [f64; OP_KINDS],
    pub scalar_ops: [f64; OP_KINDS],
    pub loads: Accesses,
    pub stores: Accesses,
    /// Dense loads of a stencil along the vector, which straddle cache lines.
    pub shifted_loads: f64,
    /// Lanes that are loaded at coordinates which depend on data.
    pub looked_up_lanes: f64,
    /// Lanes of one or two bytes that are loaded one by one, for which there is no instruction.
    pub narrow_lanes: f64,
    /// Vector loads at coordinates that are clamped along the vector.
    pub clamped_loads: f64,
    /// The lanes of those that touch a border,
    pub border_lanes: f64,
    /// and of those where the border is mirrored or repeated.
    pub mirrored_lanes: f64,
    /// Shuffles that turn a block of vectors on its side.
    pub transposing_shuffles: f64,
    /// Reductions across the lanes of a vector.
    pub horizontal_reductions: f64,
    /// Cycles in which nothing can start, because each step of a reduction waits for the last.
    pub stalls: f64,
    /// Vectors that are wanted in registers at once.
    pub live_vectors: f64,
    /// The rows of buffers that one block touches, each of which wants a register for its address.
    pub streams: f64,
    /// Of a lane of the widest vector that is computed, and of the narrowest that is loaded.
    pub widest_bytes: f64,
    pub narrowest_bytes: f64,
    /// The instructions of one block.
    pub code_size: f64,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Accesses {
    pub scalar: f64,
    pub dense: f64,
    /// The dense vectors behind accesses at a small stride.
    pub strided: f64,
    /// Vectors in which neighbouring lanes share an element, as in upsampling.
    pub stretched: f64,
    /// Lanes that are gathered or scattered one by one.
    pub lanes: f64,
}

impl Accesses {
    pub fn total(&self) -> f64 {
        self.scalar + self.dense + self.strided + self.stretched + self.lanes
    }
}

impl Instructions {
    pub fn total(&self) -> f64 {
        self.vector_ops.iter().chain(&self.scalar_ops).sum::<f64>() + self.loads.total() + self.stores.total()
    }
}

impl View<'_> {
    pub(super) fn instructions(&self, copies: f64) -> Instructions {
        let mut counts = Instructions::default();
        for work in &self.body.work {
            let (times, is_vector) =
                (self.evaluations(work.varies, work.picked), self.is_vector(work.varies));
            for (kind, by_width) in work.ops.iter().enumerate() {
                for (width, &count) in by_width.iter().enumerate().filter(|(_, count)| **count > 0.0) {
                    match is_vector {
                        true => counts.vector_ops[kind] += times * count * self.vectors(1 << width),
                        false => counts.scalar_ops[kind] += times * count,
                    }
                }
            }
        }
        for read in &self.body.reads {
            self.load(read, &mut counts);
        }
        let store = &self.stage.store;
        let times = self.evaluations(self.own_varies(store), 0) * store.count;
        if let Some(rows) = self.transposed_rows() {
            counts.stores.dense = times * self.vectors(store.bytes).max(self.lanes() / rows);
            counts.transposing_shuffles = times * self.vectors(store.bytes) * rows.log2();
        } else {
            self.access(store, times, copies > 1.0, &mut counts.stores);
        }
        if self.loops.vector().is_some_and(|vector| !self.stage.is_pure(vector.var)) {
            counts.horizontal_reductions = self.entries(self.block_end);
        }
        counts.code_size = copies * self.body.size * self.vectors(self.widest_bytes());
        counts.widest_bytes = self.widest_bytes() as f64;
        counts.narrowest_bytes =
            self.body.reads.iter().map(|read| read.bytes).fold(store.bytes, usize::min) as f64;
        counts.live_vectors = self.live_vectors();
        counts.streams = self.streams(copies);
        counts.stalls = self.stalls(&counts);
        counts
    }

    /// How many vectors at a time the compiler transposes in registers, if it does that to store them.
    fn transposed_rows(&self) -> Option<f64> {
        let (store, (innermost, _)) = (&self.stage.store, self.nest.layout(self.func));
        let across = store.indices.get(innermost)?.shifted_variable()?;
        let rows = f64::from(self.loops.phases(across)?.trailing_zeros()).exp2().min(self.lanes());
        let scatters = self.stride(store).is_none_or(|stride| stride > MOST_STRIDE);
        let reads_itself = self.body.reads.iter().any(|read| read.buffer == self.func);
        (scatters && !reads_itself && rows >= LEAST_TRANSPOSED.into()).then_some(rows)
    }

    fn is_vector(&self, varies: Mask) -> bool {
        self.loops.vector().is_some_and(|vector| varies & bit(vector.var) != 0)
    }

    /// The native vectors that one vector of `bytes`-wide lanes takes.
    fn vectors(&self, bytes: usize) -> f64 {
        (self.lanes() * bytes as f64 / self.machine.vector_bytes).ceil()
    }

    /// Whether the element being updated can stay in a register through the innermost loop. In Halide,
    /// where the schedule may go, that needs copies whose addresses are known to differ.
    pub(super) fn accumulates_in_registers(&self) -> bool {
        let along = self.loops.vector().map(|vector| vector.var);
        let is_one_row = self.loops.list[..self.block_end]
            .iter()
            .all(|each| Some(each.var) == along || !self.stage.is_pure(each.var));
        is_one_row || (self.is_on_stack() && !self.graph.funcs[self.func].is_output)
    }

    /// What an access to the Func itself must be repeated for.
    fn own_varies(&self, access: &Access) -> Mask {
        let outside_block =
            self.loops.list[self.block_end..].iter().fold(0, |mask, each| mask | bit(each.var));
        let in_block = self.loops.list[..self.block_end].iter().fold(0, |mask, each| mask | bit(each.var));
        access.varies() | if self.accumulates_in_registers() { 0 } else { outside_block & !in_block }
    }

    fn load(&self, read: &Access, counts: &mut Instructions) {
        let varies = if read.buffer == self.func { self.own_varies(read) } else { read.varies() };
        let times = self.evaluations(varies, read.picked) * read.count * self.distinct_share(read);
        let before = counts.loads.clone();
        self.access(read, times, true, &mut counts.loads);
        let Some(vector) = self.loops.vector() else { return };
        let along = || read.indices.iter().filter(|index| index.coefficient(vector.var) != 0.0);
        if along().any(|index| index.spread() > 0.0) {
            counts.shifted_loads += counts.loads.dense - before.dense;
        }
        let lanes = counts.loads.lanes - before.lanes;
        if read.indices.iter().any(|index| index.irregular & bit(vector.var) != 0) {
            counts.looked_up_lanes += lanes;
        }
        if read.bytes < 4 {
            counts.narrow_lanes += lanes;
        }
        if let Some(clamped) = along().find(|index| index.is_clamped()) {
            let row = f64::from(self.frames[0].region[vector.var].extent());
            let lanes = times * self.lanes() * (2.0 * f64::from(self.loops.block(vector.var)) / row).min(1.0);
            counts.clamped_loads += times;
            counts.border_lanes += lanes;
            counts.mirrored_lanes += if clamped.wraps { lanes } else { 0.0 };
        }
    }

    /// The share of a stencil's loads that are left once unrolled rows have shared theirs.
    fn distinct_share(&self, read: &Access) -> f64 {
        let rows = self
            .each()
            .take(self.block_end)
            .filter(|(each, _)| each.kind == LoopKind::Unrolled && each.step == 1);
        let shares = rows
            .filter(|(each, _)| read.varies() & HIDDEN == 0 && !self.is_vector(bit(each.var)))
            .map(|(each, copies)| {
                let index = read.indices.iter().find(|index| index.shifted_variable() == Some(each.var));
                let taps = index.map_or(1.0, |index| (index.spread() + 1.0).min(read.count));
                (taps + copies - 1.0) / (taps * copies)
            });
        shares.product()
    }

    /// Adds `times` accesses to the kind that their stride in memory makes them.
    fn access(&self, access: &Access, times: f64, can_shuffle: bool, counts: &mut Accesses) {
        let vectors = times * self.vectors(access.bytes);
        match self.stride(access) {
            Some(0.0) => counts.scalar += times,
            Some(1.0) => counts.dense += vectors,
            Some(stride) if stride < 1.0 => counts.stretched += vectors,
            Some(stride) if stride <= MOST_STRIDE && can_shuffle => counts.strided += vectors * stride,
            _ => counts.lanes += times * self.lanes(),
        }
    }

    /// The elements between neighbouring lanes, if that is a constant.
    fn stride(&self, access: &Access) -> Option<f64> {
        let Some(vector) = self.loops.vector() else { return Some(0.0) };
        let (innermost, _) = self.nest.layout(access.buffer);
        let region = &self.graph.buffers[access.buffer].region;
        let others = (0..access.indices.len()).filter(|&dim| dim != innermost);
        let (mut stride, mut pitch) = (0.0, 1.0);
        for dim in (innermost..access.indices.len()).take(1).chain(others) {
            let index = &access.indices[dim];
            let erratic = index.irregular | if vector.step == 1 { index.periodic } else { 0 };
            let slope = index.coefficient(vector.var).abs();
            if erratic & bit(vector.var) != 0 || (slope != 0.0 && pitch > MOST_STRIDE) {
                return None;
            }
            stride += slope * pitch * f64::from(vector.step);
            // The compiler knows a pitch only in its own buffers, and where the extents inside are fixed.
            let span = region
                .get(dim)
                .filter(|span| span.certainty == Certainty::Exact && self.is_scratch(access.buffer));
            pitch *= span.map_or(2.0 * MOST_STRIDE, |span| span.extent().into());
        }
        Some(stride)
    }

    /// Independent results in flight in one block.
    fn results(&self) -> f64 {
        let copies = self
            .each()
            .take(self.block_end)
            .filter(|(each, _)| each.kind == LoopKind::Unrolled && self.stage.is_pure(each.var));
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
            .fold(self.stage.store.bytes, |bytes, width| bytes.max(1 << width))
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
            let (innermost, _) = self.nest.layout(read.buffer);
            let outer = read.indices.iter().enumerate().filter(|(dim, _)| *dim != innermost);
            outer
                .map(|(_, index)| f64::from(index.over(block).extent()))
                .product::<f64>()
                .min(read.count * copies)
        };
        self.body
            .reads
            .iter()
            .filter(|read| read.buffer != self.func && read.varies() & HIDDEN == 0)
            .map(rows)
            .sum()
    }

    fn stalls(&self, counts: &Instructions) -> f64 {
        let per_cycle = 2.0;
        // The loops of inlined reductions, and then the stage's own.
        let trips = counts.scalar_ops[OpKind::Trip as usize];
        let mut stalls = 0.0;
        if trips > 0.0 {
            let each = counts.total() / trips;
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
            let through_memory = is_scan || !self.accumulates_in_registers();
            let latency = if self.is_float() { 4.0 } else { 1.0 } + if through_memory { 5.0 } else { 0.0 };
            let each = counts.total() / steps;
            stalls += steps
                * (latency - each / per_cycle).max(0.0)
                * (self.trips[position] * each / WINDOW).min(1.0);
        }
        stalls
    }
}
