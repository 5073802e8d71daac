//! From a pipeline and a schedule to machine code, or to text.

use crate::{Error, Pipeline, Result, Schedule, Target};
use loopwright_core::halide::{self, Language};

/// A target, a rule for floats and a list of lowering passes.
pub struct Compiler {
    pub target: Target,
    pub strict_float: bool,
}

/// A kind of text that [`Compiler::emit`] writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Emit {
    /// The schedule's directives as data.
    Json,
    /// A C++ header that applies the schedule in Halide.
    HalideCpp,
    /// The same, with the pipeline too.
    HalideCppWithAlgorithm,
    /// A Python module that applies the schedule in Halide.
    HalidePy,
    /// The same, with the pipeline too.
    HalidePyWithAlgorithm,
}

impl Compiler {
    /// With the built-in passes, and floats that may be fused and reassociated.
    pub fn new(target: Target) -> Compiler {
        Compiler { target, strict_float: false }
    }

    /// Sets whether every float operation rounds as written, so that results match the interpreter bit for bit.
    #[must_use]
    pub fn with_strict_float(self, strict_float: bool) -> Compiler {
        Compiler { strict_float, ..self }
    }

    /// Writes the schedule or the code as text, for any target.
    pub fn emit(&self, pipeline: &Pipeline, schedule: &Schedule, kind: Emit) -> Result<String> {
        self.text(pipeline, schedule, kind).map_err(Error)
    }

    fn text(&self, pipeline: &Pipeline, schedule: &Schedule, kind: Emit) -> anyhow::Result<String> {
        let halide = |language, algorithm| halide::emit(&pipeline.inner, &schedule.0, language, algorithm);
        Ok(match kind {
            Emit::Json => format!("{:#}\n", schedule.0.to_json()),
            Emit::HalideCpp => halide(Language::Cpp, false)?,
            Emit::HalideCppWithAlgorithm => halide(Language::Cpp, true)?,
            Emit::HalidePy => halide(Language::Python, false)?,
            Emit::HalidePyWithAlgorithm => halide(Language::Python, true)?,
        })
    }
}
