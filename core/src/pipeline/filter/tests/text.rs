//! Tags, and what users are told of their mistakes.

use serde_json::json;

use super::*;
use crate::ir::{LoopKind, Name};
use crate::pipeline::builder::{self, Builder, Scans, Var};
use crate::pipeline::filter::Border;
use crate::schedule::Level;

const BLUR: &str = "
    input a: f32[x, y, c]
    soft = recursive_filter(a, gaussian(x, 3), gaussian(y, 3), clamped)
    output out(x, y, c) = soft(x, y, c) - a(x, y, c)";

const BY_TAGS: &str = "
    soft.tile_scans(x, 8, y, 8)
    out.tile(x, y, xo, yo, xi, yi, 16, 16, guard)
    soft.stages(intra).compute_at(out, xo).split(inner[0], inner[0], lanes, 4).reorder(lanes, inner_scan).vectorize(split[0])
    soft.stages(inter, tails).parallel(full[1])
    soft.stages(inter).reorder_storage(tail, outer[0]).unroll(tail)";

#[test]
fn tags_reach_each_stage_that_has_them() {
    let pipeline = pipeline(BLUR);
    let plan = schedule(BY_TAGS, &pipeline).apply(&pipeline).unwrap();
    let marked = |func: &str, stage: usize, kind: LoopKind| {
        let dims = plan.funcs[&Name::from(func)].stages[stage].dims.iter();
        dims.filter(|dim| dim.kind == kind).map(|dim| dim.var.as_str()).collect_vec()
    };
    for (func, split) in [("soft_along_x", "y_in"), ("soft_along_y", "x_in")] {
        let own = &plan.funcs[&Name::from(func)];
        assert_eq!(own.compute, Level::At { func: "out".into(), stage: None, var: "xo".into() });
        assert!(own.stages[1..].iter().all(|update| update.splits[0].consumed() == [Name::from(split)]));
        assert_eq!(marked(func, 2, LoopKind::Vectorized), ["lanes"]);
    }
    assert_eq!(marked("soft_states_x", 1, LoopKind::Parallel), ["c"]);
    assert_eq!([0, 1].map(|stage| marked("soft_states_y", stage, LoopKind::Unrolled)), [["s"], ["rs"]]);
    assert_eq!(plan.funcs[&Name::from("soft_response_x")].compute, Level::Root);
}

#[test]
fn the_last_scans_can_be_computed_in_the_loops_of_a_consumer() {
    let pipeline = pipeline(BLUR);
    let mut input = Buffer::new(Type::F32, &[37, 21, 2].map(Range::from_zero)).unwrap();
    (0..input.len()).for_each(|offset| input.set(offset, Scalar::Int((offset * offset % 101) as i128)));
    let (schedule, expected) = (schedule(BY_TAGS, &pipeline), run(&pipeline, None, &input, input.shape()));
    let (ordinary, spelled) = schedule.spelled_out(&pipeline).unwrap();
    assert_eq!(spelled.apply(&ordinary), schedule.apply(&pipeline));
    let actual = run(&pipeline, Some(&schedule), &input, input.shape());
    assert!(expected.iter().zip_eq(actual).all(|(want, got)| (want - got).abs() < 1e-3));
}

#[test]
fn the_data_of_a_schedule_has_the_tags() {
    let pipeline = pipeline(BLUR);
    let data = schedule(BY_TAGS, &pipeline).to_json_for(&pipeline).unwrap();
    let piece =
        |name: &str| data["pieces"].as_array().unwrap().iter().find(|piece| piece["func"] == name).unwrap();
    let loops = json!({"inner_scan": "r", "outer_0": "x_tile", "inner_0": "y_in", "outer_1": "y_tile", "full_0": "c", "split_0": "lanes"});
    assert_eq!(
        piece("soft_along_x")["stages"][1],
        json!({"loops": loops, "splits": [{"var": "lanes", "from": "y_in"}]})
    );
    let rows = ["category", "producer", "consumer"].map(|field| piece("soft_rows")[field].as_str().unwrap());
    assert_eq!(rows, ["reindex", "soft_along_x", "soft"]);
}

