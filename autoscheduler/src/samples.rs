//! Turns logged trials into what the cost model learns from.

use anyhow::{Context, Result};
use loopwright_core::pipeline::Pipeline;
use loopwright_cost_model::Sample;
use rayon::prelude::*;

use crate::log::{History, Machine, Trial, Workload, parse_schedule};

/// A sample for each trial that was timed, and that is `wanted`.
pub fn samples(history: &History, wanted: impl Fn(&Trial) -> bool + Sync) -> Result<Vec<Sample>> {
    let is_timed = |trial: &Trial| trial.measurement.best_seconds().is_some() && wanted(trial);
    // A pipeline with no timed trial may be a damaged one, whose trials were dropped.
    let groups = history.groups().filter(|(_, _, trials)| trials.iter().any(is_timed));
    let groups = groups.collect::<Vec<_>>().into_par_iter().map(|(machine, workload, trials)| {
        let samples = workload.pipeline().and_then(|pipeline| {
            trials
                .iter()
                .filter(|trial| wanted(trial))
                .filter_map(|trial| sample(machine, workload, &pipeline, trial).transpose())
                .collect()
        });
        samples.with_context(|| format!("cannot use the trials of `{}`", workload.name))
    });
    Ok(groups.collect::<Result<Vec<Vec<Sample>>>>()?.into_iter().flatten().collect())
}

/// None if the trial was not timed. `pipeline` is the workload's.
pub(crate) fn sample(
    machine: &Machine,
    workload: &Workload,
    pipeline: &Pipeline,
    trial: &Trial,
) -> Result<Option<Sample>> {
    let Some(seconds) = trial.measurement.best_seconds() else { return Ok(None) };
    Ok(Some(Sample {
        pipeline: pipeline.clone(),
        sizes: workload.sizes.clone(),
        target: machine.target.clone(),
        machine: machine.id.clone(),
        schedule: parse_schedule(&trial.schedule, pipeline)?,
        seconds,
        nest_seconds: trial.measurement.timings.nest_seconds.clone(),
        group: format!("{} ({} on {}, revision {})", workload.name, workload.id, machine.id, trial.revision),
        example: Default::default(),
    }))
}
