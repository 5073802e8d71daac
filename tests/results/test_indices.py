"""No data leads an access astray, and what the interpreter can run, the compiler can."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

TABLE = np.array([10, 20, 30, 40], "u1")
HOSTILE = [np.nan, np.inf, -np.inf, 1e10, 1e20, -1e30, 3e38]


@pytest.mark.parametrize("mode", [[], ["--strict-float"]], ids=["default", "strict"])
@pytest.mark.parametrize(
    "index",
    [
        "i32(max(0.0, min(3.0, a(x))))",
        "i32(clamp(a(x) / a(x), 0.0, 1.0) * 1.5)",
        "i32(a(x) % 3.0)",
        "i32(1.4 * sin(a(x) - 1.5) + 1.5)",
        "i32(min(u32(a(x)), 3))",
    ],
)
def test_an_index_made_of_floats_stays_in_its_table(desk, index, mode):
    a = np.tile(np.array([1.5, *HOSTILE], "f4"), 50)
    out = desk.run(f"input a: f32[x]  input t: u8[i]  output out(x) like a = t({index})", *mode, a=a, t=TABLE)
    assert (out[::8] == 20).all() and np.isin(out, TABLE).all()


def test_the_slope_of_a_flat_patch_stays_in_its_table(desk):
    source = """input a: u8[x, y]
        input t: u8[i]
        e = repeat_edge(a)
        dx(x, y) = f32(e(x + 1, y)) - f32(e(x, y))
        dy(x, y) = f32(e(x, y + 1)) - f32(e(x, y))
        output out(x, y) like a = t(i32(max(0.0, min(3.0, dy(x, y) / dx(x, y)))))"""
    assert (desk.run(source, a=np.full((64, 64), 7, "u1"), t=TABLE) == 40).all()


@pytest.mark.parametrize(("condition", "terms"), [("z > 2000000000", 0), ("z < 2147483647", 4)])
def test_a_where_with_a_vast_constant(desk, condition, terms):
    source = f"""input a: i32[x, y]
        e = repeat_edge(a)
        f(x, y) = e(x, y) + e(x + 1, y)
        output out(x, y) like a = a(x, y) + sum(z in 0..4 where {condition}, f(x, y + 2 * z))"""
    assert (desk.run(source, a=np.ones((300, 200), "i4")) == 1 + 2 * terms).all()


@pytest.mark.parametrize("peak", ["clamp(peak().0, 0, a.x.max)", "peak().0"])
def test_an_index_from_a_reduction(desk, rng, peak):
    source = f"""input a: f32[x] estimate [100000]
        peak() = argmax(r in a.x, a(r))
        e = repeat_edge(a)
        output out(x) like [9] = e({peak} + x - 4)"""
    a = rng.random(100_000, "f4")
    assert_array_equal(desk.run(source, a=a), a[a.argmax() - 4 :][:9])


def test_an_input_is_read_where_data_says_or_not_at_all(desk, rng):
    source = "input at: i32[x]  input t: u8[i]  output out(x) like at = t(at(x))"
    at = rng.integers(0, 4, 300, "i4")
    assert_array_equal(desk.run(source, at=at, t=TABLE), TABLE[at])
    for stray in [4, -1, 2**31 - 1]:
        at[123] = stray
        assert "reads `t` outside the coordinates 0 to 3" in desk.refusal(source, at=at, t=TABLE)


def test_a_histogram_of_values_with_no_bounds(desk, rng):
    source = "input a: i32[x]  output out(i) like [16] = 0  out(a(r)) += 1 over r in a.x"
    a = np.append(rng.integers(-5, 25, 999, "i4"), np.array([2**31 - 1, -(2**31)], "i4"))
    assert_array_equal(desk.run(source, a=a), np.bincount(a[(a >= 0) & (a < 16)]))


def test_a_stored_func_is_read_where_data_says(desk, rng):
    source = """input a: i32[x]
        input at: i32[x]
        e = repeat_edge(a)
        total(x) = e(x)
        total(r) += total(r - 1) over r in 1..a.x.extent
        output out(x) like at = total(at(x))"""
    a, at = rng.integers(0, 9, 200, "i4"), rng.integers(0, 200, 77, "i4")
    assert_array_equal(desk.run(source, a=a, at=at), a.cumsum()[at])


@pytest.mark.parametrize("along", ["total(r, y) += total(r - 1, y)", "total(x, r) += total(x, r - 1)"])
def test_only_the_rows_that_shorts_pick_are_scanned(desk, rng, along):
    source = f"""input a: i32[x, y]
        input row: i16[x, y]
        e = repeat_edge(a)
        total(x, y) = e(x, y)
        {along} over r in 1..30
        output out(x, y) like a = total(x, i32(row(x, y)))"""
    a, row = rng.integers(0, 9, (30, 30), "i4"), rng.integers(0, 30, (30, 30), "i2")
    want = np.take_along_axis(a.cumsum(axis=int("(r, y)" in along)), row, axis=0)
    assert_array_equal(desk.run(source, a=a, row=row), want)
    assert "total.window" in desk.call("emit", *desk.bind(source, a=a, row=row), "--as", "loops")


def test_a_histogram_of_shorts_is_looked_up_without_a_pass_over_them(desk, rng):
    source = """input a: u16[x, c]
        count(v, c) = 0
        count(i32(a(r, c)), c) += 1 over r in a.x
        output out(x, c) like a = count(i32(a(x, c)), c)"""
    a = rng.integers(0, 9, (3, 50), "u2") * 8000
    assert_array_equal(desk.run(source, a=a), [np.bincount(it)[it] for it in a])
    assert "window" not in desk.call("emit", *desk.bind(source, a=a), "--as", "loops")


def test_an_output_is_read_at_an_offset_by_another(desk, rng):
    source = """input a: i32[x]
        e = repeat_edge(a)
        output twice(x) like a = 2 * e(x)
        output out(x) like a = twice(x + 1) - twice(x)"""
    a = rng.integers(0, 99, 500, "i4")
    assert_array_equal(desk.run(source, "--output", "twice=twice.npy", a=a), 2 * np.diff(a, append=a[-1]))
    assert_array_equal(np.load("twice.npy"), 2 * a)


def test_a_resize_by_a_parameter_is_tuned_and_runs_at_other_scales(desk, rng):
    source = """input a: f32[x, y] estimate [400, 300]
        param scale: f32 = 2.5
        e = repeat_edge(a)
        first(x) = i32(floor(f32(x) * scale))
        v(x, y) = sum(k in 0..4, e(x, first(y) + k))
        output out(x, y) like [160, 120] = sum(k in 0..4, v(first(x) + k, y))"""
    tuned = json.loads(desk.call("autotune", *desk.bind(source), "--budget", "1s", "-o", "s", "--json"))
    assert tuned["failures"] == 0
    a = rng.random((300, 400), "f4")
    for flags in [["--param", f"scale={scale}"] for scale in (2.5, 0.3, -1.0)]:
        want = desk.run(source, "--interpret", *flags, a=a)
        assert_allclose(desk.run(source, "--schedule", "s", *flags, a=a), want, rtol=1e-5)


def test_a_remap_by_shorts_is_tuned(desk, rng):
    source = """input a: f32[x, y] estimate [80, 60]
        input u: i16[x, y] estimate [80, 60]
        input v: i16[x, y] estimate [80, 60]
        e = repeat_edge(a)
        g(x, y) = e(x, y) + e(x + 1, y)
        output out(x, y) like u = g(u(x, y), v(x, y))"""
    desk.call("autotune", *desk.bind(source), "--budget", "1s", "-o", "s")
    a, (u, v) = rng.random((60, 80), "f4"), rng.integers(-20, 100, (2, 60, 80), "i2")
    want = a[v.clip(0, 59), u.clip(0, 79)] + a[v.clip(0, 59), (u + 1).clip(0, 79)]
    assert_array_equal(desk.run(source, "--schedule", "s", a=a, u=u, v=v), want)


def test_the_search_bounds_each_way_of_rounding(desk):
    def seconds(rounding):
        source = f"""input a: f32[x, y] estimate [2000, 2000]
            e = repeat_edge(a)
            g(x, y) = exp(e(x, y)) + sqrt(e(x + 1, y))
            output out(x, y) like a = g(i32({rounding}(f32(x) / 8.0)), i32({rounding}(f32(y) / 8.0)))"""
        return json.loads(desk.call("schedule", *desk.bind(source), "--json"))["predicted_seconds"]

    assert_allclose([seconds(way) for way in ["ceil", "round", "trunc"]], seconds("floor"), rtol=0.3)


@pytest.mark.parametrize("at", ["x + j", "min(x + j, a.x.max)", "clamp(x + j, a.x.min, a.x.max)"])
def test_a_reduction_under_a_where_needs_no_more_of_its_input(desk, at):
    a = np.arange(60, dtype="i4").reshape(3, 20)
    source = f"""input a: i32[x, y]
    column(x) = sum(k in a.y, a(x, k))
    output out(x) like [a.x.extent] = sum(j in 0..9 where x + j <= a.x.max, column({at}))
    schedule {{ out.vectorize(x, 4, guard) }}"""
    assert_array_equal(desk.run(source, a=a), [a[:, x : x + 9].sum() for x in range(20)])


def test_a_factored_reduction_needs_no_more_of_its_producers_input(desk):
    a = np.arange(111, dtype="i4").reshape(3, 37)
    source = """input a: i32[x, y]
    column(x) = sum(k in a.y, a(x, k))
    output out() += column(r) over r in a.x
    schedule { out.update(0).split(r, step, lanes, 8).rfactor(lanes, lane as partial) }"""
    assert desk.run(source, a=a) == a.sum()


@pytest.mark.parametrize("first", ["def first(x)", "first(x)"])
def test_a_resize_by_a_parameter_has_bounds_without_a_pass_over_its_points(desk, first):
    a = np.arange(300, dtype="f4")
    source = f"""input a: f32[x]
    param scale: f32 = 1.5
    edge = repeat_edge(a)
    twice(x) = 2 * edge(x)
    {first} = i32(floor((f32(x) + 0.5) * scale - 0.5)) - 2
    output out(x) like [100] = sum(k in 0..6, twice(first(x) + k))
    schedule {{ out.split(x, xo, xi, 16, guard)  twice.compute_at(out, xo) }}"""
    at = np.floor((np.arange(100) + 0.5) * 1.5 - 0.5).astype(int)[:, None] + np.arange(-2, 4)
    assert_array_equal(desk.run(source, a=a), 2 * a[at.clip(0)].sum(axis=1))
    assert "window" not in desk.call("emit", "p.lw", "--as", "loops")
