//! The network, which turns the features of a stage into a factor on the price of each term.

use std::iter::zip;
use std::sync::Once;

use ndarray::{Array2, ArrayView2, aview1};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tch::{Kind, Tensor};

use crate::features::{INPUTS, Row};
use crate::terms::TERMS;

/// The widths of a new network, from the inputs to the outputs.
const WIDTHS: [usize; 4] = [INPUTS, 128, 64, TERMS.len()];

/// No price is corrected by more than `e` to this power, which keeps unseen stages sensible.
const MOST_CORRECTION: f64 = 2.5;

/// Plain numbers, since a tensor cannot be shared between threads.
#[derive(Clone, Debug, PartialEq)]
pub struct Parameter {
    pub shape: Vec<usize>,
    pub values: Vec<f32>,
}

impl Parameter {
    pub fn tensor(&self) -> Tensor {
        use_one_thread();
        Tensor::from_slice(&self.values)
            .reshape(self.shape.iter().map(|&size| size as i64).collect::<Vec<_>>())
    }
}

/// The weight and the bias of each layer in turn. The last layer is zero, so every factor starts as one.
pub fn initial() -> Vec<Parameter> {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut parameters = Vec::new();
    for (layer, pair) in WIDTHS.windows(2).enumerate() {
        let reach = if layer + 2 == WIDTHS.len() { 0.0 } else { (6.0 / pair[0] as f32).sqrt() };
        let values = (0..pair[0] * pair[1]).map(|_| reach * rng.random_range(-1.0..1.0)).collect();
        parameters.push(Parameter { shape: vec![pair[1], pair[0]], values });
        parameters.push(Parameter { shape: vec![pair[1]], values: vec![0.0; pair[1]] });
    }
    parameters
}

/// The time of each row, as [`Batch::seconds`] gives it. A search stays clear of libtorch, whose BLAS may choose
/// its instructions by a processor's name, and so use some that a virtual machine has turned off.
pub fn predict<'a>(parameters: &[Parameter], rows: impl IntoIterator<Item = &'a Row>) -> Vec<f64> {
    let rows: Vec<&Row> = rows.into_iter().collect();
    let mut values = Array2::from(rows.iter().map(|row| row.inputs).collect::<Vec<_>>());
    for (depth, layer) in parameters.chunks_exact(2).enumerate() {
        if depth > 0 {
            values.mapv_inplace(|value| value.max(0.0));
        }
        let weight = ArrayView2::from_shape((layer[0].shape[0], layer[0].shape[1]), &layer[0].values);
        values = values.dot(&weight.expect("it has the values of its shape").t()) + aview1(&layer[1].values);
    }
    let most = MOST_CORRECTION as f32;
    let corrected =
        |(seconds, value): (&f32, &f32)| f64::from(seconds * ((value / most).tanh() * most).exp());
    // Most stages lack most terms.
    let total = |(row, values): (&&Row, _)| {
        zip(&row.seconds, values).filter(|term| *term.0 != 0.0).map(corrected).sum()
    };
    zip(&rows, values.rows()).map(total).collect()
}

/// Rows as tensors, for training.
pub struct Batch {
    inputs: Tensor,
    seconds: Tensor,
}

impl Batch {
    pub fn of<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Batch {
        let (mut inputs, mut seconds) = (Vec::new(), Vec::new());
        for row in rows {
            inputs.extend_from_slice(&row.inputs);
            seconds.extend_from_slice(&row.seconds);
        }
        let matrix = |values: &[f32], width: usize| {
            Tensor::from_slice(values).reshape([(values.len() / width) as i64, width as i64])
        };
        Batch { inputs: matrix(&inputs, INPUTS), seconds: matrix(&seconds, TERMS.len()) }
    }

    /// The logarithm of the factor on each term of each row.
    pub fn corrections(&self, parameters: &[Tensor]) -> Tensor {
        let mut layers = parameters.chunks_exact(2).peekable();
        let mut values = self.inputs.shallow_clone();
        while let Some(layer) = layers.next() {
            values = values.linear(&layer[0], Some(&layer[1]));
            values = if layers.peek().is_some() { values.relu() } else { values };
        }
        (values / MOST_CORRECTION).tanh() * MOST_CORRECTION
    }

    /// The time of each row.
    pub fn seconds(&self, corrections: &Tensor) -> Tensor {
        (corrections.exp() * &self.seconds).sum_dim_intlist(1, false, Kind::Float)
    }
}

/// The callers are parallel already, and libtorch's own threads would disturb what is being timed.
fn use_one_thread() {
    thread_local!(static DONE: Once = const { Once::new() });
    DONE.with(|done| done.call_once(|| tch::set_num_threads(1)));
}
