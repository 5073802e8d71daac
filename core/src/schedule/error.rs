//! Why a schedule is refused.

use std::fmt::{self, Display};

use itertools::Itertools;

use crate::diagnostic::Diagnostic;
use crate::ir::Name;

/// An illegal schedule: which directive is at fault, and why.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub struct ScheduleError {
    /// An index into the schedule's chains.
    pub chain: usize,
    /// An index into that chain's directives; none when its Func is at fault.
    pub directive: Option<usize>,
    pub reason: String,
    pub notes: Vec<String>,
    pub help: Option<String>,
}

impl Display for ScheduleError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.reason)?;
        self.notes.iter().try_for_each(|note| write!(f, "\nnote: {note}"))?;
        self.help.iter().try_for_each(|help| write!(f, "\nhelp: {help}"))
    }
}

/// Where a directive stands in its schedule.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Position {
    pub chain: usize,
    pub directive: Option<usize>,
}

/// A [`ScheduleError`] that does not know its position yet.
#[derive(Debug)]
pub(super) struct Refusal {
    reason: String,
    notes: Vec<String>,
    help: Option<String>,
}

pub(super) type Checked<T = ()> = Result<T, Refusal>;

impl Refusal {
    pub fn new(reason: impl Into<String>) -> Refusal {
        Refusal { reason: reason.into(), notes: Vec::new(), help: None }
    }

    pub fn note(mut self, note: impl Into<String>) -> Refusal {
        self.notes.push(note.into());
        self
    }

    pub fn help(self, help: impl Into<String>) -> Refusal {
        Refusal { help: Some(help.into()), ..self }
    }

    pub fn at(self, Position { chain, directive }: Position) -> ScheduleError {
        ScheduleError { chain, directive, reason: self.reason, notes: self.notes, help: self.help }
    }
}

impl From<Diagnostic> for Refusal {
    fn from(Diagnostic { message, notes, help, .. }: Diagnostic) -> Refusal {
        Refusal { reason: message, notes, help }
    }
}

/// A stage as a schedule addresses it, in backquotes.
pub(super) fn stage_label(func: Name, stage: usize) -> String {
    match stage.checked_sub(1) {
        None => format!("`{func}`"),
        Some(update) => format!("`{func}.update({update})`"),
    }
}

/// The first few of `names`, in backquotes.
pub(super) fn listed(names: impl IntoIterator<Item = Name>) -> String {
    const MOST: usize = 24;
    let mut names = names.into_iter().map(|name| format!("`{name}`"));
    let list = names.by_ref().take(MOST).join(", ");
    match names.count() {
        _ if list.is_empty() => "none".into(),
        0 => list,
        rest => format!("{list} and {rest} more"),
    }
}

/// Refuses a list that has a name twice.
pub(super) fn distinct(names: impl IntoIterator<Item = Name>) -> Checked {
    match names.into_iter().duplicates().next() {
        Some(name) => Err(Refusal::new(format!("`{name}` is listed twice"))),
        None => Ok(()),
    }
}
