//! From any legal schedule to a loop nest.
//!
//! A nest has no field for most shared loops, nor for prefetches, explicit bounds, folds or kinds of memory. A space
//! holds those as kept directives, and refuses a schedule that has others.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::equivalence::are_equivalent;
use crate::ir::{Expr, LoopKind, Name};
use crate::options::Options;
use crate::pipeline::{Func, Pipeline, Sizes};
use crate::schedule::{Bound, FuncPlan, Level, Plan, Schedule, Split, StagePlan, Tail};
use crate::space::{
    Choice, Frame, FuncId, Graph, Loop, LoopId, LoopNest, Loops, Placement, Site, Space, SpaceConfig,
    SpaceError, Span, StageId, StageInfo, Variable,
};
use crate::target::Profile;

impl LoopNest {
    /// The nest that `schedule` gives at `sizes`, which also decide between specializations. It is for
    /// costing alone, and so may leave out what it has no field for.
    pub fn of(
        pipeline: &Pipeline,
        sizes: &Sizes,
        options: &Options,
        profile: &'static Profile,
        schedule: &Schedule,
    ) -> Result<LoopNest, SpaceError> {
        let plan = schedule.apply(pipeline)?;
        let graph = Graph::new(&plan, sizes, options, &SpaceConfig::default().with_profile(profile))?;
        Ok(read(Arc::new(graph), &plan, sizes))
    }
}

impl Space {
    /// As [`Space::read`], but only if the moves could have left the nest so, and can go on from it.
    pub fn recover(&self, schedule: &Schedule, sizes: &Sizes) -> Option<LoopNest> {
        let as_read = self.read(schedule, sizes)?;
        let nest = self.root().completed_like(&as_read);
        (self.schedule(&nest) == self.schedule(&as_read)).then_some(nest)
    }

    /// The nest whose [`Space::schedule`] is `schedule`, give or take its spelling, if there is one.
    pub fn read(&self, schedule: &Schedule, sizes: &Sizes) -> Option<LoopNest> {
        let plan = schedule
            .chains
            .starts_with(&self.opening.chains)
            .then(|| schedule.apply(&self.pipeline))?
            .ok()?;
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
        let nest = read(self.graph.clone(), &plan, sizes);
        are_equivalent(&self.schedule(&nest).apply(&self.pipeline).ok()?, &plan).then_some(nest)
    }
}

/// A Func of `graph` that `plan` lacks is inline.
fn read(graph: Arc<Graph>, plan: &Plan, sizes: &Sizes) -> LoopNest {
    let mut reader = Reader { graph: &graph, sizes, depths: FxHashMap::default() };
    let mut nest = LoopNest::new(graph.clone());
    for func in graph.funcs() {
        match plan.funcs.get(&graph[func].func.name) {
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
    sizes: &'a Sizes,
    /// Of each named loop of each stage so far.
    depths: FxHashMap<(StageId, Name), usize>,
}

impl Reader<'_> {
    fn placement(&mut self, func: FuncId, plan: &FuncPlan, demand: &[Frame]) -> Placement {
        // A fixed start tells the compiler the phase of each point, as an aligned one does.
        let modulus = |bound: &Bound| match (&bound.modulus, &bound.remainder) {
            (Some(modulus), Some(_)) => Some(factor_at(self.sizes, modulus)),
            _ => bound.min.as_ref().map(|_| 1),
        };
        let [compute, store, hoist] =
            [plan.compute, plan.store, plan.hoist].map(|level| self.site(level, demand));
        Placement {
            compute,
            store,
            hoist: (hoist != store).then_some(hoist),
            streams: plan.streams,
            joins: plan.stages[0].compute_with.is_some() && !self.graph[func].pin.is_scheduled(),
            innermost: innermost(&self.graph[func].func, plan),
            aligned: plan
                .bounds
                .iter()
                .enumerate()
                .filter_map(|(dim, bound)| Some((dim, modulus(bound)?)))
                .collect(),
            stages: self
                .graph
                .stages(func)
                .zip(&plan.stages)
                .map(|(stage, plan)| self.loops(stage, plan))
                .collect(),
        }
    }

    fn site(&self, level: Level, demand: &[Frame]) -> Site {
        let Level::At { func: name, var, .. } = level else { return Site::Root };
        let host = self.graph.func_named(name);
        let is_around = |frame: &&Frame| match frame.site {
            Site::Loop(LoopId { stage, depth }) if Some(stage.func) == host => {
                self.depths.get(&(stage, var)).is_some_and(|&named| depth <= named)
            }
            site => site.func() < host,
        };
        demand.iter().rfind(is_around).map_or(Site::Root, |frame| frame.site)
    }

    fn loops(&mut self, stage: StageId, plan: &StagePlan) -> Loops {
        let (loops, depths) = loops_of(self.graph, self.sizes, stage, plan);
        self.depths.extend(depths.into_iter().map(|(var, depth)| ((stage, var), depth)));
        loops
    }
}

fn factor_at(sizes: &Sizes, factor: &Expr) -> u32 {
    sizes.evaluate(factor).map_or(1, |value| value.to_i128().clamp(1, 1 << 30) as u32)
}

/// The dimension that is contiguous in memory.
pub fn innermost(func: &Func, plan: &FuncPlan) -> usize {
    func.args.iter().position(|&arg| plan.storage.first().is_some_and(|dim| dim.var == arg)).unwrap_or(0)
}

/// The loops of the branch that runs at `sizes`, and for each name the loops around its own.
pub fn loops_of(
    graph: &Graph,
    sizes: &Sizes,
    stage: StageId,
    mut plan: &StagePlan,
) -> (Loops, Vec<(Name, usize)>) {
    let mut loops = Loops::default();
    while let Some(branch) = plan.specializations.iter().find(|branch| branch.holds_at(sizes)) {
        (plan, loops.specialized) = (&branch.plan, true);
    }
    let mut parts = parts(&graph[stage], &graph.ranges(stage), plan, sizes);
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
fn parts(stage: &StageInfo, ranges: &[Span], plan: &StagePlan, sizes: &Sizes) -> FxHashMap<Name, Vec<Loop>> {
    let whole =
        |(var, variable): (usize, &Variable)| (variable.name, vec![Loop::new(var, None, LoopKind::Serial)]);
    let mut parts: FxHashMap<Name, Vec<Loop>> = stage.variables().map(whole).collect();
    for record in &plan.splits {
        let mut take = |name: &Name| parts.remove(name).unwrap_or_default();
        let made = match record {
            Split::Split { old, outer, inner, factor, tail, .. } => {
                let [inside, outside] = split(take(old), factor_at(sizes, factor), *tail, ranges);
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
        let tail = match tail {
            _ if divides || part.is_guarded() => part.tail,
            Tail::RoundUp | Tail::ShiftInwards => tail,
            // The predicated and blended tails are compiled as guards.
            _ => Tail::GuardWithIf,
        };
        inner.push(Loop { factor: Some(factor), tail, ..*part });
        part.step = part.step.saturating_mul(factor);
        part.factor = part.factor.map(|whole| whole.div_ceil(factor));
    }
    [inner, parts]
}
