//! Counts what one stage does in a run. Nothing here knows what anything costs.

mod instructions;
mod memory;

use loopwright_core::ir::LoopKind;
use loopwright_core::space::{
    Body, Certainty, Frame, Graph, HIDDEN, Loop, LoopNest, Loops, Mask, Placement, Realization, Site, Stage,
    StageId, bit, points,
};
use loopwright_core::target::Target;

pub use instructions::Instructions;
pub use memory::Traffic;

/// Allocations of a known size up to this go on the stack.
const STACK_BYTES: f64 = 65536.0;

/// Counts are totals for one run of the pipeline, over all threads.
#[derive(Clone, Debug, PartialEq)]
pub struct StageFacts {
    pub machine: Machine,
    /// The position of its Func in the graph, and its own in that Func.
    pub id: StageId,
    pub is_update: bool,
    pub is_output: bool,
    pub is_root: bool,
    pub slides: bool,
    /// Whether the stage is compiled twice, in and outside a branch for the estimated sizes.
    pub is_specialized: bool,
    /// The loops that splits add.
    pub splits: f64,
    pub element_bytes: f64,
    pub is_float: bool,
    /// The loops around the Func.
    pub depth: f64,
    /// Whether the loop around the block steps through a reduction, and whether it moves along the vectors.
    pub reduces_innermost: bool,
    pub follows_rows: bool,
    pub accumulates_in_registers: bool,
    /// The blocks side by side along the vectorized variable, in one realization.
    pub blocks_per_row: f64,
    /// Of the pipeline's inputs and outputs together.
    pub external_bytes: f64,
    /// Points of the stage's domain that are computed, and that a run needs.
    pub points: f64,
    pub points_needed: f64,
    /// Of the vectorized loop, or one.
    pub lanes: f64,
    /// Unrolled copies of the body in a block of straight-line code.
    pub copies: f64,
    /// Passes through the block.
    pub blocks: f64,
    /// Starts of the loop around the block.
    pub loop_entries: f64,
    /// Starts of that loop that end in a partial vector.
    pub partial_vectors: f64,
    /// Whether unrolled copies are guarded against an extent that is not known to be whole.
    pub has_guarded_copies: bool,
    pub reduction_trips: f64,
    pub realizations: f64,
    pub heap_allocations: f64,
    pub allocation_bytes: f64,
    /// Per start of the parallel loop that the stage is in, or one.
    pub tasks: f64,
    /// Starts of a parallel loop that is the stage's own.
    pub launches: f64,
    pub instructions: Instructions,
    pub traffic: Traffic,
}

/// A [`Target`], as numbers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Machine {
    pub threads: f64,
    pub vector_bytes: f64,
    pub registers: f64,
    pub caches: [f64; 3],
    pub is_zen: bool,
}

impl Machine {
    fn of(target: &Target) -> Machine {
        Machine {
            threads: target.threads.max(1) as f64,
            vector_bytes: target.vector_bytes() as f64,
            registers: target.vector_registers() as f64,
            caches: target.caches.map(|bytes| bytes.max(1) as f64),
            is_zen: target.cpu.starts_with("znver"),
        }
    }
}

impl StageFacts {
    /// Those of every stage that has loops of its own.
    pub fn of_nest(nest: &LoopNest) -> Vec<StageFacts> {
        (0..nest.nodes().len()).flat_map(|func| StageFacts::of_func(nest, func)).collect()
    }

    /// Those of each stage of `func`; none if it is inline. They depend only on what its node's key does.
    pub fn of_func(nest: &LoopNest, func: usize) -> Vec<StageFacts> {
        let node = &nest.nodes()[func];
        let Some((placement, realization)) = node.placement().zip(node.realization.as_deref()) else {
            return Vec::new();
        };
        let graph = nest.graph();
        let stages = graph.funcs[func].stages.iter().enumerate().filter(|(_, stage)| !stage.is_empty);
        let facts = stages.enumerate().map(|(order, (index, stage))| {
            let (loops, frames) = (&placement.stages[index], &realization.frames[index][..]);
            let mut view = View {
                nest,
                graph,
                machine: Machine::of(&graph.target),
                func,
                is_first: order == 0,
                stage,
                body: &node.bodies[index],
                placement,
                realization,
                loops,
                frames,
                trips: Vec::new(),
                block_end: loops.list.iter().take_while(|each| each.is_flat()).count(),
            };
            view.trips = (0..loops.list.len()).map(|position| view.mean_trips(position)).collect();
            view.facts(index)
        });
        facts.collect()
    }

