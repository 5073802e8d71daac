//! The way in from Halide, and the way back: serialized pipelines are read, and schedules and
//! pipelines are written as C++ or Python.

mod emit;
mod import;
mod names;

pub use emit::{EmitError, Language, calls, emit, remaining_calls};
pub use import::{ImportError, Imported, Outline, import, outline};
