//! Tests of the real executable. They share one test binary because each takes long to link.

mod bindings;
mod commands;
mod errors;
mod faults;
mod files;
mod folder;
mod imports;
mod insight;
mod library;
mod limits;
mod locks;
mod machines;
mod overwriting;
mod promises;
mod sound;
mod space;
mod targets;
mod tuning;
mod worker;
