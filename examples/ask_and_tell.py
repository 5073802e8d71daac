"""Optuna picks the tile sizes of a manual schedule, and Loopwright compiles, checks and times each.

python examples/ask_and_tell.py 40
"""

import sys

import loopwright as lw
import optuna

blur = lw.parse("""
    input photo: u8[x, y] estimate [2560, 1536]
    edge = repeat_edge(photo)
    rows(x, y) = u16(edge(x - 1, y)) + u16(edge(x, y)) + u16(edge(x + 1, y))
    output soft(x, y) like photo = u8((rows(x, y - 1) + rows(x, y) + rows(x, y + 1)) / 9)
""")
TEMPLATE = """
    soft.tile(x, y, xo, yo, xi, yi, {width}, {height}, guard).parallel(yo).vectorize(xi, {lanes}, guard)
    rows.compute_at(soft, xo).vectorize(x, {lanes}, guard)
"""
EXPONENTS = {"width": (6, 11), "height": (2, 7), "lanes": (3, 6)}

problem, study = blur.bind(), optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
for _ in range(int(sys.argv[1])):
    asked = study.ask()
    sizes = {name: 2 ** asked.suggest_int(name, *ends) for name, ends in EXPONENTS.items()}
    (trial,) = problem.measure([TEMPLATE.format(**sizes)])
    if trial.outcome == "ok":
        study.tell(asked, trial.seconds)
    else:
        study.tell(asked, state=optuna.trial.TrialState.FAIL)

sizes = {name: 2**exponent for name, exponent in study.best_params.items()}
problem.keep(TEMPLATE.format(**sizes))
print(f"{sizes}: {study.best_value:.3g} s")
