//! The shape of a stage's loops, in the terms in which the moves choose it.
//!
//! From the inside out: a block of vectorized and unrolled loops, the loops over one tile, and the
//! loops over the tiles, which may be parallel. Reduction loops go at one of three depths.

use itertools::Itertools;
use smallvec::{SmallVec, smallvec};

use crate::ir::LoopKind;
use crate::policy::MOST_CHANNELS;
use crate::space::moves::Move;
use crate::space::{Access, Body, Graph, Index, Loop, Loops, Mask, SHORT, Span, StageInfo, bit};

/// A tile size that leaves the variable unsplit.
pub const WHOLE: u32 = u32::MAX;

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
    pub unroll: SmallVec<[u32; 6]>,
    /// By dimension: the points in a tile.
    pub tile: SmallVec<[u32; 6]>,
    pub reduction: Around,
    pub unroll_reduction: bool,
    /// The steps of the innermost reduction loop that each vector takes at once.
    pub steps: u32,
    pub parallel: bool,
}

/// A stage that needs loops, and the tilings to start from.
pub struct Shaping<'a> {
    pub tiler: &'a Tiler<'a>,
    pub usual: &'a Tiling,
    /// Each variable that is worth vectorizing, with the usual tiling for it.
    pub along: &'a [(usize, Tiling)],
}

/// A stage, with what it is to compute at a time.
pub struct Tiler<'a> {
    pub graph: &'a Graph,
    pub stage: &'a StageInfo,
    pub body: &'a Body,
    /// What the variables range over.
    pub ranges: &'a [Span],
    pub is_root: bool,
    /// The rough operations of a Func that is about to be computed in its loops.
    pub guest_work: f64,
}

