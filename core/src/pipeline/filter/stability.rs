//! Whether a filter grows slowly enough for tiles.
//!
//! A tile's matrices hold each pole to the power of its width. Those of a very unstable filter overflow even
//! where the serial form, on an input that is mostly zero, would not.

use itertools::Itertools;

use super::{Filter, Tiles, folded};
use crate::ir::{Expr, Type};

/// No pole may grow by more than this across one tile.
const MOST_GROWTH: f64 = 65536.0;

/// The condition on the coefficients. Integers wrap, and are exact in any order.
pub(super) fn is_tame(filter: &Filter, tiles: &Tiles) -> Expr {
    let floats = filter.scans.iter().filter(|scan| scan.feedforward[0].ty().is_float());
    let tiled = floats.filter_map(|scan| Some((scan, f64::from(*tiles.get(&scan.dim)?))));
    let tests = tiled.map(|(scan, width)| has_poles_within(&scan.feedback, MOST_GROWTH.powf(width.recip())));
    folded(&Expr::all(tests.unique()))
}

/// The test of Schur and Cohn: each step lowers the degree of the denominator, and needs its last
/// coefficient to be less than 1.
fn has_poles_within(feedback: &[Expr], radius: f64) -> Expr {
    let scaled = feedback.iter().zip(1..).map(|(a, power)| a.cast(Type::F64) * -radius.powi(-power));
    let (mut coefficients, mut tests) = (scaled.collect_vec(), Vec::new());
    while let Some(last) = coefficients.pop() {
        let passes = (&last * &last).lt(1.0);
        // Once a test has failed, the rest must only stay finite.
        let last = passes.select(last, Expr::int(Type::F64, 0));
        let scale = Expr::int(Type::F64, 1) - &last * &last;
        let mirrored = coefficients.iter().zip(coefficients.iter().rev());
        coefficients = mirrored.map(|(a, b)| (a - &last * b) / &scale).collect();
        tests.push(passes);
    }
    Expr::all(tests)
}
