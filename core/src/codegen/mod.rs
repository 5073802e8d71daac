//! From statements to machine code, through LLVM.
