"""From the order in which schedules were picked to figures with intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._pool import Seconds

NEAR_BEST = 0.95
RESAMPLES = 2000


class Run(NamedTuple):
    """How one series of picks went."""

    top1: float
    top5: float
    top10: float
    trials_to_95: float

    @staticmethod
    def of(picked: Seconds, pool: Seconds) -> "Run":
        """Picks that never come near the best count as the whole pool."""
        shares = pool.min() / np.minimum.accumulate(picked)
        near = np.flatnonzero(shares >= NEAR_BEST)
        top1, top5, top10 = (float(shares[:picks][-1]) for picks in (1, 5, 10))
        return Run(top1, top5, top10, int(near[0]) + 1 if len(near) else len(pool))

    @staticmethod
    def by_rank(predicted: Seconds, pool: Seconds) -> "Run":
        """Among equal predictions the slowest is picked first, so that a tie earns nothing."""
        return Run.of(pool[np.lexsort((-pool, predicted))], pool)

    @staticmethod
    def mean(runs: Sequence["Run"]) -> "Run":
        *tops, trials = np.transpose(runs)
        return Run._make([*(float(top.mean()) for top in tops), float(np.exp(np.log(trials).mean()))])


class Estimate(NamedTuple):
    """A mean over the pipelines, and its 95% interval from resampling them."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class Figures:
    """Those of `Run`, over all the pools."""

    top1: Estimate
    """The pool's best time, over that of the first pick."""
    top5: Estimate
    """The same for the best of the first five."""
    top10: Estimate
    trials_to_95: Estimate
    """The picks up to one with 95% of the best speed. This mean is geometric."""

    @staticmethod
    def of(runs: Sequence[Run]) -> "Figures":
        resamples = np.random.default_rng(0).integers(len(runs), size=(RESAMPLES, len(runs)))

        def estimate(values: NDArray[np.float64]) -> NDArray[np.float64]:
            return np.array([values.mean(), *np.quantile(values[resamples].mean(axis=1), [0.025, 0.975])])

        *tops, trials = np.transpose(runs)
        top1, top5, top10 = (Estimate(*estimate(top).tolist()) for top in tops)
        return Figures(top1, top5, top10, Estimate(*np.exp(estimate(np.log(trials))).tolist()))

    def cells(self) -> list[str]:
        tops = ["{:.3f} ({:.3f} to {:.3f})".format(*top) for top in (self.top1, self.top5, self.top10)]
        return [*tops, "{:.1f} ({:.1f} to {:.1f})".format(*self.trials_to_95)]


@dataclass(frozen=True, repr=False)
class Scores(Figures):
    """It prints as a table."""

    pipelines: list[tuple[str, Run]]
    """The name and the four figures of each pool."""
    ceiling: Figures | None
    """Of a model that knew the times from another measurement. None if the schedules ran only once."""

    def __repr__(self) -> str:
        columns = [["", "top-1", "top-5", "top-10", "trials to 95%"]]
        columns.append([f"{len(self.pipelines)} pools", *self.cells()])
        columns += [["noise ceiling", *self.ceiling.cells()]] if self.ceiling else []
        return "\n".join(
            f"{label:15}" + "".join(f"{it:26}" for it in row).rstrip()
            for label, *row in zip(*columns, strict=True)
        )
