//! Times many schedules of a pipeline, good ones and bad, for the cost model to learn from.

use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use loopwright_cost_model::Model;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use crate::deadline::{Deadline, Deadlines};
use crate::lab::{Counts, Lab};
use crate::log::Measurement;
use crate::measure::Turn;
use crate::problem::{Problem, Proposal};
use crate::search::{SearchOptions, neighbours};
use crate::worker::Unusable;

/// The interpreter's time for each pipeline.
const INTERPRET_WITHIN: Duration = Duration::from_millis(50);
/// The noise of successive greedy searches: from slips among good choices to nearly random ones.
const NOISES: [f64; 4] = [0.1, 0.2, 0.4, 0.8];
/// Wide enough to find the schedules that the model flatters, as a user's search will.
const BEAM: usize = 12;
/// A schedule that is expected to be this much slower than the best would only waste time.
const HOPELESS: f64 = 16.0;

pub struct Collector<'a> {
    pub lab: Lab,
    pub model: &'a Model,
    pub seed: u64,
    /// The trials that each pipeline should have, with those that the log holds already.
    pub trials_each: usize,
    pub deadline: Deadline,
    /// After this long on the trials of one pipeline, no more of them are started. Its searches hurry after as long.
    pub budget_each: Duration,
    pub counts: Counts,
}

impl Collector<'_> {
    /// Brings one pipeline up to its number of trials, or as near as its schedules and the time allow.
    pub fn collect(&mut self, problem: &Problem) -> Result<()> {
        let (job, to_finish) = (problem.job(None, self.seed), self.deadline);
        let own_deadline = || to_finish.or_sooner(Deadline::after(self.budget_each));
        self.lab.log.catch_up()?;
        self.lab.log.drop_unusable(&job.workload);
        let (plain, done) = (problem.plain(self.model), self.lab.trials(&job));
        let has_no_reference = done
            .iter()
            .any(|trial| trial.schedule == plain.text && trial.measurement.best_seconds().is_none());
        let wanted = self.trials_each.saturating_sub(done.len());
        if wanted == 0 || has_no_reference {
            return Ok(());
        }
        let mut proposals =
            self.lab.untried(&job, self.propose(problem, &plain, wanted, done.len(), own_deadline())?);
        proposals.truncate(wanted);
        if proposals.is_empty() {
            return Ok(());
        }
        let loaded = self.lab.runner.load(job.clone(), INTERPRET_WITHIN);
        let to_start = own_deadline();
        let trials = match loaded
            .and_then(|_| self.lab.try_out(&job, &proposals, Deadlines { to_start, to_finish }))
        {
            Ok(trials) => trials,
            Err(error) => {
                let Unusable { outcome, message } = error.downcast()?;
                self.lab.record(&job, [(&plain, Measurement::failed(outcome, None, message))])?
            }
        };
        self.counts.add(&trials);
        Ok(())
    }

    /// The plain schedule, the best and their neighbours, noisy guesses, and random ones to fill up.
    fn propose(
        &self,
        problem: &Problem,
        plain: &Proposal,
        wanted: usize,
        done: usize,
        deadline: Deadline,
    ) -> Result<Vec<Proposal>> {
        let _turn = Turn::to_compute()?;
        let (model, seed) = (self.model, self.seed.rotate_left(32) ^ ((done as u64) << 16));
        let options = |beam, noise, number: usize, count| SearchOptions {
            beam,
            noise,
            seed: seed + number as u64,
            count,
            time_limit: deadline.left(),
        };
        let best = problem.search(model, &options(BEAM, 0.0, 0, 1))?;
        let near = problem
            .nest(&best[0].text)
            .map(|nest| neighbours(&nest, model, &options(1, 0.2, 0, (2 * wanted).div_ceil(5))));
        let near = problem.proposals("mutation", model, near.unwrap_or_default());
        let noisy = (0..wanted.div_ceil(2))
            .into_par_iter()
            .map(|number| problem.search(model, &options(1, NOISES[number % NOISES.len()], number, 1)));
        let noisy = noisy.collect::<Result<Vec<_>>>()?.concat();
        let random = (0..4 * wanted as u64)
            .map(|number| problem.random(model, &mut ChaCha8Rng::seed_from_u64(seed + number)));

        let limit = best[0].predicted_seconds.map(|seconds| HOPELESS * seconds);
        let is_hopeful = |proposal: &Proposal| limit.is_none() || proposal.predicted_seconds <= limit;
        // Mixed, so that a pipeline which runs out of time has had some of each.
        let others = near.into_iter().chain(random.filter(is_hopeful));
        let guesses = best.into_iter().chain(noisy.into_iter().filter(is_hopeful).interleave(others));
        let proposals = std::iter::once(plain.clone()).chain(guesses);
        Ok(proposals.unique_by(|proposal| proposal.text.clone()).take(wanted + done).collect())
    }
}
