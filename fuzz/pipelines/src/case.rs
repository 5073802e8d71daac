//! One pipeline under one schedule, and what must hold of it.

use std::fmt;
use std::iter::Sum;
use std::panic::{self, AssertUnwindSafe};
use std::str::FromStr;

use anyhow::{Context, Result};
use itertools::{Itertools, izip};
use loopwright_autoscheduler::data::output_buffers;
use loopwright_autoscheduler::random;
use loopwright_autoscheduler::search::{Explorer, SearchOptions};
use loopwright_core::bounds::unstorable;
use loopwright_core::interpret::interpret;
use loopwright_core::ir::{Buffer, Memory, Name, Scalar, exprs_in, visit_all};
use loopwright_core::lower::Passes;
use loopwright_core::options::Options;
use loopwright_core::pipeline::{Pipeline, Sizes};
use loopwright_core::runtime::{Kernel, RunError};
use loopwright_core::schedule::{self, Level, Plan, Schedule};
use loopwright_core::space::SpaceConfig;
use loopwright_core::target::{Isa, Profile, Target};
use loopwright_core::{codegen, lang};
use loopwright_cost_model::Analytic;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use crate::data::{self, ESTIMATES, SHAPES};
use crate::generate::{self, MAY_STOP};
use crate::memory::run_guarded;
use crate::reference::Reference;

const RUNS: u64 = 4;
/// LLVM may take minutes over a module with more distinct expressions than this.
const VAST_CODE: usize = 10_000;

/// As text it is a `.lw` file with its schedule, and with the settings in a comment on the first line.
#[derive(Clone, Debug)]
pub struct Case {
    pub source: String,
    pub schedule: String,
    pub(crate) settings: Settings,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Settings {
    pub origin: Origin,
    pub strict_float: bool,
    /// In place of the host's own instructions, if it can run these.
    pub isa: Option<Isa>,
    /// Whether all scratch is on the heap, where it has guard pages.
    pub heap: bool,
    /// The seed of each run's sizes and data. Odd ones are hostile.
    pub runs: Vec<u64>,
}

/// Who makes the schedule.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Origin {
    Plain,
    Search,
    /// Random moves of the search.
    Moves,
    Random,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    /// The case itself is at fault.
    Malformed,
    Crash,
    Hang,
    Panic,
    NotCompiled,
    NotRun,
    Wrong,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Failure {
    pub kind: Kind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    pub schedules: u64,
    /// Those that were cut off in code or in a run that a random choice or an extreme parameter made vast.
    pub too_slow: u64,
    pub runs: u64,
    /// The runs that stopped with an error that they were entitled to.
    pub refusals: u64,
    /// Elements of outputs.
    pub compared: u64,
    pub undefined: u64,
}

fn failure(kind: Kind) -> impl Fn(&dyn fmt::Display) -> Failure {
    move |cause| Failure { kind, message: cause.to_string() }
}

impl Case {
    /// One pipeline under several schedules, which [`Case::schedule_it`] makes unless they are given.
    pub fn draw(seed: u64) -> Vec<Case> {
        let mut rng = ChaCha8Rng::seed_from_u64(!seed);
        let is_small = |source: &String| source.lines().count() <= 16;
        let for_training = seed.is_multiple_of(8).then(|| random::source(seed)).filter(is_small);
        let source = for_training.unwrap_or_else(|| generate::source(seed));
        let searched = *[Origin::Search, Origin::Moves, Origin::Moves, Origin::Plain]
            .choose(&mut rng)
            .expect("not empty");
        let case = |origin| {
            let runs = (0..RUNS).map(|run| u64::from(rng.random::<u32>()) * 2 + run % 2).collect();
            let isa =
                [None, None, None, Some(Isa::Avx2), Some(Isa::Avx2), Some(Isa::Sse2)][rng.random_range(0..6)];
            let (strict_float, heap) = (rng.random(), rng.random_ratio(3, 4));
            let settings = Settings { origin, strict_float, isa, heap, runs };
            Case { source: source.clone(), schedule: String::new(), settings }
        };
        [searched, Origin::Random].map(case).into()
    }

