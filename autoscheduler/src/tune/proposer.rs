//! Chooses what to try next. Neighbours of the measured leaders descend on one decision at a time,
//! and noisy searches look for better regions.

use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use loopwright_cost_model::Model;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::lab::Lab;
use crate::measure::Deadline;
use crate::problem::{Problem, Proposal};
use crate::search::SearchOptions;
use crate::worker::Job;

/// Schedules per batch, on a machine with few cores.
const BATCH: usize = 12;
/// The leaders that are mutated. The first gets the most tries.
const PARENTS: usize = 3;
const NOISES: [f64; 4] = [0.0, 0.15, 0.3, 0.6];
/// How many of a leader's neighbours are asked for, so that some are left once the best were tried.
const NEIGHBOURS: usize = 48;

pub(super) struct Proposer<'a> {
    problem: &'a Problem,
    job: &'a Job,
    rng: ChaCha8Rng,
    round: usize,
}

impl<'a> Proposer<'a> {
    /// A run that goes on from `earlier_trials` draws other noise than the one before.
    pub fn new(problem: &'a Problem, job: &'a Job, earlier_trials: usize) -> Proposer<'a> {
        let mut rng = ChaCha8Rng::seed_from_u64(job.seed);
        rng.set_stream(earlier_trials as u64);
        Proposer { problem, job, rng, round: 0 }
    }

    /// What the model likes best, starting with the schedule that it gives without tuning.
    pub fn favourites(&self, model: &Model, time_limit: Duration) -> Result<Vec<Proposal>> {
        let (seed, time_limit, count) = (self.job.seed, Some(time_limit), self.batch() / 2);
        self.problem.search(model, &SearchOptions { seed, time_limit, count, ..SearchOptions::default() })
    }

    /// Untried schedules, the most promising first.
    pub fn next_batch(&mut self, model: &Model, lab: &Lab, time_limit: Duration) -> Result<Vec<Proposal>> {
        let deadline = Deadline::after(time_limit);
        let mutations = self.mutations(model, lab, deadline)?;
        let mut searched = Vec::new();
        for _ in 0..NOISES.len() {
            searched = lab.untried(self.job, [searched, self.search(model, deadline)?].concat());
            if searched.len() >= self.batch() / 3 || deadline.has_passed() {
                break;
            }
        }
        searched.truncate(self.batch() - mutations.len().min(self.batch() * 2 / 3));
        let mutations = mutations.into_iter().take(self.batch() - searched.len());
        Ok(lab.untried(self.job, mutations.interleave(searched)))
    }

    fn search(&mut self, model: &Model, deadline: Deadline) -> Result<Vec<Proposal>> {
        let options = SearchOptions {
            beam: 4,
            noise: NOISES[self.round % NOISES.len()],
            seed: self.rng.random(),
            count: 2,
            time_limit: deadline.left(),
            ..SearchOptions::default()
        };
        self.round += 1;
        self.problem.search(model, &options)
    }

    fn mutations(&mut self, model: &Model, lab: &Lab, deadline: Deadline) -> Result<Vec<Proposal>> {
        let mut found = Vec::new();
        // The plain schedule is not in the search's space, so it has no neighbours.
        let leaders = lab.leaders(self.job).into_iter().filter(|trial| trial.origin != "plain");
        for (rank, parent) in leaders.take(PARENTS).enumerate() {
            // The model is unsure of small differences, which is why they are measured.
            let options = SearchOptions {
                noise: 0.1,
                seed: self.rng.random(),
                count: NEIGHBOURS,
                ..SearchOptions::default()
            };
            let neighbours = lab.untried(self.job, self.problem.mutate(&parent.schedule, model, &options)?);
            found.extend(neighbours.into_iter().take(self.batch() / (2 << rank.min(1))));
            if deadline.has_passed() {
                break;
            }
        }
        Ok(found)
    }

    fn batch(&self) -> usize {
        BATCH.max(rayon::current_num_threads())
    }
}
