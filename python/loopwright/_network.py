"""Our own cost model, in the form that users' models have."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._files import StrPath


class Network:
    """The built-in cost model, or that in a file of `weights`."""

    def __init__(self, weights: StrPath | None = None) -> None:
        self._native = _native.Network(weights)

    def __call__(self, features: ArrayLike, terms: ArrayLike) -> NDArray[np.float64]:
        """The seconds of each stage."""
        return np.frombuffer(self._native.predict(np.asarray(features, float), np.asarray(terms, float)))
