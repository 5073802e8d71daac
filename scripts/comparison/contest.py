"""Runs the contenders on one pipeline, in turns, and checks their outputs."""

import json
import re
import statistics
import subprocess
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from . import peer
from .forked import Failure, Forked
from .suite import LARGER, SEARCHES, SUITE, manual_in_halide, manual_schedule

T = TypeVar("T")

# A contender is a schedule in a compiler. The first that gives a result is the reference for the rest.
USUAL = [
    "adams-halide",
    "mullapudi-halide",
    "ours-halide",
    "ours-loopwright",
    "for_halide-loopwright",
    "adams-loopwright",
    "manual-loopwright",
]
CONTENDERS = [
    *USUAL,
    "manual-halide",
    "tuned-halide",
    "tuned-loopwright",
    "unlearned-loopwright",
    "narrow-loopwright",
]
# Those of ours that are not the same for the two compilers.
FOR_HALIDE = {"ours-halide": "for_halide", "manual-halide": "manual_for_halide"}
PLUG_IN_BUDGET = "60s"
AUTOSCHEDULERS = {"adams": "Adams2019", "mullapudi": "Mullapudi2016"}

TIMEOUT_SECONDS = 600
# Where floats are involved, values may differ by this share of the largest, and a few may differ by more.
TOLERANCE = 1e-3
OUTLIERS = 2e-5


@dataclass
class Settings:
    binary: Path
    threads: int
    rounds: int
    contenders: list[str]
    schedules: Path | None


@dataclass
class Result:
    """Times are in seconds. That of a run is the fastest of all rounds."""

    run: float | None = None
    rounds: list[float] = field(default_factory=list)
    compile: float | None = None
    search: float | None = None
    beam: int | None = None
    checked_against: str | None = None
    error: str | None = None


