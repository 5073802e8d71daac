//! Finds where a Func may be computed beyond the region that is required of it.
//!
//! Ensures: no such point reads an input or a table out of bounds, at any size and wherever the
//! Func's producers are computed. Estimates play no part.

use rustc_hash::FxHashMap;

use super::region::{Mask, bit};
use crate::ir::{Expr, Field, Intrinsic, Name, Op, Scalar, calls_in};
use crate::pipeline::{Definition, Func, Pipeline};

/// The dimensions in which each Func may overrun.
pub fn safe_dimensions(pipeline: &Pipeline) -> FxHashMap<Name, Mask> {
    let mut safe = FxHashMap::default();
    for func in pipeline.funcs.values() {
        let mask = if pipeline.output(func.name).is_some() { 0 } else { of_func(func, &safe) };
        safe.insert(func.name, mask);
    }
    safe
}

fn of_func(func: &Func, safe: &FxHashMap<Name, Mask>) -> Mask {
    let exprs = || func.stages.iter().flat_map(Definition::exprs);
    // The user's promise covers only the points that are required.
    if exprs().any(|e| e.any(|e| e.op() == Op::Intrinsic(Intrinsic::UnsafePromiseClamped))) {
        return 0;
    }
    let mut exposed: Vec<Name> = Vec::new();
    for (callee, call) in calls_in(exprs()).into_iter().filter(|(callee, _)| *callee != func.name) {
        for (dim, coordinate) in call.args().iter().enumerate() {
            let harmless = match safe.get(&callee) {
                Some(mask) => mask & bit(dim) != 0,
                None => is_confined(coordinate, callee, dim),
            };
            if !harmless {
                exposed.extend(coordinate.vars());
            }
        }
    }

    let dims = (0..func.args.len().min(62))
        .filter(|&dim| func.is_always_pure_in(dim) && !exposed.contains(&func.args[dim]));
    dims.fold(0, |mask, dim| mask | bit(dim))
}

/// Whether `coordinate` is clamped to the bounds of dimension `dim` of `input`.
fn is_confined(coordinate: &Expr, input: Name, dim: usize) -> bool {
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
