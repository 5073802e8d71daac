//! Turns proposed schedules into logged trials. Tuning and collecting both work through this.

use std::ops::RangeInclusive;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use itertools::Either::{Left, Right};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::deadline::{Deadline, Deadlines};
use crate::log::{Log, Measurement, Outcome, Trial};
use crate::measure::{Effort, Timings};
use crate::problem::Proposal;
use crate::worker::{Bench, Job, Runner};

/// Each schedule in a batch is timed in this many turns,
const TURNS: RangeInclusive<usize> = 1..=6;
/// each of which takes this long, unless one run takes longer.
const TURN: Duration = Duration::from_millis(4);
const RUNS_PER_TURN: (usize, usize) = (1, 12);
/// A schedule that is long to compile is worth timing well. Its runs may take this share of that time,
const TIMING_PER_COMPILING: f64 = 0.15;
/// in turns of up to so many, of which the first finds the caches full of another kernel's data.
const WARM_TURN: usize = 3;

/// The text of a schedule, and its new times.
pub type Retimed = (String, Timings);

/// The effort of a turn, and how many turns.
type Pace = (Effort, RangeInclusive<usize>);

/// A worker and a log.
pub struct Lab {
    pub runner: Box<dyn Bench>,
    pub log: Log,
}

impl Lab {
    /// See [`Runner::new`] for `executable`.
    pub fn new(executable: &Path, log: Log) -> Lab {
        Lab { runner: Box::new(Runner::new(executable)), log }
    }

    /// Every trial of `job` so far, in this run and in earlier ones.
    pub fn trials(&self, job: &Job) -> &[Trial] {
        self.log.history().trials_of(&job.machine, &job.workload)
    }

    /// The trials of the schedules that have never failed, fastest first.
    pub fn leaders(&self, job: &Job) -> Vec<&Trial> {
        let (timed, failed): (Vec<_>, FxHashSet<&str>) = self.trials(job).iter().partition_map(|trial| {
            trial
                .measurement
                .best_seconds()
                .map_or(Right(trial.schedule.as_str()), |seconds| Left((seconds, trial)))
        });
        let sorted = timed.into_iter().sorted_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, trial)| trial);
        sorted
            .filter(|trial| !failed.contains(trial.schedule.as_str()))
            .unique_by(|trial| &trial.schedule)
            .collect()
    }

    pub fn best_seconds(&self, job: &Job) -> Option<f64> {
        self.leaders(job).first()?.measurement.best_seconds()
    }

    /// Those of `proposals` that have had no trial, each once.
    pub fn untried(&self, job: &Job, proposals: impl IntoIterator<Item = Proposal>) -> Vec<Proposal> {
        let tried: FxHashSet<&str> = self.trials(job).iter().map(|trial| trial.schedule.as_str()).collect();
        let untried = proposals.into_iter().filter(|proposal| !tried.contains(proposal.text.as_str()));
        untried.unique_by(|proposal| proposal.text.clone()).collect()
    }

    /// Tries as many `proposals` as there is time for, on the job that the runner has loaded.
    pub fn try_out(&mut self, job: &Job, proposals: &[Proposal], deadlines: Deadlines) -> Result<Vec<Trial>> {
        Ok(self.try_beside(job, &[], proposals, deadlines)?.0)
    }

    /// As [`Lab::try_out`], in turns with schedules that have had their trials. Their new times are not logged.
    pub fn try_beside(
        &mut self,
        job: &Job,
        yardsticks: &[String],
        proposals: &[Proposal],
        deadlines: Deadlines,
    ) -> Result<(Vec<Trial>, Vec<Retimed>)> {
        let pace = effort(self.leaders(job).first().map(|leader| &leader.measurement));
        self.try_at(pace, job, yardsticks, proposals, deadlines)
    }

    /// Compiles all `proposals` at once, and times each in at least so many `rounds`, whatever its speed.
    pub fn race(&mut self, job: &Job, proposals: &[Proposal], rounds: usize) -> Result<Vec<Trial>> {
        let effort =
            Effort { budget: 2 * TURN, min_runs: 1, max_runs: RUNS_PER_TURN.1, to_beat: Some(f64::MAX) };
        let pace = (effort, rounds..=rounds.saturating_mul(2));
        Ok(self.try_at(pace, job, &[], proposals, Deadline::after(Duration::MAX).into())?.0)
    }

    fn try_at(
        &mut self,
        (effort, turns): Pace,
        job: &Job,
        yardsticks: &[String],
        proposals: &[Proposal],
        deadlines: Deadlines,
    ) -> Result<(Vec<Trial>, Vec<Retimed>)> {
        let schedules =
            yardsticks.iter().chain(proposals.iter().map(|proposal| &proposal.text)).cloned().collect_vec();
        let mut measurements = self.runner.measure(&schedules, effort, turns, deadlines)?;
        let again = yardsticks.iter().zip(measurements.drain(..yardsticks.len()));
        let again = again.filter_map(|(text, it)| {
            Some((text.clone(), it.filter(|it| it.best_seconds().is_some())?.timings))
        });
        let again = again.collect();
        let results = proposals.iter().zip(measurements).filter_map(|(proposal, it)| Some((proposal, it?)));
        Ok((self.record(job, results)?, again))
    }

    pub fn record<'a>(
        &mut self,
        job: &Job,
        results: impl IntoIterator<Item = (&'a Proposal, Measurement)>,
    ) -> Result<Vec<Trial>> {
        let timestamp = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as f64 / 1e3;
        let trial = |(proposal, measurement): (&Proposal, Measurement)| Trial {
            machine: job.machine.id.clone(),
            pipeline: job.workload.id.clone(),
            schedule: proposal.text.clone(),
            origin: proposal.origin.into(),
            seed: job.seed,
            predicted_seconds: proposal.predicted_seconds,
            revision: loopwright_core::codegen::REVISION,
            timestamp,
            measurement,
        };
        let trials = results.into_iter().map(trial).collect_vec();
        self.log.append(&job.machine, &job.workload, &trials)?;
        Ok(trials)
    }
}

