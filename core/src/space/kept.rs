//! Directives that a user has written, as limits on the moves.
//!
//! The schedule of a nest starts with them, word for word, and adds only what they leave open.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::convert::{innermost, loops_of};
use super::{Frame, FuncId, FuncInfo, Graph, LoopId, LoopNest, Loops, Mask, Placement, Site, StageId, bit};
use crate::bounds::unstorable;
use crate::ir::{LoopKind, Name};
use crate::pipeline::Sizes;
use crate::schedule::{Bound, FuncPlan, Given, Level, OUTERMOST, Plan, StagePlan};

/// What is left to decide for one Func.
#[derive(Clone, Default)]
pub(super) struct Pin {
    pub place: Place,
    /// Whether a kept directive says where it is computed.
    pub has_level: bool,
    /// The loops that must be around it: its own levels, and those of producers that it reads.
    within: Vec<Level>,
    compute: Level,
    store: Level,
    hoist: Level,
    /// The contiguous dimension, if the layout is given.
    pub innermost: Option<usize>,
    streams: bool,
    pub stages: Vec<StagePin>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Place {
    #[default]
    Anywhere,
    /// Anywhere but inline.
    Stored,
    /// As far out as [`Pin::within`] allows.
    Outermost,
    Inline {
        unrolled: bool,
    },
}

#[derive(Clone)]
pub(super) enum StagePin {
    Open {
        /// The variables at whose loops a kept level lies. They stay whole, and keep their names.
        named: Mask,
        is_serial: bool,
    },
    Kept {
        loops: Box<Loops>,
        /// Each loop that can hold a Func, with the number of loops around it.
        depths: Vec<(Name, usize)>,
    },
}

impl Pin {
    /// For a Func that no directive concerns.
    pub fn none(stages: usize) -> Pin {
        Pin { stages: vec![StagePin::Open { named: 0, is_serial: false }; stages], ..Pin::default() }
    }

    /// Whether some directive says where the Func goes, or how it is laid out.
    pub fn is_scheduled(&self) -> bool {
        self.has_level
            || self.innermost.is_some()
            || self.place == Place::Stored
            || self.place == Place::Outermost
    }
}

impl StagePin {
    /// The name of a kept loop that can hold a Func.
    pub fn name_at(&self, depth: usize) -> Option<Name> {
        let StagePin::Kept { depths, .. } = self else { return None };
        depths.iter().find(|entry| entry.1 == depth).map(|entry| entry.0)
    }

    pub fn is_kept(&self) -> bool {
        matches!(self, StagePin::Kept { .. })
    }
}

/// What the levels of other Funcs ask of the one in whose loops they lie.
#[derive(Clone, Default)]
struct Guests {
    /// The loops that they name, in one stage or in all.
    loops: Vec<(Option<usize>, Name)>,
    /// Whether one is stored outside the loop in which it is computed, so that none between may be parallel.
    span_loops: bool,
    /// Whether one shares its loops.
    share_loops: bool,
}

impl Graph {
    /// `plan` has its levels as they were given.
    pub(super) fn pin(&mut self, plan: &Plan, given: &FxHashMap<Name, Given>, sizes: &Sizes) {
        let guests = guests(plan);
        let unstorable = unstorable(&plan.pipeline, sizes);
        for func in self.funcs() {
            let name = self[func].func.name;
            if given.contains_key(&name) || guests.contains_key(&name) {
                let (given, guests) = (given.get(&name).cloned(), guests.get(&name).cloned());
                let kept = Kept {
                    plan: &plan.funcs[&name],
                    given: given.unwrap_or_default(),
                    guests: guests.unwrap_or_default(),
                };
                self.func_mut(func).pin = kept.pin(self, func, sizes);
            }
            if unstorable.contains(&name) && self[func].pin.place == Place::Anywhere {
                self.func_mut(func).pin.place = Place::Inline { unrolled: self[func].inline[1].is_some() };
            }
            // A stage that does nothing gets no directives.
            for stage in self.stages(func).filter(|&stage| self[stage].is_empty).collect_vec() {
                if !self[func].pin.stages[stage.index].is_kept() {
                    let (loops, depths) =
                        loops_of(self, sizes, stage, &plan.funcs[&name].stages[stage.index]);
                    self.func_mut(func).pin.stages[stage.index] =
                        StagePin::Kept { loops: Box::new(loops), depths };
                }
            }
        }
        // A fixed range may have no room for the points that rounding up asks for.
        let is_fixed = plan.funcs.values().any(has_fixed_range);
        for func in self.funcs() {
            levels(&plan.funcs[&self[func].func.name]).for_each(|level| self.enclose(func, level));
            self.func_mut(func).may_overcompute &= if is_fixed { 0 } else { Mask::MAX };
        }
    }

