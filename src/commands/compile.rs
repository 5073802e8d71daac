//! `loopwright compile`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use loopwright_core::aot;
use serde_json::json;

use super::bindings::PipelineFlags;
use super::flags::{CompileFlags, ReportFlags, ScheduleFlags};
use super::toolchain::Toolchain;
use super::trials::pipeline_name;
use crate::files;

/// Write a library and a C header, for programs that have no Loopwright
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  loopwright compile blur.lw --schedule blur.schedule -o build\n  \
                        cc main.c -Ibuild build/libblur.a -lpthread -lm")]
pub struct Compile {
    #[command(flatten)]
    pipeline: PipelineFlags,

    /// The folder for libNAME.a and NAME.h
    #[arg(short = 'o', value_name = "DIR")]
    folder: PathBuf,

    /// Write libNAME.so in place of libNAME.a
    #[arg(long)]
    shared: bool,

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
        let (pipeline, bindings, mut sources) = self.pipeline.load(self.schedule.ledger(&self.compile))?;
        let name =
            self.name.unwrap_or_else(|| pipeline_name(&self.pipeline.file).replace(|c| !is_allowed(c), "_"));
        let file_name = format!("lib{name}.{}", if self.shared { "so" } else { "a" });
        let [header_file, library_file] =
            sources.ledger.in_folder(&self.folder, [&format!("{name}.h"), &file_name])?;
        let (function, compiler) = (format!("lw_{name}"), self.compile.compiler());
        let toolchain = Toolchain::new(compiler.target.0.isa)?;
        let schedule = self.schedule.schedule(&pipeline, &bindings, &self.compile)?;
        let module = compiler.lower(&pipeline, &schedule, &mut |_, _, _| {})?;
        let library = aot::library(&module, &compiler.options(), &function)?;
        let code = if self.shared {
            toolchain.shared_object(&library, &file_name)
        } else {
            toolchain.archive(&library)
        }?;

        files::write_all(&[(&header_file, library.header.into()), (&library_file, code)])?;
        let (header, library) = (header_file.path().display(), library_file.path().display());
        let fields =
            json!({ "function": function, "header": header.to_string(), "library": library.to_string() });
        self.report.print(&fields, &format!("{function} is declared in {header} and defined in {library}\n"))
    }
}

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

fn name(text: &str) -> Result<String> {
    ensure!(!text.is_empty() && text.chars().all(is_allowed), "use letters, digits and underscores");
    Ok(text.into())
}
