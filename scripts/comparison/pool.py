"""Times a pool of schedules for each real pipeline, for `loopwright.pools`. The same command resumes."""

import argparse
import itertools
import os
import random
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import loopwright as lw
import numpy as np
from loopwright.pools import prices
from numpy.typing import NDArray

from .suite import POOLED

# A few more than a pool needs, since a trial may time out.
SIZE = 204
FROM_TUNING, FROM_EACH_MODEL = 40, 56
TUNING_SECONDS = 8
NOISES = (0.2, 0.4, 0.8)
# Where both models expect so many times their best, timing would only confirm it.
HOPELESS = 4
ROUNDS = 4


class Candidates:
    """Neither the network nor the prices have the advantage: each is shown the schedules that it flatters."""

    def __init__(self, problem: lw.Problem) -> None:
        self.problem, self.rng = problem, random.Random(0)
        self.models: list[Callable[[Any, Any], Any]] = [lw.Network(), prices]
        self.favourites = [problem.search(8, model=model) for model in self.models]
        self.limits = HOPELESS * self.predict([each[0] for each in self.favourites]).min(axis=1)
        self.chosen = dict.fromkeys(itertools.chain(*self.favourites))

    def pool(self) -> list[lw.Schedule]:
        self.take(FROM_TUNING, self.tuned())
        for model, (best, *_) in zip(self.models, self.favourites, strict=True):
            noisy = (
                self.problem.search(1, seed, model, beam=3, noise=NOISES[seed % len(NOISES)])[0]
                for seed in range(FROM_EACH_MODEL)
            )
            self.take(FROM_EACH_MODEL // 2, filter(self.is_hopeful, noisy))
            self.take(FROM_EACH_MODEL // 2, self.near([best]))
        self.take(SIZE, filter(self.is_hopeful, self.problem.sample(2 * SIZE)))
        self.take(SIZE, self.near(self.shuffled(self.chosen)))
        return self.shuffled(self.chosen)

    def take(self, count: int, schedules: Iterable[lw.Schedule]) -> None:
        new = (schedule for schedule in schedules if schedule not in self.chosen)
        for schedule in itertools.islice(new, min(count, SIZE - len(self.chosen))):
            self.chosen[schedule] = None

    def tuned(self) -> list[lw.Schedule]:
        """The winner, the fastest trials and some others, so that a pool's best is hard to beat."""
        tuned = self.problem.autotune(TUNING_SECONDS)
        timed = sorted((trial.seconds, trial.schedule) for trial in tuned.history if trial.seconds)
        trials = [schedule for seconds, schedule in timed if seconds < HOPELESS * tuned.seconds]
        return [tuned.schedule, *trials[: FROM_TUNING // 4], *self.shuffled(trials)]

    def near(self, schedules: list[lw.Schedule]) -> Iterator[lw.Schedule]:
        for schedule in schedules:
            yield from filter(self.is_hopeful, self.shuffled(self.problem.neighbours(schedule)))

    def predict(self, schedules: list[lw.Schedule]) -> NDArray[np.float64]:
        """A row for each model."""
        batch = self.problem.features(schedules)
        return np.array(
            [np.bincount(batch.trial, model(batch.features, batch.terms)) for model in self.models]
        )

    def is_hopeful(self, schedule: lw.Schedule) -> bool:
        return bool((self.predict([schedule])[:, 0] <= self.limits).any())

    def shuffled(self, schedules: Iterable[lw.Schedule]) -> list[lw.Schedule]:
        listed = list(schedules)
        return self.rng.sample(listed, len(listed))


def main() -> None:
    parser = argparse.ArgumentParser("scripts/compare pool", description=__doc__)
    parser.add_argument("log", type=Path, help="the log to append to")
    parser.add_argument("files", nargs="*", type=Path, help="pipelines (default: those of the shipped pools)")
    args = parser.parse_args()
    done = {trial["name"] for trial in lw.read_log(args.log)} if args.log.exists() else set()
    with tempfile.TemporaryDirectory() as cache:
        # Tuning keeps its winners.
        os.environ["LOOPWRIGHT_CACHE"] = cache
        for file in (file for file in args.files or POOLED if file.stem not in done):
            problem = lw.load(file).bind()
            trials = problem.race(Candidates(problem).pool(), ROUNDS, args.log)
            print(
                f"{file.stem}: {sum(it.outcome == 'ok' for it in trials)} of {len(trials)} timed",
                file=sys.stderr,
            )


if __name__ == "__main__":
    main()
