//! Every operation on every type, scalar and vector, against the interpreter's arithmetic.

use super::*;
use crate::codegen::jit;
use crate::ir::{Intrinsic, Intrinsic::*, Kind, Reduction};
use crate::runtime::Arguments;

const LENGTH: usize = 192;

/// The operand number `position`, of the type `ty`, at the lanes from `x` on.
fn operand(position: usize, ty: Type) -> Expr {
    let name = format!("{}.{position}", ty.element());
    Expr::load(name.as_str().into(), ty.element(), dense(Expr::var("x"), ty.lanes))
}

fn call(intrinsic: Intrinsic, ty: Type, args: &[&Expr]) -> Expr {
    Expr::intrinsic(intrinsic, ty, args.iter().copied().cloned())
}

/// Computes `cases` at many values of `x`. `agree` judges each lane, given the expected one first.
fn check_with(
    cases: &[Expr],
    strict: bool,
    fill: impl Fn(Type, u64) -> Buffer,
    agree: impl Fn(f64, f64) -> bool,
) {
    let mut inputs = indexmap::IndexMap::new();
    crate::ir::visit_all(cases, |e| {
        if let Op::Load(name) = e.op() {
            let seed = inputs.len() as u64;
            inputs.entry(name).or_insert_with(|| fill(e.ty().element(), seed));
        }
        true
    });
    let widest = cases.iter().map(|e| usize::from(e.lanes())).max().unwrap();
    let (length, step) = (inputs[0].len() / 2, widest as i64);
    let outputs = cases
        .iter()
        .enumerate()
        .map(|(i, e)| (Name::from(&format!("out{i}")), e.ty().element()))
        .collect_vec();
    let mut body = vec![Stmt::Let { name: "x".into(), value: Expr::var("step") * step }];
    let stores =
        cases.iter().zip(&outputs).map(|(e, out)| store(out.0, dense(Expr::var("x"), e.lanes()), e.clone()));
    body.extend(stores);
    let body = vec![for_loop("step", LoopKind::Serial, Expr::index((length / widest) as i64), body)];
    let module =
        module(&inputs.iter().map(|(name, data)| (*name, data.element())).collect_vec(), &outputs, body);
    let arguments = Arguments { inputs: inputs.values().cloned().collect(), params: ints([0, 0]) };
    let results = runnable_targets().into_iter().map(|target| {
        let mut results = outputs.iter().map(|&(_, ty)| zeros(ty, length)).collect_vec();
        jit(&module, &options(&target, strict)).unwrap().run(&arguments, &mut results).unwrap();
        (target.cpu, results)
    });
    let results = results.collect_vec();
    for ((case, e), x) in cases.iter().enumerate().cartesian_product((0..=length - widest).step_by(widest)) {
        let leaf = |leaf: &Expr, index| match leaf.op() {
            Op::Load(name) => inputs[&name].get(index as usize),
            _ => Scalar::Int(x as i128),
        };
        for (i, expected) in (0..e.lanes().into()).filter_map(|i| Some((i, lane(e, i, &leaf)?))) {
            for (cpu, results) in &results {
                let actual = results[case].get(x + i);
                let same = match (expected, actual) {
                    (Scalar::Float(a), Scalar::Float(b)) => a.is_nan() && b.is_nan() || agree(a, b),
                    _ => expected == actual,
                };
                let operands = || e.args().iter().map(|arg| lane(arg, i, &leaf)).collect_vec();
                assert!(same, "{e} of {:?} on {cpu}: expected {expected}, got {actual}", operands());
            }
        }
    }
}

fn check(cases: &[Expr]) {
    check_with(
        cases,
        true,
        |ty, seed| random_buffer(ty, 2 * LENGTH, seed),
        |a, b| a.to_bits() == b.to_bits(),
    );
}

/// A scalar, an awkward width, and a full register or more.
fn widths(ty: Type) -> [Type; 3] {
    [1, 5, 512 / u16::from(ty.bits.max(8))].map(|lanes| ty.with_lanes(lanes))
}

fn common_cases(ty: Type) -> Vec<Expr> {
    let [a, b] = [0, 1].map(|position| operand(position, ty));
    let mut ops = vec![Op::Min, Op::Max, Op::Eq, Op::Ne, Op::Lt, Op::Le];
    // The overflow of a scalar that was loaded is left to wrap, as the interpreter's does.
    ops.extend([Op::Add, Op::Sub, Op::Mul, Op::Div, Op::Mod]);
    let mut cases = ops.into_iter().map(|op| a.binary(op, &b)).collect_vec();
    cases.extend(Type::SCALARS.map(|to| a.cast(to)));
    cases.extend(Type::SCALARS[1..].iter().map(|to| call(SaturatingCast, to.with_lanes(ty.lanes), &[&a])));
    cases.push(operand(0, Type::BOOL.with_lanes(ty.lanes)).select(a.clone(), b.clone()));
    cases.push(operand(0, Type::BOOL).select(a.clone(), b.likely()));
    cases.push(call(Mux, ty, &[&operand(0, Type::I8.with_lanes(ty.lanes)), &a, &b, &operand(2, ty)]));
    cases
}

