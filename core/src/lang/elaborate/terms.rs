//! Expressions, other than calls of built-ins.

use itertools::Itertools;

use super::filters::Word;
use super::{At, Checked, Elaborator, MAX_RECURSION, MAX_TRIPS, Value, builtins, is_builtin, whole};
use crate::diagnostic::{Diagnostic, Span, counted, refuse};
use crate::ir::{Expr, Field, Intrinsic, Name, Op, Scalar, with_stack};
use crate::lang::syntax::{self, Binder, Def, Member, Path, Term, TermKind};
use crate::pipeline::Source;
use crate::pipeline::check::MAX_DIMENSIONS;
use crate::pipeline::draft::{Domain, Interval, fresh_name};
use crate::pipeline::library::Function;
use crate::pipeline::typed::{self, Number};

impl<'a> Elaborator<'a> {
    pub(super) fn value(&mut self, term: &'a Term) -> Checked<Value<'a>> {
        self.spend(1).and_then(|()| with_stack(|| self.evaluate(term))).at(&term.span)
    }

    pub(super) fn number(&mut self, term: &'a Term) -> Checked<Number> {
        self.value(term)?.number().at(&term.span)
    }

    /// Lists are spliced in, so that one def serves Funcs of any number of dimensions.
    pub(super) fn coordinates(&mut self, terms: &'a [Term]) -> Checked<Vec<Number>> {
        let mut coordinates = Vec::new();
        for term in terms {
            for item in self.spliced(std::slice::from_ref(term))? {
                coordinates.push(item.number().and_then(|at| at.coordinate()).at(&term.span)?.into());
            }
        }
        Ok(coordinates)
    }

    /// The values of `terms`, with lists spliced in.
    pub(super) fn spliced(&mut self, terms: &'a [Term]) -> Checked<Vec<Value<'a>>> {
        let mut items = Vec::new();
        terms.iter().try_for_each(|term| self.splice(term, &mut items))?;
        Ok(items)
    }

    fn splice(&mut self, term: &'a Term, items: &mut Vec<Value<'a>>) -> Checked<()> {
        let value = self.value(term)?;
        self.spend(value.items().len().saturating_sub(1))?;
        items.extend_from_slice(value.items());
        Ok(())
    }

    fn evaluate(&mut self, term: &'a Term) -> Checked<Value<'a>> {
        Ok(match &term.kind {
            TermKind::Number(value) => Value::Number(Number::Literal(*value)),
            TermKind::Bool(value) => Expr::bool(*value).into(),
            TermKind::Path(path) => self.resolve(path)?,
            TermKind::Call(path, args) => self.call(path, args, &term.span)?,
            TermKind::Members(base, members) => self.members(base, members)?,
            TermKind::Prefix(symbol, operand) => prefix(symbol, &self.number(operand)?)?,
            TermKind::Infix(first, rest) => {
                let mut left = self.number(first)?;
                for (symbol, right) in rest {
                    left = typed::infix(symbol, &left, &self.number(right)?)
                        .at(&(first.span.start..right.span.end))?;
                }
                Value::Number(left)
            }
            TermKind::Range { start, end, inclusive } => {
                Value::Range(Interval::between(&self.number(start)?, &self.number(end)?, *inclusive)?)
            }
            TermKind::List(items) => Value::List(self.spliced(items)?.into()),
            TermKind::Comprehension(item, binders) => {
                let mut items = Vec::new();
                self.comprehend(item, binders, &mut items)?;
                Value::List(items.into())
            }
            TermKind::Let(bindings, body) => self.scoped(|this| {
                for (name, term) in bindings {
                    let value = this.value(term)?;
                    this.locals.bind(name.name, value);
                }
                this.value(body)
            })?,
            TermKind::If { condition, then, otherwise } => {
                let taken = if self.decide(condition)? { then } else { otherwise };
                self.value(taken)?
            }
            TermKind::Domain(_) => refuse!("`in` belongs in a reduction or a boundary condition"),
        })
    }

    pub(super) fn decide(&mut self, condition: &'a Term) -> Checked<bool> {
        let test = typed::condition(&self.number(condition)?, "the condition of `if`").at(&condition.span)?;
        let known = Number::Typed(test).constant().map(|value| value == Scalar::Int(1));
        known.ok_or_else(|| {
            Diagnostic::error("the condition of `if` must be known at compile time")
                .at(condition.span.clone())
                .help("choose at run time with `select(condition, a, b)`")
        })
    }

    /// Runs `body` for each item of a list or of a constant range.
    pub(super) fn each(
        &mut self,
        binder: &'a Binder,
        body: &mut dyn FnMut(&mut Self) -> Checked<()>,
    ) -> Checked<()> {
        let items = loop_items(self.value(&binder.range)?).at(&binder.range.span)?;
        self.spend(items.len()).at(&binder.range.span)?;
        items.into_iter().try_for_each(|item| {
            self.scoped(|this| {
                this.locals.bind(binder.name.name, item);
                body(this)
            })
        })
    }

    fn comprehend(
        &mut self,
        item: &'a Term,
        binders: &'a [Binder],
        items: &mut Vec<Value<'a>>,
    ) -> Checked<()> {
        match binders {
            [] => self.splice(item, items),
            [outer, inner @ ..] => {
                with_stack(|| self.each(outer, &mut |this| this.comprehend(item, inner, items)))
            }
        }
    }

    /// Brings the variables of a reduction domain into the current scope.
    pub(super) fn domain(&mut self, domain: &'a syntax::Domain) -> Checked<Domain> {
        let mut rvars = Vec::new();
        for Binder { name, range } in &domain.binders {
            if rvars.len() == MAX_DIMENSIONS {
                refuse!("a reduction domain has {MAX_DIMENSIONS} dimensions at most");
            }
            // An outer variable of this name may still reach here, through a `let` or a def.
            let unique = fresh_name(&name.name, |name| self.variables.contains(&name));
            rvars.push(self.interval(range)?.named(unique));
            self.variables.push(unique);
            self.locals.bind(name.name, Expr::var(unique).into());
        }
        let predicate =
            |term: &'a Term| typed::condition(&self.number(term)?, "the condition of `where`").at(&term.span);
        Ok(Domain { rvars, predicate: domain.predicate.as_ref().map(predicate).transpose()? })
    }

    pub(super) fn interval(&mut self, term: &'a Term) -> Checked<Interval> {
        match self.value(term)? {
            Value::Range(interval) => Ok(interval),
            other => Err(other.mismatch("a range such as `0..8` or `photo.x`")).at(&term.span),
        }
    }

    /// `gauss_3` for `gauss[3]`.
    pub(super) fn full_name(&mut self, path: &'a Path) -> Checked<Name> {
        if path.indices.is_empty() {
            return Ok(path.stem.name);
        }
        let indices: Vec<i128> = path.indices.iter().map(|term| self.index(term)).try_collect()?;
        self.spend(path.stem.name.len() / 64)?;
        Ok(Name::from(&format!("{}_{}", path.stem.name, indices.iter().join("_"))))
    }

    fn index(&mut self, term: &'a Term) -> Checked<i128> {
        let help =
            "coordinates go in parentheses, as in `f(x, y)`; to pick from a list at run time, use `mux`";
        whole(&self.number(term)?).map_err(|fault| fault.help(help)).at(&term.span)
    }

    pub(super) fn resolve(&mut self, path: &'a Path) -> Checked<Value<'a>> {
        if let (Some(list @ Value::List(_)), [index]) =
            (self.lookup(path.stem.name).cloned(), &path.indices[..])
        {
            return item(&list, self.index(index)?).at(&index.span);
        }
        let name = self.full_name(path)?;
        match self.lookup(name) {
            Some(value) => Ok(value.clone()),
            None if name == "pi" => Ok(Value::Number(Number::Literal(Scalar::Float(std::f64::consts::PI)))),
            None if name == "inf" => Ok(Value::Number(Number::Literal(Scalar::Float(f64::INFINITY)))),
            None => Err(self.unknown(name, [])).at(&path.span),
        }
    }

    /// The Func, buffer or def `name`, which a variable of the same name does not hide.
    fn callable(&self, name: Name) -> Option<Value<'a>> {
        [self.locals.get(name), self.globals.get(&name)]
            .into_iter()
            .flatten()
            .find(|it| it.is_callable())
            .cloned()
    }

    /// The name of the built-in that `path` stands for in a call, if it does.
    pub(super) fn builtin_name(&self, path: &Path) -> Option<Name> {
        let name = path.stem.name;
        let is_own = self.hidden.contains(&name) || self.locals.get(name).is_some_and(Value::is_callable);
        (path.indices.is_empty() && !path.stem.quoted && !is_own && is_builtin(&name)).then_some(name)
    }

    fn call(&mut self, path: &'a Path, args: &'a [Term], span: &Span) -> Checked<Value<'a>> {
        // Files that are older than these words may define one in backticks, and call it without.
        let yields =
            |name: Name| Word::named(name).is_some() && !self.is_in_filter && self.callable(name).is_some();
        if let Some(name) = self.builtin_name(path).filter(|&name| !yields(name)) {
            return self.builtin(name, args);
        }
        let (name, is_plain) = (path.stem.name, path.indices.is_empty());
        let callee = match self.callable(name).filter(|_| is_plain) {
            Some(callee) => callee,
            None if is_plain
                && !path.stem.quoted
                && let Some(function) = Function::named(&name) =>
            {
                let args = self.spliced_numbers(args)?;
                self.spend(args.len() * args.len().max(1).ilog2() as usize)?;
                return Ok(Value::tuple(function.apply(&args)?));
            }
            None if is_plain && self.lookup(name).is_none() => {
                return Err(self.unknown(name, builtins::names())).at(&path.span);
            }
            None => self.resolve(path)?,
        };
        match callee {
            Value::Source(source) => {
                let coordinates = self.coordinates(args)?;
                Ok(Value::tuple(
                    self.draft.call(source, &coordinates).map_err(|fault| self.explain(source, fault))?,
                ))
            }
            Value::Def(def) => self.expand(def, args, span),
            other => Err(other.mismatch("a Func, a buffer or a def to call")).at(&path.span),
        }
    }

    /// Adds to a wrong call what a right one looks like.
    fn explain(&self, callee: Name, fault: Diagnostic) -> Diagnostic {
        let labels = self.draft.source(callee).map(Source::labels).unwrap_or_default();
        let fault = fault.note(format!("it is defined as `{callee}({})`", labels.iter().join(", ")));
        if is_builtin(&callee) {
            fault.help(format!("it hides the built-in `{callee}`: rename it"))
        } else {
            fault
        }
    }

    fn expand(&mut self, def: &'a Def, args: &'a [Term], span: &Span) -> Checked<Value<'a>> {
        let name = def.name.name;
        if args.len() != def.parameters.len() {
            refuse!("`{name}` takes {}, not {}", counted(def.parameters.len(), "argument"), args.len());
        }
        if self.recursion == MAX_RECURSION {
            let message = format!("defs call each other more than {MAX_RECURSION} deep");
            return Err(Diagnostic::error(message).help("end the recursion with `if`")).at(span);
        }
        let args: Vec<Value> = args.iter().map(|arg| self.value(arg)).try_collect()?;
        let caller = std::mem::take(&mut self.locals);
        def.parameters.iter().zip(args).for_each(|(parameter, arg)| self.locals.bind(parameter.name, arg));
        self.recursion += 1;
        let result = self.value(&def.body);
        self.recursion -= 1;
        self.locals = caller;
        result.map_err(|fault| match self.owner.filter(|_| self.recursion == 0) {
            Some(owner) => fault.note(format!("this is where the definition of `{owner}` calls `{name}`")),
            None => fault,
        })
    }

    fn members(&mut self, base: &'a Term, members: &[(Member, Span)]) -> Checked<Value<'a>> {
        let buffer = base.as_identifier().and_then(|stem| match self.lookup(stem.name) {
            Some(Value::Number(_)) | None => {
                // A name that is unknown so far may be that of an output further on.
                let is_field = matches!(members, [(Member::Numbered(_), _), _]);
                self.callable(stem.name).or(is_field.then_some(Value::Source(stem.name)))
            }
            Some(_) => None,
        });
        let first = buffer.map_or_else(|| self.value(base), Ok)?;
        members.iter().try_fold(first, |value, (member, span)| {
            self.member(&value, *member, base.span.start..span.end).at(span)
        })
    }

    fn member(&mut self, value: &Value<'a>, member: Member, span: Span) -> Checked<Value<'a>> {
        match (value, member) {
            (Value::List(_), Member::Numbered(index)) => item(value, index as i128),
            (Value::Range(interval), Member::Named(field)) => range_field(interval, field),
            (&Value::Source(source), _) => {
                let dim = self.dimension(source, member)?;
                if let Ok(Source::Table(_)) = self.draft.source(source) {
                    return self.draft.own_bounds(source, dim).map(Value::Range);
                }
                self.dimensions.push((source, dim, span));
                Ok(Value::Range(Interval::of_buffer(source, dim)))
            }
            (_, Member::Numbered(_)) => Err(value.mismatch("a tuple or a buffer before `.`")),
            (_, Member::Named(_)) => Err(value.mismatch("a buffer or a range before `.`")),
        }
    }

    /// The position of a dimension that is given by its label or its number.
    pub(super) fn dimension(&self, source: Name, member: Member) -> Checked<usize> {
        let labels = self.draft.source(source).map(Source::labels);
        let (found, written) = match member {
            Member::Numbered(dim) => (
                Some(dim).filter(|&dim| dim < labels.as_ref().map_or(MAX_DIMENSIONS, Vec::len)),
                dim.to_string(),
            ),
            Member::Named(label) => (labels.iter().flatten().position(|&it| it == label), label.to_string()),
        };
        found.ok_or_else(|| {
            Diagnostic::error(format!("`{source}` has no dimension `{written}`"))
                .note(format!("its dimensions are [{}]", labels.iter().flatten().join(", ")))
        })
    }
}

fn prefix<'a>(symbol: &str, operand: &Number) -> Checked<Value<'a>> {
    match symbol {
        "-" => typed::negate(operand).map(Value::Number),
        "!" => typed::not(operand).map(Value::from),
        _ => typed::intrinsic(Intrinsic::BitNot, std::slice::from_ref(operand)).map(Value::from),
    }
}

fn loop_items(value: Value<'_>) -> Checked<Vec<Value<'_>>> {
    match value {
        Value::List(items) => Ok(items.to_vec()),
        Value::Range(interval) => match interval.constant() {
            None => Err(Diagnostic::error("the range of `for` must be known at compile time")
                .help("loop at run time with a reduction, or with an update `over` the range")),
            Some(range) if range.extent > MAX_TRIPS => {
                refuse!("this `for` has {} trips, and the limit is {MAX_TRIPS}", range.extent)
            }
            Some(range) => {
                Ok((range.min.into()..=range.max()).map(|at| Value::Number(Number::int(at.into()))).collect())
            }
        },
        other => Err(other.mismatch("a range or a list")),
    }
}

fn item<'a>(list: &Value<'a>, index: i128) -> Checked<Value<'a>> {
    match usize::try_from(index).ok().and_then(|index| list.items().get(index)) {
        Some(item) => Ok(item.clone()),
        None => refuse!("there is no item {index} among {}", counted(list.items().len(), "value")),
    }
}

fn range_field<'a>(interval: &Interval, field: Name) -> Checked<Value<'a>> {
    Ok(Value::from(match (field.as_str(), interval.min.op()) {
        ("min", _) => interval.min.clone(),
        ("max", _) => interval.max(),
        ("extent", _) => interval.extent.clone(),
        ("stride", Op::Field(buffer, Field::Min, dim)) => Expr::field(buffer, Field::Stride, dim.into()),
        _ => refuse!(
            "a range has `min`, `max` and `extent`, and that of a buffer has `stride`, but not `{field}`"
        ),
    }))
}
