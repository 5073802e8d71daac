//! The tuning loop: propose, compile, check, time, log and retrain until the budget ends.

mod breeder;
mod finals;
mod learner;
mod proposer;
mod strategy;
mod versions;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use loopwright_core::schedule::Schedule;
use loopwright_cost_model::{Cost, Learned};

use finals::Finals;
use learner::Learner;
pub use learner::ModelError;
use proposer::Proposer;
pub use strategy::{Round, Strategy};

use crate::deadline::Deadline;
use crate::lab::{Counts, Lab};
use crate::log::Trial;
use crate::measure::{Timings, Turn};
use crate::problem::Problem;
use crate::worker::Job;

/// The shares of the budget for the first search, and for the interpreter's check of the plain schedule.
const FIRST_SEARCH: f64 = 0.2;
const INTERPRETING: f64 = 0.02;
const INTERPRETING_AT_MOST: Duration = Duration::from_secs(5);
/// Searching and retraining may each take this share of the time that the last batch took.
const THINKING: f64 = 0.3;
/// A plain schedule whose first run takes longer than this, and than this share of the budget, is not run again.
const SLOW_PLAIN: (f64, f64) = (0.1, 0.005);
/// After this many rounds without a new schedule, there are taken to be none.
const FRUITLESS_ROUNDS: usize = 12;

/// What tuning found. The times are fresh ones, from alternating runs.
pub struct Tuned {
    pub schedule: Schedule,
    pub seconds: f64,
    /// Of the schedule that the starting model chose. None if that failed.
    pub first_seconds: Option<f64>,
    pub plain_seconds: Option<f64>,
    /// Of this run alone.
    pub counts: Counts,
    /// The trials that the log held already.
    pub earlier_trials: usize,
    /// Whether the interpreter had the time to vouch for the plain schedule.
    pub is_confirmed: bool,
    /// None if no trial came after the first retraining.
    pub error: Option<ModelError>,
}

/// The strategies that are built in.
#[derive(Clone, Copy, Debug)]
pub enum Method {
    Beam,
    Greedy,
    Random,
}

impl Method {
    pub fn strategy(self, job: &Job, lab: &Lab) -> Box<dyn Strategy> {
        let rng = strategy::rng(job, lab);
        match self {
            Method::Beam => Box::new(Proposer::new(rng)),
            Method::Greedy => Box::new(strategy::Greedy(rng)),
            Method::Random => Box::new(strategy::Random(rng)),
        }
    }
}

/// The parts of the loop that can be swapped.
pub struct Roles<'a> {
    pub strategy: &'a mut dyn Strategy,
    pub model: &'a mut dyn Learned,
    /// What the errors of `model` are compared with.
    pub starting: &'a dyn Cost,
}

/// Tunes `problem`, which `job` describes to the worker, and goes on from what the lab's log holds.
/// `progress` hears of the trials so far and the best seconds.
pub fn tune(
    problem: &Problem,
    job: &Job,
    Roles { strategy, model, starting }: Roles,
    lab: &mut Lab,
    budget: Duration,
    mut progress: impl FnMut(Counts, Option<f64>),
) -> Result<Tuned> {
    let end = Deadline::after(budget);
    let baseline = lab.runner.load(job.clone(), budget.mul_f64(INTERPRETING).min(INTERPRETING_AT_MOST))?;
    lab.log.drop_unusable(&job.workload);
    let earlier_trials = lab.trials(job).len();
    let plain = problem.plain(model);
    let favourites = {
        let _turn = Turn::to_compute()?;
        strategy.open(Round { problem, job, model, lab, time_limit: budget.mul_f64(FIRST_SEARCH) })?
    };
    let first = favourites.first().context("the search found no schedule")?.clone();
    let mut finals = Finals { problem, job, plain: &plain, first: &first, favourites: Vec::new(), budget };
    let mut learner = Learner::new(problem, job, starting, model);
    learner.observe(lab.trials(job))?;
    strategy.observe(problem, &timed(lab.trials(job), &[]));

    // However short the budget, there is a checked answer.
    let mut counts = Counts::default();
    let mut started = Instant::now();
    let mut trials = lab.try_out(job, &lab.untried(job, [first.clone()]), Deadline::NEVER.into())?;
    let is_slow = baseline.seconds > SLOW_PLAIN.0.max(SLOW_PLAIN.1 * budget.as_secs_f64());
    if !(is_slow && lab.best_seconds(job).is_some_and(|best| 2.0 * best < baseline.seconds)) {
        trials.extend(lab.try_out(job, &lab.untried(job, [plain.clone()]), Deadline::NEVER.into())?);
    }
    trials.extend(lab.try_out(job, &lab.untried(job, favourites), finals.start(lab, end).into())?);
    let (mut fruitless, mut again) = (0, Vec::new());
    loop {
        counts.add(&trials);
        learner.observe(&trials)?;
        strategy.observe(problem, &timed(&trials, &again));
        finals.favourites = strategy.leaders();
        progress(counts, lab.best_seconds(job));
        fruitless = if trials.is_empty() { fruitless + 1 } else { 0 };
        let stop = finals.start(lab, end);
        let left = stop.left().unwrap_or(Duration::MAX);
        if left.is_zero() || fruitless >= FRUITLESS_ROUNDS {
            break;
        }
        let thinking = started.elapsed().max(budget / 100).min(left).mul_f64(THINKING);
        let proposals = {
            let _turn = Turn::to_compute()?;
            learner.retrain(thinking)?;
            let proposals = strategy.propose(Round {
                problem,
                job,
                model: learner.model(),
                lab,
                time_limit: thinking,
            })?;
            lab.log.catch_up()?;
            lab.untried(job, proposals)
        };
        started = Instant::now();
        (trials, again) = lab.try_beside(job, &finals.favourites, &proposals, stop.into())?;
    }

    let result = finals.run(lab)?;
    counts.add(&result.failed);
    Ok(Tuned {
        schedule: problem.parse(&result.winner)?,
        seconds: result.seconds,
        first_seconds: result.first_seconds,
        plain_seconds: result.plain_seconds.or(is_slow.then_some(baseline.seconds)),
        counts,
        earlier_trials,
        is_confirmed: baseline.is_confirmed,
        error: learner.error(),
    })
}

/// Those of `trials` that passed, and the schedules that were timed `again`.
fn timed<'a>(trials: &'a [Trial], again: &'a [(String, Timings)]) -> Vec<(&'a str, &'a Timings)> {
    let passed = trials.iter().filter(|trial| trial.measurement.best_seconds().is_some());
    let again = again.iter().map(|(text, timings)| (text.as_str(), timings));
    passed.map(|trial| (trial.schedule.as_str(), &trial.measurement.timings)).chain(again).collect()
}