    /// Fills in the schedule if there is none yet.
    pub fn schedule_it(&mut self) -> Result<(), Failure> {
        let pipeline = self.pipeline()?;
        if self.schedule.is_empty() {
            self.schedule = format!("{}\n", unwinding(|| self.new_schedule(&pipeline))?);
        }
        Ok(())
    }

    /// A fault of memory kills the process instead.
    pub fn check(&self) -> Result<Tally, Failure> {
        self.check_with(&|_| ())
    }

    /// As [`Case::check`]. Before LLVM and before each run, `announce` is told whether that may rightly take very long.
    pub fn check_with(&self, announce: &dyn Fn(bool)) -> Result<Tally, Failure> {
        let mut case = self.clone();
        case.schedule_it()?;
        unwinding(|| case.check_runs(announce))
    }

    /// Whether the schedule was picked with no regard to its cost.
    fn may_be_wasteful(&self) -> bool {
        matches!(self.settings.origin, Origin::Moves | Origin::Random)
    }

    fn pipeline(&self) -> Result<Pipeline, Failure> {
        let program = lang::parse(&self.source);
        Ok(program
            .map_err(|error| failure(Kind::Malformed)(&error.render("case.lw", &self.source)))?
            .pipeline)
    }

    fn options(&self) -> Options {
        let target =
            self.settings.isa.map(Target::generic).filter(Target::is_runnable).unwrap_or_else(Target::host);
        Options { target, strict_float: self.settings.strict_float }
    }

    fn new_schedule(&self, pipeline: &Pipeline) -> Result<Schedule, Failure> {
        let (seed, options) = (self.settings.runs[0], self.options());
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let sizes = data::sizes(pipeline, *ESTIMATES.choose(rng).expect("not empty"), false, rng);
        let refused = |error: anyhow::Error| failure(Kind::NotCompiled)(&error);
        let config = SpaceConfig::default().with_profile(Profile::ALL[seed as usize % Profile::ALL.len()]);
        let explorer =
            || Explorer::new(pipeline, &sizes, &options, &config, &Schedule::default()).map_err(refused);
        Ok(match self.settings.origin {
            Origin::Plain => schedule::plain(pipeline, &sizes, &options.target),
            Origin::Random => schedule::random(pipeline, &sizes, rng),
            Origin::Moves => explorer()?.random(rng),
            Origin::Search => {
                let search = SearchOptions { beam: 1, noise: 0.4, seed, ..SearchOptions::default() };
                explorer()?.search(&Analytic, &search).map_err(refused)?.remove(0).schedule
            }
        })
    }

    fn compile(&self, pipeline: &Pipeline, announce: &dyn Fn(bool)) -> Result<(Plan, Kernel), Failure> {
        let (mut options, refused) = (self.options(), failure(Kind::NotCompiled));
        options.target.threads = 1;
        let text = lang::parse_schedule(&self.schedule, pipeline)
            .map_err(|it| failure(Kind::Malformed)(&it.message))?;
        let mut plan =
            text.schedule.apply_under(pipeline, options.strict_float).map_err(|error| refused(&error))?;
        if self.settings.heap {
            plan.funcs.values_mut().for_each(|func| func.memory = Memory::Heap);
        }
        let mut passes = Passes::default();
        passes.verifies = true;
        let module = passes.run(&plan, &options, &mut |_, _, _| {}).map_err(|error| refused(&error))?;
        let mut nodes = 0;
        visit_all(exprs_in(&module.body), |_| {
            nodes += 1;
            true
        });
        announce(self.may_be_wasteful() && nodes > VAST_CODE);
        Ok((plan, codegen::jit(&module, &options).map_err(|error| refused(&error))?))
    }

    fn check_runs(&self, announce: &dyn Fn(bool)) -> Result<Tally, Failure> {
        let pipeline = self.pipeline()?;
        let (plan, kernel) = self.compile(&pipeline, announce)?;
        let runs = self
            .settings
            .runs
            .iter()
            .map(|&seed| self.check_run(&pipeline, (&plan, &kernel), seed, announce));
        Ok(Tally { schedules: 1, ..runs.sum::<Result<Tally, Failure>>()? })
    }

