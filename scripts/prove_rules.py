"""Proves the rewriter's integer and boolean rules with Z3, and names those it cannot decide.

The obligations come from the tables that the compiler uses. Exits with 1 if a rule is false.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import z3
from rule_semantics import BitVectors, Integers, Json, NeedsBits, refutation

ROOT = Path(__file__).resolve().parent.parent

# In Z3's units of work rather than seconds, so that the outcome does not depend on the machine.
EFFORT = 300_000


def obligations(limit: int, table: Path | None) -> list[Json]:
    """Each rule with its obligations."""
    build = ["cargo", "build", "--locked", "--quiet", "--workspace", "--example", "rule_obligations"]
    messages = subprocess.check_output([*build, "--message-format=json"], cwd=ROOT, text=True)
    artifacts = (json.loads(line).get("executable") for line in messages.splitlines())
    command = [next(filter(None, artifacts)), str(limit), *([str(table)] if table else [])]
    return [json.loads(line) for line in subprocess.check_output(command, text=True).splitlines()]


def decide(obligation: Json, effort: int) -> tuple[Any, str]:
    """Whether the obligation has a counterexample, and its values."""
    theories: list[Integers | BitVectors] = [Integers(), BitVectors()]
    for theory in theories if obligation["never_wraps"] else reversed(theories):
        try:
            query = refutation(obligation, theory)
        except NeedsBits:
            continue
        solver = theory.solver()
        solver.set(rlimit=effort)
        solver.from_string(query)
        outcome = solver.check()
        if outcome == z3.sat:
            model = solver.model()
            return outcome, ", ".join(sorted(f"{name} = {model[name]}" for name in model if "." in str(name)))
        if outcome == z3.unsat:
            return outcome, ""
    return z3.unknown, ""


def judge(rule: Json, effort: int) -> tuple[str, str]:
    """The verdict on one rule, and the types and values behind it."""
    # Smallest first: what is too hard there is too hard beyond, and most mistakes show there too.
    ordered = sorted(rule["obligations"], key=lambda obligation: obligation["bits"])
    for proved, obligation in enumerate(ordered):
        outcome, values = decide(obligation, effort)
        if outcome == z3.sat:
            return "false", f"for {obligation['types']} at {values}"
        if outcome == z3.unknown:
            return "undecided", f"for {obligation['types']}, after {proved} of {len(ordered)} instances"
    return ("proved", "") if ordered else ("skipped", "it applies to no integer type")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", type=Path, help="a file of rules (default: the built-in tables)")
    parser.add_argument("--instances", type=int, default=12, help="choices of types and lanes per rule")
    parser.add_argument("--effort", type=int, default=EFFORT, help="Z3's resource limit per query")
    args = parser.parse_args()

    rules = obligations(args.instances, args.table)
    verdicts: Counter[str] = Counter()
    for rule in rules:
        verdict, detail = judge(rule, args.effort)
        verdicts[verdict] += 1
        if verdict != "proved":
            print(f"{verdict}: {rule['rule']}\n    {detail}", flush=True)
    tally = ", ".join(
        f"{verdicts[verdict]} {verdict}" for verdict in ("proved", "undecided", "skipped", "false")
    )
    print(f"{len(rules)} rules: {tally}")
    return 1 if verdicts["false"] else 0


if __name__ == "__main__":
    sys.exit(main())
