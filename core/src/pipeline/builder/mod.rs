//! Builds pipelines in Rust, with the rules and the results of the `.lw` language.
//!
//! Nothing here fails or panics on the spot: a [`Builder`] collects what is wrong, and reports it
//! all when the pipeline is built.

mod expr;
mod filters;
mod operators;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

pub use expr::{Domain, Expr, Exprs, Func, Interval, Type, Var};
use expr::{Kind, Node};
pub use filters::Scans;

use super::draft::{self, Draft};
use super::typed::{self, Number};
use super::{Input, Pipeline, idioms};
use crate::diagnostic::{Diagnostic, counted, refuse};
use crate::ir::{self, Name, Range, with_stack};

/// A pipeline in the making. Producers come before their consumers, and so do their updates.
#[derive(Debug, Default)]
pub struct Builder {
    draft: Draft,
    errors: Vec<String>,
    /// What could not be defined. Using one of these is no further error.
    failed: FxHashSet<Name>,
}

/// Everything that was wrong with a [`Builder`]'s pipeline, a line or a few for each fault.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct BuildError(Vec<String>);

/// What lies outside the samples `abcd`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Boundary {
    /// `aaa|abcd|ddd`
    RepeatEdge,
    /// `bcd|abcd|abc`
    RepeatImage,
    /// `cba|abcd|dcb`
    MirrorImage,
    /// `dcb|abcd|cba`
    MirrorInterior,
    /// This value, or this tuple.
    ConstantExterior(Expr),
}

/// The error is `None` when it follows from one that is reported already.
type Checked<T> = Result<T, Option<Diagnostic>>;

impl Builder {
    pub fn new() -> Builder {
        Builder::default()
    }

    /// Declares a buffer that the caller supplies. `estimate` has its usual extents, or is empty.
    pub fn input(&mut self, name: &str, element: Type, dims: &[Var], estimate: &[i32]) -> Func {
        self.buffer(name, element, dims, estimate, false)
    }

    /// Declares one that is bound once for many runs, so that the work on it alone is done once too.
    pub fn constant_input(&mut self, name: &str, element: Type, dims: &[Var], estimate: &[i32]) -> Func {
        self.buffer(name, element, dims, estimate, true)
    }

    fn buffer(
        &mut self,
        name: &str,
        element: Type,
        dims: &[Var],
        estimate: &[i32],
        is_constant: bool,
    ) -> Func {
        self.declare(name, |step| {
            let (dims, estimate) = (names(dims), estimated(estimate));
            Ok(step.draft.input(Input {
                name: step.owner,
                element: element.to_ir(),
                dims,
                estimate,
                is_constant,
            })?)
        })
    }

    /// Declares a scalar that the caller supplies.
    pub fn param(&mut self, name: &str, ty: Type, default: Option<Expr>) -> Expr {
        let param = self.declare(name, |step| {
            let default = default.map(|value| step.number(&value)).transpose()?;
            step.draft.param(step.owner, ty.to_ir(), default.as_ref())?;
            Ok(())
        });
        Expr::number(ir::Expr::param(param.0, ty.to_ir()).into())
    }

    /// Declares a constant buffer, whose `values` run along the first dimension first.
    pub fn table(
        &mut self,
        name: &str,
        element: Type,
        shape: &[std::ops::Range<i32>],
        values: impl Exprs,
    ) -> Func {
        self.declare(name, |step| {
            let range = |range: &std::ops::Range<i32>| Range {
                min: range.start,
                extent: range.end.saturating_sub(range.start),
            };
            let values = step.numbers(&values.into_exprs())?;
            Ok(step.draft.table(
                step.owner,
                element.to_ir(),
                &shape.iter().map(range).collect_vec(),
                &values,
            )?)
        })
    }

    /// Defines `name(args) = values`, where several values make a tuple.
    pub fn define(&mut self, name: &str, args: &[Var], values: impl Exprs) -> Func {
        self.declare(name, |step| {
            step.scope = names(args);
            let values = step.numbers(&values.into_exprs())?;
            Ok(step.draft.define(step.owner, names(args), &values)?)
        })
    }

