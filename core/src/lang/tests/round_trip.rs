//! Printed pipelines parse back to equal ones.

use std::sync::Arc;

use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::pipeline;
use super::suite::sources;
use crate::ir::{Expr, Intrinsic, Name, Op, Scalar, Type};
use crate::lang::print;
use crate::pipeline::typed::{self, Number};
use crate::pipeline::{Func, Output, Param, Parts, Pipeline};

#[track_caller]
fn check(original: &Pipeline) {
    let text = print(original);
    assert!(pipeline(&text) == *original, "{text}");
}

/// `f(x) = values`, with one parameter of each type, named after it.
fn pipeline_of(values: Vec<Expr>) -> Pipeline {
    let name = Name::from("f");
    let params =
        Type::SCALARS.map(|ty| Param { name: Name::from(&ty.to_string()), ty, default: None }).into();
    let funcs = [(name, Arc::new(Func::pure(name, vec!["x".into()], values)))].into();
    let outputs = vec![Output { func: name, extents: None, estimate: None }];
    Pipeline::new(Parts { params, funcs, outputs, ..Parts::default() }).unwrap()
}

#[test]
fn the_suite() {
    sources().iter().for_each(|(_, source)| check(&pipeline(source)));
}

#[test]
fn odd_names_and_every_declaration() {
    check(&pipeline(
        r#"input `in`: u8[`0`, `r$x` = 3] estimate [-2..5, 3]
           input input: f64[]
           param x: f32 = 0.1
           param t0: u64 = 18446744073709551615
           param ``: bool = true
           table `u8`: f32[-2..1, 1] = [reinterpret(f32, 0x7fa00001), -0.0, 7.038531e-26]
           table flags: bool[2] = [true, false]
           table none: i64[0] = []
           scale = x
           `sum$2`(x, `a\`\n\\ é`) = (scale * x, undef(u8), likely(`u8`(x, 0)))
           `sum$2`(`r$x`, 0) = (1, `in`(0, 0), 2) over `r$x` in span(i32(t0), output.0.extent) where ``
           `min`() = min(input(), `in`.`0`.stride)
           output output(x) like [i32(3)] estimate [1..4] = `sum$2`(x, 0).2 + f32(`min`())
           output `min` like []
           require t0 > 1, "a \"quoted\"\n\u{7}message""#,
    ));
}

#[test]
fn deep_and_shared_expressions_stay_small() {
    let doubled = (0..500).fold(Expr::var("x"), |e, _| &e * &e);
    let nested = (0..5000).fold(Expr::var("x"), |e, step| Expr::index(step) - e);
    let original = pipeline_of(vec![doubled, nested]);
    assert!(print(&original).len() < 100_000);
    check(&original);
}

fn random_constant(rng: &mut ChaCha8Rng, ty: Type) -> Expr {
    match rng.random() {
        true => Expr::new(Op::Const(rng.random::<u64>() >> (64 - ty.bits)), ty, []),
        false => Expr::constant(ty, Scalar::Int(rng.random_range(-2..5))),
    }
}

#[test]
fn random_expressions_of_every_operation() {
    use Op::*;
    let plain = [Cast, Reinterpret, Add, Sub, Mul, Div, Mod, Min, Max, Eq, Ne, Lt, Le, And, Or, Not, Select];
    let ops = plain.into_iter().chain(self::Intrinsic::ALL.iter().copied().map(Intrinsic)).collect_vec();
    let mut unseen = ops.clone();
    for seed in 0..40 {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut pool = Type::SCALARS.map(|ty| Expr::param(Name::from(&ty.to_string()), ty)).to_vec();
        for _ in 0..1500 {
            let (op, ty) = (*ops.choose(&mut rng).unwrap(), *Type::SCALARS.choose(&mut rng).unwrap());
            let count = rng.random_range(0..4);
            let operand = |_| match rng.random_range(0..3) {
                0 => random_constant(&mut rng, ty),
                _ => pool.choose(&mut rng).unwrap().clone(),
            };
            if let Ok(Number::Typed(e)) =
                typed::apply(op, ty, &(0..count).map(operand).map_into().collect_vec())
            {
                unseen.retain(|&other| other != op);
                pool.push(e);
            }
        }
        pool.chunks(64).for_each(|values| check(&pipeline_of(values.to_vec())));
    }
    assert_eq!(unseen, []);
}
