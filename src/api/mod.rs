//! The public types. Each wraps the inner crates' own, which are free to change.

pub mod autoscheduler;
pub mod bindings;
pub mod buffer;
pub mod cache;
pub mod call;
pub mod compiler;
pub mod error;
pub mod kept;
pub mod pipeline;
pub mod schedule;
pub mod signature;
mod source;
pub mod space;
pub mod target;
pub mod view;
