//! A pipeline under construction. The language and the builder are two fronts to this.

use std::sync::Arc;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::check::{self, MAX_STAGES, MAX_TUPLE};
use super::typed::{self, Number};
use super::{
    Definition, Func, Input, Output, Param, Parts, Pipeline, PipelineError, RVar, Requirement, Source, Table,
};
use crate::diagnostic::{Diagnostic, counted, refuse};
use crate::ir::{Buffer, Expr, Field, Name, Op, Range, Scalar, Type, calls_in, visit_all};
use crate::pipeline::filter::Filter;

type Checked<T> = Result<T, Diagnostic>;

/// The most inputs, parameters, tables, outputs and requirements together.
const MAX_DECLARATIONS: usize = 4096;
/// The most operations in all definitions. What several share counts for each, as it does in any walk.
const MAX_OPERATIONS: usize = 2_000_000;

#[derive(Debug, Default)]
pub struct Draft {
    parts: Parts,
    names: FxHashSet<Name>,
    /// How many names with each stem are known to be taken.
    suffixes: FxHashMap<Name, usize>,
    operations: usize,
    /// Every definition so far, in order.
    stages: Vec<(Name, usize)>,
    /// A Func that uses each callee, which may then change no more.
    users: FxHashMap<Name, Name>,
    /// The extents that literals fix.
    fixed: FxHashMap<Expr, Number>,
}

/// The coordinates `min .. min + extent`, which are the same for a whole run.
#[derive(Clone, Debug, PartialEq)]
pub struct Interval {
    pub min: Expr,
    pub extent: Expr,
}

/// The points that an update or an inline reduction runs over.
#[derive(Clone, Debug, Default)]
pub struct Domain {
    /// Innermost first.
    pub rvars: Vec<RVar>,
    pub predicate: Option<Expr>,
}

impl Interval {
    pub fn new(min: &Number, extent: &Number) -> Checked<Interval> {
        let (min, extent) = (min.coordinate()?, extent.coordinate()?);
        check::uniform(&min, Type::I32, "a range")?;
        check::uniform(&extent, Type::I32, "a range")?;
        Ok(Interval { min, extent })
    }

    /// `start..end`, or `start..=end`.
    pub fn between(start: &Number, end: &Number, inclusive: bool) -> Checked<Interval> {
        let widen = |bound: &Number| match bound {
            Number::Literal(Scalar::Int(_)) => Ok(bound.clone()),
            _ => bound.lossless(Type::I32, "the end of a range").map(Number::Typed),
        };
        let mut extent = widen(end)?;
        if *start != Number::int(0) {
            extent = typed::binary(Op::Sub, &extent, &widen(start)?)?;
        }
        if inclusive {
            extent = typed::binary(Op::Add, &extent, &Number::int(1))?;
        }
        Interval::new(start, &extent)
    }

    /// One dimension of an input or an output.
    pub fn of_buffer(buffer: Name, dim: usize) -> Interval {
        Interval {
            min: Expr::field(buffer, Field::Min, dim),
            extent: Expr::field(buffer, Field::Extent, dim),
        }
    }

    pub fn of_range(range: Range) -> Interval {
        Interval { min: Expr::index(range.min.into()), extent: Expr::index(range.extent.into()) }
    }

    /// One past the last coordinate.
    pub fn end(&self) -> Expr {
        if self.min.as_int() == Some(0) { self.extent.clone() } else { folded(&self.min + &self.extent) }
    }

    pub fn max(&self) -> Expr {
        folded(self.end() - 1)
    }

    /// The coordinates, if they are known at compile time.
    pub fn constant(&self) -> Option<Range> {
        let value = |e: &Expr| i32::try_from(e.evaluate(|_| None)?.to_i128()).ok();
        Some(Range { min: value(&self.min)?, extent: value(&self.extent)? })
    }

    pub fn named(self, name: Name) -> RVar {
        RVar { name, min: self.min, extent: self.extent }
    }
}

fn folded(e: Expr) -> Expr {
    e.fold().unwrap_or(e)
}

