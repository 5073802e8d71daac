//! Grows a nest by one Func: where it goes, and then what its own loops are.

use std::iter::repeat;
use std::ops::Range;

use itertools::Itertools;
use rand::Rng;
use rand::seq::IndexedRandom;

use crate::space::kept::Place;
use crate::space::moves::Move;
use crate::space::{Choice, Frame, FuncId, HIDDEN, LoopNest, StageId, points};

/// A Func that needs a place, and the frames that are open to it.
pub struct Placing<'a> {
    pub nest: &'a LoopNest,
    pub func: FuncId,
    pub demand: &'a [Frame],
    /// The positions in `demand` of the loops in which it can be computed.
    pub loops: &'a [usize],
}

impl Placing<'_> {
    /// Whether computing all that is needed in each iteration of a frame keeps within the limit on recomputation.
    pub fn is_affordable(&self, depth: usize) -> bool {
        let work = |depth: usize| self.demand[depth].count * points(&self.demand[depth].region);
        work(depth) <= f64::from(self.nest.graph().config.limits.recomputation) * work(0)
    }
}

impl LoopNest {
    /// The nests with one more Func decided; never none. With `retile`, these include nests in which
    /// the Func around it has other tiles, since tiles show their worth only once something is in them.
    pub fn placements(&self, retile: bool) -> Vec<LoopNest> {
        self.named_placements(retile).into_iter().map(|(_, nest)| nest).collect()
    }

    /// Those, each with the move that offers it. A place at root counts as `compute_at`'s.
    pub fn named_placements(&self, retile: bool) -> Vec<(&'static str, LoopNest)> {
        let (func, mut nests) = (self.next_func(), repeat("inline").zip(self.inlined()).collect_vec());
        if !nests.is_empty() && self.is_trivial(func) {
            return nests;
        }
        let demand = self.demand(func);
        if !nests.is_empty() && !self.may_be_stored(func, &demand) {
            return nests;
        }
        for nest in self.placed(&demand, 0..demand.len()) {
            let slides = nest[func].placement().is_some_and(|it| it.store != it.compute);
            nests.push((if slides { "slide" } else { "compute_at" }, nest));
        }
        for (name, (host, placement)) in if retile { self.host_tilings(func, &demand) } else { Vec::new() } {
            let nest = self.with_placement(host, placement);
            let demand = nest.demand(func);
            let first = demand.iter().position(|frame| frame.site.func() == Some(host));
            nests.extend(repeat(name).zip(nest.placed(&demand, first.unwrap_or(demand.len())..demand.len())));
        }
        nests
    }

    /// This nest, and those in which the Func that was decided last has other loops.
    pub fn tilings(&self) -> Vec<LoopNest> {
        let others = self.funcs().next_back().into_iter().flat_map(|func| {
            self.other_tilings(func).into_iter().map(move |placement| self.with_placement(func, placement))
        });
        [self.clone()].into_iter().chain(others).collect()
    }

