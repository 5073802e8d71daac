//! The algorithm: what is computed, with nothing about the order or the place.

pub mod builder;
pub mod check;
pub mod draft;
pub mod filter;
mod graph;
pub mod halves;
pub mod idioms;
pub mod library;
mod sizes;
pub mod typed;

use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;

pub use graph::{PipelineError, Source};
pub use sizes::Sizes;

use crate::ir::{Buffer, Expr, Name, Range, Scalar, Type, calls_in};
use crate::pipeline::filter::Filter;

/// A checked, immutable pipeline. Cloning is cheap. See [`Pipeline::new`].
#[derive(Clone, Debug, PartialEq)]
pub struct Pipeline(Arc<Parts>);

/// What a pipeline is made of. Inputs, parameters, tables and Funcs share one set of names.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parts {
    pub inputs: Vec<Input>,
    pub params: Vec<Param>,
    pub tables: Vec<Table>,
    /// In a [`Pipeline`], only those that an output needs, each after all that it calls.
    pub funcs: IndexMap<Name, Arc<Func>>,
    /// Which of `funcs` are the serial forms of recursive filters, in their order.
    pub filters: Vec<Filter>,
    pub outputs: Vec<Output>,
    pub requirements: Vec<Requirement>,
}

impl std::ops::Deref for Pipeline {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

/// A buffer that the caller supplies.
#[derive(Clone, Debug, PartialEq)]
pub struct Input {
    pub name: Name,
    pub element: Type,
    /// Labels for the dimensions, innermost first.
    pub dims: Vec<Name>,
    pub estimate: Option<Vec<Range>>,
    /// Whether it is meant to be bound once, for many runs.
    pub is_constant: bool,
}

/// A scalar that the caller supplies.
#[derive(Clone, Debug, PartialEq)]
pub struct Param {
    pub name: Name,
    pub ty: Type,
    /// The value when none is given, which is the estimate too.
    pub default: Option<Scalar>,
}

/// A constant buffer that is part of the pipeline.
#[derive(Clone, Debug, PartialEq)]
pub struct Table {
    pub name: Name,
    pub data: Arc<Buffer>,
}

/// A Func whose values the caller receives, in one buffer per tuple element.
#[derive(Clone, Debug, PartialEq)]
pub struct Output {
    pub func: Name,
    /// The extents when none are given, in terms of parameters and the inputs' fields.
    pub extents: Option<Vec<Expr>>,
    pub estimate: Option<Vec<Range>>,
}

/// A condition on parameters and buffer fields, checked before anything runs. The compiler relies
/// on it, so `field == value` pins a size, as Halide's buffer constraints do.
#[derive(Clone, Debug, PartialEq)]
pub struct Requirement {
    pub condition: Expr,
    pub message: String,
}

/// A function from integer coordinates to a value or a tuple.
#[derive(Clone, Debug, PartialEq)]
pub struct Func {
    pub name: Name,
    /// The pure variables, innermost first.
    pub args: Vec<Name>,
    /// The pure definition, then the updates in the order in which they run.
    pub stages: Vec<Definition>,
}

/// `func(site) = values`, for each point of `domain` where `predicate` holds.
#[derive(Clone, Debug, PartialEq)]
pub struct Definition {
    /// Where a pure variable stands here, it is bare, and is the Func's own for that dimension.
    pub site: Vec<Expr>,
    pub values: Vec<Expr>,
    /// Innermost first. Empty for a pure definition.
    pub domain: Vec<RVar>,
    pub predicate: Option<Expr>,
}

/// One dimension of a reduction domain. Its bounds mention only parameters and buffer fields.
#[derive(Clone, Debug, PartialEq)]
pub struct RVar {
    pub name: Name,
    pub min: Expr,
    pub extent: Expr,
}

impl Func {
    /// A Func with a pure definition alone.
    pub fn pure(name: Name, args: Vec<Name>, values: Vec<Expr>) -> Func {
        let site = args.iter().copied().map(Expr::var).collect();
        Func { name, args, stages: vec![Definition { site, values, domain: Vec::new(), predicate: None }] }
    }

    /// The type of each tuple element.
    pub fn types(&self) -> Vec<Type> {
        self.stages[0].values.iter().map(Expr::ty).collect()
    }

    pub fn has_updates(&self) -> bool {
        self.stages.len() > 1
    }

    /// Whether `stage` loops over dimension `dim` with the pure variable.
    pub fn is_pure_in(&self, stage: usize, dim: usize) -> bool {
        self.stages[stage].site[dim].as_var() == Some(self.args[dim])
    }

    /// Whether every stage loops over `dim` with the pure variable.
    pub fn is_always_pure_in(&self, dim: usize) -> bool {
        (0..self.stages.len()).all(|stage| self.is_pure_in(stage, dim))
    }

    /// Whether each point is computed on its own, from no other point of the Func.
    pub fn is_pointwise(&self) -> bool {
        (0..self.args.len()).all(|dim| self.is_always_pure_in(dim))
    }

    /// The Funcs, inputs and tables that it calls, other than itself, each once.
    pub fn callees(&self) -> Vec<Name> {
        let calls = calls_in(self.stages.iter().flat_map(Definition::exprs));
        calls.into_iter().map(|(callee, _)| callee).filter(|&callee| callee != self.name).unique().collect()
    }
}

impl Definition {
    /// Everything that is evaluated per point: the site, the values and the predicate.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.site.iter().chain(&self.values).chain(&self.predicate)
    }

    /// This definition with `change` applied to each of [`Definition::exprs`].
    pub fn map_exprs(&self, mut change: impl FnMut(&Expr) -> Expr) -> Definition {
        Definition {
            site: self.site.iter().map(&mut change).collect(),
            values: self.values.iter().map(&mut change).collect(),
            domain: self.domain.clone(),
            predicate: self.predicate.as_ref().map(change),
        }
    }
}
