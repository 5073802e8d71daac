//! Draws each Func's levels, storage and loops, consumers first.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Dice;
use super::loops::{Load, MOST_COPIES, StageDraft};
use super::reach::{self, Reach};
use crate::analysis::ValueRange;
use crate::bounds::unstorable;
use crate::ir::{Expr, Field, Memory, Name, Scalar, Type};
use crate::pipeline::{Func, Pipeline, Sizes};
use crate::schedule::apply::History;
use crate::schedule::legality::placement;
use crate::schedule::{
    Alignment, Chain, ComputeWith, Directive, FuncPlan, Level, OUTERMOST, Plan, Schedule, Specialization,
    StagePlan,
};

/// The most times that one value may be computed.
const MOST_REPEATS: f64 = 200.0;

pub(super) fn draw(plan: Plan, sizes: &Sizes, schedule: &mut Schedule, dice: &mut Dice) {
    let pipeline = plan.pipeline.clone();
    let reach = Reach::of(&pipeline);
    let exposed = exposed(&pipeline, &reach);
    let (demands, placed) = Default::default();
    let unstorable = unstorable(&pipeline, sizes);
    let mut placer =
        Placer { pipeline: &pipeline, plan, schedule, reach, unstorable, exposed, demands, placed };
    for func in pipeline.funcs.values().rev() {
        placer.place(func, dice);
    }
}

/// The buffers, and the Funcs that would read beyond one if more of them were computed.
fn exposed(pipeline: &Pipeline, reach: &Reach) -> FxHashSet<Name> {
    let tables = pipeline.tables.iter().map(|table| table.name);
    let mut exposed: FxHashSet<Name> = pipeline.inputs.iter().map(|input| input.name).chain(tables).collect();
    for func in pipeline.funcs.values() {
        if pipeline.output(func.name).is_some()
            || unclamped(func, reach).any(|callee| exposed.contains(&callee))
        {
            exposed.insert(func.name);
        }
    }
    exposed
}

/// The callees of which `func` reads more the more of it is computed.
fn unclamped(func: &Func, reach: &Reach) -> impl Iterator<Item = Name> {
    let everywhere = vec![ValueRange::of_type(Type::I32); func.args.len()];
    let reads = (0..func.stages.len()).flat_map(move |stage| reach.reads(func, stage, &everywhere));
    reads.filter(|(_, read)| !read.iter().copied().all(reach::is_bounded)).map(|(callee, _)| callee)
}

/// What its consumers would do to a Func that is not at root.
#[derive(Clone)]
struct Demand {
    consumers: Vec<Name>,
    /// On its definition, if it is inlined.
    load: Load,
    /// How often each value is computed if it is inlined, and if it is in the innermost loops.
    repeats: (f64, f64),
}

struct Placed {
    around: Load,
    /// The Func in whose loops it is, or into which it is inlined.
    host: Option<Name>,
    /// What its pure stage was given, for another Func to copy and then share its loops.
    recipe: Vec<Directive>,
}

struct Placer<'a> {
    pipeline: &'a Pipeline,
    plan: Plan,
    schedule: &'a mut Schedule,
    reach: Reach,
    unstorable: FxHashSet<Name>,
    exposed: FxHashSet<Name>,
    demands: FxHashMap<Name, Demand>,
    placed: FxHashMap<Name, Placed>,
}

impl<'a> Placer<'a> {
    fn place(&mut self, func: &'a Func, dice: &mut Dice) {
        let name = func.name;
        let demand = self.demands.remove(&name).filter(|_| self.pipeline.output(name).is_none());
        let sibling = self.sibling(func).filter(|_| dice.percent(30));
        let level =
            demand.as_ref().map_or(Level::Root, |demand| self.compute_level(func, demand, sibling, dice));
        let (around, host, repeats) = match (level, &demand) {
            (Level::Inline, Some(demand)) => (demand.load, Some(demand.consumers[0]), demand.repeats.0),
            (Level::At { func, .. }, Some(demand)) => (self.load_at(level), Some(func), demand.repeats.1),
            _ => (Load::NONE, None, 1.0),
        };
        self.plan.funcs[&name].compute = level;
        self.placed.insert(name, Placed { around, host, recipe: Vec::new() });
        if level != Level::Inline {
            let mut directives = Vec::from_iter(demand.is_some().then_some(Directive::Compute(level)));
            directives.extend(self.storage_levels(name, dice));
            directives.extend(self.layout(func, dice).into_iter().chain(self.bounds(func, dice)));
            self.schedule.chains.extend(Chain::of_stage(name, 0, directives));
        }
        for stage in 0..func.stages.len() {
            if level != Level::Inline || (func.has_updates() && dice.percent(30)) {
                self.loops(func, stage, sibling.filter(|_| stage == 0), dice);
            }
            self.make_demands(func, stage, repeats);
        }
    }

