//! The last part of tuning. The best of many noisy times is a lucky one, so the leaders are timed
//! afresh, in turns, and those times choose the winner and are reported.

use std::time::Duration;

use anyhow::{Context, Result};
use itertools::Itertools;

use crate::deadline::{Deadline, is_interrupted};
use crate::lab::Lab;
use crate::log::Trial;
use crate::measure::Effort;
use crate::problem::{Problem, Proposal};
use crate::worker::Job;

const LEADERS: usize = 5;
const ROUNDS: u32 = 6;
/// The share of the budget that the runs should take, up to a limit.
const SHARE: f64 = 0.05;
const AT_MOST: Duration = Duration::from_secs(10);
/// Slow pipelines get fewer leaders, so that the finals keep to this share of the budget.
const LARGEST_SHARE: f64 = 0.25;

pub(super) struct Finals<'a> {
    pub problem: &'a Problem,
    pub job: &'a Job,
    pub plain: &'a Proposal,
    pub first: &'a Proposal,
    /// A schedule that has a place whatever its logged time.
    pub favourite: Option<String>,
    /// Of the whole of tuning.
    pub budget: Duration,
}

pub(super) struct Standings {
    pub winner: String,
    pub seconds: f64,
    pub first_seconds: Option<f64>,
    pub plain_seconds: Option<f64>,
    /// The finalists that passed their trials but not this.
    pub failed: Vec<Trial>,
}

impl Finals<'_> {
    /// When the finals must start in order to be over by `end`.
    pub fn start(&self, lab: &Lab, end: Deadline) -> Deadline {
        let needed = self.finalists(lab).iter().map(|trial| self.cost(trial)).sum::<f64>();
        end.earlier_by(Duration::from_secs_f64(needed))
    }

    /// After an interruption, the times of the trials stand.
    pub fn run(&self, lab: &mut Lab) -> Result<Standings> {
        let schedules = self.finalists(lab).iter().map(|trial| trial.schedule.clone()).collect_vec();
        if let Some(best) = self.finalists(lab).first().filter(|_| is_interrupted()) {
            let seconds_of = |text: &str| trial_of(&lab.leaders(self.job), text)?.measurement.best_seconds();
            return Ok(Standings {
                winner: best.schedule.clone(),
                seconds: seconds_of(&best.schedule).context("a leader has no time")?,
                first_seconds: seconds_of(&self.first.text),
                plain_seconds: seconds_of(&self.plain.text),
                failed: Vec::new(),
            });
        }
        let to_beat = Some(f64::MAX);
        let effort = Effort { budget: self.turn(), min_runs: 1, max_runs: 1000, to_beat };
        let measurements = lab.runner.measure(
            &schedules,
            effort,
            ROUNDS as usize..=ROUNDS as usize,
            Deadline::NEVER.into(),
        )?;
        let (mut fresh, mut failed) = (Vec::new(), Vec::new());
        for (text, measurement) in
            schedules.into_iter().zip(measurements).filter_map(|(text, it)| Some((text, it?)))
        {
            match measurement.best_seconds() {
                Some(seconds) => fresh.push((text, seconds)),
                None => {
                    let proposal = Proposal { text, origin: "final", predicted_seconds: None };
                    failed.extend(lab.record(self.job, [(&proposal, measurement)])?);
                }
            }
        }
        let seconds_of = |proposal: &Proposal| {
            let timed = fresh.iter().find(|(text, _)| *text == proposal.text).map(|&(_, seconds)| seconds);
            timed.or_else(|| trial_of(&lab.leaders(self.job), &proposal.text)?.measurement.best_seconds())
        };
        let allowed = fresh.iter().filter(|(text, _)| self.problem.allows(text));
        let (winner, seconds) = allowed.min_by(|a, b| a.1.total_cmp(&b.1)).cloned().with_context(|| {
            let fault =
                lab.trials(self.job).iter().rev().find_map(|trial| trial.measurement.message.as_deref());
            format!("no schedule passed its trial: {}", fault.unwrap_or("none was tried"))
        })?;
        Ok(Standings {
            winner,
            seconds,
            first_seconds: seconds_of(self.first),
            plain_seconds: seconds_of(self.plain),
            failed,
        })
    }

    /// The best schedule, then the favourite, the first guess, the other leaders and the plain one, as time allows.
    fn finalists<'l>(&self, lab: &'l Lab) -> Vec<&'l Trial> {
        let mut leaders = lab.leaders(self.job);
        let [first, plain] = [self.first, self.plain].map(|proposal| trial_of(&leaders, &proposal.text));
        let favourite = self.favourite.as_ref().and_then(|text| trial_of(&leaders, text));
        leaders.retain(|trial| self.problem.allows(&trial.schedule));
        let Some(&best) = leaders.first() else { return Vec::new() };
        let others = favourite.into_iter().chain(first).chain(leaders.into_iter().take(LEADERS)).chain(plain);
        let mut spare = self.budget.as_secs_f64() * LARGEST_SHARE;
        let is_affordable = |trial: &&Trial| {
            spare -= self.cost(trial);
            spare >= 0.0 || trial.schedule == best.schedule
        };
        std::iter::once(best)
            .chain(others)
            .unique_by(|trial| &trial.schedule)
            .take_while(is_affordable)
            .collect()
    }

    fn turn(&self) -> Duration {
        self.budget.mul_f64(SHARE).min(AT_MOST) / (ROUNDS * (LEADERS as u32 + 2))
    }

    /// The seconds that a finalist takes at most: compiling, its check, and its turns.
    fn cost(&self, trial: &Trial) -> f64 {
        let compiling = trial.measurement.compile_seconds.unwrap_or(0.0);
        let run = trial.measurement.best_seconds().unwrap_or(0.0);
        compiling + run + f64::from(ROUNDS) * (run + self.turn().as_secs_f64())
    }
}

fn trial_of<'a>(trials: &[&'a Trial], schedule: &str) -> Option<&'a Trial> {
    trials.iter().copied().find(|trial| trial.schedule == schedule)
}
