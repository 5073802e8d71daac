//! Gives an inline reduction a copy of its own at each call, unless its calls make a compact box.
//!
//! `g(map(x))` would compute, for each `x`, all of `g` that the map could name. The copy is `g` with the
//! map written into it, as a Func of `x`, so it is computed at one point.

use indexmap::IndexMap;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::Lowering;
use crate::analysis::Linear;
use crate::bounds::{Exposure, may_jump};
use crate::ir::{Expr, Name, Op, Transformer, calls_in, with_stack};
use crate::pipeline::{Definition, Func};
use crate::schedule::{FuncPlan, Level, Plan};

/// Copies may call other reductions, and so multiply. Past this many, the rest are called as they are.
const MOST_COPIES: usize = 4096;
/// Past this many, they keep their loops whatever the schedule says.
const MOST_UNROLLED_COPIES: usize = 32;

pub(super) fn copy_reductions(lowering: &mut Lowering) {
    let originals = std::mem::take(&mut lowering.funcs);
    let hosts = hosts(&lowering.plan);
    lowering.exposure = Exposure::of(&lowering.plan.pipeline, |func| {
        lowering.plan.funcs[&func].compute == Level::Inline
            && originals.get(&func).is_some_and(Func::is_pointwise)
    });
    let is_free = |func: &&Func| {
        lowering.plan.funcs[&func.name].compute == Level::Inline
            && func.is_pointwise()
            && !hosts.contains(&func.name)
    };
    let free = originals.values().filter(is_free).map(|func| (func.name, func.clone())).collect();
    let mut copier = Copier { lowering, free, copies: 0 };
    originals.into_values().for_each(|func| copier.add(func));
}

/// The Funcs whose loops some directive of another names.
pub(super) fn hosts(plan: &Plan) -> FxHashSet<Name> {
    let of_levels = plan.funcs.values().flat_map(|own| [own.compute, own.store, own.hoist]);
    let of_levels =
        of_levels.filter_map(|level| if let Level::At { func, .. } = level { Some(func) } else { None });
    let stages = plan.funcs.iter().flat_map(|(&func, own)| own.stages.iter().map(move |stage| (func, stage)));
    let shared = stages.filter_map(|(func, stage)| Some([func, stage.compute_with.as_ref()?.func]));
    of_levels.chain(shared.flatten()).collect()
}

/// Those that some stage of `func` calls at points whose bounding box may hold many others.
fn scattered_callees(func: &Func) -> FxHashSet<Name> {
    let mut scattered = FxHashSet::default();
    for stage in &func.stages {
        let mut firsts = FxHashMap::default();
        for (callee, call) in calls_in(stage.exprs()) {
            let first: &Expr = firsts.entry(callee).or_insert(call);
            let is_near = |(at, other): (&Expr, &Expr)| {
                !may_jump(at) && Linear::difference(at, other).as_constant().is_some()
            };
            scattered.extend((!call.args().iter().zip(first.args()).all(is_near)).then_some(callee));
        }
    }
    scattered
}

struct Copier<'a, 'b> {
    lowering: &'a mut Lowering<'b>,
    /// The inline reductions that may be copied.
    free: IndexMap<Name, Func>,
    copies: usize,
}

impl Copier<'_, '_> {
    /// Adds `func` to the pipeline, after the copies that it calls.
    fn add(&mut self, mut func: Func) {
        let (name, mut copies, scattered) = (func.name, FxHashMap::default(), scattered_callees(&func));
        let has_where = func.stages.iter().any(|stage| stage.predicate.is_some());
        let mut redirect = Transformer::new(Expr::reads_memory, |e| match e.view() {
            (Op::Call(callee, element), at)
                if scattered.contains(&callee) && self.can_copy(name, callee, at) =>
            {
                let copy = copies.entry((callee, at.to_vec())).or_insert_with(|| {
                    let passed = if has_where { self.passed_under_where(callee, at) } else { Vec::new() };
                    with_stack(|| self.copy(callee, at, &passed))
                });
                Expr::call(copy.0, element.into(), e.ty(), copy.1.iter().cloned())
            }
            _ => e,
        });
        func.stages.iter_mut().for_each(|stage| *stage = stage.map_exprs(|e| redirect.apply(e)));
        drop(redirect);
        self.lowering.funcs.insert(name, func);
    }

