//! Checks where each Func is computed and stored, once all loops are known.
//!
//! Ensures: the compute level encloses every use, in every specialization; the store level encloses
//! it, and the hoisting level that; no parallel or vector loop lies between them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::fusion;
use crate::ir::{LoopKind, Name, calls_in};
use crate::schedule::apply::loops::find_loop;
use crate::schedule::apply::{History, find_stage, unknown_func};
use crate::schedule::error::{Checked, Refusal, stage_label};
use crate::schedule::{Directive, FuncPlan, Level, Plan, Prefetch, ScheduleError, StagePlan};

/// Fills in the levels that were left out, drops what has no effect and checks the rest.
pub(in crate::schedule) fn settle(plan: &mut Plan, history: &History) -> Result<(), ScheduleError> {
    for (func, own) in plan.pipeline.funcs.values().zip(plan.funcs.values_mut()) {
        let blame = |test: fn(&Directive) -> bool| history.blame(func.name, |_, directive| test(directive));
        if plan.pipeline.output(func.name).is_some() {
            let is_inner = |level: Level| matches!(level, Level::At { .. });
            if [own.compute, own.store, own.hoist].into_iter().any(is_inner) {
                return Err(Refusal::new(format!("`{}` is an output, so it stays at root", func.name))
                    .at(blame(|directive| matches!(directive.level(), Some(Level::At { .. })))));
            }
            // The caller lays out an output.
            let (stages, bounds) = (std::mem::take(&mut own.stages), std::mem::take(&mut own.bounds));
            *own = FuncPlan {
                compute: Level::Root,
                stages,
                bounds,
                streams: own.streams,
                ..FuncPlan::without_stages(func)
            };
        } else if own.compute == Level::Inline {
            if own.store != Level::Inline || own.hoist != Level::Inline {
                return Err(inlined(func.name, "it cannot be stored further out").at(blame(|directive| {
                    matches!(directive, Directive::Store(_) | Directive::HoistStorage(_))
                })));
            }
            if !func.has_updates() {
                if needs_loops(&own.stages[0]) {
                    return Err(inlined(func.name, "it has no loops of its own").at(blame(asks_for_loops)));
                }
                *own = FuncPlan::new(func);
            }
        }
        own.store = if own.store == Level::Inline { own.compute } else { own.store };
        own.hoist = if own.hoist == Level::Inline { own.store } else { own.hoist };
    }
    fusion::check(plan, history)?;
    let nest = Nest::of(plan, history)?;
    nest.check_companions(history)?;
    for (func, stage, prefetch) in nest.idle_prefetches(history)? {
        forget(&mut plan.funcs[&func].stages[stage], &prefetch);
    }
    Ok(())
}

fn inlined(func: Name, consequence: &str) -> Refusal {
    Refusal::new(format!("`{func}` is inlined, so {consequence}"))
        .help(format!("give `{func}` a `compute_root()` or a `compute_at(..)`"))
}

fn needs_loops(stage: &StagePlan) -> bool {
    stage.dims.iter().any(|dim| dim.kind != LoopKind::Serial)
        || !stage.specializations.is_empty()
        || stage.failure.is_some()
        || stage.compute_with.is_some()
}

fn asks_for_loops(directive: &Directive) -> bool {
    use Directive::{ComputeWith, Mark, Specialize, SpecializeFail};
    matches!(directive, Mark { .. } | Specialize(_) | SpecializeFail(_) | ComputeWith(_))
}

fn forget(stage: &mut StagePlan, prefetch: &Prefetch) {
    stage.prefetches.retain(|other| other != prefetch);
    stage.specializations.iter_mut().for_each(|branch| forget(&mut branch.plan, prefetch));
}

/// Inside the outermost `depth` loops of one branch of a stage.
#[derive(Clone, Copy)]
struct Place<'a> {
    func: Name,
    stage: usize,
    branch: &'a StagePlan,
    depth: usize,
}

impl Place<'_> {
    fn key(&self) -> (*const StagePlan, usize) {
        (self.branch, self.depth)
    }

    /// A parallel or vector loop around this place, other than the outermost `depth` ones.
    fn concurrent_below(&self, depth: usize) -> Option<String> {
        let dim =
            self.branch.dims.iter().rev().take(self.depth).skip(depth).find(|dim| dim.is_concurrent())?;
        Some(format!("`{}` of {}", dim.var, stage_label(self.func, self.stage)))
    }
}

/// The loop nest, as the places around each Func.
struct Nest<'a> {
    plan: &'a Plan,
    /// Where each Func is computed; for an inline one, where it is used. Root has no entry.
    places: FxHashMap<Name, Vec<Place<'a>>>,
}

