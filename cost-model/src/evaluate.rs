//! Scores predictions against measured times.

use anyhow::Result;
use loopwright_network::Example;
use serde::Serialize;

use crate::model::Model;
use crate::probes::with_probes;
use crate::sample::{Sample, groups};

/// Each is a mean over groups.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Scores {
    /// Spearman's, between predicted and measured times. Groups of one sample are left out of this
    /// and the next two, which are NaN if there are no others.
    pub rank_correlation: f64,
    /// The best measured time over that of the model's first pick.
    pub top1: f64,
    /// The best measured time over the best among the model's first five picks.
    pub top5: f64,
    /// The mean of `|ln(predicted / measured)|`.
    pub log_error: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Evaluation {
    pub samples: usize,
    pub groups: usize,
    pub model: Scores,
    /// Of the prices alone.
    pub baseline: Scores,
}

/// Where a log has no probes, the model and the baseline each get those that suit them.
pub fn evaluate(model: &Model, samples: &[Sample]) -> Result<Evaluation> {
    let own = groups(&with_probes(model, samples)?)?;
    if samples.iter().all(|sample| sample.target.probes.is_some()) {
        return Ok(Evaluation::of(model, &own, &own));
    }
    Ok(Evaluation::of(model, &own, &groups(&with_probes(&Model::untrained(), samples)?)?))
}

impl Evaluation {
    pub(crate) fn of(model: &Model, groups: &[Vec<Example>], for_baseline: &[Vec<Example>]) -> Evaluation {
        let untrained = Model::untrained();
        Evaluation {
            samples: groups.iter().map(Vec::len).sum(),
            groups: groups.len(),
            model: Scores::by(|_| model, groups),
            baseline: Scores::by(|_| &untrained, for_baseline),
        }
    }
}

/// Predicted and measured seconds.
type Pair = (f64, f64);

impl Scores {
    /// With a model for each position in `groups`.
    pub(crate) fn by<'a>(model: impl Fn(usize) -> &'a Model, groups: &[Vec<Example>]) -> Scores {
        let pairs = |(at, group): (usize, &Vec<Example>)| {
            group
                .iter()
                .map(|example| (model(at).row_seconds(example.rows()).iter().sum(), example.seconds))
                .collect()
        };
        Scores::of(&groups.iter().enumerate().map(pairs).collect::<Vec<_>>())
    }

    fn of(groups: &[Vec<Pair>]) -> Scores {
        let ranked = || groups.iter().filter(|group| group.len() > 1);
        let log_error = |group: &Vec<Pair>| {
            mean(group.iter().map(|(predicted, measured)| (predicted / measured).ln().abs()))
        };
        Scores {
            rank_correlation: mean(ranked().map(|group| rank_correlation(group))),
            top1: mean(ranked().map(|group| top(group, 1))),
            top5: mean(ranked().map(|group| top(group, 5))),
            log_error: mean(groups.iter().map(log_error)),
        }
    }
}

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

/// Among equal predictions the slowest is picked first, so that a tie earns nothing.
fn top(group: &[Pair], picks: usize) -> f64 {
    let mut ordered = group.to_vec();
    ordered.sort_by(|a, b| a.0.total_cmp(&b.0).then(b.1.total_cmp(&a.1)));
    let best = |pairs: &[Pair]| pairs.iter().map(|pair| pair.1).fold(f64::INFINITY, f64::min);
    best(&ordered) / best(&ordered[..picks.min(ordered.len())])
}

fn rank_correlation(group: &[Pair]) -> f64 {
    let (predicted, measured): (Vec<f64>, Vec<f64>) = group.iter().copied().unzip();
    let [a, b] = [predicted, measured].map(|values| centred_ranks(&values));
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let norm = (dot(&a, &a) * dot(&b, &b)).sqrt();
    if norm > 0.0 { dot(&a, &b) / norm } else { 0.0 }
}

/// Equal values share a rank.
fn centred_ranks(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = |&value: &f64| {
        sorted.partition_point(|&other| other < value) + sorted.partition_point(|&other| other <= value)
    };
    values.iter().map(|value| (rank(value) as f64 - values.len() as f64) / 2.0).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_match_values_worked_by_hand() {
        // The second and third are swapped in one group; the other is reversed.
        let swapped = vec![(1.0, 1.0), (2.0, 3.0), (3.0, 2.0), (4.0, 4.0)];
        let reversed = (1..=6).map(|rank| (f64::from(7 - rank), f64::from(rank))).collect();
        let scores = Scores::of(&[swapped, reversed, vec![(1.0, 1.0)]]);
        assert!((scores.rank_correlation - (0.8 - 1.0) / 2.0).abs() < 1e-12);
        assert_eq!((scores.top1, scores.top5), ((1.0 + 1.0 / 6.0) / 2.0, 0.75));
    }

    #[test]
    fn a_constant_prediction_earns_nothing() {
        let scores = Scores::of(&[vec![(2.0, 1.0), (2.0, 4.0)]]);
        assert_eq!((scores.rank_correlation, scores.top1), (0.0, 0.25));
        assert!((scores.log_error - 2.0_f64.ln()).abs() < 1e-12);
    }
}
