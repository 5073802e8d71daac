"""`loopwright` itself on older x86-64 processors, and on newer ones whose features are hidden."""

import platform
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import BINARY, call

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the executable is not for x86-64")

# Each output needs instructions that some processor lacks.
PIPELINE = """
input a: u8[x, y]
e = repeat_edge(a)
f(x, y) = f32(e(x, y)) / 16
s(x, y) = i16(e(x, y)) * 129 - 16000
output floats(x, y) like a =
    floor(f(x, y)) * f(x + 1, y) + max(sin(f(x, y - 1)), 0.25) + round(exp(f(x, y) / 8))
output fixed(x, y) like a =
    rounding_mul_shift_right(s(x, y), s(x + 1, y), 15) + rounding_shift_right(s(x, y), 3)
output dots(x, y) like a = sum(k in 0..8, i32(e(x + k, y)) * i32(i8(e(k, y))))
output bits(x, y) like a =
    popcount(u32(e(i32(a(x, y)), y))) + (count_leading_zeros(u32(a(x, y))) << a(x, y) % 8)
"""
OUTPUTS = ["floats", "fixed", "dots", "bits"]


def run(prefix):
    return ["run", "p.lw", "--input=a.npy", *(f"--output={name}={prefix}{name}.npy" for name in OUTPUTS)]


def emulated(cpu, *args):
    return subprocess.run(
        ["qemu-x86_64", "-cpu", cpu, BINARY, *args], capture_output=True, text=True, timeout=600
    )


@pytest.fixture(autouse=True)
def pipeline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.lw").write_text(PIPELINE)
    np.save("a.npy", np.random.default_rng(0).integers(0, 256, (19, 203), "u1"))


# The emulator has no AVX-512, so its Skylake is one that hides it.
@pytest.mark.parametrize("cpu", ["qemu64", "Nehalem", "Haswell", "EPYC,-avx2,-bmi2", "Skylake-Server"])
def test_the_host_target_gives_right_results(cpu):
    call(*run("want-"), "--interpret")
    done = emulated(cpu, *run(""))
    assert done.returncode == 0, done.stderr
    for name in OUTPUTS:
        np.testing.assert_allclose(
            np.load(f"{name}.npy"), np.load(f"want-{name}.npy"), rtol=1e-5 if name == "floats" else 0
        )


def test_a_target_that_the_processor_lacks_a_part_of_is_refused():
    done = emulated("Haswell,-bmi2", *run(""), "--target", "avx2")
    assert done.returncode == 1 and "this machine cannot run" in done.stderr
