"""Spreads `loopwright collect` over a Dask cluster, and merges the results into one log.

Example: python -m loopwright.cluster --seeds 0..1000 --log timings.jsonl --scheduler tcp://head:8786
"""

# This imports nothing of the package, so that `scripts/cluster.py` can run it for workers that have only the
# command.

import argparse
import contextlib
import ctypes
import fcntl
import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from distributed import Client, LocalCluster, as_completed

PR_SET_PDEATHSIG = 1
RECORD_START = b'{"version":'


class Task(NamedTuple):
    binary: str | None
    """With none, the worker's own package."""
    flags: list[str]
    weights: bytes | None


def collect(task: Task, seeds: range) -> bytes:
    """Runs on a worker, and returns the log of one shard."""
    binary, flags, weights = task
    command = [binary] if binary else [sys.executable, "-m", "loopwright"]
    prctl = ctypes.CDLL(None).prctl
    lock = Path(tempfile.gettempdir(), "loopwright-cluster.lock")
    # Every user may read the file, which is all that a lock needs.
    with contextlib.suppress(FileExistsError):
        lock.touch(exist_ok=False)
        lock.chmod(0o644)
    with lock.open() as turn, tempfile.TemporaryDirectory() as folder:
        # Two jobs on one host would spoil each other's times.
        fcntl.flock(turn, fcntl.LOCK_EX)
        log, model = Path(folder, "shard.jsonl"), Path(folder, "model.safetensors")
        if weights is not None:
            model.write_bytes(weights)
            flags = [*flags, f"--weights={model}"]
        done = subprocess.run(
            [*command, "collect", f"--seeds={seeds.start}..{seeds.stop}", f"--log={log}", *flags],
            capture_output=True,
            text=True,
            # A job that outlived its worker would run beside the one that replaces it.
            preexec_fn=lambda: prctl(PR_SET_PDEATHSIG, signal.SIGKILL),
        )
        if done.returncode:
            raise RuntimeError(done.stderr.strip() or f"collect ended with status {done.returncode}")
        return log.read_bytes()


def records(log: bytes) -> Iterator[tuple[bytes, dict[str, Any]]]:
    """Each whole line, with its content."""
    for line in log.splitlines():
        with contextlib.suppress(ValueError):
            yield line, json.loads(line)


class Log:
    """The merged log, which takes each record once."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.touch()
        text = path.read_bytes()
        held = [record for _, record in records(text) if isinstance(record, dict) and "kind" in record]
        # A killed writer may have left less than one record.
        if not held and not RECORD_START.startswith(text.strip()[: len(RECORD_START)]):
            raise OSError(f"cannot append to `{path}`: it is not an uncompressed Loopwright log")
        self.keys = set(map(self.key, held))
        self.names = {record.get("name") for record in held}

    @staticmethod
    def key(record: dict[str, Any]) -> tuple[object, ...]:
        return tuple(map(record.get, ["kind", "id", "machine", "pipeline", "schedule"]))

    def merge(self, shard: bytes) -> None:
        new = {self.key(record): line for line, record in records(shard) if self.key(record) not in self.keys}
        with self.path.open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(max(file.seek(0, os.SEEK_END) - 1, 0))
            torn = [b""] if file.read(1) not in (b"", b"\n") else []
            file.write(b"".join(line + b"\n" for line in [*torn, *new.values()]))
        self.keys.update(new)


def shards(seeds: list[int], size: int) -> Iterator[range]:
    for _, pairs in itertools.groupby(enumerate(seeds), lambda pair: pair[1] - pair[0]):
        run = [seed for _, seed in pairs]
        yield from (range(start, min(start + size, run[-1] + 1)) for start in run[::size])


def seed_range(text: str) -> range:
    start, end = map(int, text.split(".."))
    return range(start, end)


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def spread(client: Client, task: Task, seeds: Iterable[int], path: Path, size: int) -> int:
    """Returns the number of shards that failed."""
    log, failures = Log(path), 0
    wanted = shards(sorted({seed for seed in seeds if f"random_{seed}" not in log.names}), size)
    # Dask gives the tasks of a lost worker to another.
    futures = {client.submit(collect, task, shard, pure=False): shard for shard in wanted}
    for future in as_completed(list(futures)):
        shard, error = futures.pop(future), future.exception()
        if error:
            failures += 1
        else:
            log.merge(future.result())
        print(f"seeds {shard.start}..{shard.stop}: {error or 'done'}; {len(futures)} left", file=sys.stderr)
    return failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to `loopwright collect`.")
    parser.add_argument("--seeds", type=seed_range, required=True, metavar="A..B")
    parser.add_argument("--log", type=Path, required=True, help="the merged log; seeds in it are skipped")
    parser.add_argument("--scheduler", metavar="ADDRESS", help="default: a cluster on this machine")
    parser.add_argument("--shard", type=positive, default=8, metavar="N", help="seeds in one task")
    parser.add_argument("--weights", type=Path, metavar="FILE", help="a model to send to the workers")
    binary = os.environ.get("LOOPWRIGHT", None if __package__ else "loopwright")
    usual = "default: $LOOPWRIGHT, or else their package's, or from a checkout the one on PATH"
    parser.add_argument("--binary", default=binary, help=f"on the workers; {usual}")
    args, flags = parser.parse_known_args()
    try:
        with contextlib.ExitStack() as stack:
            cluster = args.scheduler or stack.enter_context(
                LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
            )
            task = Task(args.binary, flags, args.weights and args.weights.read_bytes())
            failures = spread(stack.enter_context(Client(cluster)), task, args.seeds, args.log, args.shard)
    except OSError as error:
        sys.exit(f"error: {error}")
    if failures:
        sys.exit(f"error: {failures} shards failed; the same command tries them again")


if __name__ == "__main__":
    main()
