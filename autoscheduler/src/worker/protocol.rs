//! What the parent and the worker say to each other, as lines of JSON. Both are one executable, so
//! this needs no version.

use std::io::{self, Write};
use std::time::Duration;

use loopwright_core::ir::{Range, Type};
use serde::{Deserialize, Serialize};

use crate::log::{Machine, Outcome, Workload};
use crate::measure::{Effort, Timings};

/// Schedules are given by their text.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Request {
    /// Replaces the pipeline and computes the outputs to expect. Answered by `Loaded`.
    Load(Box<Load>),
    /// Drops all other kernels, and compiles those of `schedules` that are missing, starting none
    /// after `within`. Answered by `Compiling` and `Compiled` for each, and then by `Idle`.
    Compile { schedules: Vec<String>, within: Duration },
    /// Runs a kernel once and checks its outputs. Answered by `Ran`.
    Check { schedule: String },
    /// Answered by `Ran`.
    Time { schedule: String, effort: Effort },
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Load {
    pub machine: Machine,
    pub workload: Workload,
    pub seed: u64,
    /// The inputs whose bytes follow this line. With none, they are random.
    pub inputs: Option<Vec<(Type, Vec<Range>)>>,
    /// The time that the interpreter may take to vouch for the plain schedule, if it has yet to.
    pub interpret_within: Option<Duration>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Reply {
    Loaded(Baseline),
    Compiling(usize),
    Compiled(usize, Result<f64, Fault>),
    Idle,
    Ran(Timings),
    Failed(Fault),
}

/// What is known of the plain schedule.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Baseline {
    pub compile_seconds: f64,
    /// Of the first run.
    pub seconds: f64,
    /// Whether the interpreter had the time to check any of its output.
    pub is_confirmed: bool,
}

/// Why a trial has no timings.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Fault {
    pub outcome: Outcome,
    pub message: String,
}

impl Fault {
    pub fn new(outcome: Outcome, message: impl ToString) -> Fault {
        Fault { outcome, message: message.to_string() }
    }

    pub fn error(message: impl std::fmt::Display) -> Fault {
        Fault::new(Outcome::Error, format!("{message:#}"))
    }
}

pub(super) fn send(mut pipe: impl Write, message: &impl Serialize) -> io::Result<()> {
    pipe.write_all((serde_json::to_string(message)? + "\n").as_bytes())?;
    pipe.flush()
}
