//! Wrappers, clones and `rfactor` give the graphs that Halide's do, and keep every value.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{SAMPLE, apply, loops, pipeline, plan, stage};
use crate::interpret::interpret;
use crate::ir::{Buffer, Name, Range, Scalar};
use crate::pipeline::Pipeline;
use crate::runtime::Arguments;
use crate::schedule::{Plan, random};

fn callees(plan: &Plan, func: &str) -> Vec<&'static str> {
    plan.pipeline.funcs[&Name::from(func)].callees().iter().map(Name::as_str).collect()
}

#[test]
fn a_named_wrapper_wins_over_the_global_one() {
    let plan = plan(&pipeline(SAMPLE), "f.in().in(); f.in(g).in(g as again); f.clone_in(h); a.in(f)");
    for (func, expected) in [
        ("g", &["again"][..]),
        ("again", &["f_in_g"]),
        ("f_in_g", &["f"]),
        ("total", &["f_in_in", "g"]),
        ("f_in_in", &["f_in"]),
        ("f_in", &["f"]),
        ("f", &["a_in_f"]),
        ("h", &["f_clone_in_h"]),
        ("f_clone_in_h", &["a"]),
    ] {
        assert_eq!(callees(&plan, func), expected, "{func}");
    }
    assert_eq!(loops(stage(&plan, "a_in_f", 0)), ["x", "y"]);
    assert!(plan.funcs.keys().eq(plan.pipeline.funcs.keys()));
}

#[test]
fn a_clone_updates_itself_and_replaces_a_func_that_nothing_else_needs() {
    let plan = plan(&pipeline(SAMPLE), "scan.clone_in(out as copy)");
    assert_eq!(callees(&plan, "copy"), ["h"]);
    assert!(!plan.funcs.contains_key(&Name::from("scan")));
}

/// The expected names are those that Halide 21 gives.
#[test]
fn rfactor_leaves_the_loops_where_halide_does() {
    let pipeline = pipeline(
        "input a: i32[x, y]\n output f(x, y) = 0\n f(x, a(r, s) % 4) += t over r in 0..10, s in 0..7, t in 0..3",
    );
    let plan = plan(&pipeline, "f.update(0).split(x, xo, xi, 4).split(r, ro, ri, 4).rfactor(t, u, ri, v)");
    assert_eq!(loops(stage(&plan, "f_intm", 0)), ["x", "y", "v", "u"]);
    assert_eq!(loops(stage(&plan, "f_intm", 1)), ["v", "ro", "s", "u", "xi", "xo"]);
    assert_eq!(loops(stage(&plan, "f", 1)), ["ri", "t", "xi", "xo", "y"]);
}

const REDUCTIONS: [(&str, &str); 9] = [
    ("x", "f(x) += a(r, s) * x"),
    ("x", "f(a(r, s) % 4) += r"),
    ("x", "f(2) = max(f(2), a(r, s) - r)"),
    ("u8(x)", "f(x) = saturating_add(f(x), u8(a(r, s)))"),
    ("x > 1", "f(x) = f(x) && a(r, s) + r > 0"),
    (
        "(x, 1)",
        "f(x) = (f(x).0 * (a(r, s) % 2) - f(x).1 * (1 - a(r, s) % 2), f(x).0 * (1 - a(r, s) % 2) + f(x).1 * (a(r, s) % 2))",
    ),
    ("(-1, u8(255))", "f(x) = select(u8(a(r, s) + 253) < f(x).1, (r + 16 * s, u8(a(r, s) + 253)), f(x))"),
    ("(-1, u8(0))", "f(x) = select(u8(a(r, s) / 2) >= f(x).1, (r + 16 * s, u8(a(r, s) / 2)), f(x))"),
    ("x", "f(x) = a(r, s) + 10 * r"),
];

/// The bytes of the outputs on an input of `extents` with many equal values.
fn run(pipeline: &Pipeline, extents: [i32; 2]) -> Vec<Vec<u8>> {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let values: Vec<i32> = (0..extents[0] * extents[1]).map(|_| rng.random_range(0..3)).collect();
    let arguments = Arguments {
        inputs: vec![Buffer::from_slice(&extents, &values).unwrap()],
        params: vec![Scalar::Int(3)],
    };
    let types = pipeline.funcs[&Name::from("f")].types();
    let mut outputs: Vec<Buffer> =
        types.iter().map(|&ty| Buffer::new(ty, &[Range::from_zero(4)]).unwrap()).collect();
    interpret(pipeline, &arguments, &mut outputs).unwrap();
    outputs.iter().map(|output| output.bytes().to_vec()).collect()
}

#[test]
fn factored_reductions_give_the_same_values() {
    let by_hand = [
        "rfactor(s, u)",
        "rfactor(r, u, s, v)",
        "split(s, so, si, 4).rfactor(so, u)",
        "split(s, so, si, n).split(si, sm, si, 2).rfactor(so, u, sm, v)",
        "split(s, s, si, 2).rfactor(s, u).update(0).rfactor(si, v)",
    ];
    let mut factored = 0;
    for (initial, update) in REDUCTIONS {
        for predicate in ["", "where a(r, s) != 1"] {
            let source = format!(
                "input a: i32[x, y]\n param n: i32\n output f(x) = {initial}\n {update} over r in a.x, s in 1..a.y.extent {predicate}"
            );
            let pipeline = pipeline(&source);
            let plans =
                by_hand.iter().filter_map(|text| apply(&pipeline, &format!("f.update(0).{text}")).ok());
            let drawn = (0..12).map(|seed| {
                random(&pipeline, &Default::default(), &mut ChaCha8Rng::seed_from_u64(seed))
                    .apply(&pipeline)
                    .unwrap()
            });
            for derived in plans.chain(drawn).map(|plan| plan.pipeline).filter(|derived| *derived != pipeline)
            {
                factored += usize::from(derived.funcs.contains_key(&Name::from("f_intm")));
                for extents in [[1, 1], [1, 2], [5, 8]] {
                    assert_eq!(
                        run(&derived, extents),
                        run(&pipeline, extents),
                        "{}",
                        crate::lang::print(&derived)
                    );
                }
            }
        }
    }
    assert!(factored >= 100, "{factored}");
}
