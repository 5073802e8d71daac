//! The network on libtorch.

use loopwright_network::{MOST_CORRECTION, Parameter, Row};
use tch::{Kind, Tensor};

pub fn tensor(parameter: &Parameter) -> Tensor {
    Tensor::from_slice(&parameter.values)
        .reshape(parameter.shape.iter().map(|&size| size as i64).collect::<Vec<_>>())
}

/// Rows as tensors.
pub struct Batch {
    inputs: Tensor,
    seconds: Tensor,
}

impl Batch {
    pub fn of<'a>(rows: impl IntoIterator<Item = &'a Row>) -> Batch {
        let (inputs, seconds): (Vec<_>, Vec<_>) =
            rows.into_iter().map(|row| (&row.inputs[..], &row.seconds[..])).unzip();
        let matrix = |rows: Vec<&[f32]>| Tensor::from_slice(&rows.concat()).reshape([rows.len() as i64, -1]);
        Batch { inputs: matrix(inputs), seconds: matrix(seconds) }
    }

    /// Adds to the inputs of each row the row of `shifts` that `picks` names.
    pub fn shift(&mut self, shifts: &[f32], picks: &Tensor) {
        self.inputs += Tensor::from_slice(shifts).reshape([-1, self.inputs() as i64]).index_select(0, picks);
    }

    pub fn inputs(&self) -> usize {
        self.inputs.size()[1] as usize
    }

    /// The logarithm of the factor on each term of each row.
    pub fn corrections(&self, parameters: &[Tensor]) -> Tensor {
        let mut layers = parameters.chunks_exact(2).peekable();
        let mut values = self.inputs.shallow_clone();
        while let Some(layer) = layers.next() {
            values = values.linear(&layer[0], Some(&layer[1]));
            values = if layers.peek().is_some() { values.relu() } else { values };
        }
        let most = f64::from(MOST_CORRECTION);
        (values / most).tanh() * most
    }

    /// The time of each row.
    pub fn seconds(&self, corrections: &Tensor) -> Tensor {
        (corrections.exp() * &self.seconds).sum_dim_intlist(1, false, Kind::Float)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn searching_and_training_compute_the_same_network() {
        let mut parameters = loopwright_network::initial(3, 2);
        parameters[4].values.iter_mut().zip(0_u8..).for_each(|(value, at)| *value = f32::from(at).sin());
        let rows = [0.5, -2.0].map(|input| Row { inputs: vec![input, 1.0, 0.0], seconds: vec![1e-3, 2e-3] });
        let (batch, searched) = (Batch::of(&rows), loopwright_network::predict(&parameters, &rows));
        let trained = batch.seconds(&batch.corrections(&parameters.iter().map(tensor).collect::<Vec<_>>()));
        assert_ne!(searched[0], searched[1]);
        for row in 0..2 {
            assert!((trained.double_value(&[row as i64]) / searched[row] - 1.0).abs() < 1e-4, "{searched:?}");
        }
    }
}
