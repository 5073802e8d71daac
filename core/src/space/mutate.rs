//! The moves that change one decision of a nest and keep the others as far as they remain legal.

use itertools::Itertools;

use super::body::SHORT;
use super::choice::{Choice, Loop, Loops, Placement, Site};
use super::graph::Stage;
use super::nest::{LoopNest, StageId, position};
use super::region::{Certainty, Mask, Span, bit, points};
use crate::ir::LoopKind;

/// The most lanes of a vector, in native vectors of the stored type.
const MOST_VECTORS: usize = 4;

/// The most copies along one variable.
const MOST_ROWS: u32 = 16;

/// Each edit is costed with all the stages of its Func, so more of these would take quadratic time.
const MOST_EDITED_STAGES: usize = 16;

impl LoopNest {
    /// Other choices for `func` that are near its present one: a factor, a loop or the site differs.
    pub fn mutations(&self, func: usize) -> Vec<Choice> {
        let node = &self.nodes()[func];
        let Some((old, realization)) = node.placement().zip(node.realization.as_ref()) else {
            return Vec::new();
        };
        let (info, demand) = (&self.graph().funcs[func], self.demand(func));
        let mut all = self.other_tilings(func);
        for alike in self.edited_together(func, old) {
            let (index, stage) = (alike[0], &info.stages[alike[0]]);
            let ranges = stage.ranges(&realization.region);
            let lanes =
                (MOST_VECTORS * self.graph().target.vector_bytes() / stage.store.bytes).min(128) as u32;
            let editor = Editor { stage, loops: &old.stages[index], ranges: &ranges, lanes };
            let picked = node.bodies[index].picked();
            let edits =
                editor.rescaled().chain(editor.unrolled()).chain(editor.reordered()).chain(editor.split());
            for (loops, aligned) in edits.map(|loops| (loops, 0)).chain(editor.in_phases(picked)) {
                let mut placement = old.clone();
                alike.iter().for_each(|&index| placement.stages[index] = loops.clone());
                placement.aligned |= aligned;
                all.push(placement);
            }
        }
        for (compute, store) in self.sites(func, &demand, 0..demand.len()) {
            all.push(self.usual_placement(func, &demand, compute, store));
            all.push(Placement { compute: demand[compute].site, store: demand[store].site, ..old.clone() });
        }
        if !info.is_output {
            all.extend((0..realization.region.len()).map(|innermost| Placement { innermost, ..old.clone() }));
        }
        let settled = all.into_iter().map(|placement| self.settled(func, placement, &demand));
        let new = settled.filter(|placement| placement != old && self.is_compact(func, placement));
        new.unique().map(Choice::Stored).collect()
    }

    /// Each stage alone if they are few. Of many, those that are alike, and only the sets with most work.
    fn edited_together(&self, func: usize, placement: &Placement) -> Vec<Vec<usize>> {
        let (stages, region) = (&self.graph().funcs[func].stages, &self.graph().buffers[func].region);
        let running = (0..stages.len()).filter(|&index| !stages[index].is_empty);
        if stages.len() <= MOST_EDITED_STAGES {
            return running.map(|index| vec![index]).collect();
        }
        let likeness = |&index: &usize| {
            let Stage { vars, is_order_free, tested, .. } = &stages[index];
            let vars = vars.iter().map(|var| var.map(|var| (var.pure, var.domain))).collect_vec();
            (&placement.stages[index], vars, *is_order_free, *tested)
        };
        let work = |set: &[usize]| -> f64 {
            set.iter()
                .map(|&index| points(&stages[index].ranges(region)) * (stages[index].body.size + 1.0))
                .sum()
        };
        let sets = running.into_group_map_by(likeness).into_values().sorted();
        sets.sorted_by(|a, b| work(b).total_cmp(&work(a))).take(MOST_EDITED_STAGES).collect()
    }

    /// This nest with one of [`LoopNest::mutations`].
    pub fn with_choice(&self, func: usize, choice: Choice) -> LoopNest {
        match choice {
            Choice::Stored(placement) if self.nodes()[func].realization.is_some() => {
                self.with_placement(func, placement)
            }
            _ => self.prefix(func).followed_by([choice].into_iter().chain(self.choices(func + 1))),
        }
    }