    /// Those other loops alone, each with the first move that offers it.
    pub fn named_tilings(&self) -> Vec<(&'static str, LoopNest)> {
        let Some(func) = self.funcs().next_back() else { return Vec::new() };
        let offers = |each: &'static Move| {
            repeat(each.name).zip(self.tilings_by(func, [each].into_iter()).into_iter().skip(1))
        };
        let offers = self.graph().config.moves().flat_map(offers).unique_by(|offer| offer.1.clone());
        offers.map(|(name, placement)| (name, self.with_placement(func, placement))).collect()
    }

    /// This nest completed by random moves.
    pub fn completed_at_random(&self, rng: &mut impl Rng) -> LoopNest {
        let mut nest = self.clone();
        while !nest.is_complete() {
            let (func, retile) = (nest.next_func(), rng.random_bool(0.3));
            nest = nest.placements(retile).choose(rng).cloned().unwrap_or(nest);
            if let Some(placement) = nest.other_tilings(func).choose(rng).filter(|_| rng.random_bool(0.5)) {
                nest = nest.with_placement(func, placement.clone());
            }
        }
        nest
    }

    /// The ways in which the next Func may be inline.
    pub(super) fn inlinings(&self) -> Vec<Choice> {
        let (graph, func) = (self.graph(), self.next_func());
        let fits = |&reader: &StageId| {
            graph.inline(self.body(reader), func, true).size <= graph.config.limits.operations.into()
        };
        match graph[func].pin.place {
            // It is inline because it cannot be stored, and nobody asked for the unrolling.
            Place::Inline { unrolled: true } if !graph[func].pin.has_level => {
                vec![Choice::Inline { unrolled: self.readers(func).iter().all(fits) }]
            }
            Place::Anywhere => self.graph().config.moves().flat_map(|each| (each.inlinings)(self)).collect(),
            Place::Inline { unrolled } => vec![Choice::Inline { unrolled }],
            Place::Stored | Place::Outermost => Vec::new(),
        }
    }

    pub(super) fn inlined(&self) -> Vec<LoopNest> {
        self.inlinings().into_iter().map(|choice| self.with_next(choice, &[])).collect()
    }

    fn with_next(&self, choice: Choice, demand: &[Frame]) -> LoopNest {
        let mut nest = self.clone();
        nest.push(choice, demand);
        nest
    }

    /// Whether the directives that are kept leave `func` a place other than inline.
    pub(super) fn may_be_stored(&self, func: FuncId, demand: &[Frame]) -> bool {
        !matches!(self.graph()[func].pin.place, Place::Inline { .. }) && self.floor(func, demand).is_some()
    }

    /// Whether a pure Func is read once per point and in order, so that storing it cannot pay.
    fn is_trivial(&self, func: FuncId) -> bool {
        let [reader] = self.readers(func)[..] else { return false };
        let [site] = self.body(reader).sites(func)[..] else { return false };
        let along = self.loops(reader).vector().map(|vector| vector.var);
        let mut vars = self.graph()[reader].variables();
        !self.graph()[func].func.has_updates()
            && self.graph()[func].is_constant == self.graph()[reader.func].is_constant
            && site.indices.first().and_then(|first| first.shifted_variable()) == along
            && site.varies() & HIDDEN == 0
            && vars.all(|(var, _)| site.indices.iter().any(|index| index.shifted_variable() == Some(var)))
    }

    /// The nests with the next Func at each useful frame among `depths`.
    pub(super) fn placed(&self, demand: &[Frame], depths: Range<usize>) -> Vec<LoopNest> {
        let func = self.next_func();
        let nests = self.sites(func, demand, depths).into_iter().map(|sites| {
            let placement = self.settled(func, self.usual_placement(func, demand, sites), demand);
            self.with_next(Choice::Stored(placement), demand)
        });
        nests.collect()
    }

    /// Pairs of frames at which to compute and to store. The root is always one.
    pub(super) fn sites(&self, func: FuncId, demand: &[Frame], depths: Range<usize>) -> Vec<[usize; 2]> {
        let config = &self.graph().config;
        let stays_out = self.is_crowded(func, demand) || self.is_free_at_root(func, demand);
        let deepest = if stays_out { 0 } else { config.limits.depth as usize };
        let root = depths.contains(&0).then_some([0, 0]);
        let loops = depths
            .filter(|&depth| (1..=deepest).contains(&depth) && self.can_hold(demand, depth))
            .collect_vec();
        let at = Placing { nest: self, func, demand, loops: &loops };
        let sites = root.into_iter().chain(config.moves().flat_map(|each| (each.sites)(&at)));
        sites
            .sorted_by_key(|sites| sites[0])
            .map(|sites| self.allowed_sites(func, demand, sites))
            .unique()
            .collect()
    }

    /// Whether `func` would be computed once at root, and in every run in the loops of `demand`.
    fn is_free_at_root(&self, func: FuncId, demand: &[Frame]) -> bool {
        let root = demand.get(1).and_then(|frame| frame.site.func());
        self.graph()[func].is_constant && root.is_some_and(|root| !self.graph()[root].is_constant)
    }

    fn is_crowded(&self, func: FuncId, demand: &[Frame]) -> bool {
        let Some(root) = demand.get(1).and_then(|frame| frame.site.func()) else { return false };
        let earlier = self.funcs_under(root).take_while(|&other| other < func);
        earlier.count() >= self.graph().config.limits.funcs_per_nest as usize
    }
}
