"""These tests import the package.

`scripts/test` installs a wheel for them, and `pip install -e .` works too.
"""

from pathlib import Path

import loopwright as lw
import numpy as np
import pytest

BLUR = """
input photo: f32[x, y] estimate [96, 64]
param gain: f32 = 1.0
edge = repeat_edge(photo)
rows(x, y) = edge(x - 1, y) + edge(x + 1, y)
output soft(x, y) like photo = gain * (rows(x, y - 1) + rows(x, y + 1))
"""


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has a folder, a cache and a timing lock of its own."""
    monkeypatch.setenv("LOOPWRIGHT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("LOOPWRIGHT_MACHINES", "/dev/null")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("LOOPWRIGHT", raising=False)
    monkeypatch.chdir(tmp_path)
    Path("blur.lw").write_text(BLUR)


@pytest.fixture
def blur(isolated):
    return lw.load("blur.lw")


@pytest.fixture
def photo():
    """Whole numbers, so that no schedule rounds."""
    return np.random.default_rng(0).integers(0, 99, (37, 53)).astype("float32")


@pytest.fixture
def blurred():
    def reference(photo):
        edge = np.pad(photo, 1, "edge")
        return edge[:-2, :-2] + edge[:-2, 2:] + edge[2:, :-2] + edge[2:, 2:]

    return reference