    /// Keeps `change` to the plan of `func` if all levels are still legal.
    fn attempt(&mut self, func: Name, change: impl Fn(&mut FuncPlan)) -> bool {
        let mut plan = self.plan.clone();
        change(&mut plan.funcs[&func]);
        let is_legal = placement::settle(&mut plan, &History::default()).is_ok();
        if is_legal {
            change(&mut self.plan.funcs[&func]);
        }
        is_legal
    }

    /// A Func that is placed already, and with which this one might share loops.
    fn sibling(&self, func: &Func) -> Option<Name> {
        let later = self.pipeline.funcs.values().skip(self.pipeline.funcs.get_index_of(&func.name)? + 1);
        let mut later = later.take(3).take_while(|other| !other.callees().contains(&func.name));
        let is_alike = |other: &&std::sync::Arc<Func>| {
            other.args == func.args && self.plan.funcs[&other.name].compute != Level::Inline
        };
        later.find(is_alike).map(|other| other.name)
    }

    fn compute_level(
        &mut self,
        func: &Func,
        demand: &Demand,
        sibling: Option<Name>,
        dice: &mut Dice,
    ) -> Level {
        let (name, is_exposed) = (func.name, self.exposed.contains(&func.name));
        // Any part of a Func that scatters or scans costs as much as the whole.
        let is_mixed = |&stage: &usize| (0..func.args.len()).any(|dim| !func.is_pure_in(stage, dim));
        let sizes = (0..func.stages.len()).filter(is_mixed).map(|s| self.reach.domain_size(&func.stages[s]));
        let weight = sizes.fold(1.0, f64::max);
        let may_inline = demand.load.copies <= MOST_COPIES
            && demand.repeats.0 * weight <= MOST_REPEATS
            && !(is_exposed && demand.load.overcomputes);
        if self.unstorable.contains(&name) {
            // With a window at root it is right too, if it does not reach beyond an input.
            return if is_exposed || dice.percent(75) { Level::Inline } else { Level::Root };
        }
        if may_inline && sibling.is_none() && dice.percent(35) {
            return Level::Inline;
        }
        if demand.repeats.1 * weight > MOST_REPEATS || dice.percent(20) {
            return Level::Root;
        }
        let mut shared = sibling.map(|sibling| self.plan.funcs[&sibling].compute);
        for _ in 0..5 {
            let level = shared.take().unwrap_or_else(|| self.level_around(demand.consumers[0], dice));
            let load = self.load_at(level);
            let is_modest = load.copies <= MOST_COPIES && (load.lanes == 1 || dice.percent(15));
            if is_modest
                && !(is_exposed && load.overcomputes)
                && self.attempt(name, |own| own.compute = level)
            {
                return level;
            }
        }
        Level::Root
    }

    /// A loop of `func` or of a Func around it, nearer ones more often.
    fn level_around(&self, func: Name, dice: &mut Dice) -> Level {
        let hosts = std::iter::successors(Some(func), |func| self.placed[func].host);
        let has_loops = |func: &Name| {
            self.plan.funcs[func].compute != Level::Inline || self.pipeline.funcs[func].has_updates()
        };
        let Some(func) = hosts.filter(has_loops).take_while_inclusive(|_| dice.percent(45)).last() else {
            return Level::Root;
        };
        let stages = &self.plan.funcs[&func].stages;
        let stage = if dice.percent(60) { stages.len() - 1 } else { dice.below(stages.len()) };
        let var = dice
            .pick(&stages[stage].dims)
            .filter(|_| dice.percent(95))
            .map_or(OUTERMOST.into(), |dim| dim.var);
        Level::At { func, stage: (stages.len() > 1 && dice.percent(30)).then_some(stage), var }
    }

    fn load_at(&self, level: Level) -> Load {
        let Level::At { func, var, .. } = level else { return Load::NONE };
        let around = self.placed[&func].around;
        let inside = |(_, branch): (usize, &StagePlan)| Some(around.inside(branch, branch.depth(var)?));
        self.plan.funcs[&func].branches().filter_map(inside).reduce(Load::and).unwrap_or(around)
    }

