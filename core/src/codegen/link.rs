//! Loads object files into this process with LLVM's ORC, which inkwell does not wrap.

use std::ffi::{CStr, CString};
use std::ptr::null_mut;

use llvm_sys::core::LLVMCreateMemoryBufferWithMemoryRangeCopy;
use llvm_sys::error::{LLVMConsumeError, LLVMDisposeErrorMessage, LLVMErrorRef, LLVMGetErrorMessage};
use llvm_sys::orc2::lljit::{
    LLVMOrcCreateLLJIT, LLVMOrcDisposeLLJIT, LLVMOrcLLJITAddObjectFile, LLVMOrcLLJITGetMainJITDylib,
    LLVMOrcLLJITLookup, LLVMOrcLLJITMangleAndIntern, LLVMOrcLLJITRef,
};
use llvm_sys::orc2::{
    LLVMJITEvaluatedSymbol, LLVMJITSymbolFlags, LLVMJITSymbolGenericFlags, LLVMOrcAbsoluteSymbols,
    LLVMOrcCSymbolMapPair, LLVMOrcJITDylibDefine,
};

use super::CodegenError;
use crate::runtime::abi::{self, Entry};

/// Executable memory, which is unmapped on drop.
pub struct Code(LLVMOrcLLJITRef);

// SAFETY: an LLJIT is not tied to a thread.
unsafe impl Send for Code {}
// SAFETY: a shared `Code` offers no operations.
unsafe impl Sync for Code {}

impl Drop for Code {
    fn drop(&mut self) {
        // SAFETY: this is the only owner of the JIT. Consuming a null error does nothing.
        unsafe { LLVMConsumeError(LLVMOrcDisposeLLJIT(self.0)) }
    }
}

/// Links `objects` against each other and the runtime, and finds the pipeline called `entry`.
pub fn load(objects: &[Vec<u8>], entry: &str) -> Result<(Code, Entry), CodegenError> {
    let mut jit = null_mut();
    // SAFETY: a null builder asks for the defaults.
    check(unsafe { LLVMOrcCreateLLJIT(&mut jit, null_mut()) })?;
    let code = Code(jit);
    let mut symbols: Vec<_> = abi::symbols().map(|(name, address)| symbol(&code, name, address)).collect();
    let mut address = 0;
    // SAFETY: the JIT is live, and takes over the symbols' names, their unit and the copies of the
    // objects. The emitter gave `entry` the signature of an `Entry`.
    unsafe {
        let library = LLVMOrcLLJITGetMainJITDylib(jit);
        check(LLVMOrcJITDylibDefine(library, LLVMOrcAbsoluteSymbols(symbols.as_mut_ptr(), symbols.len())))?;
        for object in objects {
            let copy =
                LLVMCreateMemoryBufferWithMemoryRangeCopy(object.as_ptr().cast(), object.len(), c"".as_ptr());
            check(LLVMOrcLLJITAddObjectFile(jit, library, copy))?;
        }
        check(LLVMOrcLLJITLookup(jit, &mut address, c_name(entry).as_ptr()))?;
        Ok((code, std::mem::transmute::<usize, Entry>(address as usize)))
    }
}

fn symbol(code: &Code, name: &str, address: *const ()) -> LLVMOrcCSymbolMapPair {
    let exported = LLVMJITSymbolGenericFlags::LLVMJITSymbolGenericFlagsExported as u8;
    LLVMOrcCSymbolMapPair {
        // SAFETY: the JIT is live, and copies the name.
        Name: unsafe { LLVMOrcLLJITMangleAndIntern(code.0, c_name(name).as_ptr()) },
        Sym: LLVMJITEvaluatedSymbol {
            Address: address as u64,
            Flags: LLVMJITSymbolFlags { GenericFlags: exported, TargetFlags: 0 },
        },
    }
}

fn c_name(name: &str) -> CString {
    CString::new(name).expect("the runtime's symbols are identifiers")
}

fn check(error: LLVMErrorRef) -> Result<(), CodegenError> {
    if error.is_null() {
        return Ok(());
    }
    // SAFETY: the error is live and is consumed once; its text is copied before it is freed.
    unsafe {
        let text = LLVMGetErrorMessage(error);
        let failure = CodegenError::llvm(CStr::from_ptr(text).to_string_lossy());
        LLVMDisposeErrorMessage(text);
        Err(failure)
    }
}
