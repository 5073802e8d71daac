"""Users' models and strategies, in the form that the native part calls."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._native import Error
from ._records import Batch, Trial, columns, trials_in

if TYPE_CHECKING:
    from ._problem import Problem

Matrix = NDArray[np.float32]


class Predictor(Protocol):
    """It may also have `learn(batch, seconds)`, which `autotune` calls with the fastest and the latest
    trials.
    """

    def predict(self, features: Matrix, terms: Matrix, /) -> ArrayLike: ...


class Proposer(Protocol):
    def propose(self, problem: "Problem", trials: list[Trial], /) -> Iterable[str]: ...


Model = Callable[[Matrix, Matrix], ArrayLike] | Predictor
Strategy = Callable[["Problem", list[Trial]], Iterable[str]] | Proposer


def stage_seconds(model: Model, features: Matrix, terms: Matrix) -> NDArray[np.float64]:
    predict = model.predict if hasattr(model, "predict") else model
    seconds = np.asarray(predict(features, terms), float)
    if seconds.shape not in ((len(terms),), (len(terms), 1)):
        raise Error(
            f"the model gave an array of shape {seconds.shape} for {len(terms)} stages; give a time for each"
        )
    if np.isnan(seconds).any():
        raise Error("the model gave NaN for the seconds of a stage")
    return seconds.ravel()


class ModelAdapter:
    def __init__(self, model: Model) -> None:
        self.model = model

    def predict(self, parts: list[bytearray]) -> list[float]:
        features, terms, _ = columns(parts)
        return list(stage_seconds(self.model, features, terms).tolist())

    def learn(self, parts: list[bytearray], seconds: bytearray) -> None:
        if hasattr(self.model, "learn"):
            self.model.learn(Batch(*columns(parts)), np.frombuffer(seconds))


def adapt_strategy(strategy: Strategy, problem: "Problem") -> Callable[[str], list[str]]:
    propose = strategy.propose if hasattr(strategy, "propose") else strategy
    return lambda trials: texts(propose(problem, trials_in(trials)))


def texts(schedules: Iterable[str]) -> list[str]:
    if isinstance(schedules, str):
        raise TypeError("expected a list of schedules, and not one; write `[schedule]`")
    return list(schedules)
