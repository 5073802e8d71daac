//! Cost models of a user's own.

use std::ops::{Deref, DerefMut};
use std::time::Duration;

use anyhow::Result;
use loopwright_cost_model::{Cost, FEATURES, Learned, Sample, StageFacts, TERMS};

/// Predicts times. That of a schedule is the sum over its stages, which lets a search cost only what it changes.
pub trait CostModel: Sync {
    /// The seconds that each of `stages` adds to a run. They come in batches, from any schedules and threads.
    fn predict(&self, stages: &[Stage]) -> Vec<f64>;

    /// Called between batches of trials, with the fastest and the latest so far.
    fn learn(&mut self, examples: &[Example]) {
        let _ = examples;
    }
}

/// A pure definition or an update, with its loops and its place. Later versions may add features and terms.
#[derive(Clone, Debug)]
pub struct Stage(pub(super) StageFacts);

impl Stage {
    /// Named numbers of the order of one, which describe the stage and the machine.
    pub fn features(&self) -> impl Iterator<Item = (&'static str, f64)> {
        FEATURES.iter().map(|feature| (feature.name, (feature.value)(&self.0)))
    }

    /// The named parts of its time, in seconds at the probes' prices. Their sum is the prediction with no learning.
    pub fn terms(&self) -> impl Iterator<Item = (&'static str, f64)> {
        TERMS.iter().map(|term| term.name).zip(self.0.term_seconds())
    }
}

/// A schedule that was timed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Example {
    pub stages: Vec<Stage>,
    pub seconds: f64,
}

/// A user's model, behind any pointer.
pub(super) struct Own<P>(pub P);

impl<P: Deref<Target: CostModel> + Sync> Cost for Own<P> {
    fn stage_seconds(&self, stages: &[StageFacts]) -> Vec<f64> {
        let seconds = self.0.predict(&stages.iter().cloned().map(Stage).collect::<Vec<_>>());
        assert_eq!(seconds.len(), stages.len(), "a cost model must give one time for each stage");
        // The search compares times by their ratios.
        seconds
            .into_iter()
            .map(|seconds| if seconds.is_nan() { 1e6 } else { seconds.clamp(1e-12, 1e6) })
            .collect()
    }
}

impl<P: DerefMut<Target: CostModel> + Sync> Learned for Own<P> {
    fn learn(&mut self, samples: &[Sample], _: u64, _: Duration) -> Result<()> {
        let example = |sample: &Sample| {
            let stages = StageFacts::of_nest(&sample.nest()?).into_iter().map(Stage).collect();
            Ok(Example { stages, seconds: sample.seconds })
        };
        self.0.learn(&samples.iter().map(example).collect::<Result<Vec<_>>>()?);
        Ok(())
    }
}
