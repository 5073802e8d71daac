//! The usual strategy. Children of the measured leaders descend on one decision at a time in
//! each loop nest, and noisy searches look for better regions.

use anyhow::Result;
use itertools::Itertools;
use rand::Rng;
use rand_chacha::ChaCha8Rng;

use super::breeder::{Breeder, Measured};
use super::strategy::{NOISES, Round, Strategy};
use crate::deadline::Deadline;
use crate::log::Trial;
use crate::problem::{Problem, Proposal};
use crate::search::{SearchOptions, neighbours};

/// The leaders that are mutated. The first gets the most tries.
const PARENTS: usize = 3;
/// How many of a leader's neighbours are asked for, so that some are left once the best were tried.
const NEIGHBOURS: usize = 192;
/// A leader whose time has moved by more than this factor was more likely disturbed on its own.
const MOST_DRIFT: f64 = 1.2;

pub(super) struct Proposer {
    rng: ChaCha8Rng,
    searches: usize,
    breeder: Breeder,
}

impl Strategy for Proposer {
    fn propose(&mut self, round: Round) -> Result<Vec<Proposal>> {
        let deadline = Deadline::after(round.time_limit);
        let children = round.untried(self.children(round, deadline));
        let mut searched = Vec::new();
        for _ in 0..NOISES.len() {
            searched = round.untried([searched, self.search(round, deadline)?].concat());
            if searched.len() >= round.batch() / 3 || deadline.has_passed() {
                break;
            }
        }
        searched.truncate(round.batch().saturating_sub(children.len()));
        Ok(children.into_iter().interleave(searched).collect())
    }

    /// What the model likes best, starting with the schedule that it gives without tuning.
    fn open(&mut self, round: Round) -> Result<Vec<Proposal>> {
        let (seed, time_limit, count) = (round.job.seed, Some(round.time_limit), round.batch() / 2);
        round
            .problem
            .search(round.model, &SearchOptions { seed, time_limit, count, ..SearchOptions::default() })
    }

    /// The fastest schedule so far, once the drift of the machine is allowed for.
    fn leader(&self) -> Option<&str> {
        self.breeder.leaders().first().map(|leader| leader.text.as_str())
    }

    fn observe(&mut self, problem: &Problem, trials: &[Trial], leader_seconds: Option<f64>) {
        let usual = self.breeder.leaders().first().map(|leader| leader.seconds);
        let speed = usual
            .zip(leader_seconds)
            .map_or(1.0, |(usual, now)| (usual / now).clamp(1.0 / MOST_DRIFT, MOST_DRIFT));
        for Trial { schedule, measurement, .. } in trials {
            let nest = problem.nest(schedule);
            if let Some(measured) =
                nest.and_then(|nest| Measured::new(schedule, nest, &measurement.timings, speed))
            {
                self.breeder.add(measured);
            }
        }
    }
}

impl Proposer {
    pub fn new(rng: ChaCha8Rng) -> Proposer {
        Proposer { rng, searches: 0, breeder: Breeder::default() }
    }

    fn search(&mut self, round: Round, deadline: Deadline) -> Result<Vec<Proposal>> {
        let options = SearchOptions {
            beam: 4,
            noise: NOISES[self.searches % NOISES.len()],
            seed: self.rng.random(),
            count: 2,
            time_limit: deadline.left(),
        };
        self.searches += 1;
        round.problem.search(round.model, &options)
    }

    fn children(&mut self, round: Round, deadline: Deadline) -> Vec<Proposal> {
        let mut found = round.problem.proposals("recombination", round.model, self.breeder.recombined());
        let parents = self.breeder.leaders().iter().take(PARENTS).cloned().collect_vec();
        for (rank, parent) in parents.iter().enumerate() {
            // The model is unsure of small differences, which is why they are measured.
            let options = SearchOptions {
                noise: 0.1,
                seed: self.rng.random(),
                count: NEIGHBOURS.max(round.batch() * parent.nest.roots().count()),
                ..SearchOptions::default()
            };
            let count = if rank == 0 { round.batch() / 2 } else { round.batch() / 12 };
            let mutants =
                self.breeder.mutants(parent, neighbours(&parent.nest, round.model, &options), count);
            found.extend(round.problem.proposals("mutation", round.model, mutants));
            if deadline.has_passed() {
                break;
            }
        }
        found
    }
}
