use super::*;
use crate::ir::{Op, Reduction, Type};

/// Proves only `x < 10`, and knows that every range is 0 to 100.
struct Facts;

impl Context for Facts {
    fn can_prove(&mut self, condition: &Expr) -> bool {
        *condition == Expr::var("x").lt(10)
    }

    fn range(&mut self, _: &Expr) -> (i128, i128) {
        (0, 100)
    }
}

fn rewritten(rule: &str, e: &Expr) -> Option<String> {
    let rules = RuleSet::new([Rule::parse("test", rule).unwrap()]);
    rules.rewrite(e, &mut Facts).map(|(_, result)| result.to_string())
}

fn var(name: &str, ty: Type) -> Expr {
    Expr::typed_var(name.into(), ty)
}

#[test]
fn patterns_match_and_results_are_built() {
    let (x, y, byte) = (Expr::var("x"), Expr::var("y"), var("b", Type::U8));
    let (vector, float) = (var("v", Type::I16.with_lanes(4)), var("f", Type::F32));
    for (rule, e, expected) in [
        ("a - a => 0", &x - &x, Some("0")),
        ("a - a => 0", &x - &y, None),
        ("a + c0 => c0", Expr::index(3) + &x, Some("3")),
        ("a - c0 => c0", Expr::index(3) - &x, None),
        ("a * c0 + c0 => (a + 1) * c0", &vector * 3 + 3, Some("(v + x4(1_i16)) * x4(3_i16)")),
        ("a * c0 + c0 => (a + 1) * c0", &vector * 3 + 4, None),
        ("a + i0 => a", &x + 1, Some("x")),
        ("a + i0 => a", &byte + 1, None),
        ("a + u0 => a", &byte + 1, Some("b")),
        ("a / f0 => a * fold(1 / f0)", &float / 4.0, Some("f * 0.25")),
        ("a + 0 => a", &float + -0.0, None),
        ("a + c0 => a - fold(c0 * 2)", &byte + 200, Some("b - 144_u8")),
        ("a + c0 => a - fold(c0 * 2)", &x + (1 << 30), None),
        ("a > b => b < a + 1", x.lt(&y), Some("x < y + 1")),
        ("widen(a) => 0", byte.cast(Type::U32), None),
        ("T(a) + b => T(a + A(b))", byte.cast(Type::I32) + &x, Some("i32(b + u8(x))")),
        ("slice(v, i, -1, n) => slice(v, 0, 1, n)", vector.slice(3, -1, 2), Some("slice(v, 0, 1, 2)")),
        ("h_add(v, n) => h_max(v, n)", vector.reduce(Reduction::Add, 2), Some("h_max(v, 2)")),
        ("broadcast(a, n) => ramp(a, 0, n)", Expr::index(7).broadcast(4), Some("ramp(7, 0, 4)")),
        ("a + b => a < b", &x + &y, None),
        ("min(a, b) => a", x.likely().min(&y), Some("likely(x)")),
        ("min(a, a) => a", x.likely().min(&x), None),
    ] {
        assert_eq!(rewritten(rule, &e).as_deref(), expected, "{rule} on {e}");
    }
}

#[test]
fn each_guard_says_yes_and_no() {
    let (index, byte) = (Expr::var("x") - 10, var("b", Type::U8.with_lanes(4)) - 255);
    let (zero, float) = (var("b", Type::U8) - 0, var("f", Type::F32) - 1.0);
    for (guard, yes, no) in [
        ("can_prove(a < c0)", &index, &byte),
        ("overflows(c0 + 1)", &byte, &index),
        ("is_const(a) || is_const(c0) && is_int(a)", &index, &byte),
        ("is_int(a, 32)", &index, &float),
        ("is_uint(a)", &byte, &index),
        ("is_float(a)", &float, &index),
        ("is_scalar(a)", &index, &byte),
        ("lanes_of(c0) == 4", &byte, &index),
        ("is_max_value(c0)", &byte, &zero),
        ("is_min_value(c0)", &zero, &byte),
        ("fits(c0, i8)", &index, &byte),
        ("upper(a) < c0", &byte, &index),
        ("non_negative(a)", &index, &float),
        ("is_power_of_two(c0 + 1)", &byte, &index),
    ] {
        let rule = format!("a - c0 => a if {guard}");
        assert!(rewritten(&rule, yes).is_some() && rewritten(&rule, no).is_none(), "{guard}");
    }
}

#[test]
fn malformed_rules_are_refused_with_a_reason() {
    let nested = format!("a + b => a if {}a{}", "fits(".repeat(30), ", a)".repeat(30));
    for (rule, reason) in [
        ("a + 1 => b", "`b` does not occur in the pattern"),
        ("a + 1 => a if c0 > 0", "`c0` does not occur in the pattern"),
        ("a + 1 => T(a)", "`T` does not occur in the pattern"),
        ("a => a + 0", "must start with an operation"),
        ("a + 1", "expected `=>` before the end"),
        ("a + 1 => a a", "expected the end of the rule"),
        ("a + => a", "expected an operand, found `=>`"),
        ("a § 1 => a", "unexpected `§`"),
        ("width + 1 => 1", "unknown name `width`"),
        ("mni(a, b) => a", "unknown function `mni`"),
        ("min(a) => a", "`min` does not take 1 operands"),
        ("a + b => a if fits(a)", "another number of operands"),
        ("a + fold(c0) => a", "cannot stand in a pattern"),
        ("a + n => a", "stand for counts"),
        ("broadcast(a, b) => a", "a count is a whole number"),
        ("a + b => u8", "a type is not a value"),
        ("a + b => a if abs(a) > 0", "put the rest in `can_prove`"),
        ("a + a + a + a + a + a + a + a + a + a => a", "at most 8 commutative"),
        ("mux(a, b, c, d, e, f, g, h, o, p, q, r, s) => a", "at most 12 wildcards"),
        (&"(".repeat(100_000), "at most 256 tokens"),
        (&nested, "too large"),
    ] {
        let error = Rule::parse("mine", rule).unwrap_err().to_string();
        assert!(error.starts_with("rule `mine`: ") && error.contains(reason), "{error}");
    }
}

#[test]
fn tables_have_comments_families_and_long_entries() {
    let rules =
        RuleSet::parse("\u{feff}# Note: a comment.\r\nunit: a {+, *} {0, 1}\r\n\t=> a # more\r\n").unwrap();
    let texts: Vec<String> = rules.rules().iter().map(Rule::to_string).collect();
    assert_eq!(texts, ["unit: a + 0 => a", "unit: a * 1 => a"]);
    for malformed in ["a + 0 => a", "unit: a {+, *} {0} => a", "unit: a {+ 0 => a"] {
        assert!(RuleSet::parse(malformed).is_err(), "{malformed}");
    }
}

#[test]
fn the_first_rule_that_applies_wins_and_few_are_tried() {
    let table = "guarded: a - c0 => a if c0 > 5\n general: a - b => b\n late: a - c0 => 0\n other: a / b => a\n nested: a / b - x => a";
    let rules = RuleSet::parse(table).unwrap();
    let x = Expr::var("x");
    let name = |e: Expr| rules.rewrite(&e, &mut Facts).map(|(name, _)| name);
    assert_eq!([name(&x - 9), name(&x - 1), name(&x + 1)], [Some("guarded"), Some("general"), None]);
    assert_eq!(rules.tree.candidates(&(&x - &x)), [(1, 0)]);
    assert!(rules.tree.candidates(&x.binary(Op::Mod, 2)).is_empty());
}
