//! The lines of a log. Their fields are a stored format, which `docs/tuning.md` describes.

use anyhow::{Result, anyhow};
use loopwright_core::lang;
use loopwright_core::pipeline::{Pipeline, Sizes};
use loopwright_core::schedule::Schedule;
use loopwright_core::target::Target;
use serde::{Deserialize, Serialize};

use crate::measure::Timings;

pub const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Record {
    Machine(Machine),
    Pipeline(Workload),
    Trial(Trial),
    /// A kind that was added after this release.
    #[serde(other)]
    Unknown,
}

/// What code was made for and ran on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub id: String,
    /// The processor that ran the code, which may be newer than the target's.
    pub host: String,
    /// Loopwright's version.
    pub compiler: String,
    pub strict_float: bool,
    #[serde(flatten)]
    pub target: Target,
}

impl Machine {
    /// This machine, running code for `target`.
    pub fn new(target: &Target, strict_float: bool) -> Machine {
        Machine::with_processor(Target::host().cpu, target, strict_float)
    }

    pub fn with_processor(host: String, target: &Target, strict_float: bool) -> Machine {
        let compiler = env!("CARGO_PKG_VERSION").to_owned();
        let id = content_id(&(&host, &compiler, strict_float, target.unprobed()));
        Machine { id, host, compiler, strict_float, target: target.clone() }
    }
}

/// A pipeline at given sizes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Workload {
    pub id: String,
    /// For people only.
    pub name: String,
    pub source: String,
    #[serde(flatten)]
    pub sizes: Sizes,
}

impl Workload {
    pub fn new(name: &str, pipeline: &Pipeline, sizes: &Sizes) -> Workload {
        let (source, mut sizes) = (lang::print(pipeline), sizes.clone());
        sizes.buffers.sort_by(|a, _, b, _| a.as_str().cmp(b));
        sizes.params.sort_by(|a, _, b, _| a.as_str().cmp(b));
        Workload { id: content_id(&(&source, &sizes)), name: name.to_owned(), source, sizes }
    }

    pub fn pipeline(&self) -> Result<Pipeline> {
        let program =
            lang::parse(&self.source).map_err(|error| anyhow!(error.render(&self.name, &self.source)))?;
        Ok(program.pipeline)
    }
}

/// One attempt to compile, check and time a schedule.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub machine: String,
    pub pipeline: String,
    pub schedule: String,
    /// What proposed the schedule.
    pub origin: String,
    /// Seeded the search, and the inputs that were generated.
    pub seed: u64,
    pub predicted_seconds: Option<f64>,
    /// Of the code generator. The times of different ones are not ranked against each other.
    #[serde(default = "first_revision", skip_serializing_if = "is_first")]
    pub revision: u32,
    /// When the trial ended, in seconds since 1970.
    pub timestamp: f64,
    #[serde(flatten)]
    pub measurement: Measurement,
}

fn first_revision() -> u32 {
    1
}

fn is_first(revision: &u32) -> bool {
    *revision == first_revision()
}

impl Trial {
    /// Whether other code would now be made of its schedule.
    pub fn is_stale(&self) -> bool {
        self.revision != loopwright_core::codegen::REVISION
    }

    pub fn is_legal_for(&self, pipeline: &Pipeline) -> bool {
        parse_schedule(&self.schedule, pipeline).is_ok_and(|schedule| schedule.apply(pipeline).is_ok())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub outcome: Outcome,
    pub compile_seconds: Option<f64>,
    /// Of the runs after the warm-up. Empty unless the outcome is `Ok`.
    #[serde(flatten)]
    pub timings: Timings,
    /// What went wrong.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl Measurement {
    pub fn failed(outcome: Outcome, compile_seconds: Option<f64>, message: String) -> Measurement {
        Measurement { outcome, compile_seconds, timings: Timings::default(), message: Some(message) }
    }

    pub fn best_seconds(&self) -> Option<f64> {
        self.timings.fastest().filter(|&seconds| self.outcome == Outcome::Ok && seconds > 0.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Ok,
    /// Compiling or running took too long.
    Timeout,
    /// The compiler refused the schedule, or the code refused its arguments.
    Error,
    Crash,
    /// The output differs from the plain schedule's.
    Wrong,
}

impl Outcome {
    /// Whether this is a bug in Loopwright, given that the search proposes only legal schedules.
    pub fn is_failure(self) -> bool {
        !matches!(self, Outcome::Ok | Outcome::Timeout)
    }
}

/// Reads the text of a trial's schedule.
pub(crate) fn parse_schedule(text: &str, pipeline: &Pipeline) -> Result<Schedule> {
    Ok(lang::parse_schedule(text, pipeline)
        .map_err(|error| anyhow!(error.render("schedule", text)))?
        .schedule)
}

/// The 64-bit FNV-1a hash of the JSON. Unlike the standard hashers, it is the same in every release.
pub(crate) fn content_id(content: &impl Serialize) -> String {
    let json = serde_json::to_vec(content).expect("records have only strings for keys");
    let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    format!("{:016x}", json.iter().fold(0xcbf2_9ce4_8422_2325, step))
}
