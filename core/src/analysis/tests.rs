//! Holds the range of every operation, on every type, to the interpreter's values.

use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::interpret::{is_defined, operate};
use crate::ir::{Expr, Intrinsic, Op, Scalar, Type};

/// Each lanewise operation on variables of every type that it accepts.
fn nodes() -> Vec<Expr> {
    use Op::*;
    let operators =
        [Cast, Reinterpret, Add, Sub, Mul, Div, Mod, Min, Max, Eq, Ne, Lt, Le, And, Or, Not, Select];
    // A promise says nothing of the values that break it.
    let intrinsics = crate::ir::Intrinsic::ALL.iter().filter(|it| !it.is_hint()).map(|&it| Op::Intrinsic(it));
    let mut nodes = Vec::new();
    for (op, count) in operators.into_iter().chain(intrinsics).cartesian_product(1..=3) {
        for types in std::iter::repeat_n(Type::SCALARS, count).multi_cartesian_product() {
            let operands =
                types.iter().zip(["a", "b", "c"]).map(|(&ty, name)| Expr::typed_var(name.into(), ty));
            let results = op.result_type(&types).map_or(Type::SCALARS.to_vec(), |ty| vec![ty]);
            let candidates = results.into_iter().map(|ty| Expr::new(op, ty, operands.clone()));
            nodes.extend(candidates.filter(|node| node.check_node().is_ok()));
        }
    }
    nodes
}

fn awkward_value(ty: Type, rng: &mut impl Rng) -> Scalar {
    let value = if ty.is_float() {
        let sizes =
            [0.0, 1e-40, 1e-7, 0.5, 1.0, 2.0, 3.0, 255.0, 1e10, 2_f64.powi(31), 3e38, 1e308, f64::INFINITY];
        let size = if rng.random() { *sizes.choose(rng).unwrap() } else { rng.random_range(0.0..9.0) };
        Scalar::Float(if rng.random() { size } else { -size })
    } else {
        let near =
            [0, 0, 0, 7, ty.min_value(), ty.max_value(), ty.max_value() / 2, rng.random::<i64>().into()];
        Scalar::Int(near.choose(rng).unwrap() + rng.random_range(-2..=2))
    };
    Scalar::from_bits(value.to_bits(ty), ty)
}

/// A range, and some values in it.
fn operand(ty: Type, rng: &mut impl Rng) -> (ValueRange, Vec<Scalar>) {
    let mut values = (0..rng.random_range(1..5)).map(|_| awkward_value(ty, rng)).collect_vec();
    let mut range = values.iter().map(|&value| ValueRange::point(value)).reduce(ValueRange::hull).unwrap();
    range.nan = ty.is_float() && rng.random_ratio(1, 4);
    values.extend(range.nan.then_some(Scalar::Float(f64::NAN)));
    let zero = Scalar::from_bits(0, ty);
    values.extend(range.contains(zero).then_some(zero));
    (range, values)
}

#[test]
fn every_value_of_every_operation_is_in_its_range() {
    let (mut rng, mut narrowed) = (ChaCha8Rng::seed_from_u64(0), 0);
    for (node, _) in nodes().iter().cartesian_product(0..150) {
        let (op, ty, types) = (node.op(), node.ty(), node.args().iter().map(Expr::ty).collect_vec());
        let (ranges, values): (Vec<_>, Vec<_>) = types.iter().map(|&ty| operand(ty, &mut rng)).unzip();
        let [always, if_defined] =
            [Undefined::Anything, Undefined::Ignored].map(|it| transfer(node, &ranges, it));
        narrowed += usize::from(always != ValueRange::of_type(ty));
        for operands in values.into_iter().multi_cartesian_product() {
            let value = operate(op, ty, &types, &operands).unwrap();
            let case = || format!("{node} on {types:?} {operands:?} in {ranges:?} is the {ty} {value}");
            assert!(always.contains(value), "{}, outside {always:?}", case());
            let is_excused = !is_defined(op, ty, &types, &operands);
            assert!(is_excused || if_defined.contains(value), "{}, outside {if_defined:?}", case());
        }
    }
    assert!(narrowed > 50_000, "only {narrowed} ranges said anything");
}

fn range_of(e: &Expr, undefined: Undefined) -> (i128, i128) {
    Ranges::new(undefined, |_| None).of(e).as_integers()
}

#[test]
fn bounds_that_data_can_break_are_kept_apart() {
    let (float, integer) = (Expr::typed_var("f".into(), Type::F32), Expr::var("i"));
    let call = |intrinsic| Expr::intrinsic(intrinsic, Type::F32, [float.clone()]);
    let whole = (i32::MIN.into(), i32::MAX.into());
    let cases = [
        (float.clamp(0.0, 3.0).cast(Type::I32), (0, 3), whole),
        ((&float % 3.0).cast(Type::I32), (0, 3), whole),
        ((call(Intrinsic::Sin) * 1.4 + 1.5).cast(Type::I32), (0, 2), whole),
        // The lesser of NaN and 9 is 9.
        ((call(Intrinsic::Sin) + 1.0).min(9.0).cast(Type::I32), (0, 9), whole),
        ((integer.max(0) + 1).min(3), (1, 3), (whole.0, 3)),
        (integer.cast(Type::U32).min(7).cast(Type::I32), (0, 7), (0, 7)),
        (Expr::intrinsic(Intrinsic::Abs, Type::U32, [integer.clamp(-9, -4)]).cast(Type::I32), (4, 9), (4, 9)),
    ];
    for (e, if_defined, always) in cases {
        assert_eq!(
            [Undefined::Ignored, Undefined::Anything].map(|it| range_of(&e, it)),
            [if_defined, always],
            "{e}"
        );
    }
}
