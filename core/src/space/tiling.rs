//! The shapes of a stage's loops that are worth trying.
//!
//! From the inside out: a block of vectorized and unrolled loops, the loops over one tile, and the
//! loops over the tiles, which may be parallel. Reduction loops go at one of three depths.

use itertools::{Itertools, iproduct};
use smallvec::{SmallVec, smallvec};

use super::body::{Access, Body, SHORT};
use super::choice::{Loop, Loops};
use super::graph::Stage;
use super::region::{Span, bit, points};
use crate::ir::LoopKind;
use crate::target::Target;

/// A tile size that leaves the variable unsplit.
const WHOLE: u32 = u32::MAX;

/// Work, in operations on points, below which waking other threads does not pay.
const LEAST_PARALLEL_WORK: f64 = 2e5;

/// The side of the largest block to transpose, whose rows take a register each.
const MOST_TRANSPOSED: usize = 16;

/// What the reduction loops are around.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Around {
    Block,
    Row,
    Tile,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tiling {
    /// The variable and the lanes.
    pub vector: Option<(usize, u32)>,
    /// By dimension: the copies in a block. Along the vector variable each is a whole vector.
    unroll: SmallVec<[u32; 6]>,
    /// By dimension: the points in a tile.
    tile: SmallVec<[u32; 6]>,
    reduction: Around,
    unroll_reduction: bool,
    parallel: bool,
}

/// A stage, with what it is to compute at a time.
pub struct Tiler<'a> {
    pub target: &'a Target,
    pub stage: &'a Stage,
    pub body: &'a Body,
    /// What the variables range over.
    pub ranges: &'a [Span],
    pub is_root: bool,
}

