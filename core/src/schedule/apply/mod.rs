//! Follows a schedule's directives in order.

mod filters;
mod layout;
mod lineage;
pub(super) mod loops;
mod operand;
mod partial;
mod rfactor;
mod storage;
mod tagged;
mod wrap;

use std::borrow::Cow;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

pub use self::filters::Expanded;
use self::filters::not_a_filter;
use self::loops::Loops;
pub use self::operand::{MAX_FACTOR, folded};
pub use self::partial::Given;
use self::rfactor::Factoring;
pub use self::tagged::tagged_loops;
use self::wrap::Wrappers;
use super::legality::placement;
use crate::ir::{Expr, Name, Type};
use crate::pipeline::filter::{Category, Piece};
use crate::pipeline::{Func, Parts, Pipeline, Source};
use crate::schedule::error::{Checked, Position, Refusal, distinct, listed, stage_label};
use crate::schedule::{
    Chain, Directive, FuncPlan, Level, Plan, Schedule, ScheduleError, Specialization, StagePlan,
};

/// How deeply specializations may nest.
const MAX_NESTING: usize = 16;

impl Schedule {
    /// The plan for computing `pipeline` this way, or why that would be illegal.
    pub fn apply(&self, pipeline: &Pipeline) -> Result<Plan, ScheduleError> {
        self.apply_under(pipeline, false)
    }

    /// As [`Schedule::apply`], but with `strict_float` refuses to regroup a sum or a product of floats.
    pub fn apply_under(&self, pipeline: &Pipeline, strict_float: bool) -> Result<Plan, ScheduleError> {
        let (mut plan, history) = self.unsettled(pipeline, strict_float)?;
        placement::settle(&mut plan, &history)?;
        Ok(plan)
    }

    /// `pipeline` with the Funcs that this schedule's wrappers, clones and `rfactor`s add. It does
    /// not matter whether, or where, the schedule computes them.
    pub fn derive(&self, pipeline: &Pipeline) -> Result<Pipeline, ScheduleError> {
        Ok(self.unsettled(pipeline, false)?.0.pipeline)
    }

    /// The plan with its levels as they were given: not yet filled in, and not yet checked.
    pub(super) fn unsettled(
        &self,
        pipeline: &Pipeline,
        strict: bool,
    ) -> Result<(Plan, History<'_>), ScheduleError> {
        let (pipeline, filters) = self.expand_filters(pipeline, strict)?;
        Draft::of(self, &pipeline, &filters, strict)?.finish(&pipeline)
    }

    /// The same pipeline and schedule in terms of ordinary Funcs, with no filters and no tags.
    pub fn spelled_out(&self, pipeline: &Pipeline) -> Result<(Pipeline, Schedule), ScheduleError> {
        let (pipeline, filters) = self.expand_filters(pipeline, false)?;
        let mut tagged = Draft::of(self, &pipeline, &filters, false)?.tagged.into_iter().peekable();
        let root = |piece: &Piece| Chain {
            func: piece.func.name,
            directives: vec![Directive::Compute(Level::Root)],
        };
        let mut chains: Vec<Chain> = start_at_root(&filters).map(root).collect();
        for (index, Chain { func, directives }) in self.chains.iter().enumerate() {
            let own = directives.iter().filter(|it| !matches!(it, Directive::Filter(_)));
            chains.extend(Chain::of_stage(
                *func,
                0,
                own.take_while(|it| !matches!(it, Directive::Stages(_))).cloned(),
            ));
            chains
                .extend(std::iter::from_fn(|| tagged.next_if(|entry| entry.0 == index)).map(|entry| entry.1));
        }
        Ok((pipeline, Schedule { chains }))
    }
}

/// The pieces that scan, which inline would scan again for each point that is read.
fn start_at_root(filters: &[Expanded]) -> impl Iterator<Item = &Piece> {
    let pieces = filters.iter().flat_map(|expanded| &expanded.pieces);
    pieces.filter(|piece| piece.func.has_updates() && piece.tags.category != Category::Tails)
}

/// The directives that each Func was given, for finding the one to blame afterwards.
#[derive(Default)]
pub(super) struct History<'a>(FxHashMap<Name, Vec<(Position, usize, Cow<'a, Directive>)>>);

impl History<'_> {
    /// Each directive with its Func and stage; those of one Func in order.
    pub fn iter(&self) -> impl Iterator<Item = (Name, usize, &Directive)> {
        self.0.iter().flat_map(|(&func, given)| {
            given.iter().map(move |(_, stage, directive)| (func, *stage, &**directive))
        })
    }

    /// The last directive for `func` that `test` accepts, given its stage; or else the last of all.
    pub fn blame(&self, func: Name, test: impl Fn(usize, &Directive) -> bool) -> Position {
        let given = self.0.get(&func).map_or(&[][..], Vec::as_slice);
        let culprit = given.iter().rfind(|(_, stage, directive)| test(*stage, directive));
        culprit.or(given.last()).map_or_else(Position::default, |(position, ..)| *position)
    }
}

