//! `--target`.

use loopwright_core::target::{Isa, Target};

use crate::folder::Folder;

const SCALE: &str = "input a: f32[x, y] estimate [512, 64]\noutput b(x, y) like a = a(x, y) * 3.0";

/// Whether the code that a search gives for `target` multiplies in registers marked by `register`.
fn multiplies_in(target: &str, register: &str) -> bool {
    let assembly = Folder::with(SCALE).ok(&format!("emit p.lw --as asm --target {target}"));
    assembly.lines().any(|line| line.contains("mul") && line.contains(register))
}

#[test]
fn each_target_uses_its_full_vector_width() {
    assert!(multiplies_in("sse2", "xmm") && !multiplies_in("sse2", "ymm"));
    assert!(multiplies_in("avx2", "ymm") && !multiplies_in("avx2", "zmm"));
    assert!(multiplies_in("avx512", "zmm"));
    assert!(multiplies_in("aarch64", ".4s"));
    let widest = match Target::host().isa {
        Isa::Sse2 => "xmm",
        Isa::Avx2 => "ymm",
        Isa::Avx512 => "zmm",
        Isa::Aarch64 => ".4s",
    };
    assert!(multiplies_in("host", widest));
}

#[test]
fn a_target_runs_or_is_refused() {
    let folder = Folder::blur();
    folder.ok("run p.lw --interpret --input in.npy --output want.npy");
    let runnable: &[&str] = match Target::host().isa {
        Isa::Sse2 => &["host", "sse2"],
        Isa::Avx2 => &["host", "sse2", "avx2"],
        Isa::Avx512 => &["host", "sse2", "avx2", "avx512"],
        Isa::Aarch64 => &["host", "aarch64"],
    };
    for target in ["host", "sse2", "avx2", "avx512", "aarch64"] {
        let run = format!("run p.lw --target {target} --input in.npy --output {target}.npy");
        if runnable.contains(&target) {
            folder.ok(&run);
            assert_eq!(folder.load::<u8>(&format!("{target}.npy")), folder.load::<u8>("want.npy"));
        } else {
            folder.fails(&run, &["cannot run"]);
            folder.fails(&format!("bench p.lw --target {target}"), &["cannot run"]);
        }
    }
}
