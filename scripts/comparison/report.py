"""Turns results into ratios, geometric means and tables."""

import statistics
from dataclasses import asdict
from typing import Any

from .contest import CONTENDERS, Result

Results = dict[str, dict[str, Result]]

# Each ratio's time, numerator and denominator.
RATIOS = {
    "speedup_over_adams": ("run", "adams-halide", "ours-loopwright"),
    "speedup_over_adams_in_halide": ("run", "adams-halide", "ours-halide"),
    "speedup_over_mullapudi": ("run", "mullapudi-halide", "ours-loopwright"),
    "tuned_speedup_over_adams": ("run", "adams-halide", "tuned-loopwright"),
    "manual_speedup_over_adams": ("run", "adams-halide", "manual-loopwright"),
    "tuned_speedup_over_manual": ("run", "manual-loopwright", "tuned-loopwright"),
    "manual_speedup_over_adams_in_halide": ("run", "adams-halide", "manual-halide"),
    "tuned_speedup_over_manual_in_halide": ("run", "manual-halide", "tuned-halide"),
    "gain_from_learning": ("run", "unlearned-loopwright", "ours-loopwright"),
    "gain_from_wide_space": ("run", "narrow-loopwright", "ours-loopwright"),
    "gain_from_tuning": ("run", "ours-loopwright", "tuned-loopwright"),
    "search_speedup_over_adams": ("search", "adams-halide", "ours-loopwright"),
    "run_same_schedule_ours": ("run", "for_halide-loopwright", "ours-halide"),
    "run_same_schedule_adams": ("run", "adams-loopwright", "adams-halide"),
    "compile_over_adams_in_halide": ("compile", "ours-halide", "adams-halide"),
    "compile_same_schedule_ours": ("compile", "for_halide-loopwright", "ours-halide"),
    "compile_same_schedule_adams": ("compile", "adams-loopwright", "adams-halide"),
}

SHORT = {name: name.replace("-halide", "/H").replace("-loopwright", "/L") for name in CONTENDERS}


def ratio(results: dict[str, Result], name: str) -> float | None:
    time, *pair = RATIOS[name]
    if any(each not in results or results[each].error for each in pair):
        return None
    above, below = (getattr(results[each], time) for each in pair)
    return above / below if above and below else None


def mean(results: Results, name: str) -> float | None:
    known = [value for each in results.values() if (value := ratio(each, name))]
    return statistics.geometric_mean(known) if known else None


def as_json(results: Results, machine: str) -> dict[str, Any]:
    pipelines = {
        pipeline: {
            "contenders": {name: asdict(result) for name, result in each.items()},
            "ratios": {name: ratio(each, name) for name in RATIOS},
        }
        for pipeline, each in results.items()
    }
    means = {name: mean(results, name) for name in RATIOS}
    return {"version": 1, "machine": machine, "pipelines": pipelines, "geometric_means": means}


def as_text(results: Results, machine: str) -> str:
    sections = [f"{machine}\nA column is a schedule in a compiler: /H is Halide, /L is Loopwright."]
    sections.append(table(results, "Run, ms", "run", 1e3, CONTENDERS))
    sections.append(
        table(results, "Search, s", "search", 1, ["adams-halide", "mullapudi-halide", "ours-loopwright"])
    )
    sections.append(table(results, "Compile, ms", "compile", 1e3, CONTENDERS))
    return "\n\n".join([*sections, *filter(None, ["\n".join(notes(results))])])


def table(results: Results, title: str, time: str, scale: float, contenders: list[str]) -> str:
    columns = [name for name in contenders if any(name in each for each in results.values())]
    ratios = [name for name, (kind, *_) in RATIOS.items() if kind == time and mean(results, name)]
    rows = [[title, *(SHORT[name] for name in columns)]]
    rows[0] += [f"{SHORT[RATIOS[name][1]]} : {SHORT[RATIOS[name][2]]}" for name in ratios]
    for pipeline, each in results.items():
        times = [cell(each.get(name, Result()), time, scale) for name in columns]
        rows.append([pipeline, *times, *(figure(ratio(each, name)) for name in ratios)])
    if ratios and len(results) > 1:
        rows.append(
            ["geometric mean", *[""] * len(columns), *(figure(mean(results, name)) for name in ratios)]
        )
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in rows)


def cell(result: Result, time: str, scale: float) -> str:
    seconds = getattr(result, time)
    if result.error and (seconds is None or time == "run"):
        return "failed"
    return figure(seconds and seconds * scale) + (
        " (beam 1)" if time == "search" and result.beam == 1 else ""
    )


def figure(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.{0 if value >= 100 else 1 if value >= 10 else 2 if value >= 0.1 else 3}f}"


def notes(results: Results) -> list[str]:
    lines = []
    if narrow := [
        name for name, each in results.items() if any(result.beam == 1 for result in each.values())
    ]:
        lines.append(
            f"Adams2019 passed its limits with its default beam, and had a beam of 1: {', '.join(narrow)}."
        )
    for pipeline, each in results.items():
        lines += [f"{pipeline}, {name}: {result.error}" for name, result in each.items() if result.error]
        if any(result.run for result in each.values()) and not any(r.checked_against for r in each.values()):
            lines.append(f"{pipeline}: no two contenders confirm each other's output.")
    if any(result.error for each in results.values() for result in each.values()):
        lines.append("The means leave out what failed.")
    return lines
