//! One pipeline at given sizes, and the schedules that there are for it.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use loopwright_autoscheduler::problem;
use loopwright_autoscheduler::search::{self, SearchOptions};
use loopwright_core::space::LoopNest;
use loopwright_cost_model::{Cost, StageFacts};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::{CostModel, Explanation, Stage, State, model};
use crate::{Autoscheduler, Bindings, Error, Pipeline, Result, Schedule};

/// Proposes schedules and describes them. It is cheap to clone.
#[derive(Clone)]
pub struct Problem(Arc<Parts>);

struct Parts {
    inner: problem::Problem,
    autoscheduler: Autoscheduler,
    pipeline: Pipeline,
    bindings: Bindings,
}

/// How to search.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    /// The most schedules to return.
    pub count: usize,
    /// How many partial schedules survive each step.
    pub beam: usize,
    /// Each Func's cost is off by a factor of about `exp(noise)`, which `seed` picks.
    pub noise: f64,
    pub seed: u64,
    pub time_limit: Option<Duration>,
    /// In place of the autoscheduler's.
    pub model: Option<&'a dyn CostModel>,
}

impl Default for Search<'_> {
    fn default() -> Self {
        let SearchOptions { count, beam, noise, seed, time_limit } = SearchOptions::default();
        Search { count, beam, noise, seed, time_limit, model: None }
    }
}

impl Problem {
    /// With the target, the space and the model of `autoscheduler`. Logs call the pipeline `name`.
    pub fn new(
        name: &str,
        autoscheduler: &Autoscheduler,
        pipeline: &Pipeline,
        bindings: &Bindings,
    ) -> Result<Problem> {
        bindings.check_pipeline(&pipeline.inner)?;
        let (sizes, options) = (bindings.sizes().map_err(Error)?, autoscheduler.compiler().search_options());
        let inner = problem::Problem::new(
            name,
            &pipeline.inner,
            &sizes,
            options,
            &autoscheduler.space.0,
            &Default::default(),
        );
        let (autoscheduler, pipeline, bindings) = (autoscheduler.clone(), pipeline.clone(), bindings.clone());
        Ok(Problem(Arc::new(Parts { inner: inner.map_err(Error)?, autoscheduler, pipeline, bindings })))
    }

    pub fn autoscheduler(&self) -> &Autoscheduler {
        &self.0.autoscheduler
    }

    pub fn pipeline(&self) -> &Pipeline {
        &self.0.pipeline
    }

    pub fn bindings(&self) -> &Bindings {
        &self.0.bindings
    }

    /// What a beam search finds, best first. There is at least one.
    pub fn search(
        &self,
        Search { count, beam, noise, seed, time_limit, model }: Search,
    ) -> Result<Vec<Schedule>> {
        let (options, own) = (SearchOptions { count, beam, noise, seed, time_limit }, model.map(model::Own));
        let cost = own.as_ref().map_or(self.0.autoscheduler.model() as &dyn Cost, |own| own);
        let found = self.0.inner.explorer.search(cost, &options).map_err(Error)?;
        Ok(found.into_iter().map(|candidate| Schedule(candidate.schedule)).collect())
    }

    /// Legal schedules, made of random moves. Where the space is small, some are equal.
    pub fn sample(&self, count: usize, seed: u64) -> Vec<Schedule> {
        let draw = |position: usize| {
            let mut rng = ChaCha8Rng::seed_from_u64(seed);
            rng.set_stream(position as u64);
            Schedule(self.0.inner.explorer.random(&mut rng))
        };
        (0..count).into_par_iter().map(draw).collect()
    }

    /// The schedules that differ from `schedule` in one decision, such as a tile size or the place of a Func.
    /// There are none for a schedule that no moves reach, such as most that people write.
    pub fn neighbours(&self, schedule: &Schedule) -> Vec<Schedule> {
        let Some(nest) = self.0.inner.explorer.recover(&schedule.0) else { return Vec::new() };
        let nests = nest.funcs().flat_map(|func| search::changes(&nest, func, true)).collect_vec();
        let schedules: Vec<Schedule> = nests.par_iter().filter_map(|nest| self.schedule_of(nest)).collect();
        schedules.into_iter().filter(|other| other != schedule).unique().collect()
    }

    /// For each schedule, its stages that are not inline.
    pub fn stages(&self, schedules: &[Schedule]) -> Result<Vec<Vec<Stage>>> {
        let stages =
            |schedule| Ok(StageFacts::of_nest(&self.nest_of(schedule)?).into_iter().map(Stage).collect());
        schedules.par_iter().map(stages).collect()
    }

    /// The seconds of a run under each schedule, by the autoscheduler's model.
    pub fn predict(&self, schedules: &[Schedule]) -> Result<Vec<f64>> {
        schedules
            .par_iter()
            .map(|it| Ok(self.0.autoscheduler.model().nest_seconds(&self.nest_of(it)?)))
            .collect()
    }

    /// Runs the schedule for about a second, in this process, to see where its time goes.
    pub fn explain(&self, schedule: &Schedule) -> Result<Explanation> {
        Explanation::new(&self.0.autoscheduler, &self.0.bindings, schedule, false).map_err(Error)
    }

    /// The state in which nothing is decided.
    pub fn start(&self) -> State {
        State::start(self)
    }

    pub(super) fn inner(&self) -> &problem::Problem {
        &self.0.inner
    }

    pub(super) fn schedule_of(&self, nest: &LoopNest) -> Option<Schedule> {
        self.0
            .inner
            .explorer
            .candidate(nest, self.0.autoscheduler.model())
            .ok()
            .map(|found| Schedule(found.schedule))
    }

    fn nest_of(&self, Schedule(schedule): &Schedule) -> Result<LoopNest> {
        let problem::Problem { pipeline, sizes, options, .. } = &self.0.inner;
        LoopNest::of(pipeline, sizes, options, self.0.autoscheduler.space.0.profile, schedule)
            .map_err(Error::new)
    }
}

impl fmt::Debug for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Problem").field("name", &self.0.inner.name).finish_non_exhaustive()
    }
}
