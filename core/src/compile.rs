//! The whole way from a pipeline and a schedule to machine code.

use crate::codegen::{self, CodegenError};
use crate::lower::{LowerError, lower};
use crate::options::Options;
use crate::pipeline::Pipeline;
use crate::runtime::Kernel;
use crate::schedule::{Schedule, ScheduleError};

#[derive(Debug, thiserror::Error)]
pub enum CompileError {
    #[error(transparent)]
    Schedule(#[from] ScheduleError),
    #[error(transparent)]
    Lower(#[from] LowerError),
    #[error(transparent)]
    Codegen(#[from] CodegenError),
}

pub fn compile(pipeline: &Pipeline, schedule: &Schedule, options: &Options) -> Result<Kernel, CompileError> {
    Ok(codegen::jit(&lower(&schedule.apply_under(pipeline, options.strict_float)?, options)?, options)?)
}
