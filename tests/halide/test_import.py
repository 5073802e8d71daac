"""What the reader refuses, ignores and keeps."""

import halide as hl
import numpy as np
import pytest
from cases import func, x, xi, xo, y
from harness import attempt, call


def serialized(output, folder):
    hl.serialize_pipeline(
        output if isinstance(output, hl.Pipeline) else hl.Pipeline(output), folder / "p.hlpipe"
    )
    return folder / "p.hlpipe"


def extern_stage():
    stage = hl.Func("culprit")
    stage.define_extern("outside", [], hl.Int(32), 1)
    return stage


REFUSED = {
    "the extern stage `outside`": extern_stage,
    "GPU": lambda: func("culprit", x, x).compute_root().gpu_tile(x, xo, xi, 8),
    "memory of a GPU": lambda: func("culprit", x, x).compute_root().store_in(hl.MemoryType.GPUShared),
    "`target_bits`": lambda: func("culprit", x, x + hl.target_bits()),
}


@pytest.mark.parametrize("what", REFUSED)
def test_refusal_names_the_feature_and_the_func(what, tmp_path):
    culprit = REFUSED[what]()
    done = attempt("emit", serialized(func("out", x, culprit[x]), tmp_path), "--as", "lw")
    assert done.returncode == 1
    assert what in done.stderr and f"Func `{culprit.name()}`" in done.stderr


def test_another_version_is_refused_by_name(tmp_path):
    file = serialized(func("out", x, x), tmp_path)
    file.write_bytes(file.read_bytes().replace(b"21.0.0", b"22.0.0"))
    done = attempt("emit", file, "--as", "lw")
    assert done.returncode == 1 and "22.0.0" in done.stderr


@pytest.mark.parametrize(
    ("warning", "method"),
    [
        ("memoize", "memoize"),
        ("async", "async_"),
        ("tracing", "trace_loads"),
        ("tracing", "trace_realizations"),
    ],
)
def test_what_changes_no_result_is_ignored_with_a_warning(warning, method, tmp_path):
    square = func("square", x, x * x).compute_root()
    getattr(square, method)()
    file = serialized(func("out", x, square[x] + 1), tmp_path)
    done = attempt("run", file, "--size", 4, "--output", tmp_path / "out.npy")
    assert done.returncode == 0 and warning in done.stderr and square.name() in done.stderr
    assert np.load(tmp_path / "out.npy").tolist() == [1, 2, 5, 10]


def test_requirements_and_constraints_are_checked(tmp_path):
    n = hl.Param(hl.Int(32), "n")
    out = func("out", (x, y), hl.require(n != 7, x + y + n, hl.Expr("seven is unlucky"))).bound(y, 0, 3)
    out.output_buffer().dim(0).set_extent(n)
    pipeline = hl.Pipeline(out)
    pipeline.add_requirement(n < 9, "too many")
    run = ["run", serialized(pipeline, tmp_path), "--output", tmp_path / "out.npy"]
    call(*run, "--param", "n=2")
    assert np.load(tmp_path / "out.npy").tolist() == [[2, 3], [3, 4], [4, 5]]
    for flags, message in [
        (["n=7"], "unlucky"),
        (["n=9"], "too many"),
        (["n=2", "--size", "2x4"], "must be 3"),
    ]:
        done = attempt(*run, "--param", *flags)
        assert done.returncode == 1 and message in done.stderr


def test_a_deep_expression_is_read(tmp_path):
    value = hl.u32(x)
    for step in range(1000):
        value = value * 3 + step
    out = func("out", x, value)
    call("run", serialized(out, tmp_path), "--interpret", "--size", 3, "--output", tmp_path / "out.npy")
    want = np.arange(3, dtype=np.uint32)
    for step in range(1000):
        want = want * np.uint32(3) + np.uint32(step)
    assert np.array_equal(np.load(tmp_path / "out.npy"), want)


@pytest.mark.parametrize("place", ["in an arm of a select", "in an empty reduction"])
def test_a_require_is_checked_only_where_halide_would(place, tmp_path):
    n = hl.Param(hl.Int(32), "n")
    guarded = hl.require(n > 3, x + n, hl.Expr("too few"))
    value = hl.select(n > 0, guarded, 0) if "select" in place else hl.sum(guarded + hl.RDom([(0, n)]).x)
    file = serialized(func("out", x, value), tmp_path)
    run = ["run", file, "--size", 2, "--output", tmp_path / "out.npy"]
    call(*run, "--param", "n=0")
    assert np.load(tmp_path / "out.npy").tolist() == [0, 0]
    assert "too few" in attempt(*run, "--param", "n=2").stderr


def test_powers_of_zero_are_halides(tmp_path):
    base = hl.Param(hl.Float(32), "base", 0.0)
    out = func("out", x, hl.pow(base, hl.f32(x - 2) / 2))
    call("run", serialized(out, tmp_path), "--param", "base=0", "--size", 5, "--output", tmp_path / "out.npy")
    assert np.load(tmp_path / "out.npy").tolist() == np.array(out.realize([5])).tolist()


@pytest.mark.parametrize("half", [hl.Float(16), hl.BFloat(16)], ids=str)
def test_each_operation_on_halves_is_rounded(half, tmp_path):
    a, b = hl.cast(half, hl.f32(x) / 7), hl.cast(half, 300 - x)
    stored = func("stored", x, a * b).compute_root()
    out = func("out", x, hl.f32(hl.select(a < b, stored[x], hl.abs(b))))
    call("run", serialized(out, tmp_path), "--size", 400, "--output", tmp_path / "out.npy")
    strict = hl.get_host_target().with_feature(hl.TargetFeature.StrictFloat)
    assert np.load(tmp_path / "out.npy").tolist() == np.array(out.realize([400], strict)).tolist()
