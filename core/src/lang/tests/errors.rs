//! Bad programs are refused, at the right place and quickly.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::suite::sources;
use crate::lang::lexer::{MAX_SOURCE_BYTES, lex};
use crate::lang::parse;

/// Checks that the report on `source` holds `message`, and points at the text `culprit`.
#[track_caller]
fn check(source: &str, culprit: &str, message: &str) {
    let source = format!("input data: u8[x]\n{source}");
    let fault = parse(&source).unwrap_err();
    let report = fault.render("test.lw", &source);
    assert!(report.contains(message), "{report}");
    assert!(source[fault.span.expect("a place")].starts_with(culprit), "{report}");
}

#[test]
fn a_report_shows_the_place_the_line_and_the_way_out() {
    let source = "\u{feff}input photo: u8[x]\r\noutput f(x) = phoot(x)\r\n";
    let expected = "\
error: `phoot` is not defined
 --> a.lw:2:15
  |
2 | output f(x) = phoot(x)
  |               ^^^^^
  |
  = help: did you mean `photo`?";
    assert_eq!(parse(source).unwrap_err().render("a.lw", source), expected);
}

#[test]
fn syntax() {
    check("f(x) = (x + 1\ng(x) = 2", "g", "expected `,` or `)`");
    check("f(x) = x +", "", "found the end of the file");
    check("f(x) = x $ 2", "$", "unexpected character");
    check("f(x) = `a", "`", "not closed");
    check("f(x) = 99999999999999999999", "9", "too large");
    check("f(x) = 0 < x < 2", "<", "do not chain");
    check("ouptut f(x) = 1", "f", "did you mean `output`?");
    check("param for: u8", "for", "backticks");
    check("param a: float", "float", "not a type");
    check("f(x) = 1  f.parallel(x)", ".", "`schedule { }` block");
}

#[test]
fn habits_from_other_languages_get_the_way_out() {
    check("f(x, y) = data[x, y]", ",", "`data(x, y)`");
    check("f[x, y] = 0", ",", "`f(x, y)`");
    check("f(x) = data[x]", "x", "in parentheses");
    check("f(x) = x > 0 ? 1 : 2", "?", "`select(c, a, b)`");
    check("f(x) = 1 if x > 0 else 2", "else", "`select(c, a, b)`");
    check("f(x) = x ** 2", "*", "`pow(a, b)`");
    check("f(x) = x // half", "/", "comments start with `#`");
    check("/* none */", "/", "comments start with `#`");
    check("f(x) = select(x > 0 and x < 9, 1, 0)", "and", "`&&`");
    check("f(x) = x * .5", ".", "`0.5`");
    check("f(x) = x * 2. + 1", "+", "`2.0`");
    check("f(x) = x * 0.5f + 1", "+", "no suffix");
}

#[test]
fn pasted_text_is_read_or_the_cause_is_named() {
    assert_eq!(
        parse("output\u{a0}f(x)\u{2009}=\u{200b}x").unwrap().pipeline,
        parse("output f(x) = x").unwrap().pipeline
    );
    check("require true, “why”", "“", "straight double quotes");
    check("f(x) = x − 1", "−", "dash");
    check("\u{1b}[31mf(x) = x", "\u{1b}", "colour code");
}

#[test]
fn types() {
    check("f(x) = 1 + (data(x) + 300)", "data(x) + 300", "300 does not fit in u8");
    check("f(x) = data(x * 0.5)", "x * 0.5", "a coordinate must be i32, but this is f32");
    check("f(x) = data(x, 0)", "data", "takes 1 coordinate, not 2");
    check("f(x) = select(x, 1, 2)", "select", "must be bool");
    check("f(x) = select(x < 0, x, data(x))", "select", "are i32 and u8");
    check("f(x) = x & data(x)", "x &", "one signedness");
    check("f(x) = data(x) << 8", "data", "undefined");
    check("f(x) = 0  f(x) += 0.5", "f(x) +=", "must be i32, but this is f32");
    check("g(x) = (x, x)  f(x) = g(x) + 1", "g(x)", "pick one");
    check("f(x) = sqr(x)", "sqr", "did you mean `sqrt`?");
    check("table t: u8[2] = [1, 2, 3]", "table", "room for 2 values");
}

#[test]
fn structure() {
    check("f(x) = x", "f(x)", "no output");
    check("f(x) = f(x - 1)", "f", "cannot use `f`");
    check("f(0) = 1", "0", "plain variables");
    check("f(x) = r over r in 0..2", "f(x)", "cannot have `over`");
    check("f(x) = 0  f(x) = f(x + 1)  output f", "f(x) = f(", "must stand alone");
    check("f(x, y) = 0  f(y, x) = 1  output f", "f(y, x)", "must stand alone");
    check("f(x) = 0  g(x) = f(x)  f(0) = 1", "f(0)", "`g` uses it already");
    check("f(x) = sum(r in 0..x, r)", "0..x", "depends on `x`");
    check("require data(0) > 1", "require", "depends on `data`");
    check("data(x) = 1", "data(x)", "only a Func can be updated");
    check("a = 1  a = 2", "a", "defined already");
    check("g(x) = x  e = repeat_edge(g)", "repeat_edge", "no edges of its own");
    check("g(x) = x  output f(x) = g.x.extent", "g.x", "not an input or an output");
    check("output f(x) = data.y.extent", "y", "no dimension `y`");
    check("output f(x, y) like [1] = x", "output", "2 dimensions, but 1 extent");
    check("f(x) = if x < 0 { 1 } else { 2 }", "x < 0", "compile time");
}

#[test]
fn limits() {
    check(&format!("f(x) = {}x", "(".repeat(100_000)), "(", "nested more than");
    check(&format!("f(x) = {}x", "-".repeat(100_000)), "-", "nested more than");
    check(&"if true { ".repeat(100_000), "", "nested more than");
    check("for i in 0..2000000000 {}", "0..", "trips");
    check("for i in 0..100000 { for j in 0..100000 {} }", "0..", "steps");
    check("def f(n) = f(n + 1)  g(x) = f(0)", "f(n + 1)", "deep");
    check("a[0] = [1]  for i in 1..99 { a[i] = [a[i - 1], a[i - 1]] }", "[a[i", "steps");
    check("for i in 0..20000 { f[i](x) = x }", "f[i]", "stages");
    check("f(x) = sum([sum(k in 0..2, k) for i in 0..9000])", "sum(k", "stages");
    check("for i in 0..9000 { require data.x.extent > i }", "require", "requirements");
    check("e = sum([data(i) for i in 0..9000])  for i in 0..9000 { f[i]() = e }", "f[i]", "operations");
    check("f(x) = [x for i in 0..65]", "f(x)", "1 to 64 values");
    assert!(parse(&" ".repeat(MAX_SOURCE_BYTES + 1)).unwrap_err().message.contains("limit"));
}

#[test]
fn damaged_files_never_panic() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    let mut refused = 0;
    for (_, source) in sources().iter().filter(|(name, _)| name != "camera_pipe" && name != "stencil_chain") {
        let spans: Vec<_> = lex(source).unwrap().into_iter().map(|(_, span)| span).collect();
        for _ in 0..100 {
            let [hole, patch] = [(); 2].map(|()| spans[rng.random_range(0..spans.len())].clone());
            let damaged = format!("{} {} {}", &source[..hole.start], &source[patch], &source[hole.end..]);
            if let Err(fault) = parse(&damaged) {
                assert!(fault.render("a.lw", &damaged).contains("a.lw:"), "{fault}\n{damaged}");
                refused += 1;
            }
        }
    }
    assert!(refused > 1000);
}
