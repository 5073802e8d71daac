"""What real generators have in them, through the plug-in."""

import json
import re
import subprocess
import sys
from pathlib import Path

import halide as hl
import numpy as np
import pytest
from cases import Edge, c, func, x, xi, xo, y, yi, yo
from harness import BINARY, ROOT
from numpy.testing import assert_allclose, assert_array_equal

rng = np.random.default_rng(0)


@pytest.fixture(autouse=True)
def executable(plugin, monkeypatch):
    monkeypatch.setenv("LOOPWRIGHT", str(Path(BINARY).resolve()))


def autoschedule(out, *extents, target="x86-64-linux-sse41", **params):
    """The pipeline, and the source of its schedule. The default target gives one schedule on any machine."""
    if extents:
        out.set_estimates([(0, extent) for extent in extents])
    pipeline, params = hl.Pipeline(out), hl.AutoschedulerParams("Loopwright", {"parallelism": "2", **params})
    return pipeline, pipeline.apply_autoscheduler(hl.Target(target), params).schedule_source


def image(data, name="src"):
    buffer = hl.Buffer(data).copy()
    param = hl.ImageParam(buffer.type(), data.ndim, name)
    param.set_estimates([(0, extent) for extent in data.shape[::-1]])
    param.set(buffer)
    return param


@pytest.mark.parametrize("shape", [(101, 1001, 3), (96, 1024, 4), (5, 37, 3)])
def test_a_pointwise_pipeline_stays_right_in_place(shape):
    src = image(np.zeros((101, 1001, 3), "i4"))
    pipeline, _ = autoschedule(func("out", (c, x, y), src[c, x, y] + 1), 3, 1001, 101)
    a = rng.integers(0, 99, shape, "i4")
    want = a + 1
    src.set(hl.Buffer(a))
    pipeline.realize(hl.Buffer(a))
    assert_array_equal(a, want)


def test_an_infinite_parameter_is_tuned_with():
    a, limit = rng.random((200, 300), "f4"), hl.Param(hl.Float(32), "limit", float("inf"))
    pipeline, _ = autoschedule(func("out", (x, y), hl.min(image(a)[x, y], limit)), 300, 200, budget="1s")
    assert_array_equal(pipeline.realize([300, 200]), a)


@pytest.mark.parametrize("half", [hl.Float(16), hl.BFloat(16)], ids=str)
def test_halves_are_scheduled(half):
    a = rng.integers(0, 64, (200, 300)).astype("f4")
    narrow = func("narrow", (x, y), hl.cast(half, Edge.repeat_edge(image(a))[x, y]))
    pipeline, source = autoschedule(func("out", (x, y), hl.f32(narrow[x, y] + narrow[x, y + 1])), 300, 200)
    assert "vectorize" in source
    assert_array_equal(pipeline.realize([300, 199]), a[:-1] + a[1:])


@pytest.mark.parametrize(
    ("target", "lanes"),
    [("x86-64-linux-sse41", 4), ("arm-32-android", 4), ("x86-64-windows-avx512_skylake-cuda", 16)],
)
def test_each_target_gets_its_own_vectors_and_is_not_timed(target, lanes, capfd):
    out = func("out", (x, y), hl.sqrt(image(np.zeros((200, 320), "f4"))[x, y]))
    _, source = autoschedule(out, 320, 200, target=target)
    assert re.search(rf"\b({lanes}|{2 * lanes}), TailStrategy|, ({lanes}|{2 * lanes})\)", source), source
    autoschedule(func("out", x, x), 99, target="arm-64-linux", budget="1h")
    assert "nothing is timed" in capfd.readouterr().err


def test_a_grid_that_is_sliced_at_a_scale_from_the_sizes_of_the_inputs():
    small, large = image(rng.random((40, 30), "f4"), "small"), image(rng.random((320, 240), "f4"), "large")
    edge, r = Edge.repeat_edge(small), hl.RDom([(0, 4), (0, 4)])

    def sliced():
        cells = func("cells", (x, y, c), 0.0)
        cells[x, y, hl.clamp(hl.i32(8 * edge[4 * x + r.x, 4 * y + r.y]), 0, 7)] += 1.0
        soft = func("soft", (x, y, c), cells[x - 1, y, c] + cells[x, y + 1, c] + cells[x, y, c + 1])
        step = 4 * hl.i32(hl.ceil(hl.f32(large.width()) / small.width()))
        at = [hl.i32(hl.floor(hl.f32(var) / step)) for var in (x, y)]
        return func("out", (x, y), soft[*at, hl.clamp(hl.i32(8 * large[x, y]), 0, 7)])

    want = np.array(sliced().realize([240, 320]))
    assert_array_equal(autoschedule(sliced(), 240, 320)[0].realize([240, 320]), want)