/// The loops at a level that enclose some places.
struct Enclosure<'a> {
    places: Vec<Place<'a>>,
    /// A parallel or vector loop on the way there.
    crossed: Option<String>,
}

impl<'a> Nest<'a> {
    fn of(plan: &'a Plan, history: &History) -> Result<Nest<'a>, ScheduleError> {
        let mut nest = Nest { plan, places: FxHashMap::default() };
        let is_flat = |own: &FuncPlan| {
            [own.compute, own.store, own.hoist].iter().all(|level| !matches!(level, Level::At { .. }))
        };
        if plan.funcs.values().all(is_flat) {
            return Ok(nest);
        }
        let mut uses: FxHashMap<Name, Vec<Place>> = FxHashMap::default();
        for (func, own) in plan.pipeline.funcs.values().zip(plan.funcs.values()).rev() {
            let name = func.name;
            nest.place(name, own, uses.remove(&name).unwrap_or_default(), history)?;
            for (stage, definition) in func.stages.iter().enumerate() {
                let innermost =
                    |branch: &'a StagePlan| Place { func: name, stage, branch, depth: branch.dims.len() };
                let places: Vec<Place> = own.stages[stage].branches().into_iter().map(innermost).collect();
                let mut callees = FxHashSet::from_iter([name]);
                for (callee, _) in calls_in(definition.exprs()) {
                    if callees.insert(callee) {
                        uses.entry(callee).or_default().extend(&places);
                    }
                }
            }
        }
        Ok(nest)
    }

    fn place(
        &mut self,
        func: Name,
        own: &FuncPlan,
        uses: Vec<Place<'a>>,
        history: &History,
    ) -> Result<(), ScheduleError> {
        if own.compute == Level::Inline {
            self.places.insert(func, uses);
            return Ok(());
        }
        let blame = |directive: Directive| history.blame(func, |_, other| *other == directive);
        let computed = match own.compute {
            Level::Root => Vec::new(),
            level => {
                let what = format!("cannot compute `{func}` at {}", describe(level));
                let found = self.enclose(uses, level, &what, &format!("`{func}` is used"));
                found.map_err(|refusal| refusal.at(blame(Directive::Compute(level))))?.places
            }
        };
        let stored = self
            .widen(func, computed.clone(), own.compute, own.store, "computed")
            .map_err(|refusal| refusal.at(blame(Directive::Store(own.store))))?;
        self.widen(func, stored, own.store, own.hoist, "stored")
            .map_err(|refusal| refusal.at(blame(Directive::HoistStorage(own.hoist))))?;
        if own.compute != Level::Root {
            self.places.insert(func, computed);
        }
        Ok(())
    }

    /// The places of the storage level `outer`, given those of `inner`, where `func` is `done`.
    fn widen(
        &self,
        func: Name,
        places: Vec<Place<'a>>,
        inner: Level,
        outer: Level,
        done: &str,
    ) -> Checked<Vec<Place<'a>>> {
        if inner == outer {
            return Ok(places);
        }
        let what = format!("cannot store `{func}` at {}", describe(outer));
        if inner == Level::Root {
            return Err(Refusal::new(what).note(format!("`{func}` is {done} at root, outside that loop")));
        }
        let Enclosure { places, crossed } =
            self.enclose(places, outer, &what, &format!("`{func}` is {done}"))?;
        match crossed {
            None => Ok(places),
            Some(concurrent) => Err(Refusal::new(what)
                .note(format!("the iterations of {concurrent} run at once, and would share that storage"))
                .help("store it inside that loop")),
        }
    }

