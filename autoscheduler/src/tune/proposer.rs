//! Chooses what to try next. Children of the measured leaders descend on one decision at a time in
//! each loop nest, and noisy searches look for better regions.

use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use loopwright_cost_model::Model;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::breeder::{Breeder, Measured};
use crate::lab::Lab;
use crate::log::Trial;
use crate::measure::Deadline;
use crate::problem::{Problem, Proposal};
use crate::search::{SearchOptions, neighbours};
use crate::worker::Job;

/// Schedules per batch, on a machine with few cores.
const BATCH: usize = 12;
/// The leaders that are mutated. The first gets the most tries.
const PARENTS: usize = 3;
const NOISES: [f64; 4] = [0.0, 0.15, 0.3, 0.6];
/// How many of a leader's neighbours are asked for, so that some are left once the best were tried.
const NEIGHBOURS: usize = 192;
/// A leader whose time has moved by more than this factor was more likely disturbed on its own.
const MOST_DRIFT: f64 = 1.2;

pub(super) struct Proposer<'a> {
    problem: &'a Problem,
    job: &'a Job,
    rng: ChaCha8Rng,
    round: usize,
    breeder: Breeder,
}

impl<'a> Proposer<'a> {
    /// A run that goes on from `earlier_trials` draws other noise than the one before.
    pub fn new(problem: &'a Problem, job: &'a Job, earlier_trials: usize) -> Proposer<'a> {
        let mut rng = ChaCha8Rng::seed_from_u64(job.seed);
        rng.set_stream(earlier_trials as u64);
        Proposer { problem, job, rng, round: 0, breeder: Breeder::default() }
    }

    /// The fastest schedule so far, once the drift of the machine is allowed for.
    pub fn leader(&self) -> Option<&str> {
        self.breeder.leaders().first().map(|leader| leader.text.as_str())
    }

    /// Takes in one batch, beside which the [leader](Proposer::leader) may have taken `leader_seconds`.
    pub fn observe(&mut self, trials: &[Trial], leader_seconds: Option<f64>) {
        let usual = self.breeder.leaders().first().map(|leader| leader.seconds);
        let speed = usual
            .zip(leader_seconds)
            .map_or(1.0, |(usual, now)| (usual / now).clamp(1.0 / MOST_DRIFT, MOST_DRIFT));
        for Trial { schedule, measurement, .. } in trials {
            let nest = self.problem.nest(schedule);
            if let Some(measured) =
                nest.and_then(|nest| Measured::new(schedule, nest, &measurement.timings, speed))
            {
                self.breeder.add(measured);
            }
        }
    }

    /// What the model likes best, starting with the schedule that it gives without tuning.
    pub fn favourites(&self, model: &Model, time_limit: Duration) -> Result<Vec<Proposal>> {
        let (seed, time_limit, count) = (self.job.seed, Some(time_limit), self.batch() / 2);
        self.problem.search(model, &SearchOptions { seed, time_limit, count, ..SearchOptions::default() })
    }

    /// Untried schedules, the most promising first.
    pub fn next_batch(&mut self, model: &Model, lab: &Lab, time_limit: Duration) -> Result<Vec<Proposal>> {
        let deadline = Deadline::after(time_limit);
        let children = lab.untried(self.job, self.children(model, deadline));
        let mut searched = Vec::new();
        for _ in 0..NOISES.len() {
            searched = lab.untried(self.job, [searched, self.search(model, deadline)?].concat());
            if searched.len() >= self.batch() / 3 || deadline.has_passed() {
                break;
            }
        }
        searched.truncate(self.batch().saturating_sub(children.len()));
        Ok(lab.untried(self.job, children.into_iter().interleave(searched)))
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

    fn children(&mut self, model: &Model, deadline: Deadline) -> Vec<Proposal> {
        let mut found = self.problem.proposals("recombination", model, self.breeder.recombined());
        let parents = self.breeder.leaders().iter().take(PARENTS).cloned().collect_vec();
        for (rank, parent) in parents.iter().enumerate() {
            // The model is unsure of small differences, which is why they are measured.
            let options = SearchOptions {
                noise: 0.1,
                seed: self.rng.random(),
                count: NEIGHBOURS,
                ..SearchOptions::default()
            };
            let count = if rank == 0 { self.batch() / 2 } else { self.batch() / 12 };
            let mutants = self.breeder.mutants(parent, neighbours(&parent.nest, model, &options), count);
            found.extend(self.problem.proposals("mutation", model, mutants));
            if deadline.has_passed() {
                break;
            }
        }
        found
    }

    fn batch(&self) -> usize {
        BATCH.max(rayon::current_num_threads())
    }
}
