//! Finds where computing more of a Func than is required might read past the edge of an input.
//!
//! Ensures: in any other dimension no point reads an input or a table out of bounds, at any size and
//! wherever the Func's producers are computed. Estimates play no part.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{is_exact, slope};
use crate::analysis::{Ranges, Slope, Undefined};
use crate::ir::{Expr, Field, Intrinsic, Name, Op, Scalar, calls_in};
use crate::pipeline::{Definition, Func, Parts};
use crate::simplify::Simplifier;

/// Funcs, each with the position of an argument.
pub type Dimensions = FxHashSet<(Name, usize)>;

/// Where Funcs that are sure to have a buffer have values only as far as an input reaches.
#[derive(Default)]
pub struct Exposure {
    /// Of outputs, and of Funcs that cannot be computed a point at a time.
    pub stored: Dimensions,
    /// Of inline reductions, which are computed anew at each use.
    pub per_use: Dimensions,
    /// The copies of those that test their caller's `where` themselves, and so have values everywhere.
    pub restricted: FxHashSet<Name>,
}

impl Exposure {
    pub fn of(parts: &Parts, is_inline_reduction: impl Fn(Name) -> bool) -> Exposure {
        let (per_use, mut stored): (Dimensions, Dimensions) =
            exposed(parts, |_, _| false).into_iter().partition(|&(func, _)| is_inline_reduction(func));
        stored.retain(|(func, _)| parts.output(*func).is_some() || !parts.funcs[func].is_pointwise());
        Exposure { stored, per_use, restricted: FxHashSet::default() }
    }

    pub(super) fn contains(&self, dim: &(Name, usize)) -> bool {
        self.stored.contains(dim) || self.per_use.contains(dim)
    }
}

/// The dimensions in which a schedule may round a Func's region up.
pub fn paddable(parts: &Parts) -> Dimensions {
    unexposed(parts, |_, _| false, |_, _, is_exposed| is_exposed)
}

/// Those in which it may once it is known which Funcs are stored, and whether their buffers `may_grow`. The
/// surplus points of a reader find undefined values there, which must not become coordinates.
pub fn paddable_over(
    parts: &Parts,
    is_stored: impl Fn(Name) -> bool,
    may_grow: impl Fn(Name, usize) -> bool,
) -> Dimensions {
    let exposes = |(callee, dim), at: &Expr, is_exposed: bool| match parts.funcs.contains_key(&callee) {
        false => is_exposed && !is_mirrored(at, callee, dim) && !is_within_table(parts, at, callee, dim),
        true if at.reads_memory() => true,
        true if is_stored(callee) => parts.output(callee).is_some() || !may_grow(callee, dim),
        true => is_exposed,
    };
    unexposed(parts, |func, dim| !may_grow(func.name, dim), exposes)
}

fn unexposed(
    parts: &Parts,
    is_fixed: impl Fn(&Func, usize) -> bool,
    exposes: impl Fn((Name, usize), &Expr, bool) -> bool,
) -> Dimensions {
    let is_promised = |func: &Func| {
        let mut exprs = func.stages.iter().flat_map(Definition::exprs);
        exprs.any(|e| e.any(|e| e.op() == Op::Intrinsic(Intrinsic::UnsafePromiseClamped)))
    };
    // A user's promise covers only the points that are required.
    let closed: FxHashMap<Name, bool> = parts
        .funcs
        .values()
        .map(|it| (it.name, parts.output(it.name).is_some() || is_promised(it)))
        .collect();
    let is_edge =
        |func: &Func, dim| closed[&func.name] || !func.is_always_pure_in(dim) || is_fixed(func, dim);
    let exposed = exposed_by(parts, is_edge, exposes);
    let all = parts.funcs.values().flat_map(|func| (0..func.args.len()).map(|dim| (func.name, dim)));
    all.filter(|dim| !exposed.contains(dim)).collect()
}

/// The dimensions that lead to an input with no clamp to its bounds, or to a dimension that `is_edge`.
pub fn exposed(parts: &Parts, is_edge: impl Fn(&Func, usize) -> bool) -> Dimensions {
    exposed_by(parts, is_edge, |_, _, is_exposed| is_exposed)
}

