//! Finds fast CPU schedules for image and tensor pipelines, and compiles and runs them.

mod api;
pub mod build;
mod commands;
mod files;
mod names;
pub mod pass;
mod sizes;

pub use api::bindings::Bindings;
pub use api::buffer::{Buffer, Element, Outputs};
pub use api::compiler::{Compiler, Emit, Kernel};
pub use api::error::{Error, Result};
pub use api::pipeline::Pipeline;
pub use api::schedule::Schedule;
pub use api::target::Target;
#[doc(hidden)]
pub use commands::command_line;
