//! Declarations, definitions and compile-time control flow.

use itertools::Itertools;

use super::{At, Checked, Elaborator, Value};
use crate::diagnostic::{Diagnostic, refuse};
use crate::ir::{Expr, Name, Op, Range, Type, with_stack};
use crate::lang::print_expr;
use crate::lang::syntax::{Define, Identifier, OutputShape, Path, Statement, StatementKind, Term};
use crate::pipeline::Input;
use crate::pipeline::draft::Interval;
use crate::pipeline::typed::{self, Number};

pub(super) fn named_type(written: &Identifier) -> Checked<Type> {
    Type::named(&written.name).ok_or_else(|| {
        Diagnostic::error(format!("`{}` is not a type", written.name))
            .at(written.span.clone())
            .note(format!("the types are {}", Type::SCALARS.iter().chain(&Type::HALVES).join(", ")))
    })
}

impl<'a> Elaborator<'a> {
    pub(super) fn statement(&mut self, statement: &'a Statement, in_block: bool) -> Checked<()> {
        with_stack(|| self.run(&statement.kind, in_block)).at(&statement.span)?;
        self.origins.resize(self.draft.stages().len(), statement.span.clone());
        Ok(())
    }

    fn block(&mut self, statements: &'a [Statement]) -> Checked<()> {
        self.scoped(|this| statements.iter().try_for_each(|statement| this.statement(statement, true)))
    }

    fn run(&mut self, statement: &'a StatementKind, in_block: bool) -> Checked<()> {
        self.spend(1)?;
        match statement {
            StatementKind::Input { name, ty, dims, is_constant, estimate } => {
                self.input(name, ty, dims, estimate.as_ref(), *is_constant)
            }
            StatementKind::Param { name: path, ty, default } => {
                let (name, default) =
                    (self.full_name(path)?, default.as_ref().map(|term| self.number(term)).transpose()?);
                let value = self.draft.param(name, named_type(ty)?, default.as_ref())?;
                self.declare(&path.stem, name, value.into())
            }
            StatementKind::Table { name: path, ty, shape, values } => {
                let (name, shape) = (self.full_name(path)?, self.shape(shape)?);
                let numbers = self.value(values)?.numbers().at(&values.span)?;
                self.draft.table(name, named_type(ty)?, &shape, &numbers)?;
                self.declare(&path.stem, name, Value::Source(name))
            }
            StatementKind::Output { name, shape } => match self.resolve(name)? {
                Value::Source(func) => self.output(func, shape),
                other => Err(other.mismatch("a Func")),
            },
            StatementKind::Define(define) => self.define(define),
            StatementKind::Bind { name, value } => self.bind(name, value, in_block),
            StatementKind::Import(_) => refuse!("an import belongs at the top level, outside `for` and `if`"),
            StatementKind::Def(_) if in_block => {
                refuse!("a def belongs at the top level, outside `for` and `if`")
            }
            StatementKind::Def(def) => self.declare(&def.name, def.name.name, Value::Def(def)),
            StatementKind::Require { condition, message } => {
                let holds = typed::condition(&self.number(condition)?, "a requirement").at(&condition.span)?;
                let message =
                    message.clone().unwrap_or_else(|| format!("`{}` must hold", print_expr(&holds)));
                self.draft.require(holds, message)
            }
            StatementKind::For { binder, body } => self.each(binder, &mut |this| this.block(body)),
            StatementKind::If { condition, then, otherwise } => {
                let taken = if self.decide(condition)? { then } else { otherwise };
                self.block(taken)
            }
        }
    }

    fn input(
        &mut self,
        path: &'a Path,
        ty: &Identifier,
        dims: &'a [(Identifier, Option<Term>)],
        estimate: Option<&'a Term>,
        is_constant: bool,
    ) -> Checked<()> {
        let (name, element) = (self.full_name(path)?, named_type(ty)?);
        let estimate = estimate.map(|term| self.shape(term)).transpose()?;
        self.draft.input(Input {
            name,
            element,
            dims: dims.iter().map(|(label, _)| label.name).collect(),
            estimate,
            is_constant,
        })?;
        self.declare(&path.stem, name, Value::Source(name))?;
        for (dim, (_, extent)) in dims.iter().enumerate() {
            if let Some(term) = extent {
                let extent = self.number(term)?;
                self.draft.pin(name, dim, &extent).at(&term.span)?;
            }
        }
        Ok(())
    }

