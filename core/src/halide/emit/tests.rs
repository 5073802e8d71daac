//! What the source looks like. That it works in Halide is tested in `tests/halide`.

use super::*;
use crate::lang;

const SOURCE: &str = "
input photo: u8[x, y] estimate [640, 480]
param rows: i32 = 8
edge = repeat_edge(photo)
across(x, y) = sum(k in -1..=1, u16(edge(x + k, y)))
output soft(x, y) like photo = u8((across(x, y - 1) + across(x, y + 1)) / 6)
";

fn emitted(source: &str, schedule: &str, language: Language, with_algorithm: bool) -> String {
    let pipeline = lang::parse(source).unwrap().pipeline;
    let schedule = lang::parse_schedule(schedule, &pipeline).unwrap().schedule;
    emit(&pipeline, &schedule, language, with_algorithm).unwrap()
}

#[test]
fn both_languages_say_the_same() {
    let schedule = "
        soft.split(y, yo, yi, rows, guard).parallel(yo).specialize(soft.x.extent >= 32).vectorize(x, 32)
        across_sum.store_at(soft, yo).compute_at(soft, yi).vectorize(x, 16).update(0).unroll(k)
        photo.in(edge).compute_root().reorder(y, x)
    ";
    insta::assert_snapshot!("cpp", emitted(SOURCE, schedule, Language::Cpp, true));
    insta::assert_snapshot!("python", emitted(SOURCE, schedule, Language::Python, true));
}

#[test]
fn directives_that_change_nothing_are_left_out() {
    let idle = "
        soft.compute_root().reorder(x, y).serial(y)
        edge.compute_inline().split(x, xo, xi, 4)
        across.compute_root().store_root().reorder_storage(x, y).compute_root()
    ";
    let [idle, plain] =
        [idle, "across.compute_root()"].map(|text| emitted(SOURCE, text, Language::Python, false));
    assert_eq!(idle, plain);
}

#[test]
fn shared_expressions_are_written_once() {
    let lets: String = (1..60).map(|n| format!("let v{n} = v{0} * v{0} + 1 in ", n - 1)).collect();
    let text = emitted(&format!("output f(x) = let v0 = u32(x) in {lets} v59"), "", Language::Cpp, true);
    assert!(text.len() < 4000, "{text}");
}

#[test]
fn strings_stay_on_their_line() {
    assert_eq!(Language::Cpp.string("\"\\\n??/é"), r#""\"\\\012\?\?/\303\251""#);
    assert_eq!(Language::Python.string("\"\\\né"), r#""\"\\\U0000000a\U000000e9""#);
}