    /// The nests in which `func` is stored if it is now inline, and inline in any other way.
    pub fn with_inlining_changed(&self, func: usize) -> Vec<LoopNest> {
        let (prefix, old) = (self.prefix(func), &self.nodes()[func].choice);
        let mut starts = prefix.inlined();
        starts.retain(|nest| nest.nodes()[func].choice != *old);
        if matches!(old, Choice::Inline { .. }) {
            let demand = prefix.demand(func);
            if prefix.may_be_stored(func, &demand) {
                starts.extend(prefix.placed(&demand, 0..demand.len()));
            }
        }
        starts.into_iter().map(|nest| nest.completed_like(self)).collect()
    }

    fn choices(&self, first: usize) -> impl Iterator<Item = Choice> {
        self.nodes()[first..].iter().map(|node| node.choice.clone())
    }

    /// This nest with its other Funcs decided as nearly as is legal like those of `model`.
    pub fn completed_like(self, model: &LoopNest) -> LoopNest {
        let first = self.nodes().len();
        self.followed_by(model.choices(first))
    }

    /// This nest as it was with only its first Funcs decided.
    pub fn prefix(&self, length: usize) -> LoopNest {
        LoopNest::new(self.graph().clone()).followed_by(self.choices(0).take(length))
    }

    /// Decides the next Funcs as nearly like `choices` as is legal.
    pub(super) fn followed_by(mut self, choices: impl IntoIterator<Item = Choice>) -> LoopNest {
        for choice in choices {
            let func = self.nodes().len();
            if let Choice::Inline { .. } = choice
                && let Some(nest) =
                    self.inlined().into_iter().find(|nest| nest.nodes()[func].choice == choice)
            {
                self = nest;
                continue;
            }
            let demand = self.demand(func);
            let placement = match choice {
                Choice::Stored(placement) => placement,
                Choice::Inline { .. } => self.usual_placement(func, &demand, 0, 0),
            };
            self.push(Choice::Stored(self.settled(func, placement, &demand)), &demand);
        }
        self
    }

    /// Gives a stored Func another placement, and redoes the Funcs in the same outermost loop.
    pub(super) fn with_placement(&self, func: usize, placement: Placement) -> LoopNest {
        let mut nest = self.clone();
        let demand = self.demand(func);
        nest.replace(func, self.settled(func, placement, &demand), &demand);
        let roots = [self.root_of(func), nest.root_of(func)];
        for later in func + 1..self.nodes().len() {
            let Some(old) = self.nodes()[later].placement().filter(|old| old.compute != Site::Root) else {
                continue;
            };
            if roots.contains(&self.root_of(later)) {
                let demand = nest.demand(later);
                let mut placement = nest.settled(later, old.clone(), &demand);
                let sites = [placement.compute, placement.store].map(|site| position(&demand, site));
                // An accumulator goes on matching the block that it is computed for.
                if sites[0] == 0
                    || (self.is_one_block(later) && !self.has_region(later, &demand[sites[0]].region))
                {
                    placement = nest.settled(
                        later,
                        nest.usual_placement(later, &demand, sites[0], sites[1]),
                        &demand,
                    );
                }
                nest.replace(later, placement, &demand);
            }
        }
        nest
    }

    fn has_region(&self, func: usize, region: &[Span]) -> bool {
        let present = self.nodes()[func].realization.iter().flat_map(|realization| &realization.region);
        present.zip(region).all(|(present, span)| present.extent() == span.extent())
    }

    fn is_one_block(&self, func: usize) -> bool {
        let node = &self.nodes()[func];
        let Some((placement, realization)) = node.placement().zip(node.realization.as_ref()) else {
            return false;
        };
        let covers = |loops: &Loops| {
            realization.region.iter().enumerate().all(|(dim, span)| loops.block(dim) >= span.extent())
        };
        placement.stages[1..].iter().any(covers)
    }

