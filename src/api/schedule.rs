//! Schedules, from files and from text.

use std::fmt;
use std::path::Path;

use loopwright_core::lang::{self, ScheduleText};
use loopwright_core::schedule;

use super::source::Source;
use crate::build::ScheduleBuilder;
use crate::{Error, Pipeline, Result, Target};

/// In what order, and where, a pipeline is computed. No schedule changes the result. It prints as
/// the text that [`Schedule::parse`] reads.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Schedule(pub(crate) schedule::Schedule);

impl Schedule {
    /// Reads a schedule's file, and checks that it is legal for `pipeline`.
    pub fn load(path: impl AsRef<Path>, pipeline: &Pipeline) -> Result<Schedule> {
        Schedule::from_source(&Source::read(path.as_ref()).map_err(Error)?, pipeline)
    }

    /// Reads a schedule's text, and checks that it is legal for `pipeline`.
    pub fn parse(text: &str, pipeline: &Pipeline) -> Result<Schedule> {
        Schedule::from_source(&Source::inline(text), pipeline)
    }

    /// Finishes a schedule that was written in Rust, and checks that it is legal for `pipeline`.
    pub fn build(builder: &ScheduleBuilder, pipeline: &Pipeline) -> Result<Schedule> {
        let amount = |text: &str| {
            lang::parse_amount(text, &pipeline.inner).map_err(|fault| Source::inline(text).error(&fault))
        };
        let schedule = builder.finish(amount)?;
        schedule.apply(&pipeline.inner).map_err(Error::new)?;
        Ok(Schedule(schedule))
    }

    /// The baseline: every stage at root, vectorized, and parallel over rows.
    pub fn plain(pipeline: &Pipeline, target: &Target) -> Schedule {
        Schedule(schedule::plain(&pipeline.inner, &Default::default(), &target.0))
    }

    fn from_source(source: &Source, pipeline: &Pipeline) -> Result<Schedule> {
        let text =
            lang::parse_schedule(&source.text, &pipeline.inner).map_err(|fault| source.error(&fault))?;
        Schedule::checked(&text, source, pipeline)
    }

    pub(super) fn checked(text: &ScheduleText, source: &Source, pipeline: &Pipeline) -> Result<Schedule> {
        text.apply(&pipeline.inner).map_err(|fault| source.error(&fault))?;
        Ok(Schedule(text.schedule.clone()))
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
