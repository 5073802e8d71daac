//! Text: `.lw` files and schedules, read with spans and written so that they read back.

pub mod cursor;
mod elaborate;
pub mod lexer;
mod parser;
mod print;
pub mod syntax;
#[cfg(test)]
mod tests;

pub use lexer::quote;
pub use print::{print, print_expr};

use crate::diagnostic::Diagnostic;
use crate::ir::Expr;
use crate::pipeline::{Parts, Pipeline};
use cursor::Cursor;

/// What a `.lw` file holds.
#[derive(Clone, Debug)]
pub struct Program {
    pub pipeline: Pipeline,
}

/// Reads a `.lw` file.
pub fn parse(source: &str) -> Result<Program, Diagnostic> {
    let (statements, schedule) = Cursor::new(source)?.file()?;
    let pipeline = elaborate::pipeline(&statements, source.len())?;
    if let Some(block) = schedule {
        return Err(Diagnostic::error("`schedule` blocks are not supported").at(block.span()));
    }
    Ok(Program { pipeline })
}

impl Cursor {
    /// Takes an expression over the parameters and buffer fields of a pipeline, such as a split factor.
    pub fn uniform(&mut self, parts: &Parts) -> Result<Expr, Diagnostic> {
        let term = self.term()?;
        elaborate::uniform(&term, parts).map_err(|fault| fault.at(term.span.clone()))
    }
}
