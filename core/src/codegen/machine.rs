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

/// LLVM's optimizer and back end for one target, for use on one thread.
pub struct Machine(TargetMachine);

impl Machine {
    pub fn new(target: &Target) -> Result<Machine, CodegenError> {
        static INITIALIZE: Once = Once::new();
        INITIALIZE.call_once(|| {
            LlvmTarget::initialize_x86(&InitializationConfig::default());
            LlvmTarget::initialize_aarch64(&InitializationConfig::default());
            let argv = [c"loopwright"].iter().chain(FLAGS).map(|flag| flag.as_ptr()).collect_vec();
            // SAFETY: these are as many static C strings as the count says.
            unsafe { LLVMParseCommandLineOptions(argv.len() as i32, argv.as_ptr(), c"".as_ptr()) };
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

fn is_host_architecture(target: &Target) -> bool {
    (target.isa == Isa::Aarch64) == cfg!(target_arch = "aarch64")
}

pub fn check_runnable(target: &Target) -> Result<(), CodegenError> {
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
pub fn feature_string(target: &Target) -> String {
    // A virtual machine may hide instructions that the processor's name implies.
    let hidden = (target.isa == Isa::Avx2).then(|| "-avx512f".to_string());
    target.features.iter().map(|feature| format!("+{feature}")).chain(hidden).join(",")
}
