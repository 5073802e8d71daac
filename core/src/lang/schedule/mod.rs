//! Schedule text: chains of directives that read as they do in Halide.

mod json;
mod migrate;
mod parse;
mod print;

use super::cursor::Cursor;
use crate::diagnostic::{Diagnostic, Span};
use crate::ir::{Expr, Memory, Partition};
use crate::pipeline::Pipeline;
use crate::schedule::{Alignment, Plan, Schedule, ScheduleError};

/// A schedule, and where its parts stand in the text that it was read from.
#[derive(Clone, Debug, PartialEq)]
pub struct ScheduleText {
    pub schedule: Schedule,
    /// One for each chain.
    pub spans: Vec<ChainSpans>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ChainSpans {
    pub func: Span,
    pub directives: Vec<Span>,
}

/// Reads a schedule, bare or in a `schedule { }` block. `pipeline` gives its expressions their
/// meaning; whether it is legal is for [`ScheduleText::apply`] to say.
pub fn parse_schedule(source: &str, pipeline: &Pipeline) -> Result<ScheduleText, Diagnostic> {
    let mut cursor = Cursor::new(source)?;
    if !(cursor.peek().is("schedule") && cursor.peek_ahead(1).is("{")) {
        return ScheduleText::read(cursor, pipeline);
    }
    cursor.advance();
    let text = ScheduleText::read(cursor.braced()?, pipeline)?;
    if cursor.at_end() { Ok(text) } else { Err(cursor.unexpected("the end of the file")) }
}

/// Reads an expression over the parameters and the buffers' sizes, such as a directive takes.
pub fn parse_amount(source: &str, pipeline: &Pipeline) -> Result<Expr, Diagnostic> {
    let mut cursor = Cursor::new(source)?;
    let amount = cursor.uniform(pipeline)?;
    if cursor.at_end() { Ok(amount) } else { Err(cursor.unexpected("the end of the expression")) }
}

impl ScheduleText {
    /// [`Schedule::apply`], with an error that points at the directive.
    pub fn apply(&self, pipeline: &Pipeline) -> Result<Plan, Diagnostic> {
        self.schedule.apply(pipeline).map_err(|error| self.locate(error))
    }

    /// An error of this schedule, at its place in the text.
    pub fn locate(&self, error: ScheduleError) -> Diagnostic {
        let ScheduleError { chain, directive, reason, notes, help } = error;
        let span = self.spans.get(chain).map(|spans| directive.map_or(&spans.func, |i| &spans.directives[i]));
        Diagnostic { message: reason, span: span.cloned(), notes, help }
    }
}

/// The bare word for [`OUTERMOST`](crate::schedule::OUTERMOST).
const OUTERMOST_WORD: &str = "outermost";

const MEMORIES: [(&str, Memory); 4] = [
    ("auto", Memory::Auto),
    ("heap", Memory::Heap),
    ("stack", Memory::Stack),
    ("register", Memory::Register),
];
const POLICIES: [(&str, Partition); 3] =
    [("auto", Partition::Auto), ("never", Partition::Never), ("always", Partition::Always)];
const ALIGNMENTS: [(&str, Alignment); 3] =
    [("start", Alignment::Start), ("end", Alignment::End), ("none", Alignment::None)];
