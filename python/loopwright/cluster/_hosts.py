"""Hands shards of schedules to workers. The Rust API's `Hosts` deals them out, and scales their times."""

import dataclasses
import functools
import itertools
import json
import pickle
from typing import Any

from .. import _native
from .._native import Error
from .._pipeline import Options, parse, target_of
from .._problem import Problem


def on_hosts(problem: Problem, client: Any) -> tuple[Problem, "_native.Remote"]:
    """The problem for the workers' kind of machine, and the way to have them time its schedules."""
    pipeline = problem.pipeline
    # Trials need no model, and the workers may lack its file.
    options = pipeline._options.copy()
    options.pop("weights", None)
    client.wait_for_workers(1)
    targets = client.run(_targets, options)
    if len(set(targets.values())) > 1:
        kinds = {
            f"{it['cpu']} with {it['threads']} cores"
            for it in (json.loads(host) for host, _ in targets.values())
        }
        raise Error(
            f"the workers are not of one kind, so their times cannot be compared: {', '.join(sorted(kinds))}"
        )
    host, target = next(iter(targets.values()))
    parts = str(pipeline), pipeline.name, options, pipeline._signature.attached | problem._arguments
    shared = client.scatter(pickle.dumps(parts), broadcast=True, hash=False)

    def measure(shards: list[list[str]]) -> str:
        tasks = [
            client.submit(_measure, shared, shard, workers=[worker], allow_other_workers=True, pure=False)
            for shard, worker in zip(shards, itertools.cycle(targets))
        ]
        return json.dumps(client.gather(tasks))

    is_like_here = target == pipeline._target()
    return problem if is_like_here else Problem(pipeline, problem._arguments, target), (
        host,
        len(targets),
        measure,
    )


def _targets(options: Options) -> tuple[str, str]:
    return target_of({}), target_of(options)


@functools.lru_cache(1)
def _problem(pickled: bytes) -> Problem:
    """It is kept from one shard to the next, with its worker process."""
    text, name, options, arguments = pickle.loads(pickled)
    return parse(text, name, **options).bind(**arguments)


def _measure(pickled: bytes, schedules: list[str]) -> list[dict[str, Any]]:
    return [dataclasses.asdict(trial) for trial in _problem(pickled).measure(schedules)]
