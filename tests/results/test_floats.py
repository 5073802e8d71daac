"""Zeros, infinities and NaN mean the same in the interpreter and in both float modes."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

EDGES = np.array([0.0, 1e-40, 0.5, 1.0, -1.0, 3.0, -2.5, 3e9, np.inf, -np.inf, np.nan], "f4")
A, B = np.array(list(itertools.product(EDGES, EDGES))).T


def saturated(values, dtype):
    limits = np.iinfo(dtype)
    return np.nan_to_num(values.astype("f8")).clip(limits.min, limits.max).astype(dtype)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("mode", [[], ["--strict-float"], ["--interpret"]], ids=str)
def test_the_edges_of_arithmetic(desk, mode):
    expected = {
        "1.0 / sqrt(a(x))": 1 / np.sqrt(A),
        "min(a(x), b(x))": np.fmin(A, B),
        "max(a(x), b(x))": np.fmax(A, B),
        "a(x) * 0.0": A * 0,
        "a(x) - a(x)": A - A,
        "a(x) / b(x)": A / B,
        "exp(a(x))": np.exp(A),
        "log(a(x))": np.log(A),
        "pow(a(x), b(x))": np.power(A, B),
        "tanh(a(x))": np.tanh(A),
        "f32(is_nan(a(x) + b(x)))": np.isnan(A + B),
        "f32(a(x) == a(x))": ~np.isnan(A),
        "f32(!(a(x) < b(x)))": ~(A < B),
        "f32(i32_sat(a(x)))": saturated(A, "i4"),
        "f32(u8_sat(a(x)))": saturated(A, "u1"),
    }
    source = f"""input a: f32[x]  input b: f32[x]
        output out(x, i) like [a.x.extent, {len(expected)}] = mux(i, {", ".join(expected)})"""
    for got, (text, want) in zip(desk.run(source, *mode, a=A, b=B), expected.items(), strict=True):
        assert_allclose(got, want.astype("f4"), rtol=2e-5, atol=1e-44, err_msg=text)


def test_a_softmax_with_a_mask_of_minus_infinity(desk, rng):
    source = """input a: f32[x, y]
        top(y) = maximum(r in a.x, a(r, y))
        e(x, y) = exp(a(x, y) - top(y))
        total(y) = sum(r in a.x, e(r, y))
        output out(x, y) like a = e(x, y) / total(y)"""
    a = np.where(np.tri(100, dtype=bool), rng.random((100, 100), "f4"), -np.inf)
    assert_allclose(desk.run(source, a=a), np.exp(a) / np.exp(a).sum(1, keepdims=True), rtol=1e-5)


def test_a_maximum_passes_over_missing_values(desk, rng):
    a = np.where(rng.random((40, 1000)) < 0.5, rng.random((40, 1000), "f4"), np.nan)
    out = desk.run("input a: f32[x, y]  output out(y) like [a.y.extent] = maximum(r in a.x, a(r, y))", a=a)
    assert_allclose(out, np.nanmax(a, 1), rtol=0)


@pytest.mark.parametrize("function", ["sin", "tan", "tanh", "sinh", "asin", "atan", "asinh", "atanh", "sqrt"])
def test_a_zero_keeps_its_sign(desk, function):
    a = np.tile(np.array([0.0, -0.0], "f4"), 20)
    out = desk.run(f"input a: f32[x]  output out(x) like a = 1.0 / {function}(a(x))", a=a)
    assert (out == np.tile([np.inf, -np.inf], 20)).all()
