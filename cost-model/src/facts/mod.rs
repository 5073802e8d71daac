//! Foresees what one stage does in a run. Nothing here knows what anything costs.
//!
//! What the compiler will decide comes from `policy`, and a test holds the results to its counting mode.

mod accesses;
mod instructions;
mod memory;

use loopwright_core::count::StageCounts;
use loopwright_core::ir::{LoopKind, Memory};
use loopwright_core::policy::{self, Operations};
use loopwright_core::schedule::Tail;
use loopwright_core::space::{
    Body, Census, Certainty, Frame, FuncId, Graph, HIDDEN, Loop, LoopNest, Loops, Mask, Placement,
    Realization, SHORT, Site, StageId, StageInfo, bit, points,
};
use loopwright_core::target::{Probes, Profile, Target};

pub use instructions::Instructions;
pub(crate) use memory::PAGE;
pub use memory::Traffic;

/// Counts are totals for one run of the pipeline, over all threads.
#[derive(Clone, Debug, PartialEq)]
pub struct StageFacts {
    pub machine: Machine,
    pub profile: &'static Profile,
    pub id: StageId,
    pub is_update: bool,
    pub is_output: bool,
    pub is_root: bool,
    /// Whether its loop nest runs once, when the constant inputs are bound.
    pub is_kept: bool,
    pub slides: bool,
    /// Whether the stage is compiled twice, in and outside a branch for the estimated sizes.
    pub is_specialized: bool,
    /// Its splits, and a hoisting of its storage.
    pub directives: f64,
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
    /// Points of the stage's domain that a run needs, that its tiles ask for, and that their tails make of those.
    pub points_needed: f64,
    pub points: f64,
    pub points_computed: f64,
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
    /// Of one allocation.
    pub allocation_bytes: f64,
    /// All that is mapped and faulted in afresh in a run.
    pub mapped_bytes: f64,
    /// A guess at the mean time of the pipeline's stages, which no schedule changes.
    pub usual_seconds: f64,
    /// Per start of the parallel loop that the stage is in, or one.
    pub tasks: f64,
    /// Their work, in units of one that the edge of the Func does not cut short.
    pub whole_tasks: f64,
    /// Starts of a parallel loop that is the stage's own.
    pub launches: f64,
    pub operations: Operations,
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
    pub probes: Probes,
}

impl Machine {
    fn of(target: &Target) -> Machine {
        Machine {
            threads: target.threads.max(1) as f64,
            vector_bytes: target.vector_bytes() as f64,
            registers: target.vector_registers() as f64,
            caches: target.caches.map(|bytes| bytes.max(1) as f64),
            probes: target.probes.unwrap_or_else(|| Probes::typical(target.isa)),
        }
    }
}

impl StageFacts {
    /// Those of every stage that has loops of its own.
    pub fn of_nest(nest: &LoopNest) -> Vec<StageFacts> {
        nest.funcs().flat_map(|func| StageFacts::of_func(nest, func)).collect()
    }

    /// Those of each stage of `func`; none if it is inline. They depend only on what its node's key does.
    pub fn of_func(nest: &LoopNest, func: FuncId) -> Vec<StageFacts> {
        let Some((placement, realization)) = nest[func].stored() else { return Vec::new() };
        let graph = nest.graph();
        let stages = graph.stages(func).filter(|&id| !graph[id].is_empty);
        let views = stages.enumerate().map(|(order, id)| View {
            nest,
            graph,
            machine: Machine::of(&graph.target),
            profile: graph.config.profile,
            id,
            is_first: order == 0,
            stage: &graph[id],
            body: nest.body(id),
            placement,
            realization,
            loops: nest.loops(id),
            frames: nest.frames(id),
            census: nest.census(id),
            block_end: nest.loops(id).block_end(),
        });
        views.map(|view| view.facts()).collect()
    }

    /// What the counting mode should find.
    pub fn counts(&self) -> StageCounts {
        StageCounts {
            points: self.points_computed,
            operations: self.operations.clone(),
            heap_allocations: self.heap_allocations,
            tasks: self.launches * self.tasks,
        }
    }

