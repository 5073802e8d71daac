//! `loopwright report`.

use std::path::PathBuf;
use std::slice;

use anyhow::{Result, ensure};
use clap::Args;
use serde_json::json;

use super::flags::ReportFlags;
use super::trials::{ledger_of, read_logs};
use crate::report::{self, Run};

/// Plot and compare logs of trials, in one web page
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  loopwright report beam.jsonl random.jsonl -o report.html")]
pub struct Report {
    /// Logs from `autotune` or `collect`; those that end in .zst are compressed
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,

    /// Write the page here
    #[arg(short = 'o', value_name = "FILE")]
    destination: PathBuf,

    #[command(flatten)]
    report: ReportFlags,
}

impl Report {
    pub fn execute(self) -> Result<()> {
        let destination = ledger_of(&self.logs).destination("the report", &self.destination)?;
        let run = |path: &PathBuf| {
            Ok(Run { name: path.display().to_string(), history: read_logs(slice::from_ref(path))? })
        };
        let runs: Vec<Run> = self.logs.iter().map(run).collect::<Result<_>>()?;
        let trials: usize = runs.iter().map(|run| run.trials().count()).sum();
        ensure!(trials > 0, "the logs have no trials\n  help: `loopwright autotune --log` makes some");
        destination.write(report::page(&runs)?)?;
        self.report.print(
            &json!({ "trials": trials }),
            &format!("{trials} trials are in {}\n", self.destination.display()),
        )
    }
}