/// `exposes` judges a read by the dimension, the coordinate, and whether it is exposed wherever Funcs are computed.
fn exposed_by(
    parts: &Parts,
    is_edge: impl Fn(&Func, usize) -> bool,
    exposes: impl Fn((Name, usize), &Expr, bool) -> bool,
) -> Dimensions {
    let mut exposed = Dimensions::default();
    for func in parts.funcs.values() {
        let mut vars = FxHashSet::default();
        let calls = calls_in(func.stages.iter().flat_map(Definition::exprs));
        for (callee, call) in calls.into_iter().filter(|(callee, _)| *callee != func.name) {
            let is_exposed = |&(dim, at): &(usize, &Expr)| match parts.funcs.contains_key(&callee) {
                true => exposes((callee, dim), at, exposed.contains(&(callee, dim))),
                false => exposes((callee, dim), at, !is_clamped(at, callee, dim)),
            };
            vars.extend(call.args().iter().enumerate().filter(is_exposed).flat_map(|(_, at)| at.vars()));
        }
        let dims = (0..func.args.len()).filter(|&dim| vars.contains(&func.args[dim]) || is_edge(func, dim));
        exposed.extend(dims.map(|dim| (func.name, dim)));
    }
    exposed
}

/// The dimensions in which a Func's region may end beyond the last point that is read.
pub(super) fn overshot(parts: &Parts) -> Dimensions {
    let (mut overshot, mut simplifier) = (Dimensions::default(), Simplifier::default());
    for func in parts.funcs.values().rev() {
        let dims = (0..func.args.len()).filter(|&dim| overshot.contains(&(func.name, dim)));
        let vars: Vec<Name> = dims.map(|dim| func.args[dim]).collect();
        for stage in &func.stages {
            let mut is_loose = |at: &Expr| {
                let overshoots =
                    |var| vars.contains(&var) || slope(&mut simplifier, at, var) == Slope::Unknown;
                stage.predicate.is_some() || may_jump(at) || at.vars().into_iter().any(overshoots)
            };
            for (callee, call) in calls_in(stage.exprs()).into_iter().filter(|call| call.0 != func.name) {
                let dims = (0..call.args().len()).filter(|&dim| is_loose(&call.args()[dim]));
                overshot.extend(dims.map(|dim| (callee, dim)));
            }
        }
    }
    overshot
}

/// Whether a coordinate may go back and forth as its variables ascend.
pub fn may_jump(at: &Expr) -> bool {
    !is_exact(at) || at.any(|e| matches!(e.op(), Op::Select | Op::Mod) && !e.is_uniform())
}

/// Whether `table` is one, and has every value of `coordinate` in dimension `dim`.
fn is_within_table(parts: &Parts, coordinate: &Expr, table: Name, dim: usize) -> bool {
    parts.tables.iter().find(|it| it.name == table).is_some_and(|table| {
        let (held, (least, most)) = (
            table.data.shape()[dim],
            Ranges::new(Undefined::Anything, |_| None).of(coordinate).as_integers(),
        );
        i128::from(held.min) <= least && most <= held.max().into()
    })
}

/// Whether `coordinate` is one of two that are clamped, as behind a boundary that mirrors or repeats.
fn is_mirrored(coordinate: &Expr, input: Name, dim: usize) -> bool {
    matches!(coordinate.view(), (Op::Select, [_, arms @ ..]) if arms.iter().all(|arm| is_clamped(arm, input, dim)))
}

/// Whether `coordinate` is clamped to the bounds of dimension `dim` of `input`.
fn is_clamped(coordinate: &Expr, input: Name, dim: usize) -> bool {
    let is = |e: &Expr, expected: fn(i128, i128) -> i128| {
        let [min, extent] = [Field::Min, Field::Extent].map(|field| Expr::field(input, field, dim));
        let affine =
            !e.any(|e| !matches!(e.op(), Op::Add | Op::Sub | Op::Const(_)) && *e != min && *e != extent);
        // Three points determine an affine function of two variables.
        affine
            && [(0, 1), (1, 1), (0, 2)].into_iter().all(|(at_min, at_extent)| {
                let value = e.evaluate(|leaf| match leaf.op() {
                    Op::Field(..) => Some(Scalar::Int(if *leaf == min { at_min } else { at_extent })),
                    _ => None,
                });
                value == Some(Scalar::Int(expected(at_min, at_extent)))
            })
    };
    let limits = |op: Op, e: &Expr| match op {
        Op::Max => is(e, |min, _| min),
        _ => is(e, |min, extent| min + extent - 1),
    };
    let (outer @ (Op::Min | Op::Max), [a, b]) = coordinate.view() else { return false };
    let inner = if outer == Op::Min { Op::Max } else { Op::Min };
    [(a, b), (b, a)].into_iter().any(|(value, limit)| {
        limits(outer, limit) && value.op() == inner && value.args().iter().any(|limit| limits(inner, limit))
    })
}
