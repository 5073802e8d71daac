//! The record of one attempt to time a schedule.

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use loopwright_autoscheduler::log::Outcome;
use loopwright_autoscheduler::log::{self, History, Machine, Measurement, Workload};
use loopwright_autoscheduler::measure::Timings;
use loopwright_autoscheduler::worker::Job;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// A schedule that was compiled, checked and timed, or that failed on the way.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trial {
    /// Its text.
    pub schedule: String,
    pub outcome: Outcome,
    /// Of the fastest run, if the outcome is `Ok`.
    pub seconds: Option<f64>,
    /// The seconds of each run.
    pub runs: Vec<f64>,
    /// Of each outermost loop nest, by the Func at its root.
    pub nest_seconds: BTreeMap<String, f64>,
    pub compile_seconds: Option<f64>,
    pub predicted_seconds: Option<f64>,
    /// What went wrong.
    pub message: Option<String>,
    /// What proposed the schedule.
    pub origin: String,
    /// When it ended, in seconds since 1970.
    pub timestamp: f64,
    /// The pipeline's name, and the processor's.
    pub name: String,
    pub processor: String,
    /// Times compare only where these three are equal.
    pub pipeline: String,
    pub machine: String,
    pub revision: u32,
}

impl Trial {
    /// Those in `logs`, with a warning for each line that was skipped.
    pub fn read(logs: &[PathBuf]) -> Result<(Vec<Trial>, Vec<String>)> {
        let history = History::read(logs).map_err(Error)?;
        let groups = history.groups();
        let trials = groups.flat_map(|(machine, workload, trials)| {
            trials.iter().map(|it| Trial::new(machine, workload, it))
        });
        Ok((trials.collect(), history.warnings))
    }

    pub(super) fn all_of(job: &Job, trials: &[log::Trial]) -> Vec<Trial> {
        trials.iter().map(|trial| Trial::new(&job.machine, &job.workload, trial)).collect()
    }

    fn new(machine: &Machine, workload: &Workload, trial: &log::Trial) -> Trial {
        let Measurement { outcome, compile_seconds, timings, message } = trial.measurement.clone();
        Trial {
            schedule: trial.schedule.clone(),
            outcome,
            seconds: trial.measurement.best_seconds(),
            runs: timings.seconds,
            nest_seconds: timings.nest_seconds,
            compile_seconds,
            predicted_seconds: trial.predicted_seconds,
            message,
            origin: trial.origin.clone(),
            timestamp: trial.timestamp,
            name: workload.name.clone(),
            processor: machine.host.clone(),
            pipeline: workload.id.clone(),
            machine: machine.id.clone(),
            revision: trial.revision,
        }
    }

    /// With every time of a run multiplied by `factor`.
    pub(super) fn measurement(&self, factor: f64) -> Measurement {
        let Trial { outcome, compile_seconds, .. } = *self;
        let seconds = self.runs.iter().map(|seconds| seconds * factor).collect();
        let nest_seconds =
            self.nest_seconds.iter().map(|(root, seconds)| (root.clone(), seconds * factor)).collect();
        Measurement {
            outcome,
            compile_seconds,
            timings: Timings { seconds, nest_seconds },
            message: self.message.clone(),
        }
    }
}