impl Tiler<'_> {
    fn extent(&self, var: usize) -> u32 {
        self.ranges[var].extent()
    }

    fn dims(&self) -> usize {
        self.stage.store.indices.len()
    }

    fn pure_vars(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.dims()).filter(|&var| self.stage.is_pure(var))
    }

    fn reduction_vars(&self) -> std::ops::Range<usize> {
        self.dims()..self.stage.vars.len()
    }

    /// Whether the reduction loops keep updating one element.
    fn accumulates(&self) -> bool {
        let varies = self.stage.store.varies();
        self.stage.reduction_trips() > 1.0 && self.reduction_vars().all(|var| varies & bit(var) == 0)
    }

    /// Lanes that fill a vector of the narrowest type that is read or written, then of the widest.
    fn native_lanes(&self) -> [u32; 2] {
        let bytes = self.body.reads.iter().chain([&self.stage.store]).map(|access| access.bytes);
        let (narrowest, widest) = bytes.minmax().into_option().unwrap_or((1, 1));
        [narrowest, widest].map(|bytes| (self.target.vector_bytes() / bytes) as u32)
    }

    fn vector(&self, var: usize, lanes: u32) -> Option<(usize, u32)> {
        let extent = self.extent(var);
        (extent > 1).then(|| (var, lanes.min(extent.next_power_of_two())))
    }

    /// The variable along which to vectorize, for lack of a better idea.
    pub fn usual_vector_var(&self) -> Option<usize> {
        // A reduction reads far more than it writes, so it follows its operands.
        let is_gathered = |read: &Access, var: usize| {
            read.indices.iter().skip(1).any(|index| index.varies() & bit(var) != 0)
        };
        let operands = || {
            self.body.reads.iter().filter(|read| self.accumulates() && read.buffer != self.stage.store.buffer)
        };
        let gathers = |&var: &usize| operands().filter(|read| is_gathered(read, var)).count();
        // Lanes that each store where their own data say, as in a histogram, gain nothing.
        let scatters = self.stage.store.indices.iter().fold(0, |mask, index| mask | index.irregular);
        let vars = || self.pure_vars().filter(|&var| scatters & bit(var) == 0);
        let wide = vars().filter(|&var| self.extent(var) >= SHORT).min_by_key(gathers);
        wide.or_else(|| vars().find(|&var| self.extent(var) > 1))
    }

    /// A sound tiling with vectors along `var`, where the stage allows that.
    pub fn usual(&self, var: Option<usize>) -> Tiling {
        let lanes = self.native_lanes()[usize::from(self.accumulates())];
        let mut tiling = Tiling {
            vector: var.filter(|&var| self.stage.is_pure(var)).and_then(|var| self.vector(var, lanes)),
            unroll: smallvec![1; self.dims()],
            tile: smallvec![WHOLE; self.dims()],
            reduction: if self.accumulates() { Around::Block } else { Around::Row },
            unroll_reduction: self.stage.can_unroll_reduction() && self.stage.reduction_trips() <= 9.0,
            parallel: false,
        };
        if self.accumulates() {
            self.hide_latency(&mut tiling);
        }
        let work = points(self.ranges) * (self.body.size + 1.0);
        if self.is_root && self.target.threads > 1 && work > LEAST_PARALLEL_WORK {
            tiling = self.in_tasks(tiling, 16);
        }
        tiling
    }

    /// Makes the block the whole region if that fits in registers, or else a few vectors.
    fn hide_latency(&self, tiling: &mut Tiling) {
        let whole: SmallVec<[u32; 6]> = (0..self.dims()).map(|var| self.blocks(tiling, var)).collect();
        let copies: f64 = whole.iter().copied().map(f64::from).product();
        if copies <= self.target.vector_registers() as f64 && copies * self.body.size <= 400.0 {
            tiling.unroll = whole;
            tiling.unroll_reduction &= copies <= 4.0;
        } else if let Some((var, _)) = tiling.vector.filter(|_| !tiling.unroll_reduction) {
            tiling.unroll[var] = whole[var].min(4);
        }
    }

    fn block(&self, tiling: &Tiling, var: usize) -> u32 {
        tiling.unroll[var] * tiling.vector.filter(|vector| vector.0 == var).map_or(1, |vector| vector.1)
    }

    fn blocks(&self, tiling: &Tiling, var: usize) -> u32 {
        self.extent(var).div_ceil(self.block(tiling, var))
    }

    /// Cuts the outer dimensions into about `per_thread` tasks for each thread.
    fn in_tasks(&self, mut tiling: Tiling, per_thread: u32) -> Tiling {
        let mut wanted = per_thread * self.target.threads as u32;
        tiling.tile.fill(WHOLE);
        let is_vector = |var: usize| tiling.vector.is_some_and(|vector| vector.0 == var);
        let order = self.pure_vars().rev().sorted_by_key(|&var| (is_vector(var), self.extent(var) <= SHORT));
        for var in order {
            let blocks = self.blocks(&tiling, var);
            if wanted > 1 && blocks > 1 {
                let per_task = 1 << (blocks / wanted).max(1).ilog2();
                tiling.tile[var] = per_task * self.block(&tiling, var);
                wanted /= blocks.div_ceil(per_task).min(wanted);
            }
        }
        Tiling { parallel: true, ..tiling }
    }

    fn with_tasks_of(&self, model: &Tiling, tiling: Tiling) -> Tiling {
        if model.parallel { self.in_tasks(tiling, 16) } else { tiling }
    }

    /// The ways to compute the stage, leaving its producers aside.
    pub fn alternatives(&self) -> Vec<Tiling> {
        let usual = self.usual(self.usual_vector_var());
        let mut all =
            vec![usual.clone(), self.with_tasks_of(&usual, Tiling { vector: None, ..usual.clone() })];
        for var in self.pure_vars().filter(|&var| self.is_worth_vectorizing(var)) {
            let along = self.usual(Some(var));
            let [most, least] = self.native_lanes();
            let widths =
                [most, least, 2 * most].into_iter().filter_map(|lanes| self.vector(var, lanes)).unique();
            all.extend(widths.map(|vector| Tiling { vector: Some(vector), ..along.clone() }));
            all.extend(self.with_short_dims_unrolled(&along));
            all.extend(self.transposing(var));
            if self.stage.reduction_trips() > 1.0 {
                all.extend(self.reduction_orders(&along));
            }
        }
        if self.accumulates() && self.stage.is_order_free && self.stage.store.count == 1.0 {
            let plain = Tiling { unroll_reduction: false, ..self.usual(None) };
            all.push(Tiling { vector: self.vector(self.dims(), 2 * self.native_lanes()[0]), ..plain });
        }
        if self.is_root && self.target.threads > 1 {
            all.extend([1, 4, 64].map(|per_thread| self.in_tasks(usual.clone(), per_thread)));
            all.push(Tiling { parallel: false, tile: smallvec![WHOLE; self.dims()], ..usual });
        }
        all
    }

    /// Whether `var` is the usual choice, or the one along which some buffer is contiguous.
    fn is_worth_vectorizing(&self, var: usize) -> bool {
        let dense = |first: &super::Index| first.coefficient(var) != 0.0;
        let reads_along = self.body.reads.iter().any(|read| read.indices.first().is_some_and(dense));
        Some(var) == self.usual_vector_var() || (self.extent(var) > 1 && (var == 0 || reads_along))
    }

    fn with_short_dims_unrolled(&self, tiling: &Tiling) -> Option<Tiling> {
        let mut unrolled = tiling.clone();
        for var in self.pure_vars().filter(|&var| self.extent(var) <= SHORT) {
            unrolled.unroll[var] *= self.blocks(tiling, var);
        }
        (unrolled != *tiling).then(|| self.with_tasks_of(tiling, unrolled))
    }

    /// Square blocks that are loaded along `var`, and stored along the first dimension.
    fn transposing(&self, var: usize) -> Vec<Tiling> {
        let side = (self.target.vector_bytes() / self.stage.store.bytes).min(MOST_TRANSPOSED) as u32;
        let is_wide = [0, var].iter().all(|&var| self.stage.is_pure(var) && self.extent(var) >= 2 * side);
        if var == 0 || !is_wide || !self.reduction_vars().is_empty() {
            return Vec::new();
        }
        let mut square = Tiling { vector: Some((var, side)), ..self.usual(Some(var)) };
        square.unroll[0] = side;
        let rows = self.with_tasks_of(&square, square.clone());
        let mut columns = Tiling { tile: smallvec![1; self.dims()], ..square };
        (columns.tile[0], columns.tile[var]) = (WHOLE, side);
        vec![rows, columns]
    }

    /// The dimension that is best contiguous in memory.
    pub fn innermost(&self, tiling: &Tiling) -> usize {
        let transposes =
            self.reduction_vars().is_empty() && tiling.unroll.first() > Some(&1) && self.extent(0) > SHORT;
        tiling.vector.map(|vector| vector.0).filter(|&var| var < self.dims() && !transposes).unwrap_or(0)
    }

    fn reduction_orders(&self, tiling: &Tiling) -> Vec<Tiling> {
        let plain = Tiling { unroll: smallvec![1; self.dims()], unroll_reduction: false, ..tiling.clone() };
        let mut all = Vec::new();
        for reduction in [Around::Block, Around::Row, Around::Tile] {
            let ordered = Tiling { reduction, ..plain.clone() };
            all.extend(
                [2, 16]
                    .iter()
                    .filter(|_| tiling.parallel)
                    .map(|&tasks| self.in_tasks(ordered.clone(), tasks)),
            );
            all.push(ordered);
        }
        if self.stage.can_unroll_reduction() {
            all.push(Tiling { reduction: Around::Block, unroll_reduction: true, ..plain.clone() });
        }
        all.extend(self.register_tiles(&Tiling { reduction: Around::Block, ..plain }));
        all
    }

    /// Blocks of vectors by rows, up to those that fill the register file.
    pub fn register_tiles(&self, tiling: &Tiling) -> Vec<Tiling> {
        let Some((along, _)) = tiling.vector.filter(|vector| vector.0 < self.dims()) else {
            return Vec::new();
        };
        let lanes = (self.target.vector_bytes() / self.stage.store.bytes.max(2)) as u32;
        let Some(vector @ (_, lanes)) = self.vector(along, lanes) else { return Vec::new() };
        let across =
            self.pure_vars().filter(|&var| var != along && self.extent(var) > 1).take(2).collect_vec();
        let mut all = Vec::new();
        for vectors in [1, 2, 4].into_iter().filter(|&vectors| (vectors - 1) * lanes < self.extent(along)) {
            let mut row =
                Tiling { vector: Some(vector), unroll: smallvec![1; self.dims()], ..tiling.clone() };
            row.unroll[along] = vectors;
            // Leave a register for each vector of one operand, and one for the other.
            let most = ((self.target.vector_registers() as u32 - vectors - 1) / vectors).min(12);
            for &var in &across {
                let divisor = (1..=most).rfind(|&rows| self.extent(var).is_multiple_of(rows));
                let counts = [most, divisor.unwrap_or(1), 4].map(|rows| rows.min(most).min(self.extent(var)));
                for rows in counts.into_iter().unique() {
                    let mut block = row.clone();
                    block.unroll[var] = rows;
                    all.push(block);
                }
            }
            all.push(row);
        }
        all.into_iter().map(|block| self.with_tasks_of(tiling, block)).collect()
    }

    /// `tiling` as columns one block wide, so that an operand's panel stays in cache.
    pub fn in_panels(&self, tiling: &Tiling) -> Option<Tiling> {
        let (along, _) = tiling.vector.filter(|vector| vector.0 < self.dims())?;
        let across = self.pure_vars().find(|&var| var != along && self.blocks(tiling, var) > 1)?;
        let mut panels = Tiling { tile: smallvec![1; self.dims()], ..tiling.clone() };
        let enough = !tiling.parallel || self.blocks(tiling, along) >= 4 * self.target.threads as u32;
        panels.tile[across] = if enough { WHOLE } else { 16 * self.block(tiling, across) };
        if self.stage.reduction_trips() > 1.0 {
            panels.reduction = Around::Tile;
        }
        (self.blocks(tiling, along) > 1).then_some(panels)
    }

    /// `tiling` with the tiles, the strips and the columns in which a producer might be computed.
    pub fn tile_sizes(&self, tiling: &Tiling) -> Vec<Tiling> {
        let along = tiling.vector.map(|vector| vector.0).filter(|&var| var < self.dims());
        let is_long = |var: &usize| Some(*var) != along && self.extent(*var) > SHORT;
        let long = self.pure_vars().filter(is_long).take(2).collect_vec();
        let sizes = |var: Option<usize>, sizes: &[u32]| -> Vec<Option<(usize, u32)>> {
            let Some(var) = var else { return vec![None] };
            sizes
                .iter()
                .map(|&size| Some((var, if size < self.extent(var) { size } else { WHOLE })))
                .unique()
                .collect()
        };
        let (widths, heights) = match long.len() {
            2 => (sizes(along, &[WHOLE, 128]), sizes(Some(long[0]), &[WHOLE, 32])),
            _ => (sizes(along, &[WHOLE, 512, 128]), sizes(long.first().copied(), &[WHOLE, 128, 32, 8])),
        };
        let depths = sizes(long.get(1).copied(), &[32, 8, 1]);
        let mut all = Vec::new();
        for (width, height, depth, short) in iproduct!(widths, heights, depths, [WHOLE, 1]) {
            let tile = (0..self.dims()).map(|var| if self.extent(var) > SHORT { 1 } else { short }).collect();
            let mut tiled = Tiling { tile, ..tiling.clone() };
            [width, height, depth].into_iter().flatten().for_each(|(var, size)| tiled.tile[var] = size);
            if !all.contains(&tiled) {
                all.push(tiled);
            }
        }
        all
    }

    /// The tiling with the block of `loops`.
    pub fn like(&self, loops: &Loops) -> Tiling {
        let vector = loops.vector().and_then(|vector| Some((vector.var, vector.factor?)));
        let lanes = |var: usize| vector.filter(|vector| vector.0 == var).map_or(1, |vector| vector.1);
        let unroll = (0..self.dims()).map(|var| loops.block(var) / lanes(var)).collect();
        Tiling { vector, unroll, ..self.usual(vector.map(|vector| vector.0)) }
    }

    /// `tiling`, which was made for another stage of the Func, as far as it suits this one.
    pub fn adopt(&self, tiling: &Tiling, other: &Stage) -> Tiling {
        let usual = self.usual(tiling.vector.map(|vector| vector.0).filter(|&var| var < self.dims()));
        let alike = (0..self.dims()).all(|var| self.stage.is_pure(var) == other.is_pure(var));
        match usual.vector {
            Some(_) if alike => {
                let unroll_reduction = tiling.unroll_reduction && self.stage.can_unroll_reduction();
                Tiling { unroll_reduction, ..tiling.clone() }
            }
            None if tiling.vector.is_none_or(|vector| vector.0 >= self.dims())
                && self.reduction_vars().is_empty() =>
            {
                self.usual(self.usual_vector_var())
            }
            _ => usual,
        }
    }

    pub fn loops(&self, tiling: &Tiling) -> Loops {
        let along = tiling.vector.map(|vector| vector.0);
        let is_short = |var: usize| self.extent(var) <= SHORT;
        let order = self.pure_vars().sorted_by_key(|&var| (Some(var) != along, !is_short(var))).collect_vec();
        let mut list: SmallVec<[Loop; 8]> = SmallVec::new();
        list.extend(tiling.vector.map(|(var, lanes)| Loop::new(var, Some(lanes), LoopKind::Vectorized)));
        let unrolled = order.iter().filter(|&&var| tiling.unroll[var] > 1);
        list.extend(unrolled.map(|&var| Loop::new(var, Some(tiling.unroll[var]), LoopKind::Unrolled)));
        let block_end = list.len();

        // A variable that the block covers still needs a loop, for sizes beyond the estimates.
        let (mut idle, mut outer) = (Vec::new(), Vec::new());
        for &var in &order {
            let (blocks, per_tile) =
                (self.blocks(tiling, var), tiling.tile[var].div_ceil(self.block(tiling, var)));
            if blocks == 1 {
                idle.push(var);
            } else if per_tile >= blocks {
                list.push(Loop::new(var, None, LoopKind::Serial));
            } else {
                list.extend((per_tile > 1).then(|| Loop::new(var, Some(per_tile), LoopKind::Serial)));
                outer.push(var);
            }
        }
        let position = match tiling.reduction {
            Around::Row if along.is_some_and(|var| list.get(block_end).is_some_and(|row| row.var == var)) => {
                block_end + 1
            }
            Around::Block | Around::Row => block_end,
            Around::Tile => list.len(),
        };
        let unrolls =
            tiling.unroll_reduction && position == block_end && along.is_none_or(|var| var < self.dims());
        let kind = if unrolls { LoopKind::Unrolled } else { LoopKind::Serial };
        list.insert_many(position, self.reduction_vars().map(|var| Loop::new(var, None, kind)));
        list.extend(idle.into_iter().map(|var| Loop::new(var, None, LoopKind::Serial)));
        let kind = if tiling.parallel { LoopKind::Parallel } else { LoopKind::Serial };
        list.extend(outer.into_iter().sorted().map(|var| Loop::new(var, None, kind)));
        Loops { list, specialized: false }
    }
}
