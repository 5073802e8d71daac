"""`f16` and `bf16` against numpy."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

MODES = pytest.mark.parametrize("mode", [[], ["--interpret"]], ids=["compiled", "interpreted"])
EVERY_HALF = np.arange(1 << 16, dtype="u2")


def from_bf16(bits):
    return (bits.astype("u4") << 16).view("f4")


def near_ties(values):
    """The values, the midpoints between them, and the floats on each side of those."""
    ordered = np.unique(values[np.isfinite(values)]).astype("f8")
    middles = ((ordered[1:] + ordered[:-1]) / 2).astype("f4")
    beside = [np.nextafter(middles, np.float32(end)) for end in (-np.inf, np.inf)]
    return np.concatenate([values, middles, *beside, np.float32([65519.996, 65520, -1e30, 1e-30])])


@MODES
def test_every_half_is_read_exactly(desk, mode):
    source = "input a: {}[x]  output out(x) like a = f32(a(x))"
    a = EVERY_HALF.view("f2")
    assert_array_equal(desk.run(source.format("f16"), *mode, a=a), a.astype("f4"))
    assert_array_equal(desk.run(source.format("bf16"), *mode, a=EVERY_HALF), from_bf16(EVERY_HALF))


@MODES
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_an_f16_is_rounded_to_nearest_even(desk, mode):
    a = near_ties(EVERY_HALF.view("f2").astype("f4"))
    out = desk.run("input a: f32[x]  output out(x) like a = f16(a(x))", *mode, a=a)
    assert out.dtype == "f2"
    assert_array_equal(out, a.astype("f2"))
    assert_array_equal(np.signbit(out[a == 0]), np.signbit(a[a == 0]))


@MODES
def test_a_bf16_is_rounded_to_nearest_even(desk, mode):
    a = np.float32([1, 1 + 2**-8, 1 + 3 * 2**-8, 1 + 2**-8 + 2**-20, -3.4e38, np.inf, 0])
    a = np.append(a, np.uint32([0x7F800001, 0xFFFFFFFF]).view("f4"))
    out = desk.run("input a: f32[x]  output out(x) like a = bf16(a(x))", *mode, a=a)
    assert_array_equal(from_bf16(out), [1, 1, 1 + 2**-6, 1 + 2**-7, -np.inf, np.inf, 0, np.nan, np.nan])


def test_halves_are_computed_with_as_f32_and_can_be_tuned(desk, rng):
    a = rng.random((40, 300)).astype("f2")
    source = """input a: f16[x, y]
    edge = repeat_edge(a)
    padded = constant_exterior(a, 0)
    squares(x, y) = f16(edge(x, y) * edge(x, y))
    output out(x, y) like a = f16(sum(k in 0..40, squares(x, k)) * 0.1 + max(padded(x - 1, y), 0))"""
    wide = a.astype("f4")
    squares = (wide * wide).astype("f2").astype("f4")
    assert_allclose(
        desk.run(source, a=a), squares.sum(0) * 0.1 + np.pad(wide, [(0, 0), (1, 0)])[:, :-1], rtol=1e-3
    )
    assert (
        json.loads(desk.call("autotune", *desk.bind(source, a=a), "--budget=1s", "--json"))["failures"] == 0
    )
    assert_array_equal(
        desk.run(desk.call("emit", "p.lw", "--as=lw"), "--interpret", a=a),
        desk.run(source, "--interpret", a=a),
    )


def test_a_parameter_cannot_be_a_half(desk):
    assert "only inputs and Funcs can be f16" in desk.refusal("param p: f16 = 1  output out() = f32(p)")
