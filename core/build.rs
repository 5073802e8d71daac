//! Lets this crate's tests find LLVM, and tells the crates above where it is.

fn main() {
    let folder = std::env::var("DEP_LLVM_22_LIBDIR").expect("llvm-sys names its library folder");
    println!("cargo::rustc-link-arg=-Wl,-rpath,{folder}");
    println!("cargo::metadata=rpath={folder}");
    println!("cargo::rerun-if-changed=build.rs");
}
