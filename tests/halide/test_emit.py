"""Emitted schedules, applied to pipelines that are not quite the one that was serialized."""

import runpy
import subprocess
from pathlib import Path

import halide as hl
import numpy as np
import pytest
from cases import Edge, func, x, y
from harness import Case, call, load_cases

CASES = load_cases("cases.py", "more_cases.py")


def box_filter(has_extra=False, name="rows"):
    """`out` calls two sums, which only their order tells apart."""
    src, r = hl.ImageParam(hl.Int(32), 2, "src"), hl.RDom([(0, 3)])
    src.set(hl.Buffer(np.arange(40 * 30, dtype=np.int32).reshape(30, 40) ** 2 % 101).copy())
    edge = Edge.repeat_edge(src)
    if has_extra:
        edge = func("extra", (x, y), hl.sum(edge[x, y] * (r.x - 1)) + edge[x, y])
    rows = func(name, (x, y), hl.sum(edge[x + r.x, y]))
    out = func("out", (x, y), hl.sum(rows[x, y + r.x]) - hl.sum(rows[x, y - r.x] * 2))
    return hl.Pipeline(out)


def sums_of(pipeline, count):
    funcs = [pipeline.get_func(index) for index in range(count)]
    names = [f.name() for f in funcs if f.name().startswith("sum")]
    return sorted(names, key=lambda name: int(name.partition("$")[2] or 0))


def emitted(pipeline, schedule, folder, kind="halide-py"):
    hl.serialize_pipeline(pipeline, folder / "p.hlpipe")
    (folder / "p.schedule").write_text(schedule)
    call(
        "emit",
        folder / "p.hlpipe",
        "--schedule",
        folder / "p.schedule",
        "--as",
        kind,
        "-o",
        folder / "source",
    )
    return folder / "source"


def box_schedule(folder, kind="halide-py"):
    pipeline = box_filter()
    first, _, last = sums_of(pipeline, 8)
    rows = next(f for f in map(pipeline.get_func, range(8)) if f.name().startswith("rows")).name()
    schedule = f"""
        `{rows}`.compute_root().parallel(y)
        `{first}`.compute_root().update(0).vectorize(x, 4)
        `{last}`.compute_root().update(0).vectorize(x, 8)
    """
    return emitted(pipeline, schedule, folder, kind)


def test_applies_after_a_func_is_added(tmp_path):
    changed = box_filter(has_extra=True)
    runpy.run_path(str(box_schedule(tmp_path)))["apply_schedule"](changed)
    hl.serialize_pipeline(changed, tmp_path / "changed.hlpipe")
    lines = call("emit", tmp_path / "changed.hlpipe", "--as", "schedule").splitlines()
    _, first, _, last = sums_of(changed, 10)
    splits = {line.split("`")[1]: line for line in lines if "split" in line}
    assert splits.keys() == {first, last} and ", 4" in splits[first] and ", 8" in splits[last]
    assert np.array_equal(changed.realize([40, 30]), box_filter().realize([40, 30]))


def test_a_missing_func_is_named(tmp_path):
    apply_schedule = runpy.run_path(str(box_schedule(tmp_path)))["apply_schedule"]
    with pytest.raises(LookupError, match="'rows'"):
        apply_schedule(box_filter(name="lines"))


SOURCE = """
input photo: u8[x, y] estimate [64, 48]
param gain: i32 = 3
table steps: i32[3] = [1, -2, 4]
edge = repeat_edge(photo)
rows(x, y) = sum(k in 0..3, steps(k) * i32(edge(x + k, y)))
counts(v) = 0
counts(i32(photo(i, j)) % 16) += gain over i in 0..photo.x.extent, j in 0..photo.y.extent
counts(v) = counts(v) * 2 over again in 0..3
output out(x, y) like photo = rows(x, y) + rows(x, y + 1) + counts(x % 16)
"""

SCHEDULE = """
out.specialize(out.x.extent >= 16 && gain > 0).vectorize(x, 16).unroll(`x.inner`, 2).parallel(y, gain)
rows.compute_root().tile(x, y, xo, yo, xi, yi, 8, 4).vectorize(xi)
counts.compute_root().update(0).split(j, jo, ji, 8).rfactor(jo, band).compute_root().update(0).parallel(band)
photo.in(edge).compute_root().vectorize(x, 8, guard).prefetch(photo, y, y, 2)
"""


def lw_example(folder, kind):
    """Emits the example with its algorithm. Gives the source, a photo and the interpreter's result."""
    lw, schedule, source = folder / "p.lw", folder / "p.schedule", folder / f"example.{kind}"
    lw.write_text(SOURCE)
    schedule.write_text(SCHEDULE)
    photo = np.random.default_rng(0).integers(0, 256, (21, 37), np.uint8)
    np.save(folder / "photo.npy", photo)
    call("run", lw, "--interpret", "--input", folder / "photo.npy", "--output", folder / "want.npy")
    call("emit", lw, "--schedule", schedule, "--as", kind, "--algorithm", "-o", source)
    return source, photo, np.load(folder / "want.npy")


def test_a_lw_pipeline_runs_in_halide(tmp_path):
    source, photo, want = lw_example(tmp_path, "halide-py")
    module = runpy.run_path(str(source))
    pipeline, inputs, _ = module["define_pipeline"]()
    module["apply_schedule"](pipeline)
    inputs["photo"].set(hl.Buffer(photo))
    assert np.array_equal(pipeline.realize([37, 21]), want)


def test_cpp(tmp_path):
    """Halide.h takes long to compile, so one program holds every header."""
    source, photo, want = lw_example(tmp_path, "halide-cpp")
    source.rename(tmp_path / "example.h")
    photo.tofile(tmp_path / "photo.raw")
    box_schedule(tmp_path, "halide-cpp").rename(tmp_path / "box.h")
    cases = {name: Case(define) for name, define in CASES.items()}
    for name, case in cases.items():
        flags = [] if case.scheduled else ["--schedule", "/dev/null"]
        call(
            "emit",
            case.serialize(tmp_path),
            *flags,
            "--as",
            "halide-cpp",
            "--algorithm",
            "-o",
            tmp_path / f"{name}.h",
        )
    includes = "".join(f'namespace {name} {{\n#include "{name}.h"\n}}\n' for name in cases)
    (tmp_path / "cases.h").write_text(
        includes + "#define CASES " + " ".join(f"CASE({name})" for name in cases) + "\n"
    )

    halide, program = Path(hl.install_dir()), tmp_path / "program"
    flags = ["-std=c++17", "-Wall", "-Werror", f"-I{tmp_path}", "-isystem", halide / "include"]
    link = [f"-L{halide}/lib64", f"-Wl,-rpath,{halide}/lib64", "-lHalide"]
    subprocess.run(["c++", *flags, Path(__file__).with_name("program.cpp"), *link, "-o", program], check=True)
    subprocess.run([program], cwd=tmp_path, check=True)

    assert np.array_equal(np.fromfile(tmp_path / "out.raw", np.int32).reshape(want.shape), want)
    for name, case in cases.items():
        # Halide cannot deserialize a prefetch of an input; the example has one.
        is_telling = case.scheduled or "rare" in name or "names" in name or "embedded" in name
        if is_telling and name != "prefetched_input":
            case.bind(case.size, tmp_path)
            pipeline = hl.deserialize_pipeline(tmp_path / f"{name}.hlpipe", case.parameters())
            case.compare(case.in_halide(pipeline, case.size), case.expected(case.size), name)
