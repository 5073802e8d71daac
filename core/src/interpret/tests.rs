use std::sync::Arc;

use super::*;
use crate::ir::Scalar::{Float, Int};
use crate::ir::{Expr, Field, Intrinsic, Op, Range};
use crate::pipeline::{Definition, Func, Input, Output, Parts, RVar, Requirement};

#[test]
fn integer_operations_have_halides_values() {
    use Intrinsic::*;
    let named = Op::Intrinsic;
    let huge = i128::from(u64::MAX);
    let cases: &[(Op, Type, &[i128], i128)] = &[
        (Op::Div, Type::I32, &[-7, 2], -4),
        (Op::Div, Type::I32, &[-7, -2], 4),
        (Op::Div, Type::I32, &[7, -2], -3),
        (Op::Div, Type::I8, &[-128, -1], -128),
        (Op::Mod, Type::I32, &[-7, -2], 1),
        (Op::Mod, Type::U8, &[7, 0], 0),
        (Op::Add, Type::BOOL, &[1, 1], 0),
        (Op::Mul, Type::U64, &[huge, huge], 1),
        (named(DivRoundToZero), Type::I32, &[-7, 2], -3),
        (named(ShiftLeft), Type::I8, &[-64, -3], -8),
        (named(ShiftRight), Type::U8, &[200, -1], 144),
        (named(CountLeadingZeros), Type::I16, &[1], 15),
        (named(CountTrailingZeros), Type::U8, &[0], 8),
        (named(Popcount), Type::I8, &[-1], 8),
        (named(Mux), Type::I32, &[-1, 5, 6, 7], 7),
        (named(SaturatingSub), Type::I8, &[-100, 100], -128),
        (named(HalvingSub), Type::U8, &[0, 3], 254),
        (named(RoundingShiftRight), Type::I16, &[-6, 2], -1),
        (named(RoundingShiftRight), Type::U8, &[255, 1], 128),
        (named(RoundingMulShiftRight), Type::I16, &[-32768, -32768, 15], 32767),
        (named(MulShiftRight), Type::U64, &[huge, huge, 64], huge - 1),
        (named(MulShiftRight), Type::U64, &[huge, huge, 0], huge),
        (named(Lerp), Type::U8, &[10, 20, 128], 15),
        (named(Lerp), Type::U8, &[200, 100, 255], 100),
    ];
    for &(op, ty, operands, expected) in cases {
        let values = operands.iter().copied().map(Int).collect_vec();
        assert_eq!(operate(op, ty, &[ty; 4], &values), Some(Int(expected)), "{op:?} {ty} {operands:?}");
    }
}

#[test]
fn floats_round_after_each_operation() {
    let single = |op, operands: &[Scalar]| operate(op, Type::F32, &[Type::F32; 2], operands);
    assert_eq!(single(Op::Add, &[Float(16_777_216.0), Float(1.0)]), Some(Float(16_777_216.0)));
    assert_eq!(single(Op::Mod, &[Float(-1.0), Float(3.0)]), Some(Float(2.0)));
    assert_eq!(single(Op::Min, &[Float(f64::NAN), Float(3.0)]), Some(Float(3.0)));
    assert_eq!(single(Op::Intrinsic(Intrinsic::Round), &[Float(2.5)]), Some(Float(2.0)));
    let just_over_a_tie = (1 << 60) + (1 << 36) + 1;
    let rounded_up = Float(((1_u64 << 60) + (1 << 37)) as f64);
    assert_eq!(operate(Op::Cast, Type::F32, &[Type::I64], &[Int(just_over_a_tie)]), Some(rounded_up));
    let saturate = Op::Intrinsic(Intrinsic::SaturatingCast);
    assert_eq!(operate(saturate, Type::U8, &[Type::F32], &[Float(f64::INFINITY)]), Some(Int(255)));
}

fn call<const N: usize>(name: &str, at: [Expr; N]) -> Expr {
    Expr::call(name.into(), 0, Type::I32, at)
}

fn func(name: &str, args: &[&str], values: Vec<Expr>, updates: Vec<Definition>) -> Func {
    let mut func = Func::pure(name.into(), args.iter().map(|&arg| arg.into()).collect(), values);
    func.stages.extend(updates);
    func
}

/// An update over `r` in `min .. min + extent`.
fn update(site: Vec<Expr>, values: Vec<Expr>, min: i64, extent: i64) -> Definition {
    let domain = vec![RVar { name: "r".into(), min: Expr::index(min), extent: Expr::index(extent) }];
    Definition { site, values, domain, predicate: None }
}

/// The last Func is the output, and `data` is a one-dimensional input.
fn parts(funcs: Vec<Func>) -> Parts {
    Parts {
        inputs: vec![Input {
            is_constant: false,
            name: "data".into(),
            element: Type::I32,
            dims: vec!["x".into()],
            estimate: None,
        }],
        outputs: vec![Output { func: funcs[funcs.len() - 1].name, extents: None, estimate: None }],
        funcs: funcs.into_iter().map(|func| (func.name, Arc::new(func))).collect(),
        ..Parts::default()
    }
}

