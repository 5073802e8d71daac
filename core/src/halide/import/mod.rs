//! Reads the pipelines that Halide 21 serializes.
//!
//! Expects: nothing. The file is untrusted.
//! Ensures: the pipeline is the bare algorithm. Wrappers and clones are directives of the schedule,
//! and calls to an input's own Func, `NAME_im`, are calls to the input.
//!
//! The numbers that tables are read by are the slots of Halide's `halide_ir.fbs`.

mod algorithm;
mod calls;
mod expr;
mod flat;
mod halves;
mod placement;
mod require;
mod stage;
mod stand_in;
#[cfg(test)]
mod tests;
mod wrappers;

use std::fmt::Display;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashMap;

use self::flat::Table;
pub(super) use self::placement::LoopNames;
use self::require::Requires;
use self::stand_in::StandIns;
use crate::ir::{Expr, Name};
use crate::pipeline::{Parts, Pipeline};
use crate::schedule::Schedule;

/// What Halide 19 to 21 write as their `serialization_version`; only 21's meaning is known here. A new release
/// needs these two, the slots and enumerations that this folder reads by, and `scripts/requirements.txt`.
const FORMAT: &str = "18.0.1";
const HALIDE: &str = "21.";

#[derive(Clone, Debug)]
pub struct Imported {
    pub pipeline: Pipeline,
    /// `None` when the file says nothing about loops or placement.
    pub schedule: Option<Schedule>,
    /// What was left out because it cannot change a result.
    pub warnings: Vec<String>,
}

/// As much of a pipeline as a search needs, for Halide to apply the result.
pub struct Outline {
    pub pipeline: Pipeline,
    /// Whether some of it is made up, so that it cannot be run.
    pub has_stand_ins: bool,
    /// What a schedule must start with.
    pub kept: Schedule,
    /// How many chains of those Halide has applied already, and what it calls their loops.
    pub(super) applied: usize,
    pub(super) loop_names: LoopNames,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ImportError {
    #[error("this is not a serialized Halide pipeline, or it is damaged: {0}")]
    Damaged(String),
    #[error(
        "this pipeline is from Halide {halide:?} (serialization version {format:?}); serialize it with Halide 21"
    )]
    Version { halide: String, format: String },
    #[error("{place} uses {what}, which Loopwright does not support")]
    Unsupported { place: String, what: String },
    #[error("{0}")]
    Invalid(String),
}

impl ImportError {
    fn damaged(cause: impl Display) -> ImportError {
        ImportError::Damaged(cause.to_string())
    }
}

type Result<T> = std::result::Result<T, ImportError>;

/// Reads the contents of an `.hlpipe` file.
pub fn import(bytes: &[u8]) -> Result<Imported> {
    flat::with_root(bytes, |root| {
        check_version(root)?;
        let mut reader = Reader::default();
        let funcs = root.tables(0)?;
        let pipeline = reader.pipeline(root, &funcs)?;
        let schedule = Some(reader.schedule(&funcs, &pipeline)?.0).filter(placement::decides_loops_or_places);
        Ok(Imported { pipeline, schedule, warnings: reader.warnings.into_iter().collect() })
    })
}

/// Reads the same, with stand-ins for extern code and for whatever else only Halide can compute.
pub fn outline(bytes: &[u8]) -> Result<Outline> {
    flat::with_root(bytes, |root| {
        check_version(root)?;
        let mut reader = Reader { stand_ins: Some(StandIns::default()), ..Reader::default() };
        let funcs = root.tables(0)?;
        let pipeline = reader.pipeline(root, &funcs)?;
        let (mut kept, loop_names) = reader.schedule(&funcs, &pipeline)?;
        let (applied, stand_ins) = (kept.chains.len(), reader.stand_ins.unwrap_or_default());
        kept.chains.extend(stand_in::pins(&stand_ins.stages, &pipeline, &kept.chains));
        Ok(Outline { pipeline, has_stand_ins: stand_ins.are_used(), kept, applied, loop_names })
    })
}

fn check_version(root: Table) -> Result<()> {
    let (halide, format) = (root.text(8)?, root.text(9)?);
    let is_version = |text: &str| text.len() < 32 && text.starts_with(|c: char| c.is_ascii_digit());
    if !is_version(halide) || !is_version(format) {
        Err(ImportError::damaged("it names no version of Halide"))
    } else if !halide.starts_with(HALIDE) || format != FORMAT {
        Err(ImportError::Version { halide: halide.into(), format: format.into() })
    } else {
        Ok(())
    }
}

/// What is known of the file so far.
#[derive(Default)]
struct Reader {
    parts: Parts,
    /// What the schedule calls each of the file's Funcs. An input's own Func is the input, unless it
    /// has a schedule of its own, and so is a wrapper of the input.
    funcs: IndexMap<Name, Name>,
    /// The input behind each of those.
    input_funcs: IndexMap<Name, Name>,
    /// The input or output that each of the file's buffer parameters stands for.
    buffers: FxHashMap<Name, Name>,
    /// The values of the enclosing `let`s, innermost last.
    lets: FxHashMap<Name, Vec<Expr>>,
    /// Those of the definitions, while they are being read.
    requires: Option<Requires>,
    /// None where they are not allowed.
    stand_ins: Option<StandIns>,
    /// What is being read, for messages.
    place: String,
    warnings: IndexSet<String>,
}

impl Reader {
    fn enter(&mut self, kind: &str, name: &str) {
        self.place = format!("{kind} `{}`", name.escape_debug());
    }

    fn unsupported(&self, what: impl Display) -> ImportError {
        ImportError::Unsupported { place: self.place.clone(), what: what.to_string() }
    }

    fn ignore(&mut self, what: &str) {
        self.warnings.insert(format!("ignoring {what} in {}", self.place));
    }

    /// What a call of the file's Func `name` is a call of.
    fn callee(&self, name: &str) -> Result<Name> {
        let callee = self.input_funcs.get(&Name::from(name)).copied().or_else(|| self.func_named(name));
        callee.ok_or_else(|| ImportError::damaged("a called Func is missing"))
    }

    fn func_named(&self, name: &str) -> Option<Name> {
        self.funcs.get(&Name::from(name)).copied()
    }
}
