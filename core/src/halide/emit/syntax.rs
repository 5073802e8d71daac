//! The spellings in which C++ and Python differ.

use std::fmt::Display;

use itertools::Itertools;

use super::Language::{self, Cpp, Python};
use crate::ir::{Kind, Scalar, Type};
use crate::source::{c_string, c_type, python_string};

/// The longest line that is not broken, without its indentation.
pub const WIDTH: usize = 100;

impl Language {
    pub(super) fn pick<T>(self, cpp: T, python: T) -> T {
        if self == Cpp { cpp } else { python }
    }

    /// A name in Halide's namespace, given as in C++.
    pub(super) fn halide(self, path: &str) -> String {
        self.pick(path.into(), format!("hl.{}", path.replace("::", ".")))
    }

    pub(super) fn call(self, function: &str, args: impl IntoIterator<Item = impl Display>) -> String {
        format!("{}({})", self.halide(function), args.into_iter().format(", "))
    }

    pub(super) fn list(self, items: impl IntoIterator<Item = impl Display>) -> String {
        let items = items.into_iter().join(", ");
        self.pick(format!("{{{items}}}"), format!("[{items}]"))
    }

    /// A list whose type C++ could not work out, because its items may be of several.
    pub(super) fn typed_list(self, item: &str, items: impl IntoIterator<Item = impl Display>) -> String {
        self.pick(format!("std::vector<{item}>"), String::new()) + &self.list(items)
    }

    pub(super) fn pair(self, first: impl Display, second: impl Display) -> String {
        self.pick(format!("{{{first}, {second}}}"), format!("({first}, {second})"))
    }

    /// A Func or a buffer at some coordinates.
    pub(super) fn access(self, callee: &str, coordinates: &[String]) -> String {
        match (self, coordinates.join(", ")) {
            (Cpp, coordinates) => format!("{callee}({coordinates})"),
            (Python, _) if coordinates.is_empty() => format!("{callee}[()]"),
            (Python, coordinates) => format!("{callee}[{coordinates}]"),
        }
    }

    pub(super) fn statement(self, text: impl Display) -> String {
        format!("{text}{}", self.pick(";", ""))
    }

    /// Gives `value`, which is a `class`, a name.
    pub(super) fn assign(self, class: &str, name: &str, value: impl Display) -> String {
        self.pick(format!("{class} {name} = {value};"), format!("{name} = {value}"))
    }

    /// Makes a `class` of Halide's from `args`.
    pub(super) fn construct(self, class: &str, name: &str, args: &[String]) -> String {
        let args = args.join(", ");
        self.pick(
            format!("{class} {name}({args});"),
            format!("{name} = hl.{}({args})", class.replace("<>", "")),
        )
    }

    /// `subject.first().second()`, on several lines if it is long.
    pub(super) fn chain(self, subject: &str, calls: &[String]) -> String {
        let line = self.statement(format_args!("{subject}.{}", calls.join(".")));
        match self {
            _ if line.len() <= WIDTH || calls.len() == 1 => line,
            Cpp => format!("{subject}.{};", calls.join("\n    .")),
            Python => format!("(\n    {subject}.{}\n)", calls.join("\n    .")),
        }
    }

    pub(super) fn string(self, text: &str) -> String {
        if self == Cpp { c_string(text) } else { python_string(text) }
    }

    pub(super) fn ty(self, ty: Type) -> String {
        match ty.kind {
            _ if ty.is_bool() => self.halide("Bool()"),
            Kind::Int => self.call("Int", [ty.bits]),
            Kind::UInt => self.call("UInt", [ty.bits]),
            Kind::Float => self.call("Float", [ty.bits]),
            Kind::BFloat => self.call("BFloat", [ty.bits]),
        }
    }

    /// A number of the host language that is exactly `value` once it is converted to `ty`.
    pub(super) fn number(self, ty: Type, value: Scalar) -> String {
        match value {
            Scalar::Int(value) if ty.is_bool() => {
                (if value == 0 { self.pick("false", "False") } else { self.pick("true", "True") }).into()
            }
            Scalar::Int(value) if self == Python || i32::try_from(value.abs()).is_ok() => value.to_string(),
            // C++ has no negative literals, and the negation of the least value does not fit.
            Scalar::Int(value) if value == ty.min_value() => format!("INT{}_MIN", ty.bits),
            Scalar::Int(value) => {
                format!("{}({value}{})", c_type(ty), if ty.is_signed() { "ll" } else { "ull" })
            }
            Scalar::Float(value) if value.is_finite() => self.float(ty, value),
            Scalar::Float(value) => {
                let sign = if value < 0.0 { "-" } else { "" };
                let (cpp, python) = if value.is_nan() { ("quiet_NaN", "nan") } else { ("infinity", "inf") };
                self.pick(
                    format!("{sign}std::numeric_limits<{}>::{cpp}()", c_type(ty)),
                    format!("float(\"{sign}{python}\")"),
                )
            }
        }
    }

    fn float(self, ty: Type, value: f64) -> String {
        let short = format!("{:?}", value as f32);
        match self {
            Cpp if ty == Type::F32 => short + "f",
            // Python rounds twice, to a double first.
            Python if ty == Type::F32 && short.parse().is_ok_and(|read: f64| read as f32 == value as f32) => {
                short
            }
            _ => format!("{value:?}"),
        }
    }
}
