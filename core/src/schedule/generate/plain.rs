//! The baseline schedule: every stage at root, vectorized, and parallel over rows.

use crate::bounds::unstorable;
use crate::ir::{Expr, LoopKind, Op, visit_all};
use crate::pipeline::draft::fresh_name;
use crate::pipeline::{Func, Pipeline, Sizes};
use crate::schedule::{Chain, Dim, Directive, Level, Role, Schedule, StagePlan, Tail};
use crate::target::Target;

/// A schedule that takes no search, regroups no arithmetic and is right at all sizes. A Func stays
/// inline only if it merely fetches a value, or if it is [`unstorable`] at `sizes`, which may lack any.
pub fn plain(pipeline: &Pipeline, sizes: &Sizes, target: &Target) -> Schedule {
    let unbounded = unstorable(pipeline, sizes);
    let mut chains = Vec::new();
    for func in pipeline.funcs.values() {
        let is_output = pipeline.output(func.name).is_some();
        if !is_output && (unbounded.contains(&func.name) || only_fetches(func)) {
            continue;
        }
        for stage in 0..func.stages.len() {
            let is_placed = stage == 0 && !is_output;
            let root = is_placed.then_some(Directive::Compute(Level::Root));
            chains.extend(Chain::of_stage(
                func.name,
                stage,
                root.into_iter().chain(loops(func, stage, target)),
            ));
        }
    }
    Schedule { chains }
}

/// Whether each value is a constant or one call, as in a boundary condition.
fn only_fetches(func: &Func) -> bool {
    let fetches = |mut e: &Expr| loop {
        e = match e.view() {
            (Op::Call(..), coordinates) => return !coordinates.iter().any(Expr::reads_memory),
            (Op::Intrinsic(hint), [value, ..]) if hint.is_hint() => value,
            (Op::Select, [test, outside, value] | [test, value, outside])
                if !test.reads_memory() && outside.is_uniform() =>
            {
                value
            }
            _ => return e.is_uniform(),
        }
    };
    !func.has_updates() && func.stages[0].values.iter().all(fetches)
}

/// Vectorizes the first dimension if it is pure, and runs the next pure loop in parallel.
fn loops(func: &Func, stage: usize, target: &Target) -> Vec<Directive> {
    let dims = StagePlan::new(func, stage).dims;
    let pure: Vec<Dim> = dims.iter().copied().filter(|dim| dim.role == Role::PureVar).collect();
    let columns = pure.first().map(|dim| dim.var).filter(|var| *var == func.args[0]);
    let rows = pure.iter().map(|dim| dim.var).find(|&var| Some(var) != columns);
    let mark = |kind, var, split| Directive::Mark { kind, var, split };
    let (factor, tail) = (Expr::index(lanes(func, stage, target)), Tail::GuardWithIf);
    let mut directives = match columns {
        None => Vec::new(),
        Some(var) if pure.len() == dims.len() => vec![mark(LoopKind::Vectorized, var, Some((factor, tail)))],
        // The lanes go inside the reduction, so that each of its steps is one vector operation.
        Some(var) => {
            let inner = fresh_name(&format!("{var}i"), |name| dims.iter().any(|dim| dim.var == name));
            let rvars = func.stages[stage].domain.iter().map(|rvar| rvar.name);
            vec![
                Directive::Split { old: var, outer: var, inner, factor, tail },
                Directive::Reorder([inner].into_iter().chain(rvars).collect()),
                mark(LoopKind::Vectorized, inner, None),
            ]
        }
    };
    directives.extend(rows.map(|var| mark(LoopKind::Parallel, var, None)));
    directives
}

/// How many of the narrowest type that the stage loads or stores fill a vector.
fn lanes(func: &Func, stage: usize, target: &Target) -> i64 {
    let values = &func.stages[stage].values;
    let mut narrowest = values.iter().map(|value| value.ty().bytes()).min().unwrap_or(1);
    visit_all(values, |e| {
        if let Op::Call(..) = e.op() {
            narrowest = narrowest.min(e.ty().bytes());
        }
        e.reads_memory()
    });
    (target.vector_bytes() / narrowest) as i64
}
