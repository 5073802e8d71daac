"""Finds fast CPU schedules for image and tensor pipelines, and runs them on numpy arrays.

>>> import loopwright as lw, numpy as np
>>> double = lw.parse("input a: f32[x]  output b(x) like a = 2 * a(x)")
>>> double(a=np.ones(3, "float32"))
array([2., 2., 2.], dtype=float32)
"""

import importlib
from types import ModuleType

from ._files import cmake_dir, plugin_path
from ._native import VERSION as __version__
from ._native import Error
from ._network import Network
from ._pipeline import Kernel, Pipeline, from_halide, load, parse
from ._problem import Problem, State
from ._records import Batch, Dataset, Explanation, Schedule, Trial, Tuned, export, read_log

__all__ = [
    "Batch",
    "Dataset",
    "Error",
    "Explanation",
    "Kernel",
    "Network",
    "Pipeline",
    "Problem",
    "Schedule",
    "State",
    "Trial",
    "Tuned",
    "__version__",
    "cmake_dir",
    "export",
    "from_halide",
    "load",
    "parse",
    "plugin_path",
    "read_log",
]


def __getattr__(name: str) -> ModuleType:
    # Most programs need none of these, nor the packages that they import.
    if name in ("cluster", "onnx", "pools"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
