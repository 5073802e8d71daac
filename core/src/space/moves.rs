//! The moves that grow a loop nest: where the next Func goes, then what its own loops are.

use itertools::Itertools;
use rand::Rng;
use rand::seq::IndexedRandom;

use super::choice::{Choice, Loops, Placement, Site};
use super::graph::Stage;
use super::kept::Place;
use super::nest::{Frame, LoopNest, position, sliding_dimension};
use super::region::{HIDDEN, Span, bit, points};
use super::tails::Tails;
use super::tiling::{Tiler, Tiling};
use crate::ir::LoopKind;
use crate::schedule::Tail;

/// Limits on one stage after inlining, which keep code from growing exponentially.
const MOST_CALLS: usize = 160;
const MOST_OPERATIONS: f64 = 1200.0;

/// Limits on a block of straight-line code.
pub(super) const MOST_COPIES: f64 = 100.0;
pub(super) const MOST_BLOCK_OPERATIONS: f64 = 2400.0;

/// Limits on the loops around a Func and on the Funcs in one outermost loop, which bound the work
/// of a move and of the compiler's bounds inference.
const MOST_DEPTH: usize = 20;
const MOST_FUNCS_PER_NEST: usize = 48;

/// No Func is placed where each point would be computed more often than this.
const MOST_RECOMPUTATION: f64 = 12.0;

impl LoopNest {
    /// The nests with one more Func decided; never none. With `retile`, these include nests in which
    /// the Func around it has other tiles, since tiles show their worth only once something is in them.
    pub fn placements(&self, retile: bool) -> Vec<LoopNest> {
        let func = self.nodes().len();
        let mut nests = self.inlined();
        if !nests.is_empty() && self.is_trivial(func) {
            return nests;
        }
        let demand = self.demand(func);
        if !nests.is_empty() && !self.may_be_stored(func, &demand) {
            return nests;
        }
        nests.extend(self.placed(&demand, 0..demand.len()));
        for (host, placement) in if retile { self.host_tilings(func, &demand) } else { Vec::new() } {
            let nest = self.with_placement(host, placement);
            let demand = nest.demand(func);
            let first = demand.iter().position(|frame| frame.site.func() == Some(host));
            nests.extend(nest.placed(&demand, first.unwrap_or(demand.len())..demand.len()));
        }
        nests
    }

    /// This nest, and those in which the Func that was decided last has other loops.
    pub fn tilings(&self) -> Vec<LoopNest> {
        let func = self.nodes().len() - 1;
        let others =
            self.other_tilings(func).into_iter().map(|placement| self.with_placement(func, placement));
        [self.clone()].into_iter().chain(others).collect()
    }

    /// This nest completed by random moves.
    pub fn completed_at_random(&self, rng: &mut impl Rng) -> LoopNest {
        let mut nest = self.clone();
        while !nest.is_complete() {
            let retile = rng.random_bool(0.3);
            nest = nest.placements(retile).choose(rng).cloned().unwrap_or(nest);
            let func = nest.nodes().len() - 1;
            if let Some(placement) = nest.other_tilings(func).choose(rng).filter(|_| rng.random_bool(0.5)) {
                nest = nest.with_placement(func, placement.clone());
            }
        }
        nest
    }

    /// The nests with the next Func inline, if it may be.
    pub(super) fn inlined(&self) -> Vec<LoopNest> {
        let func = self.nodes().len();
        let (info, readers) = (&self.graph().funcs[func], self.readers(func));
        let body = |nest: &LoopNest, (host, stage): (usize, usize)| nest.nodes()[host].bodies[stage].clone();
        let inline = |unrolled| {
            let mut nest = self.clone();
            nest.push(Choice::Inline { unrolled }, &[]);
            nest
        };
        match info.pin.place {
            Place::Anywhere => {}
            Place::Inline { unrolled } => return vec![inline(unrolled)],
            Place::Stored | Place::Outermost => return Vec::new(),
        }
        // Calls at several places would have a Func with updates computed over the box around them.
        let called_once = || readers.iter().all(|&reader| body(self, reader).sites(func).len() == 1);
        if info.is_output || (info.func.has_updates() && !(info.func.is_pointwise() && called_once())) {
            return Vec::new();
        }
        // Any arithmetic would make such a stage larger still, and finding that out takes as long as it is.
        if info.stages[0].body.size > 1.0
            && readers.iter().any(|&it| body(self, it).call_count() > 4 * MOST_CALLS)
        {
            return Vec::new();
        }
        let forms = [false, true].into_iter().filter(|&unrolled| !unrolled || info.inline[1].is_some());
        let is_bounded = |nest: &LoopNest| {
            readers.iter().map(|&reader| (body(self, reader), body(nest, reader))).all(|(before, after)| {
                after.size <= before.size
                    || (after.call_count() <= MOST_CALLS && after.size <= MOST_OPERATIONS)
            })
        };
        forms.map(inline).filter(is_bounded).collect()
    }

