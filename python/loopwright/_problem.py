"""One pipeline at given sizes: searching, measuring and tuning."""

import contextlib
import json
import os
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._calling import Caller
from ._files import EXECUTABLE, StrPath
from ._native import Error
from ._records import Batch, Explanation, Schedule, Trial, Tuned, columns, trials_in
from ._roles import Model, ModelAdapter, Strategy, adapt_strategy, texts

if TYPE_CHECKING:
    from ._pipeline import Pipeline

_thread = threading.local()


@contextlib.contextmanager
def _timing() -> Iterator[None]:
    # A callback would wait for the timing lock, which the tuning run around it holds.
    if getattr(_thread, "is_timing", False):
        raise Error("a model or a strategy cannot time schedules itself; return them, and `autotune` will")
    _thread.is_timing = True
    try:
        yield
    finally:
        _thread.is_timing = False


class Problem:
    """The schedules of one pipeline at the sizes that `Pipeline.bind` was given."""

    def __init__(self, pipeline: "Pipeline", arguments: dict[str, Any], target: str | None = None) -> None:
        self.pipeline, self._arguments = pipeline, arguments
        self._bindings = pipeline._signature.bind(pipeline._native, arguments)
        self._autoscheduler = pipeline._autoscheduler_for(target) if target else pipeline._autoscheduler
        self._native = _native.Problem(pipeline.name, self._autoscheduler, pipeline._native, self._bindings)
        # By process, since a child of `fork` needs a worker of its own.
        self._labs: dict[int, _native.Lab] = {}

    @property
    def schedule(self) -> Schedule:
        """The one that a plain call at these sizes uses."""
        return Schedule(self._autoscheduler.schedule(self.pipeline._native, self._bindings))

    def keep(self, schedule: Schedule | str) -> None:
        """Makes `schedule` the one that plain calls use at sizes like these, in later processes too."""
        self._autoscheduler.keep(self.pipeline._native, self._bindings, schedule)
        Caller.tunings += 1

    def search(
        self,
        count: int = 1,
        seed: int = 0,
        model: Model | None = None,
        *,
        beam: int = 32,
        noise: float = 0.0,
        time_limit: float | None = None,
    ) -> list[Schedule]:
        """Up to `count` schedules, best first, found without running any.

        `model(features, terms)` gets stages in rows, and returns the seconds of each. With `noise`, each
        Func's cost is off by a factor of about `exp(noise)`, which `seed` picks.
        """
        adapter = None if model is None else ModelAdapter(model)
        return list(map(Schedule, self._native.search((count, beam, noise, seed), time_limit, adapter)))

    def sample(self, count: int = 1, seed: int = 0) -> list[Schedule]:
        """Legal schedules, made of random moves."""
        return list(map(Schedule, self._native.sample(count, seed)))

    def neighbours(self, schedule: Schedule | str) -> list[Schedule]:
        """Those that differ in one decision. A schedule that no moves reach has none."""
        return list(map(Schedule, self._native.neighbours(schedule)))

    def features(self, schedules: Iterable[Schedule | str]) -> Batch:
        """What a model is told of each stage."""
        return Batch(*columns(self._native.features(texts(schedules))))

    def predict(self, schedules: Iterable[Schedule | str]) -> NDArray[np.float64]:
        """The seconds of a run under each schedule, by the built-in model."""
        return np.array(self._native.predict(texts(schedules)), np.float64)

    def start(self) -> "State":
        """The state in which nothing is decided."""
        return State(self, (), self._native.start())

    def explain(self, schedule: Schedule | str | None = None) -> Explanation:
        """Runs `schedule`, or that of a plain call, for about a second, to see where its time goes."""
        with _timing():
            text, fields = self._native.explain(self.schedule if schedule is None else schedule)
        return Explanation(text, **json.loads(fields))

    def measure(
        self, schedules: Iterable[Schedule | str], log: StrPath | None = None, client: Any = None
    ) -> list[Trial]:
        """Compiles, checks and times each in a worker process. An illegal one is a trial with the outcome
        `error`.

        With a Dask `client`, its workers share them. Each also times the first, and times are scaled by that.
        """
        schedules = texts(schedules)
        with _timing():
            problem, hosts = self._placed(client)
            return trials_in(problem._lab.measure((log, hosts), schedules))

    def race(
        self, schedules: Iterable[Schedule | str], rounds: int = 5, log: StrPath | None = None
    ) -> list[Trial]:
        """As `measure`, for times that must compare well.

        All are compiled first, and then take turns for `rounds` or more, so that slow spells hit them alike.
        """
        with _timing():
            return trials_in(self._lab.race(log, texts(schedules), rounds))

    def autotune(
        self,
        budget: float = 30,
        log: StrPath | None = None,
        *,
        model: Model | None = None,
        strategy: Strategy | None = None,
        seed: int = 0,
        client: Any = None,
    ) -> Tuned:
        """Tunes by measuring for `budget` seconds, going on from the trials in `log`. The winner is kept.

        `model` is as for `search`, and may have `learn(batch, seconds)`. `strategy(problem, trials)`, or its
        `propose`, gets the trials so far and returns the next schedules to try.
        """
        with _timing():
            problem, hosts = self._placed(client)
            adapter = None if model is None else ModelAdapter(model)
            proposer = None if strategy is None else adapt_strategy(strategy, problem)
            text, seconds, trials, failures, history = problem._lab.tune(
                (log, hosts), budget, seed, adapter, proposer
            )
        problem.keep(text)
        return Tuned(Schedule(text), seconds, trials, failures, trials_in(history))

    def _placed(self, client: Any) -> tuple["Problem", "_native.Remote | None"]:
        if client is None:
            return self, None
        from .cluster._hosts import on_hosts

        return on_hosts(self, client)

    @property
    def _lab(self) -> _native.Lab:
        return self._labs.setdefault(os.getpid(), _native.Lab(self._native, EXECUTABLE))

    def __reduce__(self) -> tuple[Any, ...]:
        return Problem, (self.pipeline, self._arguments)


@dataclass(frozen=True, repr=False)
class State:
    """A partial schedule. Each Func, from the outputs back, gets its place and then, unless it is inline, its
    loops.

    States are values: those that one problem reached by the same choices are equal.
    """

    problem: Problem
    path: tuple[int, ...]
    """The position of each choice among its parent's children."""
    _inner: _native.State = field(compare=False)

    @property
    def done(self) -> bool:
        return self._inner.is_done()

    def children(self) -> list["State"]:
        """The states with one more decision. There are some unless this is done."""
        return [State(self.problem, (*self.path, at), it) for at, it in enumerate(self._inner.children())]

    @property
    def move(self) -> str | None:
        """The name of the move that led here, or `usual` if the decision was to change nothing."""
        return self._inner.last_move()

    @property
    def func(self) -> str | None:
        """The Func that the last decision was about."""
        return self._inner.func()

    @cached_property
    def predicted_seconds(self) -> float:
        """Of the Funcs that are decided."""
        return self._inner.predicted_seconds()

    def features(self) -> Batch:
        """Of the stages that are decided."""
        return Batch(*columns(self._inner.features()))

    @cached_property
    def schedule(self) -> Schedule | None:
        """None until this is done."""
        text = self._inner.schedule()
        return None if text is None else Schedule(text)

    def __repr__(self) -> str:
        return f"<State after {len(self.path)} decisions: {self.move} for {self.func}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _replay, (self.problem, self.path)

    def __deepcopy__(self, _: object) -> "State":
        return self


def _replay(problem: Problem, path: tuple[int, ...]) -> State:
    state = problem.start()
    for position in path:
        state = state.children()[position]
    return state
