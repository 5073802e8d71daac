//! `loopwright run`.

use anyhow::{Result, ensure};
use clap::Args;
use indexmap::IndexMap;
use itertools::Itertools;
use serde_json::json;

use super::bindings::PipelineFlags;
use super::flags::{CompileFlags, ReportFlags, ScheduleFlags};
use crate::names::Role;

/// Compute a pipeline's outputs
#[derive(Args, Debug)]
#[command(after_help = super::EXAMPLE)]
pub struct Run {
    #[command(flatten)]
    pipeline: PipelineFlags,

    #[command(flatten)]
    schedule: ScheduleFlags,

    /// Use the reference evaluator, which is slow and needs no schedule
    #[arg(long)]
    interpret: bool,

    #[command(flatten)]
    compile: CompileFlags,

    #[command(flatten)]
    report: ReportFlags,
}

impl Run {
    pub fn execute(self) -> Result<()> {
        let (pipeline, bindings, mut sources) = self.pipeline.load(self.schedule.ledger(&self.compile))?;
        bindings.require_inputs()?;
        let files = self.pipeline.output_files(&pipeline, &bindings.sizes()?, &mut sources)?;
        ensure!(
            !files.is_empty(),
            "no output would be written\n  help: add {}",
            Role::Output
                .names(&pipeline.inner)
                .iter()
                .map(|name| format!("`--output {name}=FILE`"))
                .join(" or ")
        );
        let outputs = if self.interpret {
            pipeline.interpret(&bindings)?
        } else {
            let compiler = self.compile.compiler();
            compiler.target.check_runnable()?;
            let schedule = self.schedule.schedule(&pipeline, &bindings, &self.compile)?;
            compiler.compile(&pipeline, &schedule)?.run(&bindings)?
        };
        files.write(&outputs.0.into_values().map(|buffer| buffer.0).collect_vec())?;
        self.report.print(&json!({ "outputs": files.paths().collect::<IndexMap<_, _>>() }), "")
    }
}
