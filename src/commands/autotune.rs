//! `loopwright autotune`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum};
use itertools::Itertools;
use loopwright_autoscheduler::data::output_buffers;
use loopwright_autoscheduler::lab::Counts;
use loopwright_autoscheduler::problem::Problem;
use loopwright_autoscheduler::tune::{Method, Roles, Tuned, tune};
use serde::Serialize;

use super::bindings::PipelineFlags;
use super::flags::{CompileFlags, KeepFlags, ModelFlags, ReportFlags, duration, show_seconds};
use super::trials::{
    open_lab, pipeline_name, progress_bar, warn_if_interrupted, warn_of_failures, warn_of_skipped,
};
use crate::Schedule;
use crate::files::{self, Content};

/// Find a schedule by measuring, and teach the cost model on the way
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  loopwright autotune unsharp.lw --input photo=coffee.png --budget 30s \
                        --log tuning.jsonl -o unsharp.schedule")]
pub struct Autotune {
    #[command(flatten)]
    pipeline: PipelineFlags,

    /// How long to tune, as in 30s or 2h
    #[arg(long, value_name = "TIME", value_parser = duration, default_value = "30s")]
    budget: Duration,

    /// Append every trial to this log, and go on from those that it holds
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,

    /// Write the schedule here, not to standard output
    #[arg(short = 'o', value_name = "FILE")]
    destination: Option<PathBuf>,

    /// Write the retrained cost model here
    #[arg(long, value_name = "FILE")]
    save_weights: Option<PathBuf>,

    /// What chooses the trials
    #[arg(long, value_enum, default_value = "beam", help_heading = "Search")]
    strategy: StrategyName,

    #[command(flatten)]
    keep: KeepFlags,

    #[command(flatten)]
    model: ModelFlags,

    #[command(flatten)]
    compile: CompileFlags,

    #[command(flatten)]
    report: ReportFlags,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum StrategyName {
    /// Beam searches, and children of the fastest trials
    Beam,
    /// A baseline: the model's best move at each step, under noise
    Greedy,
    /// A baseline: random legal moves
    Random,
}

impl StrategyName {
    fn method(self) -> Method {
        match self {
            StrategyName::Beam => Method::Beam,
            StrategyName::Greedy => Method::Greedy,
            StrategyName::Random => Method::Random,
        }
    }
}

#[derive(Serialize)]
struct Report<'a> {
    seconds: f64,
    first_seconds: Option<f64>,
    plain_seconds: Option<f64>,
    #[serde(flatten)]
    counts: Counts,
    starting_error: Option<f64>,
    retrained_error: Option<f64>,
    schedule: &'a str,
}

impl Autotune {
    pub fn execute(self) -> Result<()> {
        let (pipeline, bindings, mut sources) = self.pipeline.load(self.model.ledger(&self.compile))?;
        let (sizes, kept) = (bindings.sizes()?, self.keep.load(&pipeline, &mut sources.ledger)?);
        if let Some(log) = &self.log {
            sources.ledger.claim("the log", log)?;
        }
        let outputs = self.pipeline.output_files(&pipeline, &sizes, &mut sources)?;
        let schedule_file = sources.ledger.optional(Content::Schedule, self.destination.as_deref())?;
        let weights_file = sources.ledger.optional(Content::Weights, self.save_weights.as_deref())?;
        let compiler = self.compile.compiler();
        compiler.target.check_runnable()?;
        let starting = self.model.model(&self.compile)?;
        let arguments = bindings.arguments(&sizes, self.model.seed)?;
        let mut lab = open_lab(self.log.as_deref())?;

        let name = pipeline_name(&self.pipeline.file);
        let problem = Problem::new(
            &name,
            &pipeline.inner,
            &sizes,
            compiler.search_options(),
            &self.model.space()?.0,
            kept.schedule(),
        );
        let problem = problem.map_err(|error| kept.blame(error))?;
        let job = problem.job(Some(arguments.inputs.clone()), self.model.seed);
        let progress = progress_bar(self.budget.as_millis() as u64);
        let (mut strategy, mut model) = (self.strategy.method().strategy(&job, &lab), starting.clone());
        let roles = Roles { strategy: &mut *strategy, model: &mut model, starting: &starting };
        let tuned = tune(&problem, &job, roles, &mut lab, self.budget, |counts, best| {
            progress.set_position(progress.elapsed().as_millis() as u64);
            progress.set_message(format!("{} trials, best {}", counts.trials, show(best)));
        });
        drop(progress);
        let tuned = tuned.map_err(|error| kept.blame(error))?;
        warn_of_skipped(&lab.log.take_warnings());
        warn_if_interrupted();
        warn_of_failures(tuned.counts, lab.trials(&job));
        if !tuned.is_confirmed {
            super::warn(
                "the interpreter ran out of time, so outputs were checked only against the plain schedule's",
            );
        }

        let text = tuned.schedule.to_string();
        let mut contents = Vec::new();
        if !outputs.is_empty() {
            let mut buffers = output_buffers(&problem.pipeline, &problem.sizes)?;
            compiler
                .compile(&pipeline, &Schedule(tuned.schedule.clone()))?
                .inner
                .run(&arguments, &mut buffers)?;
            contents = outputs.encode(&buffers)?;
        }
        contents.extend(schedule_file.iter().map(|file| (file, text.clone().into())));
        if let Some(file) = &weights_file {
            contents.push((file, model.to_bytes()?));
        }
        files::write_all(&contents)?;
        self.print(&tuned, &text)
    }

    fn print(&self, tuned: &Tuned, schedule: &str) -> Result<()> {
        let report = Report {
            seconds: tuned.seconds,
            first_seconds: tuned.first_seconds,
            plain_seconds: tuned.plain_seconds,
            counts: tuned.counts,
            starting_error: tuned.error.map(|error| error.starting),
            retrained_error: tuned.error.map(|error| error.retrained),
            schedule,
        };
        let lines = summary(tuned);
        let text = match self.destination {
            Some(_) => lines.iter().map(|line| format!("{line}\n")).join(""),
            // As comments, so that the whole is still a schedule.
            None => lines.iter().map(|line| format!("# {line}\n")).join("") + schedule,
        };
        self.report.print(&report, &text)
    }
}

fn summary(tuned: &Tuned) -> Vec<String> {
    let Counts { trials, timeouts, failures } = tuned.counts;
    let earlier = match tuned.earlier_trials {
        0 => String::new(),
        earlier => format!(", after {earlier} in the log"),
    };
    let speedup =
        tuned.plain_seconds.map(|plain| format!(", {:.1} times as fast as plain", plain / tuned.seconds));
    let mut lines = vec![
        format!("trials       {trials} ({timeouts} timed out, {failures} failed){earlier}"),
        format!("plain        {}", show(tuned.plain_seconds)),
        format!("first guess  {}", show(tuned.first_seconds)),
        format!("winner       {}{}", show_seconds(tuned.seconds), speedup.unwrap_or_default()),
    ];
    lines.extend(tuned.error.map(|error| {
        format!(
            "model error  {:.0}% at the start, {:.0}% retrained, on {} trials that it had not yet seen",
            100.0 * error.starting,
            100.0 * error.retrained,
            error.trials
        )
    }));
    lines
}

fn show(seconds: Option<f64>) -> String {
    seconds.map_or("not timed".into(), show_seconds)
}
