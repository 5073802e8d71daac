//! Small changes to one decision of a nest.

use itertools::Itertools;

use crate::ir::LoopKind;
use crate::space::{
    Choice, Frame, FuncId, Graph, Loop, LoopNest, Loops, Placement, Realization, Region, StageId, StageInfo,
};

/// Each edit is costed with all the stages of its Func, so more of these would take quadratic time.
const MOST_EDITED_STAGES: usize = 16;

/// The most loops that take one variable by tiles and by blocks.
const MOST_LEVELS: usize = 3;

/// A stored Func, whose placement may change.
pub struct Editing<'a> {
    pub nest: &'a LoopNest,
    pub func: FuncId,
    pub placement: &'a Placement,
    pub realization: &'a Realization,
    pub demand: &'a [Frame],
    /// One for each set of stages that change together.
    pub editors: &'a [LoopEditor<'a>],
}

/// The loops of one stage, and of those that are like it.
pub struct LoopEditor<'a> {
    pub graph: &'a Graph,
    pub id: StageId,
    pub stage: &'a StageInfo,
    pub loops: &'a Loops,
    pub ranges: Region,
    placement: &'a Placement,
    alike: Vec<StageId>,
}

impl LoopNest {
    /// Other choices for `func` that are near its present one: a factor, a loop or the site differs.
    pub fn mutations(&self, func: FuncId) -> Vec<Choice> {
        let Some((placement, realization)) = self[func].stored() else { return Vec::new() };
        let (graph, demand) = (&**self.graph(), &self.demand(func));
        let editor = |alike: Vec<StageId>| {
            let (id, stage) = (alike[0], &graph[alike[0]]);
            LoopEditor {
                graph,
                id,
                stage,
                loops: self.loops(id),
                ranges: stage.ranges(&realization.region),
                placement,
                alike,
            }
        };
        let editors = &self.edited_together(func).into_iter().map(editor).collect_vec();
        let at = Editing { nest: self, func, placement, realization, demand, editors };
        let mut all = self.other_tilings(func);
        all.extend(graph.config.moves().flat_map(|each| (each.edits)(&at)));
        for sites @ [compute, store] in self.sites(func, demand, 0..demand.len()) {
            all.push(self.usual_placement(func, demand, sites));
            all.push(Placement {
                compute: demand[compute].site,
                store: demand[store].site,
                hoist: None,
                ..placement.clone()
            });
        }
        let settled = all.into_iter().map(|new| self.settled(func, new, demand));
        settled
            .filter(|new| new != placement && self.is_compact(func, new))
            .unique()
            .map(Choice::Stored)
            .collect()
    }

    /// Each stage alone if they are few. Of many, those that are alike, and only the sets with most work.
    fn edited_together(&self, func: FuncId) -> Vec<Vec<StageId>> {
        let graph = self.graph();
        let running = graph.stages(func).filter(|&stage| !graph[stage].is_empty);
        if graph[func].stages.len() <= MOST_EDITED_STAGES {
            return running.map(|stage| vec![stage]).collect();
        }
        let likeness = |&stage: &StageId| {
            let StageInfo { vars, is_order_free, tested, .. } = &graph[stage];
            let vars = vars.iter().map(|var| var.map(|var| (var.pure, var.domain))).collect_vec();
            (self.loops(stage), vars, *is_order_free, *tested)
        };
        let work = |set: &[StageId]| set.iter().map(|&stage| graph.work(stage)).sum::<f64>();
        let sets = running.into_group_map_by(likeness).into_values().sorted();
        sets.sorted_by(|a, b| work(b).total_cmp(&work(a))).take(MOST_EDITED_STAGES).collect()
    }
}

