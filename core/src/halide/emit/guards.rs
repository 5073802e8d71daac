//! Finds the guards that Halide does not need.
//!
//! Halide makes a guarded vector into masked accesses, and its LLVM makes many of those into a branch per lane, which
//! takes most of a build's time. Rounding up instead asks nothing more of a producer than a larger allocation. So where
//! the surplus points read only scratch memory, the two give the same results at every size.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::bounds::paddable_over;
use crate::ir::{LoopKind, Name};
use crate::schedule::{FuncPlan, Level, Plan, Split, StagePlan, Tail};

/// Each is a Func, a stage and a variable, whose first split may round up.
pub type Needless = FxHashSet<(Name, usize, Name)>;

pub fn needless(plan: &Plan) -> Needless {
    if plan.funcs.values().flat_map(|func| &func.stages).any(|stage| stage.compute_with.is_some()) {
        return Needless::default();
    }
    let may_grow = |func: Name, dim: usize| {
        let (own, var) = (&plan.funcs[&func], plan.pipeline.funcs[&func].args[dim]);
        let is_fixed =
            own.storage.iter().any(|it| it.var == var && (it.extent.is_some() || it.fold.is_some()));
        own.bounds[dim].extent.is_none() && !is_fixed
    };
    let paddable = paddable_over(&plan.pipeline, |func| plan.funcs[&func].compute != Level::Inline, may_grow);
    let mut hosts = FxHashMap::<Name, Vec<Name>>::default();
    for level in plan.funcs.values().flat_map(|func| [func.compute, func.store, func.hoist]) {
        if let Level::At { func, var, .. } = level {
            hosts.entry(func).or_default().push(var);
        }
    }
    let mut needless = Needless::default();
    for (func, dim) in paddable {
        let (FuncPlan { stages, store, compute, .. }, var) =
            (&plan.funcs[&func], plan.pipeline.funcs[&func].args[dim]);
        // Surplus rows could overwrite those that a folded window still holds.
        if store == compute || dim == 0 {
            let levels = hosts.get(&func).map_or(&[][..], Vec::as_slice);
            let stages = stages.iter().enumerate().filter(|(_, stage)| guards_a_block(stage, var, levels));
            needless.extend(stages.map(|(index, _)| (func, index, var)));
        }
    }
    needless
}

/// Whether the first split of `var` guards straight-line code, and no loop along `var` is around one of `levels`.
/// A producer in such a loop would be asked for the surplus points too.
fn guards_a_block(stage: &StagePlan, var: Name, levels: &[Name]) -> bool {
    let (mut block, mut along) = (None::<Vec<Name>>, vec![var]);
    for split in &stage.splits {
        match (split, &mut block) {
            (&Split::Split { old, outer, inner, tail, .. }, _) if along.contains(&old) => {
                match &mut block {
                    None if tail == Tail::GuardWithIf => block = Some(vec![inner]),
                    None => return false,
                    Some(block) if block.contains(&old) => block.extend([outer, inner]),
                    Some(_) => {}
                }
                along.extend([outer, inner]);
            }
            (&Split::Fuse { inner, outer, fused }, Some(block))
                if !block.contains(&inner) && !block.contains(&outer) =>
            {
                along.extend((along.contains(&inner) || along.contains(&outer)).then_some(fused));
            }
            (Split::Split { .. }, _) => {}
            _ => return false,
        }
    }
    let Some(block) = block.filter(|_| stage.specializations.is_empty()) else { return false };
    let is_flat = |kind| matches!(kind, LoopKind::Vectorized | LoopKind::Unrolled);
    let end = stage.dims.iter().rposition(|dim| along.contains(&dim.var)).map_or(0, |last| last + 1);
    stage.dims[..end]
        .iter()
        .all(|dim| !levels.contains(&dim.var) && (is_flat(dim.kind) || !block.contains(&dim.var)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lang;

    /// The Funcs of a chain from `source` whose guards along `x` are needless.
    fn rounded(source: &str, schedule: &str) -> Vec<String> {
        let text = format!(
            "input a: u8[x, y]  mirrored = mirror_image(a)
            f(x, y) = {source}(x, y) / 2  g(x, y) = f(x, y) + f(x + 1, y)  output h(x, y) = g(x, y) + g(x, y + 1)"
        );
        let pipeline = lang::parse(&text).unwrap().pipeline;
        let schedule = format!("h.vectorize(x, 8, guard) g.compute_root().vectorize(x, 8, guard) {schedule}");
        let plan = lang::parse_schedule(&schedule, &pipeline).unwrap().schedule.apply(&pipeline).unwrap();
        let mut funcs: Vec<String> = needless(&plan).iter().map(|(func, ..)| func.to_string()).collect();
        funcs.sort();
        funcs
    }

    #[test]
    fn a_guard_stays_where_surplus_points_would_reach_a_buffer_of_the_caller() {
        let stored = "f.compute_root().vectorize(x, 8, guard)";
        assert_eq!(rounded("a", stored), ["g"]);
        assert_eq!(rounded("mirrored", stored), ["f", "g"]);
        assert_eq!(rounded("a", "f.compute_at(g, y)"), ["g"]);
        for schedule in ["", "f.compute_at(g, x)", "f.compute_root().bound(x, 0, 99)"] {
            assert_eq!(rounded("a", schedule), [""; 0], "{schedule}");
        }
    }
}