    /// These facts, corrected by what the counting mode did find.
    pub fn with_counts(&self, counts: &StageCounts) -> StageFacts {
        let (more, operations) = (counts.points / self.points_computed.max(1.0), counts.operations.clone());
        let [points, blocks, loop_entries] =
            [self.points, self.blocks, self.loop_entries].map(|it| it * more.max(1.0));
        let (points_computed, heap_allocations) = (counts.points, counts.heap_allocations);
        StageFacts {
            points,
            points_computed,
            blocks,
            loop_entries,
            heap_allocations,
            operations,
            ..self.clone()
        }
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
        // A short task joins a thread that has the fewest whole ones.
        let whole = self.whole_tasks.floor() / threads;
        let busiest = whole.ceil().max(whole.floor() + self.whole_tasks.fract());
        ((busiest + waiting) / self.whole_tasks).min(1.0)
    }

    /// The seconds that the stage is charged for being long to compile, if it runs for `seconds`.
    pub fn compile_charge(&self, seconds: f64) -> f64 {
        let prices = &self.profile.compile_time;
        let share = prices.per_directive * self.directives
            + prices.per_doubling * self.copies.log2()
            + (prices.per_instruction * self.instructions.code_size).min(prices.for_instructions)
            + prices.per_specialization * f64::from(self.is_specialized);
        share * seconds + prices.per_lane * self.instructions.written_lanes * self.usual_seconds
    }
}

/// Of all memory traffic, and of the work of one thread in vectors.
const USUAL_BYTES_PER_SECOND: f64 = 1e10;
const USUAL_WORK_PER_SECOND: f64 = 2e10;

/// The most that glibc ever serves from its heap.
const ALWAYS_MAPPED_BYTES: f64 = (32 << 20) as f64;

/// One stage in its place.
struct View<'a> {
    nest: &'a LoopNest,
    graph: &'a Graph,
    machine: Machine,
    profile: &'static Profile,
    id: StageId,
    /// The Func's allocation is charged to its first stage.
    is_first: bool,
    stage: &'a StageInfo,
    body: &'a Body,
    placement: &'a Placement,
    realization: &'a Realization,
    loops: &'a Loops,
    frames: &'a [Frame],
    census: Census,
    /// How many of `loops` are straight-line code.
    block_end: usize,
}

