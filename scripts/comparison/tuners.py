"""Races `loopwright autotune` against TVM's MetaSchedule on single layers, and checks both winners."""

import argparse
import json
import logging
import math
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tvm
import tvm.s_tir.tensor_intrin  # MetaSchedule would spend its first half minute on this.
from tvm import te
from tvm.ir.utils import derived_object
from tvm.s_tir import meta_schedule
from tvm.s_tir.transform import RemoveWeightLayoutRewriteBlock

from .layers import LAYERS, Array, Layer
from .suite import ROOT, TIMING_SECONDS

# Each is the seconds since tuning began, and those of a trial that ended then.
Curve = list[tuple[float, float]]
# The shares of a budget at which the best time so far is shown.
MARKS = (0.1, 0.3, 1.0)
# TVM's idle threads spin for a while.
SETTLE_SECONDS = 0.3


def tune_in_tvm(function: Any, target: Any, seconds: float, folder: Path) -> None:
    """Leaves its database and its curve in `folder`.

    It stops at the end of the batch that is nearest to `seconds`.
    """
    curve: Curve = []
    ends = [0.0]

    def build(module: Any, target: Any, _: Any) -> Any:
        """TVM's own, but for an import that costs each of its workers half a minute in each batch."""
        import tvm
        from tvm.s_tir.transform import RemoveWeightLayoutRewriteBlock

        return tvm.driver.build(
            RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)(module), target=target
        )

    @derived_object
    class Clock(meta_schedule.measure_callback.PyMeasureCallback):  # type: ignore[misc]
        def apply(self, *arguments: Any) -> None:
            ends.append(time.monotonic() - start)
            curve.extend((ends[-1], min(map(float, it.run_secs))) for it in arguments[-1] if it.run_secs)
            if ends[-1] + (ends[-1] - ends[-2]) / 2 > seconds:
                (folder / "curve.json").write_text(json.dumps(curve))
                raise TimeoutError

    builder = meta_schedule.builder.LocalBuilder(f_build=build)
    callbacks, start = [*meta_schedule.MeasureCallback.create("default"), Clock()], time.monotonic()
    try:
        meta_schedule.tune_tir(
            function, target, str(folder), 10**6, builder=builder, measure_callbacks=callbacks, seed=1
        )
    except (RuntimeError, TimeoutError):
        # It has no limit on time, so the clock ends it with an error, whose type it may change.
        if not (folder / "curve.json").exists():
            raise
    else:
        # It ran out of schedules.
        (folder / "curve.json").write_text(json.dumps(curve))


def theirs(
    layer: Layer, arrays: list[Array], folder: Path, args: argparse.Namespace
) -> tuple[Curve, Callable[[], float]]:
    """With a function that times the winner. `arrays` are the two inputs, and the output to expect."""
    cpu = tvm.target.codegen.llvm_get_system_cpu()
    target = tvm.target.Target({"kind": "llvm", "mcpu": cpu, "num-cores": len(os.sched_getaffinity(0))})
    x, w = te.placeholder(layer.x, name="x"), te.placeholder(layer.w, name="w")
    function = te.create_prim_func([x, w, layer.in_tvm(x, w)])
    if not (folder / "curve.json").exists():
        tune_in_tvm(function, target, args.theirs, folder)
    module = meta_schedule.tir_integration.compile_tir(
        meta_schedule.database.JSONDatabase(work_dir=str(folder)), function, target
    ).mod
    tensors = [tvm.runtime.tensor(it) for it in (*arrays[:2], np.zeros_like(arrays[2]))]
    tvm.driver.build(module, target=target)(*tensors)
    check("TVM", tensors[2].numpy(), arrays[2])

    # As in its trials, the weights are taken to be packed already.
    module = RemoveWeightLayoutRewriteBlock(skip_tensor_rewrite=True)(module)
    shapes = [
        list(map(int, it.shape)) for it in meta_schedule.arg_info.ArgInfo.from_prim_func(module["main"])
    ]
    tensors = [tvm.runtime.tensor(np.resize(it, shape)) for it, shape in zip(arrays, shapes, strict=True)]
    timer = tvm.driver.build(module, target=target).time_evaluator("main", tvm.cpu(), number=1, repeat=50)

    def fastest() -> float:
        times: list[float] = []
        while sum(times) < TIMING_SECONDS:
            times += timer(*tensors).results
        return min(times)

    return json.loads((folder / "curve.json").read_text()), fastest


