import json
import random
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import loopwright as lw
import numpy as np
import pandas
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

ROOT = Path(__file__).resolve().parents[2]


def command(*words):
    return subprocess.run(
        [sys.executable, "-m", "loopwright", *map(str, words)], capture_output=True, text=True
    )


def test_a_search_is_the_commands(blur):
    problem = blur.bind()
    schedules = problem.search(count=8)
    # The search also charges a little for the time to compile.
    predicted = problem.predict(schedules)
    assert len(set(schedules)) == 8 and predicted[0] < 1.01 * predicted.min() < predicted[-1]
    assert problem.search()[0] in command("schedule", "blur.lw").stdout


def test_samples_and_neighbours_are_legal_and_seeded(blur):
    problem = blur.bind()
    samples = problem.sample(6, 1)
    assert samples == problem.sample(6, 1) != problem.sample(6, 2)
    near = problem.neighbours(samples[0])
    assert near and samples[0] not in near
    assert {trial.outcome for trial in problem.measure(samples + near[:3])} == {"ok"}


def test_trials_are_logged_and_exported(blur):
    problem, root = blur.bind(), "rows.compute_root()"
    good, bad, again = problem.measure([root, "rows.vectorize(q, 4)", root], log="t.jsonl")
    assert good == again and good.seconds == min(good.runs) and set(good.nest_seconds) == {"rows", "soft"}
    assert (bad.outcome, bad.seconds) == ("error", None) and "`q`" in bad.message
    assert pandas.DataFrame(lw.read_log("t.jsonl")).outcome.tolist() == ["ok", "error"]

    batch, data = problem.features([root]), lw.export("t.jsonl")
    assert batch.features.shape == (2, len(batch.feature_names)) and batch.trial.tolist() == [0, 0]
    assert data.nest_seconds[data.nest].tolist() == [good.nest_seconds["soft"], good.nest_seconds["rows"]]
    assert command("export", "t.jsonl", "-o", "arrays").returncode == 0
    for holder, names in (
        (batch, ["features", "terms", "trial"]),
        (data, ["nest", "nest_seconds", "seconds"]),
    ):
        for name in names:
            assert_array_equal(getattr(holder, name), np.load(f"arrays/{name}.npy"))
    assert json.loads(Path("arrays/names.json").read_text())["terms"] == batch.term_names


def test_a_model_guides_the_search_from_the_calling_thread(blur):
    problem, threads = blur.bind(), set()

    def priced(features, terms):
        threads.add(threading.get_ident())
        return terms.sum(axis=1)

    found = problem.search(model=priced) + problem.search(model=lambda _, terms: 1e-9 / terms.sum(axis=1))
    batch = problem.features(found)
    best, worst = np.bincount(batch.trial, batch.terms.sum(axis=1))
    assert 2 * best < worst and threads == {threading.get_ident()}


def test_a_callbacks_exception_comes_out_as_itself(blur):
    problem, mine = blur.bind(), KeyError("mine")

    def fail(*_):
        raise mine

    for attempt in ({"model": fail}, {"strategy": fail}):
        with pytest.raises(KeyError) as raised:
            problem.autotune(600, **attempt)
        assert raised.value is mine
    with pytest.raises(lw.Error, match="a time for each"):
        problem.search(model=lambda features, terms: terms)
    with pytest.raises(lw.Error, match="cannot time"):
        problem.autotune(600, strategy=lambda problem, _: problem.measure([""]))
    assert problem.search()


def test_tuning_with_a_model_and_a_strategy(blur):
    class Model:
        def predict(self, features, terms):
            return terms.sum(axis=1)

        def learn(self, batch, seconds):
            lessons.append((batch.trial.max() + 1, len(seconds)))

    lessons, seen, mine = [], [], ["rows.compute_root()", "rows.compute_at(soft, y)"]

    def strategy(problem, trials):
        seen.append(len(trials))
        return mine[: len(seen)]

    problem = blur.bind()
    tuned = problem.autotune(600, "t.jsonl", model=Model(), strategy=strategy)
    assert (seen[:3], lessons) == ([0, 2, 3], [(2, 2), (3, 3)])
    assert (tuned.trials, tuned.failures, len(tuned.history), len(lw.read_log("t.jsonl"))) == (3, 0, 3, 3)
    assert problem.schedule == tuned.schedule


