//! `loopwright run`.

use anyhow::{Result, ensure};
use clap::Args;
use itertools::Itertools;

use super::bindings::PipelineFlags;
use crate::names::Role;

/// Compute a pipeline's outputs
#[derive(Args, Debug)]
#[command(after_help = super::EXAMPLE)]
pub struct Run {
    #[command(flatten)]
    pipeline: PipelineFlags,

    /// Use the reference evaluator, which is slow and needs no schedule
    #[arg(long, required = true)]
    interpret: bool,
}

impl Run {
    pub fn execute(self) -> Result<()> {
        let (pipeline, bindings) = self.pipeline.load()?;
        bindings.require_inputs()?;
        let files = self.pipeline.output_files(&pipeline, &bindings.sizes()?)?;
        ensure!(
            !files.is_empty(),
            "no output would be written\n  help: add {}",
            Role::Output
                .names(&pipeline.inner)
                .iter()
                .map(|name| format!("`--output {name}=FILE`"))
                .join(" or ")
        );
        let outputs = pipeline.interpret(&bindings)?;
        files.write(&outputs.0.into_values().map(|buffer| buffer.0).collect_vec())?;
        for (name, path) in files.paths() {
            super::print(&format!("{name}: {}\n", path.display()))?;
        }
        Ok(())
    }
}
