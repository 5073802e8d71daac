//! The compiler and the search space. Internal to Loopwright: nothing here is a stable API.

pub mod analysis;
pub mod aot;
pub mod bounds;
pub mod codegen;
pub mod compare;
mod compile;
pub mod count;
pub mod diagnostic;
pub mod halide;
pub mod interpret;
pub mod ir;
pub mod lang;
pub mod lower;
pub mod options;
pub mod pipeline;
pub mod policy;
pub mod runtime;
pub mod schedule;
pub mod simplify;
mod source;
pub mod space;
pub mod target;

pub use compile::{CompileError, compile};
