//! Text: `.lw` files and schedules, read with spans and written so that they read back.

pub mod cursor;
mod elaborate;
pub mod lexer;
mod parser;
mod print;
mod schedule;
pub mod syntax;
#[cfg(test)]
mod tests;

pub use lexer::quote;
pub use print::{print, print_expr};
pub use schedule::{ChainSpans, ScheduleText, parse_amount, parse_schedule};

use crate::diagnostic::Diagnostic;
use crate::ir::Expr;
use crate::pipeline::{Parts, Pipeline};
use cursor::Cursor;

/// What a `.lw` file holds.
#[derive(Clone, Debug)]
pub struct Program {
    pub pipeline: Pipeline,
    /// From its `schedule { }` block.
    pub schedule: Option<ScheduleText>,
}

/// Reads a `.lw` file.
pub fn parse(source: &str) -> Result<Program, Diagnostic> {
    let (statements, schedule) = Cursor::new(source)?.file()?;
    let pipeline = elaborate::pipeline(&statements, source.len())?;
    let schedule = schedule.map(|block| ScheduleText::read(block, &pipeline)).transpose()?;
    Ok(Program { pipeline, schedule })
}

impl Cursor {
    /// Takes an expression over the parameters and buffer fields of a pipeline, such as a split factor.
    pub fn uniform(&mut self, parts: &Parts) -> Result<Expr, Diagnostic> {
        let term = self.term()?;
        elaborate::uniform(&term, parts).map_err(|fault| fault.at(term.span.clone()))
    }
}
