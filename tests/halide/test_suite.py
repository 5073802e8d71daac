"""The suite, scheduled for its real sizes, gives the same result here and in Halide at small ones."""

import json
import os
import runpy
import subprocess
import sys

import halide as hl
import numpy as np
import pytest
from comparison.contest import check_output, mentions_floats
from comparison.forked import Failure, Forked
from comparison.peer import shape_of
from comparison.suite import MANUAL, PIPELINES, SUITE
from harness import BINARY, ROOT, call, for_halide


def small(buffer):
    """Extents that are equal stay so."""
    return [extent if extent <= 32 else 35 + extent % 97 for extent in shape_of(buffer)]


def scheduled_in_halide(source, schedule, emitted):
    call("emit", source, "--schedule", schedule, "--as", "halide-py", "--algorithm", "-o", emitted)
    module = runpy.run_path(str(emitted))
    pipeline, inputs, _ = module["define_pipeline"]()
    module["apply_schedule"](pipeline)
    return pipeline, inputs


@pytest.mark.parametrize("source", SUITE, ids=lambda source: source.stem)
def test_suite(source, tmp_path):
    schedule, emitted, result = tmp_path / "found.schedule", tmp_path / "emitted.py", tmp_path / "out.npy"
    call("schedule", source, "--beam", 2, "--profile", "halide", "-o", schedule)
    # Halide must accept the schedule whole; `scripts/compare` runs it so.
    whole, _ = scheduled_in_halide(source, schedule, emitted)
    whole.compile_to_module(whole.infer_arguments(), "whole", hl.get_jit_target_from_environment())
    pipeline, inputs = scheduled_in_halide(source, for_halide(schedule, source.stem), emitted)

    rng, flags = np.random.default_rng(0), []
    for name, image in inputs.items():
        buffer = hl.Buffer(image.type(), small(image))
        data = np.asarray(buffer)
        data[...] = rng.random(data.shape) if data.dtype.kind == "f" else rng.integers(0, 1024, data.shape)
        image.set(buffer)
        np.save(tmp_path / f"{name}.npy", data)
        flags.append(f"--input={name}={tmp_path}/{name}.npy")

    (output,) = pipeline.outputs()
    want = hl.Buffer(output.type(), small(output.output_buffer()))
    pipeline.realize(want)
    call("run", source, "--schedule", schedule, *flags, "--output", result)
    check_output(np.asarray(want), np.load(result), mentions_floats(emitted), "Halide")


@pytest.mark.parametrize("name", sorted(str(path.relative_to(MANUAL)) for path in MANUAL.rglob("*.schedule")))
def test_the_manual_schedule_lowers(name, tmp_path):
    manual = MANUAL / name
    source = next(PIPELINES.rglob(f"{manual.stem}.lw"))
    call("emit", source, "--schedule", manual, "--as", "loops", "-o", tmp_path / "loops")
    assert "parallel" in (tmp_path / "loops").read_text()


def test_the_output_check_sees_one_wrong_column():
    want = np.random.default_rng(0).integers(0, 250, (1536, 2560), np.uint8)
    check_output(want, want + 1, True, "Halide")
    got = want.copy()
    got[:, -1] += 2
    for actual, uses_floats in [(got, True), (want + 1, False)]:
        with pytest.raises(Failure, match="WRONG"):
            check_output(want, actual, uses_floats, "Halide")


def test_halides_warnings_stay_out_of_the_report(capfd):
    def warn():
        x, f = hl.Var("x"), hl.Func("f")
        f[x] = x
        f[x] += 1
        f.vectorize(x, 4).compile_jit()
        yield

    Forked(warn).next()
    printed = capfd.readouterr()
    assert printed.out == "" and "has not been scheduled" in printed.err


def test_the_comparison_goes_on_past_a_failure(tmp_path):
    source = tmp_path / "tiny.lw"
    source.write_text("input a: u8[x, y] estimate [256, 64]\noutput b(x, y) like a = a(x, y) / 3")
    (tmp_path / "tiny.schedule").write_text("b.vectorize(z, 8)")
    flags = [source, "--binary", BINARY, "--schedules", tmp_path, "--rounds", "1", "--json"]
    environment = {"PYTHONPATH": ROOT / "scripts", "XDG_CACHE_HOME": tmp_path, "PATH": os.environ["PATH"]}
    done = subprocess.run(
        [sys.executable, "-m", "comparison", *flags], env=environment, stdout=subprocess.PIPE
    )
    report = json.loads(done.stdout)["pipelines"]["tiny"]
    assert done.returncode == 1
    assert "no loop `z`" in report["contenders"]["ours-loopwright"]["error"]
    assert report["contenders"]["adams-loopwright"]["checked_against"] == "adams-halide"
    assert report["contenders"]["adams-halide"]["beam"] == 32
    assert report["ratios"]["run_same_schedule_adams"] > 0 and report["ratios"]["speedup_over_adams"] is None
