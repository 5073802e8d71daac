//! Writes expressions so that Halide builds the same nodes, with the same types.
//!
//! What is shared or long gets a variable, so the text grows with the DAG and nests little.

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Language::{self, Cpp, Python};
use super::scope::Scope;
use crate::ir::{Expr, Intrinsic, Op, Scalar, Type, visit_all, with_stack};
use crate::pipeline::{Parts, Source};

/// Operands with more text than this between them get variables.
const LONGEST: usize = 84;
/// So does one that is used twice and has more text than this.
const LONGEST_REPEATED: usize = 20;

/// Names the variables, parameters and fields, and the callees of calls.
pub trait Leaves {
    fn leaf(&mut self, scope: &mut Scope, e: &Expr) -> String;
}

/// How tightly text binds. The two languages agree on arithmetic alone, so every other operator
/// is put in parentheses.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Binding {
    Loose,
    Sum,
    Product,
    Atom,
}

#[derive(Clone)]
struct Text {
    text: String,
    binding: Binding,
    /// A `FuncRef`, which Python takes for a tuple wherever one would do.
    is_reference: bool,
}

impl Text {
    fn new(text: String, binding: Binding) -> Text {
        Text { text, binding, is_reference: false }
    }

    fn atom(text: String) -> Text {
        Text::new(text, Binding::Atom)
    }
}

/// Writes the expressions of one statement.
pub struct Writer<'a> {
    scope: &'a mut Scope,
    language: Language,
    parts: &'a Parts,
    leaves: &'a mut dyn Leaves,
    uses: FxHashMap<Expr, u32>,
    written: FxHashMap<Expr, Text>,
}

