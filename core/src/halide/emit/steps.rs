//! Turns a schedule into the calls that Halide needs, in neither language yet.
//!
//! Expects: a legal schedule.
//! Ensures: no call leaves things as they were, and every variable has its [`Handle`].

use itertools::{Itertools, izip};
use rustc_hash::{FxHashMap, FxHashSet};

use super::EmitError;
use super::guards::{Needless, needless};
use super::loops::{FuncLoops, Handle, Loops};
use crate::halide::import::LoopNames;
use crate::ir::{Expr, Field, LoopKind, Memory, Name};
use crate::pipeline::{Pipeline, Source};
use crate::schedule::{
    Alignment, Chain, ComputeWith, Directive, Level, OUTERMOST, Plan, Prefetch, Schedule, StagePlan, Tail,
};

/// A Func, one of its stages, or a specialization of that.
#[derive(Clone, PartialEq)]
pub struct Subject {
    pub func: Name,
    pub stage: usize,
    pub conditions: Vec<Expr>,
}

impl Subject {
    pub fn stage(func: Name, stage: usize) -> Subject {
        Subject { func, stage, conditions: Vec::new() }
    }
}

/// `subject.method(args)`. Without a method, the subject is only mentioned, which makes its branch.
pub struct Step {
    pub subject: Subject,
    pub method: Option<&'static str>,
    pub args: Vec<Arg>,
    /// The Func that it returns, if that is a new one.
    pub makes: Option<Name>,
}

pub enum Arg {
    Variable(Handle),
    Expr(Expr),
    Func(Name),
    Input(Name),
    Stage(Subject),
    /// A Func and one of its loops, which may not exist yet. See [`Steps::loop_at`].
    Loop {
        func: Name,
        stage: Option<usize>,
        var: Name,
    },
    /// Likewise, but the loop alone.
    OwnLoop(Name, usize, Name),
    /// An enumerator of Halide's, as C++ spells it.
    Constant(String),
    True,
    Text(String),
    /// The type of the items in C++, where it cannot be inferred, and the items.
    List(Option<&'static str>, Vec<Arg>),
    Pair(Box<[Arg; 2]>),
}

pub struct Steps<'a> {
    pipeline: &'a Pipeline,
    plan: &'a Plan,
    pub steps: Vec<Step>,
    funcs: FxHashMap<Name, FuncLoops>,
    /// The compute, store and hoisting levels that each Func has been given so far.
    levels: FxHashMap<Name, [Level; 3]>,
    /// Each wrapper, by its producer and its sorted consumers.
    wrappers: FxHashMap<(Name, Vec<Name>), Name>,
    cloned: FxHashSet<Name>,
    /// The loops that directives name, or `None` if the names of all of them matter.
    named: Option<FxHashSet<Name>>,
    needless_guards: Needless,
}

