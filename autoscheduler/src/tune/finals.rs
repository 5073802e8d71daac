//! The last part of tuning. The best of many noisy times is a lucky one, so the leaders are timed
//! afresh, in turns, and those times choose the winner and are reported.

use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result};
use itertools::Itertools;

use crate::deadline::{Deadline, is_interrupted};
use crate::lab::Lab;
use crate::log::Trial;
use crate::measure::{Effort, fastest};
use crate::problem::{Problem, Proposal};
use crate::worker::Job;

const LEADERS: usize = 5;
/// Slow pipelines get the fewest.
const ROUNDS: RangeInclusive<u32> = 2..=9;
/// To replace the first guess, a schedule must be faster by this share, and ahead in each of so many spells.
const MARGIN: f64 = 0.02;
const SPELLS: usize = 3;
/// The share of the budget that the runs should take, up to a limit.
const SHARE: f64 = 0.05;
const AT_MOST: Duration = Duration::from_secs(10);
/// Slow pipelines get fewer leaders, so that the finals keep to this share of the budget.
const LARGEST_SHARE: f64 = 0.15;

pub(super) struct Finals<'a> {
    pub problem: &'a Problem,
    pub job: &'a Job,
    pub plain: &'a Proposal,
    pub first: &'a Proposal,
    /// Schedules that have a place whatever their logged times, the best first.
    pub favourites: Vec<String>,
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
    /// When the finals must start in order to be over by `end`. There is room for a rival, even if none is known yet.
    pub fn start(&self, lab: &Lab, end: Deadline) -> Deadline {
        let (finalists, rounds) = self.finalists(lab);
        let needed =
            finalists.iter().cycle().take(finalists.len().max(2)).map(|trial| self.cost(trial, rounds));
        end.earlier_by(Duration::from_secs_f64(needed.sum()))
    }

    /// After an interruption, or with no rival, the times of the trials stand.
    pub fn run(&self, lab: &mut Lab) -> Result<Standings> {
        let (finalists, rounds) = self.finalists(lab);
        let runs = finalists.iter().map(|it| (it.schedule.clone(), it.measurement.timings.seconds.clone()));
        let (mut runs, mut failed) = (runs.collect_vec(), Vec::new());
        if runs.len() > 1 && !is_interrupted() {
            let schedules = runs.drain(..).map(|(text, _)| text).collect_vec();
            let effort = Effort { budget: self.turn(), min_runs: 1, max_runs: 1000, to_beat: Some(f64::MAX) };
            let turns = rounds as usize..=rounds as usize;
            let measurements = lab.runner.measure(&schedules, effort, turns, Deadline::NEVER.into())?;
            for (text, measurement) in
                schedules.into_iter().zip(measurements).filter_map(|(text, it)| Some((text, it?)))
            {
                if measurement.best_seconds().is_some() {
                    runs.push((text, measurement.timings.seconds));
                } else {
                    let proposal = Proposal { text, origin: "final", predicted_seconds: None };
                    failed.extend(lab.record(self.job, [(&proposal, measurement)])?);
                }
            }
        }
        let runs_of = |text: &str| runs.iter().find(|it| it.0 == text).map(|it| &it.1[..]);
        let seconds_of = |text: &str| {
            runs_of(text)
                .map_or_else(|| trial_of(&lab.leaders(self.job), text)?.measurement.best_seconds(), fastest)
        };
        let qualifies = |(text, own): &&(String, Vec<f64>)| {
            self.problem.allows(text)
                && (*text == self.first.text
                    || runs_of(&self.first.text).is_none_or(|first| beats(own, first)))
        };
        let qualified =
            runs.iter().filter(qualifies).filter_map(|(text, own)| Some((text.clone(), fastest(own)?)));
        let (winner, seconds) = qualified.min_by(|a, b| a.1.total_cmp(&b.1)).with_context(|| {
            let fault =
                lab.trials(self.job).iter().rev().find_map(|trial| trial.measurement.message.as_deref());
            format!("no schedule passed its trial: {}", fault.unwrap_or("none was tried"))
        })?;
        let [first_seconds, plain_seconds] = [self.first, self.plain].map(|it| seconds_of(&it.text));
        Ok(Standings { winner, seconds, first_seconds, plain_seconds, failed })
    }

    /// The first guess and its best rival; then, as time allows, the favourites, the fastest trials and the plain
    /// schedule. With the rounds that they get.
    fn finalists<'l>(&self, lab: &'l Lab) -> (Vec<&'l Trial>, u32) {
        let all = lab.leaders(self.job);
        let [first, plain] = [self.first, self.plain].map(|proposal| trial_of(&all, &proposal.text));
        let favourites = self.favourites.iter().filter_map(|text| trial_of(&all, text));
        let is_allowed = |trial: &&Trial| self.problem.allows(&trial.schedule);
        let fastest = all.iter().copied().filter(is_allowed).take(LEADERS);
        let rivals = favourites
            .filter(is_allowed)
            .interleave(fastest)
            .unique_by(|trial| &trial.schedule)
            .take(LEADERS);
        let mut finalists =
            first.into_iter().chain(rivals).chain(plain).unique_by(|trial| &trial.schedule).collect_vec();
        let fits = |finalists: &[&Trial], rounds: u32| {
            finalists.iter().map(|trial| self.cost(trial, rounds)).sum::<f64>()
                <= self.budget.as_secs_f64() * LARGEST_SHARE
        };
        while finalists.len() > 2 && !fits(&finalists, *ROUNDS.end()) {
            finalists.pop();
        }
        let rounds = ROUNDS.rev().find(|&rounds| fits(&finalists, rounds)).unwrap_or(*ROUNDS.start());
        (finalists, rounds)
    }

    fn turn(&self) -> Duration {
        self.budget.mul_f64(SHARE).min(AT_MOST) / (ROUNDS.end() * (LEADERS as u32 + 2))
    }

    /// The seconds that a finalist takes at most: compiling, its check, and its turns.
    fn cost(&self, trial: &Trial, rounds: u32) -> f64 {
        let compiling = trial.measurement.compile_seconds.unwrap_or(0.0);
        let run = trial.measurement.best_seconds().unwrap_or(0.0);
        compiling + run + f64::from(rounds) * (run + self.turn().as_secs_f64())
    }
}

/// Whether some runs are faster than `others`, with which they took turns, by more than the noise.
fn beats(runs: &[f64], others: &[f64]) -> bool {
    let spells = SPELLS.min(runs.len()).min(others.len());
    let best_of = |runs: &[f64], spell: usize| {
        fastest(&runs[spell * runs.len() / spells..(spell + 1) * runs.len() / spells])
    };
    fastest(runs) < fastest(others).map(|seconds| seconds * (1.0 - MARGIN))
        && (0..spells).all(|spell| best_of(runs, spell) < best_of(others, spell))
}

fn trial_of<'a>(trials: &[&'a Trial], schedule: &str) -> Option<&'a Trial> {
    trials.iter().copied().find(|trial| trial.schedule == schedule)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_win_must_be_clear_and_steady() {
        // The machine is slow in the middle spell.
        let first = [100.0, 104.0, 150.0, 151.0, 101.0, 100.0];
        assert!(beats(&[95.0, 140.0, 96.0], &first));
        assert!(!beats(&[99.0, 140.0, 99.0], &first));
        assert!(!beats(&[80.0, 160.0, 105.0], &first));
        assert!(beats(&[90.0], &first) && !beats(&first, &first));
    }
}
