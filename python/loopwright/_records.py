"""What searches, trials and logs give back."""

import html
import json
import warnings
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._files import StrPath

FEATURE_NAMES, TERM_NAMES = _native.names()


class Schedule(str):
    """In what order, and where, a pipeline is computed.

    It is its text, and any such text may stand in for one.
    """

    __slots__ = ()

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self)}</pre>"


@dataclass(frozen=True)
class Trial:
    """One attempt to compile, check and time a schedule.

    Times compare where `pipeline`, `machine` and `revision` agree.
    """

    schedule: Schedule
    outcome: Literal["ok", "timeout", "error", "crash", "wrong"]
    seconds: float | None
    """Of the fastest run. None unless the outcome is `ok`."""
    runs: list[float] = field(repr=False)
    nest_seconds: dict[str, float]
    """Of each outermost loop nest, by the Func at its root."""
    compile_seconds: float | None
    predicted_seconds: float | None
    message: str | None
    """What went wrong."""
    origin: str = field(repr=False)
    timestamp: float = field(repr=False)
    name: str = field(repr=False)
    processor: str = field(repr=False)
    pipeline: str = field(repr=False)
    machine: str = field(repr=False)
    revision: int = field(repr=False)


def trials_in(text: str) -> list[Trial]:
    return [Trial(**fields | {"schedule": Schedule(fields["schedule"])}) for fields in json.loads(text)]


@dataclass(frozen=True)
class Tuned:
    """What `autotune` found."""

    schedule: Schedule
    seconds: float
    trials: int
    """How many schedules this run tried."""
    failures: int
    """How many of those crashed, were refused or gave a wrong result."""
    history: list[Trial] = field(repr=False)
    """Those trials, after any that the log held, oldest first."""


@dataclass(frozen=True, eq=False)
class Batch:
    """A row for each stage of some schedules, as `loopwright export` writes them."""

    features: NDArray[np.float32]
    terms: NDArray[np.float32]
    """The seconds of each part of the stage's time, at the probes' prices."""
    trial: NDArray[np.int64]
    """The position of the schedule that the stage belongs to."""

    feature_names = FEATURE_NAMES
    term_names = TERM_NAMES


def columns(parts: list[bytearray]) -> tuple[NDArray[np.float32], NDArray[np.float32], NDArray[np.int64]]:
    features = np.frombuffer(parts[0], np.float32).reshape(-1, len(FEATURE_NAMES))
    terms = np.frombuffer(parts[1], np.float32).reshape(-1, len(TERM_NAMES))
    return features, terms, np.frombuffer(parts[2], np.int64)


@dataclass(frozen=True, eq=False)
class Dataset(Batch):
    """The timed trials of some logs."""

    nest: NDArray[np.int64]
    """For each stage, a position in `nest_seconds`."""
    nest_seconds: NDArray[np.float64]
    """For each outermost loop nest. NaN where it was not timed apart."""
    seconds: NDArray[np.float64]
    """For each trial, as are `group` and `schedules`."""
    group: NDArray[np.int64]
    """A position in `groups`. Times compare only within a group."""
    groups: list[str] = field(repr=False)
    schedules: list[str] = field(repr=False)


def export(*logs: StrPath) -> Dataset:
    """The arrays that `loopwright export` would write."""
    rows, (nest, nest_seconds, seconds, group), (groups, schedules) = _native.read_dataset(logs)
    nests = np.frombuffer(nest, np.int64), np.frombuffer(nest_seconds)
    return Dataset(
        *columns(rows), *nests, np.frombuffer(seconds), np.frombuffer(group, np.int64), groups, schedules
    )


def read_log(*logs: StrPath) -> list[dict[str, Any]]:
    """A dict for each trial, with the fields of `Trial`. `pandas.DataFrame` takes the list."""
    text, skipped = _native.read_log(logs)
    for message in skipped:
        warnings.warn(message, stacklevel=2)
    records: list[dict[str, Any]] = json.loads(text)
    return records


@dataclass(frozen=True, repr=False)
class Explanation:
    """A schedule's loops and where its time goes.

    It prints as `loopwright explain` does, and has the fields of its JSON.
    """

    text: str
    seconds: float | None
    predicted_seconds: float
    stages: list[dict[str, Any]]
    inline: list[str]

    def __repr__(self) -> str:
        return self.text

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(self.text)}</pre>"
