//! Each illegal schedule is refused for the right reason, at the right directive.

use super::{SAMPLE, apply, pipeline, plan};
use crate::lang::parse_schedule;

/// A schedule in which `@` marks the culprit, then `=>` and a part of the message.
const ILLEGAL: &str = r#"
    @nobody.compute_root() => no output needs a Func called `nobody`
    a.@compute_root() => `a` is a buffer
    total.@update(1) => there is no `total.update(1)`
    total.update(0).@compute_root() => applies to a whole Func
    out.@split(z, zo, zi, 4) => its loops, innermost first: `x`, `y`
    out.@split(x, y, xi, 4) => already has a loop `y`
    out.@split(x, i, i, 4) => `i` is listed twice
    out.@split(x, outermost, xi, 4) => cannot be the name of a loop
    out.@split(x, xo, xi, 2 - 2) => must be between 1 and 268435456, and it is 0
    out.@split(x, xo, xi, 2.5) => must be i32
    out.split(x, x, i, 65536).@split(x, x, j, 65536) => multiply to more than
    out.@tile([x, y], [xi], [4, 4]) => a factor for each loop
    out.@reorder(x, x) => listed twice
    out.@specialize(n) => must be bool
    out.specialize_fail("no"); out.@specialize(flag) => can follow `specialize_fail`
    f.@bound(z, 0, 4) => has no dimension `z`
    f.@align_storage(x, -8) => must be between 1

    total.update(0).@split(r, ro, ri, 4, round_up) => it is a reduction variable
    total.update(0).fuse(s, x, t).@split(t, to, ti, 4, predicate_stores) => it is a reduction variable
    total.update(0).@vectorize(x, 4, shift_inwards) => update some points twice
    total.update(0).split(x, xo, xi, 8).@unroll(xi, 3, round_up) => update some points twice
    out.split(x, xo, xi, 8).@vectorize(xi, 4, predicate_loads) => surplus stores
    out.split(x, xo, xi, 8, shift_inwards).@unroll(xo, 2, predicate_loads) => surplus stores
    out.split(x, xo, xi, 8, predicate_stores).@unroll(xi, 2) => cannot split `xi` again
    total.update(0).split(x, xo, xi, 8, round_up_and_blend).@parallel(xo) => race with a blending tail
    total.update(0).split(x, xo, xi, 8, shift_inwards_and_blend).@vectorize(xo, 2) => race with a blending

    less.update(0).@reorder(s, r) => cannot move `s` inside `r`
    less.update(0).@fuse(s, r, t) => its order matters
    scan.update(0).split(r, ro, ri, 2).@reorder(ro, ri) => its order matters
    best_argmin.update(0).@reorder(s, r) => its order matters
    total.update(0).@parallel(s) => cannot parallelize `s`
    total.update(0).@vectorize(r, 2) => may touch the same element
    total.update(0).parallel(x).@fuse(x, s, t) => cannot parallelize `t`
    less.update(0).atomic().@parallel(s) => its order matters
    scan.update(0).atomic(true).@parallel(r) => may read only the element
    best_argmin.update(0).atomic(true).@parallel(s) => may read only the element

    total.@rfactor(x, u) => it has no reduction variables
    total.update(0).@rfactor(x, u) => `x` is not a reduction variable
    total.update(0).@rfactor(r, x) => the name of two variables
    total.update(0).fuse(s, x, t).@rfactor(r, u) => fused with a pure one
    total.update(0).specialize(flag).@rfactor(r, u) => which is specialized
    total.update(0).@rfactor(r, u as n) => the name `n` is taken
    less.update(0).@rfactor(s, u) => not known to be associative
    best_argmin.update(0).@rfactor(r, u) => only its outermost reduction loops
    f.@in(out) => `out` does not call `f`
    f.in(g, h); f.@in(g) => already has a wrapper
    f.in(g); f.@in(g as other) => already called `f_in_g`
    f.@clone_in() => needs the consumers
    a.@clone_in(f) => `a` is a buffer

    f.@vectorize(x, 4) => `f` is inlined
    f.@specialize(flag) => `f` is inlined
    total.@store_root() => `total` is inlined
    out.@compute_at(g, x) => is an output
    f.@compute_at(g, x) => `g` is inlined, so it has no loops
    f.@compute_at(out, z) => `out` has no loop `z`
    f.@compute_at(nobody, x) => no output needs a Func called `nobody`
    g.compute_root(); f.@compute_at(g, y) => `f` is used outside that loop
    scan.compute_root(); f.@compute_at(out, y) => `f` is used outside that loop
    g.compute_at(out, y); f.@compute_at(out, x) => `f` is used outside that loop
    g.compute_root().@compute_at(g, x) => `g` is used outside that loop
    f.in(total).@compute_at(total.update(0), x) => is used outside that loop, within `total`
    out.specialize(flag).split(y, yo, yi, 2); f.@compute_at(out, y) => every stage and specialization
    f.compute_at(out, y).@store_at(out, x) => `f` is computed outside that loop
    f.compute_root().@store_at(out, y) => computed at root
    f.compute_at(out, x).store_at(out, y).@hoist_storage(out, x) => `f` is stored outside that loop
    out.parallel(y); f.compute_at(out, y).@store_root() => `y` of `out` run at once
    out.parallel(y); f.compute_at(out, x).@hoist_storage_root() => `y` of `out` run at once
    out.split(x, x, i, 4).vectorize(i); f.compute_at(out, i).@store_at(out, x) => `i` of `out` run at once
    out.@prefetch(a, y, x) => which is inside it
    out.@prefetch(a, y, y).split(y, yo, yi, 2) => has no loop `y`

    g.compute_root(); h.compute_at(out, y).@compute_with(g, y) => the same compute level
    f.compute_root(); g.compute_root().@compute_with(f, y) => needs the other to be finished
    f.compute_root(); scan.compute_root().@compute_with(f, y) => needs the other to be finished
    g.compute_root().parallel(y); h.compute_root().@compute_with(g, y) => not of the same kind
    g.compute_root().reorder(y, x); h.compute_root().@compute_with(g, x) => the shared loops differ
    g.compute_root(); h.compute_root().@compute_with(g, y, x: start) => not a shared loop
    g.compute_root(); h.compute_root().@compute_with(g, y).specialize(flag) => with specializations
    g.compute_root().compute_with(h, y); h.compute_root().@compute_with(g, y) => itself computed with
    scan.compute_root(); scan.update(0).@compute_with(scan, y) => stages of one Func
    g.compute_root(); scan.compute_root().compute_with(g, y); scan.update(0).@compute_with(g, y) => one after another
