"""Halide's side: its autoschedulers, and compiling and timing with it."""

import hashlib
import json
import os
import re
import resource
import runpy
import subprocess
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import halide as hl
import numpy as np

from . import program
from .forked import Failure, Forked
from .suite import ROOT

SEARCH_SECONDS = 240
SEARCH_BYTES = 14 << 30
DEFAULT_BEAM = 32


def warm_up() -> None:
    """Pays for Halide's start-up. It runs nothing, as a process with threads cannot be forked."""
    x, dummy = hl.Var("x"), hl.Func("warm_up")
    dummy[x] = x
    dummy.vectorize(x, 8).parallel(x).compile_jit()


def shape_of(buffer: Any) -> list[int]:
    """The estimated extents of an input or an output, innermost first."""
    parameter = buffer.parameter()
    estimates = (parameter.extent_constraint_estimate(dim) for dim in range(buffer.dimensions()))
    numbers = [re.search(r": (\d+)>", repr(estimate)) for estimate in estimates]
    if None in numbers:
        raise Failure(f"`{buffer.name()}` has no estimate of its size")
    return [int(number[1]) for number in numbers if number]


@dataclass
class Definition:
    """What an emitted module defines."""

    pipeline: Any
    inputs: dict[str, Any]
    params: dict[str, Any]
    apply_schedule: Any

    @staticmethod
    def load(module: Path) -> "Definition":
        names = runpy.run_path(str(module))
        pipeline, inputs, params = names["define_pipeline"]()
        return Definition(pipeline, inputs, params, names["apply_schedule"])

    def arguments(self) -> list[Any]:
        return [*self.inputs.values(), *self.params.values()]

    def as_emitted(self) -> Any:
        self.apply_schedule(self.pipeline)
        return self.pipeline

    def as_saved(self, file: Path) -> Any:
        return hl.deserialize_pipeline(file, {each.name(): each.parameter() for each in self.arguments()})

    def by_plug_in(self, binary: Path, settings: dict[str, str]) -> Any:
        hl.load_plugin(subprocess.check_output([ROOT / "scripts/build-plugin"], text=True).splitlines()[-1])
        os.environ["LOOPWRIGHT"] = str(binary)
        self.pipeline.apply_autoscheduler(program.target(), hl.AutoschedulerParams("Loopwright", settings))
        return self.pipeline

    def output_buffers(self) -> list[Any]:
        return [buffer for func in self.pipeline.outputs() for buffer in func.output_buffers()]


def write_inputs(module: Path, folder: Path) -> Iterator[tuple[list[str], list[str]]]:
    """Saves seeded inputs. Gives the flags that bind them, and Loopwright's names for the outputs."""
    definition, rng, flags = Definition.load(module), np.random.default_rng(0), []
    for index, (name, image) in enumerate(definition.inputs.items()):
        data = np.asarray(hl.Buffer(image.type(), shape_of(image)))
        if data.dtype.kind == "f":
            data[...] = rng.random(data.shape)
        else:
            data[...] = rng.integers(0, 1 << (8 * data.itemsize), data.shape, np.uint64).astype(data.dtype)
        np.save(folder / f"input{index}.npy", data)
        flags += ["--input", f"{name}={folder}/input{index}.npy"]
    yield flags, [re.sub(r"\$\d+", "", buffer.name()) for buffer in definition.output_buffers()]


@dataclass
class Search:
    """How an autoscheduler's schedule was found, and the bindings that its file lacks."""

    cpu_seconds: float
    beam: int | None
    outputs: list[str]
    params: dict[str, float]