    /// Whether the directives that are kept leave `func` a place other than inline.
    pub(super) fn may_be_stored(&self, func: usize, demand: &[Frame]) -> bool {
        !matches!(self.graph().funcs[func].pin.place, Place::Inline { .. })
            && self.floor(func, demand).is_some()
    }

    /// Whether a pure Func is read once per point and in order, so that storing it cannot pay.
    fn is_trivial(&self, func: usize) -> bool {
        let [(host, stage)] = self.readers(func)[..] else { return false };
        let node = &self.nodes()[host];
        let [site] = node.bodies[stage].sites(func)[..] else { return false };
        let vector = node.placement().and_then(|placement| placement.stages[stage].vector());
        let is_in_order =
            site.indices.first().and_then(|first| first.shifted_variable()) == vector.map(|v| v.var);
        let vars = self.graph().funcs[host].stages[stage].variables();
        !self.graph().funcs[func].func.has_updates()
            && is_in_order
            && site.varies() & HIDDEN == 0
            && vars
                .map(|(var, _)| var)
                .all(|var| site.indices.iter().any(|index| index.shifted_variable() == Some(var)))
    }

    /// The nests with the next Func at each useful frame among `depths`.
    pub(super) fn placed(&self, demand: &[Frame], depths: std::ops::Range<usize>) -> Vec<LoopNest> {
        let func = self.nodes().len();
        let nests = self.sites(func, demand, depths).into_iter().map(|(compute, store)| {
            let mut nest = self.clone();
            let placement = self.usual_placement(func, demand, compute, store);
            nest.push(Choice::Stored(self.settled(func, placement, demand)), demand);
            nest
        });
        nests.collect()
    }

    /// Pairs of frames at which to compute and to store.
    pub(super) fn sites(
        &self,
        func: usize,
        demand: &[Frame],
        depths: std::ops::Range<usize>,
    ) -> Vec<(usize, usize)> {
        let work = |depth: usize| demand[depth].count * points(&demand[depth].region);
        let is_affordable = |depth: usize| work(depth) <= MOST_RECOMPUTATION * work(0);
        let deepest = if self.is_crowded(func, demand) { 0 } else { MOST_DEPTH };
        let mut sites = Vec::new();
        for depth in depths.filter(|&depth| depth <= deepest && self.can_hold(demand, depth)) {
            // A loop of one trip further in gives the same, with a region that is surely bounded.
            let has_twin = (1..deepest).contains(&depth)
                && self.can_hold(demand, depth + 1)
                && demand[depth + 1].count == demand[depth].count;
            if !has_twin && is_affordable(depth) {
                sites.push((depth, depth));
            }
            if self.can_slide(func, demand, depth) && is_affordable(depth - 1) {
                sites.push((depth, depth - 1));
            }
        }
        let allowed = |(compute, store)| self.allowed_sites(func, demand, [compute, store]).into();
        sites.into_iter().map(allowed).unique().collect()
    }

    fn is_crowded(&self, func: usize, demand: &[Frame]) -> bool {
        let Some(root) = demand.get(1).and_then(|frame| frame.site.func()) else { return false };
        self.funcs_under(root).take_while(|&other| other < func).count() >= MOST_FUNCS_PER_NEST
    }

    /// Whether the frame is a loop that will exist, and is outside all straight-line code.
    fn can_hold(&self, demand: &[Frame], depth: usize) -> bool {
        let Some(frame) = demand.get(depth) else { return false };
        let Site::Loop { func, stage, depth } = frame.site else { return true };
        let Some(placement) = self.nodes()[func].placement() else { return false };
        let list = &placement.stages[stage].list;
        let (inside, outside) = list.split_at(list.len() - 1 - depth);
        let has_name = match &self.graph().funcs[func].pin.stages[stage] {
            pin if pin.is_kept() => pin.name_at(depth).is_some(),
            // Parallel loops are fused into the innermost of them.
            _ => inside.last().is_none_or(|inner| inner.kind != LoopKind::Parallel),
        };
        has_name && !outside.iter().any(|each| each.is_flat())
    }

