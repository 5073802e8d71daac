//! `loopwright emit`.

use std::path::PathBuf;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{Args, ValueEnum};
use serde_json::json;

use super::bindings::PipelineFlags;
use super::flags::{CompileFlags, ProfileName, ReportFlags, ScheduleFlags};
use crate::files::Content;
use crate::{Bindings, Emit, Pipeline};

/// Write a pipeline, its schedule or its code as text
#[derive(Args, Debug)]
#[command(
    after_help = "Example:\n  loopwright emit blur.hlpipe --schedule blur.schedule --as halide-py -o blur_schedule.py"
)]
pub struct Emission {
    #[command(flatten)]
    pipeline: PipelineFlags,

    /// What to write
    #[arg(long = "as", value_enum)]
    kind: Kind,

    /// With halide-cpp or halide-py: add the pipeline itself
    #[arg(long)]
    algorithm: bool,

    /// With loops: show them as this lowering pass leaves them
    #[arg(long, value_name = "PASS")]
    after: Option<String>,

    /// Write the text here, not to standard output
    #[arg(short = 'o', value_name = "FILE")]
    destination: Option<PathBuf>,

    #[command(flatten)]
    schedule: ScheduleFlags,

    #[command(flatten)]
    compile: CompileFlags,

    #[command(flatten)]
    report: ReportFlags,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum Kind {
    /// The schedule
    Schedule,
    /// The schedule's directives as data
    Json,
    /// A C++ header that applies the schedule in Halide
    HalideCpp,
    /// A Python module that applies the schedule in Halide
    HalidePy,
    /// The lowered loop nest
    Loops,
    /// Optimized LLVM IR
    Llvm,
    /// Assembly
    Asm,
    /// The pipeline alone
    Lw,
}

impl Emission {
    pub fn execute(mut self) -> Result<()> {
        self.check_usage()?;
        if matches!(self.kind, Kind::HalideCpp | Kind::HalidePy) {
            self.schedule.model.profile.get_or_insert(ProfileName::Halide);
        }
        let (pipeline, bindings, mut sources) = self.pipeline.load(self.schedule.ledger(&self.compile))?;
        let content = if self.kind == Kind::Schedule { Content::Schedule } else { "the text".into() };
        let destination = sources.ledger.optional(content, self.destination.as_deref())?;
        let text = self.text(&pipeline, &bindings)?;
        if let Some(destination) = &destination {
            destination.write(text.as_str())?;
        }
        self.report.print(&json!({ "text": text }), if destination.is_some() { "" } else { &text })
    }

    fn check_usage(&self) -> Result<(), clap::Error> {
        let conflict = |message| Err(clap::Error::raw(ErrorKind::ArgumentConflict, message));
        if self.algorithm && !matches!(self.kind, Kind::HalideCpp | Kind::HalidePy) {
            return conflict("`--algorithm` needs `--as halide-cpp` or `--as halide-py`\n");
        }
        if self.after.is_some() && self.kind != Kind::Loops {
            return conflict("`--after` needs `--as loops`\n");
        }
        Ok(())
    }

    fn text(&self, pipeline: &Pipeline, bindings: &Bindings) -> Result<String> {
        let compiler = self.compile.compiler();
        let schedule = || self.schedule.schedule(pipeline, bindings, &self.compile);
        let kind = match self.kind {
            Kind::Lw => return Ok(pipeline.to_string()),
            Kind::Schedule => return Ok(schedule()?.to_string()),
            Kind::Json => Emit::Json,
            Kind::HalideCpp if self.algorithm => Emit::HalideCppWithAlgorithm,
            Kind::HalideCpp => Emit::HalideCpp,
            Kind::HalidePy if self.algorithm => Emit::HalidePyWithAlgorithm,
            Kind::HalidePy => Emit::HalidePy,
            Kind::Loops => self.after.as_deref().map_or(Emit::Loops, Emit::LoopsAfter),
            Kind::Llvm => Emit::Llvm,
            Kind::Asm => Emit::Asm,
        };
        Ok(compiler.emit(pipeline, &schedule()?, kind)?)
    }
}
