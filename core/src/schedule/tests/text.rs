//! Schedule text, JSON and the builder.

use serde_json::json;

use super::{SAMPLE, apply, pipeline};
use crate::ir::Memory;
use crate::lang::{self, parse_schedule};
use crate::schedule::{Alignment, Schedule, ScheduleBuilder, Tail};

fn parse(text: &str) -> Schedule {
    parse_schedule(text, &pipeline(SAMPLE))
        .unwrap_or_else(|fault| panic!("{}", fault.render("", text)))
        .schedule
}

#[test]
fn every_form_prints_as_it_was_written() {
    let text = r#"f
f.in(g, h).in(as `as`).clone_in(`as` as copy).update(1).rfactor(r, u, s, v).rfactor(r, u as parts)
`f$1`.split(`r.x`, `outermost`, `in`, n + 1, round_up_and_blend).fuse(a, b, c).rename(a, b).reorder()
f.tile(x, y, xi, yi, 4, n).tile(x, y, xo, yo, xi, yi, 4, 4, guard).tile([x], [xi], [4], predicate)
f.tile([x, y, c], [xo, yo, co], [xi, yi, ci], [4, 4, 2]).serial(x).parallel(y, 2).unroll(x, 2, guard)
f.partition(x, auto).never_partition(x).always_partition(y).atomic().atomic(true).allow_race_conditions()
f.compute_with(g, y).compute_with(g.update(0), x, y: start, x: end).prefetch(a, x, y, 2)
f.specialize(flag && n < 3).specialize_fail("say \"no\"").compute_inline().compute_at(g.pure(), outermost)
f.store_root().store_at().store_at(g, x).hoist_storage_root().hoist_storage(g.update(2), r).store_in(stack)
f.reorder_storage(y, x).fold_storage(y, 3).align_storage(x, 8).bound_storage(x, 64).bound(x, -1, 8)
f.bound_extent(x, 8).align_bounds(x, 2).align_bounds(x, 4, 1).align_extent(y, 2).compute_root()
"#;
    assert_eq!(parse(text).to_string(), text);
}

#[test]
fn other_spellings_mean_the_same() {
    for (spelling, usual) in [
        ("\u{feff}f # note\r\n\t.update()\r\n\t.reorder(x, y,)\r\n", "f.update(0).reorder(x, y)"),
        ("schedule { f.compute_root(); g.atomic(false) }", "f.compute_root()\ng.atomic()"),
        ("level[2].compute_at(level[3].update(), x)", "level_2.compute_at(level_3.update(0), x)"),
        (
            "f.in(g as f_in_g).prefetch(a, x, x).partition(x, never)",
            "f.in(g).prefetch(a, x, x, 1).never_partition(x)",
        ),
        ("f.tile([x, y], [x, y], [i, j], [min(n, 2), 2], auto)", "f.tile(x, y, i, j, min(n, 2), 2)"),
    ] {
        assert_eq!(parse(spelling).to_string().trim_end(), usual);
    }
}

#[test]
fn a_syntax_error_names_the_place_and_the_way_out() {
    for (marked, message) in [
        ("f.@vectorise(x, 8)", "did you mean `vectorize`?"),
        ("f.split(x, xo, xi@)", "the form is `split(LOOP, OUTER, INNER, FACTOR[, TAIL])`"),
        ("f.vectorize(x, 8, @GuardWithIf)", "`round_up`, `guard`"),
        ("f.compute_root(@x)", "expected `)`"),
        ("f.reorder(x @y)", "expected `)`"),
        ("f.vectorize(x, @lanes)", "`lanes`"),
        ("f.update(@-1)", "a whole number"),
        ("f@(x) = 1", "`.` and a directive"),
        ("f.tile(x, y@", "the end of the file"),
    ] {
        let fault = apply(&pipeline(SAMPLE), &marked.replace('@', "")).unwrap_err();
        assert!(fault.to_string().contains(message), "{marked}: {fault}");
        assert_eq!(fault.span.map(|span| span.start), marked.find('@'), "{marked}");
    }
}

#[test]
fn an_error_in_a_block_points_into_the_pipelines_file() {
    let source = "output f(x) = x\nschedule {\n    f.unroll(x, 2)\n        .parallel(y)\n}\n";
    let program = lang::parse(source).unwrap();
    let fault = program.schedule.unwrap().apply(&program.pipeline).unwrap_err();
    assert_eq!(&source[fault.span.unwrap()], "parallel(y)");
}

#[test]
fn json_has_numbers_where_it_can_and_text_elsewhere() {
    let directives = json!([
        { "directive": "compute_at", "func": "out", "stage": null, "var": "y" },
        { "directive": "split", "old": "y", "outer": "yo", "inner": "yi", "factor": "n + 1", "tail": "auto" },
        { "directive": "vectorize", "var": "x", "factor": 8, "tail": "guard" },
    ]);
    assert_eq!(
        parse("f.compute_at(out, y).split(y, yo, yi, n + 1).vectorize(x, 2 * 4, guard)").to_json(),
        json!({ "version": 1, "chains": [{ "func": "f", "directives": directives }] })
    );
}

#[test]
fn the_builder_writes_what_a_person_would() {
    let mut schedule = ScheduleBuilder::new();
    schedule
        .func("f")
        .split("x", "xo", "xi", 8)
        .vectorize("xi")
        .parallel_by("y", ("n + 1", Tail::GuardWithIf));
    schedule.func("f$1").in_(&[], "all").compute_at(("total", 0), "r.x").store_in(Memory::Stack);
    schedule.func("total").update(0).rfactor(&[["s", "u"]], "parts").specialize("flag").atomic(false);
    schedule.func("g").tile(&["x", "y"], &["x", "y"], &["i", "j"], &[4, 2], Tail::Auto);
    schedule.func("g").compute_with("h", "y", &[("y", Alignment::End)]).bound("x", 0, "a.x.extent");
    let text = "f.split(x, xo, xi, 8).vectorize(xi).parallel(y, n + 1, guard)
                `f$1`.in(as all).compute_at(total.update(0), `r.x`).store_in(stack)
                total.update(0).rfactor(s, u as parts).specialize(flag).atomic()
                g.tile(x, y, i, j, 4, 2)
                g.compute_with(h, y, y: end).bound(x, 0, a.x.extent)";
    assert_eq!(schedule.finish(|text| lang::parse_amount(text, &pipeline(SAMPLE))).unwrap(), parse(text));
    assert_eq!(parse(&schedule.to_string()), parse(text));
}