    fn check_run(
        &self,
        pipeline: &Pipeline,
        (plan, kernel): (&Plan, &Kernel),
        seed: u64,
        announce: &dyn Fn(bool),
    ) -> Result<Tally, Failure> {
        let (rng, is_hostile) = (&mut ChaCha8Rng::seed_from_u64(seed), seed % 2 == 1);
        let sizes = data::sizes(pipeline, *SHAPES.choose(rng).expect("not empty"), is_hostile, rng);
        // Data that can make a region too large to store can also make it just small enough.
        let may_be_vast = is_hostile && self.source.contains(MAY_STOP);
        // So can a Func that is read both far out and at `limit`.
        let may_be_vast = may_be_vast || (starts_far_out(&sizes) && self.source.contains(", limit)"));
        announce(self.may_be_wasteful() || may_be_vast || has_extreme_param(pipeline, &sizes));
        let arguments = data::arguments(pipeline, &sizes, is_hostile, rng);
        let mut blank = output_buffers(pipeline, &sizes).map_err(|error| failure(Kind::Malformed)(&error))?;
        blank.iter_mut().for_each(|buffer| (0..buffer.len()).for_each(|at| buffer.set(at, Scalar::Int(113))));
        let at = |problem: String| format!("{problem}; in run {seed}, with {}", serde_json::json!(sizes));

        let mut reference = Reference::new(pipeline, &arguments, &sizes, self.settings.strict_float);
        let slots = pipeline
            .outputs
            .iter()
            .flat_map(|it| (0..pipeline.funcs[&it.func].types().len()).map(|n| (it.func, n)));
        let slots = slots.collect_vec();
        let expected =
            slots.iter().zip(&blank).map(|(&(func, n), like)| reference.output(func, n, like)).collect_vec();
        if reference.is_spent() {
            return Ok(Tally::default());
        }
        let mut results = match run_guarded(kernel, pipeline, &arguments, &blank) {
            Ok(results) => Vec::from(results.map(|outputs| ("compiled", outputs))),
            Err(error) if self.may_stop(&error, plan, &sizes, is_hostile, &reference) => {
                return Ok(Tally { runs: 1, refusals: 1, ..Tally::default() });
            }
            // No drawn case does that unless it may stop, but a shrunk one may.
            Err(RunError(message)) if reference.reads_outside => {
                return Err(failure(Kind::Malformed)(&at(message)));
            }
            Err(RunError(message)) => return Err(failure(Kind::NotRun)(&at(message))),
        };
        if interpret(pipeline, &arguments, &mut blank).is_ok() {
            results.push(("interpreted", blank));
        }
        for (way, outputs) in &results {
            for ((func, _), expected, actual) in izip!(&slots, &expected, outputs) {
                if let Some(problem) = difference(expected, actual, self.settings.strict_float) {
                    return Err(failure(Kind::Wrong)(&at(format!("{way}, `{func}`{problem}"))));
                }
            }
        }
        let (compared, all) =
            (expected.iter().flatten().flatten().count(), expected.iter().flatten().count());
        Ok(Tally {
            runs: 1,
            compared: compared as u64,
            undefined: (all - compared) as u64,
            ..Tally::default()
        })
    }

