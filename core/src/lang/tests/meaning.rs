//! What programs compute, against values worked out by hand.

use itertools::Itertools;

use super::{elements, pipeline, run};
use crate::ir::{Buffer, Range};
use crate::lang::print_expr;

/// Checks `f` from `min` on, where the input `data` is 10, 40, 20, 30.
#[track_caller]
fn check(definitions: &str, min: i32, expected: &[i32]) {
    let pipeline = pipeline(&format!("input data: i32[x]\n{definitions}\noutput f"));
    let data = Buffer::from_slice(&[4], &[10, 40, 20, 30]).unwrap();
    let outputs = run(&pipeline, vec![data], &[Range { min, extent: expected.len() as i32 }]);
    assert_eq!(elements(&outputs[0]), expected.iter().map(|&value| f64::from(value)).collect_vec());
}

#[test]
fn boundary_conditions() {
    check("f = repeat_edge(data)", -3, &[10, 10, 10, 10, 40, 20, 30, 30, 30]);
    check("f = repeat_image(data)", -3, &[40, 20, 30, 10, 40, 20, 30, 10, 40]);
    check("f = mirror_image(data)", -3, &[20, 40, 10, 10, 40, 20, 30, 30, 20]);
    check("f = mirror_interior(data, x)", -3, &[30, 20, 40, 10, 40, 20, 30, 20, 40]);
    check("f = constant_exterior(data, -1)", -2, &[-1, -1, 10, 40, 20, 30, -1]);
    check("g(x) = x * x  f = mirror_image(g, x in 2..=4)", 0, &[9, 4, 4, 9, 16, 16, 9]);
    check("f = mirror_interior(data, x in 1..2)", -1, &[40, 40, 40, 40]);
    check("table t: i32[-1..=1] = [5, 6, 7]  f = repeat_image(t)", -2, &[7, 5, 6, 7, 5]);
}

#[test]
fn reductions() {
    check("f(x) = sum(r in data.x where r <= x, data(r))", 0, &[10, 50, 70, 100]);
    check("f(x) = product(r in 1..=3, x + r)", 0, &[6, 24]);
    check("f(x) = minimum(r in 0..2, data(x + r)) - maximum(r in 0..2, -data(x + r))", 0, &[20, 40, 40]);
    check("f(x) = let best = argmax(r in data.x, data(r)) in mux(x, best)", 0, &[1, 40]);
    check("f(x) = mux(x, argmin(i in 0..3, j in 0..3, abs(i + 2 * j - 4)).0, 9)", 0, &[2, 9]);
    check("f(x) = sum(r in 0..0, 1) + sum([x * k for k in 1..=3])", 1, &[6, 12]);
}

#[test]
fn a_reduction_in_a_def_does_not_capture_the_callers_variable() {
    check("def thrice(v) = sum(k in 0..3, v)  f(x) = sum(k in 0..2, thrice(k + x))", 0, &[3, 9]);
    check("def times(v) = sum(x in 1..3, v * x)  f(x) = times(x)", 0, &[0, 3, 6]);
}

#[test]
fn reductions_are_named_after_their_func() {
    let pipeline = pipeline("f_sum_2() = 1  output f(x) = sum(k in 0..2, k) + sum(k in 0..3, x) + f_sum_2()");
    let signatures =
        pipeline.funcs.values().map(|func| format!("{}({})", func.name, func.args.iter().join(", ")));
    assert_eq!(signatures.collect_vec(), ["f_sum()", "f_sum_3(x)", "f_sum_2()", "f(x)"]);
}

#[test]
fn updates() {
    check("f(x) = 0  f(data(r) / 20) += 1 over r in data.x", 0, &[1, 2, 1]);
    check("f(x) = data(x)  f(r) += f(r - 1) over r in 1..4", 0, &[10, 50, 70, 100]);
    check("f(x) *= x + r over r in 1..3", 0, &[2, 6]);
    check("f(x) = 0  f(0) = f(0) * 10 + i + 2 * j over i in 1..3, j in 0..2", 0, &[1234]);
    check("f(x) = 0  for x in [0, 2] { f(x) = x + 1 }", 0, &[1, 0, 3]);
    check("g(x) = (x, 1)  g(x) = (g(x).1, g(x).0)  g(x) += (5, 10)  f(x) = g(x).0 * g(x).1", 0, &[60, 66]);
}

