"""Times what the Python package adds: to starting, to a call, and to a search."""

import functools
import json
import os
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import loopwright as lw
import numpy as np

from .everyday import fastest
from .suite import PIPELINES

ROUNDS = 5
START = """import time
start = time.perf_counter()
import loopwright as lw, numpy as np
imported = time.perf_counter()
lw.load({!r})(photo=np.zeros((3, 16, 16), "uint8"))
print(imported - start, time.perf_counter() - imported)"""


def starts(path: Path) -> list[float]:
    """The seconds of the import, and from there to a result. The first of the processes fills the cache."""
    runs = [
        subprocess.check_output([sys.executable, "-c", START.format(str(path))]).split()
        for _ in range(ROUNDS)
    ]
    return list(np.array(runs, float).min(axis=0))


def against_bench(path: Path, folder: Path) -> list[float]:
    pipeline, photo = lw.load(path), np.random.default_rng(0).integers(0, 256, (3, 1536, 2560), "uint8")
    (schedule := folder / "found.schedule").write_text(pipeline.bind(photo=photo).schedule)
    bench = [sys.executable, "-m", "loopwright", "bench", str(path), f"--schedule={schedule}", "--json"]
    turns = [
        (fastest(lambda: pipeline(photo=photo)), json.loads(subprocess.check_output(bench))["seconds"])
        for _ in range(ROUNDS)
    ]
    return list(np.min(turns, axis=0))


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LOOPWRIGHT_CACHE"], path = folder, PIPELINES / "unsharp.lw"
        print("import {:.3f} s; a cached pipeline's first result {:.3f} s".format(*starts(path)))
        tiny = functools.partial(
            lw.parse("input a: f32[x] output b(x) like a = 2 * a(x)"), a=np.ones(8, "f4")
        )
        print(f"a call on 8 elements {min(timeit.repeat(tiny, number=1000, repeat=20)) * 1e3:.1f} µs")
        print(
            "a call on a large picture {:.5f} s; `bench` {:.5f} s".format(*against_bench(path, Path(folder)))
        )
    for name in ("blur", "harris", "conv_layer", "camera_pipe"):
        search = lw.load(PIPELINES / f"{name}.lw").bind().search
        own = fastest(functools.partial(search, model=lambda _, terms: terms.sum(axis=1)))
        print(
            f"a search of {name} with a numpy model {own:.2f} s; with the built-in one "
            f"{fastest(search):.2f} s"
        )


if __name__ == "__main__":
    main()
