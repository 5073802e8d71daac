"""A benchmark that needs no machine: measured pools of schedules, on which to score models and strategies.

>>> import loopwright as lw
>>> print(lw.pools.score(lambda features, terms: terms.sum(axis=1)))  # doctest: +SKIP
"""

from ._benchmark import Strategy, prices, replay, score
from ._pool import SHIPPED, Pool
from ._scores import Estimate, Figures, Scores

__all__ = ["SHIPPED", "Estimate", "Figures", "Pool", "Scores", "Strategy", "prices", "replay", "score"]
