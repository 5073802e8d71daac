"""Runs ONNX's own node tests through `loopwright.onnx`, and counts those that pass, are refused and are
wrong.

Example: python scripts/onnx_conformance.py --match conv
"""

import argparse
import re
import sys
import warnings
from collections import Counter
from typing import Any

import loopwright as lw
import loopwright.onnx as backend
import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case.node import collect_testcases
from onnx.reference import ReferenceEvaluator


def arrays(values: list[Any]) -> list[Any]:
    return [numpy_helper.to_array(it) if isinstance(it, TensorProto) else it for it in values]


def check(results: Any, expected: Any, case: Any) -> None:
    for got, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(got, wanted, case.rtol, case.atol, strict=True)


def verdict(case: Any) -> tuple[str, str]:
    """The outcome, and its reason.

    A few tests expect values that their own graphs do not give. One is "disputed" if our result is that of
    ONNX's reference evaluator. Anything else but a right answer or a clear error is wrong.
    """
    try:
        prepared = backend.prepare(case.model)
        for inputs, expected in case.data_sets:
            results = prepared.run(arrays(inputs))
            try:
                check(results, arrays(expected), case)
            except AssertionError:
                feeds = {
                    it.name: array for it, array in zip(case.model.graph.input, arrays(inputs), strict=True)
                }
                check(results, ReferenceEvaluator(case.model).run(None, feeds), case)
                return "disputed", ""
    except lw.Error as error:
        return "refused", str(error)
    except Exception as error:
        return "wrong", f"{type(error).__name__}: {error}"
    return "passed", ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--match", default="", metavar="PATTERN", help="only the tests with this in their name"
    )
    parser.add_argument("--every", type=int, default=1, metavar="N", help="only each Nth of those")
    parser.add_argument("--refusals", action="store_true", help="give their reasons too")
    args = parser.parse_args()
    with warnings.catch_warnings(action="ignore"):  # The cases overflow on purpose as they are made.
        cases = [case for case in collect_testcases() if re.search(args.match, case.name)]
    counts = Counter(dict.fromkeys(["passed", "refused", "disputed", "wrong"], 0))
    for case in cases[:: args.every]:
        outcome, reason = verdict(case)
        counts[outcome] += 1
        if outcome in ("wrong", "disputed") or (outcome == "refused" and args.refusals):
            print(outcome, case.name, " ".join(reason.split())[:300], flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.items()))
    sys.exit(counts["wrong"] > 0)


if __name__ == "__main__":
    main()
