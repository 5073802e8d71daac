//! Lets binaries find LLVM and libtorch with no variables set. The autoscheduler crate uses it too.

fn main() {
    let folders = std::env::var("DEP_LOOPWRIGHT_COST_MODEL_RPATH").expect("the cost model names the folders");
    // `scripts/install` copies the libraries to the first of these.
    println!("cargo::rustc-link-arg=-Wl,-rpath,$ORIGIN/../lib/loopwright:{folders}");
    println!("cargo::rerun-if-env-changed=DEP_LOOPWRIGHT_COST_MODEL_RPATH");
}