impl<'a> Writer<'a> {
    pub fn new<'e>(
        scope: &'a mut Scope,
        parts: &'a Parts,
        leaves: &'a mut dyn Leaves,
        roots: impl IntoIterator<Item = &'e Expr>,
    ) -> Writer<'a> {
        let mut uses: FxHashMap<Expr, u32> = FxHashMap::default();
        let mut count = |e: &Expr| *uses.entry(e.clone()).or_default() += 1;
        visit_all(roots.into_iter().inspect(|root| count(root)).collect_vec(), |e| {
            e.args().iter().for_each(&mut count);
            true
        });
        Writer { language: scope.language, scope, parts, leaves, uses, written: FxHashMap::default() }
    }

    /// Text for a place that takes an `Expr`, to which a bare `int` converts.
    pub fn argument(&mut self, e: &Expr) -> String {
        match e.as_const() {
            Some(value) if e.ty() == Type::I32 => self.language.number(Type::I32, value),
            _ => self.text(e).text,
        }
    }

    /// Text that is an `Expr` itself.
    pub fn exactly(&mut self, e: &Expr) -> String {
        match self.text(e) {
            Text { text, is_reference: true, .. } => self.language.call("Expr", [text]),
            Text { text, .. } => text,
        }
    }

    pub fn coordinates(&mut self, coordinates: &[Expr]) -> Vec<String> {
        match coordinates {
            [only] if self.language == Python && only.as_const().is_none() => vec![self.exactly(only)],
            _ => coordinates.iter().map(|e| self.argument(e)).collect(),
        }
    }

    fn text(&mut self, e: &Expr) -> Text {
        if let Some(done) = self.written.get(e) {
            return done.clone();
        }
        let text = with_stack(|| {
            self.shorten(e.args());
            self.node(e)
        });
        let is_repeated =
            self.uses.get(e).is_some_and(|&uses| uses > 1) && text.text.len() > LONGEST_REPEATED;
        self.written.insert(e.clone(), text);
        if is_repeated && !e.args().is_empty() {
            self.name(e);
        }
        self.written[e].clone()
    }

    /// Names the longest of `operands` until the rest are short.
    fn shorten(&mut self, operands: &[Expr]) {
        let lengths = operands.iter().map(|e| (self.text(e).text.len(), e)).collect_vec();
        let mut total: usize = lengths.iter().map(|(length, _)| length).sum();
        for (length, e) in lengths.into_iter().sorted_by_key(|(length, _)| *length).rev() {
            if total > LONGEST && length > LONGEST_REPEATED && self.written[e].text.len() == length {
                self.name(e);
                total -= length;
            }
        }
    }

    fn name(&mut self, e: &Expr) {
        let value = if self.language == Python { self.exactly(e) } else { self.text(e).text };
        let identifier = self.scope.bind("Expr", "t", &value);
        self.written.insert(e.clone(), Text::atom(identifier));
    }

    fn node(&mut self, e: &Expr) -> Text {
        let (language, ty) = (self.language, e.ty());
        match e.view() {
            (Op::Const(bits), _) => Text::atom(self.constant(ty, Scalar::from_bits(bits, ty))),
            (Op::Call(callee, element), coordinates) => {
                self.access(e, self.parts.source(callee), element, coordinates)
            }
            (Op::Cast, [value]) if !ty.is_bool() => {
                self.function(&ty.to_string(), std::slice::from_ref(value))
            }
            (Op::Cast, [value]) => self.conversion("cast", ty, value),
            (Op::Reinterpret, [value]) => self.conversion("reinterpret", ty, value),
            (Op::Not, [value]) if language == Cpp => self.prefix("!", value),
            (Op::Not, args) => self.function("logical_not", args),
            (Op::Select, args) => {
                let args =
                    args.iter().map(|e| if language == Python { self.exactly(e) } else { self.text(e).text });
                Text::atom(language.call("select", args.collect_vec()))
            }
            (Op::Intrinsic(intrinsic), args) => self.intrinsic(intrinsic, ty, args),
            (op, [a, b]) => self.binary(op, a, b),
            _ => Text::atom(self.leaves.leaf(self.scope, e)),
        }
    }

    fn constant(&self, ty: Type, value: Scalar) -> String {
        let number = self.language.number(ty, value);
        match (self.language, ty) {
            (Cpp, Type::BOOL) => format!("cast<bool>({})", value.to_i128()),
            (Python, Type::BOOL) | (Cpp, Type::I32 | Type::F32 | Type::F64) => {
                self.language.call("Expr", [number])
            }
            (Cpp, _) if !Type::I32.holds(value.to_i128()) => {
                format!("Expr({}({number}))", crate::source::c_type(ty))
            }
            _ => self.language.call(&ty.to_string(), [number]),
        }
    }

    fn access(&mut self, e: &Expr, source: Option<Source>, element: u8, coordinates: &[Expr]) -> Text {
        let coordinates = match source {
            Some(Source::Table(table)) if coordinates.is_empty() => {
                return Text::atom(self.constant(e.ty(), table.data.get(0)));
            }
            // With plain numbers, a Buffer would give its element at once.
            Some(Source::Table(_)) => coordinates.iter().map(|e| self.exactly(e)).collect(),
            _ => self.coordinates(coordinates),
        };
        let text = self.language.access(&self.leaves.leaf(self.scope, e), &coordinates);
        match source {
            Some(Source::Func(func)) => {
                let text = if func.types().len() > 1 { format!("{text}[{element}]") } else { text };
                Text { text, binding: Binding::Atom, is_reference: true }
            }
            _ => Text::atom(text),
        }
    }

    fn binary(&mut self, op: Op, a: &Expr, b: &Expr) -> Text {
        let (symbol, binding) = match op {
            Op::Min => return self.extreme("min", a, b),
            Op::Max => return self.extreme("max", a, b),
            // Halide refuses a literal zero as a divisor.
            Op::Div | Op::Mod if b.as_int() == Some(0) => return self.text(b),
            Op::Add | Op::Sub => (op.symbol(), Binding::Sum),
            Op::Mul | Op::Div | Op::Mod => (op.symbol(), Binding::Product),
            Op::And if self.language == Python => (Some("&"), Binding::Loose),
            Op::Or if self.language == Python => (Some("|"), Binding::Loose),
            _ => (op.symbol(), Binding::Loose),
        };
        self.infix(a, symbol.unwrap_or_default(), binding, b)
    }

    fn extreme(&mut self, function: &str, a: &Expr, b: &Expr) -> Text {
        Text::atom(self.language.call(function, [self.text(a).text, self.argument(b)]))
    }

    fn infix(&mut self, a: &Expr, symbol: &str, binding: Binding, b: &Expr) -> Text {
        let loosest = if binding == Binding::Loose { Binding::Sum } else { binding };
        let left = self.operand(a, b, |own| own >= loosest);
        let right = self.operand(b, a, |own| own > binding);
        Text::new(format!("{left} {symbol} {right}"), binding)
    }

    /// A literal beside an operator takes the type of the `other` operand.
    fn operand(&mut self, e: &Expr, other: &Expr, binds: impl Fn(Binding) -> bool) -> String {
        let is_bare = |value: &Scalar| match *value {
            _ if other.as_const().is_some() || other.ty() != e.ty() || e.ty().is_bool() => false,
            Scalar::Int(value) => Type::I32.holds(value.abs()),
            // Python warns of a literal that an f32 does not hold exactly.
            Scalar::Float(value) => {
                let is_exact = self.language.number(e.ty(), Scalar::Float(value)).parse() == Ok(value);
                e.ty() == Type::F32 && value.is_finite() && (self.language == Cpp || is_exact)
            }
        };
        match e.as_const().filter(is_bare) {
            Some(value) => self.language.number(e.ty(), value),
            None => match self.text(e) {
                Text { text, binding, .. } if binds(binding) => text,
                Text { text, .. } => format!("({text})"),
            },
        }
    }

    fn prefix(&mut self, symbol: &str, value: &Expr) -> Text {
        let Text { text, binding, .. } = self.text(value);
        Text::atom(if binding == Binding::Atom {
            format!("{symbol}{text}")
        } else {
            format!("{symbol}({text})")
        })
    }

    fn function(&mut self, name: &str, args: &[Expr]) -> Text {
        Text::atom(self.language.call(name, args.iter().map(|e| self.text(e).text).collect_vec()))
    }

    fn conversion(&mut self, name: &str, ty: Type, value: &Expr) -> Text {
        Text::atom(self.language.call(name, [self.language.ty(ty), self.text(value).text]))
    }

    fn intrinsic(&mut self, intrinsic: Intrinsic, ty: Type, args: &[Expr]) -> Text {
        let language = self.language;
        match (intrinsic, args) {
            (Intrinsic::BitAnd, [a, b]) => self.infix(a, "&", Binding::Loose, b),
            (Intrinsic::BitOr, [a, b]) => self.infix(a, "|", Binding::Loose, b),
            (Intrinsic::BitXor, [a, b]) => self.infix(a, "^", Binding::Loose, b),
            (Intrinsic::ShiftLeft, [a, b]) => self.shift(a, "<<", b),
            (Intrinsic::ShiftRight, [a, b]) => self.shift(a, ">>", b),
            (Intrinsic::BitNot, [value]) => self.prefix("~", value),
            (Intrinsic::SaturatingCast, [value]) => self.conversion("saturating_cast", ty, value),
            (Intrinsic::Undef, _) => Text::atom(language.call("undef", [language.ty(ty)])),
            (Intrinsic::PromiseClamped, _) => self.function("unsafe_promise_clamped", args),
            (Intrinsic::Mux, [index, values @ ..]) => {
                let values =
                    language.typed_list("Expr", values.iter().map(|e| self.text(e).text).collect_vec());
                Text::atom(language.call("mux", [self.text(index).text, values]))
            }
            // Halide would make zero of it.
            (Intrinsic::Pow, [base, power])
                if ty == Type::F32 && power.as_const().is_none_or(|power| power.to_f64() < 0.0) =>
            {
                let [is_pole, infinity] =
                    [base.equals(0.0).and(power.lt(0.0)), Expr::constant(ty, Scalar::Float(f64::INFINITY))];
                let [is_pole, infinity] = [is_pole, infinity].map(|e| self.text(&e).text);
                Text::atom(language.call("select", [is_pole, infinity, self.function("pow", args).text]))
            }
            (Intrinsic::FastInverse, [value]) if ty == Type::F64 => {
                self.binary(Op::Div, &Expr::int(ty, 1), value)
            }
            (Intrinsic::FastInverseSqrt, _) if ty == Type::F64 => self.binary(
                Op::Div,
                &Expr::int(ty, 1),
                &Expr::intrinsic(Intrinsic::Sqrt, ty, args.iter().cloned()),
            ),
            _ => match (intrinsic.relaxed(), args) {
                (Some(op), [a, b]) => Text::atom(language.call("strict_float", [self.binary(op, a, b).text])),
                _ => self.function(intrinsic.name(), args),
            },
        }
    }

    /// Halide makes a literal amount unsigned, so only one that is so, and in range, may be bare.
    fn shift(&mut self, value: &Expr, symbol: &str, amount: &Expr) -> Text {
        let is_bare = value.as_const().is_none()
            && amount.as_int().is_some_and(|n| (0..value.ty().bits.into()).contains(&n));
        let mut enclosed = |e: &Expr| self.prefix("", e).text;
        let left = enclosed(value);
        let right = amount.as_int().filter(|_| is_bare).map_or_else(|| enclosed(amount), |n| n.to_string());
        Text::new(format!("{left} {symbol} {right}"), Binding::Loose)
    }
}