def cached_search(autoscheduler: str, source: Path, module: Path, threads: int) -> tuple[Path, Search]:
    """The scheduled `.hlpipe` for the pipeline in `source`, which `module` defines."""
    code = re.sub(r"#.*|\s", "", source.read_text(encoding="utf-8"))
    name = f"{source.stem}-{autoscheduler.lower()}-{_digest(code)}"
    scheduled, record = (_cache_folder(threads) / f"{name}.{suffix}" for suffix in ("hlpipe", "json"))
    if not record.exists():
        search = _search_within_limits(autoscheduler, module, threads, scheduled)
        record.with_suffix(".part").write_text(json.dumps(asdict(search)))
        record.with_suffix(".part").replace(record)
    return scheduled, Search(**json.loads(record.read_text()))


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def processor() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return model[1] if model else str(hl.get_host_target())


def _cache_folder(threads: int) -> Path:
    machine = _digest(f"{processor()} {hl.get_jit_target_from_environment()} {threads} {version('halide')}")
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "loopwright/compare" / machine
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _search_within_limits(autoscheduler: str, module: Path, threads: int, scheduled: Path) -> Search:
    def attempt(beam: int | None) -> Search:
        child = Forked(lambda: _search(autoscheduler, module, threads, beam, scheduled))
        try:
            return child.next()
        finally:
            child.close()

    if autoscheduler != "Adams2019":
        return attempt(None)
    try:
        return attempt(DEFAULT_BEAM)
    except Failure:
        return attempt(1)


def _search(autoscheduler: str, module: Path, threads: int, beam: int | None, to: Path) -> Iterator[Search]:
    # With one thread, processor time is what the search would take on an idle machine.
    os.environ["HL_NUM_THREADS"] = "1"
    hl.load_plugin(f"{hl.install_dir()}/lib64/libautoschedule_{autoscheduler.lower()}.so")
    definition, settings = Definition.load(module), {"parallelism": str(threads)}
    if beam is not None:
        settings["beam_size"] = str(beam)
    start = time.process_time()
    # The last resort, a beam of 1, gets more time, since without it there is nothing to compare.
    limit = int(start) + SEARCH_SECONDS * (1 if beam == DEFAULT_BEAM else 5)
    for kind, most in [
        (resource.RLIMIT_CPU, limit),
        (resource.RLIMIT_AS, SEARCH_BYTES),
        (resource.RLIMIT_CORE, 0),
    ]:
        resource.setrlimit(kind, (most, resource.getrlimit(kind)[1]))
    target = hl.get_jit_target_from_environment()
    definition.pipeline.apply_autoscheduler(target, hl.AutoschedulerParams(autoscheduler, settings))
    seconds = time.process_time() - start
    hl.serialize_pipeline(definition.pipeline, to)
    outputs = [buffer.name() for buffer in definition.output_buffers()]
    params = {param.name(): _value_of(param) for param in definition.params.values()}
    yield Search(seconds, beam, outputs, params)


def _value_of(param: Any) -> float:
    value = hl.Func()
    value[()] = param
    number: float = np.asarray(value.realize()).item()
    return int(number) if isinstance(number, bool) else number


def measure(
    module: Path, schedule: Callable[[Definition], Any], folder: Path, outputs: list[Path]
) -> Iterator[float]:
    """Saves `outputs`, then yields the seconds that compiling took, then the fastest run of each round."""
    definition = Definition.load(module)
    pipeline, own = schedule(definition), outputs[0].with_suffix("")
    own.mkdir(exist_ok=True)
    start = time.perf_counter()
    program.compile_object(pipeline, definition.arguments(), own)
    compile_seconds = time.perf_counter() - start
    program.link(own, _cache_folder(1))

    bindings = [f"{param.name()}={_value_of(param)}" for param in definition.params.values()]
    for index, image in enumerate(definition.inputs.values()):
        file = f"input{index}.npy"
        bindings.append(f"{image.name()}={program.transposed(folder / file, own / file)}")
    shape = ",".join(map(str, shape_of(definition.output_buffers()[0])))
    bindings.append(f"--output_extents=[{shape}]")
    names = [buffer.name() for func in pipeline.outputs() for buffer in func.output_buffers()]
    program.save_outputs(own, bindings, dict(zip(names, outputs, strict=True)))
    yield compile_seconds

    while True:
        yield program.seconds(own, bindings)
