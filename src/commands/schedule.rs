//! `loopwright schedule`.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;
use clap::{Args, value_parser};
use serde_json::json;

use super::bindings::PipelineFlags;
use super::flags::{CompileFlags, KeepFlags, ModelFlags, ReportFlags, duration, show_seconds};
use crate::files::Content;

/// Find a schedule with the cost model alone, running nothing
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  loopwright schedule unsharp.lw --size 2560x1536x3 -o unsharp.schedule")]
pub struct Search {
    #[command(flatten)]
    pipeline: PipelineFlags,

    /// Write the schedule here, not to standard output
    #[arg(short = 'o', value_name = "FILE")]
    destination: Option<PathBuf>,

    #[command(flatten)]
    keep: KeepFlags,

    #[command(flatten)]
    model: ModelFlags,

    /// How many partial schedules survive each step
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..), help_heading = "Search")]
    beam: Option<u16>,

    /// Hurry once this long has passed, as in 500ms or 10s
    #[arg(long, value_name = "TIME", value_parser = duration, help_heading = "Search")]
    time_limit: Option<Duration>,

    /// Use the probes' prices alone, for the ablation in `scripts/compare`
    #[arg(long, hide = true, conflicts_with = "weights")]
    untrained: bool,

    #[command(flatten)]
    compile: CompileFlags,

    #[command(flatten)]
    report: ReportFlags,
}

impl Search {
    pub fn execute(self) -> Result<()> {
        let (pipeline, bindings, mut sources) = self.pipeline.load(self.model.ledger(&self.compile))?;
        let kept = self.keep.load(&pipeline, &mut sources.ledger)?;
        let destination = sources.ledger.optional(Content::Schedule, self.destination.as_deref())?;

        let start = Instant::now();
        let mut autoscheduler = self.model.autoscheduler(&self.compile)?;
        if let Some(beam) = self.beam {
            autoscheduler = autoscheduler.with_beam(beam.into());
        }
        if let Some(limit) = self.time_limit {
            autoscheduler = autoscheduler.with_time_limit(limit);
        }
        if self.untrained {
            autoscheduler = autoscheduler.untrained();
        }
        let best = autoscheduler.best(&bindings, &kept)?;
        let search_seconds = start.elapsed().as_secs_f64();

        let mut text = best.schedule.to_string();
        let fields = json!({
            "search_seconds": search_seconds,
            "predicted_seconds": best.predicted_seconds,
            "schedule": text,
        });
        if let Some(destination) = destination {
            destination.write(text)?;
            let (search, predicted) = (show_seconds(search_seconds), show_seconds(best.predicted_seconds));
            text = format!("searched for {search}; predicted {predicted} per run\n");
        }
        self.report.print(&fields, &text)
    }
}
