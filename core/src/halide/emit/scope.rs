//! The statements of one emitted function, and the identifiers that they use.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Language;
use crate::halide::names::unnumbered;
use crate::ir::{Intrinsic, Type};

/// The keywords of both languages, macros of C's library, and what the emitted source itself uses.
const RESERVED: &str = "\
    alignas alignof and and_eq as asm assert async auto await bitand bitor bool break case catch char char8_t \
    char16_t char32_t class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit \
    continue decltype def default del delete do double dynamic_cast elif else enum errno except explicit export \
    extern false finally float for friend from global goto if import in inline int is lambda linux long mutable \
    namespace new noexcept nonlocal not not_eq nullptr operator or or_eq pass private protected public raise \
    register reinterpret_cast requires return short signed sizeof static static_assert static_cast stderr stdin \
    stdout struct switch template this thread_local throw true try typedef typeid typename typeof union unix \
    unsigned using virtual void volatile wchar_t while with xor xor_eq yield \
    cast find funcs hl max min outputs parameter pipeline reinterpret restrict select std strict_float table target";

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
    taken: FxHashSet<String>,
    /// The last number that was added to each wanted identifier.
    numbers: FxHashMap<String, u32>,
}

impl Scope {
    pub fn new(language: Language) -> Scope {
        let taken = RESERVED.split_whitespace().map(String::from).collect();
        Scope {
            language,
            statements: Vec::new(),
            helpers: Default::default(),
            taken,
            numbers: Default::default(),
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

    /// A new identifier, as like `name` as is safe. It is in lower case, as classes and macros are not.
    pub fn identifier(&mut self, name: &str) -> String {
        let lower = unnumbered(name).to_ascii_lowercase();
        let words: Vec<&str> =
            lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty()).collect();
        let mut wanted = words.join("_");
        if !wanted.starts_with(|c: char| c.is_ascii_alphabetic()) {
            wanted.insert(0, 'v');
        }
        let mut identifier = wanted.clone();
        while is_halides(&identifier) || !self.taken.insert(identifier.clone()) {
            let number = self.numbers.entry(wanted.clone()).or_insert(1);
            *number += 1;
            identifier = format!("{wanted}_{number}");
        }
        identifier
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

/// In C++ a variable would hide the function or the type of the same name.
fn is_halides(identifier: &str) -> bool {
    let ty = identifier.strip_suffix("_sat").unwrap_or(identifier);
    Intrinsic::named(identifier).is_some() || Type::named(ty).is_some() || identifier.ends_with("_t")
}
