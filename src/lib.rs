//! Finds fast CPU schedules for image and tensor pipelines, and compiles and runs them.
//!
//! A [`Pipeline`] says what is computed and a [`Schedule`] says how. An [`Autoscheduler`] finds a
//! schedule, a [`Compiler`] turns the two into a [`Kernel`], and [`Bindings`] give that its data.
//!
//! ```
//! use loopwright::{Autoscheduler, Bindings, Buffer, Compiler, Pipeline, Target};
//!
//! let pipeline = Pipeline::parse(
//!     "input signal: f32[x]
//!      param gain: f32 = 1.0
//!      edge = repeat_edge(signal)
//!      output slope(x) like signal = gain * (edge(x + 1) - edge(x))",
//! )?;
//! let mut bindings = Bindings::new(&pipeline);
//! bindings.input("signal", Buffer::new(&[4], &[1.0_f32, 2.0, 4.0, 8.0])?)?.param("gain", 10.0)?;
//!
//! let schedule = Autoscheduler::new(Target::host()).schedule(&pipeline, &bindings)?;
//! let outputs = Compiler::new(Target::host()).compile(&pipeline, &schedule)?.run(&bindings)?;
//!
//! assert_eq!(outputs["slope"].as_slice::<f32>(), Some(&[10.0, 20.0, 40.0, 0.0][..]));
//! assert_eq!(outputs, pipeline.interpret(&bindings)?);
//! # Ok::<(), loopwright::Error>(())
//! ```

mod api;
pub mod build;
mod commands;
pub mod experiment;
mod files;
mod names;
pub mod pass;
mod report;
mod sizes;

pub use api::autoscheduler::Autoscheduler;
pub use api::bindings::Bindings;
pub use api::buffer::{Buffer, Element, Number, Outputs};
pub use api::cache::Cache;
pub use api::call::Call;
pub use api::compiler::{Compiler, Emit, Kernel};
pub use api::error::{Error, Result};
pub use api::pipeline::Pipeline;
pub use api::schedule::Schedule;
pub use api::signature::{Argument, Signature};
pub use api::space::SpaceConfig;
pub use api::target::Target;
pub use api::view::View;
#[doc(hidden)]
pub use commands::command_line;
