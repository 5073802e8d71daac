use super::*;
use crate::ir::{Expr, Intrinsic, Op, Type};
use crate::simplify::rewrite::fuzz;
use crate::simplify::testing::{Point, Undefined};
use crate::simplify::{Simplifier, lift, simplify};

/// The order that every rule of [`SIMPLIFY`] descends, most important first.
#[derive(Debug, Default, PartialEq, PartialOrd)]
struct Weight {
    vector_nodes: i64,
    /// An intrinsic or a reinterpretation counts as two.
    nodes: i64,
    /// Less the size of each constant's parent, so that constants move outward.
    buried_constants: i64,
}

/// As a tree, in which a variable stands for `variable` nodes.
fn weight(e: &Expr, variable: i64) -> Weight {
    let own = match e.op() {
        Op::Var(_) => variable,
        Op::Intrinsic(_) | Op::Reinterpret => 2,
        _ => 1,
    };
    let vector_nodes = i64::from(e.ty().is_vector()) * if e.as_var().is_some() { variable } else { 1 };
    let mut total = Weight { vector_nodes, nodes: own, buried_constants: 0 };
    for below in e.args().iter().map(|arg| weight(arg, variable)) {
        total.vector_nodes += below.vector_nodes;
        total.nodes += below.nodes;
        total.buried_constants += below.buried_constants;
    }
    total.buried_constants -= total.nodes * e.args().iter().filter_map(Expr::as_const).count() as i64;
    total
}

fn descends(before: &Expr, after: &Expr) -> Result<(), String> {
    match [1, 100]
        .map(|variable| (weight(before, variable), weight(after, variable)))
        .iter()
        .find(|(a, b)| a <= b)
    {
        Some(weights) => Err(format!("no lighter: {weights:?}")),
        None => Ok(()),
    }
}

/// Checks what a whole pass made of `before`, where the rules meet each other.
fn agrees(before: &Expr, after: &Expr, point: &Point) -> Result<(), String> {
    match point.evaluate(after) {
        Err(Undefined::Overflow) => Ok(()),
        value if value == point.evaluate(before) => Ok(()),
        value => Err(format!("the whole pass gives {after}, which is {value:?} at {point:?}")),
    }
}

#[test]
fn every_simplifying_rule_fires_is_true_and_descends() {
    let faults = fuzz::faults(&SIMPLIFY, |before, after, point| {
        SIMPLIFY.rewrite(before, point).ok_or("the decision tree misses it")?;
        agrees(before, &simplify(before), point)?;
        descends(before, after)
    });
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_lifting_rule_fires_is_true_and_lets_lifting_end() {
    let faults = fuzz::faults(&LIFT, |before, _, point| {
        let lifted = lift(before, &mut Simplifier::default());
        agrees(before, &lifted, point)?;
        let stopped_early =
            lifted.any(|e| e.ty().is_vector() && LIFT.rewrite(e, &mut Simplifier::default()).is_some());
        if stopped_early { Err(format!("the fuel ran out at {lifted}")) } else { Ok(()) }
    });
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn fuzzing_rejects_each_planted_rule() {
    let planted = RuleSet::parse(include_str!("planted.rules")).unwrap();
    let faults = fuzz::faults(&planted, |_, _, _| Ok(()));
    assert_eq!(faults.len(), planted.rules().len(), "{faults:#?}");
    assert!(faults.iter().all(|fault| fault.contains(", but ")), "{faults:#?}");
}

#[test]
fn fuzzing_rejects_rules_that_are_inexact_idle_or_circular() {
    for (rule, fault) in [
        ("negative-zero: a + 0 => a", "-0.0"),
        ("idle: a + c0 => a if c0 < 0 && c0 > 0", "never fired"),
        ("circular: a + b => b + a", "no lighter"),
    ] {
        let faults = fuzz::faults(&RuleSet::parse(rule).unwrap(), |before, after, _| descends(before, after));
        assert!(faults.concat().contains(fault), "{rule}: {faults:?}");
    }
}

#[test]
fn lifting_finds_the_usual_idioms() {
    let vector = |name: &str, ty: Type| Expr::typed_var(name.into(), ty.with_lanes(8));
    let [a, b, c] = ["a", "b", "c"].map(|name| vector(name, Type::U8).cast(Type::I32));
    let [p, q] = ["p", "q"].map(|name| vector(name, Type::I16).cast(Type::I32));
    let byte = |e: Expr| e.cast(Type::U8);
    let coordinates = Expr::var("x").ramp(1, 8) / 2;
    for (e, expected) in [
        (byte((&a + &b + 1) / 2), "rounding_halving_add(a, b)"),
        (byte((&a + &b) / 2), "halving_add(a, b)"),
        (byte((&a + 8) / 16), "rounding_shift_right(a, x8(4_u8))"),
        (byte((&a + &b).min(255)), "saturating_add(a, b)"),
        (byte((&a - &b).max(0)), "saturating_sub(a, b)"),
        (byte(Expr::intrinsic(Intrinsic::Abs, Type::U32.with_lanes(8), [&a - &b])), "absd(a, b)"),
        (byte(p.clamp(0, 255)), "u8x8_sat(p)"),
        (byte((&a + &b + &c) / 3), "u8x8((widening_add(a, b) + u16x8(c)) / x8(3_u16))"),
        (
            byte((&a * &b + &b * &c + 128) >> 9),
            "u8x8(shift_right(widening_add(widening_mul(a, b), widening_mul(b, c)) + x8(128_u32), x8(9_u32)))",
        ),
        (
            byte((&a + &b * 2 + &c + 2) / 4),
            "u8x8(shift_right(u16x8(a) + widening_mul(b, x8(2_u8)) + u16x8(c) + x8(2_u16), x8(2_u16)))",
        ),
        (&a * &b, "i32x8(widening_mul(a, b))"),
        (&p * &q, "widening_mul(p, q)"),
        (((&p * &q) / 65536).cast(Type::I16), "mul_shift_right(p, q, x8(16_u16))"),
        (
            ((&p * &q + 16384) / 32768).clamp(-32768, 32767).cast(Type::I16),
            "rounding_mul_shift_right(p, q, x8(15_u16))",
        ),
        (Expr::load("f".into(), Type::U8, coordinates), "f[ramp(x, 1, 8) / x8(2)]"),
    ] {
        assert_eq!(lift(&simplify(&e), &mut Simplifier::default()).to_string(), expected, "{e}");
    }
}
