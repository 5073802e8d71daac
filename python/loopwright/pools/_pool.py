"""The pools in a log."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .._files import StrPath
from .._native import Error
from .._records import Batch, export, read_log
from .._roles import Model, stage_seconds

Seconds = NDArray[np.float64]

SHIPPED = Path(__file__).with_name("zen3.jsonl.zst")


@dataclass(frozen=True, eq=False)
class Pool(Batch):
    """Some schedules of one pipeline, with a row for each of their stages, and without their times."""

    name: str
    schedules: list[str] = field(repr=False)

    def __len__(self) -> int:
        return len(self.schedules)

    def predict(self, model: Model) -> Seconds:
        """The seconds of each schedule."""
        stages = stage_seconds(model, self.features, self.terms)
        return np.bincount(self.trial, stages, len(self)).astype(float)

    def select(self, positions: Iterable[int]) -> "Pool":
        """The pool of these schedules, in this order."""
        chosen = list(positions)
        starts = np.searchsorted(self.trial, np.arange(len(self) + 1))
        rows = [row for at in chosen for row in range(starts[at], starts[at + 1])]
        trial = np.repeat(np.arange(len(chosen)), np.diff(starts)[chosen])
        return Pool(
            self.features[rows], self.terms[rows], trial, self.name, [self.schedules[at] for at in chosen]
        )


@dataclass(frozen=True)
class Measured:
    pools: list[tuple[Pool, Seconds]]
    halves: list[Seconds]
    """For each pool, a row of times by the earlier half of each schedule's runs, and one by the later."""


def load(log: StrPath | None) -> Measured:
    path = Path(log or SHIPPED).resolve()
    if not path.is_file():
        raise Error(f"there is no log `{path}`")
    return _load(path, os.stat(path).st_mtime_ns, os.stat(path).st_size)


@functools.lru_cache(2)
def _load(path: Path, *_version: int) -> Measured:
    """Logs hold no features, so these are always those of the present release."""
    data = export(path)
    whole, pools = Pool(data.features, data.terms, data.trial, "", data.schedules), []
    for number, group in enumerate(data.groups):
        members = np.flatnonzero(data.group == number)
        if len(members) > 1:
            pool = replace(whole, name=group.rpartition(" (")[0]).select(members)
            pools.append((pool, data.seconds[members]))
    if not pools:
        raise Error(f"no pipeline in `{path}` has two timed schedules")
    halves = defaultdict(list)
    for trial in read_log(path):
        if trial["outcome"] == "ok" and (middle := len(trial["runs"]) // 2):
            key = trial["pipeline"], trial["machine"], trial["revision"]
            halves[key].append((min(trial["runs"][:middle]), min(trial["runs"][middle:])))
    return Measured(pools, [np.transpose(each) for each in halves.values() if len(each) > 1])
