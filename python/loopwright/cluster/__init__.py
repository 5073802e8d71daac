"""Trials on the workers of a Dask cluster. `Problem.measure` and `Problem.autotune` take a `client` too."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .._files import StrPath
from .._native import Error
from . import _collection

__all__ = ["collect"]


def collect(
    client: Any,
    seeds: Iterable[int],
    log: StrPath,
    *,
    shard: int = 8,
    weights: StrPath | None = None,
    **flags: object,
) -> None:
    """Runs `loopwright collect` for `shard` random pipelines at a time, and merges the results into `log`.

    Seeds that the log has are skipped. Other keywords are flags of that command, as in `trials=32`.
    """
    names = {f"--{name.replace('_', '-')}": value for name, value in flags.items() if value is not False}
    words = [name if value is True else f"{name}={value}" for name, value in names.items()]
    task = _collection.Task(None, words, None if weights is None else Path(weights).read_bytes())
    if failures := _collection.spread(client, task, seeds, Path(log), shard):
        raise Error(f"{failures} shards failed; the same call tries them again")