    /// Windows slide by whole rows, which keeps vectors full.
    fn can_slide(&self, func: usize, demand: &[Frame], depth: usize) -> bool {
        let is_row = |dim: usize| dim > 0 && self.graph().funcs[func].func.is_always_pure_in(dim);
        depth > 0
            && self.can_hold(demand, depth - 1)
            && sliding_dimension(&demand[depth - 1..=depth])
                .is_some_and(|dim| is_row(dim) && self.moves_alone(func, dim))
    }

    /// At `(y % 8, y / 8)` the regions here show one dimension that moves. The compiler sees two, and cannot slide.
    fn moves_alone(&self, func: usize, dim: usize) -> bool {
        let bodies = self.readers(func).into_iter().map(|(host, stage)| &self.nodes()[host].bodies[stage]);
        bodies.flat_map(|body| body.sites(func)).all(|site| {
            let mut others = site.indices.iter().enumerate().filter(|&(other, _)| other != dim);
            others.all(|(_, index)| {
                (!index.wraps && index.periodic == 0) || index.varies() & site.indices[dim].varies() == 0
            })
        })
    }

    /// `shape` is given each stage of `func` when `region` is computed at a time.
    fn with_tiler<T>(
        &self,
        (func, stage): (usize, usize),
        (region, is_root): (&[Span], bool),
        shape: impl FnOnce(&Tiler) -> T,
    ) -> T {
        let (graph, info) = (self.graph(), &self.graph().funcs[func].stages[stage]);
        let body = self.nodes().get(func).and_then(|node| node.bodies.get(stage)).unwrap_or(&info.body);
        shape(&Tiler { target: &graph.target, stage: info, body, ranges: &info.ranges(region), is_root })
    }

    /// The stage that does the most work, whose loops the others follow.
    fn main_stage(&self, func: usize) -> usize {
        let work = |stage: &Stage| {
            points(&stage.ranges(&self.graph().buffers[func].region)) * (stage.body.size + 1.0)
        };
        let stages = self.graph().funcs[func].stages.iter().map(work);
        stages.position_max_by(f64::total_cmp).unwrap_or(0)
    }

    pub(super) fn usual_placement(
        &self,
        func: usize,
        demand: &[Frame],
        compute: usize,
        store: usize,
    ) -> Placement {
        let mut region = demand[compute].region.clone();
        if let Some(dim) = sliding_dimension(&demand[store..=compute]) {
            region[dim] = region[dim].tile(1, region[dim].certainty);
        }
        let (at, main) = ((&region[..], compute == 0), self.main_stage(func));
        let tiling = self.with_tiler((func, main), at, |tiler| tiler.usual(tiler.usual_vector_var()));
        self.tiled((func, main), at, &tiling, [demand[compute].site, demand[store].site])
    }

    fn tiled(
        &self,
        (func, main): (usize, usize),
        at: (&[Span], bool),
        tiling: &Tiling,
        sites: [Site; 2],
    ) -> Placement {
        let info = &self.graph().funcs[func];
        let loops = |stage: usize| {
            self.with_tiler((func, stage), at, |tiler| match stage == main {
                true => tiler.loops(tiling),
                false => tiler.loops(&tiler.adopt(tiling, &info.stages[main])),
            })
        };
        let innermost = if info.is_output {
            0
        } else {
            self.with_tiler((func, main), at, |tiler| tiler.innermost(tiling))
        };
        let stages = (0..info.stages.len()).map(loops).collect();
        Placement { compute: sites[0], store: sites[1], innermost, aligned: 0, stages }
    }

    /// The placements of a stored Func at its present site, with the tilings that `shapes` gives for one stage.
    fn retiled(
        &self,
        (func, stage): (usize, usize),
        shapes: impl FnOnce(&Tiler, &Loops) -> Vec<Tiling>,
    ) -> Vec<Placement> {
        let node = &self.nodes()[func];
        let Some((old, realization)) = node.placement().zip(node.realization.as_ref()) else {
            return Vec::new();
        };
        let at = (&realization.region[..], realization.compute == 0);
        let tilings = self.with_tiler((func, stage), at, |tiler| shapes(tiler, &old.stages[stage]));
        let placements =
            tilings.iter().map(|tiling| self.tiled((func, stage), at, tiling, [old.compute, old.store]));
        placements.filter(|placement| self.is_compact(func, placement)).unique().collect()
    }

