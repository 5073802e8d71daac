"""Times pipelines in Loopwright and in Halide, under the schedules of both, and checks their outputs."""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from . import peer, report
from .contest import CONTENDERS, USUAL, Contest, Settings
from .suite import LARGER, ROOT, SUITE


def pipeline_file(name: str) -> Path:
    file = {source.stem: source for source in SUITE + LARGER}.get(name, Path(name))
    if not file.is_file():
        raise argparse.ArgumentTypeError(f"there is no file {file}")
    return file


def contender_list(text: str) -> list[str]:
    """Either half of a name picks every contender that has it."""
    chosen = []
    for word in text.split(","):
        matching = [name for name in CONTENDERS if word in (name, *name.split("-"))]
        if not matching:
            raise argparse.ArgumentTypeError(f"{word!r} is none of {', '.join(CONTENDERS)}")
        chosen += matching
    return chosen


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def arguments() -> argparse.Namespace:
    example = "example: scripts/compare unsharp harris --contenders ours,adams-halide --rounds 2"
    parser = argparse.ArgumentParser("scripts/compare", description=__doc__, epilog=example)
    add = parser.add_argument
    add(
        "pipelines",
        nargs="*",
        type=pipeline_file,
        help="names from the suite, or .lw files (default: the suite)",
    )
    add(
        "--contenders",
        type=contender_list,
        default=USUAL,
        metavar="A,B",
        help=f"among {', '.join(CONTENDERS)}; half a name picks all that have it (default: the first six)",
    )
    add("--rounds", type=positive, default=3, metavar="N", help="turns that each contender gets (default: 3)")
    add(
        "--threads",
        type=positive,
        default=len(os.sched_getaffinity(0)),
        metavar="N",
        help="default: all cores",
    )
    add("--schedules", type=Path, metavar="DIR", help="take ours from DIR/NAME.schedule, and do not search")
    add("--keep", type=Path, metavar="DIR", help="leave schedules, sources, inputs and outputs in DIR/NAME/")
    target = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target"))
    add(
        "--binary",
        type=Path,
        default=target / "release/loopwright",
        metavar="FILE",
        help="default: build one",
    )
    add("--search-only", action="store_true", help="only fill the cache of Halide's schedules")
    add("--json", action="store_true", help="print one JSON object")
    args = parser.parse_args()
    if not args.binary.is_file():
        parser.error(f"there is no file {args.binary}")
    return args


def main() -> int:
    args = arguments()
    settings = Settings(args.binary.resolve(), args.threads, args.rounds, args.contenders, args.schedules)
    os.environ["HL_NUM_THREADS"] = str(args.threads)
    if not args.search_only and any(name.endswith("halide") for name in args.contenders):
        peer.warm_up()
    results: report.Results = {}
    for source in args.pipelines or SUITE + LARGER:
        print(f"{source.stem}...", file=sys.stderr)
        with tempfile.TemporaryDirectory() as scratch:
            folder = args.keep / source.stem if args.keep else Path(scratch)
            folder.mkdir(parents=True, exist_ok=True)
            contest = Contest(source, folder, settings)
            results[source.stem] = contest.search_only() if args.search_only else contest.run()
    machine = f"{peer.processor()}, {args.threads} threads"
    print(json.dumps(report.as_json(results, machine)) if args.json else report.as_text(results, machine))
    return 1 if any(result.error for each in results.values() for result in each.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
