//! Works back from what consumers compute to the regions that they need of their producers.

use std::collections::BTreeSet;

use indexmap::{IndexMap, IndexSet};
use rustc_hash::FxHashMap;

use super::{BoundsError, Interval, Intervals};
use crate::ir::{Expr, Field, Name, Range, calls_in};
use crate::pipeline::{Func, Parts, RVar};
use crate::simplify::Simplifier;

/// Inclusive coordinates in one dimension. It is empty when `max < min`.
#[derive(Clone, Debug, PartialEq)]
pub struct Span {
    pub min: Expr,
    pub max: Expr,
}

/// A box of coordinates.
pub type Region = Vec<Span>;

impl Span {
    pub fn from_extent(min: &Expr, extent: &Expr) -> Span {
        Span { min: min.clone(), max: min + extent - 1 }
    }

    pub fn point(at: &Expr) -> Span {
        Span { min: at.clone(), max: at.clone() }
    }

    pub fn of_range(range: &Range) -> Span {
        Span { min: Expr::index(range.min.into()), max: Expr::index(range.max()) }
    }

    pub fn extent(&self) -> Expr {
        &self.max - &self.min + 1
    }

    pub fn interval(&self) -> Interval {
        Interval::new(self.min.clone(), self.max.clone())
    }

    pub fn map(&self, mut change: impl FnMut(&Expr) -> Expr) -> Span {
        Span { min: change(&self.min), max: change(&self.max) }
    }

    pub fn mentions(&self, var: Name) -> bool {
        self.min.mentions(var) || self.max.mentions(var)
    }

    pub fn covers(&self, other: &Span) -> Expr {
        self.min.le(&other.min).and(other.max.le(&self.max))
    }

    /// Grows to cover `other` too.
    pub fn include(&mut self, other: &Span, simplifier: &mut Simplifier) {
        if self != other {
            *self = Span { min: self.min.min(&other.min), max: self.max.max(&other.max) }
                .map(|e| simplifier.expr(e));
        }
    }
}

impl Intervals<'_> {
    /// Bounds from the least that `span` can start at to the most that it can end at.
    pub fn hull(&mut self, span: &Span) -> Option<Span> {
        Some(Span { min: self.of(&span.min).min?, max: self.of(&span.max).max? })
    }

    pub fn span(&mut self, e: &Expr) -> Option<Span> {
        let Interval { min, max } = self.of(e);
        Some(Span { min: min?, max: max? })
    }
}

/// The coordinates of an input's or an output's buffer.
pub fn buffer_region(buffer: Name, dimensions: usize) -> Region {
    let span = |dim| {
        Span::from_extent(&Expr::field(buffer, Field::Min, dim), &Expr::field(buffer, Field::Extent, dim))
    };
    (0..dimensions).map(span).collect()
}

pub fn rvar_span(rvar: &RVar) -> Span {
    Span::from_extent(&rvar.min, &rvar.extent)
}

impl Func {
    /// What the variables of a stage range over when it covers `region`.
    pub fn scope(&self, stage: usize, region: &[Span]) -> impl Iterator<Item = (Name, Interval)> {
        let domain = self.stages[stage].domain.iter().map(|rvar| (rvar.name, rvar_span(rvar).interval()));
        self.args.iter().copied().zip(region.iter().map(Span::interval)).chain(domain)
    }
}

/// For each buffer that some expressions call, the distinct coordinates in each dimension.
#[derive(Clone, Debug, Default)]
pub struct Accesses(IndexMap<Name, Vec<IndexSet<Expr>>>);

impl Accesses {
    pub fn of<'a>(exprs: impl IntoIterator<Item = &'a Expr>) -> Accesses {
        let mut accesses = Accesses::default();
        for (callee, call) in calls_in(exprs) {
            accesses.add(callee, call.args());
        }
        accesses
    }

    pub fn add(&mut self, buffer: Name, coordinates: &[Expr]) {
        let dims = self.0.entry(buffer).or_insert_with(|| vec![IndexSet::new(); coordinates.len()]);
        for (dim, coordinate) in dims.iter_mut().zip(coordinates) {
            dim.insert(coordinate.clone());
        }
    }

    pub fn buffers(&self) -> impl Iterator<Item = Name> {
        self.0.keys().copied()
    }

    /// The region of each buffer. `user` is who to blame if one has no bounds.
    pub fn regions(&self, user: Name, intervals: &mut Intervals) -> Result<Vec<(Name, Region)>, BoundsError> {
        let mut hull = |coordinates: &IndexSet<Expr>| {
            let mut hull = intervals.span(&coordinates[0])?;
            for coordinate in coordinates.iter().skip(1) {
                hull.include(&intervals.span(coordinate)?, intervals.simplifier());
            }
            Some(hull)
        };
        let mut region = |buffer: Name, dims: &[IndexSet<Expr>]| {
            let spans =
                dims.iter().enumerate().map(|(dim, at)| hull(at).ok_or(BoundsError { user, buffer, dim }));
            Ok((buffer, spans.collect::<Result<Region, BoundsError>>()?))
        };
        self.0.iter().map(|(&buffer, dims)| region(buffer, dims)).collect()
    }
}

