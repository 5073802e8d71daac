//! What the tuning loop asks of whatever chooses its trials, and the baselines to compare one with.

use std::time::Duration;

use anyhow::Result;
use loopwright_cost_model::Cost;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::deadline::Deadline;
use crate::lab::Lab;
use crate::measure::Timings;
use crate::problem::{Problem, Proposal};
use crate::search::SearchOptions;
use crate::worker::Job;

/// Schedules per batch, on a machine with few cores.
const BATCH: usize = 12;
/// Of successive searches.
pub(super) const NOISES: [f64; 4] = [0.0, 0.15, 0.3, 0.6];

/// What there is to go on when a batch is chosen.
#[derive(Clone, Copy)]
pub struct Round<'a> {
    pub problem: &'a Problem,
    pub job: &'a Job,
    pub model: &'a dyn Cost,
    pub lab: &'a Lab,
    /// How long the choice should take.
    pub time_limit: Duration,
}

impl Round<'_> {
    pub fn batch(&self) -> usize {
        BATCH.max(rayon::current_num_threads()) * self.lab.runner.hosts()
    }

    pub fn untried(&self, proposals: impl IntoIterator<Item = Proposal>) -> Vec<Proposal> {
        self.lab.untried(self.job, proposals)
    }
}

pub trait Strategy {
    /// Schedules to try, the most promising first. Those that have had a trial are skipped.
    fn propose(&mut self, round: Round) -> Result<Vec<Proposal>>;

    /// The first batch, which starts with the first guess.
    fn open(&mut self, round: Round) -> Result<Vec<Proposal>> {
        self.propose(round)
    }

    /// Schedules to time again beside each batch, the best first.
    fn leaders(&self) -> Vec<String> {
        Vec::new()
    }

    /// Takes in the schedules of one batch that passed, and the [leaders](Strategy::leaders) that ran beside them.
    fn observe(&mut self, _problem: &Problem, _timed: &[(&str, &Timings)]) {}
}

/// A run that goes on from earlier trials draws other numbers than the one before.
pub(super) fn rng(job: &Job, lab: &Lab) -> ChaCha8Rng {
    let mut rng = ChaCha8Rng::seed_from_u64(job.seed);
    rng.set_stream(lab.trials(job).len() as u64);
    rng
}

/// Makes the model's best move at each step, under more or less noise.
pub struct Greedy(pub(super) ChaCha8Rng);

impl Strategy for Greedy {
    fn propose(&mut self, round: Round) -> Result<Vec<Proposal>> {
        let (deadline, mut found) = (Deadline::after(round.time_limit), Vec::new());
        for noise in NOISES.into_iter().cycle().take(round.batch()) {
            let options = SearchOptions {
                beam: 1,
                noise,
                seed: self.0.random(),
                time_limit: deadline.left(),
                count: 1,
            };
            found.extend(
                round
                    .problem
                    .search(round.model, &options)?
                    .into_iter()
                    .map(|it| Proposal { origin: "greedy", ..it }),
            );
            if deadline.has_passed() && !round.untried(found.clone()).is_empty() {
                break;
            }
        }
        Ok(found)
    }
}

/// Makes random legal moves.
pub struct Random(pub(super) ChaCha8Rng);

impl Strategy for Random {
    fn propose(&mut self, round: Round) -> Result<Vec<Proposal>> {
        Ok((0..round.batch()).map(|_| round.problem.random(round.model, &mut self.0)).collect())
    }
}
