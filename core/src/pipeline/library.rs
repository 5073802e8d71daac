//! Functions that are written out in simpler operations, so that no later stage needs to know them.

use std::f64::consts::FRAC_2_SQRT_PI;

use itertools::Itertools;

use super::typed::{self, Number};
use crate::diagnostic::{Diagnostic, refuse};
use crate::ir::{Expr, Intrinsic, Op, Scalar, Type};

/// A network for this many values has about 1,500 comparisons.
const MOST_SORTED: usize = 128;

/// `erf(x) / x` is the quotient of these two polynomials in `x²`, up to [`ERF_LIMIT`], past which an `f32` is 1.
const ERF_NUMERATOR: &[f64] =
    &[1.12837915, 0.190406888, 0.0527487928, 0.00376563849, 0.000284883701, 2.05009011e-06];
const ERF_DENOMINATOR: &[f64] = &[1.0, 0.502076452, 0.114109298, 0.01496926, 0.00116254164, 3.80917969e-05];
const ERF_LIMIT: f64 = 3.92;
/// In `f64`, a series serves below this and a continued fraction above. Each takes so many terms.
const ERF_SEAM: f64 = 2.0;
const ERF_TERMS: i64 = 48;

#[derive(Clone, Copy)]
pub enum Function {
    Erf,
    Sort,
    Median,
}

impl Function {
    pub const ALL: [(&str, Function); 3] =
        [("erf", Function::Erf), ("sort", Function::Sort), ("median", Function::Median)];

    pub fn named(name: &str) -> Option<Function> {
        Function::ALL.into_iter().find(|each| each.0 == name).map(|each| each.1)
    }

    pub fn apply(self, args: &[Number]) -> Result<Vec<Expr>, Diagnostic> {
        Ok(match (self, args) {
            (Function::Erf, [x]) => vec![erf(&x.beside(Type::F32)?)],
            (Function::Erf, _) => refuse!("`erf` takes 1 argument, not {}", args.len()),
            (Function::Sort, _) => sorted(args)?,
            (Function::Median, _) => vec![sorted(args)?.swap_remove(args.len() / 2)],
        })
    }
}

/// In ascending order. A comparison that leads to no value in use is part of no expression, and so costs nothing.
fn sorted(values: &[Number]) -> Result<Vec<Expr>, Diagnostic> {
    let Some((first, rest)) = values.split_first().filter(|_| values.len() <= MOST_SORTED) else {
        refuse!("from 1 to {MOST_SORTED} values can be sorted, not {}", values.len());
    };
    let ty =
        rest.iter().try_fold(first.clone(), |all, next| typed::binary(Op::Min, &all, next))?.expr()?.ty();
    let mut values: Vec<Expr> = values.iter().map(|value| typed::cast(ty, value)).try_collect()?;
    for (low, high) in merge_exchange(values.len()) {
        (values[low], values[high]) = (values[low].min(&values[high]), values[low].max(&values[high]));
    }
    Ok(values)
}

/// The comparators of Batcher's odd-even merge sort, with those beyond `count` left out.
fn merge_exchange(count: usize) -> impl Iterator<Item = (usize, usize)> {
    let runs = std::iter::successors(Some(1), |run| Some(2 * run)).take_while(move |&run| run < count);
    let halving = |run: usize| std::iter::successors(Some(run), |&gap| (gap > 1).then_some(gap / 2));
    runs.flat_map(move |run| {
        halving(run).flat_map(move |gap| {
            let starts = (gap % run..count.saturating_sub(gap)).step_by(2 * gap);
            let pairs = starts.flat_map(move |start| (start..start + gap).map(move |low| (low, low + gap)));
            pairs.filter(move |&(low, high)| high < count && low / (2 * run) == high / (2 * run))
        })
    })
}

fn erf(x: &Expr) -> Expr {
    let x = if x.ty().is_float() { x.clone() } else { x.cast(Type::F32) };
    let (square, number) = (&x * &x, |value: f64| Expr::constant(x.ty(), Scalar::Float(value)));
    let signed = |size: Expr| x.lt(0.0).select(number(0.0) - &size, size);
    if x.ty() == Type::F32 {
        let horner =
            |terms: &[f64]| terms.iter().rev().map(|&it| number(it)).reduce(|sum, it| sum * &square + it);
        let [above, below] =
            [ERF_NUMERATOR, ERF_DENOMINATOR].map(|terms| horner(terms).expect("it has terms"));
        return square.gt(ERF_LIMIT * ERF_LIMIT).select(signed(number(1.0)), &x * above / below);
    }
    let unary = |intrinsic: Intrinsic, value: Expr| Expr::intrinsic(intrinsic, x.ty(), [value]);
    let (size, bell) = (unary(Intrinsic::Abs, x.clone()), unary(Intrinsic::Exp, number(0.0) - &square));
    let terms = || (1..=ERF_TERMS).rev().map(|term| term as f64);
    let series = terms().fold(number(1.0), |sum, term| sum * &square * (2.0 / (2.0 * term + 1.0)) + 1.0);
    let fraction = terms().fold(size.clone(), |rest, term| &size + number(term / 2.0) / rest);
    let far = number(1.0) - &bell * (FRAC_2_SQRT_PI / 2.0) / fraction;
    size.gt(ERF_SEAM).select(signed(far), &x * FRAC_2_SQRT_PI * bell * series)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A network that sorts all zeros and ones sorts anything.
    #[test]
    fn the_networks_sort() {
        for count in 1..=13 {
            let network = merge_exchange(count).collect_vec();
            for bits in 0..1_u32 << count {
                let mut values = (0..count).map(|bit| bits >> bit & 1).collect_vec();
                network.iter().for_each(|&(low, high)| {
                    if values[low] > values[high] {
                        values.swap(low, high)
                    }
                });
                assert!(values.is_sorted(), "{bits:0count$b}");
            }
        }
    }
}