    fn storage_levels(&mut self, name: Name, dice: &mut Dice) -> Vec<Directive> {
        let Level::At { func: host, .. } = self.plan.funcs[&name].compute else { return Vec::new() };
        let mut draw = |chance, set: fn(&mut FuncPlan, Level)| {
            (0..if dice.percent(chance) { 3 } else { 0 }).find_map(|_| {
                let level = if dice.percent(30) { Level::Root } else { self.level_around(host, dice) };
                self.attempt(name, |own| set(own, level)).then_some(level)
            })
        };
        let store = draw(55, |own, level| own.store = level).map(Directive::Store);
        let hoist = draw(20, |own, level| own.hoist = level).map(Directive::HoistStorage);
        store.into_iter().chain(hoist).collect()
    }

    fn layout(&self, func: &Func, dice: &mut Dice) -> Vec<Directive> {
        let own = &self.plan.funcs[&func.name];
        if self.pipeline.output(func.name).is_some() {
            return Vec::new();
        }
        let memories =
            [Memory::Heap, Memory::Stack, if func.args.is_empty() { Memory::Register } else { Memory::Heap }];
        let mut choices = vec![(12, Directive::StoreIn(dice.one_of(memories)))];
        if let Some(var) = dice.pick(&func.args) {
            let alignment = Expr::index(dice.one_of([2, 3, 8, 16]));
            choices.push((15, Directive::ReorderStorage(dice.some(&func.args, func.args.len()))));
            choices.push((10, Directive::AlignStorage { var, alignment }));
            choices.push((8, Directive::SplitStorage { var, width: Expr::index(dice.one_of([3, 4, 16])) }));
            choices.push((1, Directive::BoundStorage { var, extent: Expr::index(300) }));
        }
        if let Level::At { var, .. } = own.compute
            && own.store != Level::Inline
            && func.args.contains(&var)
        {
            choices
                .push((12, Directive::FoldStorage { var, factor: Expr::index(dice.one_of([24, 32, 64])) }));
        }
        choices
            .into_iter()
            .filter(|&(chance, _)| dice.percent(chance))
            .map(|(_, directive)| directive)
            .collect()
    }

    fn bounds(&self, func: &Func, dice: &mut Dice) -> Option<Directive> {
        let dim = dice.pick(&Vec::from_iter(0..func.args.len()))?;
        let (var, modulus) = (func.args[dim], dice.one_of([2, 2, 3, 4, 8]));
        if self.pipeline.output(func.name).is_some() {
            let [min, extent] = [Field::Min, Field::Extent].map(|field| Expr::field(func.name, field, dim));
            let bound = dice.one_of([
                Directive::Bound { var, min, extent: extent.clone() },
                Directive::BoundExtent { var, extent },
            ]);
            return dice.percent(8).then_some(bound);
        }
        let remainder = Expr::index(dice.one_of([0, 0, 1, modulus - 1]));
        let align = match (dice.percent(65), Expr::index(modulus)) {
            (true, modulus) => Directive::AlignBounds { var, modulus, remainder },
            (false, modulus) => Directive::AlignExtent { var, modulus },
        };
        (!self.exposed.contains(&func.name) && dice.percent(15)).then_some(align)
    }

    fn loops(&mut self, func: &'a Func, index: usize, sibling: Option<Name>, dice: &mut Dice) {
        let (name, parts) = (func.name, self.pipeline);
        let stays_inline = |callee| self.unstorable.contains(&callee) || !parts.funcs.contains_key(&callee);
        let reads_buffer = unclamped(func, &self.reach).any(|c| self.exposed.contains(&c) && stays_inline(c));
        let may_overcompute = parts.output(name).is_none() && !reads_buffer;
        let (plan, around) = (self.plan.funcs[&name].stages[index].clone(), self.placed[&name].around);
        let mut stage =
            StageDraft { parts, func, index, plan, directives: Vec::new(), around, may_overcompute };
        let fits = |other: &Name| {
            may_overcompute || !Load::NONE.inside(&self.plan.funcs[other].stages[0], 0).overcomputes
        };
        let sibling = sibling.filter(fits);
        match sibling {
            Some(other) => self.placed[&other].recipe.iter().for_each(|step| stage.attempt(step.clone())),
            None => stage.shape(dice),
        }
        let mut branches = Vec::new();
        if sibling.is_none() {
            if around.copies * 4 <= MOST_COPIES && dice.percent(12) {
                branches = self.specialize(&mut stage, dice);
            }
            stage.mark(dice);
        }
        if index == 0 && branches.is_empty() {
            self.placed.entry(name).and_modify(|placed| placed.recipe = stage.directives.clone());
        }
        if dice.percent(6) {
            stage.prefetch(dice);
        }
        self.schedule.chains.extend(branches);
        self.plan.funcs[&name].stages[index] = stage.plan;
        stage.directives.extend(sibling.and_then(|other| self.share_loops(name, other, dice)));
        self.schedule.chains.extend(Chain::of_stage(name, index, stage.directives));
    }

