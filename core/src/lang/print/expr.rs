//! Writes an expression so that it reads back as the same node, in space linear in its DAG.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{Expr, Intrinsic, Name, Op, Scalar, Type};
use crate::lang::elaborate::is_builtin;
use crate::lang::lexer::{escape, quote};
use crate::lang::parser::{COMPARISON, precedence};
use crate::pipeline::Parts;
use crate::pipeline::typed::{self, Number};

/// A shared subexpression with more nodes than this is named by a `let`.
const LARGEST_REPEATED: u32 = 7;
/// So is one that would nest deeper than this, which keeps text within the parser's limit.
const DEEPEST: usize = 32;
/// The precedence of what needs no parentheses anywhere.
const ATOM: usize = usize::MAX;

/// What the text around an expression has declared.
#[derive(Default)]
pub struct Context<'a> {
    pub parts: Option<&'a Parts>,
    /// Names that a `let` must not hide.
    pub taken: FxHashSet<Name>,
    /// Other names for the parameters that a variable hides.
    pub aliases: FxHashMap<Name, Name>,
}

/// An expression over parameters and buffer fields, on one line.
pub fn print_expr(e: &Expr) -> String {
    let mut context = Context::default();
    e.visit(|e| {
        if let Op::Var(name) | Op::Param(name) | Op::Field(name, ..) | Op::Call(name, _) = e.op() {
            context.taken.insert(name);
        }
        true
    });
    context.print(e, " ")
}

/// The name of a Func or a buffer. Quotes keep it from hiding a built-in.
pub fn callee_name(name: Name) -> String {
    if is_builtin(&name) { escape(&name, '`') } else { quote(&name) }
}

/// A constant, where the place that it stands in gives it its type.
pub fn bare_constant(e: &Expr) -> String {
    literal(e).map_or_else(|| typed_constant(e), |value| value.to_string())
}

/// A constant that has its type anywhere.
pub fn typed_constant(e: &Expr) -> String {
    match (literal(e), e.op()) {
        (Some(value), _) => format!("{}({value})", e.ty()),
        (None, Op::Const(bits)) if e.ty().is_float() => format!("reinterpret({}, {bits:#x})", e.ty()),
        _ => (e.as_bool() == Some(true)).to_string(),
    }
}

/// The shortest literal that rounds to the constant `e`. Bools, NaNs and infinities have none.
fn literal(e: &Expr) -> Option<Scalar> {
    match e.as_const().filter(|_| !e.ty().is_bool())? {
        Scalar::Float(value) if !value.is_finite() => None,
        Scalar::Float(value) if e.ty() == Type::F32 => {
            let short = format!("{:?}", value as f32).parse().ok();
            Some(Scalar::Float(short.filter(|&short: &f64| short as f32 == value as f32).unwrap_or(value)))
        }
        value => Some(value),
    }
}

/// Whether the constant operands of `e` may be bare literals, which depends on the typing rules.
fn literals_suffice(e: &Expr) -> bool {
    let operand = |arg: &Expr| literal(arg).map_or_else(|| arg.clone().into(), Number::Literal);
    matches!(e.op(), Op::Call(..))
        || typed::apply(e.op(), e.ty(), &e.args().iter().map(operand).collect_vec()) == Ok(e.clone().into())
}

fn symbol(op: Op) -> Option<&'static str> {
    match op {
        Op::Intrinsic(Intrinsic::BitAnd) => Some("&"),
        Op::Intrinsic(Intrinsic::BitOr) => Some("|"),
        Op::Intrinsic(Intrinsic::BitXor) => Some("^"),
        Op::Intrinsic(Intrinsic::ShiftLeft) => Some("<<"),
        Op::Intrinsic(Intrinsic::ShiftRight) => Some(">>"),
        _ => op.symbol(),
    }
}

#[derive(Clone)]
struct Text {
    text: String,
    precedence: usize,
    depth: usize,
}

impl Text {
    fn atom(text: String) -> Text {
        Text { text, precedence: ATOM, depth: 0 }
    }

    fn within(&self, precedence: usize) -> String {
        if self.precedence < precedence { format!("({})", self.text) } else { self.text.clone() }
    }
}

