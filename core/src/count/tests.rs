use super::*;
use crate::ir::Range;
use crate::lang;
use crate::policy::{Accesses, OpKind};
use crate::target::{Isa, Target};

const BLUR: &str = "
    input a: f32[x, y]
    f(x, y) = a(x, y) * 3
    output g(x, y) = f(x, y) - f(x, y + 2)";

const PRODUCT: &str = "
    input a: f32[x, y]
    output g(x, y) += a(k, y) * a(x, k) over k in 0..50";

/// With an output of 100 by 20, and `a` larger.
fn try_counts(source: &str, schedule: &str, effort: Effort) -> Result<Counts, CountError> {
    let pipeline = lang::parse(source).unwrap().pipeline;
    let plan = lang::parse_schedule(schedule, &pipeline).unwrap().apply(&pipeline).unwrap();
    let buffers = [("a", [400, 400]), ("g", [100, 20])]
        .map(|(name, it)| (name.into(), it.map(Range::from_zero).into()));
    let options = Options { target: Target::generic(Isa::Avx512), strict_float: false };
    count(&plan, &options, &Sizes { buffers: buffers.into(), ..Sizes::default() }, effort)
}

fn counts(source: &str, schedule: &str, func: &str, stage: usize) -> StageCounts {
    try_counts(source, schedule, Effort::Exact).unwrap()[&(func.into(), stage)].clone()
}

#[test]
fn points_include_overlaps_and_tails() {
    let f = |schedule: &str| {
        counts(BLUR, &format!("g.split(y, yo, yi, 8, guard).parallel(yo) {schedule}"), "f", 0)
    };
    let tiles = f("f.compute_at(g, yo)");
    assert_eq!((tiles.points, tiles.heap_allocations), (100.0 * (10.0 + 10.0 + 6.0), 3.0));
    assert_eq!(f("f.compute_at(g, yo).vectorize(x, 16, round_up)").points, 112.0 * 26.0);
    assert_eq!(f("f.compute_at(g, yi).store_at(g, yo)").points, 100.0 * 26.0);
    assert_eq!(f("f.compute_at(g, yi)").heap_allocations, 20.0);
    assert_eq!(f("f.compute_at(g, yi).hoist_storage(g, yo)").heap_allocations, 3.0);
    assert_eq!(f("f.compute_at(g, x)").heap_allocations, 0.0);
    assert_eq!(counts(BLUR, "g.split(y, yo, yi, 8, guard).parallel(yo)", "g", 0).tasks, 3.0);
}

#[test]
fn operations_are_counted_in_native_vectors_and_a_partial_one_is_whole() {
    let (g, vectors) = (counts(BLUR, "g.vectorize(x, 32, guard) f.compute_root()", "g", 0), 4.0 * 2.0 * 20.0);
    assert_eq!((g.points, g.operations.vector[OpKind::Float as usize]), (2000.0, vectors));
    assert_eq!((g.operations.loads.dense, g.operations.stores.dense), (2.0 * vectors, vectors));
    assert_eq!(g.operations.total(), 4.0 * vectors);
}

#[test]
fn loads_are_told_apart_and_hoisted() {
    let source =
        "input a: f32[x, y] output g(x, y) = a(3 * x, y) + a(x / 2, y) + a(y, x) + a(x, y) + a(0, y)";
    let loads = counts(source, "g.vectorize(x, 4, guard)", "g", 0).operations.loads;
    assert_eq!(
        loads,
        Accesses { scalar: 20.0, dense: 500.0, strided: 1500.0, stretched: 500.0, lanes: 2000.0 }
    );
}

#[test]
fn sums_stay_in_registers_where_the_reduction_is_innermost() {
    let stores = |order: &str| {
        let schedule = format!(
            "g.update(0).split(x, x, xi, 4, guard).split(y, y, yi, 2, guard).reorder({order}).vectorize(xi).unroll(yi)"
        );
        counts(PRODUCT, &schedule, "g", 1).operations.stores.dense
    };
    assert_eq!(stores("xi, yi, x, k, y"), 500.0 * 50.0);
    // The tile of the `accumulate` pass is filled, and written back by the loop and then to the output.
    assert!((500.0..=1500.0).contains(&stores("xi, yi, k, x, y")));
}

#[test]
fn an_inline_sum_belongs_to_its_reader() {
    let source = "input a: f32[x, y] output g(x, y) = sum(k in 0..50, a(x, y + k))";
    let all = try_counts(source, "g.vectorize(x, 4, guard)", Effort::Exact).unwrap();
    let [g] = &all.into_values().collect::<Vec<_>>()[..] else { panic!() };
    assert_eq!((g.points, g.operations.scalar[OpKind::Trip as usize]), (2000.0, 500.0 * 50.0));
    assert_eq!((g.operations.loads.total(), g.operations.stores.total()), (500.0 * 50.0, 500.0));
}

#[test]
fn sampling_comes_close_where_the_middle_of_a_loop_is_regular() {
    let schedule =
        "g.split(x, xo, xi, 7, guard).split(y, yo, yi, 2, guard).reorder(xi, yi, xo, yo) f.compute_at(g, xo)";
    let [exact, sampled] = [Effort::Exact, Effort::Sampled].map(|it| try_counts(BLUR, schedule, it).unwrap());
    for (stage, exact) in exact {
        assert_eq!(exact.operations, sampled[&stage].operations);
        assert!((sampled[&stage].points / exact.points - 1.0).abs() < 0.01);
    }
}

#[test]
fn a_region_that_the_data_decide_cannot_be_counted() {
    let source = "input a: i32[x, y] t(i) = i * 2 t(1) += t(0) output g(x, y) = t(a(x, y))";
    assert!(matches!(
        try_counts(source, "t.compute_root()", Effort::Exact),
        Err(CountError::DependsOnData(_))
    ));
}
