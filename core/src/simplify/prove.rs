//! Bounds a sum of index terms from above, without losing sight of terms that cancel.
//!
//! It eliminates one atom at a time, innermost first: a `min` or `max` by cases, a quotient by its
//! numerator, a variable by an inequality on it. Every step keeps an upper bound, so running out of
//! fuel costs precision alone.

use super::Simplifier;
use crate::analysis::{Linear, Sign, ValueRange, gcd, is_index, rank};
use crate::ir::{Expr, Intrinsic, Op};

/// Steps for the questions asked about every `min`, `max` and comparison. Most have the answer no.
const CASUAL_FUEL: u32 = 48;
/// Steps for the questions that shape the loop nest.
const THOROUGH_FUEL: u32 = 3000;
/// A bound this large only reflects the limits of `i32`.
const USELESS: i128 = 1 << 24;
const UNBOUNDED: i128 = 1 << 110;

/// What the caller cares about: any bound up to `enough` will do, and none from `useless` up.
#[derive(Clone, Copy)]
struct Goal {
    enough: i128,
    useless: i128,
}

/// `scale * sum` is at most this.
struct Relaxed {
    sum: Linear,
    scale: i64,
}

impl Simplifier {
    /// Whether `sum <= 0` can be shown quickly.
    pub fn proves(&mut self, sum: &Linear) -> bool {
        self.upper(sum, Goal { enough: 0, useless: 1 }, &mut { CASUAL_FUEL }) <= 0
    }

    /// What can be shown quickly of the sign of a scalar.
    pub fn sign(&mut self, e: &Expr) -> Sign {
        let e = self.expr(e);
        if e.ty().is_float() {
            return e.as_const().map_or(Sign::Unknown, |value| ValueRange::point(value).sign());
        }
        let (min, max) = self.range(&e);
        match ValueRange::integers(min, max).sign() {
            Sign::Unknown if is_index(&e) && self.proves(&-Linear::of(&e)) => Sign::NotNegative,
            Sign::Unknown if is_index(&e) && self.proves(&Linear::of(&e)) => Sign::NotPositive,
            sign => sign,
        }
    }

    /// Whether `a <= b` can be shown with some effort.
    pub fn proves_at_most(&mut self, a: &Expr, b: &Expr) -> bool {
        let sum = Linear::of(&self.expr(&(a - b)));
        self.upper(&sum, Goal { enough: 0, useless: 1 }, &mut { THOROUGH_FUEL }) <= 0
    }

    /// The least constant that can be shown to bound the index `e` from above.
    pub fn upper_bound(&mut self, e: &Expr) -> Option<i64> {
        let sum = Linear::of(&self.expr(e));
        let bound = self.upper(&sum, Goal { enough: -USELESS, useless: USELESS }, &mut { THOROUGH_FUEL });
        (bound < USELESS).then_some(bound.max(-USELESS) as i64)
    }

    fn upper(&mut self, sum: &Linear, goal: Goal, fuel: &mut u32) -> i128 {
        if !sum.fits() {
            return UNBOUNDED;
        }
        let (least, mut best) = self.range_of_sum(sum);
        if best <= goal.enough || least >= goal.useless || *fuel == 0 {
            return best;
        }
        *fuel -= 1;
        let Some((atom, factor)) = self.next_atom(sum) else { return best };
        let mut bound_of = |this: &mut Self, Relaxed { sum, scale }: Relaxed, goal: Goal| {
            let scale = i128::from(scale);
            let scaled = |bound: i128| (bound * scale).clamp(-UNBOUNDED >> 40, UNBOUNDED >> 40);
            let goal = Goal { enough: scaled(goal.enough + 1) - 1, useless: scaled(goal.useless) };
            crate::ir::with_stack(|| this.upper(&sum, goal, fuel)).div_euclid(scale)
        };
        if let Some(cases) = cases(&atom, factor) {
            let mut worst = -UNBOUNDED;
            for case in cases {
                let goal = Goal { enough: goal.enough.max(worst), useless: goal.useless.min(best) };
                worst = worst.max(bound_of(self, Relaxed { sum: sum.replace(&atom, case), scale: 1 }, goal));
                if worst >= goal.useless {
                    return best;
                }
            }
            return worst;
        }
        for relaxed in self.relaxations(sum, &atom, factor) {
            best = best.min(bound_of(self, relaxed, Goal { useless: goal.useless.min(best), ..goal }));
            if best <= goal.enough {
                break;
            }
        }
        best
    }

    /// The innermost atom. Among equals, cases come first, as they lose nothing; then the largest,
    /// as the others may cancel against its parts.
    fn next_atom(&mut self, sum: &Linear) -> Option<(Expr, i64)> {
        let priority = |&(atom, factor): &(&Expr, i64)| {
            (self.summary(atom).depth, cases(atom, factor).is_some(), rank(atom))
        };
        sum.terms().max_by_key(priority).map(|(atom, factor)| (atom.clone(), factor))
    }

    /// Sums without `atom`, each of which bounds `sum` from above.
    fn relaxations(&mut self, sum: &Linear, atom: &Expr, factor: i64) -> Vec<Relaxed> {
        let with = |value: &Expr| Relaxed { sum: sum.replace(atom, value), scale: 1 };
        let mut found: Vec<Relaxed> = Vec::new();
        match (atom.view(), atom.args().last().and_then(Expr::as_i64)) {
            ((Op::Min | Op::Max, operands), _) => found.extend(operands.iter().map(with)),
            ((Op::Intrinsic(Intrinsic::PromiseClamped), [value, low, high]), _) => {
                found.extend([with(value), with(if factor > 0 { high } else { low })]);
            }
            ((Op::Div, [numerator, _]), Some(divisor @ 1..)) => {
                let mut remainder = Linear::of(numerator);
                remainder.add_term(atom, -divisor);
                let fact = if factor > 0 { -remainder } else { remainder + (1 - divisor) };
                found.extend(eliminate(sum, atom, &fact));
            }
            _ => {}
        }
        found.extend(self.inequalities_on(atom).iter().filter_map(|fact| eliminate(sum, atom, fact)));
        let (min, max) = self.range(atom);
        let extreme = if factor > 0 { max } else { min };
        if found.is_empty() && extreme.abs() < USELESS {
            found.push(with(&Expr::index(extreme as i64)));
        }
        found
    }
}

/// The values to try in turn for an atom that takes whichever makes the sum largest, or may.
fn cases(atom: &Expr, factor: i64) -> Option<&[Expr]> {
    match atom.view() {
        (Op::Max, operands) if factor > 0 => Some(operands),
        (Op::Min, operands) if factor < 0 => Some(operands),
        (Op::Select, [_, arms @ ..]) => Some(arms),
        _ => None,
    }
}

/// Subtracts a multiple of `fact`, which is at most zero, from one of `sum` so that `atom` cancels.
fn eliminate(sum: &Linear, atom: &Expr, fact: &Linear) -> Option<Relaxed> {
    let (wanted, given) = (sum.coefficient(atom), fact.coefficient(atom));
    if wanted.signum() != given.signum() || !fact.fits() {
        return None;
    }
    let common = gcd(wanted, given);
    let scale = given.abs() / common;
    Some(Relaxed { sum: sum.scaled(scale) - &fact.scaled(wanted.abs() / common), scale })
}
