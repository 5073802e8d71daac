//! Text: `.lw` files and schedules, read with spans and written so that they read back.

pub mod cursor;
mod elaborate;
mod import;
pub mod lexer;
mod parser;
mod print;
mod schedule;
pub mod syntax;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

pub use import::ReadFile;
pub use lexer::quote;
pub use print::{print, print_expr};
pub use schedule::{ChainSpans, ScheduleText, parse_amount, parse_schedule};

use crate::diagnostic::Diagnostic;
use crate::ir::Expr;
use crate::pipeline::{Parts, Pipeline};
use cursor::Cursor;
use import::Imports;

/// What a `.lw` file holds.
#[derive(Clone, Debug)]
pub struct Program {
    pub pipeline: Pipeline,
    /// From its `schedule { }` block.
    pub schedule: Option<ScheduleText>,
    /// The other files that it was read from.
    pub imports: Vec<PathBuf>,
}

/// Reads `.lw` text that stands alone.
pub fn parse(source: &str) -> Result<Program, Diagnostic> {
    parse_in(source, Path::new(""), &|_| {
        Err("only a pipeline that is loaded from a file can import another".into())
    })
}

/// Reads a `.lw` file that is in `folder`.
pub fn parse_in(source: &str, folder: &Path, read: ReadFile) -> Result<Program, Diagnostic> {
    let ((statements, schedule), mut imports) = (Cursor::new(source)?.file()?, Imports::new(source, read));
    let pipeline = (imports.expand(statements, folder))
        .and_then(|statements| elaborate::pipeline(&statements, imports.end))
        .map_err(|fault| imports.locate(fault))?;
    let schedule = schedule.map(|block| ScheduleText::read(block, &pipeline)).transpose()?;
    Ok(Program { pipeline, schedule, imports: imports.files.into_iter().map(|file| file.path).collect() })
}

impl Cursor {
    /// Takes an expression over the parameters and buffer fields of a pipeline, such as a split factor.
    pub fn uniform(&mut self, parts: &Parts) -> Result<Expr, Diagnostic> {
        let term = self.term()?;
        elaborate::uniform(&term, parts).map_err(|fault| fault.at(term.span.clone()))
    }
}
