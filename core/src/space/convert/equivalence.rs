//! Whether two schedules differ in nothing but the names of their loops and the order of their directives.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::FxHashMap;

use crate::ir::Name;
use crate::schedule::{FuncPlan, Level, Plan, Split, StagePlan};

pub fn are_equivalent(a: &Plan, b: &Plan) -> bool {
    a.pipeline == b.pipeline && a.layout == b.layout && canonical(a) == canonical(b)
}

fn canonical(plan: &Plan) -> IndexMap<Name, FuncPlan> {
    // A level is known by its depth in each branch that has its loop.
    let level = |level: Level| {
        let Level::At { func, stage, var } = level else { return level };
        let branches =
            plan.funcs[&func].branches().filter(|(index, _)| stage.is_none_or(|stage| stage == *index));
        let depths = branches.filter_map(|(index, branch)| Some((index, branch.depth(var)?))).collect_vec();
        Level::At { func, stage: None, var: format!("{depths:?}").into() }
    };
    let mut funcs = plan.funcs.clone();
    for func in funcs.values_mut() {
        [func.compute, func.store, func.hoist] = [func.compute, func.store, func.hoist].map(level);
        func.stages.iter_mut().for_each(name_by_lineage);
    }
    funcs
}

/// Calls each loop after the variables and the splits that it comes from.
fn name_by_lineage(plan: &mut StagePlan) {
    let mut names = FxHashMap::<Name, Name>::default();
    for split in &mut plan.splits {
        let (consumed, produced) = match split {
            Split::Split { old, outer, inner, .. } => (vec![old], vec![outer, inner]),
            Split::Fuse { inner, outer, fused } => (vec![inner, outer], vec![fused]),
            Split::Rename { old, new } | Split::Purify { old, new } => (vec![old], vec![new]),
        };
        let mut stem = String::new();
        for var in consumed {
            *var = names.remove(var).unwrap_or(*var);
            stem += &format!("({var})");
        }
        for (number, var) in produced.into_iter().enumerate() {
            let new = Name::from(&format!("{stem}{number}"));
            names.insert(std::mem::replace(var, new), new);
        }
    }
    plan.splits.sort_by_key(|split| split.produced()[0].as_str());
    plan.dims.iter_mut().for_each(|dim| dim.var = names.get(&dim.var).copied().unwrap_or(dim.var));
    plan.specializations.iter_mut().for_each(|branch| name_by_lineage(&mut branch.plan));
}
