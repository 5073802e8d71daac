"""Measures what learning, the wider space and tuning each add to a searched schedule."""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import loopwright as lw

from .suite import EVERYDAY, SEARCHES, SUITE

WITHOUT = {"learning": SEARCHES["unlearned"], "wider space": SEARCHES["narrow"]}
ROUNDS = 20


def found(*words: str | Path) -> str:
    done = subprocess.run(
        [sys.executable, "-m", "loopwright", *words, "--json"], capture_output=True, check=True
    )
    return str(json.loads(done.stdout)["schedule"])


def measure(source: Path, budget: str | None) -> dict[str, float]:
    """The time of the first guess, and each part's gain. Equal schedules are timed as one."""
    first = found("schedule", source)
    pairs = {part: (found(*search, source), first) for part, search in WITHOUT.items()}
    start = time.monotonic()
    if budget:
        pairs["tuning"] = first, found("autotune", source, "--budget", budget)
    took = {"tuned for, s": time.monotonic() - start} if budget else {}
    schedules = [schedule for pair in pairs.values() for schedule in pair]
    seconds = {}
    for schedule, trial in zip(schedules, lw.load(source).bind().race(schedules, ROUNDS), strict=True):
        if trial.seconds is None:
            raise SystemExit(f"a schedule of {source.stem} failed: {trial.message}")
        seconds[schedule] = trial.seconds
    gains = {part: seconds[without] / seconds[within] for part, (without, within) in pairs.items()}
    return {"first, ms": seconds[first] * 1e3} | gains | took


def main() -> None:
    parser = argparse.ArgumentParser("scripts/compare parts", description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="default: the suite and the everyday operations")
    parser.add_argument("--tune", metavar="BUDGET", help="also autotune each for so long, as in 30s")
    args = parser.parse_args()
    rows: list[dict[str, float]] = []

    def show(label: str, cells: list[str]) -> None:
        print(f"{label:21}" + "".join(f"{cell:>14}" for cell in cells), flush=True)

    for source in args.files or SUITE + EVERYDAY:
        rows.append(measure(source, args.tune))
        if len(rows) == 1:
            show("", list(rows[0]))
        show(source.stem, [f"{value:.2f}" for value in rows[-1].values()])
    show("geometric mean", [f"{statistics.geometric_mean(row[key] for row in rows):.2f}" for key in rows[0]])


if __name__ == "__main__":
    main()
