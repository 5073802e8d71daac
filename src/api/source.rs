//! Text that errors can point into.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use loopwright_core::diagnostic::Diagnostic;
use loopwright_core::lang::{self, Program};

use crate::Error;

/// The most bytes that a pipeline's or a schedule's file may have.
const LARGEST_FILE: u64 = 256 << 20;

#[derive(Debug)]
pub struct Source {
    name: String,
    pub text: String,
}

impl Source {
    pub fn inline(text: &str) -> Source {
        Source { name: "<text>".into(), text: text.into() }
    }

    pub fn read(path: &Path) -> Result<Source> {
        let name = path.display().to_string();
        let not_text = || {
            anyhow!(
                "`{name}` is not UTF-8 text\n  help: save it as UTF-8; a file from Halide must end in .hlpipe"
            )
        };
        let text = String::from_utf8(read_bytes(path)?).map_err(|_| not_text())?;
        Ok(Source { name, text })
    }

    /// The pipeline in this text. It may import others if it is from the file at `path`.
    pub fn program(&self, path: Option<&Path>) -> crate::Result<Program> {
        let read = |path: &Path| {
            let text = Source::read(path).map_err(|error| format!("{error:#}"))?.text;
            Ok((path.canonicalize().map_err(|error| error.to_string())?, text))
        };
        let program = match path.and_then(Path::parent) {
            Some(folder) => lang::parse_in(&self.text, folder, &read),
            None => lang::parse(&self.text),
        };
        program.map_err(|fault| self.error(&fault))
    }

    pub fn error(&self, diagnostic: &Diagnostic) -> Error {
        // Whoever prints an error puts this word before it.
        let report = diagnostic.render(&self.name, &self.text);
        Error(anyhow!(report.trim_start_matches("error: ").to_owned()))
    }
}

pub fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(LARGEST_FILE + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read `{}`", path.display()))?;
    ensure!(
        bytes.len() as u64 <= LARGEST_FILE,
        "`{}` is above the limit of {} MiB",
        path.display(),
        LARGEST_FILE >> 20
    );
    Ok(bytes)
}
