//! Machines that code is made for.

use std::path::Path;

use anyhow::anyhow;
use loopwright_autoscheduler::machine;
use loopwright_core::codegen;
use loopwright_core::target::{self, Isa};

use crate::{Error, Result};

/// An instruction set, its caches and a number of threads, which starts as the cores that this
/// process may use.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Target(pub(crate) target::Target);

impl Target {
    /// This machine. The first search for it measures it, which takes about a second.
    pub fn host() -> Target {
        Target(target::Target::host())
    }

    /// Any x86-64 processor.
    pub fn sse2() -> Target {
        Target(target::Target::generic(Isa::Sse2))
    }

    /// A typical x86-64 processor with AVX2 and FMA.
    pub fn avx2() -> Target {
        Target(target::Target::generic(Isa::Avx2))
    }

    /// A typical x86-64 processor with AVX-512.
    pub fn avx512() -> Target {
        Target(target::Target::generic(Isa::Avx512))
    }

    /// Any 64-bit Arm processor.
    pub fn aarch64() -> Target {
        Target(target::Target::generic(Isa::Aarch64))
    }

    /// What `--target` takes: the name of one of the functions above, or the path of a file that `loopwright probe` wrote.
    pub fn named(name: impl AsRef<Path>) -> Result<Target> {
        let path = name.as_ref();
        match Target::built_in(path) {
            Some(target) => Ok(target),
            None if path.exists() => machine::file::read(path).map(Target).map_err(Error),
            None => Err(Error(anyhow!(
                "there is no target or file `{}`; choose from host, sse2, avx2, avx512 and aarch64, \
                 or name a file that `loopwright probe` wrote",
                path.display()
            ))),
        }
    }

    pub(crate) fn built_in(name: &Path) -> Option<Target> {
        match name.to_str()? {
            "host" => Some(Target::host()),
            "sse2" => Some(Target::sse2()),
            "avx2" => Some(Target::avx2()),
            "avx512" => Some(Target::avx512()),
            "aarch64" => Some(Target::aarch64()),
            _ => None,
        }
    }

    /// Sets the threads to schedule for and to run on. Zero counts as one.
    #[must_use]
    pub fn with_threads(mut self, threads: usize) -> Target {
        self.0.threads = threads.max(1);
        self
    }

    pub(crate) fn check_runnable(&self) -> Result<()> {
        codegen::check_runnable(&self.0).map_err(Error::new)
    }
}
