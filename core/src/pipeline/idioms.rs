//! Shorthands that stand for whole Funcs: inline reductions and boundary conditions. Each expands
//! to the definitions that Halide gives it.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::Source;
use super::draft::{Domain, Draft, Interval, variables};
use super::typed::Number;
use crate::diagnostic::Diagnostic;
use crate::ir::{Expr, Intrinsic, Name, Op, Scalar, Type};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reducer {
    Sum,
    Product,
    Minimum,
    Maximum,
    Argmin,
    Argmax,
}

impl Reducer {
    pub const ALL: [Reducer; 6] = [
        Reducer::Sum,
        Reducer::Product,
        Reducer::Minimum,
        Reducer::Maximum,
        Reducer::Argmin,
        Reducer::Argmax,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Reducer::Sum => "sum",
            Reducer::Product => "product",
            Reducer::Minimum => "minimum",
            Reducer::Maximum => "maximum",
            Reducer::Argmin => "argmin",
            Reducer::Argmax => "argmax",
        }
    }

    /// The operation that combines two values.
    pub fn op(self) -> Op {
        match self {
            Reducer::Sum => Op::Add,
            Reducer::Product => Op::Mul,
            Reducer::Minimum | Reducer::Argmin => Op::Min,
            Reducer::Maximum | Reducer::Argmax => Op::Max,
        }
    }

    fn identity(self, ty: Type) -> Expr {
        let value = match self.op() {
            Op::Add => Scalar::Int(0),
            Op::Mul => Scalar::Int(1),
            Op::Min if ty.is_float() => Scalar::Float(f64::INFINITY),
            Op::Min => Scalar::Int(ty.max_value()),
            _ if ty.is_float() => Scalar::Float(f64::NEG_INFINITY),
            _ => Scalar::Int(ty.min_value()),
        };
        Expr::constant(ty, value)
    }
}

/// What lies outside the samples `abcd`.
#[derive(Clone, Debug)]
pub enum Boundary {
    /// `aaa|abcd|ddd`
    RepeatEdge,
    /// `bcd|abcd|abc`
    RepeatImage,
    /// `cba|abcd|dcb`
    MirrorImage,
    /// `dcb|abcd|cba`
    MirrorInterior,
    /// One value per tuple element.
    ConstantExterior(Vec<Number>),
}

impl Boundary {
    /// The coordinate that is read for `at`.
    fn coordinate(&self, at: &Expr, within: &Interval) -> Expr {
        let Interval { min, extent } = within;
        let (offset, inside) = (at - min, at.likely().clamp(min, within.max()));
        let wrapped = match self {
            Boundary::RepeatEdge | Boundary::ConstantExterior(_) => return inside,
            Boundary::RepeatImage => offset % extent + min,
            Boundary::MirrorImage => {
                let phase = offset % (extent * 2);
                phase.ge(extent).select(extent * 2 - 1 - &phase, phase) + min
            }
            Boundary::MirrorInterior => {
                let last = extent - 1;
                let distance = Expr::intrinsic(Intrinsic::Abs, Type::U32, [offset % (&last * 2) - &last]);
                last - distance.cast(Type::I32) + min
            }
        };
        // The clamp changes no value, but bounds inference cannot tell so.
        outside(at, within).select(wrapped.clamp(min, within.max()), inside)
    }
}

fn outside(at: &Expr, within: &Interval) -> Expr {
    at.lt(&within.min).or(at.ge(within.end()))
}

impl Draft {
    /// Adds a Func named after `owner` that reduces `body` over a domain, and gives its values.
    /// `scope` lists the variables around the reduction, innermost dimension first.
    pub fn reduce(
        &mut self,
        (owner, scope): (Name, &[Name]),
        reducer: Reducer,
        over: Domain,
        body: &Number,
    ) -> Result<Vec<Expr>, Diagnostic> {
        let body = body.expr()?;
        let used: FxHashSet<Name> = over.predicate.iter().chain([&body]).flat_map(Expr::vars).collect();
        let args = scope.iter().copied().filter(|name| used.contains(name)).collect_vec();
        let name = self.unused_name(&format!("{owner}_{}", reducer.name()));
        let (site, identity) = (variables(&args), Number::Typed(reducer.identity(body.ty())));
        if !matches!(reducer, Reducer::Argmin | Reducer::Argmax) {
            self.define(name, args, &[identity])?;
            self.update(name, &site, Some(reducer.op()), &[body.into()], over)?;
            return self.call(name, &site);
        }
        self.define(name, args, &over.rvars.iter().map(|_| Number::int(0)).chain([identity]).collect_vec())?;
        let old = self.call(name, &site)?;
        let best = &old[over.rvars.len()];
        let better = if reducer == Reducer::Argmin { body.lt(best) } else { body.gt(best) };
        let new = over.rvars.iter().map(|rvar| Expr::var(rvar.name)).chain([body]);
        let values = new.zip(&old).map(|(new, old)| better.select(new, old.clone()).into()).collect_vec();
        self.update(name, &site, None, &values, over)?;
        Ok(old)
    }

    /// The coordinates that one dimension of an input or a table has.
    pub fn own_bounds(&self, source: Name, dim: usize) -> Result<Interval, Diagnostic> {
        match self.source(source)? {
            Source::Input(_) => Ok(Interval::of_buffer(source, dim)),
            Source::Table(table) => Ok(Interval::of_range(table.data.shape()[dim])),
            Source::Func(_) => {
                Err(Diagnostic::error(format!("`{source}` is a Func, which has no edges of its own"))
                    .help("give the range of each dimension that has edges"))
            }
        }
    }

    /// Adds the Func `name`, which is `source` within `bounds` and follows `boundary` outside.
    /// With no bounds, all dimensions of the source have their own.
    pub fn extend(
        &mut self,
        name: Name,
        source: Name,
        boundary: &Boundary,
        mut bounds: Vec<(usize, Interval)>,
    ) -> Result<(), Diagnostic> {
        let args = self.source(source)?.labels();
        if bounds.is_empty() {
            bounds = (0..args.len())
                .map(|dim| self.own_bounds(source, dim).map(|own| (dim, own)))
                .try_collect()?;
        }
        if let Some(dim) = bounds.iter().map(|(dim, _)| *dim).duplicates().next() {
            return Err(Diagnostic::error(format!("the dimension `{}` is given twice", args[dim])));
        }
        let mut coordinates = variables(&args);
        for (dim, within) in &bounds {
            coordinates[*dim] = boundary.coordinate(&Expr::var(args[*dim]), within).into();
        }
        let mut values = self.call(source, &coordinates)?;
        if let Boundary::ConstantExterior(exterior) = boundary {
            if exterior.len() != values.len() {
                return Err(Diagnostic::error(format!(
                    "the exterior needs one value for each value of `{source}`"
                )));
            }
            let beyond = bounds.iter().map(|(dim, within)| outside(&Expr::var(args[*dim]), within));
            let beyond = beyond.reduce(|any, next| any.or(next)).unwrap_or_else(|| Expr::bool(false));
            for (value, exterior) in values.iter_mut().zip(exterior) {
                let inside = Number::from(value.clone()).expr()?;
                *value = beyond.select(exterior.exactly(inside.ty(), "the exterior")?, inside.likely());
            }
        }
        self.define(name, args, &values.into_iter().map_into().collect_vec())
    }
}
