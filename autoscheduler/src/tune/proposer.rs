//! The usual strategy. Children of the measured leaders descend on one decision at a time in
//! each loop nest, and noisy searches look for better regions.

use anyhow::Result;
use itertools::Itertools;
use rand::Rng;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::breeder::{Breeder, Parent};
use super::strategy::{NOISES, Round, Strategy};
use crate::deadline::Deadline;
use crate::measure::Timings;
use crate::problem::{Problem, Proposal};
use crate::search::{SearchOptions, neighbours};

/// The leaders that are timed again beside each batch, and mutated.
const LEADERS: usize = 3;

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
        searched.truncate(round.batch().saturating_sub(children.len()).max(2));
        Ok(children.into_iter().interleave(searched).collect())
    }

    /// What the model likes best, starting with the schedule that it gives without tuning.
    fn open(&mut self, round: Round) -> Result<Vec<Proposal>> {
        let (seed, time_limit, count) = (round.job.seed, Some(round.time_limit), round.batch() / 2);
        round
            .problem
            .search(round.model, &SearchOptions { seed, time_limit, count, ..SearchOptions::default() })
    }

    /// The fastest schedules so far, once luck and the drift of the machine are allowed for.
    fn leaders(&self) -> Vec<String> {
        self.breeder.leaders().iter().take(LEADERS).map(|leader| leader.text.clone()).collect()
    }

    fn observe(&mut self, problem: &Problem, timed: &[(&str, &Timings)]) {
        let nests =
            timed.par_iter().filter_map(|&(text, timings)| Some((text, problem.nest(text)?, timings)));
        self.breeder.add(nests.collect());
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
        let Some(best) = self.breeder.recombined() else { return Vec::new() };
        let joined = [best.nest.clone()].into_iter().chain(self.breeder.with_twins_alike(&best));
        let mut found = round.problem.proposals("recombination", round.model, joined);
        found.extend(self.mutants(round, &best, round.batch() * 7 / 12));
        let others =
            self.breeder.leaders().iter().take(LEADERS).skip(1).map(|it| it.parent.clone()).collect_vec();
        for parent in others.iter().take_while(|_| !deadline.has_passed()) {
            found.extend(self.mutants(round, parent, round.batch() / 12));
        }
        found
    }

    fn mutants(&mut self, round: Round, parent: &Parent, count: usize) -> Vec<Proposal> {
        // The model is unsure of small differences, which is why they are measured.
        let options = SearchOptions {
            noise: 0.1,
            seed: self.rng.random(),
            count: usize::MAX,
            ..SearchOptions::default()
        };
        let mutants = self.breeder.mutants(parent, neighbours(&parent.nest, round.model, &options), count);
        round.problem.proposals("mutation", round.model, mutants)
    }
}
