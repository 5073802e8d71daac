import os
from pathlib import Path

import pytest
from running import BUILT


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has a folder and a timing lock of its own."""
    monkeypatch.setenv("LOOPWRIGHT", str(Path(os.environ.get("LOOPWRIGHT", BUILT / "loopwright")).resolve()))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    Path("p.lw").write_text(
        """input a: f32[x, y] estimate [200, 100]
        edge = repeat_edge(a)
        `<b>"rows"</b>`(x, y) = edge(x - 1, y) + edge(x + 1, y)
        output out(x, y) like a = `<b>"rows"</b>`(x, y - 1) * `<b>"rows"</b>`(x, y + 1)"""
    )
