"""The recursive filters in `datasets/pipelines`, as scipy and numpy compute them in f64."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, signal

Array = NDArray[Any]

# Rows of b0, b1, b2, 1, a1, a2, rounded as the pipelines round them.
BIQUAD = np.array([[0.06745527, 0.13491055, 0.06745527, 1, -1.1429805, 0.4128016]], np.float32)
SIGMA = 16


def peak(hertz: float, decibels: float) -> list[float]:
    a, w = 10 ** (decibels / 40), 2 * np.pi * hertz / 48000
    alpha, middle = np.sin(w) / 2, -2 * np.cos(w)
    section = [1 + alpha * a, middle, 1 - alpha * a, 1 + alpha / a, middle, 1 - alpha / a]
    return [number / section[3] for number in section]


EQUALIZER = np.array([peak(200, 4), peak(800, -3), peak(2500, 2), peak(8000, -5)], np.float32)

EXACT: dict[str, Callable[[Array], Array]] = {
    "biquad": lambda src: signal.lfilter(BIQUAD[0, :3], BIQUAD[0, 3:], src.astype(float)),
    "equalizer": lambda src: signal.sosfilt(EQUALIZER.astype(float), src.astype(float)),
    "summed_area": lambda src: src.cumsum(0, np.uint32).cumsum(1, np.uint32),
    "gaussian_iir": lambda src: ndimage.gaussian_filter(src.astype(float), SIGMA, mode="nearest"),
}
# The Gaussian is another filter than scipy's, with another border, and so is judged away from that.
TOLERANCES = {"biquad": 2e-6, "equalizer": 1e-4, "summed_area": 0, "gaussian_iir": 1e-2}
MARGINS = {"gaussian_iir": 4 * SIGMA}


def noise(name: str, shape: tuple[int, ...]) -> Array:
    rng = np.random.default_rng(0)
    return rng.integers(0, 256, shape, np.uint8) if name == "summed_area" else rng.random(shape, np.float32)


def check(name: str, src: Array, out: Array) -> None:
    inside = tuple(slice(MARGINS.get(name, 0), extent - MARGINS.get(name, 0)) for extent in src.shape)
    np.testing.assert_allclose(out[inside], EXACT[name](src)[inside], rtol=0, atol=TOLERANCES[name])