/// What is asked of one Func, and what is computed to provide it.
#[derive(Clone, Debug)]
pub struct FuncRegions {
    /// What its consumers read.
    pub needed: Region,
    /// Where each stage runs, in the dimensions in which it is pure.
    pub stages: Vec<Region>,
}

/// Those of each Func at root, and what is needed of every buffer.
type WholeRegions = (IndexMap<Name, FuncRegions>, FxHashMap<Name, Region>);

/// The regions asked for so far.
#[derive(Clone)]
pub struct Demand<'a> {
    /// Producers first.
    funcs: &'a IndexMap<Name, Func>,
    /// By Func and stage.
    accesses: &'a FxHashMap<Name, Vec<Accesses>>,
    pub needed: FxHashMap<Name, Region>,
    /// The positions of the Funcs that are needed and not yet worked out.
    pending: BTreeSet<usize>,
}

impl<'a> Demand<'a> {
    pub fn accesses(funcs: &IndexMap<Name, Func>) -> FxHashMap<Name, Vec<Accesses>> {
        let of_stages = |func: &Func| func.stages.iter().map(|stage| Accesses::of(stage.exprs())).collect();
        funcs.values().map(|func| (func.name, of_stages(func))).collect()
    }

    pub fn new(funcs: &'a IndexMap<Name, Func>, accesses: &'a FxHashMap<Name, Vec<Accesses>>) -> Demand<'a> {
        Demand { funcs, accesses, needed: FxHashMap::default(), pending: BTreeSet::new() }
    }

    /// The demand of the outputs of `parts`, not yet followed.
    pub fn of_outputs(
        funcs: &'a IndexMap<Name, Func>,
        accesses: &'a FxHashMap<Name, Vec<Accesses>>,
        parts: &Parts,
        simplifier: &mut Simplifier,
    ) -> Demand<'a> {
        let mut demand = Demand::new(funcs, accesses);
        for output in &parts.outputs {
            demand.ask(output.func, buffer_region(output.func, funcs[&output.func].args.len()), simplifier);
        }
        demand
    }

    /// The regions of the Funcs, were all at root, and what is needed of every buffer.
    pub(super) fn whole(
        funcs: &'a IndexMap<Name, Func>,
        accesses: &'a FxHashMap<Name, Vec<Accesses>>,
        parts: &Parts,
        simplifier: &mut Simplifier,
    ) -> Result<WholeRegions, BoundsError> {
        let mut demand = Demand::of_outputs(funcs, accesses, parts, simplifier);
        Ok((demand.propagate(simplifier, |_| true, |_, _, _| {})?, demand.needed))
    }

    pub fn ask(&mut self, buffer: Name, region: Region, simplifier: &mut Simplifier) {
        self.pending.extend(self.funcs.get_index_of(&buffer));
        let known = self.needed.entry(buffer).or_insert_with(|| region.clone());
        known.iter_mut().zip(&region).for_each(|(span, more)| span.include(more, simplifier));
    }

    /// Asks for what a stage reads, itself included, while its variables range over `scope`.
    /// The regions are used where its `where` has not been tested on the variables in `untested`.
    pub fn run_stage(
        &mut self,
        (func, stage): (Name, usize),
        scope: Vec<(Name, Interval)>,
        untested: &[Name],
        simplifier: &mut Simplifier,
    ) -> Result<(), BoundsError> {
        let mut intervals = Intervals::new(simplifier, scope).doubting_for_now(untested);
        for (buffer, region) in self.accesses[&func][stage].regions(func, &mut intervals)? {
            self.ask(buffer, region, simplifier);
        }
        Ok(())
    }

    /// Follows the demand through the Funcs that are `computed`, consumers first. Before each stage,
    /// `adjust` may change the region from what is needed.
    pub fn propagate(
        &mut self,
        simplifier: &mut Simplifier,
        mut computed: impl FnMut(Name) -> bool,
        mut adjust: impl FnMut(&Func, &mut Region, &mut Simplifier),
    ) -> Result<IndexMap<Name, FuncRegions>, BoundsError> {
        let mut found = IndexMap::new();
        while let Some(position) = self.pending.pop_last() {
            let func = &self.funcs[position];
            if !computed(func.name) {
                continue;
            }
            let mut regions = FuncRegions { needed: self.needed[&func.name].clone(), stages: Vec::new() };
            // An update asks for more of the stages before it by reading its own Func.
            for stage in (0..func.stages.len()).rev() {
                let mut region = self.needed[&func.name].clone();
                adjust(func, &mut region, simplifier);
                self.needed.insert(func.name, region.clone());
                let scope: Vec<(Name, Interval)> = func.scope(stage, &region).collect();
                let vars: Vec<Name> = scope.iter().map(|(var, _)| *var).collect();
                self.run_stage((func.name, stage), scope, &vars, simplifier)?;
                regions.stages.push(region);
            }
            regions.stages.reverse();
            self.pending.remove(&position);
            found.insert(func.name, regions);
        }
        found.reverse();
        Ok(found)
    }
}
