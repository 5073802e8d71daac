"""Trains gradient-boosted trees on logs of trials, and searches with them. Needs scikit-learn.

python examples/boosted_trees.py datasets/pipelines/harris.lw datasets/timings/train-*.jsonl.zst
"""

import sys
from typing import Any

import loopwright as lw
import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import HistGradientBoostingRegressor

pipeline, *logs = sys.argv[1:]

# Only whole loop nests are timed, so each stage learns its nest's error, weighted by its share of that nest.
data = lw.export(*logs)
priced = data.terms.sum(axis=1)
nest_priced, measured = np.bincount(data.nest, priced)[data.nest], data.nest_seconds[data.nest]
timed = measured > 0
trees = HistGradientBoostingRegressor(max_iter=60, random_state=0)
trees.fit(data.features[timed], np.log(measured / nest_priced)[timed], (priced / nest_priced)[timed])


def model(features: NDArray[np.float32], terms: NDArray[np.float32]) -> Any:
    return terms.sum(axis=1) * np.exp(trees.predict(features))


problem = lw.load(pipeline).bind()
ours, built_in = problem.measure([problem.search(model=model, beam=8)[0], problem.search(beam=8)[0]])
print(f"trees: {ours.seconds:.3g} s; the built-in model: {built_in.seconds:.3g} s")
