"""Pipelines, and the kernels that are compiled from them."""

import functools
import os
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict, Unpack

import numpy as np

from . import _native
from ._calling import Caller, Signature
from ._files import StrPath, cache_folder
from ._native import Error
from ._problem import Problem
from ._records import Schedule

CACHE_MEBIBYTES = 256
# So many kernels stay loaded for each pipeline, beyond those in use.
MOST_KERNELS = 64


class Options(TypedDict, total=False):
    """Each is the command line's flag of that name."""

    target: Literal["host", "sse2", "avx2", "avx512", "aarch64"] | StrPath
    threads: int
    strict_float: bool
    weights: StrPath
    without: Sequence[str]


def load(path: StrPath, **options: Unpack[Options]) -> "Pipeline":
    """Reads a `.lw` file, or a `.hlpipe` file that Halide serialized."""
    native = _native.Pipeline.load(path)
    for message in native.warnings():
        warnings.warn(message, stacklevel=2)
    return Pipeline(native, Path(path).stem, options)


def parse(text: str, name: str = "pipeline", **options: Unpack[Options]) -> "Pipeline":
    """Reads `.lw` text. Logs call the pipeline `name`."""
    return Pipeline(_native.Pipeline(text), name, options)


def from_halide(func_or_pipeline: Any, **options: Unpack[Options]) -> "Pipeline":
    """Takes a `halide.Func` or a `halide.Pipeline`.

    Arguments have the names of its `ImageParam`s and `Param`s.
    """
    import halide

    pipeline = (
        halide.Pipeline(func_or_pipeline) if isinstance(func_or_pipeline, halide.Func) else func_or_pipeline
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "halide.hlpipe")
        halide.serialize_pipeline(pipeline, str(path))
        return load(path, **options)


class Pipeline:
    """An algorithm. It prints as `.lw` text. `load`, `parse` and `from_halide` make one."""

    def __init__(
        self, native: _native.Pipeline, name: str, options: Options, attached: Mapping[str, Any] | None = None
    ) -> None:
        for unknown in options.keys() - Options.__annotations__:
            raise TypeError(
                f"there is no option `{unknown}`; choose from {', '.join(Options.__annotations__)}"
            )
        self.name, self._native, self._options = name, native, options
        self._signature = Signature(native, attached or {})
        self._autoscheduler = autoscheduler = self._autoscheduler_for(self._target())
        # These close over no `self`, so that machine code is freed as soon as the pipeline is.
        self._kernel = kernel = functools.lru_cache(MOST_KERNELS)(
            lambda text: autoscheduler.compile(native, text)
        )
        self._caller = Caller(
            native, self._signature, lambda sizes: kernel(autoscheduler.schedule(native, sizes))
        )

    def __call__(self, /, **arguments: Any) -> Any:
        """Runs on the inputs and parameters that are named, and returns the output, or a dict of several.

        The first call at a size finds a schedule and compiles it, unless the cache has those. An output that
        is passed by name is written in place; a tuple in its place gives its shape.
        """
        return self._caller(arguments)

    def bind(self, /, **arguments: Any) -> Problem:
        """The problem of scheduling for these arrays, shapes and parameters.

        The rest come from the estimates.
        """
        return Problem(self, arguments)

    def attach(self, /, **constants: Any) -> "Pipeline":
        """This pipeline with copies of these arrays as its constant inputs.

        The work on them alone is done once.
        """
        copies = {name: np.array(self._signature.constant(name).view(it)) for name, it in constants.items()}
        return Pipeline(self._native, self.name, self._options, self._signature.attached | copies)

    def compile(self, schedule: Schedule | str) -> "Kernel":
        """Machine code for one schedule, which is right at every size."""
        return Kernel(self, Schedule(schedule))

    @property
    def inputs(self) -> list[str]:
        return [slot.name for slot in self._signature.inputs]

    @property
    def params(self) -> list[str]:
        return [slot.name for slot in self._signature.params]

    @property
    def outputs(self) -> list[str]:
        """The elements of a tuple `f` are `f.0`, `f.1` and so on."""
        return [slot.name for slot in self._signature.outputs]

    def _target(self) -> str:
        return target_of(self._options)

    def _autoscheduler_for(self, target: str) -> _native.Autoscheduler:
        options, limit = self._options, os.environ.get("LOOPWRIGHT_CACHE_MIB") or str(CACHE_MEBIBYTES)
        if not limit.isdecimal():
            raise Error(f"LOOPWRIGHT_CACHE_MIB is `{limit}`, which is no whole number")
        strict_float, without = options.get("strict_float", False), options.get("without", [])
        return _native.Autoscheduler(
            target, strict_float, options.get("weights"), without, cache_folder(), int(limit) << 20
        )

    def __str__(self) -> str:
        return str(self._native)

    def __repr__(self) -> str:
        return f"<Pipeline {self.name}({', '.join(self.inputs + self.params)}) -> {', '.join(self.outputs)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        own = self._native.own_schedule()
        text = str(self) if own is None else f"{self}\nschedule {{\n{own}}}\n"
        return restore, (text, self.name, self._options, self._signature.attached)


def restore(text: str, name: str, options: Options, attached: Mapping[str, Any]) -> Pipeline:
    return Pipeline(_native.Pipeline(text), name, options, attached)


def target_of(options: Options) -> str:
    if options.get("threads", 1) < 1:
        raise Error(f"`threads` is {options['threads']}, and must be at least 1")
    return _native.target(options.get("target", "host"), options.get("threads"))


class Kernel:
    """A pipeline under one schedule. It is called as the pipeline is."""

    def __init__(self, pipeline: Pipeline, schedule: Schedule) -> None:
        self.pipeline, self.schedule = pipeline, schedule
        native = pipeline._kernel(schedule)
        self._caller = Caller(pipeline._native, pipeline._signature, lambda _: native)

    def __call__(self, /, **arguments: Any) -> Any:
        return self._caller(arguments)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.pipeline.compile, (self.schedule,)
