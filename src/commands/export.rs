//! `loopwright export`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use indexmap::IndexSet;
use itertools::Itertools;
use loopwright_core::ir::{Buffer, Element};
use loopwright_cost_model::{FEATURES, StageFacts, TERMS};
use rayon::prelude::*;
use serde_json::json;

use super::flags::ReportFlags;
use super::trials::{TrialFlags, ledger_of, read_samples};
use crate::files::{self, npy};

const FILES: [&str; 6] = ["features.npy", "terms.npy", "trial.npy", "seconds.npy", "group.npy", "names.json"];

/// Write the features and times of logged trials as arrays, for numpy or PyTorch
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  loopwright export timings.jsonl -o arrays")]
pub struct Export {
    /// Logs from `collect` or `autotune`; those that end in .zst are compressed
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,

    /// The folder for the arrays
    #[arg(short = 'o', value_name = "DIR")]
    folder: PathBuf,

    #[command(flatten)]
    trials: TrialFlags,

    #[command(flatten)]
    report: ReportFlags,
}

impl Export {
    pub fn execute(self) -> Result<()> {
        let destinations = ledger_of(&self.logs).in_folder(&self.folder, FILES)?;
        let samples = read_samples(&self.logs, &self.trials)?;
        ensure!(!samples.is_empty(), "the logs have no timed schedules");
        let nests = samples.par_iter().map(|sample| Ok(StageFacts::of_nest(&sample.nest()?)));
        let nests: Vec<Vec<StageFacts>> = nests.collect::<Result<_>>()?;
        let (stages, mut groups) = (nests.iter().flatten().collect_vec(), IndexSet::new());

        let features =
            stages.iter().flat_map(|stage| FEATURES.iter().map(|feature| (feature.value)(stage) as f32));
        let terms = stages.iter().flat_map(|stage| stage.term_seconds().map(|seconds| seconds as f32));
        let trial = nests.iter().zip(0_i64..).flat_map(|(stages, trial)| vec![trial; stages.len()]);
        let contents = [
            array(&[FEATURES.len(), stages.len()], features)?,
            array(&[TERMS.len(), stages.len()], terms)?,
            array(&[stages.len()], trial)?,
            array(&[samples.len()], samples.iter().map(|sample| sample.seconds))?,
            array(&[samples.len()], samples.iter().map(|sample| groups.insert_full(&sample.group).0 as i64))?,
            serde_json::to_vec_pretty(&json!({
                "version": 1,
                "features": FEATURES.iter().map(|feature| feature.name).collect_vec(),
                "terms": TERMS.iter().map(|term| term.name).collect_vec(),
                "groups": groups,
                "schedules": samples.iter().map(|sample| sample.schedule.to_string()).collect_vec(),
            }))?,
        ];
        files::write_all(&destinations.iter().zip(contents).collect_vec())?;
        let (stages, trials, pipelines) = (stages.len(), samples.len(), groups.len());
        let text = format!("{stages} stages of {trials} trials of {pipelines} pipelines\n");
        self.report.print(&json!({ "stages": stages, "trials": trials, "pipelines": pipelines }), &text)
    }
}

/// `extents` are innermost first.
fn array<T: Element>(extents: &[usize], values: impl Iterator<Item = T>) -> Result<Vec<u8>> {
    let extents: Vec<i32> = extents.iter().map(|&extent| extent.try_into()).try_collect()?;
    npy::encode(&Buffer::from_slice(&extents, &values.collect_vec())?)
}
