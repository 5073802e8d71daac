//! `loopwright export`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use itertools::Itertools;
use loopwright_core::ir::{Buffer, Element};
use serde_json::json;

use super::flags::ReportFlags;
use super::trials::{TrialFlags, ledger_of, read_samples};
use crate::experiment::{Arrays, Dataset};
use crate::files::{self, npy};

const FILES: [&str; 8] = [
    "features.npy",
    "terms.npy",
    "trial.npy",
    "nest.npy",
    "nest_seconds.npy",
    "seconds.npy",
    "group.npy",
    "names.json",
];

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
        let Dataset { arrays, nest, nest_seconds, seconds, group, groups, schedules } =
            Dataset::of(&samples)?;
        let (stages, trials, pipelines) = (arrays.trial.len(), seconds.len(), groups.len());
        let (features, terms) = (Arrays::feature_names(), Arrays::term_names());
        let contents = [
            array(&[features.len(), stages], &arrays.features)?,
            array(&[terms.len(), stages], &arrays.terms)?,
            array(&[stages], &arrays.trial)?,
            array(&[stages], &nest)?,
            array(&[nest_seconds.len()], &nest_seconds)?,
            array(&[trials], &seconds)?,
            array(&[trials], &group)?,
            serde_json::to_vec_pretty(
                &json!({ "version": 1, "features": features, "terms": terms, "groups": groups, "schedules": schedules }),
            )?,
        ];
        files::write_all(&destinations.iter().zip(contents).collect_vec())?;
        let text = format!("{stages} stages of {trials} trials of {pipelines} pipelines\n");
        self.report.print(&json!({ "stages": stages, "trials": trials, "pipelines": pipelines }), &text)
    }
}

/// `extents` are innermost first.
fn array<T: Element>(extents: &[usize], values: &[T]) -> Result<Vec<u8>> {
    let extents: Vec<i32> = extents.iter().map(|&extent| extent.try_into()).try_collect()?;
    npy::encode(&Buffer::from_slice(&extents, values)?)
}
