//! Pipelines, from files and from text.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use loopwright_core::interpret::interpret;
use loopwright_core::lang::{self, ScheduleText};
use loopwright_core::{halide, pipeline, schedule};

use super::source::{Source, read_bytes};
use crate::build::Builder;
use crate::{Bindings, Error, Outputs, Result, Schedule};

/// An algorithm: what is computed, with nothing about the order or the place. It is immutable and
/// cheap to clone, and it prints as `.lw` text.
#[derive(Clone)]
pub struct Pipeline {
    pub(crate) inner: pipeline::Pipeline,
    /// Checked only when asked for, so that a mistake in it stops no one who brings another.
    own_schedule: Option<Arc<OwnSchedule>>,
    warnings: Arc<[String]>,
    pub(crate) is_imported: bool,
    /// The files whose defs it uses.
    pub(crate) imports: Arc<[PathBuf]>,
}

enum OwnSchedule {
    Written(ScheduleText, Source),
    Imported(schedule::Schedule),
}

impl Pipeline {
    /// Reads `.lw` text or, if the name ends in `.hlpipe`, a pipeline that Halide serialized.
    pub fn load(path: impl AsRef<Path>) -> Result<Pipeline> {
        let path = path.as_ref();
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("hlpipe")) {
            return Pipeline::import(path).map_err(Error);
        }
        Pipeline::from_source(Source::read(path).map_err(Error)?, Some(path))
    }

    /// Reads `.lw` text.
    pub fn parse(text: &str) -> Result<Pipeline> {
        Pipeline::from_source(Source::inline(text), None)
    }

    /// Finishes a pipeline that was written in Rust, or reports all that is wrong with it.
    pub fn build(builder: Builder) -> Result<Pipeline> {
        builder.build().map(Pipeline::bare).map_err(Error::new)
    }

    /// The schedule that came in the same file, if one did. An illegal one is an error.
    pub fn schedule(&self) -> Result<Option<Schedule>> {
        match self.own_schedule.as_deref() {
            None => Ok(None),
            Some(OwnSchedule::Written(text, source)) => Schedule::checked(text, source, self).map(Some),
            Some(OwnSchedule::Imported(schedule)) => {
                schedule.apply(&self.inner).context("the imported schedule is illegal").map_err(Error)?;
                Ok(Some(Schedule(schedule.clone())))
            }
        }
    }

    /// What reading the file ignored, such as Halide directives that cannot change a result.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Computes the outputs with the reference evaluator, which is slow and defines the right result.
    pub fn interpret(&self, bindings: &Bindings) -> Result<Outputs> {
        bindings.check_pipeline(&self.inner)?;
        bindings.run(|arguments, outputs| interpret(&self.inner, arguments, outputs)).map_err(Error)
    }

    pub(crate) fn bare(inner: pipeline::Pipeline) -> Pipeline {
        Pipeline {
            inner,
            own_schedule: None,
            warnings: Arc::default(),
            is_imported: false,
            imports: Arc::default(),
        }
    }

    fn from_source(source: Source, path: Option<&Path>) -> Result<Pipeline> {
        let program = source.program(path)?;
        let own_schedule = program.schedule.map(|text| Arc::new(OwnSchedule::Written(text, source)));
        Ok(Pipeline { own_schedule, imports: program.imports.into(), ..Pipeline::bare(program.pipeline) })
    }

    fn import(path: &Path) -> anyhow::Result<Pipeline> {
        let imported = halide::import(&read_bytes(path)?)
            .with_context(|| format!("cannot import `{}`", path.display()))?;
        let own_schedule = imported.schedule.map(|schedule| Arc::new(OwnSchedule::Imported(schedule)));
        Ok(Pipeline {
            own_schedule,
            warnings: imported.warnings.into(),
            is_imported: true,
            ..Pipeline::bare(imported.pipeline)
        })
    }
}

impl fmt::Display for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&lang::print(&self.inner))
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
