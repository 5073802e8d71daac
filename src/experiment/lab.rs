//! Compiling, checking, timing and logging schedules of one problem.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use indexmap::IndexMap;
use itertools::Itertools;
use loopwright_autoscheduler::deadline::Deadline;
use loopwright_autoscheduler::lab;
use loopwright_autoscheduler::log::{self, Log, Machine, Measurement, Outcome};
use loopwright_autoscheduler::problem::Proposal;
use loopwright_autoscheduler::tune::{self, Method, Roles, tune};
use loopwright_autoscheduler::worker::{Bench, Job, Runner};
use loopwright_cost_model::{Analytic, Learned};

use super::hosts::Cluster;
use super::{CostModel, Hosts, Problem, Strategy, Trial, model, strategy};
use crate::{Error, Result, Schedule};

/// The time that the interpreter has to vouch for the plain schedule.
const INTERPRET_WITHIN: Duration = Duration::from_millis(500);
/// A worker holds this many kernels at a time.
const BATCH: usize = 32;
/// What a log says of the schedules that a user proposes.
pub(super) const ORIGIN: &str = "custom";

/// A way to give legal schedules their trials.
type Timer<'a> = &'a dyn Fn(&mut lab::Lab, &Job, &[Proposal]) -> anyhow::Result<Vec<log::Trial>>;

/// Tries schedules in a worker process, which lasts as long as this does.
pub struct Lab {
    problem: Problem,
    inner: lab::Lab,
    job: Job,
    is_loaded: bool,
}

/// What tuning found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Tuned {
    pub schedule: Schedule,
    /// Of one run under it.
    pub seconds: f64,
    /// How many schedules were tried.
    pub trials: usize,
    /// How many of those crashed, were refused or gave a wrong result.
    pub failures: usize,
}

impl Lab {
    /// `worker` is a `loopwright` executable of this version. Inputs that have no data get random data.
    pub fn new(problem: &Problem, worker: impl AsRef<Path>) -> Result<Lab> {
        let (inner, seed) = (problem.inner(), problem.autoscheduler().options.seed);
        problem.autoscheduler().target.check_runnable()?;
        let inputs = problem.bindings().arguments(&inner.sizes, seed).map_err(Error)?.into_owned().inputs;
        Ok(Lab::with(problem, Runner::new(worker.as_ref()), inner.job(Some(inputs), seed)))
    }

    /// With the trials on other machines. The problem should be for their target.
    pub fn on(problem: &Problem, hosts: impl Hosts + 'static) -> Lab {
        let (job, options) = (problem.inner().job(None, 0), &problem.inner().options);
        let machine = Machine::with_processor(hosts.target().0.cpu, &options.target, options.strict_float);
        Lab::with(problem, Cluster(hosts), Job { machine, ..job })
    }

    fn with(problem: &Problem, bench: impl Bench + 'static, job: Job) -> Lab {
        let inner = lab::Lab { runner: Box::new(bench), log: Log::default() };
        Lab { problem: problem.clone(), inner, job, is_loaded: false }
    }

    /// From now on, appends every trial to the log at `path`, or to none. Tuning goes on from the trials in it.
    pub fn log_to(&mut self, path: Option<&Path>) -> Result<()> {
        self.inner.log = path.map(Log::open).transpose().map_err(Error)?.unwrap_or_default();
        Ok(())
    }

    /// A trial for each text, in order. One that is no legal schedule has the outcome `Error`.
    pub fn measure(&mut self, schedules: &[impl AsRef<str>]) -> Result<Vec<Trial>> {
        self.try_texts(schedules, &|lab, job, legal| {
            // Hosts are compared by the first schedule, so there they all go in one batch.
            let batches = legal.chunks(if lab.runner.hosts() > 1 { usize::MAX } else { BATCH });
            let trials = batches.map(|batch| lab.try_out(job, batch, Deadline::after(Duration::MAX).into()));
            trials.flatten_ok().collect()
        })
    }

