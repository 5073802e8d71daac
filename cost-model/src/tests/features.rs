//! A value for each feature, worked out by hand.

use super::*;

/// Checks `expected` of `stage`, and gives the names of those that are not zero.
fn check(stage: &StageFacts, expected: &[(&'static str, f64)]) -> Vec<&'static str> {
    for &(name, value) in expected {
        assert!(
            (feature(stage, name) - value).abs() < 1e-9,
            "{name} is {}, not {value}",
            feature(stage, name)
        );
    }
    expected.iter().filter(|(_, value)| *value != 0.0).map(|(name, _)| *name).collect()
}

fn log16(value: f64) -> f64 {
    value.log(16.0)
}

/// 16 strips of 256 by 10 points, with a load, a product and a store for each 16.
fn strips() -> Vec<&'static str> {
    let schedule = "g.split(y, yo, yi, 8, guard).parallel(yo) f.compute_at(g, yo).vectorize(x, 16, guard)";
    let expected = [
        ("threads", log16(4.0)),
        ("points", log16(40960.0 / 65536.0) / 2.0),
        ("recomputation", log16(160.0 / 130.0)),
        ("lane_use", 1.0),
        ("inner_trips", log16(16.0) / 2.0),
        ("points_per_realization", log16(2560.0 / 4096.0) / 2.0),
        ("tasks_per_thread", log16(16.0 / 4.0) / 2.0),
        ("code_size", log16(3.0 / 16.0)),
        ("register_pressure", 1.0 / 32.0),
        ("loads_per_instruction", 1.0 / 3.0),
        // A row of 16 cache lines is padded to 17.
        ("allocation_in_level_1", log16(17.0 * 64.0 * 10.0 / 32768.0)),
        ("working_set_in_level_1", log16(2.0 * 10240.0 / 32768.0)),
        ("imports_in_level_3", log16(256.0 * 130.0 * 4.0 / 33_554_432.0) / 2.0),
        ("is_float", 1.0),
        ("is_on_heap", 1.0),
        ("follows_rows", 1.0),
        ("depth", log16(2.0)),
        ("blocks_per_row", log16(16.0)),
        ("streams", log16(2.0)),
        ("instructions_per_block", log16(3.0 / 16.0)),
        ("sweep_in_level_1", log16(2048.0 / 32768.0) / 2.0),
        ("is_update", 0.0),
        ("is_output", 0.0),
        ("is_root", 0.0),
        ("is_serial", 0.0),
        ("is_scalar", 0.0),
        ("is_specialized", 0.0),
        ("slides", 0.0),
        ("has_one_trip", 0.0),
        ("has_inline_loops", 0.0),
        ("reduces_innermost", 0.0),
    ];
    check(&facts(BLUR, schedule)[1], &expected)
}

/// Four rows of two native vectors, through 96 steps.
fn register_tile() -> Vec<&'static str> {
    let expected = [
        ("is_update", 1.0),
        ("vectors_per_value", log16(2.0)),
        ("vectors_per_widest_value", log16(2.0)),
        ("copies", log16(4.0)),
        ("reduction_trips", log16(96.0) / 2.0),
        ("reduces_innermost", 1.0),
        ("accumulates_in_registers", 1.0),
        ("streams", log16(1.0 + 4.0 + 1.0)),
        ("instructions_per_byte", 0.5),
        ("is_on_heap", 0.0),
        ("follows_rows", 0.0),
        ("has_guarded_copies", 0.0),
    ];
    check(&facts(PRODUCT, REGISTER_TILE)[2], &expected)
}

/// Scalar code that reads 16 MiB down its columns, and writes 32 MiB.
fn columns() -> Vec<&'static str> {
    let source =
        "input a: u8[x, y] estimate [4096, 4096] output g(x, y) estimate [4096, 4096] = u16(a(y, x))";
    let expected = [
        ("is_output", 1.0),
        ("is_root", 1.0),
        ("is_serial", 1.0),
        ("is_scalar", 1.0),
        ("is_float", 0.0),
        ("element_bytes", -0.5),
        ("widest_bytes", -0.5),
        ("narrowest_bytes", -1.0),
        ("working_set_in_level_2", 1.0),
        ("resident_in_level_2", 1.0),
        ("resident_in_level_3", log16(48.0 / 32.0)),
        ("external_in_level_3", log16(48.0 / 32.0)),
        ("sweep_segments", log16(1.0 + 4096.0) / 2.0),
        // Each line that is read is a page from the last.
        ("sweep_crowding", log16((4096.0 * 4096.0 + 8192.0) / (4096.0 * 64.0 + 8192.0))),
        ("written_rows", log16(2.0)),
    ];
    check(&facts(source, "")[0], &expected)
}

const PIXELS: &str = "
    input a: u8[c, x, y] estimate [3, 64, 8]
    output g(c, x, y) estimate [3, 64, 8] = 255 - a(c, x, y)";
const CHANNELS: &str = "g.split(c, c, ci, 3).split(x, x, xi, 32).reorder(xi, ci, x).vectorize(xi).unroll(ci)";

fn flags() -> Vec<&'static str> {
    let (pipeline, sizes, schedule) = parse(BLUR, "");
    let target = Target::generic(Isa::Avx2);
    let nest = LoopNest::of(
        &pipeline,
        &sizes,
        &Options { target, strict_float: false },
        Profile::LOOPWRIGHT,
        &schedule,
    );
    let words = "input a: i16[x, k] estimate [64, 32]
        output g(x) estimate [64] += i32(a(x, k)) * i32(a(0, k)) over k in 0..32";
    let pairs =
        "g.update(0).split(x, x, xi, 16).split(k, k, ki, 2).reorder(xi, ki, k).vectorize(xi).unroll(ki)";
    let all = [
        check(&facts(words, pairs)[1], &[("joined_share", 0.5)]),
        check(&StageFacts::of_nest(&nest.unwrap())[0], &[("vector_bytes", log16(0.5))]),
        check(&facts(BLUR, "f.store_root().compute_at(g, y)")[1], &[("slides", 1.0)]),
        check(&facts(BLUR, "g.unroll(x, 2, guard)")[0], &[("has_guarded_copies", 1.0)]),
        check(&facts(BLUR, "g.specialize(g.x.extent > 9)")[0], &[("is_specialized", 1.0)]),
        check(&facts(PRODUCT, REGISTER_TILE)[1], &[("has_one_trip", 0.0)]),
        check(&facts(PRODUCT, "c_sum.compute_at(c, j)")[1], &[("has_one_trip", 1.0)]),
        check(&facts(PRODUCT, "")[0], &[("has_inline_loops", 1.0)]),
        check(&facts(BLUR, "g.split(x, x, xi, 32).parallel(x)")[0], &[("threads_per_page", log16(32.0))]),
        check(&facts(BLUR, "g.parallel(y)")[0], &[("threads_per_page", 0.0)]),
        check(
            &facts(PIXELS, &format!("a.specialize_layout(3) g.specialize_layout(3) {CHANNELS}"))[0],
            &[("is_woven", 1.0)],
        ),
    ];
    all.concat()
}

#[test]
fn every_feature_has_the_value_that_was_worked_out() {
    let checked = [strips(), register_tile(), columns(), flags()].concat();
    let unchecked: Vec<_> =
        FEATURES.iter().map(|it| it.name).filter(|name| !checked.contains(name)).collect();
    assert_eq!(unchecked, [""; 0]);
}
