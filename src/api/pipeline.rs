//! Pipelines, from files and from text.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use loopwright_core::interpret::interpret;
use loopwright_core::lang;
use loopwright_core::{halide, pipeline};

use super::source::{Source, read_bytes};
use crate::{Bindings, Error, Outputs, Result};

/// An algorithm: what is computed, with nothing about the order or the place. It is immutable and
/// cheap to clone, and it prints as `.lw` text.
#[derive(Clone)]
pub struct Pipeline {
    pub(crate) inner: pipeline::Pipeline,
    warnings: Arc<[String]>,
}

impl Pipeline {
    /// Reads `.lw` text or, if the name ends in `.hlpipe`, a pipeline that Halide serialized.
    pub fn load(path: impl AsRef<Path>) -> Result<Pipeline> {
        let path = path.as_ref();
        if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("hlpipe")) {
            return Pipeline::import(path).map_err(Error);
        }
        Pipeline::from_source(Source::read(path).map_err(Error)?)
    }

    /// Reads `.lw` text.
    pub fn parse(text: &str) -> Result<Pipeline> {
        Pipeline::from_source(Source::inline(text))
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
        Pipeline { inner, warnings: Arc::default() }
    }

    fn from_source(source: Source) -> Result<Pipeline> {
        let program = lang::parse(&source.text).map_err(|diagnostic| source.error(&diagnostic))?;
        Ok(Pipeline::bare(program.pipeline))
    }

    fn import(path: &Path) -> anyhow::Result<Pipeline> {
        let imported = halide::import(&read_bytes(path)?)
            .with_context(|| format!("cannot import `{}`", path.display()))?;
        Ok(Pipeline { inner: imported.pipeline, warnings: imported.warnings.into() })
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
