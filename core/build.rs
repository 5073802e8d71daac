//! Links LLVM statically, with the two back ends alone, and takes this crate's fingerprint.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, io};

const PREFIX: &str = "LLVM_SYS_221_PREFIX";
const COMPONENTS: [&str; 4] = ["x86", "aarch64", "orcjit", "passes"];

fn main() -> io::Result<()> {
    let prefix = env::var_os(PREFIX).expect("LLVM is not set up; run `eval \"$(scripts/env)\"` first");
    let prefix = PathBuf::from(prefix);
    let config = |flags: &[&str]| {
        let answer = Command::new(prefix.join("bin/llvm-config")).args(flags).output()?;
        assert!(answer.status.success(), "llvm-config: {}", String::from_utf8_lossy(&answer.stderr));
        io::Result::Ok(String::from_utf8_lossy(&answer.stdout).into_owned())
    };
    let flags = config(&[&["--link-static", "--libs"][..], &COMPONENTS].concat())?;
    link(
        &prefix,
        flags.split_whitespace().map(|flag| flag.trim_start_matches("-l")).chain(["z", "zstd", "stdc++"]),
    )?;

    let mut hasher = DefaultHasher::new();
    config(&["--version"])?.hash(&mut hasher);
    for file in files(Path::new("src")) {
        fs::read(file)?.hash(&mut hasher);
    }
    println!("cargo::rustc-env=FINGERPRINT={:016x}", hasher.finish());
    println!("cargo::rerun-if-changed=src");
    println!("cargo::rerun-if-env-changed={PREFIX}");
    Ok(())
}

/// Takes each library from an archive in `prefix`, or else from the system. The linker is shown nothing else of
/// `prefix`, whose shared libraries may be newer than those of the machine that will run the result.
fn link<'a>(prefix: &Path, libraries: impl Iterator<Item = &'a str>) -> io::Result<()> {
    let (folder, all) =
        (PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it")), files(&prefix.join("lib")));
    for library in libraries {
        let name = format!("lib{library}.a");
        let Some(archive) = all.iter().find(|path| path.ends_with(&name)) else {
            println!("cargo::rustc-link-lib=dylib={library}");
            continue;
        };
        let _ = fs::remove_file(folder.join(&name));
        std::os::unix::fs::symlink(archive, folder.join(&name))?;
        println!("cargo::rustc-link-lib=static:-bundle={library}");
    }
    println!("cargo::rustc-link-search=native={}", folder.display());
    Ok(())
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}
