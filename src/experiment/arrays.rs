//! Features and times as flat arrays, for other tools' models.

use std::path::PathBuf;

use anyhow::ensure;
use indexmap::IndexSet;
use loopwright_autoscheduler::log::History;
use loopwright_autoscheduler::samples::samples;
use loopwright_cost_model::{FEATURES, Sample, StageFacts, TERMS};
use rayon::prelude::*;

use super::Stage;
use crate::{Error, Result};

/// A row for each stage of some schedules.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Arrays {
    /// Row by row, with a column for each of [`Arrays::feature_names`].
    pub features: Vec<f32>,
    /// Likewise, for [`Arrays::term_names`].
    pub terms: Vec<f32>,
    /// The position of the schedule that each row belongs to.
    pub trial: Vec<i64>,
}

impl Arrays {
    pub fn of<'a>(schedules: impl IntoIterator<Item = &'a [Stage]>) -> Arrays {
        let mut arrays = Arrays::default();
        for (stages, trial) in schedules.into_iter().zip(0..) {
            for stage in stages {
                arrays.features.extend(stage.features().map(|(_, value)| value as f32));
                arrays.terms.extend(stage.terms().map(|(_, seconds)| seconds as f32));
                arrays.trial.push(trial);
            }
        }
        arrays
    }

    pub fn feature_names() -> Vec<&'static str> {
        FEATURES.iter().map(|feature| feature.name).collect()
    }

    pub fn term_names() -> Vec<&'static str> {
        TERMS.iter().map(|term| term.name).collect()
    }
}

/// The timed trials of some logs, as `loopwright export` writes them.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Dataset {
    pub arrays: Arrays,
    /// For each row, the position in `nest_seconds` of its outermost loop nest.
    pub nest: Vec<i64>,
    /// NaN for a nest that was not timed apart.
    pub nest_seconds: Vec<f64>,
    /// For each trial, as are the next two.
    pub seconds: Vec<f64>,
    /// A position in `groups`. Times compare only within a group.
    pub group: Vec<i64>,
    pub schedules: Vec<String>,
    pub groups: Vec<String>,
}

impl Dataset {
    /// Damaged lines and trials are left out.
    pub fn read(logs: &[PathBuf]) -> Result<Dataset> {
        let mut history = History::read(logs).map_err(Error)?;
        history.drop_unusable(None);
        samples(&history, |_| true).and_then(|samples| Dataset::of(&samples)).map_err(Error)
    }

    pub(crate) fn of(samples: &[Sample]) -> anyhow::Result<Dataset> {
        ensure!(!samples.is_empty(), "the logs have no timed schedules");
        let described = samples.par_iter().map(|sample| {
            let nest = sample.nest()?;
            let stages = StageFacts::of_nest(&nest);
            let root = |stage: &StageFacts| nest.graph().buffer(nest.root_of(stage.id.func)).name;
            Ok((stages.iter().map(root).collect(), stages.into_iter().map(Stage).collect()))
        });
        let described: Vec<(Vec<_>, Vec<Stage>)> = described.collect::<anyhow::Result<_>>()?;
        let arrays = Arrays::of(described.iter().map(|(_, stages)| &stages[..]));
        let (mut dataset, mut groups) = (Dataset { arrays, ..Dataset::default() }, IndexSet::new());
        for (sample, (roots, _)) in samples.iter().zip(described) {
            let (first, mut nests) = (dataset.nest_seconds.len(), IndexSet::new());
            dataset.nest.extend(roots.iter().map(|root| (first + nests.insert_full(root.as_str()).0) as i64));
            let seconds = |root: &str| sample.nest_seconds.get(root).copied().unwrap_or(f64::NAN);
            dataset.nest_seconds.extend(nests.into_iter().map(seconds));
            dataset.seconds.push(sample.seconds);
            dataset.group.push(groups.insert_full(&sample.group).0 as i64);
            dataset.schedules.push(sample.schedule.to_string());
        }
        Ok(Dataset { groups: groups.into_iter().cloned().collect(), ..dataset })
    }
}
