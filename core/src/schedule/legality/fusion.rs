//! Checks `compute_with`.
//!
//! Ensures: stages that share loops agree on those loops and on their compute level, and an order
//! exists in which each group of Funcs, and each group of stages, runs as one.

use std::hash::Hash;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::Name;
use crate::schedule::apply::loops::find_loop;
use crate::schedule::apply::{History, find_stage, unknown_func};
use crate::schedule::error::{Checked, Refusal, listed, stage_label};
use crate::schedule::{ComputeWith, Dim, Directive, Level, Plan, Role, ScheduleError, StagePlan};

pub(super) fn check(plan: &Plan, history: &History) -> Result<(), ScheduleError> {
    let (mut funcs, mut stages) = (None, None);
    for (&func, own) in &plan.funcs {
        for (stage, loops) in own.stages.iter().enumerate() {
            let Some(with) = &loops.compute_with else { continue };
            let refusal = || {
                let (child, parent) = (stage_label(func, stage), stage_label(with.func, with.stage));
                Refusal::new(format!("cannot compute {child} with {parent}"))
            };
            let checked = check_pair(plan, func, stage, with, refusal).and_then(|()| {
                if !funcs.get_or_insert_with(|| call_order(plan)).merge(func, with.func) {
                    return Err(refusal().note("one of them needs the other to be finished first"));
                }
                let stages = stages.get_or_insert_with(|| stage_order(plan));
                if stages.together((func, stage), (with.func, with.stage)) {
                    return Err(refusal().note("that stage is itself computed with this one"));
                }
                if !stages.merge((func, stage), (with.func, with.stage)) {
                    return Err(refusal().note("the stages of each Func must still run one after another"));
                }
                Ok(())
            });
            let is_culprit = |other, d: &Directive| other == stage && matches!(d, Directive::ComputeWith(_));
            checked.map_err(|refusal| refusal.at(history.blame(func, is_culprit)))?;
        }
    }
    Ok(())
}

fn check_pair(
    plan: &Plan,
    func: Name,
    stage: usize,
    with: &ComputeWith,
    refusal: impl Fn() -> Refusal,
) -> Checked {
    let parent =
        plan.pipeline.funcs.get(&with.func).ok_or_else(|| unknown_func(&plan.pipeline, with.func))?;
    find_stage(parent, with.stage)?;
    let (own, theirs) = (&plan.funcs[&func], &plan.funcs[&with.func]);
    let loops = &own.stages[stage];
    if func == with.func {
        return Err(refusal().note("they are stages of one Func"));
    }
    if own.compute != theirs.compute || own.compute == Level::Inline {
        return Err(refusal().note("both must have the same compute level, and not be inlined"));
    }
    if !loops.specializations.is_empty() || loops.failure.is_some() {
        return Err(refusal().note("a stage with specializations cannot join another's loops"));
    }
    let shared = shared_loops(loops, func, stage, with.var)?;
    let names = |dims: &[Dim]| listed(dims.iter().map(|dim| dim.var));
    let traits = |dim: &Dim| (dim.kind, dim.role == Role::PureVar);
    for branch in theirs.stages[with.stage].branches() {
        let others = shared_loops(branch, with.func, with.stage, with.var)?;
        if !shared.iter().map(|dim| dim.var).eq(others.iter().map(|dim| dim.var)) {
            let (ours, others) = (names(shared), names(others));
            return Err(refusal().note(format!("the shared loops differ: {ours} against {others}")));
        }
        if let Some((dim, _)) = shared.iter().zip(others).find(|(a, b)| traits(a) != traits(b)) {
            return Err(refusal().note(format!("the loop `{}` is not of the same kind in both", dim.var)));
        }
    }
    match with.alignments.iter().find(|(var, _)| !shared.iter().any(|dim| dim.var == *var)) {
        Some((var, _)) => {
            Err(refusal().note(format!("`{var}` is not a shared loop, so it cannot be aligned")))
        }
        None => Ok(()),
    }
}

fn shared_loops(loops: &StagePlan, func: Name, stage: usize, var: Name) -> Checked<&[Dim]> {
    let position = match loops.depth(var) {
        Some(depth) => loops.dims.len() - depth,
        None => find_loop(loops, func, stage, var)?,
    };
    Ok(&loops.dims[position..])
}

fn call_order(plan: &Plan) -> Order<Name> {
    let funcs = plan.pipeline.funcs.values();
    Order { earlier: funcs.map(|func| (func.name, func.callees())).collect(), joined: FxHashMap::default() }
}

fn stage_order(plan: &Plan) -> Order<(Name, usize)> {
    let updates = plan.funcs.iter().flat_map(|(&func, own)| (1..own.stages.len()).map(move |s| (func, s)));
    let earlier = updates.map(|(func, stage)| ((func, stage), vec![(func, stage - 1)])).collect();
    Order { earlier, joined: FxHashMap::default() }
}

/// A graph without cycles whose nodes can be merged into groups.
struct Order<T> {
    /// What must precede each group, by its leader.
    earlier: FxHashMap<T, Vec<T>>,
    /// For each node that leads no group, one that is closer to its leader.
    joined: FxHashMap<T, T>,
}

impl<T: Copy + Eq + Hash> Order<T> {
    fn leader(&self, node: T) -> T {
        std::iter::successors(Some(node), |node| self.joined.get(node).copied()).last().unwrap_or(node)
    }

    fn together(&self, a: T, b: T) -> bool {
        self.leader(a) == self.leader(b)
    }

    fn precedes(&self, first: T, second: T) -> bool {
        let (mut pending, mut seen) = (vec![second], FxHashSet::default());
        while let Some(group) = pending.pop() {
            let earlier = self.earlier.get(&group).into_iter().flatten().map(|&node| self.leader(node));
            pending.extend(earlier.filter(|&group| seen.insert(group)).collect_vec());
        }
        seen.contains(&first)
    }

    /// Makes one group of those of `a` and `b`, unless one must precede the other.
    fn merge(&mut self, a: T, b: T) -> bool {
        let (a, b) = (self.leader(a), self.leader(b));
        if self.precedes(a, b) || self.precedes(b, a) {
            return false;
        }
        if a != b {
            let earlier = self.earlier.remove(&a).unwrap_or_default();
            self.earlier.entry(b).or_default().extend(earlier);
            self.joined.insert(a, b);
        }
        true
    }
}
