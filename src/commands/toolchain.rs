//! The system's C compiler and archiver, which turn the parts of a library into one file.

use std::env::{self, VarError};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use loopwright_core::aot::Library;
use loopwright_core::target::Isa;

/// Tools that were found to make code for one architecture.
pub struct Toolchain {
    compiler: Tool,
    archiver: Tool,
}

impl Toolchain {
    pub fn new(isa: Isa) -> Result<Toolchain> {
        let architecture = if isa == Isa::Aarch64 { "aarch64" } else { "x86_64" };
        let cross = format!("{architecture}-linux-gnu-gcc");
        let compiler = Tool::new("CC", if isa.is_native() { "cc" } else { &cross })?;
        let macros = compiler.run(["-dM", "-E", "-x", "c", "/dev/null"])?;
        ensure!(
            [architecture, "LP64"].iter().all(|name| macros.contains(&format!("#define __{name}__ "))),
            "`{}` does not compile for {architecture}\n  help: name a compiler that does, as in CC={cross}",
            compiler.words.join(" ")
        );
        Ok(Toolchain { compiler, archiver: Tool::new("AR", "ar")? })
    }

    pub fn archive(&self, library: &Library) -> Result<Vec<u8>> {
        self.build(library, |result, objects| self.archiver.run([&["crsD".into(), result], objects].concat()))
    }

    pub fn shared_object(&self, library: &Library, soname: &str) -> Result<Vec<u8>> {
        let flags = ["-shared", "-pthread", &format!("-Wl,-soname,{soname}"), "-o"].map(PathBuf::from);
        self.build(library, |result, objects| {
            self.compiler.run([&flags[..], &[result], objects, &["-lm".into()]].concat())
        })
    }

    /// Compiles the C parts, and has `pack` join them with the pipeline's code in the file that it is given.
    fn build(
        &self,
        library: &Library,
        pack: impl Fn(PathBuf, &[PathBuf]) -> Result<String>,
    ) -> Result<Vec<u8>> {
        let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
        let path = |name: &str| folder.path().join(name);
        let sources = library.sources.iter().map(|(name, text)| (*name, text.as_bytes()));
        for (name, contents) in sources.chain([("pipeline.o", &library.object[..])]) {
            fs::write(path(name), contents).context("cannot write a temporary file")?;
        }
        let mut objects = vec![path("pipeline.o")];
        for source in
            library.sources.iter().filter(|(name, _)| name.ends_with(".c")).map(|(name, _)| path(name))
        {
            let (flags, object) =
                (["-std=c11", "-O2", "-fPIC", "-pthread", "-c", "-o"], source.with_extension("o"));
            self.compiler.run(flags.map(Path::new).into_iter().chain([&*object, &*source]))?;
            objects.push(object);
        }
        pack(path("library"), &objects)?;
        Ok(fs::read(path("library"))?)
    }
}

/// A program and its first arguments.
struct Tool {
    variable: &'static str,
    words: Vec<String>,
}

impl Tool {
    /// As with `make`, the variable holds words for a shell.
    fn new(variable: &'static str, usual: &str) -> Result<Tool> {
        let words = match env::var(variable) {
            Err(VarError::NotPresent) => Some(Vec::new()),
            text => shlex::split(&text.context(variable)?),
        };
        let words = words.with_context(|| format!("a quote in {variable} is not closed"))?;
        Ok(Tool { variable, words: if words.is_empty() { vec![usual.into()] } else { words } })
    }

    /// Its standard output. It runs in the user's folder, where relative paths among the words start.
    fn run(&self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<String> {
        let (program, variable) = (&self.words[0], self.variable);
        let output = Command::new(program).args(&self.words[1..]).args(arguments).output();
        let output = output
            .with_context(|| format!("cannot run `{program}`; install it, or name another in {variable}"))?;
        ensure!(output.status.success(), "`{program}` failed: {}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}