/// `stem`, or the first of `stem_2`, `stem_3`, ... that is not taken.
pub fn fresh_name(stem: &str, is_taken: impl Fn(Name) -> bool) -> Name {
    (1..).map(|number| numbered(stem, number)).find(|&name| !is_taken(name)).unwrap_or_default()
}

fn numbered(stem: &str, number: usize) -> Name {
    if number == 1 { Name::from(stem) } else { Name::from(&format!("{stem}_{number}")) }
}

/// Goes on from finished parts.
impl From<Parts> for Draft {
    fn from(parts: Parts) -> Draft {
        Draft { parts, ..Draft::default() }
    }
}

impl Draft {
    pub fn parts(&self) -> &Parts {
        &self.parts
    }

    /// The Func and the stage of every definition so far, in order.
    pub fn stages(&self) -> &[(Name, usize)] {
        &self.stages
    }

    /// An unused name: `stem`, then `stem_2`, `stem_3` and so on.
    pub(super) fn unused_name(&mut self, stem: &str) -> Name {
        let tried = self.suffixes.entry(stem.into()).or_default();
        loop {
            *tried += 1;
            let name = numbered(stem, *tried);
            if !self.names.contains(&name) {
                return name;
            }
        }
    }

    pub fn finish(self) -> Result<Pipeline, PipelineError> {
        Pipeline::new(self.parts)
    }

    fn check_room(&self) -> Checked<()> {
        let Parts { inputs, params, tables, outputs, requirements, .. } = &self.parts;
        if inputs.len() + params.len() + tables.len() + outputs.len() + requirements.len() > MAX_DECLARATIONS
        {
            refuse!("the pipeline has more than {MAX_DECLARATIONS} buffers, parameters and requirements");
        }
        Ok(())
    }

    fn claim(&mut self, name: Name) -> Checked<()> {
        self.check_room()?;
        if !self.names.insert(name) {
            refuse!("`{name}` is defined already");
        }
        Ok(())
    }

