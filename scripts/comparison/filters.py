"""Times the autoscheduled recursive filters against C, scipy, OpenCV and a parallel copy, in turns."""

import argparse
import ctypes
import json
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
from scipy import signal

from . import examples
from .blas import SETTLE_SECONDS
from .examples import Array
from .suite import PIPELINES, ROOT

SHAPES = {
    "biquad": (10**7,),
    "equalizer": (10**7,),
    "summed_area": (4096, 4096),
    "gaussian_iir": (4096, 4096),
}
SECTIONS = {"biquad": examples.BIQUAD, "equalizer": examples.EQUALIZER}


def peers(name: str, src: Array, library: ctypes.CDLL) -> dict[str, Callable[[], object]]:
    """All but scipy write to an array that exists already, as Loopwright does."""
    out: Array = np.zeros(src.shape, np.uint32 if name == "summed_area" else np.float32)

    def in_c(function: str, *arrays: Array) -> Callable[[], object]:
        return lambda: library[function](*(array.ctypes for array in arrays), ctypes.c_long(src.size))

    if name == "summed_area":
        table = np.zeros([extent + 1 for extent in src.shape], np.int32)
        return {"cv2.integral": lambda: cv2.integral(src, table), "copy": in_c("copy_bytes", src, out)}
    copy = {"copy": in_c("copy_floats", src, out)}
    if name == "gaussian_iir":
        return {"cv2.GaussianBlur": lambda: cv2.GaussianBlur(src, (0, 0), examples.SIGMA, out), **copy}
    serial = in_c(name, SECTIONS[name], src, out)
    serial()
    examples.check(name, src, out)
    return {"serial C": serial, "sosfilt": lambda: signal.sosfilt(SECTIONS[name], src), **copy}


def contest(name: str, binary: Path, rounds: int, folder: Path, library: ctypes.CDLL) -> dict[str, float]:
    src = examples.noise(name, SHAPES[name])
    np.save(folder / "src.npy", src)
    bench: list[str | Path] = [binary, "bench", PIPELINES / f"{name}.lw", "--json"]
    bench += ["--input", folder / "src.npy", "--output", folder / "out.npy"]
    others, times = peers(name, src, library), []
    for _ in range(rounds):
        time.sleep(SETTLE_SECONDS)
        turn = {"Loopwright": json.loads(subprocess.check_output(bench))["seconds"]}
        times.append(
            turn | {peer: min(timeit.repeat(run, number=1, repeat=8)) for peer, run in others.items()}
        )
    examples.check(name, src, np.load(folder / "out.npy"))
    return {contender: min(turn[contender] for turn in times) for contender in times[0]}


def main() -> None:
    parser = argparse.ArgumentParser("scripts/compare filters", description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/loopwright", metavar="FILE")
    parser.add_argument("--rounds", type=int, default=3, metavar="N")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O3", "-march=native", "-fopenmp", "-shared", "-fPIC", "-o", f"{folder}/peers.so"]
        subprocess.check_call(["cc", *flags, Path(__file__).with_suffix(".c")])
        for name in SHAPES:
            times = contest(name, args.binary, args.rounds, Path(folder), ctypes.CDLL(f"{folder}/peers.so"))
            print(name)
            for contender, seconds in times.items():
                print(
                    f"  {contender:<17}{seconds * 1e3:8.2f} ms{seconds / times['Loopwright']:7.2f} times ours"
                )


if __name__ == "__main__":
    main()
