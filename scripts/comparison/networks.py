"""Times whole networks against onnxruntime with the same threads, in turns, and checks their outputs."""

import argparse
import multiprocessing
import os
import resource
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import loopwright.onnx
import onnxruntime

from .blas import SETTLE_SECONDS
from .everyday import fastest
from .models import MODELS

TOLERANCE = 1e-3


def row(name: str, *cells: str) -> None:
    print(f"{name:14}", *(f"{cell:>11}" for cell in cells), flush=True)


def race(name: str, path: Path, args: argparse.Namespace) -> float:
    inputs, start = MODELS[name][1](), time.perf_counter()
    network = loopwright.onnx.load(path, {name: array.shape for name, array in inputs.items()})
    network(**inputs)
    first, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    if args.tune:
        network.bind(**inputs).autotune(args.tune)

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = onnxruntime.InferenceSession(path, options)
    error = abs(network(**inputs) - session.run(None, inputs)[0]).max()
    if not error <= TOLERANCE:
        raise AssertionError(f"{name} differs from onnxruntime's by {error:g}")
    times = []
    for call in [lambda: network(**inputs), lambda: session.run(None, inputs)] * args.rounds:
        time.sleep(SETTLE_SECONDS)
        times.append(fastest(call))
    ours, theirs = min(times[::2]), min(times[1::2])
    row(name, *(f"{it:.2f}" for it in (ours * 1e3, theirs * 1e3, theirs / ours, first, peak)), f"{error:.0e}")
    return theirs / ours


def main() -> None:
    parser = argparse.ArgumentParser("scripts/compare networks", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(MODELS)} (default: all)")
    parser.add_argument("--rounds", type=int, default=3, metavar="N")
    parser.add_argument("--tune", type=float, metavar="SECONDS", help="autotune each for so long")
    args = parser.parse_args()
    row("", "ours, ms", "theirs, ms", "speed-up", "first, s", "peak, GB", "error")
    speedups = []
    for name in args.names or MODELS:
        # A process and a cache of its own make the first result a cold one, and the peak of memory its own.
        with (
            tempfile.TemporaryDirectory() as folder,
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        ):
            os.environ["LOOPWRIGHT_CACHE"] = folder
            speedups.append(pool.submit(race, name, MODELS[name][0](Path(folder)), args).result())
    print(f"geometric mean {statistics.geometric_mean(speedups):.2f}")


if __name__ == "__main__":
    main()
