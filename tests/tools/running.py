"""Runs `loopwright` in the current folder."""

import os
import subprocess
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BUILT = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve() / "debug"


def attempt(*args):
    return subprocess.run([os.environ["LOOPWRIGHT"], *map(str, args)], capture_output=True, text=True)


def copier(declaration):
    """A pipeline that copies an input, such as `u8[x, y, c = 3]`, to its output."""
    dims = ", ".join(dim.split("=")[0] for dim in declaration.split("[")[1].split("]")[0].split(","))
    return f"input a: {declaration}\noutput out({dims}) like a = a({dims})"


def run(source, input, output):
    Path("p.lw").write_text(source)
    return attempt("run", "p.lw", "--interpret", "--input", input, "--output", output)


def convert(declaration, input, output):
    done = run(copier(declaration), input, output)
    assert (done.returncode, done.stderr) == (0, "")
    return output


def seen(declaration, input):
    """What an input of this declaration gets of a file."""
    return np.load(convert(declaration, input, "seen.npy"))


def refusal(declaration, input, output="seen.npy"):
    done = run(copier(declaration), input, output)
    assert done.returncode == 1, done.stderr
    return done.stderr


def assert_same(got, want, within=0.0):
    assert got.shape == want.shape
    np.testing.assert_allclose(got.astype("f8"), want, rtol=0, atol=within)
