//! Compiles the functions of one LLVM module on several threads.
//!
//! LLVM's data belongs to one thread, so each helper reads its own copy of the module from bitcode,
//! and drops the functions that are not its share.

use std::cmp::Reverse;
use std::num::NonZero;
use std::thread;

use inkwell::context::Context;
use inkwell::memory_buffer::MemoryBuffer;
use inkwell::module::{Linkage, Module};
use inkwell::targets::FileType;
use inkwell::values::FunctionValue;
use itertools::Itertools;

use super::CodegenError;
use super::machine::Machine;
use crate::target::Target;

/// Fewer instructions than this do not pay for a thread.
const LEAST_SHARE: usize = 300;
/// LLVM recurses deeply on long chains of instructions.
const STACK_BYTES: usize = 64 << 20;

/// Object files that together define every function of `module`. Calls `optimized` when the calling
/// thread's share has been through the passes.
pub fn compile(
    module: &Module,
    machine: &Machine,
    target: &Target,
    optimized: impl FnOnce(),
) -> Result<Vec<Vec<u8>>, CodegenError> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let owners = assign(&definitions(module).map(instruction_count).collect_vec(), cores.min(target.threads));
    let helpers = 1..=owners.iter().copied().max().unwrap_or(0);
    let bitcode =
        if helpers.is_empty() { Vec::new() } else { module.write_bitcode_to_memory().as_slice().to_vec() };
    let help = &|share| {
        let (context, machine) = (Context::create(), Machine::new(target)?);
        let buffer = MemoryBuffer::create_from_memory_range_copy(&bitcode, "module");
        let module = Module::parse_bitcode_from_buffer(&buffer, &context).map_err(CodegenError::llvm)?;
        compile_share(&module, &machine, &owners, share, || ())
    };
    thread::scope(|scope| {
        let spawn =
            |share| thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, move || help(share));
        let helpers: Vec<_> = helpers.map(spawn).try_collect().map_err(CodegenError::llvm)?;
        let own = compile_share(module, machine, &owners, 0, optimized);
        let others = helpers.into_iter().map(|helper| helper.join().expect("compiling does not panic"));
        [own].into_iter().chain(others).collect()
    })
}

fn compile_share(
    module: &Module,
    machine: &Machine,
    owners: &[usize],
    share: usize,
    optimized: impl FnOnce(),
) -> Result<Vec<u8>, CodegenError> {
    for (function, &owner) in definitions(module).zip(owners) {
        function.set_linkage(if owner == share { Linkage::External } else { Linkage::AvailableExternally });
    }
    machine.run_passes(module, "elim-avail-extern,globaldce")?;
    machine.optimize(module)?;
    optimized();
    machine.write(module, FileType::Object)
}

fn definitions<'ctx>(module: &Module<'ctx>) -> impl Iterator<Item = FunctionValue<'ctx>> {
    module.get_functions().filter(|function| function.count_basic_blocks() > 0)
}

fn instruction_count(function: FunctionValue) -> usize {
    function.get_basic_block_iter().map(|block| block.get_instructions().count()).sum()
}

/// The thread that compiles each function: the largest goes first, to whichever has least so far.
fn assign(sizes: &[usize], threads: usize) -> Vec<usize> {
    let mut loads = vec![0; threads.min(sizes.iter().sum::<usize>() / LEAST_SHARE).max(1)];
    let mut owners = vec![0; sizes.len()];
    for function in (0..sizes.len()).sorted_by_key(|&function| Reverse(sizes[function])) {
        owners[function] = loads.iter().position_min().unwrap_or(0);
        loads[owners[function]] += sizes[function];
    }
    owners
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shares_are_even_and_worth_a_thread() {
        assert_eq!(assign(&[400, 900, 300, 300], 2), [1, 0, 1, 1]);
        assert_eq!(assign(&[100, 100, 100], 8), [0, 0, 0]);
    }
}
