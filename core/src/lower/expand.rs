//! Writes out unrolled inline reductions as one expression each, constant entries of tables as their values,
//! and halves as their bits.
//!
//! A sum of five taps is then the same to all later passes as if the user had typed its terms.

use indexmap::IndexMap;
use itertools::Itertools;

use super::per_call::hosts;
use crate::ir::{Expr, LoopKind, Name, Op, Transformer};
use crate::pipeline::{Definition, Func, RVar, Table, halves};
use crate::schedule::{FuncPlan, Level, Plan, Role};

/// Longer reductions are left to the `unroll` pass, which has a limit on code.
const MOST_TRIPS: i64 = 128;

pub(super) fn expand(funcs: &mut IndexMap<Name, Func>, plan: &Plan) {
    let hosts = hosts(plan);
    let mut as_bits = halves::as_bits();
    for func in funcs.values_mut() {
        if func.has_updates()
            && is_unrolled_inline(&plan.funcs[&func.name])
            && !hosts.contains(&func.name)
            && let Some(values) = written_out(func)
        {
            *func = Func::pure(func.name, func.args.clone(), values);
        }
        let mut look_up =
            Transformer::new(Expr::reads_memory, |e| entry(&plan.pipeline.tables, &e).unwrap_or(e));
        func.stages.iter_mut().for_each(|stage| *stage = stage.map_exprs(|e| as_bits(&look_up.apply(e))));
    }
}

fn is_unrolled_inline(plan: &FuncPlan) -> bool {
    let mut dims = plan.stages.iter().flat_map(|stage| &stage.dims);
    plan.compute == Level::Inline
        && plan.stages.iter().all(|stage| stage.splits.is_empty() && stage.specializations.is_empty())
        && dims.all(|dim| dim.role == Role::PureVar || dim.kind == LoopKind::Unrolled)
}

/// The values of `func` after all its updates.
fn written_out(func: &Func) -> Option<Vec<Expr>> {
    let is_plain = |stage: &Definition| stage.predicate.is_none() && !stage.exprs().any(Expr::has_undef);
    if !func.is_pointwise() || !func.stages.iter().all(is_plain) {
        return None;
    }
    let (mut values, mut trips) = (func.stages[0].values.clone(), 0);
    for stage in &func.stages[1..] {
        let counters: Vec<Vec<_>> = stage.domain.iter().rev().map(counter).collect::<Option<_>>()?;
        for point in counters.into_iter().multi_cartesian_product() {
            trips = Some(trips + 1).filter(|&trips| trips <= MOST_TRIPS)?;
            let point = point.into_iter().collect();
            let so_far = |e: Expr| match e.op() {
                Op::Call(callee, element) if callee == func.name => values[usize::from(element)].clone(),
                _ => e,
            };
            values =
                stage.values.iter().map(|value| value.substitute_all(&point).transform(so_far)).collect();
        }
    }
    Some(values)
}

/// The values that `rvar` takes, if they are few and constant.
fn counter(rvar: &RVar) -> Option<Vec<(Name, Expr)>> {
    let (min, extent) = (constant(&rvar.min)?, constant(&rvar.extent).filter(|&it| it <= MOST_TRIPS)?);
    Some((min..min + extent).map(|value| (rvar.name, Expr::index(value))).collect())
}

fn entry(tables: &[Table], call: &Expr) -> Option<Expr> {
    let data = &tables.iter().find(|table| call.op() == Op::Call(table.name, 0))?.data;
    let coordinates: Vec<i64> = call.args().iter().map(constant).collect::<Option<_>>()?;
    Some(Expr::constant(call.ty(), data.get(data.offset(&coordinates)?)))
}

fn constant(e: &Expr) -> Option<i64> {
    e.is_uniform().then(|| e.evaluate(|_| None))??.to_i128().try_into().ok()
}
