"""Scores a model on the pools, or replays a strategy."""

import operator
from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import NDArray

from .._files import StrPath
from .._native import Error
from .._roles import Matrix, Model
from ._pool import Measured, Pool, Seconds, load
from ._scores import NEAR_BEST, Figures, Run, Scores

Strategy = Callable[[Pool, dict[int, float]], Iterable[int]]

# The figures need no picks beyond these, and the first that is near the best.
LEAST_PICKS = 10


def prices(features: Matrix, terms: Matrix) -> NDArray[np.float64]:
    """The model with no learning: the probes' prices alone."""
    return np.asarray(terms.sum(axis=1), float)


def score(model: Model, *, log: StrPath | None = None) -> Scores:
    """Picks each pool's schedules in the order of `model`, which is as for `Problem.search`.

    With a `log`, its pipelines take the place of the shipped pools.
    """
    measured = load(log)
    # A model may write to its arguments, so it gets copies.
    copies = ((pool.select(range(len(pool))), seconds) for pool, seconds in measured.pools)
    return _scores(measured, [Run.by_rank(pool.predict(model), seconds) for pool, seconds in copies])


def replay(strategy: Strategy, *, repeats: int = 5, seed: int = 0, log: StrPath | None = None) -> Scores:
    """Lets `strategy(pool, timed)` pick from each pool, `repeats` times, with the pool shuffled anew.

    `timed` has the seconds of its picks so far, by their positions, and is empty at the start of a replay.
    It returns the positions to time next. A replay ends once it has no new ones.
    """
    if repeats < 1:
        raise Error(f"`repeats` is {repeats}, and must be at least 1")
    measured, rng = load(log), np.random.default_rng(seed)

    def shuffled(pool: Pool, seconds: Seconds) -> Run:
        order = rng.permutation(len(pool))
        return Run.of(_picks(strategy, pool.select(order), seconds[order]), seconds)

    return _scores(measured, [Run.mean([shuffled(*each) for _ in range(repeats)]) for each in measured.pools])


def _picks(strategy: Strategy, pool: Pool, seconds: Seconds) -> Seconds:
    timed: dict[int, float] = {}
    while len(timed) < min(LEAST_PICKS, len(pool)) or seconds.min() / min(timed.values()) < NEAR_BEST:
        before = len(timed)
        for position in map(operator.index, strategy(pool, timed.copy())):
            if not 0 <= position < len(pool):
                raise Error(
                    f"the strategy picked {position}, and the pool of {pool.name} ends at {len(pool) - 1}"
                )
            timed[position] = float(seconds[position])
        if not timed:
            raise Error(f"the strategy picked nothing from the pool of {pool.name}")
        if len(timed) == before:
            break
    return np.array(list(timed.values()))


def _scores(measured: Measured, runs: list[Run]) -> Scores:
    ceilings = [
        Run.mean([Run.by_rank(early, late), Run.by_rank(late, early)]) for early, late in measured.halves
    ]
    pipelines = [(pool.name, run) for (pool, _), run in zip(measured.pools, runs, strict=True)]
    ceiling = Figures.of(ceilings) if ceilings else None
    return Scores(**vars(Figures.of(runs)), pipelines=pipelines, ceiling=ceiling)
