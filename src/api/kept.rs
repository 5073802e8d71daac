//! Directives that a search must keep.

use std::path::Path;

use anyhow::{Context, Result};
use loopwright_core::lang::{self, ScheduleText};
use loopwright_core::schedule::{Schedule, ScheduleError};
use loopwright_core::space::SpaceError;

use super::source::Source;
use crate::Pipeline;

/// The start of a schedule, which need not be legal on its own.
pub struct Kept {
    text: ScheduleText,
    source: Source,
}

impl Kept {
    pub fn parse(text: &str, pipeline: &Pipeline) -> Result<Kept> {
        Kept::from_source(Source::inline(text), pipeline)
    }

    /// Reads a schedule's file, or the `schedule { }` block of a `.lw` file. With no file, nothing is kept.
    pub fn load(path: Option<&Path>, pipeline: &Pipeline) -> Result<Kept> {
        let Some(path) = path else { return Kept::parse("", pipeline) };
        let source = Source::read(path)?;
        if !Kept::is_in_pipeline(path) {
            return Kept::from_source(source, pipeline);
        }
        let text = source.program(Some(path))?.schedule;
        let text =
            text.with_context(|| format!("`{}` has no `schedule {{ }}` block to keep", path.display()))?;
        Ok(Kept { text, source })
    }

    /// Whether the file holds a whole pipeline, and the directives only as a part of that.
    pub fn is_in_pipeline(path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("lw"))
    }

    fn from_source(source: Source, pipeline: &Pipeline) -> Result<Kept> {
        let text =
            lang::parse_schedule(&source.text, &pipeline.inner).map_err(|fault| source.error(&fault))?;
        Ok(Kept { text, source })
    }

    pub fn schedule(&self) -> &Schedule {
        &self.text.schedule
    }

    /// Points the error of a search at the kept directive that caused it, if one did.
    pub fn blame(&self, error: anyhow::Error) -> anyhow::Error {
        let illegal = match error.downcast_ref() {
            Some(SpaceError::Schedule(illegal)) => Some(illegal),
            _ => error.downcast_ref::<ScheduleError>(),
        };
        match illegal.filter(|illegal| illegal.chain < self.schedule().chains.len()) {
            Some(illegal) => self.source.error(&self.text.locate(illegal.clone())).0,
            None => error,
        }
    }
}