    pub fn source(&self, name: Name) -> Checked<Source<'_>> {
        match self.parts.source(name) {
            Some(source) => Ok(source),
            None => refuse!("there is no Func, input or table `{name}`"),
        }
    }

    pub fn input(&mut self, input: Input) -> Checked<()> {
        check::shape(input.name, input.dims.len(), input.estimate.as_deref())?;
        if let Some(label) = input.dims.iter().duplicates().next() {
            refuse!("two dimensions of `{}` are named `{label}`", input.name);
        }
        self.claim(input.name)?;
        self.parts.inputs.push(input);
        Ok(())
    }

    /// Declares a parameter, and gives its value.
    pub fn param(&mut self, name: Name, ty: Type, default: Option<&Number>) -> Checked<Expr> {
        let default = default.map(|value| constant(value, ty, "the default")).transpose()?;
        self.claim(name)?;
        self.parts.params.push(Param { name, ty, default: default.and_then(|value| value.as_const()) });
        Ok(Expr::param(name, ty))
    }

    /// Declares a table whose `values` run along the first dimension first.
    pub fn table(&mut self, name: Name, ty: Type, shape: &[Range], values: &[Number]) -> Checked<()> {
        check::shape(name, shape.len(), None)?;
        let size =
            shape.iter().fold(1_usize, |size, range| size.saturating_mul(range.extent.max(0) as usize));
        if size != values.len() {
            refuse!("`{name}` has room for {}, but there are {}", counted(size, "value"), values.len());
        }
        let mut data = Buffer::new(ty, shape).map_err(|error| Diagnostic::error(error.to_string()))?;
        for (bytes, value) in data.bytes_mut().chunks_mut(ty.bytes()).zip(values) {
            // Bits rather than a `Scalar`, which would quieten a signalling NaN.
            if let Op::Const(bits) = constant(value, ty, "a value of this table")?.op() {
                bytes.copy_from_slice(&bits.to_le_bytes()[..ty.bytes()]);
            }
        }
        self.claim(name)?;
        self.parts.tables.push(Table { name, data: Arc::new(data) });
        Ok(())
    }

    pub fn require(&mut self, condition: Expr, message: String) -> Checked<()> {
        check::uniform(&condition, Type::BOOL, "a requirement")?;
        self.count([&condition])?;
        self.parts.requirements.push(Requirement { condition, message });
        self.check_room()
    }

    /// Requires a dimension of an input or an output to be `0..extent`.
    pub fn pin(&mut self, buffer: Name, dim: usize, extent: &Number) -> Checked<()> {
        check::dimension(&self.parts, buffer, dim)?;
        let (actual, wanted) = (Interval::of_buffer(buffer, dim), extent.coordinate()?);
        if let Some(negative) = wanted.as_int().filter(|&extent| extent < 0) {
            refuse!("the extent {negative} is negative");
        }
        if matches!(extent, Number::Literal(_)) {
            self.fixed.insert(actual.extent.clone(), extent.clone());
        }
        let label = self.source(buffer)?.labels()[dim];
        let message = format!("dimension `{label}` of `{buffer}` must start at 0 and have extent {wanted}");
        self.require(actual.min.equals(0).and(actual.extent.equals(wanted)), message)
    }

    /// The extents of the first `count` dimensions of an input or an output.
    pub fn extents(&self, buffer: Name, count: usize) -> Checked<Vec<Number>> {
        let extent = |dim| {
            check::dimension(&self.parts, buffer, dim)?;
            let field = Expr::field(buffer, Field::Extent, dim);
            let of_output = || Some(self.parts.output(buffer)?.extents.as_ref()?[dim].clone());
            Ok(self.fixed.get(&field).cloned().unwrap_or_else(|| of_output().unwrap_or(field).into()))
        };
        (0..count).map(extent).collect()
    }

    /// Makes `func` an output. An extent that is a literal is required too.
    pub fn output(
        &mut self,
        func: Name,
        extents: Option<&[Number]>,
        estimate: Option<Vec<Range>>,
    ) -> Checked<()> {
        let Source::Func(definition) = self.source(func)? else { refuse!("only a Func can be an output") };
        let dimensions = definition.args.len();
        check::shape(func, dimensions, estimate.as_deref())?;
        if self.parts.output(func).is_some() {
            refuse!("`{func}` is an output already");
        }
        if let Some(extents) = extents.filter(|extents| extents.len() != dimensions) {
            refuse!(
                "`{func}` has {}, but {}",
                counted(dimensions, "dimension"),
                counted(extents.len(), "extent")
            );
        }
        let extent = |extent| Interval::new(&Number::int(0), extent).map(|interval| interval.extent);
        let converted = extents.map(|extents| extents.iter().map(extent).collect()).transpose()?;
        self.parts.outputs.push(Output { func, extents: converted, estimate });
        self.check_room()?;
        let literals =
            extents.into_iter().flatten().enumerate().filter(|(_, e)| matches!(e, Number::Literal(_)));
        literals.into_iter().try_for_each(|(dim, extent)| self.pin(func, dim, extent))
    }

    /// The values of a Func, an input or a table at `coordinates`.
    pub fn call(&self, callee: Name, coordinates: &[Number]) -> Checked<Vec<Expr>> {
        let source = self.source(callee)?;
        let coordinates: Vec<Expr> = coordinates.iter().map(Number::coordinate).try_collect()?;
        check::coordinates(callee, source.dimensions(), &coordinates)?;
        let element = |(element, ty)| Expr::call(callee, element, ty, coordinates.iter().cloned());
        Ok(source.types().into_iter().enumerate().map(element).collect())
    }

    /// Adds a Func with its pure definition.
    pub fn define(&mut self, name: Name, args: Vec<Name>, values: &[Number]) -> Checked<()> {
        check::shape(name, args.len(), None)?;
        if !(1..=MAX_TUPLE).contains(&values.len()) {
            refuse!("a Func has 1 to {MAX_TUPLE} values, not {}", values.len());
        }
        self.add(Func::pure(name, args, values.iter().map(Number::stored).try_collect()?))
    }

    /// Adds a Func with all of its definitions so far.
    pub(crate) fn add(&mut self, func: Func) -> Checked<()> {
        self.claim(func.name)?;
        func.stages.iter().enumerate().try_for_each(|(stage, it)| self.record(func.name, stage, it))?;
        self.parts.funcs.insert(func.name, Arc::new(func));
        Ok(())
    }

    /// Notes that the Funcs which were added last are `filter`.
    pub(crate) fn declare_filter(&mut self, filter: Filter) {
        self.parts.filters.push(filter);
    }

    /// Adds the update `name(site) = values`, or `name(site) op= values`.
    pub fn update(
        &mut self,
        name: Name,
        site: &[Number],
        op: Option<Op>,
        values: &[Number],
        over: Domain,
    ) -> Checked<()> {
        if !matches!(self.source(name)?, Source::Func(_)) {
            refuse!("only a Func can be updated, and `{name}` is not one");
        }
        if self.parts.filters.iter().any(|filter| filter.name == name) {
            return Err(Diagnostic::error(format!(
                "`{name}` cannot be updated, since it is a recursive filter"
            ))
            .help("define another Func from it, and update that"));
        }
        if let Some(user) = self.users.get(&name) {
            return Err(Diagnostic::error(format!(
                "`{name}` cannot be updated, since `{user}` uses it already"
            ))
            .help("put all updates of a Func before its uses"));
        }
        let old = self.call(name, site)?;
        if old.len() != values.len() {
            refuse!("`{name}` has {}, but this update has {}", counted(old.len(), "value"), values.len());
        }
        let role = format!("an update of `{name}`");
        let combine = |(old, value): (&Expr, &Number)| match op {
            Some(op) => typed::binary(op, &old.clone().into(), value)?.exactly(old.ty(), &role),
            None => value.exactly(old.ty(), &role),
        };
        let values = old.iter().zip(values).map(combine).try_collect()?;
        let update = Definition {
            site: old[0].args().to_vec(),
            values,
            domain: over.rvars,
            predicate: over.predicate,
        };
        self.record(name, self.parts.funcs[&name].stages.len(), &update)?;
        Arc::make_mut(&mut self.parts.funcs[&name]).stages.push(update);
        Ok(())
    }

    /// Adds a Func that starts as the identity of `op` and is then updated by `op= values`.
    pub fn accumulate(
        &mut self,
        name: Name,
        args: Vec<Name>,
        op: Op,
        values: &[Number],
        over: Domain,
    ) -> Checked<()> {
        let identity = Scalar::Int(matches!(op, Op::Mul | Op::Div).into());
        let start = |value: &Number| value.expr().map(|value| Expr::constant(value.ty(), identity).into());
        let start: Vec<Number> = values.iter().map(start).try_collect()?;
        let site = variables(&args);
        self.define(name, args, &start)?;
        self.update(name, &site, Some(op), values, over)
    }

    fn count<'a>(&mut self, roots: impl IntoIterator<Item = &'a Expr>) -> Checked<()> {
        visit_all(roots, |_| {
            self.operations += 1;
            true
        });
        if self.operations > MAX_OPERATIONS {
            refuse!("the pipeline has more than {MAX_OPERATIONS} operations");
        }
        Ok(())
    }

    fn record(&mut self, func: Name, stage: usize, definition: &Definition) -> Checked<()> {
        if self.stages.len() == MAX_STAGES {
            refuse!("the pipeline has more than {MAX_STAGES} stages");
        }
        self.count(definition.exprs().chain(definition.domain.iter().flat_map(|it| [&it.min, &it.extent])))?;
        self.stages.push((func, stage));
        for (callee, _) in calls_in(definition.exprs()).into_iter().filter(|(callee, _)| *callee != func) {
            self.users.entry(callee).or_insert(func);
        }
        Ok(())
    }
}

pub(super) fn variables(names: &[Name]) -> Vec<Number> {
    names.iter().map(|&name| Expr::var(name).into()).collect()
}

/// The constant that `value` equals.
fn constant(value: &Number, ty: Type, role: &str) -> Checked<Expr> {
    let e = value.lossless(ty, role)?;
    match (e.op(), Number::Typed(e.clone()).constant()) {
        (Op::Const(_), _) => Ok(e),
        (_, Some(value)) => Ok(Expr::constant(ty, value)),
        (_, None) => refuse!("{role} must be known at compile time"),
    }
}