    /// Adds the update `func(site) = values` for each point of `over`, which may have no variables.
    pub fn update(&mut self, func: Func, site: impl Exprs, values: impl Exprs, over: Domain) {
        self.attempt(func.0, |step| {
            step.scope = step.source(func)?.labels();
            let over = step.domain(&over)?;
            let (site, values) = (step.numbers(&site.into_exprs())?, step.numbers(&values.into_exprs())?);
            Ok(step.draft.update(func.0, &site, None, &values, over)?)
        });
    }

    /// Defines a Func that is `source` within `edges` and follows `boundary` outside. `edges` pairs
    /// dimensions with their ranges; if it is empty, an input or a table has all of its own.
    pub fn extend(
        &mut self,
        name: &str,
        source: Func,
        boundary: Boundary,
        edges: &[(Var, Interval)],
    ) -> Func {
        self.declare(name, |step| {
            let bounds = step.ranges(source, edges)?;
            let boundary = match boundary {
                Boundary::RepeatEdge => idioms::Boundary::RepeatEdge,
                Boundary::RepeatImage => idioms::Boundary::RepeatImage,
                Boundary::MirrorImage => idioms::Boundary::MirrorImage,
                Boundary::MirrorInterior => idioms::Boundary::MirrorInterior,
                Boundary::ConstantExterior(value) => idioms::Boundary::ConstantExterior(step.values(&value)?),
            };
            Ok(step.draft.extend(step.owner, source.0, &boundary, bounds)?)
        })
    }

    /// Makes `func` an output. `extents` are its default extents, and a literal among them is required
    /// too; `estimate` has its usual extents. Either may be empty.
    pub fn output(&mut self, func: Func, extents: impl Exprs, estimate: &[i32]) {
        self.attempt(func.0, |step| {
            step.source(func)?;
            let extents = Some(step.numbers(&extents.into_exprs())?).filter(|extents| !extents.is_empty());
            Ok(step.draft.output(func.0, extents.as_deref(), estimated(estimate))?)
        });
    }

    /// Requires a dimension of an input or an output to be `0..extent`, which the compiler relies on.
    pub fn pin(&mut self, buffer: Func, dim: usize, extent: impl Into<Expr>) {
        self.attempt(buffer.0, |step| {
            step.source(buffer)?;
            let extent = step.number(&extent.into())?;
            Ok(step.draft.pin(buffer.0, dim, &extent)?)
        });
    }

    /// Refuses to run, with `message`, unless a condition on parameters and buffer sizes holds.
    pub fn require(&mut self, condition: impl Into<Expr>, message: &str) {
        self.attempt(Name::from("require"), |step| {
            let condition = typed::condition(&step.number(&condition.into())?, "a requirement")?;
            Ok(step.draft.require(condition, message.to_owned())?)
        });
    }

    /// The compiler's own pipeline, which the `loopwright` crate wraps.
    #[doc(hidden)]
    pub fn build(self) -> Result<Pipeline, BuildError> {
        if !self.errors.is_empty() {
            return Err(BuildError(self.errors));
        }
        self.draft.finish().map_err(|error| BuildError(vec![error.message]))
    }

    fn declare(&mut self, name: &str, action: impl FnOnce(&mut Step) -> Checked<()>) -> Func {
        let name = Name::from(name);
        if !self.attempt(name, action) {
            self.failed.insert(name);
        }
        Func(name)
    }

    fn attempt(&mut self, owner: Name, action: impl FnOnce(&mut Step) -> Checked<()>) -> bool {
        let Builder { draft, failed, errors } = self;
        let result =
            action(&mut Step { draft, failed, owner, scope: Vec::new(), memo: FxHashMap::default() });
        if let Err(Some(fault)) = &result {
            errors.push(format!("in `{owner}`: {fault}"));
        }
        result.is_ok()
    }
}

fn names(vars: &[Var]) -> Vec<Name> {
    vars.iter().map(|var| var.0).collect()
}

fn estimated(extents: &[i32]) -> Option<Vec<Range>> {
    (!extents.is_empty()).then(|| extents.iter().copied().map(Range::from_zero).collect())
}

