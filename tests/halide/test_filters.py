"""The recursive filters agree with scipy and numpy, here and in Halide."""

import halide as hl
import numpy as np
import pytest
from comparison import examples
from harness import ROOT, call, for_halide
from scipy import signal
from test_suite import scheduled_in_halide

SHAPES = {"biquad": (40_001,), "equalizer": (40_001,), "summed_area": (131, 301), "gaussian_iir": (211, 301)}
# Pictures have lines enough for vectors, so whether the search tiles them depends on the machine.
TILED = {"summed_area": "out.tile_scans(x, 32, y, 16)", "gaussian_iir": "out.tile_scans(y, 32)"}


def run(source, schedule, src, folder, *flags):
    np.save(folder / "src.npy", src)
    call(
        "run",
        source,
        "--schedule",
        schedule,
        "--input",
        folder / "src.npy",
        "--output",
        folder / "out.npy",
        *flags,
    )
    return np.load(folder / "out.npy")


@pytest.mark.parametrize(("name", "kept"), [*((name, "") for name in SHAPES), *TILED.items()])
def test_example(name, kept, tmp_path):
    source, schedule = ROOT / f"datasets/pipelines/{name}.lw", tmp_path / "found.schedule"
    schedule.write_text(kept)
    call("schedule", source, "--threads", 2, "--keep", schedule, "-o", schedule)
    assert "tile_scans" in schedule.read_text() or name in TILED
    src = examples.noise(name, SHAPES[name])
    if name == "gaussian_iir":
        src[:, 150:] += 0.25
    ours = run(source, schedule, src, tmp_path)
    examples.check(name, src, ours)

    pipeline, inputs = scheduled_in_halide(source, for_halide(schedule, name), tmp_path / "emitted.py")
    theirs = np.empty_like(ours)
    inputs["src"].set(hl.Buffer(src))
    pipeline.realize(hl.Buffer(theirs))
    np.testing.assert_allclose(theirs, ours, rtol=0, atol=min(examples.TOLERANCES[name], 2e-4))


@pytest.mark.parametrize("distance", [1e-1, 1e-2, 1e-3])
def test_only_the_last_digit_is_rounded(distance, tmp_path):
    """The poles are about `distance` from 1."""
    b, a = (part.astype(np.float32) for part in signal.butter(2, distance / np.pi))
    flags = [
        f"--param={name}={float(value)!r}"
        for name, value in zip(["b0", "b1", "b2", "a1", "a2"], [*b, *a[1:]], strict=True)
    ]
    src = examples.noise("biquad", (200_000,))
    exact, errors = signal.lfilter(b.astype(float), a.astype(float), src.astype(float)), []
    for text in ["", "out.tile_scans(x, 256)"]:
        (tmp_path / "given.schedule").write_text(text)
        out = run(ROOT / "datasets/pipelines/biquad.lw", tmp_path / "given.schedule", src, tmp_path, *flags)
        errors.append(np.abs(out - exact).max() / np.abs(exact).max())
    print(f"{distance}: serial {errors[0]:.1e}, tiled {errors[1]:.1e}")
    assert max(errors) < 2e-7
