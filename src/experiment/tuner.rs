//! The loop of `loopwright autotune`, set up by a builder.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use loopwright_autoscheduler::tune::Method;
use loopwright_autoscheduler::worker;
use loopwright_cost_model::Learned;

use super::{CostModel, Lab, Problem, Strategy, Tuned, model};
use crate::{Autoscheduler, Bindings, Error, Pipeline, Result, SpaceConfig, Target};

/// Finds schedules by measuring.
pub struct Tuner<'a> {
    target: Target,
    name: String,
    budget: Duration,
    seed: u64,
    log: Option<PathBuf>,
    worker: Option<PathBuf>,
    /// With none, the first run takes the one that a search would.
    model: Option<Box<dyn Learned + 'a>>,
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

impl<'a> Tuner<'a> {
    /// With the built-in model and strategy, and 30 seconds.
    ///
    /// Call this first in `main`. Trials run in a second process of this program, in which it does not return.
    pub fn new(target: Target) -> Tuner<'a> {
        if std::env::args_os().skip(1).eq([worker::SUBCOMMAND]) {
            std::process::exit(worker::serve().is_err().into());
        }
        Tuner {
            target,
            name: "pipeline".into(),
            budget: Duration::from_secs(30),
            seed: 0,
            log: None,
            worker: None,
            model: None,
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
        Tuner { model: Some(Box::new(model::Own(Box::new(model)))), ..self }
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
        let autoscheduler =
            Autoscheduler::new(self.target.clone()).with_space(self.space.clone()).with_seed(self.seed);
        let problem = Problem::new(&self.name, &autoscheduler, pipeline, bindings)?;
        let worker = self.worker.clone().map_or_else(std::env::current_exe, Ok).map_err(Error::new)?;
        let mut lab = Lab::new(&problem, worker)?;
        lab.log_to(self.log.as_deref())?;
        let model = self.model.get_or_insert_with(|| Box::new(autoscheduler.model().clone()));
        lab.run(self.budget, self.seed, &mut **model, self.strategy.as_deref_mut(), self.method)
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
