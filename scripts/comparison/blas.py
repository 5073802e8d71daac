"""Times the manual schedule of the 1024 f32 matrix product against numpy's OpenBLAS, in turns."""

import argparse
import json
import os
import subprocess
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

from .suite import PIPELINES, ROOT, manual_schedule

SIZE = 1024
# Long enough for OpenBLAS's threads to stop spinning.
SETTLE_SECONDS = 0.3


def main() -> None:
    parser = argparse.ArgumentParser("scripts/compare blas", description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/loopwright", metavar="FILE")
    parser.add_argument("--rounds", type=int, default=5, metavar="N")
    args = parser.parse_args()

    a, b = np.random.default_rng(0).random((2, SIZE, SIZE), np.float32)
    c = np.empty_like(a)
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        np.save(f"{folder}/a.npy", a)
        np.save(f"{folder}/b.npy", b)
        bench = [args.binary, "bench", PIPELINES / "matmul.lw", "--json"]
        bench += ["--schedule", manual_schedule("matmul"), "--output", f"{folder}/c.npy"]
        bench += ["--input", f"a={folder}/a.npy", "--input", f"b={folder}/b.npy"]
        for _ in range(args.rounds):
            theirs.append(min(timeit.repeat(lambda: np.matmul(a, b, out=c), number=1, repeat=50)))
            time.sleep(SETTLE_SECONDS)
            ours.append(json.loads(subprocess.check_output(bench))["seconds"])
        np.testing.assert_allclose(np.load(f"{folder}/c.npy"), c, rtol=1e-4)

    print(f"{len(os.sched_getaffinity(0))} threads each")
    for name, seconds in [("Loopwright", min(ours)), ("OpenBLAS", min(theirs))]:
        print(f"{name:<11}{seconds * 1e3:7.2f} ms{2 * SIZE**3 / seconds / 1e9:7.0f} GFLOP/s")
    print(f"Loopwright reaches {min(theirs) / min(ours):.0%} of OpenBLAS's speed")


if __name__ == "__main__":
    main()
