//! Fits the network to measured times.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use rand::SeedableRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_chacha::ChaCha8Rng;
use serde_json::json;
use tch::nn::{AdamW, OptimizerConfig, VarStore};
use tch::{Device, Tensor};

use crate::evaluate::Evaluation;
use crate::features::{INPUTS, Row};
use crate::loss::Minibatch;
use crate::model::Model;
use crate::network::Parameter;
use crate::sample::{Example, Sample, groups};

const GROUPS_PER_STEP: usize = 6;
const SAMPLES_PER_GROUP: usize = 32;
const STEPS_PER_CHECK: usize = 200;
const WEIGHT_DECAY: f64 = 0.1;

/// Checks without progress on the held-out groups, after which training stops.
const PATIENCE: usize = 5;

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
        TrainOptions { steps: 15_000, learning_rate: 3e-3, held_out: 0.15, seed: 0, time_limit: None }
    }
}

impl TrainOptions {
    /// For adapting a model to one pipeline between rounds of tuning.
    pub fn fine_tuning() -> TrainOptions {
        TrainOptions { steps: 200, learning_rate: 5e-4, held_out: 0.0, ..TrainOptions::default() }
    }
}

/// A model, and how it came about.
pub struct Training {
    pub model: Model,
    /// The steps that led to its weights. With none, they are the starting ones.
    pub steps: usize,
    /// The scores of the starting model and of this one on the groups that were held out, if any were.
    pub held_out: Option<[Evaluation; 2]>,
}

fn means<'a>(rows: impl Iterator<Item = &'a Row>) -> Vec<f32> {
    let (mut sums, mut count) = ([0.0; INPUTS], 0.0_f64);
    for row in rows {
        sums.iter_mut().zip(row.inputs).for_each(|(sum, input)| *sum += f64::from(input));
        count += 1.0;
    }
    sums.iter().map(|sum| (sum / count.max(1.0)) as f32).collect()
}

/// `start`, trained further. Without a time limit the result depends on the arguments alone.
pub fn train(start: &Model, samples: &[Sample], options: &TrainOptions) -> Result<Training> {
    let (began, mut rng) = (Instant::now(), ChaCha8Rng::seed_from_u64(options.seed));
    let mut groups = groups(samples)?;
    groups.shuffle(&mut rng);
    let held_out = ((groups.len() as f64 * options.held_out) as usize).min(groups.len() - 1);
    let (unseen, training) = groups.split_at(held_out);
    let validation: Vec<Minibatch> =
        unseen.iter().map(|group| Minibatch::of([group.iter().take(256).collect()])).collect();

    let store = VarStore::new(Device::Cpu);
    let variable = |(index, parameter): (usize, &Parameter)| {
        store.root().var_copy(&index.to_string(), &parameter.tensor())
    };
    let parameters: Vec<Tensor> = start.parameters.iter().enumerate().map(variable).collect();
    let mut optimizer = AdamW::default().wd(WEIGHT_DECAY).build(&store, options.learning_rate)?;
    let check = || {
        tch::no_grad(|| {
            validation.iter().map(|minibatch| minibatch.loss(&parameters).double_value(&[])).sum::<f64>()
        })
    };

    let (mut model, mut best_loss, mut best_step) = (start.clone(), check(), 0);
    for step in 1..=options.steps {
        optimizer.set_lr(options.learning_rate * (1.0 - 0.99 * step as f64 / options.steps as f64));
        let chosen: Vec<&Vec<Example>> = training.choose_multiple(&mut rng, GROUPS_PER_STEP).collect();
        let minibatch = Minibatch::of(
            chosen.iter().map(|group| group.choose_multiple(&mut rng, SAMPLES_PER_GROUP).collect()),
        );
        optimizer.backward_step_clip_norm(&minibatch.loss(&parameters), 1.0);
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
            if is_last || step >= best_step + (PATIENCE * STEPS_PER_CHECK).max(options.steps / 2) {
                break;
            }
        }
    }
    model.means = means(groups.iter().flatten().flat_map(Example::rows));
    let record = [
        ("samples", json!(samples.len())),
        ("groups", json!(groups.len())),
        ("held_out_groups", json!(held_out)),
        ("steps", json!(best_step)),
        ("learning_rate", json!(options.learning_rate)),
        ("seed", json!(options.seed)),
    ];
    model.training.push(BTreeMap::from(record.map(|(key, value)| (key.to_owned(), value))));
    let held_out = (held_out > 0).then(|| [start, &model].map(|model| Evaluation::of(model, unseen)));
    Ok(Training { model, steps: best_step, held_out })
}
