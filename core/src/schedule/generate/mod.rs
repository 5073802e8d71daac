//! Schedules that take no search: the plain one, and random ones.

mod plain;
mod random;

pub use plain::plain;
pub use random::random;
