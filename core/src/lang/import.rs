//! `import`: the defs and the constants of other files.
//!
//! Each file's spans start where those of the one before end, so one span tells the file and the place.

use std::path::{Path, PathBuf};

use super::cursor::Cursor;
use super::syntax::{Statement, StatementKind};
use crate::diagnostic::{Diagnostic, Span};

/// How many files one pipeline may import, directly or not.
const MOST_FILES: usize = 256;

/// Gives a file's text, and the one path that it has however it is named. An error is a message.
pub type ReadFile<'a> = &'a dyn Fn(&Path) -> Result<(PathBuf, String), String>;

pub struct Imports<'a> {
    read: ReadFile<'a>,
    pub files: Vec<File>,
    /// Of the spans so far.
    pub end: usize,
}

pub struct File {
    pub path: PathBuf,
    text: String,
    start: usize,
    /// Of the statement that imports it.
    cause: Span,
}

impl<'a> Imports<'a> {
    pub fn new(source: &str, read: ReadFile<'a>) -> Imports<'a> {
        Imports { read, files: Vec::new(), end: source.len() }
    }

    /// `statements`, with those of each file in place of its first `import`. Paths start from `folder`.
    pub fn expand(
        &mut self,
        statements: Vec<Statement>,
        folder: &Path,
    ) -> Result<Vec<Statement>, Diagnostic> {
        let mut all = Vec::new();
        for statement in statements {
            match &statement.kind {
                StatementKind::Import(name) => all.extend(self.file(&folder.join(name), statement.span)?),
                _ => all.push(statement),
            }
        }
        Ok(all)
    }

    fn file(&mut self, path: &Path, cause: Span) -> Result<Vec<Statement>, Diagnostic> {
        let refusal = |message: String| Diagnostic::error(message).at(cause.clone());
        let (path, text) = (self.read)(path).map_err(refusal)?;
        if self.files.iter().any(|file| file.path == path) {
            return Ok(Vec::new());
        }
        if self.files.len() == MOST_FILES {
            return Err(refusal(format!("a pipeline may import at most {MOST_FILES} files")));
        }
        let (start, cursor) = (self.end + 1, Cursor::from_offset(&text, self.end + 1));
        self.end = start + text.len();
        self.files.push(File { path: path.clone(), text, start, cause });
        let (statements, schedule) = cursor?.file()?;
        let is_foreign = |it: &&Statement| {
            !matches!(it.kind, StatementKind::Def(_) | StatementKind::Bind { .. } | StatementKind::Import(_))
        };
        if let Some(span) =
            statements.iter().find(is_foreign).map(|it| it.span.clone()).or(schedule.map(|it| it.span()))
        {
            let fault =
                Diagnostic::error("a file that is imported may have only defs, constants and imports");
            return Err(fault.at(span).help("move what the pipelines share to a file of its own"));
        }
        self.expand(statements, path.parent().unwrap_or(&path))
    }

    /// `fault`, pointing at the pipeline's own `import`, with a note for each place in another file.
    pub fn locate(&self, mut fault: Diagnostic) -> Diagnostic {
        while let Some(start) = fault.span.as_ref().map(|span| span.start)
            && let Some(file) = self.files.iter().rfind(|file| file.start <= start)
        {
            let number = file.text.bytes().take(start - file.start).filter(|&byte| byte == b'\n').count();
            let line =
                file.text.lines().nth(number).unwrap_or_default().trim_matches([' ', '\t', '\u{feff}']);
            fault.notes.push(format!("at {}:{}: {line:.100}", file.path.display(), number + 1));
            fault.span = Some(file.cause.clone());
        }
        fault
    }
}
