//! From a pipeline and a schedule to machine code, or to text.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use loopwright_autoscheduler::machine;
use loopwright_core::halide::{self, Language};
use loopwright_core::ir::Module;
use loopwright_core::lower::Passes;
use loopwright_core::options::Options;
use loopwright_core::{codegen, pipeline, runtime};

use super::error::require;
use crate::pass::Program;
use crate::{Bindings, Error, Outputs, Pipeline, Result, Schedule, Target, names};

/// A target, a rule for floats and a list of lowering passes.
pub struct Compiler {
    pub(crate) target: Target,
    strict_float: bool,
    passes: Passes,
    /// The passes that are the user's, and so may be removed.
    pub(super) added: Vec<String>,
}

/// A kind of text that [`Compiler::emit`] writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Emit<'a> {
    /// The schedule's directives as data.
    Json,
    /// A C++ header that applies the schedule in Halide.
    HalideCpp,
    /// The same, with the pipeline too.
    HalideCppWithAlgorithm,
    /// A Python module that applies the schedule in Halide.
    HalidePy,
    /// The same, with the pipeline too.
    HalidePyWithAlgorithm,
    /// The loop nest after the last pass.
    Loops,
    /// The loop nest after the pass of this name.
    LoopsAfter(&'a str),
    /// Optimized LLVM IR.
    Llvm,
    /// Assembly.
    Asm,
}

/// Machine code for one pipeline under one schedule. It takes buffers of any size.
#[derive(Clone)]
pub struct Kernel {
    pub(crate) inner: Arc<runtime::Kernel>,
    pub(super) pipeline: pipeline::Pipeline,
    /// The time of each lowering pass.
    pub(crate) lowering: Vec<(String, Duration)>,
}

impl Compiler {
    /// With the built-in passes, and floats that may be fused and reassociated.
    pub fn new(target: Target) -> Compiler {
        Compiler { target, strict_float: false, passes: Passes::default(), added: Vec::new() }
    }

    /// Sets whether every float operation rounds as written, so that results match the interpreter bit for bit.
    #[must_use]
    pub fn with_strict_float(self, strict_float: bool) -> Compiler {
        Compiler { strict_float, ..self }
    }

    /// Adds a pass, under a new name, after all those so far. See [`pass`](crate::pass).
    pub fn add_pass(
        &mut self,
        name: &str,
        pass: impl Fn(&mut Program) + Send + Sync + 'static,
    ) -> Result<()> {
        require!(!self.passes.names().contains(&name), "there is a pass called `{name}` already");
        self.passes.add(name, move |module: &mut Module| pass(&mut Program(module)));
        self.added.push(name.into());
        Ok(())
    }

    /// Removes a pass that [`Compiler::add_pass`] added.
    pub fn remove_pass(&mut self, name: &str) -> Result<()> {
        self.added.remove(names::position("added pass", &self.added, name).map_err(Error)?);
        self.passes.remove(name);
        Ok(())
    }

    /// Every pass, in order. The built-in ones differ between versions.
    pub fn pass_names(&self) -> Vec<String> {
        self.passes.names().into_iter().map(String::from).collect()
    }

    /// Compiles for a target that this machine can run.
    pub fn compile(&self, pipeline: &Pipeline, schedule: &Schedule) -> Result<Kernel> {
        let mut lowering = Vec::new();
        let module = self.lower(pipeline, schedule, &mut |name, time, _| lowering.push((name.into(), time)));
        let inner = codegen::jit(&module.map_err(Error)?, &self.options()).map_err(Error::new)?;
        Ok(Kernel { inner: inner.into(), pipeline: pipeline.inner.clone(), lowering })
    }

    /// Writes the schedule or the code as text, for any target.
    pub fn emit(&self, pipeline: &Pipeline, schedule: &Schedule, kind: Emit<'_>) -> Result<String> {
        self.text(pipeline, schedule, kind).map_err(Error)
    }

    pub(crate) fn options(&self) -> Options {
        Options { target: self.target.0.clone(), strict_float: self.strict_float }
    }

    /// With this machine's probes, which compiling has no need of.
    pub(crate) fn search_options(&self) -> Options {
        Options { target: machine::described(&self.target.0), ..self.options() }
    }

    fn text(&self, pipeline: &Pipeline, schedule: &Schedule, kind: Emit<'_>) -> anyhow::Result<String> {
        let halide = |language, algorithm| halide::emit(&pipeline.inner, &schedule.0, language, algorithm);
        let lowered = || self.lower(pipeline, schedule, &mut |_, _, _| {});
        Ok(match kind {
            Emit::Json => format!("{:#}\n", json(pipeline, schedule)?),
            Emit::HalideCpp => halide(Language::Cpp, false)?,
            Emit::HalideCppWithAlgorithm => halide(Language::Cpp, true)?,
            Emit::HalidePy => halide(Language::Python, false)?,
            Emit::HalidePyWithAlgorithm => halide(Language::Python, true)?,
            Emit::Loops => lowered()?.to_string(),
            Emit::LoopsAfter(pass) => self.loops_after(pipeline, schedule, pass)?,
            Emit::Llvm => codegen::llvm_ir(&lowered()?, &self.options())?,
            Emit::Asm => codegen::assembly(&lowered()?, &self.options())?,
        })
    }

    /// This works even where a later pass fails, which is when it is most wanted.
    fn loops_after(&self, pipeline: &Pipeline, schedule: &Schedule, pass: &str) -> anyhow::Result<String> {
        names::position("pass", &self.pass_names(), pass)?;
        let mut text = None;
        let lowered = self.lower(pipeline, schedule, &mut |name, _, module| {
            if name == pass {
                text = Some(module.to_string());
            }
        });
        text.map_or_else(|| Ok(lowered?.to_string()), Ok)
    }

    pub(crate) fn lower(
        &self,
        pipeline: &Pipeline,
        schedule: &Schedule,
        observer: &mut dyn FnMut(&str, Duration, &Module),
    ) -> anyhow::Result<Module> {
        let options = self.options();
        Ok(self.passes.run(
            &schedule.0.apply_under(&pipeline.inner, options.strict_float)?,
            &options,
            observer,
        )?)
    }
}

fn json(pipeline: &Pipeline, schedule: &Schedule) -> anyhow::Result<serde_json::Value> {
    let mut data = schedule.0.to_json_for(&pipeline.inner)?;
    if pipeline.is_imported
        && let Ok(calls) = halide::calls(&pipeline.inner, &schedule.0)
    {
        data["halide"] = calls;
        data["halide"]["is_scheduled"] = (!matches!(pipeline.schedule(), Ok(None))).into();
    }
    Ok(data)
}

impl Kernel {
    /// Computes the outputs. Inputs that are too small for them are an error.
    pub fn run(&self, bindings: &Bindings) -> Result<Outputs> {
        bindings.check_pipeline(&self.pipeline)?;
        bindings.run(|arguments, outputs| self.inner.run(arguments, outputs)).map_err(Error)
    }
}

impl fmt::Debug for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiler").field("options", &self.options()).field("added", &self.added).finish()
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel").finish_non_exhaustive()
    }
}
