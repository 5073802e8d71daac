//! Writes the linear conditions of a `where` into the coordinates under it, as promises.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::interval::USELESS;
use super::is_exact;
use crate::analysis::{Limit, Linear, is_index};
use crate::ir::{Expr, Name, Op, Scalar, Transformer, Type};
use crate::pipeline::Definition;

/// How many points of a domain are tried for one at which a `where` holds.
const MOST_TRIES: usize = 1 << 12;

/// Tightens the coordinates of an update by the linear conditions of its `where`. Calls of `restricted` Funcs
/// are left alone: promises on their arguments would make their own seem idle.
pub(super) fn promise_predicate(stage: &Definition, restricted: &FxHashSet<Name>) -> Definition {
    let Some(predicate) = &stage.predicate else { return stage.clone() };
    let facts: Vec<Linear> = predicate.conjuncts().iter().filter_map(fact).collect();
    let tighten = |coordinate: &Expr| {
        if !is_index(coordinate) {
            return coordinate.clone();
        }
        facts.iter().fold(promise_vars(&promise_clamps(coordinate), &facts), |value, fact| {
            match limits_of_whole(coordinate, fact) {
                (None, None) => value,
                (min, max) => value.promise(min, max),
            }
        })
    };
    let in_calls = |e: &Expr, change: &dyn Fn(&Expr) -> Expr| {
        let call = |e: Expr| match e.op() {
            Op::Call(callee, _) if !restricted.contains(&callee) => e.map_args(change),
            _ => e,
        };
        Transformer::new(Expr::reads_memory, call).apply(e)
    };
    let coordinate =
        |at: &Expr| if is_pure_var(stage, at) { at.clone() } else { tighten(&in_calls(at, &tighten)) };
    Definition {
        site: stage.site.iter().map(coordinate).collect(),
        values: stage.values.iter().map(|value| in_calls(value, &tighten)).collect(),
        // Its own reads cannot rely on it, but a producer may be computed under a part of it.
        predicate: Some(in_calls(predicate, &promise_clamps)),
        domain: stage.domain.clone(),
    }
}

/// A clamp that the `where` makes idle is simplified away under it, and its limit must outlast that.
fn promise_clamps(coordinate: &Expr) -> Expr {
    let promise = |e: Expr| match e.view() {
        (op @ (Op::Min | Op::Max), ends) if e.ty() == Type::I32 && is_exact(&e) && !e.is_uniform() => {
            let Some(limit) = ends.iter().find(|end| end.is_uniform()).cloned() else { return e };
            if op == Op::Min { e.promise(None, Some(limit)) } else { e.promise(Some(limit), None) }
        }
        _ => e,
    };
    Transformer::new(|e| !matches!(e.op(), Op::Call(..)), promise).apply(coordinate)
}

/// The sum that is at most zero where one condition of a `where` holds, if bounds can use it.
pub(super) fn fact(condition: &Expr) -> Option<Linear> {
    // A limit so far out would tighten nothing, and might overflow.
    let is_near = |sum: &Linear| (sum.constant.abs() as f64) < USELESS;
    Linear::of_comparison(condition).filter(|sum| is_near(sum) && condition.args().iter().all(is_exact))
}

/// Whether the promises on `coordinate` take in this condition of a `where`.
pub(super) fn tightens(condition: &Expr, coordinate: &Expr) -> bool {
    fact(condition).is_some_and(|fact| {
        limits_of_whole(coordinate, &fact) != (None, None)
            || sole_var(coordinate, &fact).is_some_and(|var| fact.solve(var).is_some())
    })
}

/// Whether the `where` of `stage` holds somewhere for each choice of ends of `vars`, as that of a disc does for
/// either axis. It is only known of a constant domain, and of conditions on that alone.
pub(super) fn holds_at_ends(stage: &Definition, vars: &[Name]) -> bool {
    let Some(predicate) = &stage.predicate else { return true };
    let ends = |var: Name| {
        let rvar = stage.domain.iter().find(|rvar| rvar.name == var)?;
        let (min, extent) = (rvar.min.as_int()?, rvar.extent.as_int()?);
        Some((var, min, min + extent - 1))
    };
    let Some(domain) = predicate.vars().into_iter().map(ends).collect::<Option<Vec<_>>>() else {
        return false;
    };
    let (at_ends, free): (Vec<_>, Vec<_>) = domain.into_iter().partition(|(var, ..)| vars.contains(var));
    let corners = at_ends.iter().map(|&(var, min, max)| [(var, min), (var, max)]);
    corners.multi_cartesian_product().all(|corner| {
        let points = free.iter().map(|&(var, min, max)| (min..=max).map(move |value| (var, value)));
        points.multi_cartesian_product().take(MOST_TRIES).any(|point| {
            let value = |leaf: &Expr| {
                let known = corner.iter().chain(&point).find(|(var, _)| leaf.as_var() == Some(*var));
                known.map(|&(_, value)| Scalar::Int(value))
            };
            predicate.evaluate(value) == Some(Scalar::Int(1))
        })
    })
}

/// Where the condition is on the coordinate as a whole, its variables must not be taken apart.
fn limits_of_whole(coordinate: &Expr, fact: &Linear) -> (Option<Expr>, Option<Expr>) {
    let fixed = |sum: Linear| Some(sum.to_expr()).filter(|limit| limit.var_filter().is_empty());
    (fixed(Linear::of(coordinate) + fact), fixed(Linear::of(coordinate) - fact))
}

/// The variable that both have, if there is just one.
fn sole_var(coordinate: &Expr, fact: &Linear) -> Option<Name> {
    let vars = fact.terms().flat_map(|(atom, _)| atom.vars()).unique();
    vars.filter(|&var| coordinate.mentions(var)).exactly_one().ok()
}

/// `coordinate` with the limits that `facts` put on each variable. A fact about several of its own
/// variables is left out: their limits would hide its clamps, and be lost one loop at a time.
fn promise_vars(coordinate: &Expr, facts: &[Linear]) -> Expr {
    let mut promised: FxHashMap<Name, Expr> = FxHashMap::default();
    for fact in facts {
        let Some(var) = sole_var(coordinate, fact) else { continue };
        let value = promised.entry(var).or_insert_with(|| Expr::var(var));
        match fact.solve(var) {
            Some(Limit::AtLeast(min)) => *value = value.promise(Some(min), None),
            Some(Limit::AtMost(max)) => *value = value.promise(None, Some(max)),
            None => {}
        }
    }
    coordinate.substitute_all(&promised)
}

fn is_pure_var(stage: &Definition, coordinate: &Expr) -> bool {
    coordinate.as_var().is_some_and(|var| stage.domain.iter().all(|rvar| rvar.name != var))
}
