"""Monte Carlo tree search over the decisions of a schedule, with the cost model as the reward.

python examples/tree_search.py datasets/pipelines/blur.lw 2000
"""

import math
import random
import sys
from collections import Counter
from functools import cache

import loopwright as lw

EXPLORATION = 0.3

problem, rounds = lw.load(sys.argv[1]).bind(), int(sys.argv[2])
children, rng = cache(lw.State.children), random.Random(0)
visits: Counter[lw.State] = Counter()
# The fastest complete state that has been seen below each.
best: dict[lw.State, lw.State] = {}


def promise(state: lw.State, parent: lw.State) -> float:
    gain = best[parent].predicted_seconds / best[state].predicted_seconds
    return gain + EXPLORATION * math.sqrt(math.log(visits[parent]) / visits[state])


def visit(state: lw.State) -> lw.State:
    """Follows the most promising children where all have been seen, and random new ones from there."""
    leaf = state
    if not state.done:
        new = [child for child in children(state) if not visits[child]]
        leaf = visit(rng.choice(new) if new else max(children(state), key=lambda it: promise(it, state)))
    visits[state] += 1
    best[state] = min(best.get(state, leaf), leaf, key=lambda it: it.predicted_seconds)
    return leaf


winner = min((visit(problem.start()) for _ in range(rounds)), key=lambda it: it.predicted_seconds)
assert winner.schedule is not None
ours, beam = problem.measure([winner.schedule, problem.search()[0]])
print(f"{winner.schedule}\ntree search: {ours.seconds:.3g} s; beam search: {beam.seconds:.3g} s")