impl View<'_> {
    /// What the variables range over in a typical realization.
    fn whole(&self) -> &Frame {
        &self.frames[self.realization.compute]
    }

    fn extent(&self, var: usize) -> u32 {
        self.whole().region[var].extent()
    }

    /// The frame around the loop at `position`.
    fn frame_around(&self, position: usize) -> &Frame {
        &self.frames[self.frames.len() - position - 2]
    }

    /// The loops with their mean trips, innermost first.
    fn each(&self) -> impl DoubleEndedIterator<Item = (&Loop, f64)> + ExactSizeIterator {
        self.loops.list.iter().zip(self.census.trips.iter().copied())
    }

    /// The unrolled loops of the block, each with the copies that can run.
    fn unrolled(&self) -> impl Iterator<Item = (&Loop, f64)> {
        let unrolled =
            self.loops.list[..self.block_end].iter().filter(|each| each.kind == LoopKind::Unrolled);
        unrolled.map(|each| {
            let (copies, needed) =
                (each.trips(self.extent(each.var)), self.extent(each.var).div_ceil(each.step));
            (each, if each.is_guarded() { copies.min(needed) } else { copies }.into())
        })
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
            .find(|(position, _)| self.census.trips[*position] > 1.0)
    }

    /// How often the body of the loop at `position` is entered; from beyond the last, the stage.
    fn entries(&self, position: usize) -> f64 {
        let loops = self.each().skip(position).filter(|(each, _)| each.kind != LoopKind::Vectorized);
        loops.map(|(_, trips)| trips).product::<f64>() * self.census.realizations
    }

    /// How often something is evaluated that depends on `varies`. It is hoisted out of inner loops
    /// and shared between unrolled copies where it does not depend on them. Where it is needed in
    /// one phase of an unrolled variable alone, as `picked` says, the other copies drop it.
    fn evaluations(&self, varies: Mask, picked: Mask) -> f64 {
        let depends = |each: &Loop| varies & (bit(each.var) | HIDDEN) != 0;
        let outer = self.loops.list[self.block_end..].iter().rev();
        let depth =
            policy::hoisted_depth(outer.zip(1..).filter(|(each, _)| depends(each)).map(|(_, depth)| depth));
        let unrolled = self
            .each()
            .take(self.block_end)
            .filter(|(each, _)| each.kind == LoopKind::Unrolled && depends(each));
        let copies =
            unrolled.map(|(each, trips)| match picked & bit(each.var) != 0 && varies & HIDDEN == 0 {
                true => (trips / self.known_phases(each)).max(1.0),
                false => trips,
            });
        self.entries(self.loops.list.len() - depth) * copies.product::<f64>() * self.stage.selectivity
    }

    /// Into how many phases the compiler can sort the copies of an unrolled loop.
    fn known_phases(&self, each: &Loop) -> f64 {
        let (copies, whole) = (each.trips(self.extent(each.var)), self.frames[0].region[each.var]);
        let is_anchored = whole.certainty == Certainty::Exact
            || self.is_specialized()
            || self.placement.aligned.iter().any(|&(dim, _)| dim == each.var);
        let period = self.graph.periods.iter().copied().rfind(|&period| copies.is_multiple_of(period));
        let phases = if copies >= whole.extent() && whole.extent() <= SHORT { Some(copies) } else { period };
        phases.filter(|_| each.step == 1 && is_anchored).map_or(1.0, f64::from)
    }

    fn is_float(&self) -> bool {
        self.graph[self.id.func].func.stages[0].values[0].ty().is_float()
    }

    fn is_output(&self) -> bool {
        self.graph[self.id.func].is_output
    }

    fn is_specialized(&self) -> bool {
        self.frames.last().is_some_and(|frame| frame.specialized)
    }

    /// Of each element of the Func, with the padding of tails and of rows.
    fn allocated_points(&self) -> f64 {
        let (allocation, first) = (&self.realization.allocation, &self.placement.stages[0]);
        let extents = allocation.iter().enumerate().map(|(dim, span)| {
            let is_rounded = first.list.iter().any(|each| each.var == dim && each.tail == Tail::RoundUp);
            let extent =
                i64::from(span.extent().next_multiple_of(if is_rounded { first.block(dim) } else { 1 }));
            match dim == self.placement.innermost && allocation.len() > 1 && !self.is_output() {
                true => policy::padded_row(self.profile, extent, self.stage.store.bytes) as f64,
                false => extent as f64,
            }
        });
        extents.product()
    }

    fn allocation_bytes(&self) -> f64 {
        self.allocated_points() * self.graph.buffer(self.id.func).bytes as f64
    }

    /// Whether the compiler knows the extents of the Func's storage.
    fn has_constant_size(&self) -> bool {
        !self.is_output()
            && self.realization.allocation.iter().all(|span| span.certainty >= Certainty::Bounded)
    }

    fn heap_allocations(&self) -> f64 {
        let is_on_stack = |bytes: usize| {
            let bytes = (self.allocated_points() * bytes as f64) as usize;
            self.has_constant_size() && policy::is_on_stack(self.profile, Memory::Auto, bytes, 0)
        };
        let elements = self.graph[self.id.func].func.stages[0]
            .values
            .iter()
            .filter(|_| self.is_first && !self.is_output());
        elements.filter(|value| !is_on_stack(value.ty().bytes())).count() as f64 * self.census.allocations
    }

    /// The share of the Func's allocations, each of `bytes`, that get fresh pages from glibc.
    fn mapped_share(&self, bytes: f64) -> f64 {
        let Some(limit) = self.profile.mapped_bytes.map(|it| it as f64) else { return 0.0 };
        match self.realization.hoist {
            // A later Func often takes over the pages of an earlier one.
            0 if (limit..ALWAYS_MAPPED_BYTES).contains(&bytes) => 0.5,
            // The Funcs of a loop are freed together, and the heap keeps no more than the limit.
            _ => ((bytes + self.realization.neighbours[0] - limit) / bytes).clamp(0.0, 1.0),
        }
    }

    /// Whether the guard of a vectorized or unrolled loop survives compilation.
    fn keeps_guard(&self, each: &Loop) -> bool {
        let span = self.whole().region[each.var];
        each.is_guarded()
            && !(span.certainty == Certainty::Exact
                && span.extent().is_multiple_of(self.loops.block(each.var)))
    }

    /// The share of the blocks that have a partial vector.
    fn partial_share(&self) -> f64 {
        self.loops.vector().map_or(0.0, |vector| self.census.partial[vector.var])
    }

    /// The share of the blocks in which each unrolled copy is under a test of its own, and shares no access.
    fn tested_share(&self) -> f64 {
        let whole: f64 = self.census.partial.iter().map(|partial| 1.0 - partial).product();
        if self.unrolled().any(|(each, _)| self.census.partial[each.var] > 0.0) { 1.0 - whole } else { 0.0 }
    }

    fn tasks(&self) -> f64 {
        self.frames.last().map_or(1.0, |frame| frame.tasks)
    }

    fn whole_tasks(&self) -> f64 {
        let parallel = self.frames.windows(2).filter(|pair| pair[1].kind == LoopKind::Parallel);
        let trips: f64 = parallel.map(|pair| pair[1].count / pair[0].count).product();
        // Rounding must not make a sliver of a task.
        ((trips * 1e6).round() / 1e6).min(self.tasks()).max(1.0)
    }

    fn facts(&self) -> StageFacts {
        let copies = self.unrolled().map(|(_, copies)| copies).product();
        let inner = self.innermost_loop().map_or(self.loops.list.len(), |(position, _)| position + 1);
        // A loop that is known to have one trip is no loop.
        let repeats = |each: &Loop| {
            self.whole().region[each.var].certainty < Certainty::Exact || self.extent(each.var) > each.step
        };
        let parallel =
            self.loops.list.iter().rposition(|each| each.kind == LoopKind::Parallel && repeats(each));
        let [innermost, along] =
            [self.innermost_loop().map(|(_, each)| each), self.loops.vector()].map(|each| Some(each?.var));
        let (heap_allocations, allocation_bytes) = (self.heap_allocations(), self.allocation_bytes());
        let splits = self.loops.list.iter().filter(|each| each.factor.is_some()).count();
        let (operations, instructions) = self.instructions(copies);
        let blocks = self.entries(self.block_end).max(1.0);
        StageFacts {
            machine: self.machine,
            profile: self.profile,
            id: self.id,
            is_update: self.id.index > 0,
            is_output: self.is_output(),
            is_root: self.placement.compute == Site::Root,
            is_kept: self.graph[self.nest.root_of(self.id.func)].is_constant,
            slides: self.realization.slides.is_some(),
            is_specialized: self.is_specialized(),
            directives: splits as f64 + f64::from(self.placement.hoist.is_some()),
            element_bytes: self.stage.store.bytes as f64,
            is_float: self.is_float(),
            depth: self.realization.compute as f64,
            reduces_innermost: innermost.is_some_and(|var| !self.stage.is_pure(var)),
            follows_rows: innermost.is_some() && innermost == along,
            accumulates_in_registers: self.id.index > 0 && self.accumulates_in_registers(false),
            blocks_per_row: along
                .map_or(1.0, |var| f64::from(self.extent(var)) / f64::from(self.loops.block(var))),
            external_bytes: self.graph.external_bytes,
            points_needed: points(&self.frames[0].region),
            points: self.census.required,
            points_computed: self.census.computed,
            lanes: self.lanes(),
            copies,
            blocks,
            loop_entries: self.entries(inner).max(1.0),
            partial_vectors: self.partial_share() * blocks,
            has_guarded_copies: self
                .unrolled()
                .skip(self.has_dot_products().into())
                .any(|(each, _)| self.keeps_guard(each)),
            reduction_trips: self.stage.reduction_trips(),
            realizations: self.census.realizations.max(1.0),
            heap_allocations,
            allocation_bytes,
            mapped_bytes: match heap_allocations > 0.0 {
                true => self.census.allocations * allocation_bytes * self.mapped_share(allocation_bytes),
                false => 0.0,
            },
            usual_seconds: (self.graph.external_bytes / USUAL_BYTES_PER_SECOND
                + self.graph.total_work / (USUAL_WORK_PER_SECOND * self.machine.threads))
                / self.graph.funcs().len() as f64,
            tasks: self.tasks(),
            whole_tasks: self.whole_tasks(),
            launches: parallel.map_or(0.0, |position| self.entries(position + 1)),
            operations,
            instructions,
            traffic: self.traffic(),
        }
    }
}
