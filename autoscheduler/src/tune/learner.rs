//! Retrains the cost model on a run's trials, and keeps score of whether that helps.

use std::time::Duration;

use anyhow::Result;
use itertools::Itertools;
use loopwright_cost_model::{Cost, Learned, Sample};

use crate::log::Trial;
use crate::problem::Problem;
use crate::samples::sample;
use crate::worker::Job;

/// Retraining sees this many of the fastest trials, and this many of the latest.
const FASTEST: usize = 64;
const LATEST: usize = 192;

/// How far predictions were from measurements, on trials that neither model had seen. Each is the
/// geometric mean of the factor between the two, less one.
#[derive(Clone, Copy, Debug)]
pub struct ModelError {
    pub trials: usize,
    pub starting: f64,
    pub retrained: f64,
}

pub(super) struct Learner<'a> {
    problem: &'a Problem,
    job: &'a Job,
    starting: &'a dyn Cost,
    model: &'a mut dyn Learned,
    samples: Vec<Sample>,
    /// How many of `samples` there were at the last retraining.
    learned: usize,
    /// Per trial, `|ln(predicted / measured)|` of the starting and of the retrained model.
    errors: Vec<[f64; 2]>,
}

impl<'a> Learner<'a> {
    pub fn new(
        problem: &'a Problem,
        job: &'a Job,
        starting: &'a dyn Cost,
        model: &'a mut dyn Learned,
    ) -> Learner<'a> {
        Learner { problem, job, starting, model, samples: Vec::new(), learned: 0, errors: Vec::new() }
    }

    pub fn model(&self) -> &dyn Cost {
        self.model
    }

    /// Takes in trials that the present model predicted.
    pub fn observe(&mut self, trials: &[Trial]) -> Result<()> {
        for trial in trials {
            let Job { machine, workload, .. } = self.job;
            let Some(sample) = sample(machine, workload, &self.problem.pipeline, trial)? else { continue };
            let error = |predicted: f64| (predicted / sample.seconds).ln().abs();
            if let Some(retrained) = trial.predicted_seconds.filter(|_| self.learned > 0) {
                let starting = self.problem.predict(self.starting, &sample.schedule);
                self.errors.extend(starting.map(|starting| [error(starting), error(retrained)]));
            }
            self.samples.push(sample);
        }
        Ok(())
    }

    pub fn retrain(&mut self, time_limit: Duration) -> Result<()> {
        if self.learned == self.samples.len() {
            return Ok(());
        }
        let (older, latest) = self.samples.split_at(self.samples.len().saturating_sub(LATEST));
        let fastest = older.iter().k_smallest_by(FASTEST, |a, b| a.seconds.total_cmp(&b.seconds));
        let samples = fastest.chain(latest).cloned().collect_vec();
        let seed = self.job.seed.wrapping_add(self.samples.len() as u64);
        self.learned = self.samples.len();
        self.model.learn(&samples, seed, time_limit)
    }

    pub fn error(&self) -> Option<ModelError> {
        let trials = self.errors.len();
        let mean = |model: usize| {
            (self.errors.iter().map(|errors| errors[model]).sum::<f64>() / trials as f64).exp_m1()
        };
        (trials > 0).then(|| ModelError { trials, starting: mean(0), retrained: mean(1) })
    }
}
