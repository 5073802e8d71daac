//! Puts the hints of a definition in the form that bounds inference and partitioning rely on.

use rustc_hash::FxHashMap;

use crate::ir::{Expr, Intrinsic, Op, Transformer, with_stack, without};
use crate::pipeline::Func;

/// Leaves `likely` only on the conditions of selects; partitioning knows a clamp without it. A
/// user's promise becomes a clamp, since it need not hold for the padding that a tail computes.
pub fn with_plain_hints(func: &Func) -> Func {
    let mut unlikely = without(Intrinsic::Likely);
    let mut memo = FxHashMap::default();
    let mut promises = Transformer::new(Expr::has_hint, |e| match e.view() {
        (Op::Intrinsic(Intrinsic::PromiseClamped | Intrinsic::UnsafePromiseClamped), [value, min, max]) => {
            value.clamp(min, max)
        }
        _ => e,
    });
    let mut plain = |e: &Expr| promises.apply(&mark_selects(e, &mut unlikely, &mut memo));
    Func { stages: func.stages.iter().map(|stage| stage.map_exprs(&mut plain)).collect(), ..func.clone() }
}

fn mark_selects(
    e: &Expr,
    unlikely: &mut impl FnMut(&Expr) -> Expr,
    memo: &mut FxHashMap<Expr, Expr>,
) -> Expr {
    if !e.has_likely() {
        return e.clone();
    }
    if let Some(done) = memo.get(e) {
        return done.clone();
    }
    let mut inner = |e: &Expr| with_stack(|| mark_selects(e, unlikely, memo));
    let done = match e.view() {
        (Op::Intrinsic(Intrinsic::Likely), [value]) => inner(value),
        (Op::Select, [condition, a, b]) if a.has_likely() != b.has_likely() || condition.has_likely() => {
            let (on_true, on_false) = (inner(a), inner(b));
            match unlikely(condition) {
                plain if b.has_likely() && !a.has_likely() => (!plain).likely().select(on_false, on_true),
                plain => plain.likely().select(on_true, on_false),
            }
        }
        _ => e.map_args(inner),
    };
    memo.insert(e.clone(), done.clone());
    done
}