def test_an_interleaved_picture_is_stored_in_whole_vectors(tmp_path):
    src = hl.ImageParam(hl.UInt(8), 3, "src")
    out = func("out", (x, y, c), src[x, y, c] / 2 + src[x, y, 2 - c] / 2)
    for buffer in [src, out.output_buffer()]:
        buffer.dim(0).set_stride(3).dim(2).set_stride(1).set_bounds(0, 3)
    src.set_estimates([(0, 1920), (0, 1080), (0, 3)])
    pipeline, _ = autoschedule(out, 1920, 1080, 3)
    pipeline.compile_to_lowered_stmt(str(tmp_path / "stmt"), [src])
    assert "interleave_vectors" in (tmp_path / "stmt").read_text()
    a, result = rng.integers(0, 256, (9, 77, 3), "u1"), np.zeros((9, 77, 3), "u1")
    src.set(hl.Buffer(a.transpose(2, 0, 1)))
    pipeline.realize(hl.Buffer(result.transpose(2, 0, 1)))
    assert_array_equal(result, a // 2 + a[..., ::-1] // 2)


def test_the_directives_that_are_there_are_kept():
    a, r = rng.random((210, 310), "f4"), hl.RDom([(0, 9)])
    curve = func("curve", x, hl.sqrt(hl.f32(x))).bound(x, 0, 256)
    rows = func("rows", (x, y), hl.sum(curve[hl.clamp(hl.i32(image(a)[x + r.x, y] * 255), 0, 255)]))
    both = func("both", (x, y), hl.sum(rows[x, y + r.x]))
    out = func("out", (x, y), both[x, y] * 2)
    want = np.array(out.realize([300, 200]))
    out.tile(x, y, xo, yo, xi, yi, 64, 32).vectorize(xi, 8).parallel(yo, 2)
    both.compute_at(out, xo)
    pipeline, source = autoschedule(out, 300, 200)
    assert re.search(r"^\s*both\.", source, re.MULTILINE) and not re.search(
        r"^\s*out\b", source, re.MULTILINE
    )
    assert_allclose(pipeline.realize([300, 200]), want, rtol=1e-5)


def test_a_producer_goes_into_a_loop_that_halide_has_named():
    a = rng.random((1540, 2560), "f4")
    root = func("root", (x, y), hl.sqrt(image(a)[x, y]))
    out = func("out", (x, y), sum(root[x, y + k] for k in range(5))).vectorize(x, 8).parallel(y, 64)
    pipeline, source = autoschedule(out, 2560, 1536)
    assert re.search(r"compute_at\(out, v\d+\)", source), source
    assert_allclose(pipeline.realize([9, 64]), sum(np.sqrt(a[k : 64 + k, :9]) for k in range(5)), rtol=1e-5)


def test_trials_are_timed_and_leave_the_pipeline_as_it_is(tmp_path, monkeypatch):
    # The runtime's threads are running by now, and a child would lack them.
    func("warm", (x, y), x + y).parallel(y).realize([8, 8])
    a = rng.random((60, 80), "f4")
    out = func("out", (x, y), hl.sqrt(image(a, "only")[x, y]))

    def trial(extents):
        shape = [{"min": 0, "extent": extent} for extent in extents]
        buffers = {"only": shape, out.name(): [{"min": 0, "extent": 80}, {"min": 0, "extent": 60}]}
        call = {
            "func": out.name(),
            "stage": 0,
            "conditions": [],
            "method": "parallel",
            "args": [{"var": "y"}],
        }
        request = json.dumps({"calls": [call], "sizes": {"buffers": buffers}, "limit": 600})
        return f"echo '{request}'; head -n 1 >> '{tmp_path}/replies'"

    last = """echo '{"calls": [], "source": ""}'"""
    script = tmp_path / "loopwright"
    script.write_text("\n".join(["#!/bin/sh", trial([80, 60]), trial([80, 59]), last]))
    script.chmod(0o755)
    monkeypatch.setenv("LOOPWRIGHT", str(script))
    pipeline, _ = autoschedule(out, 80, 60)
    seconds, too_small = map(json.loads, (tmp_path / "replies").read_text().split())
    assert seconds > 0 and too_small is None
    pipeline.compile_to_lowered_stmt(str(tmp_path / "stmt"), pipeline.infer_arguments())
    assert "halide_do_par_for" not in (tmp_path / "stmt").read_text()


def test_a_cmake_project_with_extern_code_builds_and_runs(tmp_path, monkeypatch):
    def run(*command):
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    prefix, build, cmake = tmp_path / "my prefix", tmp_path / "build", Path(sys.executable).with_name("cmake")
    run(ROOT / "scripts/install", prefix)
    monkeypatch.delenv("LOOPWRIGHT")
    paths = f"-DCMAKE_PREFIX_PATH={prefix};{sys.prefix}"
    run(cmake, "-S", Path(__file__).with_name("project"), "-B", build, paths)
    run(cmake, "--build", build)
    assert run(build / "main").split() == ["-10", "-11", "-10"]
    assert "halide_do_par_for" in (build / "box.stmt").read_text()
    run(
        "c++",
        "-std=c++17",
        f"-I{hl.install_dir()}/include",
        "-fsyntax-only",
        "-xc++",
        build / "box.schedule.h",
    )
    run("rm", "-r", prefix)