    fn can_copy(&self, caller: Name, callee: Name, at: &[Expr]) -> bool {
        self.free.contains_key(&callee)
            && calls_in(at).iter().all(|call| call.0 != caller)
            && self.copies < MOST_COPIES
    }

    /// The dimensions whose coordinates stay arguments of a copy that is called under a `where`. The copy knows
    /// nothing of that, and it may be all that keeps a coordinate inside an input.
    fn passed_under_where(&self, callee: Name, at: &[Expr]) -> Vec<usize> {
        let is_exposed = |dim: usize| self.lowering.exposure.per_use.contains(&(callee, dim));
        (0..at.len()).filter(|&dim| is_exposed(dim) && !may_jump(&at[dim]) && !at[dim].is_uniform()).collect()
    }

    /// The name of the copy, and the coordinates at which to call it. Those not `passed` are written into it.
    fn copy(&mut self, callee: Name, at: &[Expr], passed: &[usize]) -> (Name, Vec<Expr>) {
        self.copies += 1;
        let (original, Lowering { names, exposure, .. }) = (&self.free[&callee], &mut *self.lowering);
        let name = names.numbered(&format!("{callee}.at"));
        exposure.per_use.extend((0..passed.len()).map(|position| (name, position)));
        let written = (0..at.len()).filter(|dim| !passed.contains(dim)).collect_vec();
        let vars = written.iter().flat_map(|&dim| at[dim].vars()).unique().collect_vec();
        let stems = passed.iter().map(|&dim| &original.args[dim]).chain(&vars);
        let args = stems.map(|var| names.fresh(format!("{name}.{var}"))).collect_vec();
        let site = args.iter().copied().map(Expr::var).collect_vec();
        let given =
            passed.iter().map(|&dim| at[dim].clone()).chain(vars.iter().copied().map(Expr::var)).collect();
        let renamed = vars.iter().copied().zip(site[passed.len()..].iter().cloned()).collect();
        let written = written.iter().map(|&dim| (original.args[dim], at[dim].substitute_all(&renamed)));
        let at =
            passed.iter().map(|&dim| original.args[dim]).zip(site.iter().cloned()).chain(written).collect();
        let mut own_calls = Transformer::new(Expr::reads_memory, |e| match e.op() {
            Op::Call(own, element) if own == callee => Expr::call(name, element.into(), e.ty(), site.clone()),
            _ => e,
        });
        let simplifier = &mut self.lowering.simplifier;
        let stage = |stage: &Definition| Definition {
            site: site.clone(),
            ..stage.map_exprs(|e| simplifier.expr(&own_calls.apply(e).substitute_all(&at)))
        };
        let copy = Func { name, args, stages: original.stages.iter().map(stage).collect() };
        let plan = self.plan_of_copy(callee, &copy);
        self.lowering.plan.funcs.insert(name, plan);
        self.add(copy);
        (name, given)
    }

    /// Loops over the reduction stay unrolled, unless they were split.
    fn plan_of_copy(&self, callee: Name, copy: &Func) -> FuncPlan {
        let mut plan = FuncPlan::new(copy);
        for (own, given) in plan.stages.iter_mut().zip(&self.lowering.plan.funcs[&callee].stages) {
            for dim in
                own.dims.iter_mut().filter(|_| given.splits.is_empty() && self.copies <= MOST_UNROLLED_COPIES)
            {
                dim.kind = given.position(dim.var).map_or(dim.kind, |position| given.dims[position].kind);
            }
            (own.atomic, own.allow_race_conditions) = (given.atomic, given.allow_race_conditions);
        }
        plan
    }
}
