import os
import resource
import subprocess
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILT = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug/loopwright"
BINARY = Path(os.environ.get("LOOPWRIGHT", BUILT)).resolve()


class Desk:
    """Runs `loopwright` on arrays in the current folder, with 2 GB of memory."""

    def attempt(self, *args):
        def cap():
            resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30))

        return subprocess.run([BINARY, *map(str, args)], capture_output=True, text=True, preexec_fn=cap)

    def call(self, *args):
        done = self.attempt(*args)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def bind(self, source, **inputs):
        """Writes the pipeline and its inputs, and returns the arguments that name them."""
        Path("p.lw").write_text(source)
        for name, data in inputs.items():
            np.save(f"{name}.npy", data)
        return ["p.lw", *(f"--input={name}={name}.npy" for name in inputs)]

    def run(self, source, *flags, **inputs):
        """The output called `out`."""
        self.call("run", *self.bind(source, **inputs), *flags, "--output", "out=out.npy")
        return np.load("out.npy")

    def refusal(self, source, *flags, **inputs):
        done = self.attempt("run", *self.bind(source, **inputs), *flags, "--output", "out=out.npy")
        assert done.returncode == 1, done.stderr
        return done.stderr


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """In a folder of its own, which holds its timing lock too."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    return Desk()


@pytest.fixture
def rng():
    return np.random.default_rng(0)
