import json
import subprocess
import sys
from pathlib import Path

import loopwright as lw
import numpy as np
import pytest
from numpy.testing import assert_allclose

ROOT = Path(__file__).resolve().parents[2]
SCHEDULES = [f"rows.compute_root().vectorize(x, {lanes}, guard)" for lanes in (2, 4, 8, 16)]


@pytest.fixture
def log(blur):
    """Real trials with made-up runs. They take 4, 2, 1 and 8 s, and their halves disagree on the winner."""
    blur.bind().measure(SCHEDULES, log="real.jsonl")
    runs = iter([[4.0, 4.0], [2.0, 2.0], [1.0, 2.5], [8.0, 8.0]])
    records = [json.loads(line) for line in Path("real.jsonl").read_text().splitlines()]
    records = [it | {"seconds": next(runs)} if it["kind"] == "trial" else it for it in records]
    Path("pool.jsonl").write_text("".join(json.dumps(it) + "\n" for it in records))
    return "pool.jsonl"


def figures(scores):
    return [round(it.mean, 6) for it in (scores.top1, scores.top5, scores.trials_to_95)]


def picking(*lanes):
    return lambda pool, _: [pool.schedules.index(SCHEDULES[int(np.log2(it)) - 1] + "\n") for it in lanes]


def test_scores_match_values_worked_by_hand(log):
    in_order = lw.pools.score(lambda _, terms: np.arange(len(terms)), log=log)
    assert figures(in_order) == [0.25, 1, 3] and in_order.pipelines[0][0] == "blur"
    assert figures(lw.pools.score(lambda _, terms: np.ones(len(terms)), log=log)) == [0.125, 1, 4]
    # Each half's winner is the other's second, at 2 / 2.5 and 1 / 2 of the best speed.
    assert figures(in_order.ceiling) == [0.65, 1, 2]


def test_a_replay_counts_each_pick_once_and_ends_with_the_strategy(log):
    assert figures(lw.pools.replay(picking(4, 4, 8), log=log)) == [0.5, 1, 2]
    assert figures(lw.pools.replay(picking(16, 4), log=log)) == [0.125, 0.5, 4]


def test_a_strategy_sees_only_the_times_of_its_picks_in_a_shuffled_pool(log):
    seen = []

    def one_by_one(pool, timed):
        seen.append({pool.schedules[at].strip(): seconds for at, seconds in timed.items()})
        return [len(timed)]

    assert repr(lw.pools.replay(one_by_one, repeats=8, log=log)) == repr(
        lw.pools.replay(one_by_one, repeats=8, log=log)
    )
    assert [len(it) for it in seen] == [0, 1, 2, 3] * 16
    assert {pair for it in seen for pair in it.items()} == set(zip(SCHEDULES, [4, 2, 1, 8], strict=True))


@pytest.mark.parametrize("picks, cause", [([4], "ends at 3"), ([-1], "picked -1"), ([], "picked nothing")])
def test_a_bad_pick_is_named(log, picks, cause):
    with pytest.raises(lw.Error, match=cause):
        lw.pools.replay(lambda *_: picks, log=log)


def test_a_model_cannot_spoil_the_pools(log):
    before = repr(lw.pools.score(lw.pools.prices, log=log))
    lw.pools.score(lambda _, terms: np.multiply(terms, 0, out=terms).sum(axis=1), log=log)
    assert repr(lw.pools.score(lw.pools.prices, log=log)) == before


def test_the_network_is_a_model_like_any_other(blur):
    problem = blur.bind()
    batch = problem.features(SCHEDULES)
    stages = lw.Network(ROOT / "weights/model.safetensors")(batch.features, batch.terms)
    assert_allclose(np.bincount(batch.trial, stages), problem.predict(SCHEDULES), rtol=1e-4)
    with pytest.raises(lw.Error, match="each stage needs"):
        lw.Network()(batch.features, batch.terms[:1])


def test_a_race_times_every_schedule_in_every_round(blur):
    *good, bad = blur.bind().race([*SCHEDULES, "?"], rounds=13)
    assert bad.outcome == "error" and all(len(trial.runs) >= 13 for trial in good)


def test_the_shipped_pools_are_whole_and_agree_with_evaluate():
    sizes = []
    lw.pools.replay(lambda pool, _: sizes.append(len(pool)) or range(len(pool)), repeats=1)
    assert len(sizes) == 40 and min(sizes) >= 200
    scores = lw.pools.score(lw.Network())
    evaluate = [sys.executable, "-m", "loopwright", "evaluate", lw.pools.SHIPPED, "--json"]
    report = json.loads(subprocess.check_output(evaluate))
    assert_allclose([scores.top1.mean, scores.top5.mean], [report["top1"], report["top5"]], atol=0.005)
    assert scores.top1.low < scores.top1.mean < scores.top1.high


def test_no_pooled_pipeline_is_trained_on():
    trained = {it["name"].partition("_")[0] for it in lw.read_log(*ROOT.glob("datasets/timings/train-*"))}
    assert trained == {"random", "network"}


def test_the_example_prints_a_table():
    example = [ROOT / "examples/pool_baselines.py", ROOT / "datasets/timings/held-out-4.jsonl.zst"]
    rows = subprocess.check_output([sys.executable, *example], text=True).splitlines()
    assert [row.count("|") for row in rows] == [6] * 6
