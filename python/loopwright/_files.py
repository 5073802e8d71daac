"""Where the package's other parts are."""

import os
from pathlib import Path

StrPath = str | os.PathLike[str]

ROOT = Path(__file__).resolve().parent
EXECUTABLE = ROOT / "bin/loopwright"


def plugin_path() -> str:
    """The autoscheduler plug-in for Halide 21, for `halide.load_plugin` or a generator's `-p`."""
    return str(ROOT / "lib/libautoschedule_loopwright.so")


def cmake_dir() -> str:
    """The value for CMake's `Loopwright_DIR`."""
    return str(ROOT / "lib/cmake/Loopwright")


def cache_folder() -> Path:
    caches = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return Path(os.environ.get("LOOPWRIGHT_CACHE") or caches / "loopwright/kernels").absolute()
