//! Pipelines and schedules written in Rust, with the rules and the results of their text.
//!
//! ```
//! use loopwright::build::{Builder, Domain, ScheduleBuilder, Tail, Type, Var};
//! use loopwright::{Pipeline, Schedule};
//!
//! let [x, k] = ["x", "k"].map(Var::new);
//! let mut builder = Builder::new();
//! let signal = builder.input("signal", Type::F32, &[x], &[4096]);
//! let mean = builder.define("mean", &[x], Domain::new().over(k, 0..4).sum(signal.at(x + k)) / 4);
//! builder.output(mean, signal.dim(0).extent() - 3, &[]);
//!
//! let text = "input signal: f32[x] estimate [4096]
//!             output mean(x) like [signal.x.extent - 3] = sum(k in 0..4, signal(x + k)) / 4";
//! let pipeline = Pipeline::build(builder)?;
//! assert_eq!(pipeline.to_string(), Pipeline::parse(text)?.to_string());
//!
//! let mut builder = ScheduleBuilder::new();
//! builder.func("mean").vectorize_by("x", (16, Tail::GuardWithIf));
//! assert_eq!(Schedule::build(&builder, &pipeline)?, Schedule::parse("mean.vectorize(x, 16, guard)", &pipeline)?);
//! # Ok::<(), loopwright::Error>(())
//! ```

pub use loopwright_core::ir::Memory;
pub use loopwright_core::pipeline::builder::{
    Boundary, Builder, Domain, Expr, Exprs, Func, Interval, Scans, Type, Var,
};
pub use loopwright_core::pipeline::filter::{Border, Category};
pub use loopwright_core::schedule::{Alignment, Tail};
pub use loopwright_core::schedule::{Amount, ChainBuilder, Factor, ScheduleBuilder, StageName};
