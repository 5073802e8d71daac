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

/// The conditions of a `where` that are `usable`.
fn conditions(predicate: &Option<Expr>, usable: impl Fn(&Expr) -> bool) -> Option<Expr> {
    predicate.iter().flat_map(Expr::conjuncts).filter(usable).reduce(|all, next| all.and(next))
}

/// Has `func` read nothing where `condition` fails. Its values there are of no use.
fn restrict(func: &mut Func, condition: &Expr) {
    let first = &func.stages[0];
    // Only an update can have a `where`.
    if first.values.iter().any(Expr::reads_memory) {
        let values = first.values.iter().map(|value| Expr::int(value.ty(), 0)).collect();
        func.stages.insert(0, Definition { values, ..first.clone() });
    }
    for update in &mut func.stages[1..] {
        update.predicate = Some(update.predicate.take().map_or(condition.clone(), |own| condition.and(own)));
    }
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
        let (name, scattered) = (func.name, scattered_callees(&func));
        for stage in &mut func.stages {
            // The reads of a `where` cannot rely on its tests of data.
            let predicate = stage.predicate.take();
            let known = conditions(&predicate, |test| !test.reads_memory());
            let predicate = predicate.map(|it| self.redirect(name, &scattered, known)(&it));
            let known = conditions(&predicate, |test| calls_in([test]).iter().all(|call| call.0 != name));
            *stage = Definition { predicate, ..stage.map_exprs(self.redirect(name, &scattered, known)) };
        }
        self.lowering.funcs.insert(name, func);
    }

    /// Turns the calls that `caller` makes where `known` holds into calls of copies.
    fn redirect(
        &mut self,
        caller: Name,
        scattered: &FxHashSet<Name>,
        known: Option<Expr>,
    ) -> impl FnMut(&Expr) -> Expr {
        let mut copies = FxHashMap::default();
        let mut calls = Transformer::new(Expr::reads_memory, move |e| match e.view() {
            (Op::Call(callee, element), at)
                if scattered.contains(&callee) && self.can_copy(caller, callee, at) =>
            {
                let (copy, vars) = copies.entry((callee, at.to_vec())).or_insert_with(|| {
                    let known = known.as_ref().filter(|_| self.may_leave_inputs(callee, at));
                    with_stack(|| self.copy(callee, at, known))
                });
                Expr::call(*copy, element.into(), e.ty(), vars.iter().copied().map(Expr::var))
            }
            _ => e,
        });
        move |e| calls.apply(e)
    }

    fn can_copy(&self, caller: Name, callee: Name, at: &[Expr]) -> bool {
        self.free.contains_key(&callee)
            && calls_in(at).iter().all(|call| call.0 != caller)
            && self.copies < MOST_COPIES
    }

    /// Whether a `where` may be all that keeps the reads behind a call inside the inputs.
    fn may_leave_inputs(&self, callee: Name, at: &[Expr]) -> bool {
        let is_exposed = |dim| self.lowering.exposure.per_use.contains(&(callee, dim));
        at.iter().enumerate().any(|(dim, at)| is_exposed(dim) || at.reads_memory())
    }

    /// The name of a copy of `callee` at `at`, and the variables to call it with. It reads only where
    /// `known` holds.
    fn copy(&mut self, callee: Name, at: &[Expr], known: Option<&Expr>) -> (Name, Vec<Name>) {
        self.copies += 1;
        let (original, Lowering { names, simplifier, .. }) = (&self.free[&callee], &mut *self.lowering);
        let name = names.numbered(&format!("{callee}.at"));
        let vars = at.iter().chain(known).flat_map(Expr::vars).unique().collect_vec();
        let args = vars.iter().map(|var| names.fresh(format!("{name}.{var}"))).collect_vec();
        let site = args.iter().copied().map(Expr::var).collect_vec();
        let renamed = vars.iter().copied().zip(site.iter().cloned()).collect();
        let written = at.iter().map(|at| at.substitute_all(&renamed));
        let written = original.args.iter().copied().zip(written).collect();
        let mut own_calls = Transformer::new(Expr::reads_memory, |e| match e.op() {
            Op::Call(own, element) if own == callee => Expr::call(name, element.into(), e.ty(), site.clone()),
            _ => e,
        });
        let stage = |stage: &Definition| Definition {
            site: site.clone(),
            ..stage.map_exprs(|e| simplifier.expr(&own_calls.apply(e).substitute_all(&written)))
        };
        let mut copy = Func { name, args, stages: original.stages.iter().map(stage).collect() };
        if let Some(known) = known {
            restrict(&mut copy, &known.substitute_all(&renamed));
            self.lowering.exposure.restricted.insert(name);
        }
        let plan = self.plan_of_copy(callee, &copy, at);
        self.lowering.plan.funcs.insert(name, plan);
        self.add(copy);
        (name, vars)
    }

    /// Loops over the reduction stay unrolled, unless they were split or that would repeat another reduction.
    fn plan_of_copy(&self, callee: Name, copy: &Func, at: &[Expr]) -> FuncPlan {
        let (mut plan, plans) = (FuncPlan::new(copy), &self.lowering.plan.funcs);
        let is_inline = |func| plans.get(&func).is_some_and(|it| it.compute == Level::Inline);
        let unrolls =
            self.copies <= MOST_UNROLLED_COPIES && !calls_in(at).iter().any(|call| is_inline(call.0));
        for (own, given) in plan.stages.iter_mut().rev().zip(plans[&callee].stages.iter().rev()) {
            for dim in own.dims.iter_mut().filter(|_| unrolls && given.splits.is_empty()) {
                dim.kind = given.position(dim.var).map_or(dim.kind, |position| given.dims[position].kind);
            }
            (own.atomic, own.allow_race_conditions) = (given.atomic, given.allow_race_conditions);
        }
        plan
    }
}