    pub(super) fn other_tilings(&self, func: usize) -> Vec<Placement> {
        self.retiled((func, self.main_stage(func)), |tiler, _| tiler.alternatives())
    }

    /// Whether the blocks of `placement` keep within the limits on code size.
    pub(super) fn is_compact(&self, func: usize, placement: &Placement) -> bool {
        let stages = self.graph().funcs[func].stages.iter().zip(&self.nodes()[func].bodies);
        stages.zip(&placement.stages).all(|((stage, body), loops)| {
            let ranges = stage.ranges(&self.graph().buffers[func].region);
            let unrolled = loops.list.iter().filter(|each| each.kind == LoopKind::Unrolled);
            let copies: f64 = unrolled.map(|each| f64::from(each.trips(ranges[each.var].extent()))).product();
            copies == 1.0 || (copies <= MOST_COPIES && copies * body.size <= MOST_BLOCK_OPERATIONS)
        })
    }

    /// Other loops for the Funcs around every use of `func`, which might suit it better.
    fn host_tilings(&self, func: usize, demand: &[Frame]) -> Vec<(usize, Placement)> {
        let Some(Site::Loop { func: host, stage, .. }) = demand.last().map(|frame| frame.site) else {
            return Vec::new();
        };
        let holds_funcs = |host: usize| {
            let mut placements = self.nodes()[host..].iter().filter_map(|node| node.placement());
            placements.any(|placement| placement.compute.func() == Some(host))
        };
        let mut options = Vec::new();
        if !holds_funcs(host) {
            let info = &self.graph().funcs[func];
            let accumulates =
                info.func.is_pointwise() && info.stages.iter().any(|stage| stage.reduction_trips() >= 8.0);
            let placements = self.retiled((host, stage), |tiler, loops| {
                let present = tiler.like(loops);
                let mut tilings = if tiler.is_root { tiler.tile_sizes(&present) } else { Vec::new() };
                for block in if accumulates { tiler.register_tiles(&present) } else { Vec::new() } {
                    tilings.extend(tiler.in_panels(&block));
                    tilings.push(block);
                }
                tilings
            });
            options.extend(placements.into_iter().map(|placement| (host, placement)));
        }
        if let Site::Loop { func: root, stage, .. } = demand[1].site
            && holds_funcs(root)
        {
            options.extend(self.larger_tiles((root, stage)).into_iter().map(|placement| (root, placement)));
        }
        options
    }

    /// `placement` made legal where it now stands, with its steps and guards filled in.
    pub(super) fn settled(&self, func: usize, mut placement: Placement, demand: &[Frame]) -> Placement {
        let wanted = position(demand, placement.compute);
        let compute = (0..=wanted).rfind(|&depth| self.can_hold(demand, depth)).unwrap_or(0);
        let slides = placement.store != placement.compute && self.can_slide(func, demand, compute);
        let [compute, store] = self.allowed_sites(func, demand, [compute, compute - usize::from(slides)]);
        let (info, slides) = (&self.graph().funcs[func], store < compute);
        (placement.compute, placement.store) = (demand[compute].site, demand[store].site);
        placement.aligned &= if slides { 1 } else { !0 } & info.may_overcompute;
        info.pin.impose(&mut placement);
        for (stage, loops) in placement.stages.iter_mut().enumerate() {
            if info.pin.stages[stage].is_kept() {
                continue;
            }
            let tested = info.stages[stage].tested;
            loops.list.retain(|each| each.factor.is_none() || tested & bit(each.var) == 0);
            loops.number_steps();
            let tails = Tails::of(self.graph(), (func, stage), loops, slides);
            loops.specialized = tails.is_conditional();
            for each in &mut loops.list {
                each.guarded = each.factor.is_some()
                    && (!each.is_flat() || tails.of_block[each.var] == Tail::GuardWithIf);
                if compute > 0 && each.kind == LoopKind::Parallel {
                    each.kind = LoopKind::Serial;
                }
            }
        }
        placement
    }
}
