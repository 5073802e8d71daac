//! The public types. Each wraps the inner crates' own, which are free to change.

pub mod autoscheduler;
pub mod bindings;
pub mod buffer;
pub mod compiler;
pub mod error;
pub mod kept;
pub mod pipeline;
pub mod schedule;
mod source;
pub mod space;
pub mod target;
