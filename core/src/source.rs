//! Identifiers, types and literals for the C, C++ and Python that is generated. Users' names stay text.

use std::fmt::Write;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Intrinsic, Kind, Type};

/// The keywords of those languages, macros of C's library, and what the emitted source itself uses.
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

/// The identifiers of one function.
pub struct Identifiers {
    taken: FxHashSet<String>,
    /// The last number that was added to each wanted identifier.
    numbers: FxHashMap<String, u32>,
}

impl Default for Identifiers {
    fn default() -> Identifiers {
        Identifiers {
            taken: RESERVED.split_whitespace().map(String::from).collect(),
            numbers: Default::default(),
        }
    }
}

impl Identifiers {
    /// A new one, as like `name` as is safe. It is in lower case, as classes and macros are not.
    pub fn fresh(&mut self, name: &str) -> String {
        let lower = name.to_ascii_lowercase();
        let words: Vec<&str> =
            lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|w| !w.is_empty()).collect();
        let mut wanted = words.join("_");
        if !wanted.starts_with(|c: char| c.is_ascii_alphabetic()) {
            wanted.insert(0, 'v');
        }
        let mut identifier = wanted.clone();
        while is_taken_by_a_library(&identifier) || !self.taken.insert(identifier.clone()) {
            let number = self.numbers.entry(wanted.clone()).or_insert(1);
            *number += 1;
            identifier = format!("{wanted}_{number}");
        }
        identifier
    }
}

/// In C++ a variable would hide the function or the type of the same name.
fn is_taken_by_a_library(identifier: &str) -> bool {
    let ty = identifier.strip_suffix("_sat").unwrap_or(identifier);
    Intrinsic::named(identifier).is_some() || Type::named(ty).is_some() || identifier.ends_with("_t")
}

pub fn c_type(ty: Type) -> String {
    match (ty.kind, ty.bits) {
        (_, 1) => "bool".into(),
        (Kind::Int, bits) => format!("int{bits}_t"),
        (Kind::UInt, bits) => format!("uint{bits}_t"),
        (Kind::BFloat, _) | (Kind::Float, 16) => "uint16_t".into(),
        (Kind::Float, 32) => "float".into(),
        (Kind::Float, _) => "double".into(),
    }
}

/// A string literal of C and C++. Nothing in `text` can end it, or the line.
pub fn c_string(text: &str) -> String {
    let mut quoted = String::from('"');
    for byte in text.bytes() {
        match byte {
            b'"' | b'\\' | b'?' => quoted.extend(['\\', byte.into()]),
            b' '..=b'~' => quoted.push(byte.into()),
            _ => _ = write!(quoted, "\\{byte:03o}"),
        }
    }
    quoted + "\""
}

/// Likewise, of Python.
pub fn python_string(text: &str) -> String {
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            ' '..='~' => quoted.push(c),
            _ => _ = write!(quoted, "\\U{:08x}", u32::from(c)),
        }
    }
    quoted + "\""
}
