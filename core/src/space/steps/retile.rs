//! Gives a Func loops: its usual ones, other ones, and ones that suit a producer.

use itertools::Itertools;

use super::{Tiler, Tiling};
use crate::ir::LoopKind;
use crate::space::moves::Move;
use crate::space::nest::sliding_dimension;
use crate::space::{Frame, FuncId, LoopNest, Mask, Placement, SHORT, Site, Span, StageId, bit};

/// A Func that needs a place, for whose sake the Funcs around its uses may get other loops.
pub struct Hosting<'a> {
    pub nest: &'a LoopNest,
    pub func: FuncId,
    pub demand: &'a [Frame],
}

impl Hosting<'_> {
    fn stage_at(&self, frame: Option<&Frame>, has_guests: bool) -> Option<StageId> {
        let Site::Loop(id) = frame?.site else { return None };
        let mut guests = self.nest.placements_between(id.stage.func, self.func);
        (guests.any(|guest| guest.compute.func() == Some(id.stage.func)) == has_guests).then_some(id.stage)
    }

    /// The outermost stage around the uses, if other Funcs are in its loops already.
    pub fn occupied_root(&self) -> Option<StageId> {
        self.stage_at(self.demand.get(1), true)
    }

    /// The innermost stage around the uses under each tiling that `shapes` makes of its present one, unless
    /// other Funcs are in its loops.
    pub fn retile(&self, shapes: impl FnOnce(&Tiler, Tiling) -> Vec<Tiling>) -> Vec<(FuncId, Placement)> {
        let Some(host) = self.stage_at(self.demand.last(), false) else { return Vec::new() };
        let graph = self.nest.graph();
        let guest_work = graph.stages(self.func).map(|stage| graph.work(stage)).sum();
        let placements = self.nest.retiled(host, |tiler| {
            let tiler = Tiler { guest_work, ..*tiler };
            shapes(&tiler, tiler.like(self.nest.loops(host)))
        });
        placements.into_iter().map(|placement| (host.func, placement)).collect()
    }
}

/// What is computed of a Func at a time, and whether that is at root.
type Extent<'a> = (&'a [Span], bool);

impl LoopNest {
    fn with_tiler<T>(&self, id: StageId, (region, is_root): Extent, shape: impl FnOnce(&Tiler) -> T) -> T {
        let (graph, stage) = (&**self.graph(), &self.graph()[id]);
        let body = self.nodes().get(id.func.position()).and_then(|node| node.bodies.get(id.index));
        shape(&Tiler {
            graph,
            stage,
            body: body.unwrap_or(&stage.body),
            ranges: &stage.ranges(region),
            is_root,
            guest_work: 0.0,
        })
    }

    /// The stage that does the most work, whose loops the others follow.
    fn main_stage(&self, func: FuncId) -> StageId {
        let work = self.graph().stages(func).map(|stage| self.graph().work(stage));
        func.stage(work.position_max_by(f64::total_cmp).unwrap_or(0))
    }

    /// With sound loops, at the frames for computing and for storing.
    pub(super) fn usual_placement(
        &self,
        func: FuncId,
        demand: &[Frame],
        [compute, store]: [usize; 2],
    ) -> Placement {
        let mut region = demand[compute].region.clone();
        if let Some(dim) = sliding_dimension(&demand[store..=compute]) {
            region[dim] = region[dim].tile(1, region[dim].certainty);
        }
        let (at, main) = ((&region[..], compute == 0), self.main_stage(func));
        let tiling = self.with_tiler(main, at, |tiler| tiler.usual(tiler.usual_vector_var()));
        self.tiled(main, at, &tiling, [demand[compute].site, demand[store].site])
    }

    fn tiled(&self, main: StageId, at: Extent, tiling: &Tiling, [compute, store]: [Site; 2]) -> Placement {
        let graph = self.graph();
        let loops = |stage: StageId| {
            self.with_tiler(stage, at, |tiler| match stage == main {
                true => tiler.loops(tiling),
                false => tiler.loops(&tiler.adopt(tiling, &graph[main])),
            })
        };
        let innermost =
            if graph[main.func].is_output { 0 } else { self.with_tiler(main, at, |it| it.innermost(tiling)) };
        let stages = graph.stages(main.func).map(loops).collect();
        Placement {
            compute,
            store,
            hoist: None,
            innermost,
            aligned: Default::default(),
            streams: false,
            joins: false,
            stages,
        }
    }

    /// The placements of a stored Func at its present site, with the tilings that `shapes` gives for one stage.
    fn retiled(&self, stage: StageId, shapes: impl FnOnce(&Tiler) -> Vec<Tiling>) -> Vec<Placement> {
        let Some((old, realization)) = self[stage.func].stored() else { return Vec::new() };
        let at = (&realization.region[..], realization.compute == 0);
        let placements = self.with_tiler(stage, at, shapes).into_iter().map(|tiling| Placement {
            hoist: old.hoist,
            streams: old.streams,
            ..self.tiled(stage, at, &tiling, [old.compute, old.store])
        });
        placements.filter(|placement| self.is_compact(stage.func, placement)).unique().collect()
    }

    pub(super) fn other_tilings(&self, func: FuncId) -> Vec<Placement> {
        self.tilings_by(func, self.graph().config.moves())
    }

    /// The usual placement, then those that `moves` offer.
    pub(super) fn tilings_by(
        &self,
        func: FuncId,
        moves: impl Iterator<Item = &'static Move>,
    ) -> Vec<Placement> {
        self.retiled(self.main_stage(func), |tiler| tiler.alternatives(self.read_along(func), moves))
    }

    /// The dimensions of `func` along which the vectors of a reduction run, that reads each point many times.
    fn read_along(&self, func: FuncId) -> Mask {
        let of_reader = |&reader: &StageId| {
            let along =
                self.loops(reader).vector().filter(|_| self.graph()[reader].reduction_trips() > SHORT.into());
            let indices = self.body(reader).reads_of(func).flat_map(|read| read.indices.iter().enumerate());
            indices.filter(move |(_, index)| along.is_some_and(|vector| index.coefficient(vector.var) != 0.0))
        };
        self[func].readers.iter().flat_map(of_reader).fold(0, |mask, (dim, _)| mask | bit(dim))
    }

    /// Whether the blocks of `placement` keep within the limits on code size.
    pub(super) fn is_compact(&self, func: FuncId, placement: &Placement) -> bool {
        let limits = &self.graph().config.limits;
        self.graph().stages(func).zip(&placement.stages).all(|(stage, loops)| {
            let ranges = self.graph().ranges(stage);
            let unrolled = loops.list.iter().filter(|each| each.kind == LoopKind::Unrolled);
            let copies: f64 = unrolled.map(|each| f64::from(each.trips(ranges[each.var].extent()))).product();
            copies == 1.0
                || (copies <= limits.copies.into()
                    && copies * self.body(stage).size <= limits.block_operations.into())
        })
    }

    /// Other loops for the Funcs around every use of `func`, which might suit it better.
    pub(super) fn host_tilings(
        &self,
        func: FuncId,
        demand: &[Frame],
    ) -> Vec<(&'static str, (FuncId, Placement))> {
        let at = Hosting { nest: self, func, demand };
        let offers = |each: &Move| std::iter::repeat(each.name).zip((each.host_tilings)(&at));
        self.graph().config.moves().flat_map(offers).unique_by(|offer| offer.1.clone()).collect()
    }
}
