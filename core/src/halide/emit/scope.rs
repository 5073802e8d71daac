//! The statements of one emitted function, and the identifiers that they use.

use super::Language;
use crate::halide::names::unnumbered;
use crate::source::Identifiers;

/// The optional pieces of source that a function relies on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Helper {
    Lookup,
    Parameter,
    Table,
}

pub struct Scope {
    pub language: Language,
    /// Each may span lines. An empty one is a blank line.
    pub statements: Vec<String>,
    pub helpers: std::collections::BTreeSet<Helper>,
    identifiers: Identifiers,
}

impl Scope {
    pub fn new(language: Language) -> Scope {
        Scope {
            language,
            statements: Vec::new(),
            helpers: Default::default(),
            identifiers: Identifiers::default(),
        }
    }

    pub fn add(&mut self, statement: String) {
        self.statements.push(statement);
    }

    pub fn paragraph(&mut self) {
        if self.statements.last().is_some_and(|last| !last.is_empty()) {
            self.add(String::new());
        }
    }

    /// A new identifier, as like `name` as is safe.
    pub fn identifier(&mut self, name: &str) -> String {
        self.identifiers.fresh(&unnumbered(name))
    }

    /// Gives `value` a new identifier, which it returns.
    pub fn bind(&mut self, class: &str, name: &str, value: &str) -> String {
        let identifier = self.identifier(name);
        self.add(self.language.assign(class, &identifier, value));
        identifier
    }

    /// Makes a `class` of Halide's under a new identifier, which it returns.
    pub fn construct(&mut self, class: &str, name: &str, args: &[String]) -> String {
        let identifier = self.identifier(name);
        self.add(self.language.construct(class, &identifier, args));
        identifier
    }
}
