//! Flags that several commands share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::{PathBufValueParser, PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueEnum, value_parser};
use loopwright_core::space::MOVES;
use loopwright_cost_model::Model;
use serde::Serialize;

use crate::api::kept::Kept;
use crate::files::{Content, Ledger};
use crate::{Autoscheduler, Bindings, Compiler, Pipeline, Schedule, SpaceConfig, Target};

/// The machine that code is for.
#[derive(Args, Debug)]
pub struct TargetFlags {
    /// One of host, sse2, avx2, avx512 and aarch64, or a file that `probe` wrote
    #[arg(long, default_value = "host", help_heading = "Target")]
    #[arg(value_parser = PathBufValueParser::new().try_map(NamedTarget::new))]
    target: NamedTarget,

    /// Threads to schedule for and to run on [default: the cores that this process may use]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024), help_heading = "Target")]
    threads: Option<u16>,
}

#[derive(Clone, Debug)]
struct NamedTarget {
    target: Target,
    file: Option<PathBuf>,
}

impl NamedTarget {
    fn new(name: PathBuf) -> crate::Result<NamedTarget> {
        Ok(NamedTarget {
            target: Target::named(&name)?,
            file: Target::built_in(&name).is_none().then_some(name),
        })
    }
}

impl TargetFlags {
    pub fn target(&self) -> Target {
        self.threads.map(usize::from).into_iter().fold(self.target.target.clone(), Target::with_threads)
    }
}

/// How code is compiled.
#[derive(Args, Debug)]
pub struct CompileFlags {
    #[command(flatten)]
    pub target: TargetFlags,

    /// Round every float operation as written, so that results match the interpreter bit for bit
    #[arg(long, help_heading = "Target")]
    strict_float: bool,
}

impl CompileFlags {
    pub fn compiler(&self) -> Compiler {
        Compiler::new(self.target.target()).with_strict_float(self.strict_float)
    }
}

/// The cost model and the source of randomness.
#[derive(Args, Debug)]
pub struct ModelFlags {
    /// The cost model's weights [default: those that `calibrate` kept, or else those built in]
    #[arg(long, value_name = "FILE", help_heading = "Search")]
    pub weights: Option<PathBuf>,

    /// Seeds the search and generated inputs
    #[arg(long, value_name = "N", default_value_t = 0, help_heading = "Search")]
    pub seed: u64,

    /// The compiler to schedule for [default: loopwright, or halide for `emit --as halide-*`]
    #[arg(long, value_enum, help_heading = "Search")]
    pub profile: Option<ProfileName>,

    /// Switch these moves off, as in slide,rfactor
    #[arg(
        long,
        value_name = "MOVE",
        value_delimiter = ',',
        hide_possible_values = true,
        help_heading = "Search"
    )]
    #[arg(value_parser = PossibleValuesParser::new(MOVES.iter().map(|each| each.name)))]
    without: Vec<String>,

    /// Change a limit of the space, as in copies=16
    #[arg(long, value_name = "NAME=N", value_parser = limit, help_heading = "Search")]
    limit: Vec<(String, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum ProfileName {
    Loopwright,
    Halide,
}

fn limit(text: &str) -> Result<(String, u32)> {
    let (name, value) = text.split_once('=').context("give a name and a number, as in copies=16")?;
    SpaceConfig::new().with_limit(name, value.parse()?)?;
    Ok((name.into(), value.parse()?))
}

impl ModelFlags {
    /// A ledger that knows of the weights and of the machine's file.
    pub fn ledger(&self, compile: &CompileFlags) -> Ledger {
        let mut ledger = Ledger::default();
        ledger.reads(Content::Weights, &self.weights);
        ledger.reads("the machine's description", &compile.target.target.file);
        ledger
    }

    pub fn space(&self) -> Result<SpaceConfig> {
        let space = if self.profile == Some(ProfileName::Halide) {
            SpaceConfig::new().for_halide()
        } else {
            SpaceConfig::new()
        };
        let space = self.without.iter().try_fold(space, |space, name| space.without(name))?;
        Ok(self.limit.iter().try_fold(space, |space, (name, value)| space.with_limit(name, *value))?)
    }

    pub fn model(&self, compile: &CompileFlags) -> Result<Model> {
        Ok(self.autoscheduler(compile)?.model().clone())
    }

    pub fn autoscheduler(&self, compile: &CompileFlags) -> Result<Autoscheduler> {
        let autoscheduler = Autoscheduler::new(compile.target.target())
            .with_strict_float(compile.strict_float)
            .with_space(self.space()?)
            .with_seed(self.seed);
        Ok(match &self.weights {
            Some(path) => autoscheduler.with_weights(path)?,
            None => autoscheduler,
        })
    }
}

/// What a search must leave as it is.
#[derive(Args, Debug)]
pub struct KeepFlags {
    /// Keep the directives in this schedule, or in this .lw file's, and decide only the rest
    #[arg(long, value_name = "FILE", help_heading = "Search")]
    keep: Option<PathBuf>,
}

impl KeepFlags {
    pub fn load(&self, pipeline: &Pipeline, ledger: &mut Ledger) -> Result<Kept> {
        let has_pipeline = self.keep.as_deref().is_some_and(Kept::is_in_pipeline);
        ledger.reads(if has_pipeline { "the pipeline".into() } else { Content::Schedule }, &self.keep);
        Kept::load(self.keep.as_deref(), pipeline)
    }
}

/// Where a command's schedule comes from.
#[derive(Args, Debug)]
pub struct ScheduleFlags {
    /// The schedule [default: the pipeline's own, or else the one that a search finds]
    #[arg(long, value_name = "FILE")]
    schedule: Option<PathBuf>,

    #[command(flatten)]
    pub model: ModelFlags,
}

impl ScheduleFlags {
    /// A ledger that knows of the schedule too.
    pub fn ledger(&self, compile: &CompileFlags) -> Ledger {
        let mut ledger = self.model.ledger(compile);
        ledger.reads(Content::Schedule, &self.schedule);
        ledger
    }

    pub fn schedule(
        &self,
        pipeline: &Pipeline,
        bindings: &Bindings,
        compile: &CompileFlags,
    ) -> Result<Schedule> {
        if let Some(path) = &self.schedule {
            return Ok(Schedule::load(path, pipeline)?);
        }
        Ok(match pipeline.schedule()? {
            Some(own) => own,
            None => self.model.autoscheduler(compile)?.schedule(pipeline, bindings)?,
        })
    }
}

/// The form of a command's result.
#[derive(Args, Debug)]
pub struct ReportFlags {
    /// Print the result as one JSON object, and nothing else
    #[arg(long)]
    pub json: bool,
}

impl ReportFlags {
    /// Prints `fields` for programs, or else `text` for people.
    pub fn print(&self, fields: &impl Serialize, text: &str) -> Result<()> {
        if self.json { super::print(&(serde_json::to_string(fields)? + "\n")) } else { super::print(text) }
    }
}

/// Reads `90s`, `2m` or `1h 30m`. A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration> {
    match text.parse() {
        Ok(seconds) => Ok(Duration::try_from_secs_f64(seconds)?),
        Err(_) => Ok(humantime::parse_duration(text)?),
    }
}

/// A time in the unit that suits it.
pub fn show_seconds(seconds: f64) -> String {
    match seconds {
        1.0.. => format!("{seconds:.2} s"),
        1e-3.. => format!("{:.2} ms", seconds * 1e3),
        _ => format!("{:.1} µs", seconds * 1e6),
    }
}
