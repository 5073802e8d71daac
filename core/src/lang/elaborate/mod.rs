//! Runs a `.lw` file: loops are unrolled, `def`s are expanded and definitions join a [`Draft`].

mod builtins;
mod filters;
mod statements;
mod terms;

use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

pub use builtins::is_builtin;

use super::syntax::{Def, Identifier, Statement, Term, TermKind};
use crate::diagnostic::{Diagnostic, Span, refuse};
use crate::ir::{Expr, Name, Scalar};
use crate::pipeline::draft::{Draft, Interval};
use crate::pipeline::filter::Design;
use crate::pipeline::typed::Number;
use crate::pipeline::{Parts, Pipeline, check};

/// How many steps a file may take, beyond one for each of its bytes.
const MAX_STEPS: usize = 1_000_000;
/// How many trips one compile-time loop may make.
const MAX_TRIPS: i32 = 100_000;
/// How deep `def`s may call each other.
const MAX_RECURSION: usize = 200;

type Checked<T> = Result<T, Diagnostic>;

/// What an expression stands for.
#[derive(Clone, Debug)]
enum Value<'a> {
    Number(Number),
    /// A list or a tuple. It holds no lists: one inside another is spliced in.
    List(Rc<[Value<'a>]>),
    Range(Interval),
    /// A Func, an input or a table.
    Source(Name),
    Def(&'a Def),
    /// Scans of a recursive filter, along the dimension with this label.
    Scans(Name, Rc<Design>),
}

impl<'a> Value<'a> {
    /// A number for one expression, and a tuple for several.
    fn tuple(values: Vec<Expr>) -> Value<'a> {
        match values.into_iter().map(Value::from).exactly_one() {
            Ok(only) => only,
            Err(values) => Value::List(values.collect()),
        }
    }

    /// The items of a list; anything else is a list of itself.
    fn items(&self) -> &[Value<'a>] {
        match self {
            Value::List(items) => items,
            other => std::slice::from_ref(other),
        }
    }

    fn is_callable(&self) -> bool {
        matches!(self, Value::Source(_) | Value::Def(_))
    }

    fn number(&self) -> Checked<Number> {
        match self {
            Value::Number(number) => Ok(number.clone()),
            Value::List(_) => Err(self.mismatch("one value").help("pick one, as in `pair(x).0`")),
            Value::Source(name) => {
                Err(self.mismatch("a value").help(format!("give it coordinates: `{name}(...)`")))
            }
            _ => Err(self.mismatch("a value")),
        }
    }

    fn numbers(&self) -> Checked<Vec<Number>> {
        self.items().iter().map(Value::number).collect()
    }

    fn mismatch(&self, wanted: &str) -> Diagnostic {
        let found = match self {
            Value::Number(_) => "a number".to_owned(),
            Value::List(items) => format!("a list of {}", items.len()),
            Value::Range(_) => "a range".to_owned(),
            Value::Source(name) => format!("`{name}` itself"),
            Value::Def(def) => format!("the def `{}`", def.name.name),
            Value::Scans(..) => "a scan".to_owned(),
        };
        Diagnostic::error(format!("expected {wanted}, found {found}"))
    }
}

impl From<Expr> for Value<'_> {
    fn from(e: Expr) -> Self {
        Value::Number(e.into())
    }
}

/// Nested scopes, with lookup in constant time.
#[derive(Default)]
struct Locals<'a> {
    values: FxHashMap<Name, Vec<Value<'a>>>,
    order: Vec<Name>,
}

impl<'a> Locals<'a> {
    fn bind(&mut self, name: Name, value: Value<'a>) {
        self.values.entry(name).or_default().push(value);
        self.order.push(name);
    }

    fn get(&self, name: Name) -> Option<&Value<'a>> {
        self.values.get(&name)?.last()
    }

    fn truncate(&mut self, length: usize) {
        for name in self.order.drain(length..) {
            self.values.entry(name).or_default().pop();
        }
    }
}

#[derive(Default)]
struct Elaborator<'a> {
    draft: Draft,
    globals: FxHashMap<Name, Value<'a>>,
    locals: Locals<'a>,
    /// The built-ins whose names the file has taken for itself.
    hidden: FxHashSet<Name>,
    /// The Func that is being defined.
    owner: Option<Name>,
    /// Whether that is a recursive filter.
    is_in_filter: bool,
    /// The pure and reduction variables around the current expression.
    variables: Vec<Name>,
    /// Buffer dimensions that were mentioned, perhaps of outputs that are declared further on.
    dimensions: Vec<(Name, usize, Span)>,
    /// The statement that gave each of the draft's stages.
    origins: Vec<Span>,
    steps_left: usize,
    recursion: usize,
}

