"""Simulates the searched schedules of the suite on many cores, from the time of each task on one."""

import argparse
import json
import statistics
import subprocess
from pathlib import Path

from .suite import LARGER, ROOT, SUITE

CORES = (16, 64)


def simulated(binary: Path, source: Path, cores: int) -> tuple[float, float]:
    """The seconds of the schedule for so many cores: on one of them, and on all."""
    bench = [str(binary), "bench", str(source), "--simulate", "--threads", str(cores), "--json"]
    report = json.loads(subprocess.check_output(bench))
    return report["one_core_seconds"], report["seconds"]


def main() -> None:
    parser = argparse.ArgumentParser("scripts/compare cores", description=__doc__)
    parser.add_argument("names", nargs="*", help="names from the suite (default: all)")
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/loopwright", metavar="FILE")
    args = parser.parse_args()
    print(f"{'':21}" + "".join(f"{f'{cores}: on one, ms':>16}{'efficiency':>12}" for cores in CORES))
    rows = []
    for source in (it for it in SUITE + LARGER if it.stem in args.names or not args.names):
        times = {cores: simulated(args.binary, source, cores) for cores in CORES}
        rows.append([one / cores / all_cores for cores, (one, all_cores) in times.items()])
        cells = (
            f"{one * 1e3:16.2f}{share:12.2f}"
            for (one, _), share in zip(times.values(), rows[-1], strict=True)
        )
        print(f"{source.stem:21}" + "".join(cells), flush=True)
    print(
        f"{'geometric mean':21}"
        + "".join(f"{statistics.geometric_mean(it):28.2f}" for it in zip(*rows, strict=True))
    )


if __name__ == "__main__":
    main()
