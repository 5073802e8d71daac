//! The network, which turns the features of a stage into a factor on the price of each term.
//! Internal to Loopwright: nothing here is a stable API.
//!
//! Ignores: pipelines and libtorch, so that the search and the trainer share it and need nothing of each other.

mod example;
pub mod loss;
mod refit;

use std::iter::zip;

use ndarray::{Array2, ArrayView2, aview1};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

pub use example::{Example, Fit, Lesson, Part, Row};
pub use refit::{centre, refit};

const HIDDEN_WIDTHS: [usize; 2] = [128, 64];

/// No price is corrected by more than `e` to this power, which keeps unseen stages sensible.
pub const MOST_CORRECTION: f32 = 2.5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

impl Parameter {
    fn matrix(&self) -> ArrayView2<'_, f32> {
        ArrayView2::from_shape((self.shape[0], self.shape[1]), &self.values)
            .expect("it has the values of its shape")
    }
}

/// The weight and the bias of each layer in turn. The last layer is zero, so every factor starts as one.
pub fn initial(inputs: usize, terms: usize) -> Vec<Parameter> {
    let (mut rng, widths) =
        (ChaCha8Rng::seed_from_u64(0), [&[inputs][..], &HIDDEN_WIDTHS, &[terms]].concat());
    let mut parameters = Vec::new();
    for (layer, pair) in widths.windows(2).enumerate() {
        let reach = if layer + 2 == widths.len() { 0.0 } else { (6.0 / pair[0] as f32).sqrt() };
        let values = (0..pair[0] * pair[1]).map(|_| reach * rng.random_range(-1.0..1.0)).collect();
        parameters.push(Parameter { shape: vec![pair[1], pair[0]], values });
        parameters.push(Parameter { shape: vec![pair[1]], values: vec![0.0; pair[1]] });
    }
    parameters
}

/// The time of each row.
pub fn predict<'a>(parameters: &[Parameter], rows: impl IntoIterator<Item = &'a Row>) -> Vec<f64> {
    let rows: Vec<&Row> = rows.into_iter().collect();
    // Most stages lack most terms.
    let total = |(row, outputs): (&&Row, _)| {
        zip(&row.seconds, outputs).filter(|term| *term.0 != 0.0).map(corrected).sum()
    };
    zip(&rows, outputs(parameters, &rows).rows()).map(total).collect()
}

/// The time of each term of each row.
pub fn predict_terms(parameters: &[Parameter], rows: &[Row]) -> Vec<Vec<f64>> {
    let outputs = outputs(parameters, &rows.iter().collect::<Vec<_>>());
    zip(rows, outputs.rows())
        .map(|(row, outputs)| zip(&row.seconds, outputs).map(corrected).collect())
        .collect()
}

fn outputs(parameters: &[Parameter], rows: &[&Row]) -> Array2<f32> {
    apply(&parameters[parameters.len() - 2..], &last_inputs(parameters, rows))
}

fn corrected((seconds, &output): (&f32, &f32)) -> f64 {
    f64::from(seconds * correction(output).exp())
}

/// What the last layer sees of each row.
fn last_inputs(parameters: &[Parameter], rows: &[&Row]) -> Array2<f32> {
    let inputs = rows.iter().map(|row| &row.inputs[..]).collect::<Vec<_>>().concat();
    let inputs = Array2::from_shape_vec((rows.len(), parameters[0].shape[1]), inputs);
    let hidden = parameters[..parameters.len() - 2].chunks_exact(2);
    hidden.fold(inputs.expect("a row has each input"), |values, layer| {
        apply(layer, &values).mapv_into(|value| value.max(0.0))
    })
}

fn apply(layer: &[Parameter], values: &Array2<f32>) -> Array2<f32> {
    values.dot(&layer[0].matrix().t()) + aview1(&layer[1].values)
}

/// The logarithm of a factor.
fn correction(output: f32) -> f32 {
    (output / MOST_CORRECTION).tanh() * MOST_CORRECTION
}
