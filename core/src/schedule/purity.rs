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
                let equal = forced_equal(&update.site, access);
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
fn forced_equal(site: &[Expr], access: &[Expr]) -> Vec<Name> {
    let forms = site.iter().zip(access).map(|(a, b)| (Linear::of(a), Linear::of(b)));
    let shared: Vec<Linear> = forms.filter(|(a, b)| a == b).map(|(a, _)| a).collect();
    let mut equal = Vec::new();
    while let Some(var) = shared.iter().find_map(|form| form.sole_unknown(&equal)) {
        equal.push(var);
    }
    equal
}

/// Whether `a` in one iteration differs from `b` in every iteration.
fn never_meet(a: &Expr, b: &Expr, domain: &[RVar]) -> bool {
    let (a, b) = (Linear::of(a), Linear::of(b));
    let step = a.terms.values().chain(b.terms.values()).fold(0, |step, &scale| gcd(step, scale));
    let below = |low: &Linear, high: &Linear| {
        let mut gap = high.extreme(domain, false)?;
        gap.add_scaled(&low.extreme(domain, true)?, -1);
        Some(gap.terms.is_empty() && gap.constant > 0)
    };
    (step != 0 && (a.constant - b.constant) % step != 0)
        || below(&a, &b) == Some(true)
        || below(&b, &a) == Some(true)
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

/// A constant plus multiples of terms that are not sums. No multiple is zero.
#[derive(Debug, Default, PartialEq)]
struct Linear {
    terms: IndexMap<Expr, i128>,
    constant: i128,
}

impl Linear {
    fn of(e: &Expr) -> Linear {
        let mut form = Linear::default();
        form.add(e, 1);
        form
    }

    fn add(&mut self, e: &Expr, scale: i128) {
        if let Some(value) = e.as_int() {
            self.constant += scale * value;
            return;
        }
        let product = |factor: &Expr| Some(scale * factor.as_int()?).filter(|&n| Type::I32.holds(n));
        match e.view() {
            _ if e.size() > LARGEST_COORDINATE => self.add_term(e, scale),
            (op @ (Op::Add | Op::Sub), [a, b]) => {
                self.add(a, scale);
                self.add(b, if op == Op::Add { scale } else { -scale });
            }
            (Op::Mul, [a, b]) => match (product(a), product(b)) {
                (_, Some(scale)) => self.add(a, scale),
                (Some(scale), _) => self.add(b, scale),
                _ => self.add_term(e, scale),
            },
            (Op::Intrinsic(intrinsic), [value, ..]) if intrinsic.is_hint() => self.add(value, scale),
            _ => self.add_term(e, scale),
        }
    }

    fn add_term(&mut self, term: &Expr, scale: i128) {
        *self.terms.entry(term.clone()).or_default() += scale;
        self.terms.retain(|_, scale| *scale != 0);
    }

    fn add_scaled(&mut self, other: &Linear, scale: i128) {
        self.constant += other.constant * scale;
        other.terms.iter().for_each(|(term, multiple)| self.add_term(term, multiple * scale));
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
            match domain.iter().find(|rvar| term.as_var() == Some(rvar.name)) {
                Some(rvar) if (scale > 0) == greatest => bound.add(&(&rvar.min + &rvar.extent - 1), scale),
                Some(rvar) => bound.add(&rvar.min, scale),
                None if term.reads_memory() || !term.var_filter().is_empty() => return None,
                None => bound.add_term(term, scale),
            }
        }
        Some(bound)
    }
}
