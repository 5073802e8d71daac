//! Fits the network to measured times.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use rand::SeedableRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_chacha::ChaCha8Rng;
use serde_json::json;
use tch::nn::{AdamW, OptimizerConfig, VarStore};
use tch::{Device, Kind, Reduction, Tensor};

use crate::model::Model;
use crate::network::{Batch, Parameter};
use crate::sample::{Example, Sample, groups};

const GROUPS_PER_STEP: usize = 6;
const SAMPLES_PER_GROUP: usize = 32;
const STEPS_PER_CHECK: usize = 50;

/// Checks without progress on the held-out groups, after which training stops.
const PATIENCE: usize = 20;

/// How much a change of the prices costs, beside the errors. It decides where data does not.
const CAUTION: f64 = 0.01;

#[derive(Clone, Debug)]
pub struct TrainOptions {
    /// The most steps of the optimizer.
    pub steps: usize,
    pub learning_rate: f64,
    /// The share of the groups, rounded down, that only decide when to stop.
    pub held_out: f64,
    pub seed: u64,
    pub time_limit: Option<Duration>,
}

impl Default for TrainOptions {
    fn default() -> TrainOptions {
        TrainOptions { steps: 6000, learning_rate: 3e-3, held_out: 0.15, seed: 0, time_limit: None }
    }
}

impl TrainOptions {
    /// For adapting a model to one pipeline between rounds of tuning.
    pub fn fine_tuning() -> TrainOptions {
        TrainOptions { steps: 200, held_out: 0.0, ..TrainOptions::default() }
    }
}

/// `start`, trained further. Without a time limit the result depends on the arguments alone.
pub fn train(start: &Model, samples: &[Sample], options: &TrainOptions) -> Result<Model> {
    let (began, mut rng) = (Instant::now(), ChaCha8Rng::seed_from_u64(options.seed));
    let mut groups = groups(samples)?;
    groups.shuffle(&mut rng);
    let held_out = ((groups.len() as f64 * options.held_out) as usize).min(groups.len() - 1);
    let (validation, training) = groups.split_at(held_out);
    let validation: Vec<Lesson> =
        validation.iter().map(|group| Lesson::of([group.iter().take(256).collect()])).collect();

    let store = VarStore::new(Device::Cpu);
    let variable = |(index, parameter): (usize, &Parameter)| {
        store.root().var_copy(&index.to_string(), &parameter.tensor())
    };
    let parameters: Vec<Tensor> = start.parameters.iter().enumerate().map(variable).collect();
    let mut optimizer = AdamW::default().build(&store, options.learning_rate)?;
    let check = || {
        tch::no_grad(|| {
            validation.iter().map(|lesson| lesson.loss(&parameters).double_value(&[])).sum::<f64>()
        })
    };

    let (mut model, mut best_loss, mut best_step) = (start.clone(), check(), 0);
    for step in 1..=options.steps {
        optimizer.set_lr(options.learning_rate * (1.0 - 0.9 * step as f64 / options.steps as f64));
        let chosen: Vec<&Vec<Example>> = training.choose_multiple(&mut rng, GROUPS_PER_STEP).collect();
        let lesson = Lesson::of(
            chosen.iter().map(|group| group.choose_multiple(&mut rng, SAMPLES_PER_GROUP).collect()),
        );
        optimizer.backward_step_clip_norm(&lesson.loss(&parameters), 1.0);
        let is_last =
            step == options.steps || options.time_limit.is_some_and(|limit| began.elapsed() >= limit);
        if is_last || step % STEPS_PER_CHECK == 0 {
            let loss = check();
            if loss <= best_loss {
                (best_loss, best_step) = (loss, step);
                for (kept, tensor) in model.parameters.iter_mut().zip(&parameters) {
                    kept.values = tensor.detach().flatten(0, -1).try_into()?;
                }
            }
            if is_last || step >= best_step + PATIENCE * STEPS_PER_CHECK {
                break;
            }
        }
    }
    let record = [
        ("samples", json!(samples.len())),
        ("groups", json!(groups.len())),
        ("held_out_groups", json!(held_out)),
        ("steps", json!(best_step)),
        ("learning_rate", json!(options.learning_rate)),
        ("seed", json!(options.seed)),
    ];
    model.training.push(BTreeMap::from(record.map(|(key, value)| (key.to_owned(), value))));
    Ok(model)
}

/// Some samples of some groups, as tensors.
struct Lesson {
    batch: Batch,
    /// The sample that each row belongs to.
    owners: Tensor,
    log_seconds: Tensor,
    /// For each pair of samples, how much it matters that the first is predicted to be faster.
    pairs: Tensor,
}

impl Lesson {
    fn of<'a>(groups: impl IntoIterator<Item = Vec<&'a Example>>) -> Lesson {
        let mut examples: Vec<(usize, f64, &Example)> = Vec::new();
        for (index, group) in groups.into_iter().enumerate() {
            let best = group.iter().map(|example| example.seconds).fold(f64::INFINITY, f64::min);
            examples.extend(group.into_iter().map(|example| (index, best, example)));
        }
        // A search needs the order right among fast schedules, and small differences are noise.
        let weights = examples.iter().flat_map(|&(group, best, faster)| {
            examples.iter().map(move |&(other, _, slower)| match group == other {
                true => {
                    ((slower.seconds / faster.seconds).ln().clamp(0.0, 0.5) * best / faster.seconds) as f32
                }
                false => 0.0,
            })
        });
        let (count, weights) = (examples.len() as i64, weights.collect::<Vec<_>>());
        let owners = examples
            .iter()
            .zip(0_i64..)
            .flat_map(|((.., example), index)| example.rows.iter().map(move |_| index));
        let log_seconds: Vec<f32> =
            examples.iter().map(|(.., example)| example.seconds.ln() as f32).collect();
        Lesson {
            batch: Batch::of(examples.iter().flat_map(|(.., example)| &example.rows)),
            owners: Tensor::from_slice(&owners.collect::<Vec<_>>()),
            log_seconds: Tensor::from_slice(&log_seconds),
            pairs: Tensor::from_slice(&weights).reshape([count, count])
                / f64::from(weights.iter().sum::<f32>().max(1e-6)),
        }
    }

    /// The error of the logarithm of the time, plus that of the order within each group.
    fn loss(&self, parameters: &[Tensor]) -> Tensor {
        let corrections = self.batch.corrections(parameters);
        let totals =
            self.log_seconds.zeros_like().index_add(0, &self.owners, &self.batch.seconds(&corrections));
        let predicted = (totals + 1e-9).log();
        let time = predicted.smooth_l1_loss(&self.log_seconds, Reduction::Mean, 0.1);
        let margins = predicted.unsqueeze(1) - predicted.unsqueeze(0);
        let order = ((margins * 8.0).softplus() * &self.pairs).sum(Kind::Float);
        time + order * 0.5 + corrections.square().mean(Kind::Float) * CAUTION
    }
}
