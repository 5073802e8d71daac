"""Trains gradient-boosted trees on logs of trials, and searches with them. Needs scikit-learn.

python examples/boosted_trees.py datasets/pipelines/harris.lw datasets/timings/train-*.jsonl.zst
"""

import sys
from collections.abc import Callable

import loopwright as lw
import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.ensemble import HistGradientBoostingRegressor


def trained(logs: list[str]) -> Callable[[NDArray[np.float32], NDArray[np.float32]], ArrayLike]:
    # Only whole loop nests are timed, so each stage learns its nest's error, weighted by its share of that.
    data = lw.export(*logs)
    priced = data.terms.sum(axis=1)
    nest_priced, measured = np.bincount(data.nest, priced)[data.nest], data.nest_seconds[data.nest]
    timed = measured > 0
    trees = HistGradientBoostingRegressor(max_iter=60, random_state=0)
    trees.fit(data.features[timed], np.log(measured / nest_priced)[timed], (priced / nest_priced)[timed])
    return lambda features, terms: terms.sum(axis=1) * np.exp(trees.predict(features))


if __name__ == "__main__":
    problem, model = lw.load(sys.argv[1]).bind(), trained(sys.argv[2:])
    ours, built_in = problem.measure([problem.search(model=model, beam=8)[0], problem.search(beam=8)[0]])
    print(f"trees: {ours.seconds:.3g} s; the built-in model: {built_in.seconds:.3g} s")