/// Types the expressions of one call to the builder. They wait until then because an inline
/// reduction is named after the Func that it ends up in.
struct Step<'a> {
    draft: &'a mut Draft,
    failed: &'a FxHashSet<Name>,
    owner: Name,
    scope: Vec<Name>,
    /// Each entry keeps its node alive, so that no other can take the address.
    memo: FxHashMap<*const Node, (Expr, Vec<Number>)>,
}

impl Step<'_> {
    fn source(&self, func: Func) -> Checked<super::Source<'_>> {
        if self.failed.contains(&func.0) { Err(None) } else { Ok(self.draft.source(func.0)?) }
    }

    fn dimension(&self, source: Func, Var(label): Var) -> Checked<usize> {
        match self.source(source)?.labels().iter().position(|&it| it == label) {
            Some(dim) => Ok(dim),
            None => refuse!("`{}` has no dimension `{label}`", source.0),
        }
    }

    fn ranges(&mut self, source: Func, ranges: &[(Var, Interval)]) -> Checked<Vec<(usize, draft::Interval)>> {
        self.source(source)?;
        ranges.iter().map(|(var, range)| Ok((self.dimension(source, *var)?, self.interval(range)?))).collect()
    }

    fn values(&mut self, e: &Expr) -> Checked<Vec<Number>> {
        if let Some((_, known)) = self.memo.get(&Arc::as_ptr(&e.0)) {
            return Ok(known.clone());
        }
        let values = with_stack(|| self.evaluate(&e.0.0))?;
        self.memo.insert(Arc::as_ptr(&e.0), (e.clone(), values.clone()));
        Ok(values)
    }

    fn number(&mut self, e: &Expr) -> Checked<Number> {
        match self.values(e)?.into_iter().exactly_one() {
            Ok(only) => Ok(only),
            Err(values) => {
                refuse!("expected one value, found a tuple of {}; pick one with `get`", values.len())
            }
        }
    }

    /// The values of `exprs`, with tuples spliced in.
    fn numbers(&mut self, exprs: &[Expr]) -> Checked<Vec<Number>> {
        exprs.iter().map(|e| self.values(e)).flatten_ok().collect()
    }

    fn evaluate(&mut self, kind: &Kind) -> Checked<Vec<Number>> {
        let typed = |values: Vec<ir::Expr>| values.into_iter().map(Number::Typed).collect();
        Ok(match kind {
            Kind::Number(number) => vec![number.clone()],
            Kind::Apply(operation, args) => {
                let args: Vec<Number> = args.iter().map(|arg| self.number(arg)).try_collect()?;
                vec![operation(&args)?]
            }
            Kind::Tuple(items) => items.iter().map(|item| self.number(item)).try_collect()?,
            Kind::Item(tuple, index) => match self.values(tuple)? {
                values if *index < values.len() => vec![values[*index].clone()],
                values => refuse!("there is no item {index} among {}", counted(values.len(), "value")),
            },
            Kind::Call(func, coordinates) => {
                self.source(*func)?;
                let coordinates = self.numbers(coordinates)?;
                typed(self.draft.call(func.0, &coordinates)?)
            }
            Kind::Reduce(reducer, over, body) => {
                let mut outer = self.scope.clone();
                let (over, body) = (self.domain(over)?, self.number(body)?);
                self.scope.clone_from(&outer);
                outer.retain(|&name| over.rvars.iter().all(|rvar| rvar.name != name));
                let outer = outer.into_iter().unique().collect_vec();
                typed(self.draft.reduce((self.owner, &outer), *reducer, over, &body)?)
            }
        })
    }

    fn interval(&mut self, interval: &Interval) -> Checked<draft::Interval> {
        Ok(draft::Interval::new(&self.number(&interval.min())?, &self.number(&interval.extent())?)?)
    }

    /// Brings the domain's variables into scope.
    fn domain(&mut self, domain: &Domain) -> Checked<draft::Domain> {
        let mut over = draft::Domain::default();
        for (Var(name), interval) in &domain.vars {
            over.rvars.push(self.interval(interval)?.named(*name));
            self.scope.push(*name);
        }
        if let Some(predicate) = &domain.predicate {
            over.predicate = Some(typed::condition(&self.number(predicate)?, "the filter of a domain")?);
        }
        Ok(over)
    }
}
