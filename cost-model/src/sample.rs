//! Timed schedules, and their features.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, ensure};
use loopwright_core::options::Options;
use loopwright_core::pipeline::{Pipeline, Sizes};
use loopwright_core::schedule::Schedule;
use loopwright_core::space::{FuncId, LoopNest};
use loopwright_core::target::{Profile, Target};
use loopwright_network::{Example, Part};
use rayon::prelude::*;

use crate::facts::StageFacts;
use crate::features::row;

#[derive(Clone, Debug)]
pub struct Sample {
    pub pipeline: Pipeline,
    pub sizes: Sizes,
    pub target: Target,
    /// Samples with one key were timed on one machine.
    pub machine: String,
    pub schedule: Schedule,
    pub seconds: f64,
    /// Of each outermost loop nest, by the Func at its root. It may be empty.
    pub nest_seconds: BTreeMap<String, f64>,
    /// Samples with one key are ranked against each other, and are held out together.
    pub group: String,
    /// It starts empty. Tuning learns from a sample many times, and works out its features once.
    pub example: Arc<OnceLock<Example>>,
}

impl Sample {
    pub(crate) fn example(&self) -> Result<Example> {
        if let Some(known) = self.example.get() {
            return Ok(known.clone());
        }
        example(self).map(|example| self.example.get_or_init(|| example).clone())
    }

    pub fn nest(&self) -> Result<LoopNest> {
        let options = Options { target: self.target.clone(), strict_float: false };
        LoopNest::of(&self.pipeline, &self.sizes, &options, Profile::LOOPWRIGHT, &self.schedule)
            .with_context(|| format!("in a schedule of {}", self.group))
    }
}

/// The examples of each group, in the order of the keys.
pub fn groups(samples: &[Sample]) -> Result<Vec<Vec<Example>>> {
    Ok(named_groups(samples)?.into_values().collect())
}

pub fn named_groups(samples: &[Sample]) -> Result<BTreeMap<String, Vec<Example>>> {
    ensure!(
        !samples.is_empty(),
        "there are no timed schedules; `loopwright collect` or `autotune --log` makes some"
    );
    let examples: Vec<Example> = samples.par_iter().map(example).collect::<Result<_>>()?;
    let mut groups: BTreeMap<String, Vec<Example>> = BTreeMap::new();
    for (sample, example) in samples.iter().zip(examples) {
        groups.entry(sample.group.clone()).or_default().push(example);
    }
    Ok(groups)
}

fn example(sample: &Sample) -> Result<Example> {
    let Sample { seconds, group, .. } = sample;
    ensure!(*seconds > 0.0 && seconds.is_finite(), "a schedule of {group} has a time of {seconds} seconds");
    let nest = sample.nest()?;
    let part = |root: FuncId| {
        let stages = nest.funcs_under(root).flat_map(|func| StageFacts::of_func(&nest, func));
        let seconds = *sample.nest_seconds.get(nest.graph().buffer(root).name.as_str())?;
        (seconds >= 0.0).then(|| Part { rows: stages.map(|stage| row(&stage)).collect(), seconds })
    };
    let whole =
        || vec![Part { rows: StageFacts::of_nest(&nest).iter().map(row).collect(), seconds: *seconds }];
    Ok(Example {
        parts: nest.roots().map(part).collect::<Option<_>>().unwrap_or_else(whole),
        seconds: *seconds,
    })
}
