"""Runs Halide in child processes, so that a crash or a runaway search costs one contender."""

import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Generic, TypeVar

T = TypeVar("T")


class Failure(Exception):
    """A contender gave no result, or a wrong one."""


class Forked(Generic[T]):
    """A generator that runs in a copy of this process, and only while it is asked for a value."""

    def __init__(self, generator: Callable[[], Iterator[T]]) -> None:
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(
            target=_serve, args=(generator, theirs, self._pipe), daemon=True
        )
        self._process.start()
        theirs.close()

    def next(self, timeout: float | None = None) -> T:
        try:
            self._pipe.send(None)
            if not self._pipe.poll(timeout):
                self.close()
                raise Failure(f"no answer in {timeout:.0f} s")
            answer: T | Failure = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            code = self._process.exitcode or 0
            raise Failure(signal.strsignal(-code) if code < 0 else f"exited with {code}") from None
        if isinstance(answer, Failure):
            raise answer
        return answer

    def close(self) -> None:
        self._process.kill()
        self._process.join()


def _serve(generator: Callable[[], Iterator[T]], pipe: Connection, parents_end: Connection) -> None:
    parents_end.close()  # Or the parent's death would go unnoticed.
    sys.stdout = sys.stderr  # Halide prints its warnings, which would spoil `--json`.
    try:
        pipe.recv()
        for value in generator():
            pipe.send(value)
            pipe.recv()
    except (EOFError, BrokenPipeError, KeyboardInterrupt):
        pass
    except Exception as error:
        pipe.send(Failure(" ".join(str(error).split()) or type(error).__name__))