impl Tiler<'_> {
    pub fn extent(&self, var: usize) -> u32 {
        self.ranges[var].extent()
    }

    pub fn dims(&self) -> usize {
        self.stage.store.indices.len()
    }

    pub fn pure_vars(&self) -> impl DoubleEndedIterator<Item = usize> {
        (0..self.dims()).filter(|&var| self.stage.is_pure(var))
    }

    pub fn reduction_vars(&self) -> std::ops::Range<usize> {
        self.dims()..self.stage.vars.len()
    }

    /// Whether the reduction loops keep updating one element.
    pub fn accumulates(&self) -> bool {
        let varies = self.stage.store.varies();
        self.stage.reduction_trips() > 1.0 && self.reduction_vars().all(|var| varies & bit(var) == 0)
    }

    /// Whether `var` runs over the channels of interleaved pixels.
    pub fn is_channel(&self, var: usize) -> bool {
        let is_first = |access: &Access| {
            access
                .indices
                .get(self.graph[access.buffer].innermost())
                .is_some_and(|it| it.varies() == bit(var))
        };
        (2..=MOST_CHANNELS).contains(&self.extent(var))
            && self.graph.is_interleaved
            && self.body.reads.iter().chain([&self.stage.store]).any(is_first)
    }

    /// Lanes that fill a vector of the narrowest type that is read or written, then of the widest.
    pub fn native_lanes(&self) -> [u32; 2] {
        let bytes = self.body.reads.iter().chain([&self.stage.store]).map(|access| access.bytes);
        let (narrowest, widest) = bytes.minmax().into_option().unwrap_or((1, 1));
        [narrowest, widest].map(|bytes| (self.graph.target.vector_bytes() / bytes) as u32)
    }

    pub fn vector(&self, var: usize, lanes: u32) -> Option<(usize, u32)> {
        let extent = self.extent(var);
        (extent > 1)
            .then(|| (var, lanes.min(extent.next_power_of_two()).min(self.graph.most_lanes(self.stage))))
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
        let mut tiling = Tiling {
            vector: None,
            unroll: smallvec![1; self.dims()],
            tile: smallvec![WHOLE; self.dims()],
            reduction: if self.accumulates() { Around::Block } else { Around::Row },
            unroll_reduction: false,
            steps: 1,
            parallel: false,
        };
        self.graph.config.moves().for_each(|each| (each.usual)(self, var, &mut tiling));
        tiling
    }

    /// `tiling` with one copy of its vector in a block.
    pub fn rolled(&self, tiling: &Tiling) -> Tiling {
        Tiling { unroll: smallvec![1; self.dims()], unroll_reduction: false, ..tiling.clone() }
    }

    pub fn block(&self, tiling: &Tiling, var: usize) -> u32 {
        tiling.unroll[var] * tiling.vector.filter(|vector| vector.0 == var).map_or(1, |vector| vector.1)
    }

    pub fn blocks(&self, tiling: &Tiling, var: usize) -> u32 {
        self.extent(var).div_ceil(self.block(tiling, var))
    }

    /// Cuts the outer dimensions into about `per_thread` tasks for each thread.
    pub fn in_tasks(&self, mut tiling: Tiling, per_thread: u32) -> Tiling {
        let mut wanted = per_thread.saturating_mul(self.graph.target.threads as u32);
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

    /// `tiling`, whose block has changed, with its tasks cut anew.
    pub fn recut(&self, tiling: Tiling) -> Tiling {
        if tiling.parallel {
            self.in_tasks(tiling, self.graph.config.limits.tasks_per_thread)
        } else {
            tiling
        }
    }

    /// The usual way to compute the stage and those that `moves` offer, leaving its producers aside. Its readers want
    /// the dimensions `read_along` contiguous.
    pub fn alternatives(&self, read_along: Mask, moves: impl Iterator<Item = &'static Move>) -> Vec<Tiling> {
        let usual = self.usual(self.usual_vector_var());
        let vars =
            self.pure_vars().filter(|&var| self.is_worth_vectorizing(var) || read_along & bit(var) != 0);
        let along = vars.map(|var| (var, self.usual(Some(var)))).collect_vec();
        let at = Shaping { tiler: self, usual: &usual, along: &along };
        [usual.clone()].into_iter().chain(moves.flat_map(|each| (each.tilings)(&at))).collect()
    }

    /// Whether `var` is the usual choice, or the one along which some buffer is contiguous.
    fn is_worth_vectorizing(&self, var: usize) -> bool {
        let dense = |first: &Index| first.coefficient(var) != 0.0;
        let reads_along = self.body.reads.iter().any(|read| read.indices.first().is_some_and(dense));
        Some(var) == self.usual_vector_var() || (self.extent(var) > 1 && (var == 0 || reads_along))
    }

    /// The dimension that is best contiguous in memory.
    pub fn innermost(&self, tiling: &Tiling) -> usize {
        let transposes =
            self.reduction_vars().is_empty() && tiling.unroll.first() > Some(&1) && self.extent(0) > SHORT;
        let stays = transposes || (tiling.unroll.first() > Some(&1) && self.is_channel(0));
        tiling.vector.map(|vector| vector.0).filter(|&var| var < self.dims() && !stays).unwrap_or(0)
    }

    /// The tiling with the block of `loops`.
    pub fn like(&self, loops: &Loops) -> Tiling {
        let vector = loops.vector().and_then(|vector| Some((vector.var, vector.factor?)));
        let lanes = |var: usize| vector.filter(|vector| vector.0 == var).map_or(1, |vector| vector.1);
        let unroll = (0..self.dims()).map(|var| loops.block(var) / lanes(var)).collect();
        Tiling { vector, unroll, ..self.usual(vector.map(|vector| vector.0)) }
    }

    /// `tiling`, which was made for another stage of the Func, as far as it suits this one.
    pub fn adopt(&self, tiling: &Tiling, other: &StageInfo) -> Tiling {
        let usual = self.usual(tiling.vector.map(|vector| vector.0).filter(|&var| var < self.dims()));
        let alike = (0..self.dims()).all(|var| self.stage.is_pure(var) == other.is_pure(var));
        match usual.vector {
            Some(_) if alike => {
                let unroll_reduction = tiling.unroll_reduction && self.stage.can_unroll_reduction;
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
        let takes_steps =
            tiling.steps > 1 && !tiling.unroll_reduction && along.is_some_and(|var| var < self.dims());
        let first = self.reduction_vars().next().filter(|_| takes_steps);
        list.extend(first.map(|var| Loop::new(var, Some(tiling.steps), LoopKind::Unrolled)));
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