/// The pipeline that `statements`, from a file of `bytes` bytes, describe.
pub fn pipeline(statements: &[Statement], bytes: usize) -> Checked<Pipeline> {
    let mut elaborator = Elaborator { steps_left: MAX_STEPS + bytes, ..Elaborator::default() };
    statements.iter().try_for_each(|statement| elaborator.statement(statement, false))?;
    elaborator.check_dimensions()?;
    if elaborator.draft.parts().outputs.is_empty() {
        let mut diagnostic = Diagnostic::error("the pipeline has no output");
        diagnostic.span = statements.last().map(|last| last.span.clone());
        return Err(diagnostic.help("write `output` before the definition of the result"));
    }
    let Elaborator { draft, origins, .. } = elaborator;
    let origins: FxHashMap<_, _> = draft.stages().iter().copied().zip(origins).collect();
    draft.finish().map_err(|error| Diagnostic {
        span: error.stage.and_then(|stage| origins.get(&stage).cloned()),
        ..Diagnostic::error(error.message)
    })
}

/// The value of an expression over the parameters and buffer fields of a finished pipeline.
pub fn uniform(term: &Term, parts: &Parts) -> Checked<Expr> {
    if let TermKind::Number(value) = term.kind {
        return Number::Literal(value).expr();
    }
    let params = parts.params.iter().map(|param| (param.name, Expr::param(param.name, param.ty).into()));
    let buffers =
        parts.inputs.iter().map(|input| input.name).chain(parts.outputs.iter().map(|output| output.func));
    let globals = params.chain(buffers.map(|name| (name, Value::Source(name)))).collect();
    let mut elaborator =
        Elaborator { draft: parts.clone().into(), globals, steps_left: MAX_STEPS, ..Elaborator::default() };
    let e = elaborator.number(term)?.expr()?;
    elaborator.check_dimensions()?;
    check::uniform(&e, e.ty(), "an expression in a schedule")?;
    Ok(e)
}

impl<'a> Elaborator<'a> {
    fn spend(&mut self, steps: usize) -> Checked<()> {
        let Some(left) = self.steps_left.checked_sub(steps) else {
            return Err(Diagnostic::error(format!("expanding this file takes more than {MAX_STEPS} steps"))
                .help("use a reduction in place of a long `for`, and `let` for what a def computes twice"));
        };
        self.steps_left = left;
        Ok(())
    }

    /// Runs `body`, and then forgets the names and variables that it bound.
    fn scoped<T>(&mut self, body: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        let (locals, variables) = (self.locals.order.len(), self.variables.len());
        let result = body(self);
        self.locals.truncate(locals);
        self.variables.truncate(variables);
        result
    }

    fn lookup(&self, name: Name) -> Option<&Value<'a>> {
        self.locals.get(name).or_else(|| self.globals.get(&name))
    }

    /// Gives `name`, written with the stem `written`, a meaning for the rest of the file.
    fn declare(&mut self, written: &Identifier, name: Name, value: Value<'a>) -> Checked<()> {
        if value.is_callable() && !written.quoted {
            self.hidden.insert(name);
        }
        match self.globals.insert(name, value) {
            Some(_) => {
                Err(Diagnostic::error(format!("`{name}` is defined already")).at(written.span.clone()))
            }
            None => Ok(()),
        }
    }

    fn unknown(&self, name: Name, more: impl IntoIterator<Item = String>) -> Diagnostic {
        let known = self.locals.order.iter().chain(self.globals.keys()).map(Name::to_string).chain(more);
        match self.owner {
            Some(owner) if owner == name => {
                Diagnostic::error(format!("the first definition of `{name}` cannot use `{name}`"))
                    .help("define its starting value first, and then update it")
            }
            _ => Diagnostic::error(format!("`{name}` is not defined")).suggest(&name, known),
        }
    }

    fn check_dimensions(&self) -> Checked<()> {
        self.dimensions.iter().try_for_each(|(buffer, dim, span)| {
            check::dimension(self.draft.parts(), *buffer, *dim).map_err(|fault| match self.lookup(*buffer) {
                Some(_) => fault.at(span.clone()),
                None => self.unknown(*buffer, []).at(span.clone()),
            })
        })
    }
}

/// The value of a whole number that is known at compile time.
fn whole(number: &Number) -> Checked<i128> {
    match number.constant() {
        Some(Scalar::Int(value)) => Ok(value),
        _ => refuse!("expected a whole number that is known at compile time"),
    }
}

/// Places an error that has no place yet.
trait At {
    fn at(self, span: &Span) -> Self;
}

impl<T> At for Checked<T> {
    fn at(self, span: &Span) -> Self {
        self.map_err(|diagnostic| diagnostic.at(span.clone()))
    }
}
