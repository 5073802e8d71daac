"""`erf`, `inf`, `sort` and `median` against numpy and the standard library."""

import math

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

MODES = pytest.mark.parametrize(
    "mode", [[], ["--strict-float"], ["--interpret"]], ids=["default", "strict", "interpreted"]
)


@MODES
@pytest.mark.parametrize("bits", [32, 64])
def test_erf_is_right_to_a_few_units_in_the_last_place(desk, mode, bits):
    edges = [0.0, 1e-30, -1e-10, 1e30, np.inf, -np.inf, np.nan]
    a = np.array([*np.linspace(-7, 7, 20_001), *edges], f"f{bits // 8}")
    out = desk.run(f"input a: f{bits}[x]  output out(x) like a = erf(a(x))", *mode, a=a)
    assert_allclose(out, [math.erf(value) for value in a], rtol={32: 5e-7, 64: 2e-15}[bits])


@MODES
def test_inf_masks_a_value_out(desk, mode):
    a = np.arange(5, dtype="f4")
    out = desk.run("input a: f32[x]  output out(x) like a = exp(select(x < 2, -inf, 0.0 * a(x)))", *mode, a=a)
    assert_array_equal(out, [0, 0, 1, 1, 1])


@pytest.mark.parametrize("side", [1, 2, 3, 5, 7])
def test_the_median_of_a_square(desk, side):
    a = np.random.default_rng(side).integers(0, 256, (20, 90), "u1")
    source = f"""input a: u8[x, y]
    median(x, y) = median([a(x + i, y + j) for j in 0..{side} for i in 0..{side}])
    output out(x, y) like [a.x.extent - {side - 1}, a.y.extent - {side - 1}] =
        median(x, y)"""
    windows = sliding_window_view(a, (side, side)).reshape(21 - side, 91 - side, -1)
    assert_array_equal(desk.run(source, a=a), np.sort(windows)[..., side * side // 2])


def test_a_sorted_list_has_the_common_type_of_its_items(desk):
    a = np.random.default_rng(0).integers(-100, 100, (40, 5), "i1")
    source = """input a: i8[c, x]
    output out(c, x) like [6, a.x.extent] = mux(c, sort([a(k, x) for k in 0..5], 0.5))"""
    assert_array_equal(desk.run(source, a=a), np.sort(np.c_[a, np.full(40, 0.5)]))


def test_a_func_may_have_the_name_of_one(desk):
    a = np.arange(5, dtype="f4")
    source = "input a: f32[x]  `erf`(x) = a(x) + 1  inf = 2  output out(x) like a = erf(x) * inf"
    assert_array_equal(desk.run(source, a=a), 2 * a + 2)