    /// Gives `stage` branches. The chains that come back include its directives so far.
    fn specialize(&self, stage: &mut StageDraft, dice: &mut Dice) -> Vec<Chain> {
        let Some(first) = dice.condition() else { return Vec::new() };
        let (name, index) = (stage.func.name, stage.index);
        let mut chains = Vec::from_iter(Chain::of_stage(name, index, std::mem::take(&mut stage.directives)));
        let is_total = dice.percent(15);
        let second = if is_total {
            Some(!&first)
        } else {
            dice.condition().filter(|c| *c != first && dice.percent(25))
        };
        stage.around.copies *= 3;
        for condition in [first].into_iter().chain(second) {
            let plan = StagePlan { specializations: Vec::new(), ..stage.plan.clone() };
            let mut branch =
                StageDraft { plan, directives: vec![Directive::Specialize(condition.clone())], ..*stage };
            if dice.percent(40) {
                branch.shape(dice);
            }
            branch.mark(dice);
            if let Some(nested) = dice.condition().filter(|_| dice.percent(15)) {
                branch
                    .plan
                    .specializations
                    .push(Specialization { condition: nested.clone(), plan: branch.plan.clone() });
                branch.directives.push(Directive::Specialize(nested));
            }
            chains.extend(Chain::of_stage(name, index, branch.directives));
            stage.plan.specializations.push(Specialization { condition, plan: branch.plan });
        }
        if is_total {
            let message = "one of two opposite conditions holds".to_owned();
            stage.plan.failure = Some(message.clone());
            chains.extend(Chain::of_stage(name, index, [Directive::SpecializeFail(message)]));
        }
        chains
    }

    fn share_loops(&mut self, name: Name, other: Name, dice: &mut Dice) -> Option<Directive> {
        let var = dice.pick(&self.plan.funcs[&name].stages[0].dims)?.var;
        let alignment = dice.one_of([Alignment::Start, Alignment::End, Alignment::None]);
        let alignments = Vec::from_iter(dice.percent(40).then_some((var, alignment)));
        let with = ComputeWith { func: other, stage: 0, var, alignments };
        let is_legal = self.attempt(name, |own| own.stages[0].compute_with = Some(with.clone()));
        is_legal.then_some(Directive::ComputeWith(with))
    }

    /// Passes on to its callees what one stage costs them.
    fn make_demands(&mut self, func: &Func, stage: usize, repeats: f64) {
        let around = self.placed[&func.name].around;
        let branches = self.plan.funcs[&func.name].stages[stage].branches().into_iter();
        let load = branches
            .map(|branch| around.inside(branch, branch.dims.len()))
            .reduce(Load::and)
            .unwrap_or(around);
        let point =
            (1..=func.args.len()).map(|dim| ValueRange::point(Scalar::Int(20 / dim as i128))).collect_vec();
        let domain = self.reach.domain_size(&func.stages[stage]);
        let reads = self.reach.reads(func, stage, &point);
        for callee in reads.iter().map(|read| read.0).unique() {
            let boxes = reads.iter().filter(|read| read.0 == callee).map(|read| &read.1).collect_vec();
            let extent = |dim: usize| {
                boxes.iter().map(|read| read[dim]).reduce(ValueRange::hull).map_or(1.0, reach::count)
            };
            let (calls, volume) = (boxes.len() as f64, (0..boxes[0].len()).map(extent).product::<f64>());
            let none =
                Demand { consumers: Vec::new(), load: Load { copies: 0, ..Load::NONE }, repeats: (0.0, 0.0) };
            let demand = self.demands.entry(callee).or_insert(none);
            demand.consumers.push(func.name);
            // A long chain of Funcs that must be inlined would overflow the count.
            let copies = (load.copies * boxes.len() as i64).min(MOST_COPIES * MOST_COPIES);
            demand.load = demand.load.and(Load { copies, ..load });
            demand.repeats.0 += repeats * calls;
            demand.repeats.1 += repeats * calls.max(volume / domain);
        }
    }
}
