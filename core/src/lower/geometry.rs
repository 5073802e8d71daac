//! Makes float arithmetic on coordinates and parameters exact, where an integer may be made of it.
//!
//! `floor(x * scale)` is evaluated for a region, for an index and for a weight. Were one of those fused
//! or rounded otherwise, they would disagree by a whole point.

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use crate::ir::{Expr, Intrinsic, Name, Op, Transformer};
use crate::pipeline::Func;

pub(super) fn make_exact(funcs: &mut IndexMap<Name, Func>) {
    let mut has_coordinates = false;
    rewrite_geometry(funcs, |e| {
        has_coordinates |= is_rounding(&e) && !e.is_uniform();
        e
    });
    rewrite_geometry(funcs, |e| {
        let op = match e.op() {
            Op::Add | Op::Sub | Op::Mul | Op::Div
                if e.ty().is_float() && (has_coordinates || e.is_uniform()) =>
            {
                e.op().strict()
            }
            // Even of a NaN, it then has one value throughout.
            Op::Cast if is_rounding(&e) && e.is_uniform() => Op::Intrinsic(Intrinsic::SaturatingCast),
            _ => return e,
        };
        Expr::new(op, e.ty(), e.args().to_vec())
    });
}

fn is_rounding(e: &Expr) -> bool {
    matches!(e.op(), Op::Cast | Op::Intrinsic(Intrinsic::SaturatingCast))
        && e.ty().is_integer()
        && e.args()[0].ty().is_float()
}

/// Applies `change` to each node whose value depends on no input and no table, even through Funcs.
fn rewrite_geometry(funcs: &mut IndexMap<Name, Func>, mut change: impl FnMut(Expr) -> Expr) {
    let (mut data, mut geometric_funcs) = (FxHashSet::default(), FxHashSet::default());
    for func in funcs.values_mut() {
        let mut rewrite = Transformer::new(
            |_| true,
            |e: Expr| {
                let is_source = matches!(e.op(), Op::Call(callee, _) if !geometric_funcs.contains(&callee));
                if is_source || e.args().iter().any(|arg| data.contains(arg)) {
                    data.insert(e.clone());
                    return e;
                }
                change(e)
            },
        );
        for stage in &mut func.stages {
            *stage = stage.map_exprs(|e| rewrite.apply(e));
            for rvar in &mut stage.domain {
                (rvar.min, rvar.extent) = (rewrite.apply(&rvar.min), rewrite.apply(&rvar.extent));
            }
        }
        drop(rewrite);
        if !func.has_updates() && !func.stages[0].values.iter().any(|value| data.contains(value)) {
            geometric_funcs.insert(func.name);
        }
    }
}