impl<'a> Steps<'a> {
    pub fn of(pipeline: &'a Pipeline, schedule: &Schedule, plan: &'a Plan) -> Result<Steps<'a>, EmitError> {
        Steps::after(0, &LoopNames::default(), pipeline, schedule, plan)
    }

    /// Those that are left when Halide has the first `applied` chains, and knows their loops by `names`.
    pub fn after(
        applied: usize,
        names: &LoopNames,
        pipeline: &'a Pipeline,
        schedule: &Schedule,
        plan: &'a Plan,
    ) -> Result<Steps<'a>, EmitError> {
        let clones = |chain: &&Chain| chain.directives.iter().any(|d| matches!(d, Directive::CloneIn { .. }));
        let mut steps = Steps {
            pipeline,
            plan,
            steps: Vec::new(),
            funcs: pipeline.funcs.values().map(|func| (func.name, FuncLoops::of(func))).collect(),
            levels: FxHashMap::default(),
            wrappers: FxHashMap::default(),
            cloned: schedule.chains.iter().filter(clones).map(|chain| chain.func).collect(),
            named: named_loops(schedule),
            needless_guards: needless(plan),
        };
        let (before, after) = schedule.chains.split_at(applied);
        steps.follow_all(before)?;
        let done = std::mem::take(&mut steps.steps);
        for (func, loops) in &mut steps.funcs {
            let stages = loops.stages.iter_mut();
            stages.for_each(|stage| names.get(func).into_iter().for_each(|names| stage.relabel(names)));
        }
        steps.follow_all(after)?;
        steps.mark_unscheduled(&done);
        Ok(steps)
    }

    fn follow_all(&mut self, chains: &[Chain]) -> Result<(), EmitError> {
        chains.iter().try_for_each(|chain| {
            let mut subject = Subject::stage(chain.func, 0);
            chain.directives.iter().try_for_each(|directive| self.follow(&mut subject, directive))
        })
    }

    /// The handle of a loop once the whole schedule is applied; `None` for the outermost.
    pub fn loop_at(&self, func: Name, stage: Option<usize>, var: Name) -> Option<Handle> {
        let stages = self.funcs.get(&func).map_or(&[][..], |loops| &loops.stages);
        let mut candidates =
            stages.iter().enumerate().rev().filter(|&(index, _)| stage.is_none_or(|s| s == index));
        let found = candidates.find_map(|(_, loops)| loops.find(var));
        (var != OUTERMOST).then(|| found.unwrap_or_else(|| Handle::named(var, false)))
    }

    /// Repeats, as `bound`s, the requirements that give an output a constant extent. The schedule
    /// may rely on them, and a `bound` that stood for one goes when a manual schedule is deleted.
    pub fn bound_outputs(&mut self) {
        let pinned = self.pipeline.pinned_fields();
        for output in &self.pipeline.outputs {
            let subject = Subject::stage(output.func, 0);
            for (dim, &(_, handle)) in self.funcs[&output.func].args.iter().enumerate().rev() {
                let constant = |field| {
                    pinned.get(&Expr::field(output.func, field, dim)).filter(|e| e.as_int().is_some())
                };
                let (min, Some(extent)) = (constant(Field::Min), constant(Field::Extent)) else { continue };
                let sizes = min.into_iter().chain([extent]).cloned().map(Arg::Expr);
                let args = [Arg::Variable(handle)].into_iter().chain(sizes).collect();
                let method = Some(if min.is_some() { "bound" } else { "bound_extent" });
                let first = self.steps.iter().position(|step| step.subject.func == output.func).unwrap_or(0);
                self.steps.insert(first, Step { subject: subject.clone(), method, args, makes: None });
            }
        }
    }

    fn add(&mut self, subject: &Subject, method: &'static str, args: impl IntoIterator<Item = Arg>) {
        let args = args.into_iter().collect();
        self.steps.push(Step { subject: subject.clone(), method: Some(method), args, makes: None });
    }

    fn loops(&mut self, subject: &Subject) -> &mut Loops {
        let func = self.funcs.entry(subject.func).or_insert_with(|| FuncLoops::pure(Vec::new()));
        subject.conditions.iter().fold(&mut func.stages[subject.stage], Loops::branch)
    }

    /// The tail to write for a split of `var` that has `tail`.
    fn tail(&mut self, subject: &Subject, var: Name, tail: Tail) -> Tail {
        // A clone takes over the splits so far, and its own guards may be needed.
        let is_needless = self.needless_guards.remove(&(subject.func, subject.stage, var));
        if is_needless && !self.cloned.contains(&subject.func) { Tail::RoundUp } else { tail }
    }

    fn variable(&mut self, subject: &Subject, var: Name) -> Arg {
        Arg::Variable(self.loops(subject).handle(var))
    }

    fn follow(&mut self, subject: &mut Subject, directive: &Directive) -> Result<(), EmitError> {
        match directive {
            Directive::Update(index) => subject.stage = index + 1,
            // Halide 21 has none of these, and the rest of the schedule is right without them.
            Directive::SpecializeLayout(_) | Directive::SplitStorage { .. } | Directive::StreamStores => {}
            Directive::Specialize(condition) => {
                let is_new = !self.loops(subject).has_branch(condition);
                subject.conditions.push(condition.clone());
                self.loops(subject);
                self.steps.extend(is_new.then(|| Step {
                    subject: subject.clone(),
                    method: None,
                    args: Vec::new(),
                    makes: None,
                }));
            }
            Directive::In { consumers, name } | Directive::CloneIn { consumers, name } => {
                *subject = Subject::stage(self.wrap(subject, directive, consumers, *name)?, 0);
            }
            Directive::Rfactor { preserved, name } => {
                self.rfactor(subject, preserved, *name);
                *subject = Subject::stage(*name, 0);
            }
            _ if self.is_inlined(subject.func) && *directive != Directive::Compute(Level::Inline) => {}
            _ if directive.concerns_func() => self.place(subject, directive),
            _ => self.shape(subject, directive),
        }
        Ok(())
    }

    /// Whether `func` has no loops and no storage in the end, and passes its schedule on to no clone.
    fn is_inlined(&self, func: Name) -> bool {
        let plan = self.plan.funcs.get(&func);
        plan.is_some_and(|plan| plan.compute == Level::Inline && plan.stages.len() == 1)
            && !self.cloned.contains(&func)
    }

    fn wrap(
        &mut self,
        subject: &Subject,
        directive: &Directive,
        consumers: &[Name],
        name: Name,
    ) -> Result<Name, EmitError> {
        let (producer, key) = (subject.func, consumers.iter().copied().sorted().collect());
        let wrapper = *self.wrappers.entry((producer, key)).or_insert(name);
        if self.funcs.contains_key(&wrapper) {
            return Ok(wrapper);
        }
        let loops = match self.pipeline.source(producer) {
            Some(Source::Table(_)) => {
                return Err(EmitError::Inexpressible(format!("a wrapper of the table `{producer}`")));
            }
            Some(Source::Input(input)) => {
                let implicit = |(dim, &name)| (name, Handle::named(format!("_{dim}").into(), false));
                FuncLoops::pure(input.dims.iter().enumerate().map(implicit).collect())
            }
            _ if matches!(directive, Directive::In { .. }) => {
                FuncLoops::pure(self.funcs[&producer].args.clone())
            }
            _ => {
                self.levels.extend(self.levels.get(&producer).map(|levels| (name, *levels)));
                self.funcs[&producer].clone()
            }
        };
        self.funcs.insert(name, loops);
        let args = match consumers {
            [] => Vec::new(),
            [consumer] => vec![Arg::Func(*consumer)],
            _ => vec![Arg::List(Some("Func"), consumers.iter().copied().map(Arg::Func).collect())],
        };
        self.steps.push(Step {
            subject: subject.clone(),
            method: Some(directive.name()),
            args,
            makes: Some(name),
        });
        Ok(name)
    }

    fn rfactor(&mut self, subject: &Subject, preserved: &[(Name, Name)], name: Name) {
        let mut pair = |&(rvar, var): &(Name, Name)| {
            [self.variable(subject, rvar), Arg::Variable(Handle::named(var, false))]
        };
        let args = match preserved {
            [only] => pair(only).into(),
            _ => vec![Arg::List(
                Some("std::pair<RVar, Var>"),
                preserved.iter().map(|each| Arg::Pair(pair(each).into())).collect(),
            )],
        };
        self.steps.push(Step { subject: subject.clone(), method: Some("rfactor"), args, makes: Some(name) });
        let partial = self.funcs.get_mut(&subject.func).map(|loops| loops.rfactor(subject.stage, preserved));
        self.funcs.extend(partial.map(|partial| (name, partial)));
    }

    /// Follows a directive about the loops of a stage.
    fn shape(&mut self, subject: &Subject, directive: &Directive) {
        let loops = self.loops(subject);
        let variables = |handles: &[Handle]| handles.iter().copied().map(Arg::Variable).collect_vec();
        let args = match *directive {
            Directive::Split { old, outer, inner, ref factor, tail } => {
                let handles = variables(&loops.split(old, outer, inner));
                handles.into_iter().chain(by(factor, self.tail(subject, old, tail))).collect()
            }
            Directive::Tile { ref old, ref outer, ref inner, ref factors, tail } => {
                let splits = izip!(old, outer, inner)
                    .map(|(old, outer, inner)| loops.split(*old, *outer, *inner))
                    .collect_vec();
                loops.reorder(&[&inner[..], &outer[..]].concat());
                old.iter()
                    .for_each(|&var| _ = self.needless_guards.remove(&(subject.func, subject.stage, var)));
                tile(&splits, factors, tail)
            }
            Directive::Fuse { inner, outer, fused } => variables(&loops.fuse(inner, outer, fused)),
            Directive::Rename { old, new } if old != new => variables(&loops.rename(old, new)),
            Directive::Reorder(ref order) if loops.reorder(order) => {
                order.iter().map(|&var| Arg::Variable(loops.handle(var))).collect()
            }
            Directive::Mark { kind, var, ref split } => {
                return self.mark(subject, directive.name(), kind, var, split.as_ref());
            }
            Directive::Partition { var, policy } => {
                if loops.dim(var).is_some_and(|dim| std::mem::replace(&mut dim.partition, policy) != policy) {
                    let args = [self.variable(subject, var), Arg::Constant(format!("Partition::{policy:?}"))];
                    self.add(subject, "partition", args);
                }
                return;
            }
            Directive::Atomic { trusted } => trusted.then_some(Arg::True).into_iter().collect(),
            Directive::AllowRaceConditions => Vec::new(),
            Directive::SpecializeFail(ref message) => vec![Arg::Text(message.clone())],
            Directive::ComputeWith(ref with) => compute_with(subject, with),
            Directive::Prefetch(Prefetch { source, at, from, ref offset }) => {
                let source = match self.pipeline.source(source) {
                    // Halide has no way to name one, and the hint changes no result.
                    Some(Source::Table(_)) => return,
                    Some(Source::Input(_)) => Arg::Input(source),
                    _ => Arg::Func(source),
                };
                vec![source, own_loop(subject, at), own_loop(subject, from), Arg::Expr(offset.clone())]
            }
            _ => return,
        };
        self.add(subject, directive.name(), args);
    }

    fn mark(
        &mut self,
        subject: &Subject,
        method: &'static str,
        kind: LoopKind,
        var: Name,
        split: Option<&(Expr, Tail)>,
    ) {
        let (mut marked, mut args) = (var, vec![self.variable(subject, var)]);
        if let Some((factor, tail)) = split {
            let (inner, tail) = (self.loops(subject).plan.inner_name(var), &self.tail(subject, var, *tail));
            let handles = self.loops(subject).split(var, var, inner);
            marked = if kind == LoopKind::Parallel { var } else { inner };
            // Halide's short form gives the inner loop a name that nothing else can use.
            if kind == LoopKind::Serial || self.named.as_ref().is_none_or(|named| named.contains(&inner)) {
                self.add(subject, "split", handles.map(Arg::Variable).into_iter().chain(by(factor, *tail)));
                args = vec![self.variable(subject, marked)];
            } else {
                args.extend(by(factor, *tail));
            }
        }
        let dim = self.loops(subject).dim(marked);
        if dim.is_some_and(|dim| std::mem::replace(&mut dim.kind, kind) != kind) || args.len() > 1 {
            self.add(subject, method, args);
        }
    }

    /// Follows a directive about a whole Func.
    fn place(&mut self, subject: &Subject, directive: &Directive) {
        use Directive::*;
        let (func, is_output) = (&self.funcs[&subject.func], self.pipeline.output(subject.func).is_some());
        let sized = |var: Name, sizes: &[&Expr]| {
            let sizes = sizes.iter().map(|&size| Arg::Expr(size.clone()));
            [Arg::Variable(func.argument(var))].into_iter().chain(sizes).collect_vec()
        };
        let args = match *directive {
            Bound { var, ref min, ref extent } => sized(var, &[min, extent]),
            BoundExtent { var, extent: ref size } | AlignExtent { var, modulus: ref size } => {
                sized(var, &[size])
            }
            AlignBounds { var, ref modulus, ref remainder } => sized(var, &[modulus, remainder]),
            // The caller places an output and lays it out.
            _ if is_output => return,
            Compute(level) => return self.set_level(subject, directive, 0, level),
            Store(level) => return self.set_level(subject, directive, 1, level),
            HoistStorage(level) => return self.set_level(subject, directive, 2, level),
            StoreIn(memory) if memory != Memory::Auto => {
                vec![Arg::Constant(format!("MemoryType::{memory:?}"))]
            }
            ReorderStorage(ref order) if self.reorders_storage(subject.func, order) => {
                order.iter().map(|&var| Arg::Variable(func.argument(var))).collect()
            }
            FoldStorage { var, factor: ref size } | AlignStorage { var, alignment: ref size } => {
                sized(var, &[size])
            }
            BoundStorage { var, ref extent } => sized(var, &[extent]),
            _ => return,
        };
        self.add(subject, directive.name(), args);
    }

    fn reorders_storage(&self, func: Name, order: &[Name]) -> bool {
        let args = self.funcs[&func].args.iter().map(|(name, _)| *name);
        let is_natural =
            self.plan.funcs.get(&func).is_some_and(|plan| plan.storage.iter().map(|dim| dim.var).eq(args));
        order.len() > 1 && !is_natural
    }

    /// `which` counts from the compute level outwards. Each level defaults to the one inside it.
    fn set_level(&mut self, subject: &Subject, directive: &Directive, which: usize, level: Level) {
        let given = self.levels.entry(subject.func).or_default();
        let defaults =
            self.plan.funcs.get(&subject.func).map(|plan| [Level::Inline, plan.compute, plan.store]);
        let is_default =
            given[which] == Level::Inline && defaults.is_some_and(|defaults| defaults[which] == level);
        if given[which] == level || is_default {
            return;
        }
        given[which] = level;
        let args = match level {
            Level::At { func, stage, var } => Some(Arg::Loop { func, stage, var }),
            Level::Inline if which > 0 => Some(Arg::Constant("LoopLevel::inlined()".into())),
            _ => None,
        };
        self.add(subject, directive.name(), args);
    }

    /// Halide warns of an update with no directives where another stage has some, unless told.
    fn mark_unscheduled(&mut self, done: &[Step]) {
        let is_placement = |step: &Step| step.subject.stage == 0 && step.makes.is_some();
        let touched: FxHashSet<_> = self
            .steps
            .iter()
            .chain(done)
            .filter(|step| !is_placement(step))
            .map(|step| (step.subject.func, step.subject.stage))
            .collect();
        for (&func, plan) in &self.plan.funcs {
            let is_plain = |stage: &StagePlan| {
                stage.splits.is_empty() && stage.dims.iter().all(|dim| dim.kind == LoopKind::Serial)
            };
            if plan.branches().any(|(_, stage)| !is_plain(stage)) && self.pipeline.funcs.contains_key(&func) {
                for stage in (1..plan.stages.len()).filter(|&stage| !touched.contains(&(func, stage))) {
                    let step = Step {
                        subject: Subject::stage(func, stage),
                        method: Some("unscheduled"),
                        args: Vec::new(),
                        makes: None,
                    };
                    let after = self.steps.iter().rposition(|step| step.subject.func == func);
                    self.steps.insert(after.map_or(0, |index| index + 1), step);
                }
            }
        }
    }
}