fn integer_cases(ty: Type) -> Vec<Expr> {
    let ([a, b], unsigned) = ([0, 1].map(|position| operand(position, ty)), ty.with_kind(Kind::UInt));
    let same_type = [
        [BitAnd, BitOr, BitXor, DivRoundToZero, ModRoundToZero].as_slice(),
        &[SaturatingAdd, SaturatingSub, HalvingAdd, HalvingSub, RoundingHalvingAdd],
    ];
    let mut cases = same_type.concat().into_iter().map(|it| call(it, ty, &[&a, &b])).collect_vec();
    cases.extend([BitNot, Popcount, CountLeadingZeros, CountTrailingZeros].map(|it| call(it, ty, &[&a])));
    cases.extend([call(Abs, unsigned, &[&a]), call(Absd, unsigned, &[&a, &b])]);
    for shift in [ShiftLeft, ShiftRight, RoundingShiftLeft, RoundingShiftRight] {
        let signed = ty.with_kind(Kind::Int);
        let amounts =
            [operand(1, signed), operand(1, unsigned), Expr::int(signed, -3), Expr::int(unsigned, 5)];
        cases.extend(amounts.map(|amount| call(shift, ty, &[&a, &amount])));
    }
    for divisor in
        [0, 1, 3, 7, 8, 100, -1, -4, -7, ty.min_value(), ty.max_value()].map(|it| Expr::int(ty, it))
    {
        cases.extend([&a / &divisor, &a % &divisor, call(DivRoundToZero, ty, &[&a, &divisor])]);
    }
    for shift in [ty.bits - 1, ty.bits, ty.bits + 3].map(|bits| Expr::int(unsigned, bits.into())) {
        cases.extend([MulShiftRight, RoundingMulShiftRight].map(|it| call(it, ty, &[&a, &b, &shift])));
    }
    if ty.bits < 64 {
        let wide = ty.widen();
        cases.extend([WideningAdd, WideningMul].map(|it| call(it, wide, &[&a, &b])));
        cases.push(call(WideningSub, wide.with_kind(Kind::Int), &[&a, &b]));
        cases.extend(
            [WidenRightAdd, WidenRightSub, WidenRightMul].map(|it| call(it, wide, &[&operand(0, wide), &b])),
        );
        cases.push(call(Lerp, ty, &[&a, &b, &operand(2, unsigned)]));
    }
    cases
}

fn float_cases(ty: Type) -> Vec<Expr> {
    let [a, b] = [0, 1].map(|position| operand(position, ty));
    let unary = [
        [Abs, Sqrt, Floor, Ceil, Round, Trunc, FastInverse, FastInverseSqrt, Exp, Log].as_slice(),
        &[Sin, Cos, Tan, Asin, Acos, Atan, Sinh, Cosh, Tanh, Asinh, Acosh, Atanh],
    ];
    let mut cases = unary.concat().into_iter().map(|it| call(it, ty, &[&a])).collect_vec();
    let binary = [Absd, Pow, Atan2, StrictAdd, StrictSub, StrictMul, StrictDiv, StrictMin, StrictMax];
    cases.extend(binary.map(|it| call(it, ty, &[&a, &b])));
    let flags = Type::BOOL.with_lanes(ty.lanes);
    cases.extend([IsNan, IsInf, IsFinite].map(|it| call(it, flags, &[&a])));
    cases.extend([StrictEq, StrictLt, StrictLe].map(|it| call(it, flags, &[&a, &b])));
    cases.extend([a.max(0.0), &a * &b + &a, &a / 3.0, a.reinterpret(ty.with_kind(Kind::Int))]);
    cases
}

#[test]
fn lanewise_operations_match_the_interpreter() {
    for ty in Type::SCALARS.into_iter().flat_map(widths) {
        let [a, b] = [0, 1].map(|position| operand(position, ty));
        let mut cases = common_cases(ty);
        cases.extend(match ty.kind {
            _ if ty.is_bool() => vec![a.and(&b), a.or(&b), !a],
            Kind::Float => float_cases(ty),
            _ => integer_cases(ty),
        });
        check(&cases);
    }
}