#[test]
fn the_builder_gives_what_the_language_does() {
    let ([x, y], mut b) = (["x", "y"].map(Var::new), Builder::new());
    let a = b.input("a", builder::Type::F32, &[x, y], &[]);
    let p = b.param("p", builder::Type::F32, None);
    let scans = [
        Scans::causal(x, [1, 2], &p),
        Scans::anticausal(y, 2, [0.5, 0.25]),
        Scans::biquads(x, [1, 2, 3, 4, 5]),
        Scans::gaussian(y, &p),
    ];
    let f = b.recursive_filter("f", a, &[(x, (1..9).into())], &scans, Border::Zero);
    let g = b.box_sum("g", f, 2, &[(y, a.dim(1))]);
    b.output(g, (), &[]);
    let text = "input a: f32[x, y]  param p: f32
        f = recursive_filter(a, x in 1..9, causal(x, [1, 2], p), anticausal(y, 2, 0.5, 0.25), biquad(x, 1, 2, 3, 4, 5), gaussian(y, p))
        g = box_sum(f, 2, y in a.y)
        output g";
    assert_eq!(b.build().unwrap(), pipeline(text));
}

#[test]
fn older_files_keep_their_own_meanings_for_the_words() {
    pipeline("`gaussian`(x) = x  def causal(v) = v + 1  output out(x) = causal(gaussian(x))");
    let own = pipeline(
        "input a: u8[x]  `causal` = recursive_filter(a, causal(x, 1, 1))  f = recursive_filter(`causal`, x in a.x, causal(x, 1, 1))  output f",
    );
    assert_eq!(pipeline(&lang::print(&own)), own);
}

#[test]
fn a_wrong_declaration_is_explained() {
    let cases = [
        ("f = recursive_filter(a)", "1 to 32 scans, not 0"),
        ("f = recursive_filter(a, causal(x, 1))", "1 to 32 earlier points, not 0"),
        ("f = recursive_filter(a, causal(x, 1, [0.0 for k in 0..33]))", "not 33"),
        ("f = recursive_filter(a, causal(z, 1, 1))", "`z`"),
        ("f = recursive_filter(a, causal(x, 1, a(0, 0)))", "depends on `a`"),
        ("f = recursive_filter(a, biquad(x, 1, 2, 3))", "there are 3 numbers"),
        ("f = recursive_filter(a, biquad(x, 1, 2, 3, 4, 5), clamped)", "one feedforward coefficient"),
        ("f = recursive_filter(a, y in 0..4, causal(x, 1, 1))", "has a range, but no scan"),
        ("f = recursive_filter(a, 3)", "expected a scan"),
        ("f = recursive_filter(b, causal(x, 1, 0.5))", "whole coefficients"),
        ("f = recursive_filter(b, gaussian(x, 2))", "needs floats"),
        ("g(x) = x  f = recursive_filter(g, causal(x, 1, 1))", "no edges of its own"),
        ("f = recursive_filter(b, causal(x, 1, 1))  f(0) = 1", "since it is a recursive filter"),
        ("f(x) = recursive_filter(b, causal(x, 1, 1))", "needs a name"),
    ];
    for (text, message) in cases {
        let fault =
            lang::parse(&format!("input a: f32[x, y]  input b: u8[x]  {text}  output f")).err().unwrap();
        assert!(fault.message.contains(message), "{text}: {}", fault.message);
    }
}

#[test]
fn a_wrong_directive_is_explained() {
    let cases = [
        ("out.tile_scans(x, 8)", "`out` is not a recursive filter"),
        ("out.stages(intra)", "`out` is not a recursive filter"),
        ("soft.tile_scans(c, 8)", "no scan along `c`"),
        ("soft.tile_scans(x, 2)", "3 to 1024 wide, not 2"),
        ("soft.tile_scans(x, 8).cascade(dimension)", "has its tiles already"),
        ("soft.compute_root().tile_scans(x, 8)", "at the start of a chain"),
        ("soft.cascade([0, 1], [2])", "each must be listed once"),
        ("soft.cascade([1], [0, 2, 3])", "scan 1 of `soft` cannot come before scan 0"),
        ("soft.overlap()", "which is no filter"),
        ("soft.stages(full).vectorize(inner[0], 4)", "applies to none of these stages"),
        ("soft.stages(full).update(0)", "cannot follow `stages`"),
        ("soft.stages(full).parallel(full_scan)", "`r`"),
    ];
    let pipeline = pipeline(BLUR);
    for (text, message) in cases {
        let fault = lang::parse_schedule(text, &pipeline).unwrap().apply(&pipeline).unwrap_err();
        assert!(fault.message.contains(message), "{text}: {}", fault.message);
    }
    let refusal = schedule("soft.tile_scans(x, 8)", &pipeline).apply_under(&pipeline, true).unwrap_err();
    assert!(refusal.notes[0].contains("strict float"));
}
