//! Lets this crate's tests find LLVM and libtorch, and tells the crates above where they are.

use std::env;

fn main() {
    let llvm = env::var("DEP_LOOPWRIGHT_CORE_RPATH").expect("the core names LLVM's folder");
    let torch = env::var("DEP_TCH_LIBTORCH_LIB").expect("torch-sys names its library folder");
    println!("cargo::rustc-link-arg=-Wl,-rpath,{llvm}:{torch}");
    println!("cargo::metadata=rpath={llvm}:{torch}");
    println!("cargo::rerun-if-changed=build.rs");
}