impl Context<'_> {
    /// `root` as text, with `separator` after each binding of its `let`, if it needs one.
    pub fn print(&self, root: &Expr, separator: &str) -> String {
        if literal(root).is_some() && [Type::I32, Type::F32].contains(&root.ty()) {
            return bare_constant(root);
        }
        let mut uses: FxHashMap<Expr, usize> = FxHashMap::default();
        root.visit(|e| {
            e.args().iter().for_each(|arg| *uses.entry(arg.clone()).or_default() += 1);
            true
        });
        let mut names =
            (0..).map(|number| format!("t{number}")).filter(|name| !self.taken.contains(&Name::from(name)));
        let (mut texts, mut bindings) = (FxHashMap::default(), Vec::new());
        root.transform(|e| {
            let mut text = self.node(&e, &texts);
            let is_shared = e.size() > LARGEST_REPEATED && uses.get(&e).is_some_and(|&count| count > 1);
            if (is_shared || text.depth > DEEPEST)
                && let Some(name) = names.next()
            {
                bindings.push(format!("{name} = {}", text.text));
                text = Text::atom(name);
            }
            texts.insert(e.clone(), text);
            e
        });
        let body = &texts[root].text;
        if bindings.is_empty() {
            return body.clone();
        }
        format!("let {}{separator}in {body}", bindings.join(&format!(",{separator}")))
    }

    fn node(&self, e: &Expr, texts: &FxHashMap<Expr, Text>) -> Text {
        let is_bare = e.args().iter().any(|arg| literal(arg).is_some()) && literals_suffice(e);
        let operand = |arg: &Expr| match literal(arg).filter(|_| is_bare) {
            Some(value) => Text::atom(value.to_string()),
            None => texts[arg].clone(),
        };
        let args = e.args().iter().map(operand).collect_vec();
        let depth = 1 + args.iter().map(|arg| arg.depth).max().unwrap_or(0);
        let infix = symbol(e.op()).and_then(|symbol| Some((symbol, precedence(symbol)?)));
        match (infix, &args[..]) {
            (Some((symbol, precedence)), [left, right]) => {
                let left = left.within(precedence + usize::from(precedence == COMPARISON));
                Text { text: format!("{left} {symbol} {}", right.within(precedence + 1)), precedence, depth }
            }
            _ => Text { text: self.atom(e, &args), precedence: ATOM, depth },
        }
    }

    fn atom(&self, e: &Expr, args: &[Text]) -> String {
        let (ty, list) = (e.ty(), args.iter().map(|arg| &arg.text).join(", "));
        match e.op() {
            Op::Const(_) => typed_constant(e),
            Op::Var(name) => quote(&name),
            Op::Param(name) => quote(self.aliases.get(&name).unwrap_or(&name)),
            Op::Field(buffer, field, dim) => {
                format!("{}.{}.{}", quote(&buffer), self.label(buffer, dim), field.name())
            }
            Op::Cast => format!("{ty}({list})"),
            Op::Reinterpret => format!("reinterpret({ty}, {list})"),
            Op::Not => format!("!{}", args[0].within(ATOM)),
            Op::Intrinsic(Intrinsic::BitNot) => format!("~{}", args[0].within(ATOM)),
            Op::Intrinsic(Intrinsic::SaturatingCast) => format!("{ty}_sat({list})"),
            Op::Intrinsic(Intrinsic::Undef) => format!("undef({ty})"),
            Op::Intrinsic(which) => format!("{}({list})", which.name()),
            Op::Call(callee, element) => {
                let source = self.parts.and_then(|parts| parts.source(callee));
                let is_tuple = source.is_some_and(|source| source.types().len() > 1);
                format!(
                    "{}({list}){}",
                    callee_name(callee),
                    if is_tuple { format!(".{element}") } else { String::new() }
                )
            }
            op => format!("{}({list})", format!("{op:?}").to_lowercase()),
        }
    }

    /// An input's dimensions go by their labels. An output's may be needed before it has any.
    fn label(&self, buffer: Name, dim: u8) -> String {
        let input = self.parts.and_then(|parts| parts.input(buffer));
        input.map_or_else(|| dim.to_string(), |input| quote(&input.dims[usize::from(dim)]))
    }
}
