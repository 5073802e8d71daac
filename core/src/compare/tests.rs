use std::sync::Arc;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::ir::{Expr, Intrinsic, Op, Type};
use crate::pipeline::{Func, Input, Output, Parts};

const WIDTH: usize = 200;
const HEIGHT: usize = 150;

/// `out(x, y) = formula(data(x, y))` over f32 data, and a plausible result.
fn case(formula: impl Fn(Expr) -> Expr) -> (Pipeline, Buffer) {
    let dims: Vec<Name> = vec!["x".into(), "y".into()];
    let value = formula(Expr::call("data".into(), 0, Type::F32, dims.iter().copied().map(Expr::var)));
    let mut result = Buffer::new(value.ty(), &[WIDTH, HEIGHT].map(|n| Range::from_zero(n as i32))).unwrap();
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    (0..result.len()).for_each(|at| result.set(at, Scalar::Float(rng.random_range(10.0..200.0))));
    let parts = Parts {
        inputs: vec![Input {
            name: "data".into(),
            element: Type::F32,
            dims: dims.clone(),
            estimate: None,
            is_constant: false,
        }],
        funcs: [("out".into(), Arc::new(Func::pure("out".into(), dims, vec![value])))].into(),
        outputs: vec![Output { func: "out".into(), extents: None, estimate: None }],
        ..Parts::default()
    };
    (Pipeline::new(parts).unwrap(), result)
}

/// Whether the result still passes once `fault` has changed each `(x, y, value)`.
fn passes(case: &(Pipeline, Buffer), strict: bool, fault: impl Fn(usize, usize, f64) -> f64) -> bool {
    let (pipeline, expected) = case;
    let mut actual = expected.clone();
    for at in 0..actual.len() {
        actual.set(at, Scalar::Float(fault(at % WIDTH, at / WIDTH, expected.get(at).to_f64())));
    }
    compare(pipeline, strict, std::slice::from_ref(expected), &[actual]).is_ok()
}

fn add_where(amount: f64, place: impl Fn(usize, usize) -> bool) -> impl Fn(usize, usize, f64) -> f64 {
    move |x, y, value| if place(x, y) { value + amount } else { value }
}

#[test]
fn without_rounding_outputs_are_exact() {
    let strict_sum = |v: Expr| v.binary(Op::Intrinsic(Intrinsic::StrictAdd), 1.0);
    for case in [case(|v| v.max(0.5)), case(strict_sum), case(|v| v.cast(Type::U8) * 3)] {
        assert!(passes(&case, false, |_, _, value| value));
        let least = if case.1.element().is_float() { 1e-4 } else { 1.0 };
        assert!(!passes(&case, false, add_where(least, |x, y| (x, y) == (77, 31))));
    }
}

#[test]
fn floats_may_differ_by_rounding_alone() {
    let case = case(|v| &v * 0.3 + v);
    assert!(passes(&case, false, |_, _, value| value * 1.00001));
    assert!(!passes(&case, true, |_, _, value| value * 1.00001));
    assert!(!passes(&case, false, |_, _, value| value * 1.001));
    for wild in [0.1, f64::NAN, f64::INFINITY] {
        assert!(!passes(&case, false, add_where(wild, |x, y| (x, y) == (77, 31))));
    }
}

#[test]
fn an_outlier_does_not_widen_the_tolerance() {
    let mut case = case(|v| v * 0.3);
    case.1.set(0, Scalar::Float(1e30));
    assert!(!passes(&case, false, add_where(0.1, |_, y| y == 9)));
}

#[test]
fn an_integer_cast_from_a_float_may_be_off_by_one() {
    let case = case(|v| (v * 255.0).cast(Type::U8).min(250));
    assert!(passes(&case, false, add_where(1.0, |_, _| true)));
    assert!(!passes(&case, false, add_where(2.0, |x, y| (x, y) == (77, 31))));
}

#[test]
fn flips_must_be_rare_and_scattered() {
    let case = case(|v| (&v * 3.0).lt(1.0).select(v.clone(), v * 2.0));
    let flips_pass = |place: &dyn Fn(usize, usize) -> bool| passes(&case, false, add_where(9.0, place));
    assert!(flips_pass(&|x, y| (x + y * WIDTH) % 997 == 500));
    assert!(flips_pass(&|x, y| (50..55).contains(&x) && (70..75).contains(&y)));

    assert!(!flips_pass(&|x, y| (x + y * WIDTH) % 47 == 20), "too many");
    assert!(!flips_pass(&|_, y| y == 64), "a row");
    assert!(!flips_pass(&|x, y| x == 96 && y % 2 == 0), "half a column");
    assert!(!flips_pass(&|x, y| x >= WIDTH - 2 && y >= HEIGHT - 3), "the tail of both loops");
    assert!(!flips_pass(&|x, y| x == WIDTH - 1 && y % 16 == 5), "the tail of some rows");
}

#[test]
fn a_serial_sum_of_millions_may_be_further_off_than_a_short_one() {
    let pipeline =
        crate::lang::parse("input a: f32[x]  output total() = sum(k in a.x, a(k))").unwrap().pipeline;
    let passes_at = |terms: i32, actual: f32| {
        let sizes =
            Sizes { buffers: [("a".into(), vec![Range::from_zero(terms)])].into(), ..Sizes::default() };
        let [expected, actual] = [1000.0, actual].map(|total| [Buffer::from_slice(&[], &[total]).unwrap()]);
        compare_at(&pipeline, &sizes, false, &expected, &actual).is_ok()
    };
    assert_eq!(
        [passes_at(2_000_000, 1001.0), passes_at(2_000_000, 1010.0), passes_at(2000, 1001.0)],
        [true, false, false]
    );
}