    /// The placements of a Func in which the tile of one stage is twice as large in one dimension.
    pub(super) fn larger_tiles(&self, (func, stage): StageId) -> Vec<Placement> {
        let Some(old) = self.nodes()[func].placement() else { return Vec::new() };
        let ranges = self.graph().funcs[func].stages[stage].ranges(&self.graph().buffers[func].region);
        let larger = old.stages[stage].list.iter().enumerate().filter_map(|(position, each)| {
            let factor = each.factor.filter(|_| !each.is_flat())?.checked_mul(2)?;
            let mut placement = old.clone();
            placement.stages[stage].list[position].factor = Some(factor);
            (factor < ranges[each.var].extent().div_ceil(each.step)).then_some(placement)
        });
        larger.collect()
    }
}

/// Makes small changes to the loops of one stage.
struct Editor<'a> {
    stage: &'a Stage,
    loops: &'a Loops,
    ranges: &'a [Span],
    /// The most that a vector may have.
    lanes: u32,
}

impl Editor<'_> {
    fn edited(&self, edit: impl FnOnce(&mut Loops)) -> Loops {
        let mut loops = self.loops.clone();
        edit(&mut loops);
        loops
    }

    fn each(&self) -> impl Iterator<Item = (usize, Loop)> {
        self.loops.list.iter().copied().enumerate()
    }

    fn extent(&self, var: usize) -> u32 {
        self.ranges[var].extent()
    }

    /// Whether the loops of two variables may change places.
    fn commute(&self, first: usize, second: usize) -> bool {
        let is_order_free = self.stage.is_order_free && self.stage.tested == 0;
        first != second && (self.stage.is_pure(first) || self.stage.is_pure(second) || is_order_free)
    }

    /// Where the vectorized and unrolled loops of pure variables end.
    fn block_end(&self) -> usize {
        self.each().take_while(|(_, each)| each.is_flat() && each.factor.is_some()).count()
    }

    /// One factor larger or smaller. A loop of one trip goes.
    fn rescaled(&self) -> impl Iterator<Item = Loops> {
        self.each().flat_map(move |(position, each)| {
            let whole = self.extent(each.var).div_ceil(each.step);
            let factors = match (each.factor, each.kind) {
                (None, _) => Vec::new(),
                (Some(lanes), LoopKind::Vectorized) => {
                    let fits =
                        |&lanes: &u32| (2..=self.lanes.min(whole.next_power_of_two())).contains(&lanes);
                    [lanes / 2, lanes * 2].into_iter().filter(fits).collect()
                }
                (Some(copies), LoopKind::Unrolled) => [1, copies - 1, copies + 1, copies * 2]
                    .map(|copies| copies.min(whole).min(MOST_ROWS))
                    .to_vec(),
                (Some(trips), _) => {
                    // As many tiles as there are now, or one more, of even sizes.
                    let even = [0, 1].map(|more| whole.div_ceil(whole.div_ceil(trips) + more));
                    let factors = [trips / 2, trips.saturating_mul(2)].into_iter().chain(even);
                    factors.filter(|&trips| trips < whole).collect()
                }
            };
            factors.into_iter().map(move |factor| {
                self.edited(|loops| match factor {
                    0 | 1 => drop(loops.list.remove(position)),
                    _ => loops.list[position].factor = Some(factor),
                })
            })
        })
    }

    /// One more variable unrolled: a pure one, or the innermost of the reduction.
    fn unrolled(&self) -> impl Iterator<Item = Loops> {
        let is_unrolled =
            |var: usize| self.each().any(|(_, each)| each.var == var && each.kind == LoopKind::Unrolled);
        let first_serial = self.each().find(|(_, each)| !each.is_flat());
        let vars = self.stage.variables().filter(move |&(var, _)| !is_unrolled(var));
        vars.filter_map(move |(var, variable)| {
            let blocks = self.extent(var).div_ceil(self.loops.block(var));
            let copies = if blocks <= SHORT { blocks } else { 2 };
            if variable.pure {
                let unrolled = Loop::new(var, Some(copies), LoopKind::Unrolled);
                return (copies > 1)
                    .then(|| self.edited(|loops| loops.list.insert(self.block_end(), unrolled)));
            }
            let (position, each) =
                first_serial.filter(|(_, each)| each.var == var && each.step == 1 && copies > 1)?;
            let is_constant = each.factor.is_none() && self.ranges[var].certainty == Certainty::Exact;
            Some(self.edited(|loops| match is_constant && blocks <= SHORT {
                true => loops.list[position].kind = LoopKind::Unrolled,
                false => loops.list.insert(position, Loop::new(var, Some(copies), LoopKind::Unrolled)),
            }))
        })
    }

    /// Variables of `picked` unrolled innermost, one at a time and all together, and those taken in pairs.
    fn in_phases(&self, picked: Mask) -> impl Iterator<Item = (Loops, Mask)> {
        let is_open = |&var: &usize| {
            picked & bit(var) != 0 && self.stage.is_pure(var) && self.loops.phases(var).is_none()
        };
        let open = (0..self.ranges.len()).filter(is_open).filter(|&var| self.extent(var) > 1).collect_vec();
        let sets =
            open.iter().map(|&var| vec![var]).chain((open.len() > 1).then(|| open.clone())).collect_vec();
        sets.into_iter().map(|vars| {
            let (mut loops, mut paired) = (self.loops.clone(), 0);
            for var in vars {
                let phases = if self.extent(var) <= SHORT { self.extent(var) } else { 2 };
                let is_vector = loops.vector().is_some_and(|vector| vector.var == var);
                let position = if is_vector { 0 } else { self.block_end() };
                loops.list.insert(position, Loop::new(var, Some(phases), LoopKind::Unrolled));
                paired |= if phases == 2 { bit(var) } else { 0 };
            }
            (loops, paired)
        })
    }

    /// Two adjacent loops swapped, or the outermost serial one made parallel, or the reverse.
    fn reordered(&self) -> impl Iterator<Item = Loops> {
        self.each().tuple_windows().filter_map(|((position, inner), (_, outer))| {
            let can_swap = self.commute(inner.var, outer.var);
            match (inner.kind, outer.kind) {
                (LoopKind::Serial, LoopKind::Serial) | (LoopKind::Parallel, LoopKind::Parallel)
                    if can_swap =>
                {
                    Some(self.edited(|loops| loops.list.swap(position, position + 1)))
                }
                (LoopKind::Parallel, LoopKind::Parallel) if inner.var != outer.var => None,
                (LoopKind::Serial, LoopKind::Parallel) if can_swap && self.stage.is_pure(inner.var) => {
                    Some(self.edited(|loops| {
                        loops.list.swap(position, position + 1);
                        (loops.list[position].kind, loops.list[position + 1].kind) = (inner.kind, outer.kind);
                    }))
                }
                _ => None,
            }
        })
    }

    /// One more level of tiles: a long loop cut in pieces, with the loop over them moved outwards.
    fn split(&self) -> impl Iterator<Item = Loops> {
        let serial_end = self.each().take_while(|(_, each)| each.kind != LoopKind::Parallel).count();
        let whole = self.each().filter(|(_, each)| each.factor.is_none() && !each.is_flat());
        whole.flat_map(move |(position, each)| {
            let trips = each.trips(self.extent(each.var));
            let stays_inside = |(_, outer): &(usize, Loop)| !self.commute(each.var, outer.var);
            let limit = self
                .each()
                .skip(position + 1)
                .find(stays_inside)
                .map_or(serial_end, |(position, _)| position);
            let levels = self.each().filter(|(_, other)| other.var == each.var && !other.is_flat()).count();
            let is_useful = levels < 3 && (each.kind == LoopKind::Parallel || limit > position + 1);
            [trips / 2, trips / 8].into_iter().filter(move |&factor| factor >= 2 && is_useful).map(
                move |factor| {
                    self.edited(|loops| {
                        let inner = Loop::new(each.var, Some(1 << factor.ilog2()), LoopKind::Serial);
                        if each.kind == LoopKind::Parallel {
                            loops.list.insert(serial_end, inner);
                        } else {
                            loops.list[position] = inner;
                            loops.list.insert(limit, each);
                        }
                    })
                },
            )
        })
    }
}
