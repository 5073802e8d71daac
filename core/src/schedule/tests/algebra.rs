//! The provers of associativity and of independent iterations.

use super::pipeline;
use crate::ir::Name;
use crate::pipeline::Func;
use crate::schedule::{Combiner, Role, StagePlan, is_order_free};

fn func(initial: &str, update: &str) -> Func {
    let source = format!("input a: i32[x]\n output f(x) = {initial}\n {update} over r in 0..8, s in a.x");
    Func::clone(&pipeline(&source).funcs[&Name::from("f")])
}

#[test]
fn the_table_knows_which_operators_associate_and_commute() {
    let (commutes, associates, neither) = (Some(true), Some(false), None);
    for (initial, value, expected) in [
        ("0", "a(r) + f(x)", commutes),
        ("0", "a(r) + (f(x) - s) + 1", commutes),
        ("1.0", "f(x) * f32(a(r))", commutes),
        ("0", "max(r, max(a(r), f(x)))", commutes),
        ("0", "select(f(x) >= a(r), a(r), f(x))", commutes),
        ("true", "f(x) && a(r) > 0", commutes),
        ("true", "a(r) > 0 || f(x)", commutes),
        ("u8(0)", "saturating_add(f(x), u8(a(r)))", commutes),
        ("(0, 0)", "(f(x).0 + r, min(f(x).1, a(r)))", commutes),
        ("(1, 0)", "(f(x).0 * r - f(x).1 * s, f(x).0 * s + r * f(x).1)", commutes),
        ("(0, 0)", "select(a(r) < f(x).1, (r, a(r)), f(x))", associates),
        ("(0, 0)", "(max(f(x).0, a(r)), select(f(x).0 > a(r), f(x).1, r))", associates),
        ("0", "a(r)", associates),
        ("0", "f(x) - a(r)", neither),
        ("0", "a(r) - f(x) + 1", neither),
        ("0", "f(x) ^ a(r)", neither),
        ("0", "f(x) + f(x)", neither),
        ("0", "f(x) * 2 + a(r)", neither),
        ("0", "min(max(f(x), r), s)", neither),
        ("1", "(f(x) - r) * s", neither),
        ("0", "select(a(r) < f(x), r, f(x))", neither),
        ("i8(0)", "saturating_add(f(x), i8(a(r)))", neither),
        ("0.0", "strict_float(f(x) + f32(a(r)))", neither),
        ("(0, 0)", "(f(x).0 + r, f(x).1 + f(x).0)", neither),
        ("(0, 0)", "(min(f(x).0, a(r)), select(a(r) > f(x).0, r, f(x).1))", neither),
        ("(0, 0)", "(min(f(x).0, a(r)), select(s < f(x).0, r, f(x).1))", neither),
        ("(1, 0)", "(f(x).0 * r - f(x).1 * s, f(x).0 * r + s * f(x).1)", neither),
    ] {
        let func = func(initial, &format!("f(x) = {value}"));
        let combiner = Combiner::of(func.name, &func.stages[1]);
        assert_eq!(combiner.map(|combiner| combiner.is_commutative()), expected, "{value}");
    }
}

#[test]
fn order_is_free_only_where_no_iteration_can_observe_it() {
    for (update, expected) in [
        ("f(a(r) % 4) += s", true),
        ("f(a(r) % 4) = 1", true),
        ("f(a(r) % 4) = s", false),
        ("f(r) += f(r + 1)", false),
        ("f(f(r) % 4) += 1", false),
        ("f(f(r) % 4) = 1", false),
    ] {
        let func = func("0", update);
        assert_eq!(is_order_free(func.name, &func.stages[1], true), expected, "{update}");
    }
}

#[test]
fn a_reduction_variable_is_pure_when_its_iterations_cannot_meet() {
    for (update, expected) in [
        ("f(x) += a(r)", ""),
        ("f(r) += a(s)", "r"),
        ("f(3 - 2 * s) += r", "s"),
        ("f(r + s) += 1", ""),
        ("f(r / 2) += 1", ""),
        ("f(r + a(r) % 2) += 1", ""),
        ("f(r) = f(r - 1)", ""),
        ("f(r) = f(s)", ""),
        ("f(r) = f(r + 7)", ""),
        ("f(r) = f(r + 8)", "r"),
        ("f(s) = f(s + a.x.extent)", "s"),
        ("f(2 * r) = f(2 * s + 1)", "r"),
        ("f(clamp(r, 0, 7)) = s", "r"),
        ("f(clamp(r, 0, 6)) = s", ""),
        ("f(clamp(s, a.x.min, a.x.max)) = r", "s"),
    ] {
        let dims = StagePlan::new(&func("0", update), 1).dims;
        let pure: String =
            dims.iter().filter(|dim| dim.role == Role::PureRVar).map(|dim| dim.var.as_str()).collect();
        assert_eq!(pure, expected, "{update}");
    }
}
