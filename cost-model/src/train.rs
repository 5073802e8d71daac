//! Has the executable `loopwright-train` fit the network to measured times.

use std::collections::BTreeMap;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use loopwright_network::{Example, Fit, Lesson, Row, centre};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use crate::evaluate::Evaluation;
use crate::features::INPUTS;
use crate::model::Model;
use crate::probes::with_probes;
use crate::sample::{Sample, groups, named_groups};

const LEARNING_RATE: f64 = 3e-3;
/// The share of the groups, rounded down, that only decide when to stop.
const HELD_OUT: f64 = 0.15;
/// The weight of a machine whose probes have to be fitted. Its log is of an older code generator too.
const UNPROBED: f64 = 0.6;

/// A model, and how it came about.
pub struct Training {
    pub model: Model,
    /// The steps that led to its weights. With none, they are the starting ones.
    pub steps: usize,
    /// The scores of the starting model and of this one on the groups that were held out, if any were.
    pub held_out: Option<[Evaluation; 2]>,
}

/// `start`, trained further by `trainer` for at most `steps`. The result depends on the arguments alone.
pub fn train(trainer: &Path, start: &Model, samples: &[Sample], steps: usize, seed: u64) -> Result<Training> {
    let start = &if start.rounds() == 0 { centred(start, samples)? } else { start.clone() };
    let (groups, weights) = (named_groups(&with_probes(start, samples)?)?, weights(samples));
    let mut weighted: Vec<_> =
        groups.into_iter().map(|(name, group)| (group, weights[name.as_str()])).collect();
    weighted.shuffle(&mut ChaCha8Rng::seed_from_u64(seed));
    let (count, means) =
        (weighted.len(), means(weighted.iter().flat_map(|it| &it.0).flat_map(Example::rows)));
    let held_out = weighted.drain(..(count as f64 * HELD_OUT) as usize).map(|it| it.0).collect();
    let (groups, weights) = weighted.into_iter().unzip();
    let lesson = Lesson {
        start: start.parameters.clone(),
        groups,
        weights,
        held_out,
        steps,
        learning_rate: LEARNING_RATE,
        seed,
    };
    let Fit { parameters, steps } =
        fit(trainer, &lesson).with_context(|| format!("cannot train with `{}`", trainer.display()))?;

    let mut model = Model { parameters, means, training: start.training.clone() };
    model.record([
        ("samples", json!(samples.len())),
        ("groups", json!(count)),
        ("held_out_groups", json!(lesson.held_out.len())),
        ("steps", json!(steps)),
        ("learning_rate", json!(LEARNING_RATE)),
        ("seed", json!(seed)),
    ]);
    let scores = || [start, &model].map(|model| Evaluation::of(model, &lesson.held_out, &lesson.held_out));
    Ok(Training { held_out: (!lesson.held_out.is_empty()).then(scores), model, steps })
}

/// On the machines that were probed. The others get probes that suit the result.
fn centred(untrained: &Model, samples: &[Sample]) -> Result<Model> {
    let probed: Vec<Sample> = samples.iter().filter(|it| it.target.probes.is_some()).cloned().collect();
    let mut model = untrained.clone();
    if !probed.is_empty() {
        centre(&mut model.parameters, groups(&probed)?.iter().flatten());
    }
    Ok(model)
}

/// By group. A machine counts for the root of its number of groups, so that the one with the largest log does not
/// decide for all.
fn weights(samples: &[Sample]) -> BTreeMap<&str, f64> {
    let firsts: BTreeMap<&str, &Sample> = samples.iter().map(|it| (it.group.as_str(), it)).collect();
    let mut groups: BTreeMap<&str, f64> = BTreeMap::new();
    firsts.values().for_each(|it| *groups.entry(&it.machine).or_default() += 1.0);
    let trust = |sample: &Sample| if sample.target.probes.is_some() { 1.0 } else { UNPROBED };
    firsts.into_iter().map(|(group, it)| (group, trust(it) / groups[it.machine.as_str()].sqrt())).collect()
}

fn fit(trainer: &Path, lesson: &Lesson) -> Result<Fit> {
    let mut child = Command::new(trainer).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let pipe = BufWriter::new(child.stdin.take().context("it has no pipe")?);
    // If it cannot listen, its status says more than the broken pipe does.
    let _ = postcard::to_io(lesson, pipe).map(|mut pipe| pipe.flush());
    let answer = child.wait_with_output()?;
    ensure!(answer.status.success(), "it ended with {}", answer.status);
    Ok(postcard::from_bytes(&answer.stdout)?)
}

fn means<'a>(rows: impl Iterator<Item = &'a Row>) -> Vec<f32> {
    let (mut sums, mut count) = ([0.0; INPUTS], 0.0_f64);
    for row in rows {
        sums.iter_mut().zip(&row.inputs).for_each(|(sum, &input)| *sum += f64::from(input));
        count += 1.0;
    }
    sums.iter().map(|sum| (sum / count.max(1.0)) as f32).collect()
}

impl Model {
    pub(crate) fn record<const N: usize>(&mut self, round: [(&str, serde_json::Value); N]) {
        self.training.push(BTreeMap::from(round.map(|(key, value)| (key.to_owned(), value))));
    }
}
