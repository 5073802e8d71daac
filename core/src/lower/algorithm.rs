//! Passes over definitions, before there are loops.

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::{LowerError, Lowering, expand, geometry, per_call};
use crate::bounds::{Guards, Inputs, guard_accesses, with_plain_hints};
use crate::ir::{Expr, Name, Op, with_stack};
use crate::pipeline::Func;
use crate::schedule::Level;
use crate::simplify::Simplifier;

/// Inlining a chain of stencils grows without end; this stops it within a second or so.
const MOST_INLINED_NODES: usize = 500_000;

/// Replaces each call of a pure inline Func by its value, and simplifies what is left.
pub(super) fn inline(lowering: &mut Lowering) -> Result<(), LowerError> {
    let plan = &lowering.plan;
    let mut funcs = plan.pipeline.funcs.values().map(|func| (func.name, with_plain_hints(func))).collect();
    // First, since what this leaves may be geometry.
    expand::expand(&mut funcs, plan);
    geometry::make_exact(&mut funcs);
    let (inlined, kept): (IndexMap<Name, Func>, IndexMap<Name, Func>) = funcs
        .into_iter()
        .partition(|(name, func)| plan.funcs[name].compute == Level::Inline && !func.has_updates());
    for (name, mut func) in kept {
        let mut inliner =
            Inliner { inlined: &inlined, simplifier: &mut lowering.simplifier, memo: FxHashMap::default() };
        for stage in &mut func.stages {
            *stage = stage.map_exprs(|e| inliner.expand(e));
            if inliner.memo.len() > MOST_INLINED_NODES {
                return Err(LowerError::TooLarge {
                    cause: format!("inlining into `{name}`"),
                    what: "operations",
                    limit: MOST_INLINED_NODES,
                    remedy: "store some of its producers, with compute_root or compute_at",
                });
            }
            *stage = stage.map_exprs(|e| inliner.simplifier.expr(e));
        }
        lowering.funcs.insert(name, func);
    }
    per_call::copy_reductions(lowering);
    Ok(())
}

pub(super) fn bound_indices(lowering: &mut Lowering) -> Result<(), LowerError> {
    let Lowering { plan, funcs, exposure, simplifier, .. } = lowering;
    let originals = funcs.clone();
    let Guards { checks, windows } =
        guard_accesses(funcs, &plan.pipeline, exposure, Inputs::Checked, simplifier)?;
    (lowering.checks, lowering.windows) = (checks, (!windows.is_empty()).then_some((originals, windows)));
    Ok(())
}

struct Inliner<'a> {
    inlined: &'a IndexMap<Name, Func>,
    simplifier: &'a mut Simplifier,
    memo: FxHashMap<Expr, Expr>,
}

impl Inliner<'_> {
    fn expand(&mut self, e: &Expr) -> Expr {
        if !e.reads_memory() || self.memo.len() > MOST_INLINED_NODES {
            return e.clone();
        }
        if let Some(done) = self.memo.get(e) {
            return done.clone();
        }
        let done = with_stack(|| self.expand_node(e));
        self.memo.insert(e.clone(), done.clone());
        done
    }

    fn expand_node(&mut self, e: &Expr) -> Expr {
        let expanded = e.map_args(|arg| self.expand(arg));
        let Op::Call(callee, element) = e.op() else { return expanded };
        let Some(func) = self.inlined.get(&callee) else { return expanded };
        // In normal form, calls that reach one point by different routes share their expansion.
        let call = expanded.map_args(|coordinate| self.simplifier.expr(coordinate));
        if call != *e {
            return self.expand(&call);
        }
        let coordinates = func.args.iter().copied().zip(call.args().iter().cloned()).collect();
        self.expand(&func.stages[0].values[usize::from(element)].substitute_all(&coordinates))
    }
}