    /// Whether a run is entitled to an error.
    fn may_stop(
        &self,
        RunError(error): &RunError,
        plan: &Plan,
        sizes: &Sizes,
        is_hostile: bool,
        reference: &Reference,
    ) -> bool {
        let has_stray_read = reference.has_stray_read || reference.reads_outside;
        let is_of_coverage = error.contains("schedule") || error.contains("outside the coordinates");
        let is_of_size = error.contains("do not fit 32 bits") || error.contains("memory");
        let is_stored = |func: &Name| plan.funcs[func].compute != Level::Inline;
        let is_vast = reference.has_vast_region() || starts_far_out(sizes);
        // A random schedule may round up past the end of a buffer, as a manual one may.
        (is_of_coverage && self.settings.origin == Origin::Random && may_overcompute(&self.schedule))
            || (error.contains("memory") && self.may_be_wasteful())
            || ((is_of_coverage || is_of_size) && is_hostile && self.source.contains(MAY_STOP))
            || (is_of_coverage && has_stray_read && self.source.contains(MAY_STOP))
            || (is_of_size && ((is_hostile && has_extreme_param(&plan.pipeline, sizes)) || is_vast))
            // The schedule was made for other sizes.
            || unstorable(&plan.pipeline, sizes).iter().any(is_stored)
    }
}

fn starts_far_out(sizes: &Sizes) -> bool {
    sizes.buffers.values().flatten().any(|range| range.min > 1 << 20)
}

/// Such a parameter may put two reads of one Func billions of points apart.
fn has_extreme_param(pipeline: &Pipeline, sizes: &Sizes) -> bool {
    pipeline.params.iter().any(|it| it.default.is_some() && it.default != sizes.params.get(&it.name).copied())
}

/// Whether a schedule has a directive that may make it need more than small buffers hold.
fn may_overcompute(schedule: &str) -> bool {
    let lacks_guard = |directive: &str| {
        let has_tail = ["split(", "tile("].iter().any(|name| directive.starts_with(name))
            || (["vectorize(", "unroll(", "parallel("].iter().any(|name| directive.starts_with(name))
                && directive.contains(','));
        (has_tail
            && !directive.contains("guard")
            && !directive.contains("predicate")
            && !directive.contains("blend"))
            || directive.starts_with("bound")
            || directive.starts_with("align_")
    };
    schedule
        .lines()
        .flat_map(|line| line.split(").").flat_map(|part| [part, part.split_once('.').map_or("", |it| it.1)]))
        .any(lacks_guard)
}

fn difference(expected: &[Option<Scalar>], actual: &Buffer, to_the_bit: bool) -> Option<String> {
    let differs = |&(offset, expected): &(usize, Scalar)| match (expected, actual.get(offset)) {
        (Scalar::Float(a), Scalar::Float(b)) if a.is_nan() || b.is_nan() => a.is_nan() != b.is_nan(),
        (Scalar::Float(a), Scalar::Float(b)) if to_the_bit => a.to_bits() != b.to_bits(),
        (a, b) => a != b,
    };
    let (offset, expected) =
        expected.iter().enumerate().filter_map(|(at, value)| Some((at, (*value)?))).find(differs)?;
    Some(format!(" at {:?} is {} instead of {expected}", actual.coordinates(offset), actual.get(offset)))
}

fn unwinding<T>(work: impl FnOnce() -> Result<T, Failure>) -> Result<T, Failure> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text =
            panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        Err(failure(Kind::Panic)(&text.unwrap_or("a panic")))
    })
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "# {}\n{}schedule {{\n{}}}\n", serde_json::json!(self.settings), self.source, self.schedule)
    }
}

impl FromStr for Case {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Case> {
        let (settings, rest) =
            text.strip_prefix("# ").and_then(|it| it.split_once('\n')).context("there are no settings")?;
        let (source, schedule) = rest.split_once("schedule {\n").context("there is no schedule")?;
        let schedule = schedule.strip_suffix("}\n").context("the schedule does not end")?;
        Ok(Case {
            source: source.into(),
            schedule: schedule.into(),
            settings: serde_json::from_str(settings)?,
        })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.kind, self.message)
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Tally>>(tallies: I) -> Tally {
        tallies.fold(Tally::default(), |a, b| Tally {
            schedules: a.schedules + b.schedules,
            too_slow: a.too_slow + b.too_slow,
            runs: a.runs + b.runs,
            refusals: a.refusals + b.refusals,
            compared: a.compared + b.compared,
            undefined: a.undefined + b.undefined,
        })
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Tally { schedules, too_slow, runs, refusals, compared, undefined } = self;
        write!(
            f,
            "{schedules} schedules ({too_slow} more too slow), {runs} runs ({refusals} rightly stopped), \
             {compared} values compared ({undefined} more undefined)"
        )
    }
}