    /// Puts `func`, and every Func on the way from it to the owner of `level`, inside that loop.
    fn enclose(&mut self, func: FuncId, level: Level) {
        let Some(host) = self.host(level) else { return };
        let (mut pending, mut seen) = (vec![func], FxHashSet::default());
        while let Some(func) = pending.pop() {
            if func > host && seen.insert(func) {
                self.func_mut(func).pin.within.push(level);
                pending.extend(&self[func].consumers);
            }
        }
    }

    fn host(&self, level: Level) -> Option<FuncId> {
        let Level::At { func, .. } = level else { return None };
        self.func_named(func)
    }
}

fn levels(plan: &FuncPlan) -> impl Iterator<Item = Level> + use<> {
    [plan.compute, plan.store, plan.hoist].into_iter().filter(|level| *level != Level::Inline).unique()
}

fn has_fixed_range(plan: &FuncPlan) -> bool {
    plan.bounds.iter().any(|bound| bound.extent.is_some())
        || plan.storage.iter().any(|dim| dim.extent.is_some() || dim.fold.is_some())
}

fn guests(plan: &Plan) -> FxHashMap<Name, Guests> {
    let mut guests = FxHashMap::<Name, Guests>::default();
    for own in plan.funcs.values() {
        for level in levels(own) {
            let Level::At { func, stage, var } = level else { continue };
            let entry = guests.entry(func).or_default();
            entry.loops.push((stage, var));
            entry.span_loops |= levels(own).count() > 1;
        }
        for with in own.stages.iter().filter_map(|stage| stage.compute_with.as_ref()) {
            guests.entry(with.func).or_default().share_loops = true;
        }
    }
    guests
}

/// All that the directives say of one Func.
struct Kept<'a> {
    plan: &'a FuncPlan,
    given: Given,
    guests: Guests,
}

impl Kept<'_> {
    fn pin(&self, graph: &Graph, func: FuncId, sizes: &Sizes) -> Pin {
        let (info, stages) =
            (&graph[func], graph.stages(func).map(|it| self.stage(graph, it, sizes)).collect_vec());
        Pin {
            place: self.place(info, &stages),
            has_level: self.given.level,
            within: Vec::new(),
            compute: self.plan.compute,
            store: self.plan.store,
            hoist: self.plan.hoist,
            streams: self.plan.streams,
            innermost: self.given.storage.then(|| innermost(&info.func, self.plan)),
            stages,
        }
    }

    fn place(&self, info: &FuncInfo, stages: &[StagePin]) -> Place {
        let dims = || self.plan.branches().flat_map(|(_, branch)| &branch.dims);
        if self.given.level && self.plan.compute == Level::Inline && !info.is_output {
            return Place::Inline { unrolled: dims().any(|dim| dim.kind == LoopKind::Unrolled) };
        }
        let has_loops = stages.iter().any(StagePin::is_kept);
        // The user's tails may reach beyond a small tile.
        let may_overcompute = (0..info.func.args.len()).all(|dim| info.may_overcompute & bit(dim) != 0);
        let shares_loops =
            self.guests.share_loops || self.plan.stages.iter().any(|stage| stage.compute_with.is_some());
        let stays_out = levels(self.plan).next().is_some()
            || (has_loops && !may_overcompute)
            || dims().any(|dim| dim.kind == LoopKind::Parallel)
            || has_fixed_range(self.plan)
            || self.plan.bounds.iter().any(|bound| *bound != Bound::default())
            || shares_loops
            || self.guests.span_loops;
        match has_loops || self.given.storage || !self.guests.loops.is_empty() {
            _ if stays_out => Place::Outermost,
            true => Place::Stored,
            false => Place::Anywhere,
        }
    }

    fn stage(&self, graph: &Graph, id: StageId, sizes: &Sizes) -> StagePin {
        let (stage, plan) = (id.index, &self.plan.stages[id.index]);
        let names = self.guests.loops.iter().filter(|(which, _)| which.is_none_or(|which| which == stage));
        let names = names.map(|(_, var)| *var).collect_vec();
        let variables = graph[id].variables();
        let named = variables.filter(|(_, variable)| names.contains(&variable.name));
        let named: Mask = named.fold(0, |mask, (var, _)| mask | bit(var));
        // Two named loops must also keep their order.
        if !self.given.loops.contains(&stage)
            && is_untouched(plan)
            && !self.guests.share_loops
            && named.count_ones() < 2
        {
            return StagePin::Open { named, is_serial: self.guests.span_loops };
        }
        let (loops, mut depths) = loops_of(graph, sizes, id, plan);
        if !plan.specializations.is_empty() || plan.compute_with.is_some() || self.guests.share_loops {
            depths.retain(|(name, _)| names.contains(name));
        }
        StagePin::Kept { loops: Box::new(loops), depths }
    }
}