#[test]
fn compile_time_code() {
    check("g[0](x) = x  for j in 1..4 { k = j * 2  g[j](x) = g[j - 1](x) + k }  f(x) = g_3(x)", 0, &[12, 13]);
    check("def fact(n) = if n == 0 { 1 } else { n * fact(n - 1) }  f(x) = fact(5) + x", 0, &[120]);
    check("n = 2  if n < 2 { f(x) = 0 } else if n < 3 { f(x) = 1 } else { f(x) = 2 }", 0, &[1]);
    check("def twice(g, x) = g(g(x))  def next(v) = v + 1  f(x) = twice(next, x)", 0, &[2, 3]);
    check("f(x) = select(x < 1, (1, 2), x < 2, (3, 4), (5, 6)).1", 0, &[2, 4, 6]);
    check("f(x) = mux(x, -7 / 2, -7 % 2, 1 << 4 | 1, 1 + 2 * 3, data.x.max)", 0, &[-4, 1, 17, 7, 3]);
}

#[test]
fn a_files_own_names_hide_built_ins_unless_quoted() {
    check("sum(x) = 2 * x  input(x) = sum(x)  f(x) = input(x)", 0, &[0, 2]);
    check("`min`(x) = 5  `for`(`r$x`) = `r$x`  f(x) = min(`min`(x), `for`(x))", 4, &[4, 5, 5]);
}

#[test]
fn a_byte_order_mark_crlf_and_tabs_change_nothing() {
    let odd = pipeline("\u{feff}# caf\u{e9}\r\noutput\tf(x) =\r\n\tx + 1 # one\r\n");
    assert_eq!(odd, pipeline("output f(x) = x + 1"));
}

#[test]
fn operands_are_converted_as_in_halide() {
    let cases = [
        ("a + 1", "u8", "a + 1"),
        ("a + b", "i8", "i8(a) + b"),
        ("a * c", "u16", "u16(a) * c"),
        ("b - c", "i16", "i16(b) - i16(c)"),
        ("a + 0.5", "f32", "f32(a) + 0.5"),
        ("d * 0.1", "f64", "d * 0.1"),
        ("a > 2", "bool", "2 < a"),
        ("a << c", "u16", "u16(a) << c"),
        ("b >> a", "i8", "b >> a"),
        ("abs(b)", "u8", "abs(b)"),
        ("widening_sub(a, a)", "i16", "widening_sub(a, a)"),
        ("widening_mul(a, b)", "i16", "widening_mul(a, b)"),
        ("widen_right_add(c, 1)", "u16", "widen_right_add(c, 1)"),
        ("clamp(c, a, 9)", "u16", "max(min(c, 9), u16(a))"),
        ("clamp(7, 0, a)", "u8", "max(min(7, a), 0)"),
        ("select(a == 0, 1, c)", "u16", "select(a == 0, 1, c)"),
        ("sqrt(a)", "f32", "sqrt(f32(a))"),
        ("pow(d, 3)", "f64", "d * d * d"),
        ("u8(3)", "u8", "u8(3)"),
        ("strict_float(d + 1 != d)", "bool", "!strict_eq(strict_add(d, 1.0), d)"),
    ];
    for (written, ty, converted) in cases {
        let pipeline =
            pipeline(&format!("param a: u8 param b: i8 param c: u16 param d: f64 output f() = {written}"));
        let value = &pipeline.funcs[0].stages[0].values[0];
        assert_eq!(
            (value.ty().to_string().as_str(), print_expr(value).as_str()),
            (ty, converted),
            "{written}"
        );
    }
}

#[test]
fn literal_extents_are_pinned() {
    let pipeline = pipeline("input a: u8[x, c = 3]  output f(x, c) like a = a(x, c)");
    let pins =
        pipeline.pinned_fields().into_iter().map(|(field, value)| format!("{field} = {value}")).join(", ");
    assert_eq!(pins, "a.min.1 = 0, a.extent.1 = 3, f.min.1 = 0, f.extent.1 = 3");
}

#[test]
fn the_examples_in_the_reference_parse() {
    let reference = include_str!("../../../../docs/language.md");
    assert_eq!(reference.split("```").skip(1).step_by(2).map(pipeline).count(), 7);
}
