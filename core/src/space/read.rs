//! From any legal schedule to a loop nest.
//!
//! What a nest cannot express is left out: shared loops, prefetches, hoisted storage and explicit bounds.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::Space;
use super::choice::{Choice, Loop, Loops, Placement, Site};
use super::graph::{Graph, SpaceError, Stage};
use super::nest::{Frame, LoopNest, StageId};
use super::region::{Span, bit};
use crate::ir::{LoopKind, Name};
use crate::options::Options;
use crate::pipeline::{Func, Pipeline, Sizes};
use crate::schedule::{FuncPlan, Level, Plan, Schedule, Split, StagePlan, Tail};

impl LoopNest {
    /// The nest that `schedule` gives at `sizes`, which also decide between specializations.
    pub fn of(
        pipeline: &Pipeline,
        sizes: &Sizes,
        options: &Options,
        schedule: &Schedule,
    ) -> Result<LoopNest, SpaceError> {
        let plan = schedule.apply(pipeline)?;
        Ok(read(Arc::new(Graph::new(&plan.pipeline, sizes, options)?), &plan, sizes))
    }
}

impl Space {
    /// The nest of which `schedule` is the [`Space::schedule`], if there is one.
    pub fn recover(&self, schedule: &Schedule, sizes: &Sizes) -> Option<LoopNest> {
        let plan =
            schedule.apply(&self.pipeline).ok().filter(|_| schedule.chains.starts_with(&self.opening))?;
        let is_same = |(name, func): (&Name, &Arc<Func>)| {
            let domains =
                |func: &Func| func.stages.iter().map(|stage| stage.domain.clone()).collect::<Vec<_>>();
            self.start
                .pipeline
                .funcs
                .get(name)
                .is_some_and(|own| own.args == func.args && domains(own) == domains(func))
        };
        let is_present = |name: &Name| {
            plan.funcs.contains_key(name) || self.wrappers.iter().any(|wrapper| wrapper.0 == *name)
        };
        if !plan.pipeline.funcs.iter().all(is_same) || !self.start.funcs.keys().all(is_present) {
            return None;
        }
        let as_read = read(self.graph.clone(), &plan, sizes);
        let nest = self.root().followed_by(as_read.nodes().iter().map(|node| node.choice.clone()));
        (self.schedule(&nest) == *schedule).then_some(nest)
    }
}

/// A Func of `graph` that `plan` lacks is inline.
fn read(graph: Arc<Graph>, plan: &Plan, sizes: &Sizes) -> LoopNest {
    let mut reader = Reader { graph: &graph, plan, sizes, depths: FxHashMap::default() };
    let mut nest = LoopNest::new(graph.clone());
    for (func, info) in graph.funcs.iter().enumerate() {
        match plan.funcs.get(&info.func.name) {
            Some(own) if own.compute != Level::Inline => {
                let demand = nest.demand(func);
                nest.push(Choice::Stored(reader.placement(func, own, &demand)), &demand);
            }
            own => {
                let mut dims = own.iter().flat_map(|own| &own.stages).flat_map(|stage| &stage.dims);
                nest.push(Choice::Inline { unrolled: dims.any(|dim| dim.kind == LoopKind::Unrolled) }, &[]);
            }
        }
    }
    nest
}

struct Reader<'a> {
    graph: &'a Graph,
    plan: &'a Plan,
    sizes: &'a Sizes,
    /// Of each named loop of each stage so far.
    depths: FxHashMap<(usize, usize, Name), usize>,
}

impl Reader<'_> {
    fn placement(&mut self, func: usize, plan: &FuncPlan, demand: &[Frame]) -> Placement {
        let is_aligned =
            |&dim: &usize| plan.bounds[dim].remainder.is_some() || plan.bounds[dim].min.is_some();
        Placement {
            compute: self.site(plan.compute, demand),
            store: self.site(plan.store, demand),
            innermost: innermost(&self.graph.funcs[func].func, plan),
            aligned: (0..plan.bounds.len()).filter(is_aligned).fold(0, |mask, dim| mask | bit(dim)),
            stages: plan
                .stages
                .iter()
                .enumerate()
                .map(|(stage, plan)| self.loops(func, stage, plan))
                .collect(),
        }
    }

    fn site(&self, level: Level, demand: &[Frame]) -> Site {
        let Level::At { func: name, var, .. } = level else { return Site::Root };
        let host = self.graph.buffers.iter().position(|buffer| buffer.name == name);
        let is_around = |frame: &&Frame| match frame.site {
            Site::Loop { func, stage, depth } if Some(func) == host => {
                self.depths.get(&(func, stage, var)).is_some_and(|&named| depth <= named)
            }
            site => site.func() < host,
        };
        demand.iter().rfind(is_around).map_or(Site::Root, |frame| frame.site)
    }

    fn loops(&mut self, func: usize, stage: usize, plan: &StagePlan) -> Loops {
        let (mut loops, depths) = loops_of(self.graph, self.sizes, (func, stage), plan);
        // The moves know nothing of the shifts that are written for the sake of sliding windows.
        for &(var, depth) in &depths {
            let level = Level::At { func: self.graph.buffers[func].name, stage: None, var };
            if let Some(each) =
                loops.list.iter_mut().nth_back(depth).filter(|each| !each.guarded && !each.is_flat())
            {
                let slides = |guest: &FuncPlan| guest.compute == level && guest.store != level;
                each.guarded = each.factor.is_some() && self.plan.funcs.values().any(slides);
            }
        }
        self.depths.extend(depths.into_iter().map(|(var, depth)| ((func, stage, var), depth)));
        loops
    }
}

