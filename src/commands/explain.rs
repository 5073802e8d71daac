//! `loopwright explain`.

use anyhow::Result;
use clap::Args;

use super::bindings::PipelineFlags;
use super::flags::{CompileFlags, ReportFlags, ScheduleFlags};
use crate::experiment::Explanation;

/// Show a schedule's loops, what each stage costs, and where the time goes
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  loopwright explain unsharp.lw --schedule unsharp.schedule")]
pub struct Explain {
    #[command(flatten)]
    pipeline: PipelineFlags,

    /// Set what the cost model foresees of each stage beside what its lowered code does
    #[arg(long)]
    counts: bool,

    #[command(flatten)]
    schedule: ScheduleFlags,

    #[command(flatten)]
    compile: CompileFlags,

    #[command(flatten)]
    report: ReportFlags,
}

impl Explain {
    pub fn execute(self) -> Result<()> {
        let (pipeline, bindings, _) = self.pipeline.load(self.schedule.ledger(&self.compile))?;
        let schedule = self.schedule.schedule(&pipeline, &bindings, &self.compile)?;
        let autoscheduler = self.schedule.model.autoscheduler(&self.compile)?;
        let explanation = Explanation::new(&autoscheduler, &bindings, &schedule, self.counts)?;
        self.report.print(&explanation, &explanation.to_string())
    }
}
