//! What training minimizes, on some samples of some groups.

use loopwright_network::Example;
use loopwright_network::loss::{NEGLIGIBLE, NESTS, OFFSET, ORDER, SHARPNESS, SMALL_ERROR, importance};
use rand::Rng;
use tch::{Kind, Reduction, Tensor};

use crate::batch::Batch;

/// The weight of a change of the prices. It decides where data does not.
const CAUTION: f64 = 0.005;
const JITTER: f32 = 0.09;

pub struct Minibatch {
    batch: Batch,
    group_of_row: Tensor,
    part_of_row: Tensor,
    sample_of_part: Tensor,
    part_seconds: Tensor,
    negligible_seconds: Tensor,
    log_seconds: Tensor,
    /// Multiplied by a value for each sample, it gives each the mean of its group.
    group_mean: Tensor,
    /// For each pair of samples, how much it matters that the first is predicted to be faster.
    pairs: Tensor,
}

/// An example, with its group and the best time in that.
struct Member<'a> {
    example: &'a Example,
    group: usize,
    best: f64,
}

impl Minibatch {
    pub fn of<'a>(groups: impl IntoIterator<Item = Vec<&'a Example>>) -> Minibatch {
        let mut members = Vec::new();
        for (group, examples) in groups.into_iter().enumerate() {
            let best = examples.iter().map(|example| example.seconds).fold(f64::INFINITY, f64::min);
            members.extend(examples.into_iter().map(|example| Member { example, group, best }));
        }
        let parts = || {
            members
                .iter()
                .enumerate()
                .flat_map(|(sample, member)| member.example.parts.iter().map(move |part| (sample, part)))
        };
        let pairs = within_groups(&members, |faster, slower| {
            importance(faster.example.seconds, slower.example.seconds, faster.best)
        });
        let together = within_groups(&members, |_, _| 1.0);
        Minibatch {
            batch: Batch::of(members.iter().flat_map(|member| member.example.rows())),
            group_of_row: indices(members.iter().flat_map(|it| it.example.rows().map(|_| it.group))),
            part_of_row: indices(
                parts().enumerate().flat_map(|(index, (_, part))| vec![index; part.rows.len()]),
            ),
            sample_of_part: indices(parts().map(|(sample, _)| sample)),
            part_seconds: floats(parts().map(|(_, part)| part.seconds)),
            negligible_seconds: floats(parts().map(|(sample, _)| NEGLIGIBLE * members[sample].best)),
            log_seconds: floats(members.iter().map(|member| member.example.seconds.ln())),
            group_mean: &together / together.sum_dim_intlist(1, true, Kind::Float),
            pairs: &pairs / pairs.sum(Kind::Float).clamp_min(1e-6),
        }
    }

    /// With the inputs of each group moved a little, all alike. The network then cannot know a pipeline by its exact
    /// features, and has fewer sharp dips for a search to fall into.
    pub fn jittered(mut self, rng: &mut impl Rng) -> Minibatch {
        let groups = self.group_of_row.max().int64_value(&[]) as usize + 1;
        let shifts = (0..groups * self.batch.inputs()).map(|_| rng.random_range(-JITTER..JITTER));
        self.batch.shift(&shifts.collect::<Vec<f32>>(), &self.group_of_row);
        self
    }

    pub fn loss(&self, parameters: &[Tensor]) -> Tensor {
        let corrections = self.batch.corrections(parameters);
        let parts =
            self.part_seconds.zeros_like().index_add(0, &self.part_of_row, &self.batch.seconds(&corrections));
        let predicted =
            (self.log_seconds.zeros_like().index_add(0, &self.sample_of_part, &parts) + 1e-9).log();

        let errors = &predicted - &self.log_seconds;
        let offsets = self.group_mean.mv(&errors);
        let parts = parts / offsets.exp().index_select(0, &self.sample_of_part);
        let part_errors =
            ((parts + &self.negligible_seconds) / (&self.part_seconds + &self.negligible_seconds)).log();
        let times = size(&(errors - &offsets)) + size(&offsets) * OFFSET + size(&part_errors) * NESTS;

        let margins = predicted.unsqueeze(1) - predicted.unsqueeze(0);
        let order = ((margins * SHARPNESS).softplus() * &self.pairs).sum(Kind::Float);
        times / predicted.numel() as f64 + order * ORDER + corrections.square().mean(Kind::Float) * CAUTION
    }
}

/// The sum of the sizes of `errors`.
fn size(errors: &Tensor) -> Tensor {
    errors.smooth_l1_loss(&errors.zeros_like(), Reduction::Sum, SMALL_ERROR)
}

/// A matrix with `value` for each two members of one group, and zero elsewhere.
fn within_groups(members: &[Member], value: impl Fn(&Member, &Member) -> f64) -> Tensor {
    let pairs = members.iter().flat_map(|first| members.iter().map(move |second| (first, second)));
    let values =
        pairs.map(|(first, second)| if first.group == second.group { value(first, second) } else { 0.0 });
    floats(values).reshape([members.len() as i64; 2])
}

fn floats(values: impl Iterator<Item = f64>) -> Tensor {
    Tensor::from_slice(&values.map(|value| value as f32).collect::<Vec<_>>())
}

fn indices(values: impl Iterator<Item = usize>) -> Tensor {
    Tensor::from_slice(&values.map(|value| value as i64).collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use loopwright_network::{Part, Row};
    use rand::SeedableRng;
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn jitter_moves_a_group_as_one_and_each_group_its_own_way() {
        let rows = vec![Row { inputs: vec![0.0], seconds: vec![1.0] }];
        let example = Example { parts: vec![Part { rows, seconds: 1.0 }], seconds: 1.0 };
        let moved = Minibatch::of(vec![vec![&example; 2]; 2]).jittered(&mut ChaCha8Rng::seed_from_u64(0));
        let identity = [floats([1.0].into_iter()).reshape([1, 1]), floats([0.0].into_iter())];
        let inputs = Vec::<f32>::try_from(moved.batch.corrections(&identity).reshape([-1])).unwrap();
        assert!(inputs[0] == inputs[1] && inputs[1] != inputs[2] && inputs[2] == inputs[3], "{inputs:?}");
        assert!(inputs.iter().all(|input| input.abs() < JITTER), "{inputs:?}");
    }
}