/// The dimension that is contiguous in memory.
pub(super) fn innermost(func: &Func, plan: &FuncPlan) -> usize {
    func.args.iter().position(|&arg| plan.storage.first().is_some_and(|dim| dim.var == arg)).unwrap_or(0)
}

/// The loops of the branch that runs at `sizes`, and for each name the loops around its own.
pub(super) fn loops_of(
    graph: &Graph,
    sizes: &Sizes,
    (func, stage): StageId,
    mut plan: &StagePlan,
) -> (Loops, Vec<(Name, usize)>) {
    let mut loops = Loops::default();
    while let Some(branch) = plan.specializations.iter().find(|branch| branch.holds_at(sizes)) {
        (plan, loops.specialized) = (&branch.plan, true);
    }
    let info = &graph.funcs[func].stages[stage];
    let mut parts = parts(info, &info.ranges(&graph.buffers[func].region), plan, sizes);
    let mut starts = Vec::new();
    for dim in &plan.dims {
        starts.push((dim.var, loops.list.len()));
        loops
            .list
            .extend(parts.remove(&dim.var).into_iter().flatten().map(|part| Loop { kind: dim.kind, ..part }));
    }
    let depths =
        starts.into_iter().map(|(var, start)| (var, loops.list.len().saturating_sub(start + 1))).collect();
    (loops, depths)
}

/// What each named loop consists of, innermost first: one part, unless it is fused.
fn parts(stage: &Stage, ranges: &[Span], plan: &StagePlan, sizes: &Sizes) -> FxHashMap<Name, Vec<Loop>> {
    let whole = |(var, variable): (usize, &super::Variable)| {
        (variable.name, vec![Loop::new(var, None, LoopKind::Serial)])
    };
    let mut parts: FxHashMap<Name, Vec<Loop>> = stage.variables().map(whole).collect();
    for record in &plan.splits {
        let mut take = |name: &Name| parts.remove(name).unwrap_or_default();
        let made = match record {
            Split::Split { old, outer, inner, factor, tail, .. } => {
                let factor =
                    sizes.evaluate(factor).map_or(1, |value| value.to_i128().clamp(1, 1 << 30) as u32);
                let [inside, outside] = split(take(old), factor, *tail, ranges);
                vec![(*inner, inside), (*outer, outside)]
            }
            Split::Fuse { inner, outer, fused } => vec![(*fused, [take(inner), take(outer)].concat())],
            Split::Rename { old, new } | Split::Purify { old, new } => vec![(*new, take(old))],
        };
        parts.extend(made);
    }
    parts
}

/// The inner and the outer parts of a split. The inner loop takes whole parts while they fit.
fn split(mut parts: Vec<Loop>, mut factor: u32, tail: Tail, ranges: &[Span]) -> [Vec<Loop>; 2] {
    let trips = |part: &Loop| part.trips(ranges[part.var].extent());
    let mut inner = Vec::new();
    while parts.len() > 1 && trips(&parts[0]) <= factor {
        factor /= trips(&parts[0]);
        inner.push(parts.remove(0));
    }
    if let Some(part) = parts.first_mut() {
        let divides = part.factor.is_some_and(|whole| whole.is_multiple_of(factor));
        let guards = !divides && !matches!(tail, Tail::RoundUp | Tail::ShiftInwards);
        inner.push(Loop { factor: Some(factor), guarded: part.guarded || guards, ..*part });
        part.step = part.step.saturating_mul(factor);
        part.factor = part.factor.map(|whole| whole.div_ceil(factor));
    }
    [inner, parts]
}