/// What the next directive of a chain applies to.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Subject {
    func: Name,
    stage: usize,
    /// Which specialization to enter at each depth.
    branch: Vec<usize>,
}

impl Subject {
    fn whole(func: Name) -> Subject {
        Subject { func, stage: 0, branch: Vec::new() }
    }

    fn plan<'p>(&self, plans: &'p mut IndexMap<Name, FuncPlan>) -> &'p mut StagePlan {
        let stage = &mut plans[&self.func].stages[self.stage];
        self.branch.iter().fold(stage, |plan, &index| &mut plan.specializations[index].plan)
    }
}

/// A plan in the making, whose calls are not yet redirected and whose levels are not yet checked.
struct Draft<'a> {
    parts: Parts,
    plans: IndexMap<Name, FuncPlan>,
    layout: IndexMap<Expr, i64>,
    wrappers: Wrappers,
    /// Each wrapper that lists its consumers: its directive, the producer and the consumers.
    wrapped: Vec<(Position, Name, &'a [Name])>,
    /// The last directive that added a Func.
    last_rewrite: Option<Position>,
    /// The stages with `atomic(true)`.
    trusted: FxHashSet<Subject>,
    /// What the directives after `stages` have become, with the number of their chain.
    tagged: Vec<(usize, Chain)>,
    history: History<'a>,
    position: Position,
    strict: bool,
}