/// For schedules that are about like the `best` so far.
fn effort(best: Option<&Measurement>) -> Pace {
    let run = best.and_then(Measurement::best_seconds).unwrap_or(f64::MAX);
    let spare = TIMING_PER_COMPILING * best.and_then(|best| best.compile_seconds).unwrap_or(0.0);
    let min_runs = ((spare / run / 2.0) as usize).clamp(RUNS_PER_TURN.0, WARM_TURN);
    let turns = (spare / TURN.as_secs_f64().max(run * min_runs as f64)) as usize;
    let effort = Effort { budget: TURN, min_runs, max_runs: RUNS_PER_TURN.1, to_beat: Some(run) };
    (effort, turns.clamp(*TURNS.start(), *TURNS.end())..=*TURNS.end())
}

/// How some trials went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Counts {
    /// All of them, whatever their outcome.
    pub trials: usize,
    pub timeouts: usize,
    /// Crashes, errors and wrong results.
    pub failures: usize,
}

impl Counts {
    pub fn add(&mut self, trials: &[Trial]) {
        for outcome in trials.iter().map(|trial| trial.measurement.outcome) {
            self.trials += 1;
            self.timeouts += usize::from(outcome == Outcome::Timeout);
            self.failures += usize::from(outcome.is_failure());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedule_gets_more_runs_the_longer_it_is_to_compile() {
        let least = |compiling: f64, run: f64| {
            let timings = Timings { seconds: vec![run], ..Timings::default() };
            let best = Measurement {
                outcome: Outcome::Ok,
                compile_seconds: Some(compiling),
                timings,
                message: None,
            };
            let (effort, turns) = effort(Some(&best));
            (effort.min_runs, *turns.start())
        };
        assert_eq!(
            [least(0.05, 0.005), least(1.0, 0.02), least(1.0, 0.005), least(1.0, 2.0)],
            [(1, 1), (3, 2), (3, 6), (1, 1)]
        );
        assert_eq!(effort(None).1, TURNS);
    }
}