    /// Goes outwards from each of `pending` to `level`. On failure `what` is the reason, and
    /// `event` says what happens in those places.
    fn enclose(
        &self,
        mut pending: Vec<Place<'a>>,
        level: Level,
        what: &str,
        event: &str,
    ) -> Checked<Enclosure<'a>> {
        self.check_exists(level, what)?;
        let outside = |place: Place| {
            let label = stage_label(place.func, place.stage);
            Refusal::new(what).note(format!("{event} outside that loop, within {label}"))
        };
        let mut found = Enclosure { places: Vec::new(), crossed: None };
        let mut seen = FxHashSet::default();
        while let Some(place) = pending.pop() {
            if !seen.insert(place.key()) {
                continue;
            }
            let target = match level {
                Level::At { func, stage, var } if func == place.func => {
                    let depth = place.branch.depth(var).filter(|_| stage.is_none_or(|s| s == place.stage));
                    Some(depth.filter(|&depth| depth <= place.depth).ok_or_else(|| {
                        outside(place)
                            .help("choose a loop further out, which every stage and specialization has")
                    })?)
                }
                _ => None,
            };
            found.crossed = found.crossed.or_else(|| place.concurrent_below(target.unwrap_or(0)));
            match (target, self.shared_with(place), self.places.get(&place.func)) {
                (Some(depth), ..) => found.places.push(Place { depth, ..place }),
                (None, Some(parents), _) => pending.extend(parents),
                (None, None, Some(around)) => pending.extend(around),
                (None, None, None) if level == Level::Root => {}
                (None, None, None) => return Err(outside(place).help("choose a level around every use")),
            }
        }
        Ok(found)
    }

    /// The same place as loops of the stage that this one is computed with.
    fn shared_with(&self, place: Place<'a>) -> Option<Vec<Place<'a>>> {
        let with = place.branch.compute_with.as_ref()?;
        let depth = place.depth.min(place.branch.depth(with.var)?);
        let branches = self.plan.funcs[&with.func].stages[with.stage].branches().into_iter();
        Some(branches.map(|branch| Place { func: with.func, stage: with.stage, branch, depth }).collect())
    }

    fn check_exists(&self, level: Level, what: &str) -> Checked {
        let Level::At { func, stage, var } = level else { return Ok(()) };
        let pipeline = &self.plan.pipeline;
        let host = pipeline.funcs.get(&func).ok_or_else(|| unknown_func(pipeline, func))?;
        let own = &self.plan.funcs[&func];
        if own.compute == Level::Inline && !host.has_updates() {
            return Err(Refusal::new(what)
                .note(format!("`{func}` is inlined, so it has no loops"))
                .help(format!("give `{func}` a `compute_root()` or a `compute_at(..)`")));
        }
        let last = find_stage(host, stage.unwrap_or(own.stages.len() - 1))?;
        let mut branches = own.stages[stage.unwrap_or(0)..=last].iter().flat_map(StagePlan::branches);
        if branches.any(|branch| branch.depth(var).is_some()) {
            return Ok(());
        }
        find_loop(&own.stages[last], func, last, var).map(drop)
    }

    /// One level may stand for loops of several stages. Funcs that share loops must be in the same ones.
    fn check_companions(&self, history: &History) -> Result<(), ScheduleError> {
        let keys =
            |func| self.places.get(&func).into_iter().flatten().map(Place::key).collect::<FxHashSet<_>>();
        for (&func, own) in &self.plan.funcs {
            let mut companions =
                own.stages.iter().filter_map(|stage| Some(stage.compute_with.as_ref()?.func));
            if let Some(other) = companions.find(|&other| keys(other) != keys(func)) {
                return Err(Refusal::new(format!("cannot compute `{func}` with `{other}`"))
                    .note("they are needed by different stages of the Func that they are computed in")
                    .at(history.blame(func, |_, directive| matches!(directive, Directive::ComputeWith(_)))));
            }
        }
        Ok(())
    }

    /// Checks the loops of every prefetch, and finds those whose source has no storage around them.
    fn idle_prefetches(&self, history: &History) -> Result<Vec<(Name, usize, Prefetch)>, ScheduleError> {
        let mut idle = Vec::new();
        for (&func, own) in &self.plan.funcs {
            for (stage, branch) in own.branches() {
                for prefetch in &branch.prefetches {
                    let is_culprit = |other: usize, directive: &Directive| matches!(directive, Directive::Prefetch(p) if other == stage && p.at == prefetch.at);
                    let depth = prefetch_depth(func, stage, branch, prefetch)
                        .map_err(|refusal| refusal.at(history.blame(func, is_culprit)))?;
                    if !self.has_storage(prefetch.source, Place { func, stage, branch, depth: depth - 1 }) {
                        idle.push((func, stage, prefetch.clone()));
                    }
                }
            }
        }
        Ok(idle)
    }

    fn has_storage(&self, source: Name, place: Place<'a>) -> bool {
        match self.plan.funcs.get(&source).map(|own| own.store) {
            None => self.plan.pipeline.source(source).is_some(),
            Some(Level::Inline) => false,
            Some(level) => self.enclose(vec![place], level, "", "").is_ok(),
        }
    }
}

fn prefetch_depth(func: Name, stage: usize, branch: &StagePlan, prefetch: &Prefetch) -> Checked<usize> {
    let Prefetch { at, from, .. } = *prefetch;
    let position = find_loop(branch, func, stage, at)?;
    if find_loop(branch, func, stage, from)? < position {
        return Err(Refusal::new(format!("cannot prefetch at `{at}` from `{from}`, which is inside it")));
    }
    Ok(branch.dims.len() - position)
}

fn describe(level: Level) -> String {
    match level {
        Level::At { func, stage, var } => {
            format!("loop `{var}` of {}", stage_label(func, stage.unwrap_or(0)))
        }
        _ => "root".into(),
    }
}
