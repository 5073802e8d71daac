"""Makes an ordinary C++ program of a scheduled pipeline, as Halide's users do, and times that.

A Python process would flatter Halide: its allocator keeps scratch memory that a program maps anew each time.
"""

import re
import subprocess
import warnings
from pathlib import Path
from typing import Any

import halide as hl
import numpy as np

from .forked import Failure
from .suite import TIMING_SECONDS


def target() -> Any:
    return hl.get_target_from_environment()


def compile_object(pipeline: Any, arguments: list[Any], folder: Path) -> None:
    outputs = {
        hl.OutputFileType.object: str(folder / "pipeline.o"),
        hl.OutputFileType.registration: str(folder / "registration.cpp"),
    }
    pipeline.compile_to(outputs, arguments, "pipeline", target().with_feature(hl.TargetFeature.NoRuntime))


def link(folder: Path, cache: Path) -> None:
    """Links the object in `folder` with Halide's `RunGenMain.cpp` and runtime, which `cache` keeps."""
    halide = Path(hl.install_dir())
    cxx = ["c++", "-std=c++17", f"-I{halide}/include", "-DHALIDE_NO_PNG", "-DHALIDE_NO_JPEG"]
    main, runtime = cache / "RunGenMain.o", cache / "runtime.o"
    if not main.exists():
        hl.compile_standalone_runtime(str(runtime), target())
        _run([*cxx, "-c", halide / "share/tools/RunGenMain.cpp", "-o", cache / "main.part"])
        (cache / "main.part").replace(main)
    _run([*cxx, main, runtime, folder / "registration.cpp", folder / "pipeline.o", "-o", folder / "program"])


def transposed(source: Path, destination: Path) -> Path:
    """Halide lists the extents of a `.npy` file innermost first, and numpy outermost first."""
    with warnings.catch_warnings(action="ignore"):  # Numpy takes Halide's header for Python 2's.
        array = np.load(source)
    np.save(destination, array.reshape(array.shape[::-1]))
    return destination


def save_outputs(folder: Path, bindings: list[str], outputs: dict[str, Path]) -> None:
    _run([folder / "program", *bindings, *(f"{name}={file}" for name, file in outputs.items())])
    for file in outputs.values():
        transposed(file, file)


def seconds(folder: Path, bindings: list[str]) -> float:
    flags = ["--benchmarks=all", f"--benchmark_min_time={TIMING_SECONDS}", "--parsable_output"]
    report = _run([folder / "program", *bindings, *flags])
    return float(re.findall(r"BEST_TIME_MSEC_PER_ITER\s+(\S+)", report)[0]) / 1e3


def _run(command: list[Any]) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise Failure(f"`{Path(command[0]).name}` exited with {done.returncode}: {done.stderr[:400]}")
    return done.stdout