impl<'a> Draft<'a> {
    fn of(
        schedule: &'a Schedule,
        pipeline: &Pipeline,
        filters: &[Expanded],
        strict: bool,
    ) -> Result<Draft<'a>, ScheduleError> {
        let mut draft = Draft {
            parts: Parts::clone(pipeline),
            plans: pipeline.funcs.values().map(|func| (func.name, FuncPlan::new(func))).collect(),
            layout: IndexMap::new(),
            wrappers: Wrappers::default(),
            wrapped: Vec::new(),
            last_rewrite: None,
            trusted: FxHashSet::default(),
            tagged: Vec::new(),
            history: History::default(),
            position: Position::default(),
            strict,
        };
        start_at_root(filters).for_each(|piece| draft.plans[&piece.func.name].compute = Level::Root);
        for (index, chain) in schedule.chains.iter().enumerate() {
            draft.position = Position { chain: index, directive: None };
            draft.follow(chain, filters).map_err(|refusal| refusal.at(draft.position))?;
        }
        Ok(draft)
    }

    fn finish(mut self, original: &Pipeline) -> Result<(Plan, History<'a>), ScheduleError> {
        let Some(last_rewrite) = self.last_rewrite else {
            return Ok((
                Plan { pipeline: original.clone(), funcs: self.plans, layout: self.layout },
                self.history,
            ));
        };
        for &(position, producer, consumers) in &self.wrapped {
            for consumer in consumers {
                let used = self.wrappers.check_use(producer, &self.parts.funcs[consumer]);
                used.map_err(|refusal| refusal.at(position))?;
            }
        }
        self.wrappers.redirect(&mut self.parts);
        let pipeline =
            Pipeline::new(self.parts).map_err(|error| Refusal::new(error.message).at(last_rewrite))?;
        let funcs = pipeline.funcs.keys().filter_map(|name| self.plans.swap_remove_entry(name)).collect();
        Ok((Plan { pipeline, funcs, layout: self.layout }, self.history))
    }

    fn follow(&mut self, chain: &'a Chain, filters: &[Expanded]) -> Checked {
        self.source(chain.func)?;
        let (mut subject, mut pieces) = (Subject::whole(chain.func), None::<Vec<&Piece>>);
        for (index, directive) in
            chain.directives.iter().enumerate().skip_while(|it| matches!(it.1, Directive::Filter(_)))
        {
            self.position.directive = Some(index);
            match (directive, &pieces) {
                (Directive::Filter(_), _) => {
                    return Err(Refusal::new(format!(
                        "`{}` belongs at the start of a chain",
                        directive.name()
                    )));
                }
                (_, Some(pieces)) => self.step_in_pieces(pieces, directive)?,
                (Directive::Stages(categories), _) if subject == Subject::whole(subject.func) => {
                    let names = || filters.iter().map(|it| it.filter.name);
                    let filter = filters.iter().find(|it| it.filter.name == subject.func);
                    let all = filter.ok_or_else(|| not_a_filter(subject.func, names()))?.pieces.iter();
                    pieces = Some(all.filter(|piece| categories.contains(&piece.tags.category)).collect());
                }
                _ => {
                    self.note(&subject, Cow::Borrowed(directive));
                    self.step(&mut subject, directive)?;
                }
            }
        }
        Ok(())
    }

    fn note(&mut self, subject: &Subject, directive: Cow<'a, Directive>) {
        self.history.0.entry(subject.func).or_default().push((self.position, subject.stage, directive));
    }

    /// Applies `directive` to each stage of `pieces` that has the loops which it names.
    fn step_in_pieces(&mut self, pieces: &[&Piece], directive: &Directive) -> Checked {
        let (before, is_whole, mut known) = (self.tagged.len(), directive.concerns_func(), Vec::new());
        for Piece { func, tags, .. } in pieces {
            for stage in 0..if is_whole { 1 } else { func.stages.len() } {
                let splits = if is_whole { &[][..] } else { &self.plans[&func.name].stages[stage].splits };
                let loops = tagged_loops(tags, func, stage, splits);
                known.extend(loops.iter().map(|(tag, _)| *tag));
                let Some(own) = tagged::for_stage(directive, &loops)? else { continue };
                let mut subject = Subject { stage, ..Subject::whole(func.name) };
                self.note(&subject, Cow::Owned(own.clone()));
                self.step_in(&*self.func(func.name)?, &mut subject, &own).map_err(|refusal| {
                    refusal.note(format!("this is in {}", stage_label(func.name, stage)))
                })?;
                self.tagged.extend(
                    Chain::of_stage(func.name, stage, [own]).map(|chain| (self.position.chain, chain)),
                );
            }
        }
        if self.tagged.len() == before {
            return Err(Refusal::new(format!("`{}` applies to none of these stages", directive.name()))
                .note(format!("their Funcs: {}", listed(pieces.iter().map(|piece| piece.func.name))))
                .note(format!("their loops: {}", listed(known.into_iter().unique()))));
        }
        Ok(())
    }

    fn source(&self, name: Name) -> Checked<Source<'_>> {
        self.parts.source(name).ok_or_else(|| unknown_func(&self.parts, name))
    }

    fn func(&self, name: Name) -> Checked<Arc<Func>> {
        self.source(name)?;
        self.parts.funcs.get(&name).cloned().ok_or_else(|| {
            Refusal::new(format!("`{name}` is a buffer, and is not computed"))
                .help(format!("`{name}.in()` is a Func that copies it"))
        })
    }

    fn step(&mut self, subject: &mut Subject, directive: &'a Directive) -> Checked {
        if directive.concerns_func() && *subject != Subject::whole(subject.func) {
            return Err(Refusal::new(format!(
                "`{}` applies to a whole Func, not to one stage",
                directive.name()
            ))
            .help(format!("start another chain with `{}`", subject.func)));
        }
        match directive {
            Directive::In { consumers, name } => {
                *subject = self.wrap(subject.func, consumers, *name, false)?
            }
            Directive::CloneIn { consumers, name } => {
                *subject = self.wrap(subject.func, consumers, *name, true)?;
            }
            Directive::SpecializeLayout(extents) => {
                for (field, value) in layout::fields(&self.parts, subject.func, extents)? {
                    if self.layout.insert(field, value).is_some_and(|earlier| earlier != value) {
                        return Err(Refusal::new(format!("`{}` has another layout already", subject.func)));
                    }
                }
            }
            _ => return self.step_in(&*self.func(subject.func)?, subject, directive),
        }
        Ok(())
    }

    fn step_in(&mut self, func: &Func, subject: &mut Subject, directive: &Directive) -> Checked {
        let plan = subject.plan(&mut self.plans);
        match directive {
            Directive::Update(index) => subject.stage = find_stage(func, index.saturating_add(1))?,
            Directive::Specialize(condition) => self.specialize(subject, condition)?,
            Directive::SpecializeFail(message) => {
                if plan.failure.replace(message.clone()).is_some() {
                    return Err(Refusal::new("this stage already has a `specialize_fail`"));
                }
            }
            Directive::Rfactor { preserved, name } => {
                *subject = self.rfactor(func, subject, preserved, *name)?
            }
            Directive::Atomic { trusted } => {
                plan.atomic = true;
                self.trusted.extend(trusted.then(|| subject.clone()));
            }
            Directive::AllowRaceConditions => plan.allow_race_conditions = true,
            Directive::ComputeWith(_) if !subject.branch.is_empty() => {
                return Err(Refusal::new("a specialization cannot be computed with another stage"));
            }
            Directive::ComputeWith(with) => plan.compute_with = Some(with.clone()),
            Directive::Prefetch(prefetch) => {
                let offset = operand::index(&self.parts, "offset", &prefetch.offset)?;
                plan.prefetches.push(crate::schedule::Prefetch { offset, ..prefetch.clone() });
                self.source(prefetch.source)?;
            }
            _ if directive.concerns_func() => {
                storage::apply(&self.parts, func, &mut self.plans[&func.name], directive)?;
            }
            _ => {
                let (stage, trusted) = (subject.stage, self.trusted.contains(subject));
                Loops { parts: &self.parts, func, stage, plan, strict: self.strict, trusted }
                    .apply(directive)?;
            }
        }
        Ok(())
    }

    fn specialize(&mut self, subject: &mut Subject, condition: &Expr) -> Checked {
        operand::uniform(&self.parts, "condition", condition, Type::BOOL)?;
        let plan = subject.plan(&mut self.plans);
        if let Some(index) = plan.specializations.iter().position(|branch| branch.condition == *condition) {
            subject.branch.push(index);
            return Ok(());
        }
        if plan.failure.is_some() {
            return Err(Refusal::new("no specialization can follow `specialize_fail`"));
        }
        if subject.branch.len() >= MAX_NESTING {
            return Err(Refusal::new(format!("specializations may nest at most {MAX_NESTING} deep")));
        }
        let mut branches = std::mem::take(&mut plan.specializations);
        let is_trusted = self.trusted.contains(subject);
        subject.branch.push(branches.len());
        self.trusted.extend(is_trusted.then(|| subject.clone()));
        branches.push(Specialization { condition: condition.clone(), plan: plan.clone() });
        plan.specializations = branches;
        Ok(())
    }

    fn wrap(&mut self, producer: Name, consumers: &'a [Name], name: Name, clones: bool) -> Checked<Subject> {
        distinct(consumers.iter().copied())?;
        consumers.iter().try_for_each(|&consumer| self.func(consumer).map(drop))?;
        if let Some(existing) = self.wrappers.existing(producer, consumers)? {
            if name != existing && name != Directive::wrapper_name(producer, consumers, clones) {
                return Err(Refusal::new(format!(
                    "this wrapper of `{producer}` is already called `{existing}`"
                )));
            }
            return Ok(Subject::whole(existing));
        }
        let (func, plan) = if clones {
            if consumers.is_empty() {
                return Err(Refusal::new("`clone_in` needs the consumers that are to call the clone"));
            }
            (wrap::clone(&*self.func(producer)?, name), self.plans[&producer].clone())
        } else {
            let func = wrap::wrapper(producer, self.source(producer)?, name);
            let plan = FuncPlan::new(&func);
            (func, plan)
        };
        self.add(func, plan)?;
        if clones {
            self.history.0.insert(name, self.history.0[&producer].clone());
        }
        self.wrappers.add(producer, consumers, name);
        self.wrapped.push((self.position, producer, consumers));
        Ok(Subject::whole(name))
    }

    fn rfactor(
        &mut self,
        func: &Func,
        subject: &Subject,
        pairs: &[(Name, Name)],
        name: Name,
    ) -> Checked<Subject> {
        let (stage, plan) = (subject.stage, &mut self.plans[&func.name].stages[subject.stage]);
        if !plan.specializations.is_empty() || plan.failure.is_some() {
            let label = stage_label(func.name, stage);
            return Err(Refusal::new(format!("cannot factor {label}, which is specialized"))
                .help("factor it first, then specialize the two stages"));
        }
        let factored = Factoring { func, stage, plan, strict: self.strict }.factor(pairs, name)?;
        *plan = factored.merge_plan;
        Arc::make_mut(&mut self.parts.funcs[&func.name]).stages[stage] = factored.merge;
        self.parts.requirements.extend(factored.requirements);
        self.add(factored.partial, factored.partial_plan)?;
        Ok(Subject::whole(name))
    }

    fn add(&mut self, func: Func, plan: FuncPlan) -> Checked {
        let name = func.name;
        if self.parts.source(name).is_some() || self.parts.params.iter().any(|param| param.name == name) {
            return Err(Refusal::new(format!("the name `{name}` is taken"))
                .help("name the new Func by ending the arguments with `as NAME`"));
        }
        self.parts.funcs.insert(name, Arc::new(func));
        self.plans.insert(name, plan);
        self.last_rewrite = Some(self.position);
        Ok(())
    }
}

pub(super) fn unknown_func(parts: &Parts, name: Name) -> Refusal {
    Refusal::new(format!("no output needs a Func called `{name}`"))
        .note(format!("the Funcs: {}", listed(parts.funcs.keys().copied())))
}

pub(super) fn find_stage(func: &Func, stage: usize) -> Checked<usize> {
    let updates = match func.stages.len() - 1 {
        updates if stage <= updates => return Ok(stage),
        0 => "no updates".into(),
        1 => "one update, which is number 0".into(),
        updates => format!("{updates} updates, counted from 0"),
    };
    Err(Refusal::new(format!("there is no {}", stage_label(func.name, stage)))
        .note(format!("`{}` has {updates}", func.name)))
}
