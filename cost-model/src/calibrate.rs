//! Adapts a model to one machine from a few hundred trials, and finds out whether that helps.

use std::time::Duration;

use anyhow::{Result, ensure};
use loopwright_network::{self as network, Example};
use rayon::prelude::*;
use serde_json::json;

use crate::evaluate::Scores;
use crate::model::Model;
use crate::sample::{Sample, groups};

/// Each pipeline is scored by a model that was adapted on the other folds.
const FOLDS: usize = 4;
/// Scores on fewer pipelines are mostly luck.
const LEAST_PIPELINES: usize = 8;

pub struct Calibration {
    /// Adapted on all the pipelines.
    pub model: Model,
    pub pipelines: usize,
    pub before: Scores,
    pub after: Scores,
}

impl Calibration {
    /// The order of all trials is the steadier measure, but the first pick is what a user gets.
    pub fn is_better(&self) -> bool {
        self.after.rank_correlation > self.before.rank_correlation && self.after.top1 >= self.before.top1
    }
}

pub fn calibrate(start: &Model, samples: &[Sample], seed: u64) -> Result<Calibration> {
    let mut groups = if samples.is_empty() { Vec::new() } else { groups(samples)? };
    groups.retain(|group| group.len() > 1);
    let pipelines = groups.len();
    ensure!(
        pipelines >= LEAST_PIPELINES,
        "only {pipelines} pipelines were timed, and it takes {LEAST_PIPELINES} to check a model\n  help: give it longer"
    );
    // The last fold leaves nothing out.
    let adapted = |fold: usize| {
        let seen = groups.iter().enumerate().filter(|(at, _)| at % FOLDS != fold);
        let (mut model, seen) =
            (start.clone(), seen.map(|(_, group)| &group[..]).collect::<Vec<&[Example]>>());
        network::centre(&mut model.parameters, seen.iter().copied().flatten());
        let steps = network::refit(&mut model.parameters, &seen, seed, Duration::MAX);
        model.record([("calibration_samples", json!(samples.len())), ("last_layer_steps", json!(steps))]);
        model
    };
    let mut models: Vec<Model> = (0..=FOLDS).into_par_iter().map(adapted).collect();
    let (before, after) = (Scores::by(|_| start, &groups), Scores::by(|at| &models[at % FOLDS], &groups));
    Ok(Calibration { model: models.remove(FOLDS), pipelines, before, after })
}
