//! Normal forms for index arithmetic. Operands are simplified already.

use itertools::Itertools;

use super::Simplifier;
use crate::analysis::{Linear, gcd, is_index, rank};
use crate::ir::{Expr, Intrinsic, Op};

/// Comparing the operands of a longer chain of `min`s in pairs would cost more than it finds.
const LONGEST_CHAIN: usize = 6;

impl Simplifier {
    /// The normal form of `e`, if it is arithmetic on indices or a comparison of two.
    pub(super) fn index_form(&mut self, e: &Expr) -> Option<Expr> {
        let [a, b] = e.args() else { return None };
        if !is_index(a) || !is_index(b) {
            return None;
        }
        let sum = match (e.op(), b.as_i64()) {
            (Op::Lt | Op::Le, _) => return self.inequality(&Linear::of_comparison(e)?),
            (Op::Eq | Op::Ne, _) => return self.equation(e.op(), &Linear::difference(a, b)),
            (Op::Add | Op::Sub, _) => Linear::of(e),
            (Op::Mul, _) => product(&Linear::of(a), &Linear::of(b)),
            (Op::Div, Some(divisor @ 1..)) => self.quotient(&Linear::of(a), divisor),
            (Op::Mod, Some(divisor @ 1..)) => self.remainder(&Linear::of(a), divisor),
            (Op::Min | Op::Max, _) => self.extremum(e.op(), a, b),
            (Op::Intrinsic(Intrinsic::ShiftRight), Some(by @ 0..31)) => {
                self.quotient(&Linear::of(a), 1 << by)
            }
            (Op::Intrinsic(Intrinsic::BitAnd), Some(mask @ 0..0x4000_0000)) if mask & (mask + 1) == 0 => {
                self.remainder(&Linear::of(a), mask + 1)
            }
            _ => return None,
        };
        sum.fits().then(|| sum.to_expr())
    }

    /// `sum <= 0`.
    fn inequality(&mut self, sum: &Linear) -> Option<Expr> {
        if self.proves(sum) {
            return Some(Expr::bool(true));
        }
        if self.proves(&(-sum.clone() + 1)) {
            return Some(Expr::bool(false));
        }
        let open: Vec<Linear> = sum.clone().split_extrema();
        let open =
            if open.len() > 1 { open.into_iter().filter(|part| !self.proves(part)).collect() } else { open };
        open.iter().all(Linear::fits).then(|| Expr::all(open.iter().map(Linear::at_most_zero)))
    }

    /// `sum == 0` or `sum != 0`.
    fn equation(&mut self, op: Op, sum: &Linear) -> Option<Expr> {
        let factor = sum.common_factor();
        if sum.as_constant() == Some(0) {
            return Some(Expr::bool(op == Op::Eq));
        }
        let indivisible = factor == 0 || sum.constant % factor != 0;
        if indivisible || self.proves(&(sum.clone() + 1)) || self.proves(&(-sum.clone() + 1)) {
            return Some(Expr::bool(op == Op::Ne));
        }
        let sign = sum.terms().next()?.1.signum();
        let sum = sum.divided(factor).scaled(sign);
        let left = sum.filter(|_, factor| factor > 0);
        sum.fits().then(|| left.to_expr().binary(op, (left - &sum).to_expr()))
    }

    fn quotient(&mut self, numerator: &Linear, divisor: i64) -> Linear {
        let (whole, rest) = split_multiples(numerator, divisor);
        let factor = gcd(rest.common_factor(), divisor);
        let (rest, divisor) = (rest.divided(factor), divisor / factor);
        let (min, max) = self.range_of_sum(&rest);
        if min.div_euclid(divisor.into()) == max.div_euclid(divisor.into()) {
            return whole + min.div_euclid(divisor.into()) as i64;
        }
        // (a / b + c) / d is (a + c * b) / (b * d).
        if let Ok((atom, 1)) = rest.terms().exactly_one()
            && let (Op::Div, [inner, by]) = atom.view()
            && let Some(by @ 1..) = by.as_i64().filter(|by| by * divisor < 1 << 24)
        {
            return whole + &self.quotient(&(Linear::of(inner) + rest.constant * by), by * divisor);
        }
        whole + &Linear::of(&(rest.to_expr() / divisor))
    }