    /// As [`Lab::measure`], for times that must compare well. All the schedules are compiled first, and then take turns
    /// for at least so many `rounds`, so that the machine's slow spells hit them alike. Zero counts as one.
    ///
    /// [`Hosts`] have only `measure`, so there each host chooses its own number of rounds.
    pub fn race(&mut self, schedules: &[impl AsRef<str>], rounds: usize) -> Result<Vec<Trial>> {
        self.try_texts(schedules, &|lab, job, legal| lab.race(job, legal, rounds.max(1)))
    }

    fn try_texts(&mut self, schedules: &[impl AsRef<str>], time: Timer) -> Result<Vec<Trial>> {
        let parse = |text: &str| Schedule::parse(text, self.problem.pipeline());
        let parsed: IndexMap<&str, _> =
            schedules.iter().map(|text| (text.as_ref(), parse(text.as_ref()))).collect();
        self.try_all(&parsed, time)
            .map_err(Error)
            .map(|trials| schedules.iter().map(|text| trials[text.as_ref()].clone()).collect())
    }

    fn try_all<'a>(
        &mut self,
        parsed: &IndexMap<&'a str, Result<Schedule>>,
        time: Timer,
    ) -> anyhow::Result<IndexMap<&'a str, Trial>> {
        let Lab { problem, inner: lab, job, is_loaded } = self;
        if !*is_loaded {
            lab.runner.load(job.clone(), INTERPRET_WITHIN)?;
            *is_loaded = true;
        }
        let legal = parsed.values().flatten().unique_by(|schedule| schedule.to_string());
        let legal = legal
            .map(|it| problem.inner().propose(ORIGIN, problem.autoscheduler().model(), &it.0))
            .collect_vec();
        let mut trials = time(lab, job, &legal)?;
        for (text, error) in parsed.iter().filter_map(|(text, parsed)| Some((text, parsed.as_ref().err()?))) {
            let proposal = Proposal { text: (*text).into(), origin: ORIGIN, predicted_seconds: None };
            trials.extend(
                lab.record(job, [(&proposal, Measurement::failed(Outcome::Error, None, error.to_string()))])?,
            );
        }
        let trials: IndexMap<String, Trial> =
            Trial::all_of(job, &trials).into_iter().map(|it| (it.schedule.clone(), it)).collect();
        let trial = |(&text, parsed): (&&'a str, &Result<Schedule>)| {
            let printed = parsed.as_ref().map_or_else(|_| text.to_owned(), Schedule::to_string);
            Ok((text, trials.get(&printed).context("the trials were interrupted")?.clone()))
        };
        parsed.iter().map(trial).collect()
    }

    /// The loop of `loopwright autotune`. With no `model` or no `strategy`, it has the built-in one.
    pub fn tune(
        &mut self,
        budget: Duration,
        seed: u64,
        model: Option<&mut dyn CostModel>,
        strategy: Option<&mut dyn Strategy>,
    ) -> Result<Tuned> {
        match model {
            Some(own) => self.run(budget, seed, &mut model::Own(own), strategy, Method::Beam),
            None => self.run(
                budget,
                seed,
                &mut self.problem.autoscheduler().model().clone(),
                strategy,
                Method::Beam,
            ),
        }
    }

    /// Those in the log, oldest first.
    pub fn trials(&self) -> Vec<Trial> {
        Trial::all_of(&self.job, self.inner.trials(&self.job))
    }

    pub(super) fn run(
        &mut self,
        budget: Duration,
        seed: u64,
        model: &mut dyn Learned,
        own: Option<&mut (dyn Strategy + '_)>,
        method: Method,
    ) -> Result<Tuned> {
        self.job.seed = seed;
        let mut strategy: Box<dyn tune::Strategy + '_> = match own {
            Some(own) => Box::new(strategy::Own(own)),
            None => method.strategy(&self.job, &self.inner),
        };
        let roles = Roles { strategy: &mut *strategy, model, starting: &Analytic };
        let tuned = tune(self.problem.inner(), &self.job, roles, &mut self.inner, budget, |_, _| {})
            .map_err(Error)?;
        self.is_loaded = true;
        let (trials, failures) = (tuned.counts.trials, tuned.counts.failures);
        Ok(Tuned { schedule: Schedule(tuned.schedule), seconds: tuned.seconds, trials, failures })
    }
}

impl fmt::Debug for Lab {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lab").field("problem", &self.problem).finish_non_exhaustive()
    }
}
