//! Machines that code is made for.

use loopwright_core::codegen;
use loopwright_core::target::{self, Isa};

use crate::{Error, Result};

/// An instruction set, its caches and a number of threads, which starts as the cores that this
/// process may use.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Target(pub(crate) target::Target);

impl Target {
    /// This machine.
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
