//! Finds the reduction variables whose iterations are independent.
//!
//! Ensures: a variable is called pure only if two iterations that differ in it never store to an
//! element that the other stores or loads, whatever the other variables are.

use indexmap::IndexMap;

use super::Role;
use crate::ir::{Expr, Name, Op, Type, calls_in};
use crate::pipeline::{Definition, RVar};

/// Coordinates larger than this as trees are not taken apart.
const LARGEST_COORDINATE: u32 = 64;

/// The role of each variable of the domain of an update of `func`.
pub(super) fn roles(func: Name, update: &Definition) -> Vec<Role> {
    let mut pure: Vec<Name> = update.domain.iter().map(|rvar| rvar.name).collect();
    if update.site.iter().any(|coordinate| pure.iter().any(|&rvar| coordinate.mentions(rvar))) {
        let loads = calls_in(update.exprs()).into_iter().filter(|&(callee, _)| callee == func);
        for access in loads.map(|(_, call)| call.args()).chain([&update.site[..]]) {
            if !update.site.iter().zip(access).any(|(a, b)| never_meet(a, b, &update.domain)) {
                let equal = forced_equal(&update.site, access, &update.domain);
                pure.retain(|rvar| equal.contains(rvar));
            }
        }
    } else {
        pure.clear();
    }
    let role = |rvar: &RVar| match pure.contains(&rvar.name) || rvar.extent.as_int() == Some(1) {
        true => Role::PureRVar,
        false => Role::ImpureRVar,
    };
    update.domain.iter().map(role).collect()
}

/// The variables in which two iterations must agree if the `site` of one is the `access` of the other.
fn forced_equal(site: &[Expr], access: &[Expr], domain: &[RVar]) -> Vec<Name> {
    let forms = site.iter().zip(access).map(|(a, b)| (Linear::of(a, domain), Linear::of(b, domain)));
    let shared: Vec<Linear> = forms.filter(|(a, b)| a == b).map(|(a, _)| a).collect();
    let mut equal = Vec::new();
    while let Some(var) = shared.iter().find_map(|form| form.sole_unknown(&equal)) {
        equal.push(var);
    }
    equal
}

/// Whether `a` in one iteration differs from `b` in every iteration.
fn never_meet(a: &Expr, b: &Expr, domain: &[RVar]) -> bool {
    let (a, b) = (Linear::of(a, domain), Linear::of(b, domain));
    let step = a.terms.values().chain(b.terms.values()).fold(0, |step, &scale| gcd(step, scale));
    let below = |low: &Linear, high: &Linear| {
        Some(high.extreme(domain, false)?.plus(&low.extreme(domain, true)?, -1).is_at_least(1))
    };
    (step != 0 && (a.constant - b.constant) % step != 0)
        || below(&a, &b) == Some(true)
        || below(&b, &a) == Some(true)
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

/// A constant plus multiples of terms that are not sums. No multiple is zero.
#[derive(Clone, Debug, Default, PartialEq)]
struct Linear {
    terms: IndexMap<Expr, i128>,
    constant: i128,
}

impl Linear {
    /// `e`, wherever the reduction variables are within `domain`.
    fn of(e: &Expr, domain: &[RVar]) -> Linear {
        Linear::expanded(e, domain).filter(Linear::is_modest).unwrap_or_else(|| Linear::term(e))
    }

    fn term(e: &Expr) -> Linear {
        Linear { terms: [(e.clone(), 1)].into(), constant: 0 }
    }

    fn expanded(e: &Expr, domain: &[RVar]) -> Option<Linear> {
        let of = |e| Linear::of(e, domain);
        Some(match e.view() {
            _ if e.size() > LARGEST_COORDINATE => return None,
            (Op::Const(_), _) => Linear { constant: e.as_int()?, ..Linear::default() },
            (Op::Add, [a, b]) => of(a).plus(&of(b), 1),
            (Op::Sub, [a, b]) => of(a).plus(&of(b), -1),
            (Op::Mul, [a, b] | [b, a]) if b.as_int().is_some() => Linear::default().plus(&of(a), b.as_int()?),
            (op @ (Op::Min | Op::Max), [a, b]) => {
                let (a, b) = (of(a), of(b));
                let never_exceeds = |a: &Linear, b: &Linear| {
                    b.clone().plus(a, -1).extreme(domain, false).is_some_and(|gap| gap.is_at_least(0))
                };
                let is_a_less =
                    never_exceeds(&a, &b).then_some(true).or(never_exceeds(&b, &a).then_some(false))?;
                if is_a_less == (op == Op::Min) { a } else { b }
            }
            (Op::Intrinsic(intrinsic), [value, ..]) if intrinsic.is_hint() => of(value),
            _ => return None,
        })
    }

    /// Whether its numbers are small enough to be multiplied.
    fn is_modest(&self) -> bool {
        self.terms.values().chain([&self.constant]).all(|&number| Type::I32.holds(number))
    }

    fn is_at_least(&self, value: i128) -> bool {
        self.terms.is_empty() && self.constant >= value
    }

    /// This plus `scale` times `other`.
    fn plus(mut self, other: &Linear, scale: i128) -> Linear {
        self.constant += other.constant * scale;
        for (term, multiple) in &other.terms {
            *self.terms.entry(term.clone()).or_default() += multiple * scale;
        }
        self.terms.retain(|_, multiple| *multiple != 0);
        self
    }

    /// The variable that this value determines once those in `known` are fixed.
    fn sole_unknown(&self, known: &[Name]) -> Option<Name> {
        let varies = |term: &&Expr| term.reads_memory() || term.vars().iter().any(|var| !known.contains(var));
        let mut unknown = self.terms.keys().filter(varies);
        unknown.next()?.as_var().filter(|_| unknown.next().is_none())
    }

    /// The greatest or least value over `domain`, if nothing else varies.
    fn extreme(&self, domain: &[RVar], greatest: bool) -> Option<Linear> {
        let mut bound = Linear { constant: self.constant, ..Linear::default() };
        for (term, &scale) in &self.terms {
            let end = match domain.iter().find(|rvar| term.as_var() == Some(rvar.name)) {
                Some(rvar) if (scale > 0) == greatest => Linear::of(&(&rvar.min + &rvar.extent - 1), &[]),
                Some(rvar) => Linear::of(&rvar.min, &[]),
                None if term.reads_memory() || !term.var_filter().is_empty() => return None,
                None => Linear::term(term),
            };
            bound = bound.plus(&end, scale);
        }
        Some(bound)
    }
}
