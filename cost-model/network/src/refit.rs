//! Adapts the last layer to some trials. Its gradient is short enough to write out, so tuning and calibrating
//! need no libtorch.

use std::iter::zip;
use std::time::{Duration, Instant};

use ndarray::{Array2, Axis};
use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;

use crate::loss::{NEGLIGIBLE, NESTS, OFFSET, ORDER, SAMPLES_PER_GROUP, SHARPNESS, SMALL_ERROR, importance};
use crate::{Example, MOST_CORRECTION, Parameter, Part, apply, correction, last_inputs, predict};

const STEPS: usize = 200;
const GROUPS_PER_STEP: usize = 8;
/// A higher rate fits the trials better, and predicts the next ones worse.
const LEARNING_RATE: f32 = 1e-3;

/// Puts one factor on every price, so that `examples` are about right on the whole. A network that has to find that
/// factor in small steps ends up worse at all else.
pub fn centre<'a>(parameters: &mut [Parameter], examples: impl IntoIterator<Item = &'a Example>) {
    let error = |it: &Example| (it.seconds / predict(parameters, it.rows()).iter().sum::<f64>()).ln();
    let errors: Vec<f64> = examples.into_iter().map(error).filter(|error| error.is_finite()).collect();
    let mean = (errors.iter().sum::<f64>() / errors.len().max(1) as f64) as f32;
    let bias = parameters.last_mut().expect("a network has a layer");
    bias.values.iter_mut().for_each(|value| *value += mean.clamp(-MOST_CORRECTION, MOST_CORRECTION));
}

/// Each of `groups` has some trials of one pipeline. Returns the steps that it took, which are fewer than usual
/// once `time_limit` has passed.
pub fn refit(parameters: &mut [Parameter], groups: &[&[Example]], seed: u64, time_limit: Duration) -> usize {
    let (start, mut rng) = (Instant::now(), ChaCha8Rng::seed_from_u64(seed));
    let seen = |example| (example, last_inputs(parameters, &Example::rows(example).collect::<Vec<_>>()));
    let groups: Vec<Vec<(&Example, Array2<f32>)>> =
        groups.iter().map(|group| group.iter().map(seen).collect()).collect();
    let layer = parameters.last_chunk_mut::<2>().expect("a network has a layer");
    let mut optimizers = layer.each_ref().map(|parameter| Adam::new(parameter.values.len()));
    for step in 1..=STEPS {
        let mut sums = layer.each_ref().map(|parameter| vec![0.0; parameter.values.len()]);
        for group in groups.choose_multiple(&mut rng, GROUPS_PER_STEP).collect::<Vec<_>>() {
            let passes: Vec<Pass> = (group.choose_multiple(&mut rng, SAMPLES_PER_GROUP))
                .map(|(example, inputs)| Pass::new(example, inputs, layer))
                .collect();
            zip(sums.iter_mut().flatten(), gradients(&passes).concat()).for_each(|(sum, more)| *sum += more);
        }
        let rate = LEARNING_RATE * (1.0 - 0.99 * step as f32 / STEPS as f32);
        for ((optimizer, parameter), gradient) in zip(zip(&mut optimizers, &mut *layer), sums) {
            optimizer.step(&mut parameter.values, &gradient, rate);
        }
        if start.elapsed() >= time_limit {
            return step;
        }
    }
    STEPS
}

/// One example's way through the last layer.
struct Pass<'a> {
    example: &'a Example,
    inputs: &'a Array2<f32>,
    /// How the seconds of each row change with each of its outputs.
    slopes: Array2<f32>,
    /// Predicted, as is the next.
    part_seconds: Vec<f64>,
    seconds: f64,
}

impl<'a> Pass<'a> {
    fn new(example: &'a Example, inputs: &'a Array2<f32>, layer: &[Parameter]) -> Pass<'a> {
        let (mut slopes, mut part_seconds) = (apply(layer, inputs), vec![0.0; example.parts.len()]);
        let rows = example
            .parts
            .iter()
            .enumerate()
            .flat_map(|(at, part)| part.rows.iter().map(move |row| (at, row)));
        for ((part, row), outputs) in zip(rows, slopes.rows_mut()) {
            for (&priced, output) in zip(&row.seconds, outputs) {
                let correction = if priced == 0.0 { 0.0 } else { correction(*output) };
                let seconds = priced * correction.exp();
                part_seconds[part] += f64::from(seconds);
                *output = seconds * (1.0 - (correction / MOST_CORRECTION).powi(2));
            }
        }
        Pass { example, inputs, slopes, seconds: part_seconds.iter().sum::<f64>() + 1e-9, part_seconds }
    }

    fn error(&self) -> f64 {
        (self.seconds / self.example.seconds).ln()
    }
}