    /// A list of extents and ranges that are known at compile time.
    fn shape(&mut self, term: &'a Term) -> Checked<Vec<Range>> {
        let range = |item: &Value| {
            let interval = match item {
                Value::Range(interval) => interval.clone(),
                other => Interval::new(&Number::int(0), &other.number()?)?,
            };
            interval.constant().ok_or_else(|| Diagnostic::error("these sizes must be known at compile time"))
        };
        self.value(term)?.items().iter().map(range).collect::<Checked<_>>().at(&term.span)
    }

    fn output(&mut self, func: Name, shape: &'a OutputShape) -> Checked<()> {
        let extents = shape.like.as_ref().map(|like| self.extents(func, like).at(&like.span)).transpose()?;
        let estimate = shape.estimate.as_ref().map(|term| self.shape(term)).transpose()?;
        self.draft.output(func, extents.as_deref(), estimate)
    }

    fn extents(&mut self, func: Name, like: &'a Term) -> Checked<Vec<Number>> {
        match self.value(like)? {
            Value::Source(buffer) => self.draft.extents(buffer, self.draft.source(func)?.dimensions()),
            extents => extents.numbers(),
        }
    }

    fn bind(&mut self, path: &'a Path, term: &'a Term, in_block: bool) -> Checked<()> {
        let name = self.full_name(path)?;
        if self.boundary(name, term).at(&term.span)? || self.filter(name, term).at(&term.span)? {
            return self.declare(&path.stem, name, Value::Source(name));
        }
        let value = self.owned_by(name, |this| this.value(term))?;
        if in_block && path.indices.is_empty() {
            self.locals.bind(name, value);
            return Ok(());
        }
        self.declare(&path.stem, name, value)
    }

    /// Runs `body` in a scope of its own, naming inline reductions after `owner`.
    fn owned_by<T>(&mut self, owner: Name, body: impl FnOnce(&mut Self) -> Checked<T>) -> Checked<T> {
        self.owner = Some(owner);
        let result = self.scoped(body);
        self.owner = None;
        result
    }

    fn define(&mut self, define: &'a Define) -> Checked<()> {
        let mut name = self.full_name(&define.name)?;
        match self.lookup(name) {
            Some(&Value::Source(func)) => {
                name = func;
                self.owned_by(name, |this| this.update(name, define))?;
            }
            Some(_) => {
                return Err(Diagnostic::error(format!("`{name}` is defined already"))).at(&define.name.span);
            }
            None => {
                self.owned_by(name, |this| this.first_definition(name, define))?;
                self.declare(&define.name.stem, name, Value::Source(name))?;
            }
        }
        define.output.iter().try_for_each(|shape| self.output(name, shape))
    }

    fn first_definition(&mut self, name: Name, define: &'a Define) -> Checked<()> {
        let needs_start = |problem: &str| {
            Diagnostic::error(format!("the first definition of `{name}` {problem}"))
                .help("define its starting value first, and then update it")
        };
        let mut args = Vec::new();
        for term in &define.site {
            let is_variable = |arg: &&Identifier| {
                self.locals.get(arg.name).is_none()
                    && define.domain.binders.iter().all(|it| it.name.name != arg.name)
            };
            let arg = term.as_identifier().filter(is_variable);
            args.push(
                arg.ok_or_else(|| needs_start("must have plain variables on the left")).at(&term.span)?.name,
            );
        }
        args.iter().for_each(|&arg| self.locals.bind(arg, Expr::var(arg).into()));
        self.variables.clone_from(&args);
        let over = self.domain(&define.domain)?;
        let values = self.value(&define.value)?.numbers().at(&define.value.span)?;
        match operator(define) {
            Some(op) => self.draft.accumulate(name, args, op, &values, over),
            None if over.rvars.is_empty() && over.predicate.is_none() => {
                self.draft.define(name, args, &values)
            }
            None => Err(needs_start("cannot have `over` or `where`")),
        }
    }

    fn update(&mut self, name: Name, define: &'a Define) -> Checked<()> {
        self.variables = self.draft.source(name)?.labels();
        for &arg in &self.variables {
            // The counter of a `for` around the update keeps its meaning.
            if self.locals.get(arg).is_none() {
                self.locals.bind(arg, Expr::var(arg).into());
            }
        }
        let over = self.domain(&define.domain)?;
        let site = self.coordinates(&define.site)?;
        let values = self.value(&define.value)?.numbers().at(&define.value.span)?;
        self.draft.update(name, &site, operator(define), &values, over)
    }
}

fn operator(define: &Define) -> Option<Op> {
    [Op::Add, Op::Sub, Op::Mul, Op::Div].into_iter().find(|op| op.symbol() == define.operator)
}