fn tail(tail: Tail) -> Option<Arg> {
    (tail != Tail::Auto).then(|| Arg::Constant(format!("TailStrategy::{tail:?}")))
}

fn by(factor: &Expr, strategy: Tail) -> impl Iterator<Item = Arg> {
    [Arg::Expr(factor.clone())].into_iter().chain(tail(strategy))
}

/// Each of `splits` is the old, the outer and the inner variable of one dimension.
fn tile(splits: &[[Handle; 3]], factors: &[Expr], strategy: Tail) -> Vec<Arg> {
    let variables =
        |role: usize| ("VarOrRVar", splits.iter().map(|split| Arg::Variable(split[role])).collect_vec());
    let groups = [
        variables(0),
        variables(1),
        variables(2),
        ("Expr", factors.iter().cloned().map(Arg::Expr).collect()),
    ];
    let spread = |(item, group): (_, Vec<Arg>)| {
        if splits.len() == 2 { group } else { vec![Arg::List(Some(item), group)] }
    };
    groups.into_iter().flat_map(spread).chain(tail(strategy)).collect()
}

fn own_loop(subject: &Subject, var: Name) -> Arg {
    Arg::OwnLoop(subject.func, subject.stage, var)
}

fn compute_with(subject: &Subject, with: &ComputeWith) -> Vec<Arg> {
    let alignments = with.alignments.iter().map(|&(var, alignment)| {
        let name = match alignment {
            Alignment::Start => "AlignStart",
            Alignment::End => "AlignEnd",
            Alignment::None => "NoAlign",
        };
        Arg::Pair([own_loop(subject, var), Arg::Constant(format!("LoopAlignStrategy::{name}"))].into())
    });
    let alignments = (!with.alignments.is_empty()).then(|| Arg::List(None, alignments.collect()));
    [Arg::Stage(Subject::stage(with.func, with.stage)), own_loop(subject, with.var)]
        .into_iter()
        .chain(alignments)
        .collect()
}

/// Stages that are computed together must agree on the names of all the loops that they share.
fn named_loops(schedule: &Schedule) -> Option<FxHashSet<Name>> {
    let mut named = FxHashSet::default();
    for directive in schedule.chains.iter().flat_map(|chain| &chain.directives) {
        match *directive {
            Directive::ComputeWith(_) => return None,
            Directive::Split { old: var, .. }
            | Directive::Rename { old: var, .. }
            | Directive::Mark { var, .. }
            | Directive::Partition { var, .. } => named.extend([var]),
            Directive::Tile { old: ref vars, .. } | Directive::Reorder(ref vars) => named.extend(vars),
            Directive::Fuse { inner, outer, .. } => named.extend([inner, outer]),
            Directive::Prefetch(Prefetch { at, from, .. }) => named.extend([at, from]),
            Directive::Rfactor { ref preserved, .. } => named.extend(preserved.iter().map(|pair| pair.0)),
            _ => {
                if let Some(Level::At { var, .. }) = directive.level() {
                    named.insert(var);
                }
            }
        }
    }
    Some(named)
}
