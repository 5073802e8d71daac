"""Interleaved pixels, narrow products and small tables, under schedules that give each its special code."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

TYPES = {"u8": "u1", "u16": "u2", "f32": "f4"}
VALUES = {
    "alike": "max(edge(c, x - 1, y), edge(c, x + 2, y + 1))",
    "shared": "select(edge(0, x, y) > 50, edge(c, x, y), T(c))",
    "reversed": "edge(a.c.extent - 1 - c, x, y)",
    "looked_up": "edge(c, i32(edge(0, x, y)) - 3, y)",
    "turned": "edge(c, y, x)",
    "summed": "total(c, x, y)",
}


def block(stage, channels, tail="guard", around=""):
    splits = f"split(x, x, xi, 16, {tail}).split(c, c, ci, {channels}, guard)"
    return f"{stage}.{splits}.reorder(xi, ci, {around} x, c).vectorize(xi).unroll(ci)\n"


def emitted(desk, *flags):
    return desk.call("emit", "p.lw", "--schedule=s.schedule", *flags)


@pytest.mark.parametrize(("ty", "channels"), [("u8", 2), ("u8", 3), ("u8", 4), ("u16", 3), ("f32", 3)])
def test_interleaved_code_is_right_in_its_layout_and_in_others(desk, rng, ty, channels):
    source = (
        f"input a: {ty}[c, x, y]  edge = repeat_edge(a)  total(c, x, y) += edge(c, x + k, y) over k in 0..3\n"
    )
    schedule = f"a.specialize_layout({channels}) total.compute_root()" + block(
        "total.update(0)", channels, around="k,"
    )
    for name, value in VALUES.items():
        source += f"output {name}(c, x, y) like a = {value.replace('T(', ty + '(')}\n"
        schedule += block(f"{name}.specialize_layout({channels}).stream_stores()", channels)
    Path("s.schedule").write_text(schedule)
    for shape in [(5, 67, channels), (2, 35, channels + 1)]:
        flags, results = desk.bind(source, a=rng.integers(0, 100, shape).astype(TYPES[ty])), []
        for how in ["--schedule=s.schedule", "--interpret"]:
            desk.call("run", *flags, how, *(f"--output={name}={name}.npy" for name in VALUES))
            results.append([np.load(f"{name}.npy") for name in VALUES])
        assert_array_equal(*results)


def test_the_search_makes_dense_vectors_of_channels_that_are_treated_alike(desk):
    desk.bind("input a: u8[c, x, y] estimate [3, 1920, 1080]  output out(c, x, y) like a = 255 - a(c, x, y)")
    desk.call("schedule", "p.lw", "--target=avx2", "-o", "s.schedule")
    loops = emitted(desk, "--as=loops", "--target=avx2")
    assert any("out[ramp(" in line and line.count(", 1, 32)") == 2 for line in loops.splitlines()), loops


@pytest.mark.parametrize(("left", "right"), [("u1", "i1"), ("i1", "u1"), ("i1", "i1"), ("i2", "i2")])
def test_narrow_products_are_added_several_at_once(desk, rng, left, right):
    def extremes(dtype, shape):
        ends = np.iinfo(dtype)
        return rng.choice(
            [ends.min // 8, ends.max // 8, 3] if dtype == "i2" else [ends.min, ends.max, 3], shape
        ).astype(dtype)

    a, b = extremes(left, (5, 37)), extremes(right, (37, 21))
    source = f"""input a: {left[0]}{8 * a.itemsize}[k, i]  input b: {right[0]}{8 * b.itemsize}[j, k]
    output out(j, i) like [b.j.extent, a.i.extent] += i32(a(k, i)) * i32(b(j, k)) over k in a.k"""
    loops = "split(j, j, ji, 8, guard).split(k, k, ki, 4).reorder(ji, ki, k, j).vectorize(ji).unroll(ki)"
    Path("s.schedule").write_text(f"out.update(0).{loops}")
    assert_array_equal(desk.run(source, "--schedule=s.schedule", a=a, b=b), a.astype("i4") @ b.astype("i4"))
    assert "vpmaddwd" in emitted(desk, "--as=asm", "--target=avx2")
    has_vnni = any(flag in Path("/proc/cpuinfo").read_text() for flag in ["avx512_vnni", "avx_vnni"])
    assert ("vpdpbusd" in emitted(desk, "--as=asm")) == (has_vnni and left != right)


@pytest.mark.parametrize(("ty", "channels"), [("u8", 1), ("u8", 3), ("u16", 3), ("f32", 1)])
def test_a_resize_is_right_whether_or_not_its_lanes_fit_a_window(desk, rng, ty, channels):
    source = f"""input a: {ty}[c, x]  param step: f32  edge = repeat_edge(a)
    def at(x) = clamp(i32(f32(x) * step + 100), 0, a.x.extent - 2)
    output out(c, x) like [a.c.extent, 200] = f32(edge(c, at(x))) + 256 * f32(edge(c, at(x) + 1))"""
    a = rng.integers(0, 256, (701, channels)).astype(TYPES[ty])
    layouts = f"a.specialize_layout({channels}) out.specialize_layout({channels})\n"
    Path("s.schedule").write_text(layouts + block("out", channels))
    for step in [0, 0.25, 1.375, 2, 2.125, 2.75, 8.25, -0.5]:
        at = (np.arange(200) * step + 100).astype(int).clip(0, 699)
        out = desk.run(source, "--schedule=s.schedule", f"--param=step={step}", a=a)
        assert_array_equal(out, a[at] + 256.0 * a[at + 1])
    assert "vpermd" in emitted(desk, "--as=asm", "--target=avx2").replace("vpermps", "vpermd")


@pytest.mark.parametrize("ty", ["u8", "u16"])
def test_floats_saturate_in_vectors_of_any_width(desk, rng, ty):
    a = rng.choice([np.nan, np.inf, -np.inf, 3e9, -1, 255.5, 256, 65536, *range(200)], 1001).astype("f4")
    expected = np.nan_to_num(a).clip(0, np.iinfo(TYPES[ty]).max).astype(TYPES[ty])
    source = f"input a: f32[x]  output out(x) like a = {ty}_sat(a(x))"
    for lanes in [16, 32, 64, 96, 128]:
        Path("s.schedule").write_text(f"out.vectorize(x, {lanes}, guard)")
        assert_array_equal(desk.run(source, "--schedule=s.schedule", a=a), expected)


@pytest.mark.parametrize(
    ("ty", "entries", "instruction"),
    [("u8", 16, "vpshufb"), ("u8", 50, "vpshufb"), ("u16", 9, "vperm"), ("f32", 32, "vperm")],
)
def test_a_small_table_is_permuted(desk, rng, ty, entries, instruction):
    table, a = rng.integers(0, 256, entries), rng.integers(0, 256, 1001, "u1")
    source = f"""input a: u8[x]  table t: {ty}[{entries}] = {table.tolist()}
    output out(x) like a = t(a(x) % {entries})"""
    for lanes in [4, 32]:
        Path("s.schedule").write_text(f"out.vectorize(x, {lanes}, guard)")
        assert_array_equal(desk.run(source, "--schedule=s.schedule", a=a), table[a % entries])
    assert instruction in emitted(desk, "--as=asm", "--target=avx2")


def test_streamed_stores_are_fenced(desk):
    desk.bind("input a: f32[x]  output out(x) like a = a(x) + 1")
    Path("s.schedule").write_text("out.stream_stores().vectorize(x, 8, guard)")
    code = emitted(desk, "--as=asm", "--target=avx2")
    assert "vmovnt" in code and "sfence" in code


@pytest.mark.parametrize(
    ("border", "producer"),
    [("mirror_interior", ""), ("repeat_edge", "edge.store_at(out, y).compute_at(out, x)")],
)
def test_the_inside_of_a_picture_has_dense_loads_beside_a_mirror_or_a_window(desk, rng, border, producer):
    source = f"""input a: f32[c, x, y]  edge = {border}(a)
    output out(c, x, y) like a = edge(c, x - 1, y) + edge(c, x + 1, y)"""
    a = rng.integers(0, 100, (3, 75, 3)).astype("f4")
    layouts = "a.specialize_layout(3) out.specialize_layout(3)\n"
    Path("s.schedule").write_text(layouts + block("out", 3, "shift_inwards") + producer)
    padded = np.pad(a, [(0, 0), (1, 1), (0, 0)], "edge" if producer else "reflect")
    assert_array_equal(desk.run(source, "--schedule=s.schedule", a=a), padded[:, :-2] + padded[:, 2:])
    loops = emitted(desk, "--as=loops").splitlines()
    assert any("out[ramp(" in line and line.count(", 1, 16)") == 3 for line in loops), loops