    /// The share of lanes that compute a point.
    pub fn lane_use(&self) -> f64 {
        (self.points / (self.blocks * self.copies * self.lanes)).min(1.0)
    }

    /// The share of the stage's work that falls to the busiest thread.
    pub fn critical_share(&self) -> f64 {
        let threads = self.machine.threads;
        // Threads never finish together, and the last task is waited for.
        let waiting = 0.25 * (1.0 - 1.0 / threads.min(self.tasks));
        ((self.tasks / threads).ceil() + waiting) / self.tasks
    }
}

/// One stage in its place.
struct View<'a> {
    nest: &'a LoopNest,
    graph: &'a Graph,
    machine: Machine,
    func: usize,
    /// The Func's allocation is charged to its first stage.
    is_first: bool,
    stage: &'a Stage,
    body: &'a Body,
    placement: &'a Placement,
    realization: &'a Realization,
    loops: &'a Loops,
    frames: &'a [Frame],
    /// Of each of `loops`, on average.
    trips: Vec<f64>,
    /// How many of `loops` are straight-line code.
    block_end: usize,
}

impl View<'_> {
    /// What the variables range over in one realization.
    fn whole(&self) -> &Frame {
        &self.frames[self.realization.compute]
    }

    fn extent(&self, var: usize) -> u32 {
        self.whole().region[var].extent()
    }

    /// The frame around the loop at `position`, and that of its body.
    fn frames_of(&self, position: usize) -> [&Frame; 2] {
        [2, 1].map(|back| &self.frames[self.frames.len() - position - back])
    }

    fn mean_trips(&self, position: usize) -> f64 {
        let each = &self.loops.list[position];
        let [outer, inner] = self.frames_of(position).map(|frame| f64::from(frame.region[each.var].extent()));
        if each.is_flat() {
            return each.factor.filter(|_| !each.guarded).map_or((outer / inner).ceil(), f64::from);
        }
        // A partial block takes as long as a whole one.
        let is_first =
            !self.loops.list[..position].iter().any(|inner| inner.var == each.var && !inner.is_flat());
        let blocks = (f64::from(self.extent(each.var)) / inner).max(1.0);
        outer / inner * if is_first { blocks.ceil() / blocks } else { 1.0 }
    }

    fn each(&self) -> impl Iterator<Item = (&Loop, f64)> {
        self.loops.list.iter().zip(self.trips.iter().copied())
    }

    fn lanes(&self) -> f64 {
        self.loops.vector().map_or(1.0, |vector| vector.trips(self.extent(vector.var)).into())
    }

    /// The first loop outside the block that has more than one trip.
    fn innermost_loop(&self) -> Option<(usize, &Loop)> {
        self.loops
            .list
            .iter()
            .enumerate()
            .skip(self.block_end)
            .find(|(position, _)| self.trips[*position] > 1.0)
    }

    /// How often the body of the loop at `position` is entered; from beyond the last, the stage.
    fn entries(&self, position: usize) -> f64 {
        let loops = self.each().skip(position).filter(|(each, _)| each.kind != LoopKind::Vectorized);
        loops.map(|(_, trips)| trips).product::<f64>() * self.whole().count
    }

    /// How often something is evaluated that depends on `varies`. It is hoisted out of inner loops
    /// and shared between unrolled copies where it does not depend on them. Where it is needed in
    /// one phase of an unrolled variable alone, as `picked` says, the other copies drop it.
    fn evaluations(&self, varies: Mask, picked: Mask) -> f64 {
        let (mut count, mut is_inside) = (self.whole().count, varies & HIDDEN != 0);
        for (position, (each, trips)) in self.each().enumerate() {
            let depends = varies & bit(each.var) != 0;
            let counts = match each.kind {
                LoopKind::Vectorized => false,
                _ if position < self.block_end => {
                    is_inside || (depends && !(picked & bit(each.var) != 0 && self.folds(each)))
                }
                _ => {
                    is_inside |= depends;
                    is_inside
                }
            };
            count *= if counts { trips } else { 1.0 };
        }
        count
    }

    /// Whether the compiler knows the phase of each copy of an unrolled loop.
    fn folds(&self, each: &Loop) -> bool {
        let is_anchored = self.graph.buffers[self.func]
            .region
            .get(each.var)
            .is_none_or(|span| span.certainty == Certainty::Exact);

        each.step == 1
            && (is_anchored || self.is_specialized() || self.placement.aligned & bit(each.var) != 0)
    }

    fn is_float(&self) -> bool {
        self.graph.funcs[self.func].func.stages[0].values[0].ty().is_float()
    }

    fn is_specialized(&self) -> bool {
        self.frames.last().is_some_and(|frame| frame.specialized)
    }

    fn allocation_bytes(&self) -> f64 {
        points(&self.realization.allocation) * self.graph.buffers[self.func].bytes as f64
    }

    fn is_on_stack(&self) -> bool {
        let is_bounded = self.realization.allocation.iter().all(|span| span.certainty >= Certainty::Bounded);
        is_bounded && self.allocation_bytes() <= STACK_BYTES
    }

    /// Whether the guard of a vectorized or unrolled loop survives compilation.
    fn keeps_guard(&self, each: &Loop) -> bool {
        let span = self.whole().region[each.var];
        each.guarded
            && !(span.certainty == Certainty::Exact
                && span.extent().is_multiple_of(self.loops.block(each.var)))
    }

    fn facts(&self, index: usize) -> StageFacts {
        let is_output = self.graph.funcs[self.func].is_output;
        let block = || self.each().take(self.block_end);
        let copies =
            block().filter(|(each, _)| each.kind == LoopKind::Unrolled).map(|(_, trips)| trips).product();
        let inner = self.innermost_loop().map_or(self.loops.list.len(), |(position, _)| position + 1);
        let is_ragged = |vector: &&Loop| {
            self.keeps_guard(vector) && !self.extent(vector.var).is_multiple_of(self.loops.block(vector.var))
        };
        let rows = |vector: &Loop| {
            self.entries(self.block_end)
                / f64::from(self.extent(vector.var).div_ceil(self.loops.block(vector.var)))
        };
        let parallel = self.loops.list.iter().rposition(|each| each.kind == LoopKind::Parallel);
        let [innermost, along] =
            [self.innermost_loop().map(|(_, each)| each), self.loops.vector()].map(|each| Some(each?.var));
        let allocates = self.is_first && !is_output && !self.is_on_stack();
        StageFacts {
            machine: self.machine,
            id: (self.func, index),
            is_update: index > 0,
            is_output,
            is_root: self.placement.compute == Site::Root,
            slides: self.realization.slides.is_some(),
            is_specialized: self.is_specialized(),
            splits: self.loops.list.iter().filter(|each| each.factor.is_some()).count() as f64,
            element_bytes: self.stage.store.bytes as f64,
            is_float: self.is_float(),
            depth: self.realization.compute as f64,
            reduces_innermost: innermost.is_some_and(|var| !self.stage.is_pure(var)),
            follows_rows: innermost.is_some() && innermost == along,
            accumulates_in_registers: index > 0 && self.accumulates_in_registers(),
            blocks_per_row: along
                .map_or(1.0, |var| f64::from(self.extent(var)) / f64::from(self.loops.block(var))),
            external_bytes: self.graph.external_bytes,
            points: self.whole().count * points(&self.whole().region),
            points_needed: points(&self.frames[0].region),
            lanes: self.lanes(),
            copies,
            blocks: self.entries(self.block_end),
            loop_entries: self.entries(inner),
            partial_vectors: self.loops.vector().filter(is_ragged).map_or(0.0, rows),
            has_guarded_copies: block()
                .any(|(each, _)| each.kind == LoopKind::Unrolled && self.keeps_guard(each)),
            reduction_trips: self.stage.reduction_trips(),
            realizations: self.whole().count,
            heap_allocations: if allocates { self.frames[self.realization.store].count } else { 0.0 },
            allocation_bytes: self.allocation_bytes(),
            tasks: self.frames.last().map_or(1.0, |frame| frame.tasks),
            launches: parallel.map_or(0.0, |position| self.entries(position + 1)),
            instructions: self.instructions(copies),
            traffic: self.traffic(),
        }
    }
}