    fn remainder(&mut self, numerator: &Linear, divisor: i64) -> Linear {
        let mut numerator = numerator.clone();
        for (atom, _) in numerator.clone().terms() {
            if let (Op::Mod, [inner, by]) = atom.view()
                && by.as_i64().is_some_and(|by| by > 0 && by % divisor == 0)
            {
                numerator = numerator.replace(atom, inner);
            }
        }
        let (_, rest) = split_multiples(&numerator, divisor);
        let (min, max) = self.range_of_sum(&rest);
        let wraps = min.div_euclid(divisor.into());
        if wraps == max.div_euclid(divisor.into()) {
            return rest + -(wraps as i64 * divisor);
        }
        let factor = gcd(rest.common_factor(), divisor);
        let reduced = rest.divided(factor).to_expr() % (divisor / factor);
        Linear::of(&self.known_value(&reduced).unwrap_or(reduced)).scaled(factor) + rest.constant % factor
    }

    /// Drops the operands that cannot win, and takes out what the others have in common.
    fn extremum(&mut self, op: Op, a: &Expr, b: &Expr) -> Linear {
        let sign = if op == Op::Min { 1 } else { -1 };
        let (mut left, mut right) = (chain(op, a), chain(op, b));
        let mut beats = |winner: &Linear, loser: &Linear| self.proves(&(winner.clone() - loser).scaled(sign));
        right.retain(|loser| !left.iter().any(|winner| beats(winner, loser)));
        left.retain(|loser| !right.iter().any(|winner| beats(winner, loser)));
        left.append(&mut right);
        if let [only] = &left[..] {
            return only.clone();
        }
        let common = left[0].filter(|atom, factor| left.iter().all(|sum| sum.coefficient(atom) == factor));
        let rests = left.iter().map(|sum| sum.clone() - &common).collect_vec();
        let offsets = rests.iter().map(|sum| gcd(sum.common_factor(), sum.constant - rests[0].constant));
        let factor = offsets.fold(0, gcd).max(1);
        let operands = rests.iter().map(|sum| sum.divided(factor).to_expr());
        let operands = operands.sorted_by_key(|operand| (operand.as_const().is_some(), rank(operand)));
        let atom = operands.reduce(|chain, next| chain.binary(op, next)).expect("one operand always stays");
        common + &Linear::of(&atom).scaled(factor) + rests[0].constant.rem_euclid(factor)
    }
}

/// The operands of nested `min`s, or of nested `max`es.
fn chain(op: Op, mut e: &Expr) -> Vec<Linear> {
    let mut operands = Vec::new();
    while e.op() == op && operands.len() < LONGEST_CHAIN {
        operands.push(Linear::of(&e.args()[1]));
        e = &e.args()[0];
    }
    operands.push(Linear::of(e));
    operands
}

/// `(whole, rest)` with `sum = whole * divisor + rest`, and the constant of `rest` in `0..divisor`.
fn split_multiples(sum: &Linear, divisor: i64) -> (Linear, Linear) {
    let whole = (sum.filter(|_, factor| factor % divisor == 0) + sum.constant).divided(divisor);
    let rest = sum.clone() - &whole.scaled(divisor);
    (whole, rest)
}

/// Multiplies out the constants alone, so that neighbouring rows share the product with the stride.
fn product(a: &Linear, b: &Linear) -> Linear {
    let (a_terms, b_terms) = (a.filter(|_, _| true), b.filter(|_, _| true));
    let mut sum = a_terms.scaled(b.constant) + &b.scaled(a.constant);
    let (a_factor, b_factor) = (a.common_factor(), b.common_factor());
    if a_factor != 0 && b_factor != 0 {
        let mut factors = [a_terms.divided(a_factor).to_expr(), b_terms.divided(b_factor).to_expr()];
        factors.sort_by_key(|factor| std::cmp::Reverse(rank(factor)));
        sum.add_term(&(&factors[0] * &factors[1]), a_factor.wrapping_mul(b_factor));
    }
    sum
}
