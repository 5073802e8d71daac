"""Times everyday operations against OpenCV, onnxruntime and numpy, in turns, and checks them."""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

from .blas import SETTLE_SECONDS
from .examples import Array
from .operations import Call, Operation, operations
from .suite import PIPELINES, ROOT, TIMING_SECONDS


def arguments(operation: Operation, folder: Path) -> list[str | Path]:
    """Saves the inputs in `folder`, and gives the pipeline with the flags that bind them."""
    flags: list[str | Path] = [PIPELINES / f"everyday/{operation.pipeline or operation.name}.lw"]
    for name, array in operation.inputs.items():
        np.save(folder / f"{name}.npy", array)
        flags += ["--input", f"{name}={folder / name}.npy"]
    return flags


def check(operation: Operation, ours: Array) -> None:
    for peer, call in operation.peers.items():
        theirs = np.reshape(call(), ours.shape).astype(np.float64)
        scale = abs(theirs).max() if ours.dtype.kind == "f" else 1
        error = abs(operation.compared(ours.astype(np.float64)) - operation.compared(theirs)).max()
        if not error <= operation.tolerance * scale:
            raise AssertionError(f"{operation.name} differs from {peer}'s by {error:g}")


def fastest(call: Call) -> float:
    times: list[float] = []
    while sum(times) < TIMING_SECONDS or len(times) < 3:
        times.append(timeit.timeit(call, number=1))
    return min(times)


def race(operation: Operation, args: argparse.Namespace, folder: Path) -> dict[str, float]:
    flags, schedule = arguments(operation, folder), folder / "found.schedule"
    search = ["autotune", "--budget", args.tune, "--log", folder / "log.jsonl"] if args.tune else ["schedule"]
    subprocess.run([args.binary, *search, *flags, "-o", schedule], check=True, capture_output=True)
    bench = [args.binary, "bench", *flags, "--schedule", schedule, "--output", folder / "out.npy", "--json"]
    turns = []
    for _ in range(args.rounds):
        time.sleep(SETTLE_SECONDS)
        turn = {"Loopwright": json.loads(subprocess.check_output(bench))["seconds"]}
        for peer, call in operation.peers.items():
            time.sleep(SETTLE_SECONDS if len(turn) > 1 else 0)
            turn[peer] = fastest(call)
        turns.append(turn)
    check(operation, np.load(folder / "out.npy"))
    return {contender: min(turn[contender] for turn in turns) for contender in turns[0]}


def main() -> None:
    parser = argparse.ArgumentParser("scripts/compare everyday", description=__doc__)
    parser.add_argument("names", nargs="*", help="the starts of some operations' names (default: all)")
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/loopwright", metavar="FILE")
    parser.add_argument("--rounds", type=int, default=3, metavar="N")
    parser.add_argument("--tune", metavar="BUDGET", help="autotune each for so long, as in 15s")
    args = parser.parse_args()
    speedups: dict[str, list[float]] = {"single operations": [], "chains": []}
    print(f"{'':21}{'ours, ms':>9}{'theirs, ms':>12}{'speed-up':>10}")
    for operation in operations(len(os.sched_getaffinity(0))):
        if not operation.name.startswith(tuple(args.names) or ""):
            continue
        with tempfile.TemporaryDirectory() as folder:
            times = race(operation, args, Path(folder))
        ours = times.pop("Loopwright")
        theirs, peer = min((seconds, peer) for peer, seconds in times.items())
        speedups["chains" if operation.is_chain else "single operations"].append(theirs / ours)
        print(
            f"{operation.name:21}{ours * 1e3:9.2f}{theirs * 1e3:12.2f}{theirs / ours:10.2f}  {peer}",
            flush=True,
        )
    for kind, each in speedups.items():
        if each:
            print(f"{kind}: geometric mean {statistics.geometric_mean(each):.2f}, least {min(each):.2f}")


if __name__ == "__main__":
    main()
