//! What legal schedules come to.

use super::{SAMPLE, loops, pipeline, plan, stage};
use crate::ir::{Expr, LoopKind, Name};
use crate::schedule::{Level, Split, StagePlan, Tail};

fn tails(stage: &StagePlan) -> Vec<Tail> {
    let tail = |split: &Split| if let Split::Split { tail, .. } = split { Some(*tail) } else { None };
    stage.splits.iter().filter_map(tail).collect()
}

#[test]
fn reduction_loops_start_inside_the_pure_ones_that_are_used() {
    let plan = plan(&pipeline(SAMPLE), "");
    assert_eq!(loops(stage(&plan, "total", 1)), ["r", "s", "x"]);
    assert_eq!(loops(stage(&plan, "scan", 1)), ["r", "y"]);
}

#[test]
fn directives_shape_the_loops_as_in_halide() {
    let pipeline = pipeline(SAMPLE);
    for (text, expected) in [
        ("out.tile(x, y, xi, yi, 4, 4)", &["xi", "yi", "x", "y"][..]),
        ("out.tile(y, x, yo, xo, yi, xi, 4, 4, guard).fuse(yo, xo, t)", &["yi", "xi", "t"]),
        ("out.split(x, xo, xi, 4).reorder(y, xi)", &["y", "xo", "xi"]),
        ("out.split(x, xo, xi, 4).fuse(y, xi, t).rename(xo, z)", &["z", "t"]),
        ("out.vectorize(x, 4).unroll(x, 2)", &["x.inner", "x.inner2", "x", "y"]),
    ] {
        assert_eq!(loops(stage(&plan(&pipeline, text), "out", 0)), expected, "{text}");
    }
    let marked = plan(&pipeline, "out.vectorize(x, 4).parallel(y, 2)");
    let kinds: Vec<LoopKind> = stage(&marked, "out", 0).dims.iter().map(|dim| dim.kind).collect();
    assert_eq!(kinds, [LoopKind::Vectorized, LoopKind::Serial, LoopKind::Serial, LoopKind::Parallel]);
}

#[test]
fn automatic_tails_are_halides() {
    use Tail::{GuardWithIf, RoundUp, ShiftInwards};
    let plan = plan(
        &pipeline(SAMPLE),
        "out.split(x, x, a, 8).split(x, x, b, 4).split(x, x, c, 16).split(a, a, d, 2)
         total.update(0).split(x, x, a, 8).split(x, x, b, 2).split(a, a, c, 2).split(r, r, d, 2)",
    );
    assert_eq!(tails(stage(&plan, "out", 0)), [ShiftInwards, RoundUp, ShiftInwards, ShiftInwards]);
    assert_eq!(tails(stage(&plan, "total", 1)), [RoundUp, RoundUp, GuardWithIf, GuardWithIf]);
}

#[test]
fn a_specialization_copies_the_loops_so_far() {
    let plan = plan(
        &pipeline(SAMPLE),
        "out.split(x, x, a, 8).specialize(flag).split(y, y, b, 2)
         out.rename(y, late)
         out.specialize(flag).rename(b, c).specialize(n > 2).fuse(a, x, t)",
    );
    let branches: Vec<_> = stage(&plan, "out", 0).branches().into_iter().map(loops).collect();
    assert_eq!(branches, [&["t", "c", "y"][..], &["a", "x", "c", "y"], &["a", "x", "late"]]);
}

#[test]
fn levels_and_bounds_are_filled_in() {
    let plan = plan(&pipeline(SAMPLE), "f.compute_at(out, x).store_at(out, y).align_bounds(y, 4, -1)");
    let levels = |func: &str| {
        let own = &plan.funcs[&Name::from(func)];
        [own.compute, own.store, own.hoist]
    };
    let at = |var: &str| Level::At { func: "out".into(), stage: None, var: var.into() };
    assert_eq!(levels("f"), [at("x"), at("y"), at("y")]);
    assert_eq!(levels("g"), [Level::Inline; 3]);
    assert_eq!(levels("out"), [Level::Root; 3]);
    assert_eq!(plan.funcs[&Name::from("f")].bounds[1].remainder, Some(Expr::index(3)));
}

#[test]
fn a_prefetch_needs_storage_around_its_loop() {
    let text = "out.prefetch(a, x, y).prefetch(f, x, x).prefetch(g, y, y).prefetch(h, x, x)
                f.compute_at(out, y); g.compute_at(out, y)";
    let plan = plan(&pipeline(SAMPLE), text);
    let sources: Vec<&str> = stage(&plan, "out", 0).prefetches.iter().map(|p| p.source.as_str()).collect();
    assert_eq!(sources, ["a", "f"]);
}
