//! Fits the network to measured times, for `loopwright train`, which starts it. It is the only part of Loopwright
//! that needs libtorch.

mod batch;
mod loss;

use std::io::{self, Read, Write};

use anyhow::{Context, Result};
use loopwright_network::loss::SAMPLES_PER_GROUP;
use loopwright_network::{Fit, Lesson, Parameter};
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand::seq::index::sample_weighted;
use rand_chacha::ChaCha8Rng;
use tch::nn::{AdamW, OptimizerConfig, VarStore};
use tch::{Device, Tensor};

use loss::Minibatch;

const GROUPS_PER_STEP: usize = 6;
const STEPS_PER_CHECK: usize = 200;
const WEIGHT_DECAY: f64 = 0.1;

/// Checks without progress on the held-out groups, after which training stops.
const PATIENCE: usize = 5;

fn main() -> Result<()> {
    // The tensors are too small to share out.
    tch::set_num_threads(1);
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let lesson =
        postcard::from_bytes(&bytes).context("only `loopwright train` of the same release can start this")?;
    drop(bytes);
    let mut stdout = postcard::to_io(&fit(&lesson)?, io::stdout().lock())?;
    Ok(stdout.flush()?)
}

/// The result depends on the lesson alone.
fn fit(lesson: &Lesson) -> Result<Fit> {
    let (mut rng, store) = (ChaCha8Rng::seed_from_u64(lesson.seed), VarStore::new(Device::Cpu));
    let validation: Vec<Minibatch> =
        lesson.held_out.iter().map(|group| Minibatch::of([group.iter().take(256).collect()])).collect();
    let variable = |(index, parameter): (usize, &Parameter)| {
        store.root().var_copy(&index.to_string(), &batch::tensor(parameter))
    };
    let parameters: Vec<Tensor> = lesson.start.iter().enumerate().map(variable).collect();
    let mut optimizer = AdamW::default().wd(WEIGHT_DECAY).build(&store, lesson.learning_rate)?;
    let check = || {
        tch::no_grad(|| {
            validation.iter().map(|minibatch| minibatch.loss(&parameters).double_value(&[])).sum::<f64>()
        })
    };

    let (mut best, mut best_loss) = (Fit { parameters: lesson.start.clone(), steps: 0 }, check());
    let drawn = GROUPS_PER_STEP.min(lesson.groups.len());
    for step in 1..=lesson.steps {
        optimizer.set_lr(lesson.learning_rate * (1.0 - 0.99 * step as f64 / lesson.steps as f64));
        let chosen = sample_weighted(&mut rng, lesson.groups.len(), |at| lesson.weights[at], drawn)?;
        let minibatch = Minibatch::of(
            chosen.iter().map(|at| lesson.groups[at].choose_multiple(&mut rng, SAMPLES_PER_GROUP).collect()),
        );
        optimizer.backward_step_clip_norm(&minibatch.jittered(&mut rng).loss(&parameters), 1.0);
        if step == lesson.steps || step % STEPS_PER_CHECK == 0 {
            let loss = check();
            if loss <= best_loss {
                (best_loss, best.steps) = (loss, step);
                for (kept, tensor) in best.parameters.iter_mut().zip(&parameters) {
                    kept.values = tensor.detach().flatten(0, -1).try_into()?;
                }
            }
            if step >= best.steps + (PATIENCE * STEPS_PER_CHECK).max(lesson.steps / 2) {
                break;
            }
        }
    }
    Ok(best)
}