def ours(
    layer: Layer, arrays: list[Array], folder: Path, args: argparse.Namespace
) -> tuple[Curve, Callable[[], float]]:
    """Likewise."""
    source, log, schedule, out = (
        folder / name for name in ("layer.lw", "log.jsonl", "layer.schedule", "out.npy")
    )
    source.write_text(layer.source())
    log.unlink(missing_ok=True)
    flags: list[str | Path] = [source]
    for name, array in zip("xw", arrays, strict=False):
        np.save(folder / f"{name}.npy", array)
        flags += ["--input", f"{name}={folder / name}.npy"]
    tune: list[str | Path] = ["autotune", "--budget", f"{args.ours}s", "--log", log, "-o", schedule]
    start = time.time()
    subprocess.run([args.binary, *tune, *flags, "--output", out], check=True, stdout=subprocess.DEVNULL)
    check("Loopwright", np.load(out), arrays[2])
    trials = [it for it in map(json.loads, log.read_text().splitlines()) if it.get("outcome") == "ok"]

    def fastest() -> float:
        bench = [args.binary, "bench", *flags, "--schedule", schedule, "--json"]
        return float(json.loads(subprocess.check_output(bench))["seconds"])

    return [(it["timestamp"] - start, min(it["seconds"])) for it in trials], fastest


def check(tuner: str, output: Array, expected: Array) -> None:
    error = abs(output - expected).max() / abs(expected).max()
    if not error <= 1e-5:
        raise AssertionError(f"{tuner}'s output differs from numpy's by {error:g}")


def race(name: str, folder: Path, args: argparse.Namespace) -> float:
    layer, rng = LAYERS[name], np.random.default_rng(0)
    x, w = rng.standard_normal(layer.x, np.float32), rng.standard_normal(layer.w, np.float32)
    arrays = [x, w, np.ascontiguousarray(layer.in_numpy(x, w))]
    folder.mkdir(parents=True, exist_ok=True)
    (own_curve, own), (their_curve, their) = (side(layer, arrays, folder, args) for side in (ours, theirs))
    times = []
    for timer in [own, their] * args.rounds:
        time.sleep(SETTLE_SECONDS)
        times.append(timer())
    cells = []
    for curve, seconds in ((own_curve, min(times[::2])), (their_curve, min(times[1::2]))):
        best = [
            min((it for end, it in curve if end <= mark * curve[-1][0]), default=math.nan) for mark in MARKS
        ]
        cells += [f"{curve[-1][0]:6.0f}{len(curve):7}", *(f"{it * 1e3:7.3f}" for it in (*best, seconds))]
    speedup = min(times[1::2]) / min(times[::2])
    print(f"{name:10}", *cells, f"{speedup:9.2f}", flush=True)
    return speedup


def main() -> None:
    parser = argparse.ArgumentParser("scripts/compare tuners", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of {', '.join(LAYERS)} (default: all)")
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/loopwright", metavar="FILE")
    parser.add_argument("--ours", type=float, default=30, metavar="SECONDS")
    parser.add_argument("--theirs", type=float, default=600, metavar="SECONDS")
    parser.add_argument("--rounds", type=int, default=5, metavar="N")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="keep TVM's results in DIR/NAME/, and use any that are there"
    )
    args = parser.parse_args()
    os.environ["TVM_NUM_THREADS"] = str(len(os.sched_getaffinity(0)))
    logging.disable(logging.INFO)
    print(
        "For Loopwright, then TVM: seconds, trials, the best ms after 10%, 30% and all of those, and ms "
        "in turns"
    )
    with tempfile.TemporaryDirectory() as scratch:
        speedups = [race(name, (args.keep or Path(scratch)) / name, args) for name in args.names or LAYERS]
    print(f"speed-up: geometric mean {statistics.geometric_mean(speedups):.2f}, least {min(speedups):.2f}")


if __name__ == "__main__":
    main()
