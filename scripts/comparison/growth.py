"""Shows how time and memory grow with the stages of a pipeline, the depth of an expression and a log."""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

from .suite import ROOT

PHOTO = "input a: f32[x, y] estimate [1024, 1024]\nf[0] = repeat_edge(a)\n"
STAGES = """for i in 1..=COUNT {
    f[i](x, y) = if i % 2 == 0 { f[i - 1](x - 1, y) + f[i - 1](x + 1, y) }
                 else { (f[i - 1](x, y - 1) + f[i - 1](x, y + 1)) / 4 }
}
output out(x, y) like a = f[COUNT](x, y)"""
DEPTH = """def deeper(v, n) = if n == 0 { v } else { deeper(max(v * 0.5, f32(n)) + v, n - 1) }
def deep(v, n) = if n == 0 { v } else { deep(deeper(v, 50), n - 1) }
output out(x, y) like a = deep(f[0](x, y), COUNT / 50)"""


def show(what: str, count: int, *command: str | Path) -> None:
    start = time.monotonic()
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    figures = "failed" if status else f"{time.monotonic() - start:.2f} s, {usage.ru_maxrss // 1024} MB"
    print(f"{what:<8}{count:>6}  {command[1]:<9}{figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser("scripts/compare growth", description=__doc__)
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/loopwright", metavar="FILE")
    binary = parser.parse_args().binary
    with tempfile.TemporaryDirectory() as folder:
        source, schedule = Path(folder, "p.lw"), Path(folder, "p.schedule")
        for what, text, count in [("stages", STAGES, 100), ("depth", DEPTH, 200)]:
            for size in [count, 10 * count]:
                source.write_text(PHOTO + text.replace("COUNT", str(size)))
                show(what, size, binary, "schedule", source, "-o", schedule)
                show(what, size, binary, "emit", source, "--schedule", schedule, "--as", "asm")
    log = ROOT / "datasets/timings/held-out-1.jsonl.zst"
    for copies in [1, 10]:
        show("logs", copies, binary, "evaluate", *[log] * copies)


if __name__ == "__main__":
    main()