class Contest:
    def __init__(self, source: Path, folder: Path, settings: Settings) -> None:
        self.source, self.folder, self.settings = source, folder, settings
        self.results = {name: Result() for name in CONTENDERS if name in settings.contenders}
        self.schedules: dict[str, tuple[Path, float | None]] = {}
        if source.resolve() in SUITE:
            self.schedules["manual"] = manual_schedule(source.stem), None
        else:
            self.results.pop("manual-loopwright", None)
        if source.resolve() in SUITE + LARGER:
            self.schedules["manual_for_halide"] = manual_in_halide(source.stem), None
        else:
            self.results.pop("manual-halide", None)
        if settings.schedules:
            given = settings.schedules / f"{source.stem}.schedule", None
            self.schedules |= {"ours": given, "for_halide": given}
        self.children: list[Forked[Any]] = []

    def run(self) -> dict[str, Result]:
        """A contender that fails keeps the reason, and has no times."""
        timers = {name: self._rounds(name) for name in self.results}
        try:
            # The first turn searches and compiles.
            for _ in range(1 + self.settings.rounds):
                self._for_each(lambda name: next(timers[name]))
            self._for_each(self._check)
        finally:
            for child in self.children:
                child.close()
        for result in self.results.values():
            result.run = None if result.error else min(result.rounds)
        return self.results

    def search_only(self) -> dict[str, Result]:
        self._for_each(self._halide_schedule)
        return self.results

    def _for_each(self, step: Callable[[str], object]) -> None:
        for name, result in self.results.items():
            try:
                if result.error is None:
                    step(name)
            except Failure as failure:
                result.error = str(failure)

    def _loopwright(self, *args: object) -> Any:
        command = [
            str(part) for part in (self.settings.binary, *args, "--threads", self.settings.threads, "--json")
        ]
        try:
            done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            raise Failure(f"`{args[0]}` took more than {TIMEOUT_SECONDS} s") from None
        if done.returncode:
            raise Failure(f"`{args[0]}` exited with {done.returncode}: {' '.join(done.stderr.split())[:400]}")
        return json.loads(done.stdout)

    def _fork(self, generator: Callable[[], Iterator[T]]) -> Forked[T]:
        self.children.append(Forked(generator))
        return self.children[-1]

    def _emit(self, schedule: Path, module: Path) -> Path:
        self._loopwright(
            "emit", self.source, "--schedule", schedule, "--as", "halide-py", "--algorithm", "-o", module
        )
        return module

    @cached_property
    def _algorithm(self) -> Path:
        """A module with the pipeline alone, so that Halide's contenders do not depend on our search."""
        empty = self.folder / "empty.schedule"
        empty.write_text("")
        return self._emit(empty, self.folder / "algorithm.py")

    @cached_property
    def _bindings(self) -> tuple[list[str], list[str]]:
        module = self._algorithm
        return self._fork(lambda: peer.write_inputs(module, self.folder)).next(TIMEOUT_SECONDS)

    def _our_schedule(self, name: str) -> tuple[Path, float | None]:
        """The file that holds the contender's schedule, and the seconds of its search."""
        kind = FOR_HALIDE.get(name, name.split("-")[0])
        if kind not in self.schedules:
            found = self.folder / f"{kind}.schedule"
            report = self._loopwright(*SEARCHES[kind], self.source, "-o", found)
            self.schedules[kind] = found, report.get("search_seconds")
        return self.schedules[kind]

    def _halide_schedule(self, name: str) -> tuple[Path, peer.Search] | None:
        """The file that holds the contender's schedule, if one of Halide's autoschedulers makes it."""
        autoscheduler = AUTOSCHEDULERS.get(name.split("-")[0])
        if autoscheduler is None:
            return None
        file, search = peer.cached_search(autoscheduler, self.source, self._algorithm, self.settings.threads)
        self.results[name].search, self.results[name].beam = search.cpu_seconds, search.beam
        return file, search

    def _outputs(self, name: str) -> list[Path]:
        return [self.folder / f"{name}{index}.npy" for index in range(len(self._bindings[1]))]

    def _rounds(self, name: str) -> Iterator[None]:
        theirs = self._halide_schedule(name)
        if theirs is None and name != "tuned-halide":
            self.results[name].search = self._our_schedule(name)[1]
        yield from (self._in_halide if name.endswith("halide") else self._in_loopwright)(name, theirs)

    def _in_halide(self, name: str, theirs: tuple[Path, peer.Search] | None) -> Iterator[None]:
        module, settings = self._algorithm, self.settings
        schedule: Callable[[peer.Definition], Any] = peer.Definition.as_emitted
        if theirs:
            schedule = partial(peer.Definition.as_saved, file=theirs[0])
        elif name == "tuned-halide":
            tuning = {"parallelism": str(settings.threads), "budget": PLUG_IN_BUDGET}
            schedule = partial(peer.Definition.by_plug_in, binary=settings.binary, settings=tuning)
        else:
            module = self._emit(self._our_schedule(name)[0], self.folder / f"{name}.py")
        outputs, result = self._outputs(name), self.results[name]
        child = self._fork(lambda: peer.measure(module, schedule, self.folder, outputs))
        result.compile = child.next(TIMEOUT_SECONDS)
        while True:
            yield
            result.rounds.append(child.next(TIMEOUT_SECONDS))

    def _in_loopwright(self, name: str, theirs: tuple[Path, peer.Search] | None) -> Iterator[None]:
        args: list[object] = [*self._bindings[0]]
        if theirs:
            args += [theirs[0], *(f"--param={param}={value}" for param, value in theirs[1].params.items())]
        else:
            args += [self.source, "--schedule", self._our_schedule(name)[0]]
        slots = theirs[1].outputs if theirs else self._bindings[1]
        save = [f"--output={slot}={file}" for slot, file in zip(slots, self._outputs(name), strict=True)]
        result, compiles = self.results[name], []
        while True:
            yield
            report = self._loopwright("bench", *args, *([] if result.rounds else save))
            result.rounds.append(report["seconds"])
            compiles.append(report["compile_seconds"])
            result.compile = statistics.median(compiles)

    def _check(self, name: str) -> None:
        reference = next(other for other, result in self.results.items() if result.error is None)
        if name == reference:
            return
        uses_floats = mentions_floats(self._algorithm)
        for expected, actual in zip(self._outputs(reference), self._outputs(name), strict=True):
            check_output(np.load(expected), np.load(actual), uses_floats, reference)
        self.results[name].checked_against = reference


def mentions_floats(module: Path) -> bool:
    return re.search(r"hl\.(f32|f64|Float)\(", module.read_text()) is not None


def check_output(expected: Any, actual: Any, uses_floats: bool, reference: str) -> None:
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        raise Failure(
            f"WRONG: an output is {actual.dtype}{actual.shape}, not {expected.dtype}{expected.shape}"
        )
    wrong = np.flatnonzero(actual != expected)
    if uses_floats and wrong.size:
        got, want = (array.flat[wrong].astype(np.float64) for array in (actual, expected))
        slack = max(TOLERANCE * float(np.abs(expected).max()), 0 if expected.dtype.kind == "f" else 1)
        wrong = wrong[~(np.abs(got - want) <= slack)]
    if wrong.size > uses_floats * OUTLIERS * expected.size:
        at = tuple(int(index) for index in np.unravel_index(wrong[0], expected.shape))
        raise Failure(
            f"WRONG: {wrong.size} values differ from those of {reference}; "
            f"at {at[::-1]}, {actual[at]} in place of {expected[at]}"
        )
