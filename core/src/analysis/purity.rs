//! Finds the reduction variables whose iterations are independent.
//!
//! Ensures: a variable is called so only if two iterations that differ in it never store to an
//! element that the other stores or loads, whatever the other variables are.

use super::{Linear, gcd};
use crate::ir::{Expr, Name, Op, calls_in};
use crate::pipeline::{Definition, RVar};

/// The variables of the domain of an update of `func` whose iterations may run in any order.
pub fn independent_vars(func: Name, update: &Definition) -> Vec<Name> {
    let Definition { site, domain, .. } = update;
    let mut independent: Vec<Name> = domain.iter().map(|rvar| rvar.name).collect();
    if !site.iter().any(|coordinate| independent.iter().any(|&rvar| coordinate.mentions(rvar))) {
        return Vec::new();
    }
    let forms = |coordinates: &[Expr]| coordinates.iter().map(|e| form(e, domain)).collect::<Vec<_>>();
    let stored = forms(site);
    let loads = calls_in(update.exprs()).into_iter().filter(|&(callee, _)| callee == func);
    for access in loads.map(|(_, call)| forms(call.args())).chain([stored.clone()]) {
        if !stored.iter().zip(&access).any(|(a, b)| never_meet(a, b, domain)) {
            let equal = forced_equal(&stored, &access);
            independent.retain(|rvar| equal.contains(rvar));
        }
    }
    independent
}

/// A coordinate without its hints, and without the clamps that never bite within `domain`.
fn form(coordinate: &Expr, domain: &[RVar]) -> Linear {
    let never_exceeds =
        |a: &Expr, b: &Expr| is_at_least(extreme(&Linear::difference(b, a), domain, false), 0);
    let plain = coordinate.transform(|e| match e.view() {
        (Op::Intrinsic(hint), [value, ..]) if hint.is_hint() => value.clone(),
        (op @ (Op::Min | Op::Max), [a, b] | [b, a]) if e.ty() == coordinate.ty() && never_exceeds(a, b) => {
            if op == Op::Min { a } else { b }.clone()
        }
        _ => e,
    });
    Some(Linear::of(&plain)).filter(Linear::fits).unwrap_or_else(|| Linear::term(coordinate))
}

/// The variables in which two iterations must agree if the `site` of one is the `access` of the other.
fn forced_equal(site: &[Linear], access: &[Linear]) -> Vec<Name> {
    let mut equal = Vec::new();
    while let Some(var) =
        site.iter().zip(access).filter(|(a, b)| a == b).find_map(|(a, _)| sole_unknown(a, &equal))
    {
        equal.push(var);
    }
    equal
}

/// The variable that `sum` determines once those in `known` are fixed.
fn sole_unknown(sum: &Linear, known: &[Name]) -> Option<Name> {
    let varies = |term: &&Expr| term.reads_memory() || term.vars().iter().any(|var| !known.contains(var));
    let mut unknown = sum.terms().map(|(term, _)| term).filter(varies);
    unknown.next()?.as_var().filter(|_| unknown.next().is_none())
}

/// Whether `a` in one iteration differs from `b` in every iteration.
fn never_meet(a: &Linear, b: &Linear, domain: &[RVar]) -> bool {
    let step = gcd(a.common_factor(), b.common_factor());
    let gap = |low, high| Some(extreme(high, domain, false)? - &extreme(low, domain, true)?);
    (step != 0 && (a.constant - b.constant) % step != 0)
        || is_at_least(gap(a, b), 1)
        || is_at_least(gap(b, a), 1)
}

fn is_at_least(sum: Option<Linear>, value: i64) -> bool {
    sum.and_then(|sum| sum.as_constant()).is_some_and(|constant| constant >= value)
}

/// The greatest or least value of `sum` over `domain`, if nothing else varies.
fn extreme(sum: &Linear, domain: &[RVar], greatest: bool) -> Option<Linear> {
    let mut bound = Linear::constant(sum.constant);
    for (term, scale) in sum.terms() {
        match domain.iter().find(|rvar| term.as_var() == Some(rvar.name)) {
            Some(rvar) if (scale > 0) == greatest => bound.add_expr(&(&rvar.min + &rvar.extent - 1), scale),
            Some(rvar) => bound.add_expr(&rvar.min, scale),
            None if !term.is_uniform() => return None,
            None => bound.add_term(term, scale),
        }
    }
    Some(bound)
}