def test_ctrl_c_stops_tuning():
    code = """import loopwright as lw, itertools, signal
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts by ignoring it.
seeds = itertools.count()
def strategy(problem, _):
    print(flush=True)
    return problem.sample(12, next(seeds))
lw.load('blur.lw').bind().autotune(3600, strategy=strategy)"""
    tuning = subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    tuning.stdout.readline()
    tuning.send_signal(signal.SIGINT)
    assert b"KeyboardInterrupt" in tuning.communicate(timeout=300)[1]


def test_states_lead_to_schedules_by_named_moves():
    text = (ROOT / "datasets/pipelines/matmul.lw").read_text()
    problem, rng, ends, moves = lw.parse(re.sub(r"\d{3,}", "64", text)).bind(), random.Random(0), [], set()
    for _ in range(6):
        state = problem.start()
        while not state.done:
            assert state.schedule is None and state.children() == state.children()
            moves |= {child.move for child in state.children()}
            state = rng.choice(state.children())
        assert state.children() == []
        ends.append(state)
    table = set(re.findall(r"^\| `(\w+)`", (ROOT / "docs/reference.md").read_text(), re.MULTILINE))
    assert {"inline", "compute_at", "register_tile"} <= moves <= table | {"usual"}
    assert {trial.outcome for trial in problem.measure(end.schedule for end in ends)} == {"ok"}
    assert_allclose(
        problem.predict(end.schedule for end in ends), [end.predicted_seconds for end in ends], 0.5
    )


def test_an_explanation_keeps_names_as_text():
    explanation = lw.parse("output `<b>`(x) estimate [99] = x").bind().explain()
    assert "<b>" in str(explanation) and "<b>" not in explanation._repr_html_()
    assert explanation.stages[0]["func"] == "<b>" and explanation.seconds > 0


def test_a_cluster_measures_tunes_and_collects(blur):
    problem, schedules = blur.bind(), [f"soft.split(y, yo, yi, {n}, guard)" for n in (2, 3, 4)]
    workers = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with workers, Client(workers) as client:
        trials = problem.measure([*schedules, "?"], log="t.jsonl", client=client)
        assert [(it.schedule.strip(), it.outcome) for it in trials] == [
            *((it, "ok") for it in schedules),
            ("?", "error"),
        ]
        tuned = problem.autotune(
            600, "t.jsonl", client=client, strategy=lambda *_: ["", "rows.compute_root()"]
        )
        assert (tuned.trials, len(tuned.history)) == (3, 7) and problem.schedule == tuned.schedule
        lw.cluster.collect(client, [9], "c.jsonl", trials=2)
    assert [record["name"] for record in lw.read_log("c.jsonl")] == ["random_9"] * 2


@pytest.mark.parametrize(
    "words",
    [
        ["boosted_trees.py", "blur.lw", ROOT / "datasets/timings/held-out-2.jsonl.zst"],
        ["tree_search.py", "blur.lw", "50"],
        ["ask_and_tell.py", "3"],
    ],
    ids=lambda words: words[0],
)
def test_an_example_times_what_it_finds(words):
    printed = subprocess.check_output([sys.executable, ROOT / "examples" / words[0], *words[1:]], text=True)
    assert re.search(r": [\d.e-]+ s$", printed), printed


def test_calls_from_before_a_kept_schedule_are_freed():
    pipeline = lw.parse("input a: f32[x]  output b(x) like a = a(x) + 1.0")
    a = np.arange(64, dtype=np.float32)
    problem = pipeline.bind(a=a)
    for _ in range(3):
        problem.keep("")
        assert (pipeline(a=a) == a + 1).all()
    assert len(pipeline._caller.calls) == 1
