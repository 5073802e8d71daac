//! Turns a lowered module into machine code, through LLVM.
//!
//! Expects: serial and parallel loops only, flat loads and stores, vectors of any width.
//! Ensures: no write to an element that the module does not name, and no read outside the span of
//! those that it reads, other than within an aligned word.
//! Leaves to LLVM: splitting wide vectors, hoisting, instruction selection, register allocation.
//!
//! The result is an ordinary object file that calls the functions in `runtime::abi`.

mod address;
mod builder;
mod emitter;
mod errata;
mod expr;
mod gather;
mod lanes;
mod link;
mod load;
mod machine;
mod math;
mod native;
mod permute;
mod plain;
mod shuffle;
mod split;
mod stmt;
mod store;
mod stream;
#[cfg(test)]
mod tests;
mod wide;
mod window;

use std::time::{Duration, Instant};

use inkwell::context::Context;
use inkwell::module::Module as LlvmModule;
use inkwell::targets::FileType;

use builder::Builder;
use machine::Machine;

pub use machine::check_runnable;

use crate::ir::Module;
use crate::options::Options;
use crate::runtime::{Interface, Kernel};

/// Goes up with each release in which a schedule's code may take another time than before. Logs record it.
pub const REVISION: u32 = 2;

/// Differs between any two builds whose compilers do.
pub const FINGERPRINT: &str = env!("FINGERPRINT");

/// The symbol of the generated pipeline.
const ENTRY: &str = "pipeline";

#[derive(Debug, thiserror::Error)]
pub enum CodegenError {
    #[error("this machine cannot run code for {0}; choose the host as the target, or only emit the code")]
    ForeignTarget(String),
    #[error("cannot generate code for {0}; this is a bug in a lowering pass")]
    Malformed(String),
    #[error("LLVM failed: {0}")]
    Llvm(String),
}

impl CodegenError {
    fn llvm(message: impl ToString) -> CodegenError {
        CodegenError::Llvm(message.to_string())
    }
}

/// Compiles `module` into this process, on up to as many threads as it will run on.
pub fn jit(module: &Module, options: &Options) -> Result<Kernel, CodegenError> {
    let mut stopwatch = Stopwatch::start();
    let mut kernel = Unlinked::new(module, options, &mut stopwatch)?.link()?;
    stopwatch.lap("link");
    kernel.timings = stopwatch.laps;
    Ok(kernel)
}

/// What [`jit`] would load, for [`load`] in a later process.
pub fn save(module: &Module, options: &Options) -> Result<Vec<u8>, CodegenError> {
    let unlinked = Unlinked::new(module, options, &mut Stopwatch::start())?;
    Ok(postcard::to_stdvec(&unlinked).expect("it is plain data"))
}

/// # Safety
/// [`save`] must have made `bytes`, in a build with this [`FINGERPRINT`], for a target that this machine can run.
pub unsafe fn load(bytes: &[u8]) -> Result<Kernel, CodegenError> {
    postcard::from_bytes::<Unlinked>(bytes).expect("the caller vouches for the bytes").link()
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Unlinked {
    objects: Vec<Vec<u8>>,
    interface: Interface,
    threads: usize,
}

impl Unlinked {
    fn new(module: &Module, options: &Options, stopwatch: &mut Stopwatch) -> Result<Unlinked, CodegenError> {
        machine::check_runnable(&options.target)?;
        let (context, machine) = (Context::create(), Machine::new(&options.target)?);
        let (llvm, interface) = translate(&context, &machine, module, options)?;
        stopwatch.lap("llvm-ir");
        let objects = split::compile(&llvm, &machine, &options.target, || stopwatch.lap("llvm-passes"))?;
        stopwatch.lap("machine-code");
        Ok(Unlinked { objects, interface, threads: options.target.threads })
    }

    fn link(self) -> Result<Kernel, CodegenError> {
        machine::initialize();
        let (code, entry) = link::load(&self.objects, ENTRY)?;
        // SAFETY: the objects were generated together with this interface, and `code` owns their memory.
        Ok(unsafe { Kernel::new(self.interface, entry, Box::new(code), self.threads) })
    }
}

/// The text of LLVM's IR, after its passes.
pub fn llvm_ir(module: &Module, options: &Options) -> Result<String, CodegenError> {
    with_optimized(module, options, |_, llvm| Ok(llvm.to_string()))
}

pub fn assembly(module: &Module, options: &Options) -> Result<String, CodegenError> {
    let text = with_optimized(module, options, |machine, llvm| machine.write(llvm, FileType::Assembly))?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}

/// The bytes of one relocatable object file, in which the pipeline is called `entry`.
pub(crate) fn object(
    module: &Module,
    options: &Options,
    entry: &str,
) -> Result<(Vec<u8>, Interface), CodegenError> {
    let (context, machine) = (Context::create(), Machine::new(&options.target)?);
    let (llvm, interface) = translate(&context, &machine, module, options)?;
    llvm.get_function(ENTRY).expect("the pipeline was emitted").as_global_value().set_name(entry);
    machine.optimize(&llvm)?;
    Ok((machine.write(&llvm, FileType::Object)?, interface))
}

fn with_optimized<T>(
    module: &Module,
    options: &Options,
    finish: impl FnOnce(&Machine, &LlvmModule) -> Result<T, CodegenError>,
) -> Result<T, CodegenError> {
    let (context, machine) = (Context::create(), Machine::new(&options.target)?);
    let (llvm, _) = translate(&context, &machine, module, options)?;
    machine.optimize(&llvm)?;
    finish(&machine, &llvm)
}

fn translate<'ctx>(
    context: &'ctx Context,
    machine: &Machine,
    module: &Module,
    options: &Options,
) -> Result<(LlvmModule<'ctx>, Interface), CodegenError> {
    let llvm = machine.empty_module(context);
    let interface = emitter::emit(&Builder::new(context, &llvm), module, options)?;
    llvm.verify().map_err(CodegenError::llvm)?;
    Ok((llvm, interface))
}

struct Stopwatch {
    lap_start: Instant,
    laps: Vec<(&'static str, Duration)>,
}

impl Stopwatch {
    fn start() -> Stopwatch {
        Stopwatch { lap_start: Instant::now(), laps: Vec::new() }
    }

    fn lap(&mut self, step: &'static str) {
        let start = std::mem::replace(&mut self.lap_start, Instant::now());
        self.laps.push((step, self.lap_start - start));
    }
}