impl LoopEditor<'_> {
    /// The placement of the Func after `edit`.
    pub fn edited(&self, edit: impl FnOnce(&mut Loops)) -> Placement {
        let (mut loops, mut placement) = (self.loops.clone(), self.placement.clone());
        edit(&mut loops);
        self.alike.iter().for_each(|stage| placement.stages[stage.index] = loops.clone());
        placement
    }

    /// The loops and their positions, innermost first.
    pub fn each(&self) -> impl Iterator<Item = (usize, Loop)> + Clone {
        self.loops.list.iter().copied().enumerate()
    }

    pub fn extent(&self, var: usize) -> u32 {
        self.ranges[var].extent()
    }

    /// Where the vectorized and unrolled loops of pure variables end.
    pub fn block_end(&self) -> usize {
        self.each().take_while(|(_, each)| each.is_flat() && each.factor.is_some()).count()
    }

    /// Each loop of `kind` that has a factor, with the others that `factors` makes of that and of the most
    /// that could be useful. A loop of one trip goes.
    pub fn rescaled(&self, kind: LoopKind, factors: impl Fn(u32, u32) -> Vec<u32>) -> Vec<Placement> {
        let mut all = Vec::new();
        for (position, each) in self.each().filter(|(_, each)| each.kind == kind) {
            let whole = self.extent(each.var).div_ceil(each.step);
            all.extend(each.factor.into_iter().flat_map(|factor| factors(factor, whole)).map(|factor| {
                self.edited(|loops| match factor {
                    0 | 1 => drop(loops.list.remove(position)),
                    _ => loops.list[position].factor = Some(factor),
                })
            }));
        }
        all
    }

    /// Whether the loops of two variables may change places.
    fn commute(&self, first: usize, second: usize) -> bool {
        let is_order_free = self.stage.is_order_free && self.stage.tested == 0;
        first != second && (self.stage.is_pure(first) || self.stage.is_pure(second) || is_order_free)
    }

    /// Two adjacent loops swapped, both of which are pure or not as `are_pure` says. A serial one that
    /// passes a parallel one takes its kind.
    pub fn swapped(&self, are_pure: bool) -> Vec<Placement> {
        let pairs = self.each().tuple_windows().filter(|((_, inner), (_, outer))| {
            let suits = match (inner.kind, outer.kind) {
                (LoopKind::Serial, LoopKind::Serial) | (LoopKind::Parallel, LoopKind::Parallel) => true,
                (LoopKind::Serial, LoopKind::Parallel) => self.stage.is_pure(inner.var),
                _ => false,
            };
            suits
                && self.commute(inner.var, outer.var)
                && (self.stage.is_pure(inner.var) && self.stage.is_pure(outer.var)) == are_pure
        });
        let swap = |((position, inner), (_, outer)): ((usize, Loop), (usize, Loop))| {
            self.edited(|loops| {
                loops.list[position] = Loop { kind: inner.kind, ..outer };
                loops.list[position + 1] = Loop { kind: outer.kind, ..inner };
            })
        };
        pairs.map(swap).collect()
    }

    /// One more level of tiles: a long loop, pure or not as `is_pure` says, is cut in pieces, and the loop over them moves outwards.
    pub fn split(&self, is_pure: bool) -> Vec<Placement> {
        let serial_end = self.each().take_while(|(_, each)| each.kind != LoopKind::Parallel).count();
        let is_whole =
            |each: &Loop| each.factor.is_none() && !each.is_flat() && self.stage.is_pure(each.var) == is_pure;
        let mut all = Vec::new();
        for (position, each) in self.each().filter(|(_, each)| is_whole(each)) {
            let stays_inside = |(_, outer): &(usize, Loop)| !self.commute(each.var, outer.var);
            let limit = self
                .each()
                .skip(position + 1)
                .find(stays_inside)
                .map_or(serial_end, |(position, _)| position);
            let levels = self.each().filter(|(_, other)| other.var == each.var && !other.is_flat()).count();
            let is_useful = levels < MOST_LEVELS && (each.kind == LoopKind::Parallel || limit > position + 1);
            let trips = each.trips(self.extent(each.var));
            for factor in [trips / 2, trips / 8].into_iter().filter(|&factor| factor >= 2 && is_useful) {
                let inner = Loop::new(each.var, Some(1 << factor.ilog2()), LoopKind::Serial);
                all.push(self.edited(|loops| match each.kind {
                    LoopKind::Parallel => loops.list.insert(serial_end, inner),
                    _ => {
                        loops.list[position] = inner;
                        loops.list.insert(limit, each);
                    }
                }));
            }
        }
        all
    }
}