/// The output's buffers, which start full of -1.
fn run(parts: Parts, data: &[i32], shape: &[Range]) -> Result<Vec<Vec<i32>>, RunError> {
    let pipeline = Pipeline::new(parts).unwrap();
    let inputs = vec![Buffer::from_slice(&[data.len() as i32], data).unwrap()];
    let mut blank = Buffer::new(Type::I32, shape).unwrap();
    blank.bytes_mut().fill(0xff);
    let mut outputs = vec![blank; output_slots(&pipeline).len()];
    interpret(&pipeline, &Arguments { inputs, params: Vec::new() }, &mut outputs)?;
    Ok(outputs.iter().map(|buffer| buffer.as_slice().unwrap().to_vec()).collect())
}

#[test]
fn a_long_chain_of_stencils_is_not_exponential() {
    let x = Expr::var("x");
    let mut funcs = vec![func("f0", &["x"], vec![x.clone()], vec![])];
    for n in 1..=300 {
        let before = |offset: i64| call(&format!("f{}", n - 1), [&x + offset]);
        funcs.push(func(&format!("f{n}"), &["x"], vec![(before(-1) + before(1)) / 2], vec![]));
    }
    assert_eq!(run(parts(funcs), &[], &[Range { min: -1, extent: 3 }]).unwrap(), [[-1, 0, 1]]);
}

#[test]
fn a_histogram_scatters_where_its_predicate_holds() {
    let r = Expr::var("r");
    let bin = call("data", [r.clone()]);
    let mut count = update(vec![bin.clone()], vec![call("bins", [bin.clone()]) + 1], 0, 100);
    count.predicate = Some(bin.differs(1).and(r.lt(6)));
    let bins = func("bins", &["x"], vec![Expr::index(0)], vec![count]);
    assert_eq!(run(parts(vec![bins]), &[2, 0, 2, 1, 2, 9], &[Range::from_zero(4)]).unwrap(), [[1, 0, 3, 0]]);
}

#[test]
fn scans_may_be_pure_in_different_dimensions() {
    let [x, y, r] = ["x", "y", "r"].map(Expr::var);
    let scan =
        |here: [Expr; 2], before| update(here.to_vec(), vec![call("sat", here) + call("sat", before)], 1, 2);
    let scans = vec![scan([r.clone(), y.clone()], [&r - 1, y]), scan([x.clone(), r.clone()], [x, &r - 1])];
    let sat = func("sat", &["x", "y"], vec![Expr::index(1)], scans);
    let corner = [Range { min: 1, extent: 3 }, Range { min: 1, extent: 2 }];
    assert_eq!(run(parts(vec![sat]), &[], &corner).unwrap(), [[4, 6, 2, 6, 9, 3]]);
}

#[test]
fn a_tuple_is_read_before_it_is_stored() {
    let old = |element| Expr::call("fib".into(), element, Type::I32, []);
    let fib = |steps| {
        let step = update(vec![], vec![old(1), old(0) + old(1)], 0, steps);
        parts(vec![func("fib", &[], vec![Expr::index(0), Expr::index(1)], vec![step])])
    };
    assert_eq!(run(fib(10), &[], &[]).unwrap(), [[55], [89]]);
    assert_eq!(run(fib(-3), &[], &[]).unwrap(), [[0], [1]]);
}

#[test]
fn undef_leaves_the_output_alone() {
    let (x, undef) = (Expr::var("x"), Expr::intrinsic(Intrinsic::Undef, Type::I32, []));
    let odd = func("odd", &["x"], vec![(&x % 2).equals(1).select(x.clone(), undef) * 10], vec![]);
    assert_eq!(run(parts(vec![odd]), &[], &[Range::from_zero(4)]).unwrap(), [[-1, 10, -1, 30]]);
}

#[test]
fn bad_arguments_are_refused_by_name() {
    let mut shifted = parts(vec![func("next", &["x"], vec![call("data", [Expr::var("x") + 1])], vec![])]);
    assert_eq!(run(shifted.clone(), &[], &[Range::from_zero(0)]).unwrap(), [[0; 0]]);
    let RunError(message) = run(shifted.clone(), &[1, 2], &[Range::from_zero(2)]).unwrap_err();
    assert!(message.starts_with("`next` reads `data` at (2), but `data` only covers (0..=1)"), "{message}");
    assert!(run(shifted.clone(), &[1, 2], &[]).unwrap_err().0.contains("`next` is 1-dimensional"));

    let condition = Expr::field("data".into(), Field::Extent, 0).equals(3);
    shifted.requirements.push(Requirement { condition, message: "three, please".into() });
    assert_eq!(run(shifted.clone(), &[1, 2], &[Range::from_zero(1)]).unwrap_err().0, "three, please");
    assert_eq!(run(shifted, &[1, 2, 3], &[Range::from_zero(2)]).unwrap(), [[2, 3]]);
}

#[test]
fn a_time_limit_leaves_the_rest_of_the_output_alone() {
    let pipeline = Pipeline::new(parts(vec![func("one", &["x"], vec![Expr::index(1)], vec![])])).unwrap();
    let arguments = Arguments { inputs: vec![Buffer::from_slice(&[1], &[0]).unwrap()], params: Vec::new() };
    let filled = |within| {
        let mut outputs = [Buffer::new(Type::I32, &[Range::from_zero(5000)]).unwrap()];
        assert!(interpret_some(&pipeline, &arguments, &mut outputs, within).unwrap());
        let values: &[i32] = outputs[0].as_slice().unwrap();
        assert_eq!((values[0], values[4999]), (1, 1));
        values.iter().sum::<i32>()
    };
    assert!(filled(Duration::ZERO) < 2500);
    assert_eq!(filled(Duration::MAX), 5000);
}
