"""Recursive filters keep their accuracy with poles near 1, and box sums with samples of any size."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage, signal, special

STORED = Path(__file__).resolve().parents[1] / "cli/fixtures/version-1"


@pytest.mark.parametrize("sigma", [16, 150, 400, 2000])
def test_a_gaussian_of_a_step(desk, sigma):
    source = """input a: f32[x]
        param sigma: f32 = 16.0
        out = recursive_filter(a, gaussian(x, sigma), clamped)
        output out like a"""
    at = np.arange(-40_000, 40_000) + 0.5
    out = desk.run(source, "--param", f"sigma={sigma}", a=(at > 0).astype("f4"))
    assert_allclose(out, special.ndtr(at / sigma), atol=0.018)


@pytest.mark.parametrize("outlier", [3e38, np.inf, np.nan])
@pytest.mark.parametrize("radius", [0, 2, 7, 300])
def test_an_outlier_spoils_only_the_boxes_that_hold_it(desk, rng, outlier, radius):
    a = rng.random((90, 130), "f4")
    want = ndimage.uniform_filter(a.astype("f8"), 2 * radius + 1, mode="constant") * (2 * radius + 1) ** 2
    a[3, 3] = outlier
    out = desk.run(f"input a: f32[x, y]  out = box_sum(a, {radius})  output out like a", a=a)
    spoiled = np.zeros(a.shape, bool)
    spoiled[max(3 - radius, 0) : 4 + radius, max(3 - radius, 0) : 4 + radius] = True
    assert_allclose(out[~spoiled], want[~spoiled], rtol=1e-5)
    assert_allclose(out[spoiled], outlier, rtol=1e-5)


def test_a_stored_schedule_of_a_box_sum_still_opens(desk, rng):
    a = rng.random((90, 130), "f4")
    out = desk.run((STORED / "box.lw").read_text(), "--schedule", STORED / "box.schedule", a=a)
    assert_allclose(out, ndimage.uniform_filter(a * a, 9, mode="constant"), rtol=1e-5)


def test_a_high_pass_at_20_hz_is_accurate_and_tunes(desk, rng):
    b, a = (part.astype("f4") for part in signal.butter(2, 20, "highpass", fs=48_000))
    source = f"""input src: f32[x] estimate [200000]
        out = recursive_filter(src, biquad(x, {", ".join(repr(float(it)) for it in [*b, *a[1:]])}))
        output out like src"""
    tuned = json.loads(desk.call("autotune", *desk.bind(source), "--budget", "2s", "-o", "s", "--json"))
    assert tuned["failures"] == 0
    src = rng.random(200_000, "f4")
    want = signal.lfilter(b.astype("f8"), a.astype("f8"), src.astype("f8"))
    assert_allclose(desk.run(source, "--schedule", "s", src=src), want, atol=1e-5)
