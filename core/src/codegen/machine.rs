//! What LLVM is told about the target, and how much work it is asked to do.

use std::ffi::CStr;
use std::sync::Once;

use inkwell::OptimizationLevel;
use inkwell::context::Context;
use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{
    CodeModel, FileType, InitializationConfig, RelocMode, Target as LlvmTarget, TargetMachine, TargetTriple,
};
use itertools::Itertools;
use llvm_sys::support::LLVMParseCommandLineOptions;

use super::CodegenError;
use crate::target::{Isa, Target};

/// LLVM's passes. Lowering has unrolled and vectorized already, and the emitter shares values.
const PASSES: &[&str] = &[
    // Register tiles leave memory.
    "sroa",
    "early-cse<memssa>",
    "instcombine<no-verify-fixpoint>",
    "simplifycfg",
    // An unrolled reduction stores its sum once.
    "dse",
    // Invariants are hoisted, and accumulators stay in registers.
    "loop-mssa(licm<allowspeculation>)",
    "gvn",
    // A scan hands its last value to the next iteration in a register.
    "loop-simplify,loop-load-elim",
    "early-cse",
];
/// How hard LLVM's back end tries.
const LEVEL: OptimizationLevel = OptimizationLevel::Default;

/// Options of the back end, which hold for the whole process.
const FLAGS: &[&CStr] = &[
    // Strength reduction takes a third of the back end's time, and `address` leaves it little to do.
    c"-disable-lsr",
    // Processors that run out of order gain nothing from a second scheduler.
    c"-disable-post-ra",
];

pub fn initialize() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        LlvmTarget::initialize_x86(&InitializationConfig::default());
        LlvmTarget::initialize_aarch64(&InitializationConfig::default());
        let argv = [c"loopwright"].iter().chain(FLAGS).map(|flag| flag.as_ptr()).collect_vec();
        // SAFETY: these are as many static C strings as the count says.
        unsafe { LLVMParseCommandLineOptions(argv.len() as i32, argv.as_ptr(), c"".as_ptr()) };
    });
}

/// LLVM's optimizer and back end for one target, for use on one thread.
pub struct Machine(TargetMachine);

impl Machine {
    pub fn new(target: &Target) -> Result<Machine, CodegenError> {
        initialize();
        let triple = match target.isa {
            _ if target.isa.is_native() => TargetMachine::get_default_triple(),
            Isa::Sse2 | Isa::Avx2 | Isa::Avx512 => TargetTriple::create("x86_64-unknown-linux-gnu"),
            Isa::Aarch64 => TargetTriple::create("aarch64-unknown-linux-gnu"),
        };
        let features = target.llvm_features();
        LlvmTarget::from_triple(&triple)
            .map_err(CodegenError::llvm)?
            .create_target_machine(&triple, &target.cpu, &features, LEVEL, RelocMode::PIC, CodeModel::Small)
            .map(Machine)
            .ok_or_else(|| CodegenError::Llvm(format!("it has no back end for {}", target.cpu)))
    }

    pub fn empty_module<'ctx>(&self, context: &'ctx Context) -> Module<'ctx> {
        let module = context.create_module("loopwright");
        module.set_triple(&self.0.get_triple());
        module.set_data_layout(&self.0.get_target_data().get_data_layout());
        module
    }

    pub fn optimize(&self, module: &Module) -> Result<(), CodegenError> {
        self.run_passes(module, &format!("function({})", PASSES.join(",")))?;
        super::errata::store_lone_lanes(module);
        Ok(())
    }

    pub fn run_passes(&self, module: &Module, passes: &str) -> Result<(), CodegenError> {
        module.run_passes(passes, &self.0, PassBuilderOptions::create()).map_err(CodegenError::llvm)
    }

    pub fn write(&self, module: &Module, kind: FileType) -> Result<Vec<u8>, CodegenError> {
        Ok(self.0.write_to_memory_buffer(module, kind).map_err(CodegenError::llvm)?.as_slice().to_vec())
    }
}

pub fn check_runnable(target: &Target) -> Result<(), CodegenError> {
    target.is_runnable().then_some(()).ok_or_else(|| CodegenError::ForeignTarget(target.processor()))
}
