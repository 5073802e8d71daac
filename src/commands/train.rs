//! `loopwright train`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::{Args, value_parser};
use loopwright_autoscheduler::measure::Turn;
use loopwright_cost_model::{Model, Training, evaluate, train};
use serde::Serialize;

use super::evaluate;
use super::flags::ReportFlags;
use super::trials::{TrialFlags, ledger_of, read_samples};
use crate::files::Content;

/// Fit the cost model to logs of trials
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  loopwright train timings.jsonl -o model.safetensors")]
pub struct Train {
    /// Logs from `collect` or `autotune`; those that end in .zst are compressed
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,

    /// Write the weights here
    #[arg(short = 'o', value_name = "FILE")]
    destination: PathBuf,

    /// Fine-tune these weights [default: start from the probes' prices]
    #[arg(long, value_name = "FILE")]
    weights: Option<PathBuf>,

    /// The most steps of the optimizer
    #[arg(long, value_name = "N", default_value_t = 15_000, value_parser = value_parser!(u32).range(1..))]
    steps: u32,

    /// Seeds the order of the trials, and the choice of pipelines to hold out
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,

    #[command(flatten)]
    trials: TrialFlags,

    #[command(flatten)]
    report: ReportFlags,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    all: evaluate::Report,
    steps: usize,
    held_out: Option<evaluate::Report>,
}

impl Train {
    pub fn execute(self) -> Result<()> {
        let mut ledger = ledger_of(&self.logs);
        ledger.reads(Content::Weights, &self.weights);
        let destination = ledger.destination(Content::Weights, &self.destination)?;
        let start = self.weights.as_deref().map_or_else(|| Ok(Model::untrained()), Model::load)?;
        let trainer = std::env::current_exe()?.with_file_name("loopwright-train");
        ensure!(
            trainer.exists(),
            "`train` needs `{}`, which is missing\n  \
             help: in a checkout, run `scripts/run train` once; with cargo, install `loopwright-train` too",
            trainer.display()
        );
        let samples = read_samples(&self.logs, &self.trials)?;
        let _turn = Turn::to_compute()?;
        let Training { model, steps, held_out } =
            train(&trainer, &start, &samples, self.steps as usize, self.seed)?;
        destination.write(model.to_bytes()?)?;
        if steps == 0 {
            super::warn(
                "training made the held-out pipelines no better, so these are the weights that it started with\n  \
                 help: collect trials of more pipelines",
            );
        }

        let all = evaluate::Report::new(evaluate(&model, &samples)?, None);
        let held_out =
            held_out.map(|[starting, trained]| evaluate::Report::new(trained, Some(starting.model)));
        let unseen = match &held_out {
            Some(report) => report.table("that were held out"),
            None => "There were too few pipelines to hold any out, so these scores are of what it was trained on.\n".into(),
        };
        let text = format!("{}\n{unseen}", all.table("in the logs"));
        self.report.print(&Report { all, steps, held_out }, &text)
    }
}
