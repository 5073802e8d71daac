//! `loopwright compile`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use clap::Args;
use loopwright_core::aot::{self, Library};
use serde_json::json;

use super::bindings::PipelineFlags;
use super::flags::{CompileFlags, ReportFlags, ScheduleFlags};
use super::trials::pipeline_name;
use crate::files;

/// Write a static library and a C header, for programs that have no Loopwright
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  loopwright compile blur.lw --schedule blur.schedule -o build\n  \
                        cc main.c -Ibuild build/libblur.a -lpthread -lm")]
pub struct Compile {
    #[command(flatten)]
    pipeline: PipelineFlags,

    /// The folder for libNAME.a and NAME.h
    #[arg(short = 'o', value_name = "DIR")]
    folder: PathBuf,

    /// The function is lw_NAME [default: the file's name, with _ for what C does not allow]
    #[arg(long, value_parser = name)]
    name: Option<String>,

    #[command(flatten)]
    schedule: ScheduleFlags,

    #[command(flatten)]
    compile: CompileFlags,

    #[command(flatten)]
    report: ReportFlags,
}

impl Compile {
    pub fn execute(self) -> Result<()> {
        let (pipeline, bindings, mut sources) = self.pipeline.load(self.schedule.ledger())?;
        let name =
            self.name.unwrap_or_else(|| pipeline_name(&self.pipeline.file).replace(|c| !is_allowed(c), "_"));
        let [header_file, library_file] =
            sources.ledger.in_folder(&self.folder, [&format!("{name}.h"), &format!("lib{name}.a")])?;
        let (function, compiler) = (format!("lw_{name}"), self.compile.compiler());
        let schedule = self.schedule.schedule(&pipeline, &bindings, &self.compile)?;
        let module = compiler.lower(&pipeline, &schedule, &mut |_, _, _| {})?;
        let library = aot::library(&module, &compiler.options(), &function)?;
        let archive = archive(&library)?;

        files::write_all(&[(&header_file, library.header.into()), (&library_file, archive)])?;
        let (header, library) = (header_file.path().display(), library_file.path().display());
        let fields =
            json!({ "function": function, "header": header.to_string(), "library": library.to_string() });
        self.report.print(&fields, &format!("{function} is declared in {header} and defined in {library}\n"))
    }
}

/// Has the system's tools compile the C parts, and pack them with the pipeline's code.
fn archive(library: &Library) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let sources = library.sources.iter().map(|(name, text)| (*name, text.as_bytes()));
    for (name, contents) in sources.chain([("pipeline.o", &library.object[..])]) {
        fs::write(folder.path().join(name), contents).context("cannot write a temporary file")?;
    }
    let stems = || library.sources.iter().filter_map(|(name, _)| name.strip_suffix(".c"));
    let flags = ["-std=c11", "-O2", "-fPIC", "-pthread", "-c"].map(String::from);
    run_tool("CC", "cc", flags.into_iter().chain(stems().map(|stem| format!("{stem}.c"))), folder.path())?;
    let flags = ["crsD", "library.a", "pipeline.o"].map(String::from);
    run_tool("AR", "ar", flags.into_iter().chain(stems().map(|stem| format!("{stem}.o"))), folder.path())?;
    Ok(fs::read(folder.path().join("library.a"))?)
}

fn run_tool(
    variable: &str,
    usual: &str,
    arguments: impl Iterator<Item = String>,
    folder: &Path,
) -> Result<()> {
    let tool: OsString = env::var_os(variable).unwrap_or(usual.into());
    let output = Command::new(&tool).args(arguments).current_dir(folder).output();
    let output = output.with_context(|| {
        format!("cannot run `{}`; install it, or name another in {variable}", tool.display())
    })?;
    ensure!(
        output.status.success(),
        "`{}` failed: {}",
        tool.display(),
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(())
}

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn name(text: &str) -> Result<String> {
    ensure!(!text.is_empty() && text.chars().all(is_allowed), "use letters, digits and underscores");
    Ok(text.into())
}
