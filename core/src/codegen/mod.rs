//! Turns a lowered module into machine code, through LLVM.
//!
//! Expects: serial and parallel loops only, flat loads and stores, vectors of any width.
//! Ensures: no access outside the lanes that the module names, other than within an aligned word.
//! Leaves to LLVM: splitting wide vectors, hoisting, instruction selection, register allocation.
//!
//! The result is an ordinary object file that calls the functions in `runtime::abi`.

mod address;
mod builder;
mod emitter;
mod expr;
mod lanes;
mod link;
mod load;
mod math;
mod native;
mod plain;
mod shuffle;
mod stmt;
mod store;
#[cfg(test)]
mod tests;

use std::sync::Once;
use std::time::{Duration, Instant};

use inkwell::OptimizationLevel;
use inkwell::context::Context;
use inkwell::module::Module as LlvmModule;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{
    CodeModel, FileType, InitializationConfig, RelocMode, Target as LlvmTarget, TargetMachine, TargetTriple,
};
use itertools::Itertools;

use crate::ir::Module;
use crate::options::Options;
use crate::runtime::{Interface, Kernel};
use crate::target::{Isa, Target};

/// LLVM's passes. Lowering has unrolled and vectorized already, and the emitter shares values, so
/// these only put register tiles and accumulators into registers, hoist, and tidy up.
const PASSES: &str = "function(sroa,early-cse<memssa>,instcombine<no-verify-fixpoint>,simplifycfg,\
                      loop-mssa(licm<allowspeculation>),early-cse)";
/// How hard LLVM's back end tries.
const LEVEL: OptimizationLevel = OptimizationLevel::Default;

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

/// Compiles `module` into this process.
pub fn jit(module: &Module, options: &Options) -> Result<Kernel, CodegenError> {
    check_runnable(&options.target)?;
    let context = Context::create();
    let mut compilation = Compilation::new(&context, module, options)?;
    let object = compilation.write(FileType::Object)?;
    let (code, entry) = timed(&mut compilation.timings, "link", || link::load(&object, ENTRY))?;
    // SAFETY: the object was generated together with this interface, and `code` owns its memory.
    let mut kernel =
        unsafe { Kernel::new(compilation.interface, entry, Box::new(code), options.target.threads) };
    kernel.timings = compilation.timings;
    Ok(kernel)
}

/// The text of LLVM's IR, after its passes.
pub fn llvm_ir(module: &Module, options: &Options) -> Result<String, CodegenError> {
    Ok(Compilation::new(&Context::create(), module, options)?.llvm.to_string())
}

pub fn assembly(module: &Module, options: &Options) -> Result<String, CodegenError> {
    let text = Compilation::new(&Context::create(), module, options)?.write(FileType::Assembly)?;
    Ok(String::from_utf8_lossy(&text).into_owned())
}

/// The bytes of a relocatable object file.
pub fn object(module: &Module, options: &Options) -> Result<Vec<u8>, CodegenError> {
    Compilation::new(&Context::create(), module, options)?.write(FileType::Object)
}

type Timings = Vec<(&'static str, Duration)>;

/// An optimized LLVM module.
struct Compilation<'ctx> {
    llvm: LlvmModule<'ctx>,
    machine: TargetMachine,
    interface: Interface,
    timings: Timings,
}

impl<'ctx> Compilation<'ctx> {
    fn new(context: &'ctx Context, module: &Module, options: &Options) -> Result<Self, CodegenError> {
        let mut timings = Timings::new();
        let llvm = context.create_module("loopwright");
        let (machine, interface) = timed(&mut timings, "llvm-ir", || {
            let machine = machine(&options.target)?;
            llvm.set_triple(&machine.get_triple());
            llvm.set_data_layout(&machine.get_target_data().get_data_layout());
            let interface = emitter::emit(&builder::Builder::new(context, &llvm), module, options)?;
            llvm.verify().map_err(CodegenError::llvm)?;
            Ok((machine, interface))
        })?;
        timed(&mut timings, "llvm-passes", || {
            llvm.run_passes(PASSES, &machine, PassBuilderOptions::create()).map_err(CodegenError::llvm)
        })?;
        Ok(Compilation { llvm, machine, interface, timings })
    }

    fn write(&mut self, kind: FileType) -> Result<Vec<u8>, CodegenError> {
        timed(&mut self.timings, "machine-code", || {
            let buffer = self.machine.write_to_memory_buffer(&self.llvm, kind).map_err(CodegenError::llvm)?;
            Ok(buffer.as_slice().to_vec())
        })
    }
}

fn timed<T>(
    timings: &mut Timings,
    step: &'static str,
    work: impl FnOnce() -> Result<T, CodegenError>,
) -> Result<T, CodegenError> {
    let start = Instant::now();
    let result = work();
    timings.push((step, start.elapsed()));
    result
}

fn is_host_architecture(target: &Target) -> bool {
    (target.isa == Isa::Aarch64) == cfg!(target_arch = "aarch64")
}

fn check_runnable(target: &Target) -> Result<(), CodegenError> {
    let host = Target::host();
    let baseline: &[&str] = match target.isa {
        Isa::Avx2 => &["avx2", "fma"],
        Isa::Avx512 => &["avx512bw", "avx512dq", "avx512vl"],
        Isa::Aarch64 => &[],
    };
    let mut needed = baseline.iter().copied().chain(target.features.iter().map(String::as_str));
    let same_processor = target.cpu == host.cpu && target.features == host.features;
    if same_processor || is_host_architecture(target) && needed.all(|feature| host.has(feature)) {
        Ok(())
    } else {
        Err(CodegenError::ForeignTarget(target.cpu.clone()))
    }
}

/// The target's features in LLVM's notation.
fn feature_string(target: &Target) -> String {
    // A virtual machine may hide instructions that the processor's name implies.
    let hidden = (target.isa == Isa::Avx2).then(|| "-avx512f".to_string());
    target.features.iter().map(|feature| format!("+{feature}")).chain(hidden).join(",")
}

fn machine(target: &Target) -> Result<TargetMachine, CodegenError> {
    static INITIALIZE: Once = Once::new();
    INITIALIZE.call_once(|| {
        LlvmTarget::initialize_x86(&InitializationConfig::default());
        LlvmTarget::initialize_aarch64(&InitializationConfig::default());
    });
    let triple = match target.isa {
        _ if is_host_architecture(target) => TargetMachine::get_default_triple(),
        Isa::Avx2 | Isa::Avx512 => TargetTriple::create("x86_64-unknown-linux-gnu"),
        Isa::Aarch64 => TargetTriple::create("aarch64-unknown-linux-gnu"),
    };
    let features = feature_string(target);
    LlvmTarget::from_triple(&triple)
        .map_err(CodegenError::llvm)?
        .create_target_machine(&triple, &target.cpu, &features, LEVEL, RelocMode::PIC, CodeModel::Small)
        .ok_or_else(|| CodegenError::Llvm(format!("it has no back end for {}", target.cpu)))
}