#[test]
fn lanes_move_and_reduce() {
    for ty in [Type::BOOL, Type::U8, Type::I16, Type::U32, Type::F32] {
        let [a, b, c] = [0, 1, 2].map(|position| operand(position, ty.with_lanes(12)));
        let scalars = [0, 1, 2].map(|position| operand(position, ty));
        let mut cases = vec![a.slice(11, -2, 5), a.slice(7, 1, 1), scalars[0].broadcast(7)];
        for op in [Op::Interleave, Op::Concat] {
            cases.extend([Expr::join(op, &[a.clone(), b.clone(), c.clone()]), Expr::join(op, &scalars)]);
        }
        for reduction in Reduction::ALL {
            let applies = match reduction {
                Reduction::And | Reduction::Or => ty.is_bool(),
                Reduction::SaturatingAdd => ty.is_integer() && !ty.is_bool(),
                _ => !ty.is_bool(),
            };
            cases.extend(
                [1, 2, 3, 4, 12].into_iter().filter(|_| applies).map(|lanes| a.reduce(reduction, lanes)),
            );
        }
        if ty.is_integer() && !ty.is_bool() {
            cases.push(scalars[0].ramp(&scalars[1], 9));
        }
        check(&cases);
    }
}

#[test]
fn dot_products_are_exact() {
    let narrow = [Type::U8, Type::I8, Type::I16, Type::U16];
    for (lanes, run) in [(16, 2), (16, 4), (1, 32), (3, 8), (5, 6)] {
        let mut cases = Vec::new();
        for (left, right) in narrow.into_iter().cartesian_product(narrow) {
            let [a, b] =
                [(0, left), (1, right)].map(|(position, ty)| operand(position, ty.with_lanes(lanes * run)));
            let start = operand(2, Type::I32.with_lanes(lanes));
            let mut products = vec![a.cast(Type::I32) * b.cast(Type::I32), a.cast(Type::I32)];
            if left.bits == right.bits {
                let wide = a.ty().widen().with_kind(left.kind.min(right.kind));
                products.push(call(WideningMul, wide, &[&a, &b]).cast(Type::I32));
            }
            let other = operand(3, Type::I16.with_lanes(lanes * run)).cast(Type::I32) * -77;
            cases.extend(products.iter().flat_map(|it| [it + &other, it + it + &other]));
            cases.extend(products.iter().map(|products| &start + products.reduce(Reduction::Add, lanes)));
        }
        check(&cases.into_iter().unique().collect_vec());
    }
}

#[test]
fn comparisons_of_ramps_are_exact() {
    let base = operand(0, Type::I8).cast(Type::I32);
    let (ramp, limit) = (dense(base, 64), operand(1, Type::I32));
    check(&[ramp.lt(&limit), ramp.le(&limit), ramp.gt(&limit), ramp.ge(&limit)]);
}

/// Every kind of float: special values, then arbitrary bits, then moderate numbers.
fn floats(ty: Type, seed: u64) -> Buffer {
    let (mut buffer, mut rng) = (random_buffer(ty, 8192, seed), ChaCha8Rng::seed_from_u64(seed));
    for offset in 512..buffer.len() {
        let bits = Scalar::from_bits(rng.random(), ty);
        buffer.set(offset, if offset < 2048 { bits } else { Scalar::Float(rng.random_range(-9.0..9.0)) });
    }
    buffer
}

fn within_ulps(ulps: f64) -> impl Fn(f64, f64) -> bool {
    move |a, b| {
        a == b
            || (a - b).abs()
                <= (ulps * f64::from(f32::EPSILON) * a.abs().min(b.abs())).max(f32::MIN_POSITIVE.into())
    }
}

#[test]
fn polynomials_are_accurate() {
    for ty in widths(Type::F32) {
        let [a, b] = [0, 1].map(|position| operand(position, ty));
        check_with(
            &[Exp, Log, Sin, Cos, Tanh].map(|it| call(it, ty, &[&a])),
            false,
            floats,
            within_ulps(2.0),
        );
        let exponents = [2.0, 3.0, -1.0, 0.0, 0.45].map(|it| Expr::constant(ty, Scalar::Float(it)));
        let base = call(Round, ty, &[&a]).clamp(-20.0, 20.0);
        check_with(&exponents.map(|y| call(Pow, ty, &[&base, &y])), false, floats, within_ulps(12.0));
        let moderate = |ty, seed| random_buffer(ty, 2 * LENGTH, seed);
        check_with(&[call(Pow, ty, &[&base, &b.clamp(-99.0, 99.0)])], false, moderate, within_ulps(150.0));
    }
}

#[test]
fn every_word_divides_exactly() {
    let a = operand(0, Type::I16.with_lanes(32));
    let every_value =
        |_, _| Buffer::from_slice(&[1 << 17], &(0..1 << 17).map(|i| i as i16).collect_vec()).unwrap();
    check_with(&[7, -8, 1025, 32_767].map(|divisor| &a / divisor), true, every_value, |a, b| a == b);
}
