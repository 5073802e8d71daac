//! Turns proposed schedules into logged trials. Tuning and collecting both work through this.

use std::ops::RangeInclusive;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use itertools::Either::{Left, Right};
use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::deadline::Deadlines;
use crate::log::{Log, Measurement, Outcome, Trial};
use crate::measure::Effort;
use crate::problem::Proposal;
use crate::worker::{Bench, Job, Runner};

/// Each schedule in a batch is timed in this many turns,
const TURNS: RangeInclusive<usize> = 1..=6;
/// each of which takes this long, unless one run takes longer.
const TURN: Duration = Duration::from_millis(4);
const RUNS_PER_TURN: (usize, usize) = (1, 12);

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
        Ok(self.try_beside(job, None, proposals, deadlines)?.0)
    }

    /// As [`Lab::try_out`], in turns with a schedule that has had its trial. Its new time is not logged.
    pub fn try_beside(
        &mut self,
        job: &Job,
        yardstick: Option<&str>,
        proposals: &[Proposal],
        deadlines: Deadlines,
    ) -> Result<(Vec<Trial>, Option<f64>)> {
        let (min_runs, max_runs) = RUNS_PER_TURN;
        let to_beat = Some(self.best_seconds(job).unwrap_or(f64::MAX));
        let effort = Effort { budget: TURN, min_runs, max_runs, to_beat };
        let schedules = yardstick.into_iter().chain(proposals.iter().map(|proposal| proposal.text.as_str()));
        let schedules = schedules.map(String::from).collect_vec();
        let mut measurements = self.runner.measure(&schedules, effort, TURNS, deadlines)?.into_iter();
        let seconds = yardstick.and_then(|_| measurements.next()??.best_seconds());
        let results = proposals.iter().zip(measurements).filter_map(|(proposal, it)| Some((proposal, it?)));
        Ok((self.record(job, results)?, seconds))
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