"#;

const LEGAL: &str = r#"
    f.split(x, xo, xi, 4).bound(y, 0, 4)
    out.split(x, x, xi, n).split(y, y, yi, max(a.y.extent / 8, 1)).parallel(y)
    out.vectorize(x, 8).split(x, xo, xi, 2).unroll(xo, 2)
    total.update(0).reorder(s, r).split(r, ro, ri, 4).reorder(ro, ri)
    total.update(0).atomic().vectorize(r, 2).parallel(s)
    total.update(0).vectorize(x, 8, shift_inwards_and_blend)
    less.update(0).fuse(r, s, t).reorder(x, t)
    less.update(0).allow_race_conditions().parallel(s)
    less.update(0).atomic(true); less.update(0).specialize(flag).parallel(s)
    best_argmin.update(0).split(s, so, si, 3).rfactor(so, u)
    out.parallel(y); f.compute_at(out, x).store_at(out, y)
    g.compute_at(out, x); f.compute_at(out, x).store_at(out, outermost).hoist_storage_root()
    f.in(total).compute_at(total, x)
    g.in(total).compute_at(total.update(0), r).store_at(out, y)
    out.specialize(flag).split(y, yo, yi, 2); out.specialize_fail("no"); f.compute_at(out, yo)
    g.compute_root(); h.compute_root().compute_with(g, y, y: start); f.in(g, h).compute_at(g, y)
"#;

fn cases(table: &str) -> impl Iterator<Item = &str> {
    table.lines().map(str::trim).filter(|line| !line.is_empty())
}

#[test]
fn illegal_schedules_are_refused_at_the_culprit() {
    let pipeline = pipeline(SAMPLE);
    let mistake = |case: &str| {
        let (marked, reason) = case.split_once(" => ").unwrap();
        match apply(&pipeline, &marked.replace('@', "")) {
            Ok(_) => Some(format!("{case}\n  accepted")),
            Err(fault) if !fault.to_string().contains(reason) => Some(format!("{case}\n  {fault}")),
            Err(fault) => (fault.span.as_ref().map(|span| span.start) != marked.find('@'))
                .then(|| format!("{case}\n  at {:?}", fault.span)),
        }
    };
    let mistakes: Vec<String> = cases(ILLEGAL).filter_map(mistake).collect();
    assert!(mistakes.is_empty(), "{}", mistakes.join("\n"));
}

#[test]
fn their_legal_neighbours_are_accepted() {
    let pipeline = pipeline(SAMPLE);
    cases(LEGAL).for_each(|text| drop(plan(&pipeline, text)));
}

#[test]
fn strict_arithmetic_forbids_regrouping_floats_alone() {
    let pipeline = pipeline(SAMPLE);
    for directives in ["reorder(s, r)", "rfactor(s, u)", "atomic().vectorize(r, 2)"] {
        let schedule =
            |func| parse_schedule(&format!("{func}.update(0).{directives}"), &pipeline).unwrap().schedule;
        assert!(schedule("total").apply_under(&pipeline, true).is_ok());
        assert!(schedule("mean_sum").apply(&pipeline).is_ok());
        assert!(
            schedule("mean_sum").apply_under(&pipeline, true).unwrap_err().to_string().contains("rounded")
        );
    }
}

#[test]
fn funcs_that_share_loops_must_be_needed_by_the_same_stages() {
    let pipeline = pipeline("f(x) = x\n g(x) = 2 * x\n output out(x) = f(x)\n out(x) += g(x)");
    let fault =
        apply(&pipeline, "f.compute_at(out, x); g.compute_at(out, x).compute_with(f, x)").unwrap_err();
    assert!(fault.to_string().contains("different stages"), "{fault}");
}
