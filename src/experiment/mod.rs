//! The loop of `loopwright autotune`, with a [`CostModel`] or a [`Strategy`] of your own.
//!
//! Trials are compiled, checked, timed and logged as on the command line, so `loopwright report` can compare the logs.
//! `examples/own_cost_model.rs` and `examples/own_strategy.rs` are whole programs.

mod model;
mod strategy;

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use loopwright_autoscheduler::lab::Lab;
use loopwright_autoscheduler::log::Log;
use loopwright_autoscheduler::problem::Problem;
use loopwright_autoscheduler::tune::{Method, Roles, tune};
use loopwright_autoscheduler::worker;
use loopwright_cost_model::{Analytic, Learned, Model};

pub use model::{CostModel, Example, Stage};
pub use strategy::{Nest, Space, Strategy};

use crate::{Bindings, Compiler, Error, Pipeline, Result, Schedule, SpaceConfig, Target};

/// Finds schedules by measuring.
pub struct Tuner<'a> {
    target: Target,
    name: String,
    budget: Duration,
    seed: u64,
    log: Option<PathBuf>,
    worker: Option<PathBuf>,
    model: Box<dyn Learned + 'a>,
    space: SpaceConfig,
    method: Method,
    strategy: Option<Box<dyn Strategy + 'a>>,
}

/// A simple strategy to compare yours with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Baseline {
    /// The model's best move at each step, under noise.
    Greedy,
    /// Random legal moves.
    Random,
}

/// What [`Tuner::tune`] found.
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

impl<'a> Tuner<'a> {
    /// With the built-in model and strategy, and 30 seconds.
    ///
    /// Call this first in `main`. Trials run in a second process of this program, in which it does not return.
    pub fn new(target: Target) -> Tuner<'a> {
        if std::env::args_os().skip(1).eq([worker::SUBCOMMAND]) {
            std::process::exit(worker::serve().is_err().into());
        }
        let (name, budget, model) = ("pipeline".into(), Duration::from_secs(30), Box::new(Model::shipped()));
        Tuner {
            target,
            name,
            budget,
            seed: 0,
            log: None,
            worker: None,
            model,
            space: SpaceConfig::new(),
            method: Method::Beam,
            strategy: None,
        }
    }

    #[must_use]
    pub fn with_budget(self, budget: Duration) -> Tuner<'a> {
        Tuner { budget, ..self }
    }

    /// Sets the moves and their limits.
    #[must_use]
    pub fn with_space(self, space: SpaceConfig) -> Tuner<'a> {
        Tuner { space, ..self }
    }

    /// Seeds the built-in strategies, and generated inputs.
    #[must_use]
    pub fn with_seed(self, seed: u64) -> Tuner<'a> {
        Tuner { seed, ..self }
    }

    /// Appends every trial to the log at `path`, where the pipeline is called `name`, and goes on from those in it.
    #[must_use]
    pub fn with_log(self, path: impl Into<PathBuf>, name: &str) -> Tuner<'a> {
        Tuner { log: Some(path.into()), name: name.into(), ..self }
    }

    /// Runs trials in a `loopwright` executable of this version, for a program whose `main` is not yours.
    #[must_use]
    pub fn with_worker(self, executable: impl Into<PathBuf>) -> Tuner<'a> {
        Tuner { worker: Some(executable.into()), ..self }
    }

    #[must_use]
    pub fn with_cost_model(self, model: impl CostModel + 'a) -> Tuner<'a> {
        Tuner { model: Box::new(model::Own(model)), ..self }
    }

    #[must_use]
    pub fn with_strategy(self, strategy: impl Strategy + 'a) -> Tuner<'a> {
        Tuner { strategy: Some(Box::new(strategy)), ..self }
    }

    #[must_use]
    pub fn with_baseline(self, baseline: Baseline) -> Tuner<'a> {
        let method = match baseline {
            Baseline::Greedy => Method::Greedy,
            Baseline::Random => Method::Random,
        };
        Tuner { method, strategy: None, ..self }
    }

    /// Tunes at the sizes of `bindings`, with random data for the inputs that have none. The model keeps what it learns.
    pub fn tune(&mut self, pipeline: &Pipeline, bindings: &Bindings) -> Result<Tuned> {
        bindings.check_pipeline(&pipeline.inner)?;
        self.target.check_runnable()?;
        self.run(pipeline, bindings).map_err(Error)
    }

    fn run(&mut self, pipeline: &Pipeline, bindings: &Bindings) -> anyhow::Result<Tuned> {
        let (sizes, options) = (bindings.sizes()?, Compiler::new(self.target.clone()).options());
        let problem =
            Problem::new(&self.name, &pipeline.inner, &sizes, options, &self.space.0, &Default::default())?;
        let job = problem.job(Some(bindings.arguments(&sizes, self.seed)?.inputs.clone()), self.seed);
        let log = self.log.as_deref().map(Log::open).transpose()?.unwrap_or_default();
        let mut lab = Lab::new(&self.worker.clone().map_or_else(std::env::current_exe, Ok)?, log);
        let mut strategy = match &mut self.strategy {
            Some(own) => Box::new(strategy::Own(&mut **own)),
            None => {
                self.method.strategy(&job, &lab) as Box<dyn loopwright_autoscheduler::tune::Strategy + '_>
            }
        };
        let roles = Roles { strategy: &mut *strategy, model: &mut *self.model, starting: &Analytic };
        let tuned = tune(&problem, &job, roles, &mut lab, self.budget, |_, _| {})?;
        let (trials, failures) = (tuned.counts.trials, tuned.counts.failures);
        Ok(Tuned { schedule: Schedule(tuned.schedule), seconds: tuned.seconds, trials, failures })
    }
}

impl fmt::Debug for Tuner<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tuner")
            .field("target", &self.target)
            .field("budget", &self.budget)
            .finish_non_exhaustive()
    }
}