/// Of the loss, by the weight and by the bias.
fn gradients(passes: &[Pass]) -> [Vec<f32>; 2] {
    let count = passes.len() as f64;
    let offset = passes.iter().map(Pass::error).sum::<f64>() / count;
    let best = passes.iter().map(|pass| pass.example.seconds).fold(f64::INFINITY, f64::min);
    let floor = NEGLIGIBLE * best;
    let mut weight = Array2::zeros((passes[0].slopes.ncols(), passes[0].inputs.ncols()));
    let mut bias = ndarray::Array1::zeros(weight.nrows());
    let by_part = |(part, predicted): (&Part, &f64)| {
        let predicted = predicted + floor * offset.exp();
        NESTS * slope((predicted / (part.seconds + floor)).ln() - offset) / count / predicted
    };
    let by_parts: Vec<Vec<f64>> = passes
        .iter()
        .map(|pass| zip(&pass.example.parts, &pass.part_seconds).map(by_part).collect())
        .collect();
    // The errors of nests are relative to the offset, which each prediction moves.
    let predictions = passes.iter().flat_map(|pass| &pass.part_seconds);
    let by_offset =
        -zip(by_parts.iter().flatten(), predictions).map(|(slope, seconds)| slope * seconds).sum::<f64>();
    for (pass, (whole, by_parts)) in zip(passes, zip(by_log_seconds(passes, offset, best), by_parts)) {
        let shared = (whole + by_offset / count) / pass.seconds;
        let by_rows = zip(&pass.example.parts, by_parts)
            .flat_map(|(part, own)| std::iter::repeat_n((own + shared) as f32, part.rows.len()));
        let by_outputs = &pass.slopes * &ndarray::Array1::from_iter(by_rows).insert_axis(Axis(1));
        weight += &by_outputs.t().dot(pass.inputs);
        bias += &by_outputs.sum_axis(Axis(0));
    }
    [weight.into_iter().collect(), bias.to_vec()]
}

/// How the errors of whole times, and their order, change with the logarithm of each prediction.
fn by_log_seconds(passes: &[Pass], offset: f64, best: f64) -> Vec<f64> {
    let count = passes.len() as f64;
    let own: Vec<f64> = passes.iter().map(|pass| slope(pass.error() - offset)).collect();
    let shared = OFFSET * slope(offset) - own.iter().sum::<f64>() / count;
    let (mut pulls, mut total) = (vec![0.0; passes.len()], 0.0);
    for (first, faster) in passes.iter().enumerate() {
        for (second, slower) in passes.iter().enumerate() {
            let importance = importance(faster.example.seconds, slower.example.seconds, best);
            let pull = importance * SHARPNESS / (1.0 + (slower.seconds / faster.seconds).powf(SHARPNESS));
            pulls[first] += pull;
            pulls[second] -= pull;
            total += importance;
        }
    }
    zip(own, pulls).map(|(own, pull)| (own + shared) / count + ORDER * pull / total.max(1e-6)).collect()
}

/// Of the cost of an error.
fn slope(error: f64) -> f64 {
    (error / SMALL_ERROR).clamp(-1.0, 1.0)
}

/// Running means of each gradient and of its square.
struct Adam {
    moments: Vec<[f32; 2]>,
    steps: i32,
}

impl Adam {
    const DECAYS: [f32; 2] = [0.9, 0.999];
    /// A term that takes almost no time has gradients below this, and so keeps its price.
    const EPSILON: f32 = 1e-5;

    fn new(values: usize) -> Adam {
        Adam { moments: vec![[0.0; 2]; values], steps: 0 }
    }

    fn step(&mut self, values: &mut [f32], gradient: &[f32], rate: f32) {
        self.steps += 1;
        let [first, second] = Adam::DECAYS.map(|decay| 1.0 - decay.powi(self.steps));
        for ((value, [mean, square]), gradient) in zip(zip(values, &mut self.moments), gradient) {
            *mean += (1.0 - Adam::DECAYS[0]) * (gradient - *mean);
            *square += (1.0 - Adam::DECAYS[1]) * (gradient * gradient - *square);
            *value -= rate * (*mean / first) / ((*square / second).sqrt() + Adam::EPSILON);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Row, initial};

    #[test]
    fn centring_meets_the_geometric_mean_and_ignores_what_has_no_price() {
        let example = |price, seconds| Example {
            parts: vec![Part { rows: vec![Row { inputs: vec![1.0], seconds: vec![price] }], seconds }],
            seconds,
        };
        let examples = [example(1.0, 0.25), example(1.0, 1.0), example(0.0, 9.0)];
        let mut parameters = initial(1, 1);
        centre(&mut parameters, &examples);
        let predicted = predict(&parameters, examples[0].rows())[0];
        assert!((predicted - 0.5).abs() < 0.02, "{predicted}");
    }

    #[test]
    fn nests_that_no_price_can_fit_leave_the_whole_time_right() {
        let part = |seconds| Part { rows: vec![Row { inputs: vec![1.0], seconds: vec![1.0] }], seconds };
        let example = Example { parts: [0.5, 0.5, 0.5, 2.5].map(part).into(), seconds: 4.0 };
        let mut parameters = initial(1, 1);
        refit(&mut parameters, &[std::slice::from_ref(&example)], 0, Duration::MAX);
        let whole: f64 = predict(&parameters, example.rows()).iter().sum();
        assert!((whole / 4.0 - 1.0).abs() < 0.05, "{whole}");
    }
}
