//! Lets the executable find libtorch with no variables set.

fn main() {
    let folder = std::env::var("DEP_TCH_LIBTORCH_LIB").expect("torch-sys names its library folder");
    // `scripts/install` copies the libraries to the first of these.
    println!("cargo::rustc-link-arg=-Wl,--enable-new-dtags,-rpath,$ORIGIN/../lib/loopwright:{folder}");
    println!("cargo::rerun-if-changed=build.rs");
}
