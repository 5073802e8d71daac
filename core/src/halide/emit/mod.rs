//! Writes a schedule, and the pipeline if asked, as source for Halide 21.
//!
//! `steps`, `schedule`, `algorithm` and `expr` say what is written; `syntax` and `file` say how in each
//! language. The source depends on Halide alone.

mod algorithm;
mod calls;
mod expr;
mod file;
mod guards;
mod lookup;
mod loops;
mod schedule;
mod scope;
mod steps;
mod syntax;
#[cfg(test)]
mod tests;

use super::Outline;
use crate::pipeline::Pipeline;
use crate::schedule::{Schedule, ScheduleError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Cpp,
    Python,
}

#[derive(Debug, thiserror::Error)]
pub enum EmitError {
    #[error(transparent)]
    Illegal(#[from] ScheduleError),
    #[error("Halide cannot express {0}")]
    Inexpressible(String),
}

/// A C++ header or a Python module with `apply_schedule(pipeline)`, and with `define_pipeline()`
/// too if `with_algorithm`.
pub fn emit(
    pipeline: &Pipeline,
    schedule: &Schedule,
    language: Language,
    with_algorithm: bool,
) -> Result<String, EmitError> {
    let plan = schedule.apply(pipeline)?;
    let (pipeline, schedule) = &schedule.spelled_out(pipeline)?;
    let mut steps = steps::Steps::of(pipeline, schedule, &plan)?;
    if !with_algorithm {
        steps.bound_outputs();
    }
    let algorithm = with_algorithm.then(|| algorithm::write(pipeline, language));
    Ok(file::assemble(language, algorithm, schedule::write(pipeline, &steps, language)))
}

/// The `calls` that apply `schedule`, and their `source` as the body of a C++ function.
pub fn calls(pipeline: &Pipeline, schedule: &Schedule) -> Result<serde_json::Value, EmitError> {
    as_data(pipeline, &steps::Steps::of(pipeline, schedule, &schedule.apply(pipeline)?)?)
}

/// The same, less those that Halide has applied already. `schedule` starts with what `outline` keeps.
pub fn remaining_calls(outline: &Outline, schedule: &Schedule) -> Result<serde_json::Value, EmitError> {
    let Outline { pipeline, applied, loop_names, .. } = outline;
    let plan = schedule.apply(pipeline)?;
    as_data(pipeline, &steps::Steps::after(*applied, loop_names, pipeline, schedule, &plan)?)
}

fn as_data(pipeline: &Pipeline, steps: &steps::Steps) -> Result<serde_json::Value, EmitError> {
    let source = file::cpp_body(&schedule::write(pipeline, steps, Language::Cpp));
    Ok(serde_json::json!({ "calls": calls::write(steps)?, "source": source }))
}
