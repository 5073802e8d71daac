"""Scores three cost models and two strategies on the shipped pools. Needs scikit-learn.

python examples/pool_baselines.py datasets/timings/train-*.jsonl.zst
"""

import sys
from collections.abc import Iterable

import loopwright as lw
import numpy as np
from boosted_trees import trained
from loopwright.pools import Pool

network = lw.Network()


def at_random(pool: Pool, timed: dict[int, float]) -> Iterable[int]:
    return range(len(pool))  # It has been shuffled.


def correcting(pool: Pool, timed: dict[int, float]) -> Iterable[int]:
    """Takes the network's errors for a Gaussian process over where the time goes, and picks by the lower
    bound.
    """
    expected = np.log(pool.predict(network))
    shares = np.zeros((len(pool), len(pool.term_names)))
    np.add.at(shares, pool.trial, pool.terms)
    shares = np.sqrt(shares / shares.sum(axis=1, keepdims=True))
    kernel = 0.2**2 * np.exp(shares @ shares.T / 0.1 - 1 / 0.1) + 1  # The 1 is for an error that all share.
    seen = list(timed)
    gain = np.linalg.solve(kernel[np.ix_(seen, seen)] + 0.04**2 * np.eye(len(seen)), kernel[seen]).T
    expected += gain @ (np.log(list(timed.values())) - expected[seen])
    expected -= np.sqrt(kernel.diagonal() - (gain * kernel[:, seen]).sum(axis=1))
    expected[seen] = np.inf
    return [int(expected.argmin())]


rows = {
    "Prices alone": lw.pools.score(lw.pools.prices),
    "Boosted trees": lw.pools.score(trained(sys.argv[1:])),
    "The built-in network": lw.pools.score(network),
    "Random picks": lw.pools.replay(at_random),
    "The network, corrected after each pick": lw.pools.replay(correcting, repeats=1),
}
for label, scores in [*rows.items(), ("Noise ceiling", rows["Prices alone"].ceiling)]:
    assert scores
    print("|", " | ".join([label, *scores.cells()]), "|")
