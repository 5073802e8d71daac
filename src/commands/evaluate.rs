//! `loopwright evaluate`.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use loopwright_cost_model::{Evaluation, Model, Scores, evaluate};
use serde::Serialize;

use super::flags::ReportFlags;
use super::trials::{TrialFlags, read_samples};

/// Score a cost model on logs of trials
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  loopwright evaluate held-out.jsonl --weights model.safetensors")]
pub struct Evaluate {
    /// Logs from `collect` or `autotune`; those that end in .zst are compressed
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,

    /// The cost model's weights [default: those built in]
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,

    #[command(flatten)]
    trials: TrialFlags,

    #[command(flatten)]
    report: ReportFlags,
}

/// A model's scores on some trials, beside those of others.
#[derive(Serialize)]
pub struct Report {
    #[serde(flatten)]
    model: Scores,
    /// Of the model that training started from.
    #[serde(skip_serializing_if = "Option::is_none")]
    starting: Option<Scores>,
    baseline: Scores,
    trials: usize,
    pipelines: usize,
}

impl Evaluate {
    pub fn execute(self) -> Result<()> {
        let model = self.weights.as_deref().map_or_else(|| Ok(Model::shipped()), Model::load)?;
        let report = Report::new(evaluate(&model, &read_samples(&self.logs, &self.trials)?)?, None);
        self.report.print(&report, &report.table("in the logs"))
    }
}

impl Report {
    pub fn new(evaluation: Evaluation, starting: Option<Scores>) -> Report {
        let Evaluation { samples: trials, groups: pipelines, model, baseline } = evaluation;
        Report { model, starting, baseline, trials, pipelines }
    }

    /// `which` says where the pipelines are from.
    pub fn table(&self, which: &str) -> String {
        let Report { model, starting, baseline, trials, pipelines } = *self;
        let rows = [("model", model)].into_iter().chain(starting.map(|scores| ("at the start", scores)));
        format!(
            "{trials} trials of the {pipelines} pipelines {which}\n{}",
            table(rows.chain([("no learning", baseline)]))
        )
    }
}

pub fn table(rows: impl IntoIterator<Item = (&'static str, Scores)>) -> String {
    let row = |(label, Scores { rank_correlation, top1, top5, log_error })| {
        format!("{label:<12}{rank_correlation:>16.3}{top1:>7.3}{top5:>7.3}{log_error:>11.3}\n")
    };
    format!(
        "{:12}rank correlation  top-1  top-5  log error\n{}",
        "",
        rows.into_iter().map(row).collect::<String>()
    )
}
