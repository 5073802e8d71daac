//! Finding schedules with the cost model.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::thread::available_parallelism;
use std::time::Duration;

use anyhow::Context;
use loopwright_autoscheduler::search::{Candidate, Explorer, SearchOptions};
use loopwright_autoscheduler::{deadline, machine};
use loopwright_cost_model::Model;

use super::kept::Kept;
use crate::{Bindings, Compiler, Error, Pipeline, Result, Schedule, SpaceConfig, Target};

/// A beam search guided by a learned cost model. It runs none of the pipeline's code, so it serves any target.
#[derive(Clone)]
pub struct Autoscheduler {
    pub(crate) target: Target,
    given_model: Option<Model>,
    /// It follows the target and the profile, so it is loaded on first use.
    usual_model: Arc<OnceLock<Model>>,
    pub(crate) options: SearchOptions,
    strict_float: bool,
    pub(crate) space: SpaceConfig,
}

impl Autoscheduler {
    /// With the built-in model or, if `target` is this machine, the one that `loopwright calibrate` kept for it.
    pub fn new(target: Target) -> Autoscheduler {
        Autoscheduler {
            given_model: None,
            usual_model: Arc::default(),
            target,
            options: SearchOptions::default(),
            strict_float: false,
            space: SpaceConfig::new(),
        }
    }

    /// Uses the model in a file that `loopwright train` wrote.
    pub fn with_weights(self, path: impl AsRef<Path>) -> Result<Autoscheduler> {
        Ok(Autoscheduler { given_model: Some(Model::load(path.as_ref()).map_err(Error::new)?), ..self })
    }

    /// Sets the moves, their limits and the compiler to schedule for.
    #[must_use]
    pub fn with_space(self, space: SpaceConfig) -> Autoscheduler {
        Autoscheduler { space, usual_model: Arc::default(), ..self }
    }

    /// Sets how many partial schedules survive each step. Zero counts as one.
    #[must_use]
    pub fn with_beam(mut self, beam: usize) -> Autoscheduler {
        self.options.beam = beam.max(1);
        self
    }

    /// Sets the seed. Without a time limit, one seed, model and target always give one schedule.
    #[must_use]
    pub fn with_seed(mut self, seed: u64) -> Autoscheduler {
        self.options.seed = seed;
        self
    }

    /// Sets whether to leave out schedules that change how floats round, for a strict [`Compiler`](crate::Compiler).
    #[must_use]
    pub fn with_strict_float(mut self, strict_float: bool) -> Autoscheduler {
        self.strict_float = strict_float;
        self
    }

    /// Hurries the search once `limit` has passed. The schedule is still complete and legal.
    #[must_use]
    pub fn with_time_limit(mut self, limit: Duration) -> Autoscheduler {
        self.options.time_limit = Some(limit);
        self
    }

    /// A schedule that is fast at the sizes of `bindings`, and right at all others.
    pub fn schedule(&self, pipeline: &Pipeline, bindings: &Bindings) -> Result<Schedule> {
        self.complete(pipeline, bindings, "")
    }

    /// As [`Autoscheduler::schedule`], but starts with the directives in the text `kept`, and
    /// decides only what they leave open.
    pub fn complete(&self, pipeline: &Pipeline, bindings: &Bindings, kept: &str) -> Result<Schedule> {
        bindings.check_pipeline(&pipeline.inner)?;
        let best = Kept::parse(kept, pipeline).and_then(|kept| self.best(bindings, &kept));
        Ok(Schedule(best.map_err(Error)?.schedule))
    }

    /// For the same target and the same rule for floats.
    pub fn compiler(&self) -> Compiler {
        Compiler::new(self.target.clone()).with_strict_float(self.strict_float)
    }

    pub(crate) fn untrained(self) -> Autoscheduler {
        Autoscheduler { given_model: Some(Model::untrained()), ..self }
    }

    pub(crate) fn model(&self) -> &Model {
        let usual = || machine::model(&self.target.0, self.space.0.profile);
        self.given_model.as_ref().unwrap_or_else(|| self.usual_model.get_or_init(usual))
    }

    pub(crate) fn best(&self, bindings: &Bindings, kept: &Kept) -> anyhow::Result<Candidate> {
        let (sizes, options) = (bindings.sizes()?, self.compiler().search_options());
        let pool = deadline::pool(options.target.threads.min(available_parallelism()?.get()), None)?;
        let (pipeline, model) = (&bindings.pipeline, self.model());
        let search = || {
            Explorer::new(pipeline, &sizes, &options, &self.space.0, kept.schedule())?
                .search(model, &self.options)
        };
        let found = pool.install(search).map_err(|error| kept.blame(error))?;
        found.into_iter().next().context("the search found no schedule")
    }
}

impl fmt::Debug for Autoscheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Autoscheduler").field("target", &self.target).finish_non_exhaustive()
    }
}
