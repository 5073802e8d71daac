//! `compute_with`: which stages share which loops, and in what order they run.

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::loops::StageLoops;
use super::site::Spot;
use crate::ir::{Expr, Name, with_stack};
use crate::pipeline::Func;
use crate::schedule::{Alignment, Plan, StagePlan};
use crate::simplify::Simplifier;

/// Reorders `funcs` so that those which share loops are adjacent, producers still first. Returns
/// one name for each such group, by its members.
pub(super) fn order_groups(funcs: &mut IndexMap<Name, Func>, plan: &Plan) -> FxHashMap<Name, Name> {
    let mut leaders: FxHashMap<Name, Name> = funcs.keys().map(|&func| (func, func)).collect();
    for &func in funcs.keys() {
        for with in plan.funcs[&func].stages.iter().filter_map(|stage| stage.compute_with.as_ref()) {
            if let (Some(&new), old) = (leaders.get(&with.func), leaders[&func]) {
                leaders.values_mut().filter(|leader| **leader == old).for_each(|leader| *leader = new);
            }
        }
    }
    let members = funcs.keys().copied().into_group_map_by(|func| leaders[func]);
    if members.len() < funcs.len() {
        let mut order =
            Order { funcs, leaders: &leaders, members, seen: FxHashSet::default(), done: IndexSet::new() };
        funcs.keys().for_each(|&func| order.add(func));
        let done = order.done;
        funcs.sort_by_cached_key(|func, _| done.get_index_of(func));
    }
    leaders
}

struct Order<'a> {
    funcs: &'a IndexMap<Name, Func>,
    leaders: &'a FxHashMap<Name, Name>,
    members: std::collections::HashMap<Name, Vec<Name>>,
    seen: FxHashSet<Name>,
    done: IndexSet<Name>,
}

impl Order<'_> {
    fn add(&mut self, func: Name) {
        let Some(leader) = self.leaders.get(&func).filter(|leader| self.seen.insert(**leader)) else {
            return;
        };
        let members = self.members[leader].clone();
        for callee in members.iter().flat_map(|member| self.funcs[member].callees()).collect_vec() {
            with_stack(|| self.add(callee));
        }
        self.done.extend(members);
    }
}

/// The stages of `group` in the order in which they run. Those in one list share loops, and each of
/// them comes after the stage that it is computed with.
pub(super) fn order_stages(group: &[Name], plan: &Plan) -> Vec<Vec<(Name, usize)>> {
    let parent = |&(func, stage): &(Name, usize)| {
        let with = plan.funcs[&func].stages[stage].compute_with.as_ref()?;
        (with.func != func).then_some((with.func, with.stage))
    };
    let mut waiting = group
        .iter()
        .flat_map(|&func| (0..plan.funcs[&func].stages.len()).map(move |s| (func, s)))
        .collect_vec();
    let mut order = Vec::new();
    while let Some(&first) = waiting.first() {
        let family = |root: (Name, usize)| {
            let (mut family, mut next) = (vec![root], 0);
            while let Some(&member) = family.get(next) {
                family
                    .extend(waiting.iter().filter(|stage| parent(stage) == Some(member) && **stage != root));
                next += 1;
            }
            family
        };
        let is_next = |&(func, stage): &(Name, usize)| stage == 0 || !waiting.contains(&(func, stage - 1));
        let roots =
            waiting.iter().filter(|stage| parent(stage).is_none_or(|parent| !waiting.contains(&parent)));
        let ready = roots.map(|&root| family(root)).find(|family| family.iter().all(is_next));
        // Stages that wait for each other can still run apart.
        let stages = ready.unwrap_or_else(|| vec![first]);
        waiting.retain(|stage| !stages.contains(stage));
        order.push(stages);
    }
    order
}

/// Each pair of stages that `compute_with` joins, and how many loops they share.
pub(super) fn joints(plan: &Plan) -> Vec<([(Name, usize); 2], usize)> {
    let stages =
        plan.funcs.iter().flat_map(|(&func, own)| own.branches().map(move |(index, it)| ((func, index), it)));
    let joint = |(stage, own): ((Name, usize), &StagePlan)| {
        let with = own.compute_with.as_ref()?;
        Some(([stage, (with.func, with.stage)], own.depth(with.var)?))
    };
    stages.filter_map(joint).collect()
}

/// The names of the place inside the first `depth` loops of `stage`: its own, and those of the stages that the
/// schedule has share it. Such a stage may be absent, if simplifying has shown that nothing reads it.
pub(super) fn spots(stage: &StageLoops, depth: usize, joints: &[([(Name, usize); 2], usize)]) -> Vec<Spot> {
    let (mut spots, mut next) = (vec![stage.spot(depth)], 0);
    while let Some(&spot) = spots.get(next) {
        let own = (spot.func, spot.stage);
        for &(func, stage) in
            joints.iter().filter(|it| it.1 >= depth && it.0.contains(&own)).flat_map(|it| &it.0)
        {
            if spots.iter().all(|known| (known.func, known.stage) != (func, stage)) {
                spots.push(Spot { func, stage, ..spot });
            }
        }
        next += 1;
    }
    spots
}

/// Splits `stages` into those that share loop `depth` too.
pub(super) fn sharing_loop<'a>(stages: &[StageLoops<'a>], depth: usize) -> Vec<Vec<StageLoops<'a>>> {
    let mut sets: Vec<Vec<StageLoops>> = Vec::new();
    for stage in stages {
        let shares = |other: &StageLoops| {
            stage.plan.compute_with.as_ref().is_some_and(|with| {
                let is_shared =
                    |stage: &StageLoops| stage.loops.iter().skip(depth).any(|each| each.label == with.var);
                (with.func, with.stage) == (other.func.name, other.index)
                    && is_shared(stage)
                    && is_shared(other)
                    && stage.loops[depth].kind == other.loops[depth].kind
            })
        };
        match sets.iter_mut().find(|set| set.iter().any(shares)) {
            Some(set) => set.push(stage.clone()),
            None => sets.push(vec![stage.clone()]),
        }
    }
    sets
}

/// The iteration of their shared loop `depth` at which each stage starts, and how many there are.
pub(super) fn line_up(stages: &[StageLoops], depth: usize, simplifier: &mut Simplifier) -> (Vec<Expr>, Expr) {
    let lead = &stages[0].loops[depth];
    let start = |stage: &StageLoops| {
        let own = &stage.loops[depth];
        let mut alignments = stage.plan.compute_with.iter().flat_map(|with| &with.alignments);
        match alignments.find(|(var, _)| *var == own.label).map(|(_, alignment)| alignment) {
            Some(Alignment::Start) => Expr::index(0),
            Some(Alignment::End) => &lead.extent - &own.extent,
            Some(Alignment::None) | None => &own.origin - &lead.origin,
        }
    };
    let starts = stages.iter().map(start).collect_vec();
    let first = starts.iter().fold(Expr::index(0), |first, start| first.min(start));
    let offsets = starts.iter().map(|start| simplifier.expr(&(start - &first))).collect_vec();
    let ends = stages.iter().zip(&offsets).map(|(stage, offset)| offset + &stage.loops[depth].extent);
    let extent = simplifier.expr(&ends.reduce(|last, end| last.max(end)).expect("there is a stage"));
    (offsets, extent)
}
