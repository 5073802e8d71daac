//! Index arithmetic as a sum of terms, in which like terms cancel.

use std::ops::{Add, Neg, Sub};

use smallvec::SmallVec;

use crate::ir::{Expr, Name, Op, Type};

/// The sums and differences to open in one expression. Past them the rest are terms as they stand,
/// since an unsimplified DAG may hide an exponential number.
const MOST_STEPS: u32 = 512;

/// `constant + Σ coefficient * atom`. Atoms are distinct and sorted, and no coefficient is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Linear {
    terms: SmallVec<[(Expr, i64); 4]>,
    pub constant: i64,
}

/// A number this large is far beyond any coordinate, as a limit in a `where` may be.
pub const VAST: u64 = 1 << 28;

/// Whether `e` is a coordinate or a size: a scalar `i32` that depends on no data. Bounds, conditions and
/// addresses compute such values in 64 bits, so their sums may be regrouped freely.
pub fn is_index(e: &Expr) -> bool {
    e.ty() == Type::I32 && !e.reads_memory()
}

/// An arbitrary order that is the same in every process, with small expressions first.
pub fn rank(e: &Expr) -> (u32, u64) {
    (e.size(), e.fingerprint())
}

pub fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

impl Linear {
    pub fn constant(constant: i64) -> Linear {
        Linear { terms: SmallVec::new(), constant }
    }

    /// `atom`, not taken apart.
    pub fn term(atom: &Expr) -> Linear {
        Linear { terms: smallvec::smallvec![(atom.clone(), 1)], constant: 0 }
    }

    pub fn of(e: &Expr) -> Linear {
        let mut sum = Linear::default();
        sum.add_expr(e, 1);
        sum
    }

    /// `a - b`.
    pub fn difference(a: &Expr, b: &Expr) -> Linear {
        let mut sum = Linear::of(a);
        sum.add_expr(b, -1);
        sum
    }

    /// Adds `factor * e`.
    pub fn add_expr(&mut self, e: &Expr, factor: i64) {
        let mut pending: SmallVec<[(&Expr, i64); 8]> = smallvec::smallvec![(e, factor)];
        let mut steps = 0..MOST_STEPS;
        while let Some((e, factor)) = pending.pop() {
            match (e.view(), e.args().last().unwrap_or(e).as_i64()) {
                ((Op::Const(_), _), Some(value)) => {
                    self.constant = self.constant.wrapping_add(value.wrapping_mul(factor));
                }
                ((Op::Add, [a, b]), _) if steps.next().is_some() => {
                    pending.extend([(a, factor), (b, factor)])
                }
                ((Op::Sub, [a, b]), _) if steps.next().is_some() => {
                    pending.extend([(a, factor), (b, factor.wrapping_neg())]);
                }
                ((Op::Mul, [a, _]), Some(by)) => pending.push((a, factor.wrapping_mul(by))),
                ((Op::Mul, [a, b]), _) if let Some(by) = a.as_i64() => {
                    pending.push((b, factor.wrapping_mul(by)))
                }
                _ => self.add_term(e, factor),
            }
        }
    }

    pub fn add_term(&mut self, atom: &Expr, coefficient: i64) {
        match self.terms.iter().position(|(other, _)| other == atom) {
            Some(at) => {
                self.terms[at].1 = self.terms[at].1.wrapping_add(coefficient);
                if self.terms[at].1 == 0 {
                    self.terms.remove(at);
                }
            }
            None if coefficient == 0 => {}
            None => {
                let at = self.terms.partition_point(|(other, _)| rank(other) < rank(atom));
                self.terms.insert(at, (atom.clone(), coefficient));
            }
        }
    }

    /// Adds `factor * other`.
    pub fn add_scaled(&mut self, other: &Linear, factor: i64) {
        self.constant = self.constant.wrapping_add(other.constant.wrapping_mul(factor));
        for (atom, coefficient) in other.terms() {
            self.add_term(atom, coefficient.wrapping_mul(factor));
        }
    }

