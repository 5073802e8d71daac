//! The index simplifier and its prover, against plain evaluation.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{Simplifier, simplify};
use crate::analysis::Slope;
use crate::bounds::{Interval, Intervals, slope};
use crate::ir::{Expr, Op, Scalar};

/// `x` runs from -3 to 8, and `y` from `x` to `x + 4`; `n` is free.
fn points() -> impl Iterator<Item = [i64; 3]> {
    (-3..=8).flat_map(|x| (x..=x + 4).flat_map(move |y| [-7, 0, 1, 12].map(|n| [x, y, n])))
}

fn in_loops<T>(inside: impl FnOnce(&mut Simplifier) -> T) -> T {
    Simplifier::default().in_loop("x".into(), &Expr::index(-3), &Expr::index(12), |simplifier| {
        simplifier.in_loop("y".into(), &Expr::var("x"), &Expr::index(5), inside)
    })
}

fn at(e: &Expr, point: [i64; 3]) -> i128 {
    let position = |leaf: &Expr| ["x", "y", "n"].iter().position(|&name| Some(name.into()) == leaf.as_var());
    e.evaluate(|leaf| position(leaf).map(|at| Scalar::Int(point[at].into()))).unwrap().to_i128()
}

fn random_index(rng: &mut impl Rng, depth: u32) -> Expr {
    if depth == 0 {
        let constant = Expr::index(rng.random_range(-9..=9));
        return [Expr::var("x"), Expr::var("y"), Expr::var("n"), constant].choose(rng).unwrap().clone();
    }
    let (a, shallower) = (random_index(rng, depth - 1), rng.random_range(0..depth));
    let b = random_index(rng, shallower);
    match rng.random_range(0..10) {
        0..=4 => a.binary(*[Op::Add, Op::Sub, Op::Min, Op::Max].choose(rng).unwrap(), b),
        5..=7 => a.binary(*[Op::Mul, Op::Div, Op::Mod].choose(rng).unwrap(), rng.random_range(-2..=8_i64)),
        8 => a.binary(*[Op::Mul, Op::Div, Op::Mod].choose(rng).unwrap(), random_index(rng, 0)),
        _ => a
            .binary(*[Op::Lt, Op::Le, Op::Eq].choose(rng).unwrap(), &b)
            .select(random_index(rng, shallower), a),
    }
}

fn random_indices(count: u64) -> impl Iterator<Item = Expr> {
    (0..count).map(|seed| random_index(&mut ChaCha8Rng::seed_from_u64(seed), 2 + seed as u32 % 3))
}

#[test]
fn simplifying_keeps_the_value_and_bounds_hold() {
    for e in random_indices(600) {
        let (simple, bound) = in_loops(|simplifier| (simplifier.expr(&e), simplifier.upper_bound(&e)));
        for point in points() {
            let value = at(&e, point);
            assert_eq!(at(&simple, point), value, "{e} became {simple}, at {point:?}");
            assert!(bound.is_none_or(|bound| value <= bound.into()), "{e} passes {bound:?} at {point:?}");
        }
    }
}

#[test]
fn intervals_and_trends_hold() {
    for e in random_indices(400) {
        let simplifier = &mut Simplifier::default();
        let over_y = ("y".into(), Interval::new(Expr::var("x"), Expr::var("x") + 4));
        let Interval { min, max } = Intervals::new(simplifier, [over_y]).of(&e);
        let direction = slope(simplifier, &simplify(&e), "y".into());
        for point @ [x, y, n] in points() {
            let (value, next) = (at(&e, point), at(&e, [x, y + 1, n]));
            assert!(min.iter().all(|min| at(min, point) <= value), "{e} is below {min:?} at {point:?}");
            assert!(max.iter().all(|max| at(max, point) >= value), "{e} is above {max:?} at {point:?}");
            let moved = [Slope::Falling, Slope::Flat, Slope::Rising][((next - value).signum() + 1) as usize];
            // A slope that may be either is the same all along the variable.
            let whole = (at(&e, [x, y + 9, n]) - at(&e, [x, y - 9, n])).signum();
            match direction {
                Slope::Monotonic => {
                    assert!(next == value || (next - value).signum() == whole, "{e} at {point:?}")
                }
                _ => assert_eq!(direction.with(moved), direction, "{e} at {point:?}"),
            }
        }
    }
}

#[test]
fn proves_what_tiles_and_pyramids_need() {
    let (x, n) = (Expr::var("x"), Expr::var("n"));
    let can_prove = |condition: &Expr| simplify(condition).as_bool() == Some(true);
    assert!(can_prove(&((&n + 7) / 8 * 8).ge(&n)));
    assert!(can_prove(&(&x - 1).clamp(0, &n).le((&x + 1).clamp(0, &n))));
    assert!(can_prove(&((&x + 1) / 2 / 2).equals((&x + 1) / 4)));
    assert!(!can_prove(&((&n + 7) / 8 * 8).le(&n)));
    assert_eq!(simplify(&((&x - &n) % 8 + ((&x - &n) / 8 - 1) * 8)), simplify(&(&x - &n - 8)));

    let last = (&x * 64 + 63).min(&n);
    let simplifier = &mut Simplifier::default();
    assert_eq!(simplifier.upper_bound(&(&last - &x * 64 + 1)), Some(64));
    assert_eq!(simplifier.upper_bound(&((&last + 1) / 2 - (&x * 64 - 1) / 2 + 1)), Some(34));
    assert_eq!(simplifier.upper_bound(&(&n - &x)), None);
}
