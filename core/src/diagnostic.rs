//! Errors that point into source text.

use std::fmt;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};

/// Byte offsets into source text.
pub type Span = std::ops::Range<usize>;

/// What went wrong, where, and what to try.
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub message: String,
    pub span: Option<Span>,
    pub notes: Vec<String>,
    pub help: Option<String>,
}

impl Diagnostic {
    pub fn error(message: impl Into<String>) -> Diagnostic {
        Diagnostic { message: message.into(), span: None, notes: Vec::new(), help: None }
    }

    /// Points at `span`, unless it has a place already: the first is the most precise.
    pub fn at(mut self, span: Span) -> Diagnostic {
        self.span.get_or_insert(span);
        self
    }

    pub fn note(mut self, note: impl Into<String>) -> Diagnostic {
        self.notes.push(note.into());
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Diagnostic {
        self.help = Some(help.into());
        self
    }

    /// Offers the candidate nearest to a misspelt name as help, if one is near enough.
    pub fn suggest<S: AsRef<str>>(self, wrong: &str, candidates: impl IntoIterator<Item = S>) -> Diagnostic {
        const LONGEST_COMPARED: usize = 100;
        let nearest = candidates
            .into_iter()
            .filter(|name| wrong.len().max(name.as_ref().len()) <= LONGEST_COMPARED)
            .map(|name| {
                let distance = strsim::osa_distance(&wrong.to_lowercase(), &name.as_ref().to_lowercase());
                (distance, name.as_ref().to_owned())
            })
            .filter(|(distance, name)| *distance <= (wrong.len() + 1) / 3 && name != wrong)
            .min();
        match nearest {
            Some((_, name)) => self.help(format!("did you mean `{name}`?")),
            None => self,
        }
    }

    /// The whole report, from `error:` on, with the file, line, column and source line.
    pub fn render(&self, path: &str, source: &str) -> String {
        // A byte order mark takes no column.
        let text = source.trim_start_matches('\u{feff}');
        let place =
            |offset: usize| text.floor_char_boundary(offset.saturating_sub(source.len() - text.len()));
        let title = Level::ERROR.primary_title(&self.message);
        let group = match &self.span {
            Some(span) => {
                let annotation = AnnotationKind::Primary.span(place(span.start)..place(span.end));
                title.element(Snippet::source(text).path(path).annotation(annotation))
            }
            None => title.element(annotate_snippets::Origin::path(path)),
        };
        let notes = self.notes.iter().map(|note| Level::NOTE.message(note));
        let help = self.help.iter().map(|help| Level::HELP.message(help));
        Renderer::plain().render(&[group.elements(notes.chain(help))])
    }
}

/// The report without its place, for when there is no source text.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.message)?;
        self.notes.iter().try_for_each(|note| write!(f, "\n  note: {note}"))?;
        self.help.iter().try_for_each(|help| write!(f, "\n  help: {help}"))
    }
}

impl std::error::Error for Diagnostic {}

/// `1 value`, `2 values`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Returns a [`Diagnostic`] with a formatted message.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::diagnostic::Diagnostic::error(format!($($message)*)).into())
    };
}

pub(crate) use refuse;