    pub fn scaled(&self, factor: i64) -> Linear {
        let mut product = Linear::default();
        product.add_scaled(self, factor);
        product
    }

    pub fn terms(&self) -> impl Iterator<Item = (&Expr, i64)> {
        self.terms.iter().map(|(atom, coefficient)| (atom, *coefficient))
    }

    pub fn coefficient(&self, atom: &Expr) -> i64 {
        self.terms().find(|(other, _)| *other == atom).map_or(0, |(_, coefficient)| coefficient)
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    /// The terms of which `keep` says true, with no constant.
    pub fn filter(&self, mut keep: impl FnMut(&Expr, i64) -> bool) -> Linear {
        let terms =
            self.terms.iter().filter(|(atom, coefficient)| keep(atom, *coefficient)).cloned().collect();
        Linear { terms, constant: 0 }
    }

    /// This sum with `value` in place of `atom`.
    pub fn replace(&self, atom: &Expr, value: &Expr) -> Linear {
        let mut sum = self.filter(|other, _| other != atom) + self.constant;
        sum.add_expr(value, self.coefficient(atom));
        sum
    }

    /// This sum with `a` in place of `a % k + a / k * k`, which is how an index into dense tiles comes out.
    pub fn rejoined(self) -> Linear {
        let whole = self.terms().find_map(|(atom, factor)| {
            let (Op::Mod, [numerator, divisor]) = atom.view() else { return None };
            let (quotient, by) = (numerator / divisor, divisor.as_i64().filter(|&by| by > 0)?);
            (self.coefficient(&quotient) == factor.checked_mul(by)?)
                .then(|| self.replace(atom, &(numerator - quotient * by)))
        });
        whole.unwrap_or(self)
    }

    /// The greatest common divisor of the coefficients; zero if there are none.
    pub fn common_factor(&self) -> i64 {
        self.terms().fold(0, |factor, (_, coefficient)| gcd(factor, coefficient))
    }

    /// Divides by a positive divisor of every coefficient, rounding the constant down.
    pub fn divided(&self, divisor: i64) -> Linear {
        let terms = self.terms().map(|(atom, coefficient)| (atom.clone(), coefficient / divisor)).collect();
        Linear { terms, constant: self.constant.div_euclid(divisor) }
    }

    pub fn mentions(&self, var: Name) -> bool {
        self.terms().any(|(atom, _)| atom.mentions(var))
    }

    /// What `self <= 0` says of `var`, if that is one of the terms and inside none.
    pub fn solve(&self, var: Name) -> Option<Limit> {
        let atom = Expr::var(var);
        let (coefficient, rest) = (self.coefficient(&atom), self.replace(&atom, &Expr::index(0)));
        match coefficient {
            _ if rest.mentions(var) => None,
            0 => None,
            1.. => Some(Limit::AtMost((-rest).to_expr() / Expr::index(coefficient))),
            _ => Some(Limit::AtLeast((rest + (-coefficient - 1)).to_expr() / Expr::index(-coefficient))),
        }
    }

    /// Whether its constant is [`VAST`]. A loop must not take its limits from such a sum: they would stand in for its
    /// variable, and overflow there.
    pub fn is_far(&self) -> bool {
        self.constant.unsigned_abs() >= VAST
    }

    /// Whether every number in here is an `i32`.
    pub fn fits(&self) -> bool {
        let numbers = self.terms().map(|(_, coefficient)| coefficient).chain([self.constant]);
        numbers.into_iter().all(|number| number.unsigned_abs() <= i32::MAX as u64)
    }

    /// The normal form: added terms, subtracted terms, then the constant.
    pub fn to_expr(&self) -> Expr {
        let scaled =
            |atom: &Expr, factor: i64| if factor == 1 { atom.clone() } else { atom * Expr::index(factor) };
        let added = self.terms().filter(|term| term.1 > 0).map(|(atom, factor)| scaled(atom, factor));
        let (start, constant) = match added.reduce(|sum, term| sum + term) {
            Some(sum) => (sum, self.constant),
            None => (Expr::index(self.constant), 0),
        };
        let subtracted = self.terms().filter(|term| term.1 < 0);
        let sum = subtracted.fold(start, |sum, (atom, factor)| sum - scaled(atom, factor.wrapping_neg()));
        match constant {
            0 => sum,
            1.. => sum + Expr::index(constant),
            _ => sum - Expr::index(constant.wrapping_neg()),
        }
    }

    /// The condition `self <= 0` in normal form: no common factor and, as a rule, no negative coefficient.
    pub fn at_most_zero(&self) -> Expr {
        let sum = -(-self.clone()).divided(self.common_factor().max(1));
        let (left, right) = (sum.filter(|_, factor| factor > 0), -sum.filter(|_, factor| factor < 0));
        // Data may come to stand for a variable, and its sum with a far limit would overflow.
        let has_variable = |side: &Linear| side.terms().any(|(atom, _)| !atom.var_filter().is_empty());
        let has_param = |side: &Linear| side.terms().any(|(atom, _)| matches!(atom.op(), Op::Param(_)));
        let is_far = sum.is_far();
        if (has_variable(&left) && (is_far || has_param(&left)))
            || (has_variable(&right) && has_param(&right))
        {
            let moving = sum.filter(|atom, _| !atom.var_filter().is_empty());
            let limit = moving.clone() - &sum;
            return match has_variable(&left) {
                true => moving.to_expr().le(limit.to_expr()),
                false => (-limit).to_expr().le((-moving).to_expr()),
            };
        }
        match (right.as_constant(), sum.constant) {
            (None, 1) if left.as_constant().is_none() => left.to_expr().lt(right.to_expr()),
            (None, _) => (left + sum.constant).to_expr().le(right.to_expr()),
            (Some(_), _) => left.to_expr().le(Expr::index(-sum.constant)),
        }
    }

    /// The sum that is at most zero exactly when `comparison` of two indices is true.
    pub fn of_comparison(comparison: &Expr) -> Option<Linear> {
        match comparison.view() {
            (Op::Le, [a, b]) if is_index(a) && is_index(b) => Some(Linear::difference(a, b)),
            (Op::Lt, [a, b]) if is_index(a) && is_index(b) => Some(Linear::difference(a, b) + 1),
            _ => None,
        }
    }

    /// Sums that are all at most zero exactly when this one is, with fewer `min`s and `max`es.
    pub fn split_extrema(self) -> Vec<Linear> {
        let (mut done, mut pending) = (Vec::new(), vec![self]);
        while let Some(sum) = pending.pop() {
            let splits =
                |&(atom, factor): &(&Expr, i64)| atom.op() == if factor > 0 { Op::Max } else { Op::Min };
            let atom = sum
                .terms()
                .find(splits)
                .filter(|_| done.len() + pending.len() < 8)
                .map(|term| term.0.clone());
            match atom {
                Some(atom) => pending.extend(atom.args().iter().map(|operand| sum.replace(&atom, operand))),
                None => done.push(sum),
            }
        }
        done
    }
}

/// An inclusive limit on a variable.
pub enum Limit {
    AtLeast(Expr),
    AtMost(Expr),
}

impl Add<i64> for Linear {
    type Output = Linear;

    fn add(mut self, constant: i64) -> Linear {
        self.constant = self.constant.wrapping_add(constant);
        self
    }
}

impl Add<&Linear> for Linear {
    type Output = Linear;

    fn add(mut self, other: &Linear) -> Linear {
        self.add_scaled(other, 1);
        self
    }
}

impl Sub<&Linear> for Linear {
    type Output = Linear;

    fn sub(mut self, other: &Linear) -> Linear {
        self.add_scaled(other, -1);
        self
    }
}

impl Neg for Linear {
    type Output = Linear;

    fn neg(self) -> Linear {
        self.scaled(-1)
    }
}