/// An `rfactor` or a clone may hand a stage loops that no directive of its own made.
fn is_untouched(plan: &StagePlan) -> bool {
    plan.splits.is_empty() && plan.dims.iter().all(|dim| dim.kind == LoopKind::Serial)
}

impl LoopNest {
    /// The outermost of the frames `demand` at which `func` may be computed. There is none if it
    /// must be in a loop of several stages, which a nest cannot express.
    pub(super) fn floor(&self, func: FuncId, demand: &[Frame]) -> Option<usize> {
        let mut depths = self.graph()[func].pin.within.iter().map(|&level| self.frame_of(level, demand));
        depths.try_fold(0, |floor, depth| Some(floor.max(depth?)))
    }

    /// The frames at which to compute and to store `func` that are nearest to `wanted` and allowed.
    pub(super) fn allowed_sites(&self, func: FuncId, demand: &[Frame], wanted: [usize; 2]) -> [usize; 2] {
        let (pin, floor) = (&self.graph()[func].pin, self.floor(func, demand).unwrap_or(0));
        match pin.place {
            // No frame lies between a stage and its loops, so the one around the stage stands in.
            _ if matches!(pin.compute, Level::At { var, .. } if var == OUTERMOST) => {
                let host = self.graph().host(pin.compute).and_then(|host| self.nodes().get(host.position()));
                [host.and_then(|host| host.realization.as_ref()).map_or(0, |host| host.compute.min(floor)); 2]
            }
            Place::Outermost => {
                [floor, self.frame_of(pin.store, demand).map_or(floor, |store| store.min(floor))]
            }
            _ if wanted[0] < floor => [floor; 2],
            _ => wanted,
        }
    }

    /// If the directives leave no choice of where `func` is allocated: the frame that they give, if any.
    pub(super) fn kept_hoist(&self, func: FuncId, demand: &[Frame]) -> Option<Option<usize>> {
        let pin = &self.graph()[func].pin;
        (pin.place == Place::Outermost).then(|| self.frame_of(pin.hoist, demand))
    }

    fn frame_of(&self, level: Level, demand: &[Frame]) -> Option<usize> {
        let Level::At { var: name, .. } = level else { return (level == Level::Root).then_some(0) };
        let host = self.graph().host(level)?;
        demand.iter().position(|frame| match frame.site {
            Site::Loop(LoopId { stage, depth }) => {
                stage.func == host && self.depth_of(stage, name) == Some(depth)
            }
            Site::Root => false,
        })
    }

    /// The loops of a stage around the one that kept levels know as `name`.
    fn depth_of(&self, stage: StageId, name: Name) -> Option<usize> {
        let list = &self.loops(stage).list;
        match &self.graph()[stage.func].pin.stages[stage.index] {
            StagePin::Kept { depths, .. } if name == OUTERMOST => depths.iter().map(|entry| entry.1).min(),
            StagePin::Kept { depths, .. } => depths.iter().find(|entry| entry.0 == name).map(|entry| entry.1),
            // Parallel loops are fused into the innermost of them.
            StagePin::Open { .. } if name == OUTERMOST => {
                Some(list.iter().filter(|each| each.kind == LoopKind::Parallel).count().saturating_sub(1))
            }
            StagePin::Open { .. } => list
                .iter()
                .rev()
                .position(|each| self.graph()[stage].vars[each.var].is_some_and(|var| var.name == name)),
        }
    }
}

impl Pin {
    /// Makes the layout and the loops of `placement` agree with the directives.
    pub fn impose(&self, placement: &mut Placement) {
        if let Some(innermost) = self.innermost {
            (placement.innermost, placement.aligned, placement.streams) =
                (innermost, Default::default(), self.streams);
        }
        for (pin, loops) in self.stages.iter().zip(&mut placement.stages) {
            match *pin {
                StagePin::Kept { loops: ref kept, .. } => loops.clone_from(kept),
                StagePin::Open { named: 0, is_serial: false } => {}
                StagePin::Open { named, is_serial } => {
                    loops.list.retain(|each| each.factor.is_none() || named & bit(each.var) == 0);
                    // Fusing would take the name of an outer parallel loop.
                    let inside = loops.list.iter().position(|each| named & bit(each.var) != 0);
                    let serial = if is_serial { loops.list.len() } else { inside.unwrap_or(0) };
                    for each in loops.list[..serial].iter_mut().filter(|each| each.kind == LoopKind::Parallel)
                    {
                        each.kind = LoopKind::Serial;
                    }
                }
            }
        }
    }
}
