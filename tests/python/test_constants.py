import pickle
from concurrent.futures import ThreadPoolExecutor

import loopwright as lw
import numpy as np
import pytest
from numpy.testing import assert_array_equal

LAYER = """
input a: i32[k = 24, i] estimate [24, 10]
constant input w: i32[k = 24, j = 48]
param bias: i32 = 0
shifted(j, k) = w(k, j) + bias
total(j) = sum(k in 0..24, shifted(j, k))
output out(j, i) like [48, a.i.extent] = sum(k in 0..24, a(k, i) * shifted(j, k)) + total(j)
"""
RNG = np.random.default_rng(0)
WEIGHTS = RNG.integers(-9, 9, (48, 24), "int32")


def check(run, rows, bias, weights=WEIGHTS, **more):
    a = RNG.integers(-9, 9, (rows, 24), "int32")
    assert_array_equal(run(a=a, bias=bias, **more), (a + 1) @ (weights + bias).T)


def test_kept_results_follow_sizes_and_parameters_under_any_schedule():
    layer = lw.parse(LAYER).attach(w=WEIGHTS)
    problem = layer.bind()
    for schedule in problem.search(count=4) + problem.sample(25):
        kernel = layer.compile(schedule)
        for rows, bias in [(10, 0), (10, 0), (10, 3), (10, 3), (7, 3), (10, 0)]:
            check(kernel, rows, bias)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: check(layer, 10, n // 5 % 2), range(200)))


def test_a_kept_nest_is_skipped_and_costs_nothing():
    slow = "constant input w: f32[x = 999] input a: f32[] kept() = sum(i in w.x, j in w.x, sin(w(i) * w(j)))"
    for declared, is_kept in ((slow, True), (slow.removeprefix("constant"), False)):
        problem = lw.parse(f"{declared} output out() like [] = kept() + a()").bind()
        stages = problem.explain("kept.compute_root()").stages
        assert (sum(stage["predicted_seconds"] for stage in stages) < 1e-4) == is_kept


def test_an_attached_array_is_a_copy_and_a_passed_one_is_read_each_time():
    weights, plain = WEIGHTS.copy(), lw.parse(LAYER)
    attached = plain.attach(w=weights)
    for _ in range(2):
        check(plain, 10, 0, weights, w=weights)
        weights += 1
    check(attached, 10, 0)
    check(pickle.loads(pickle.dumps(attached)), 10, 0)
    assert attached.inputs == ["a"] and "constant input w" in str(attached)
    with pytest.raises(lw.Error, match="no constant input called `a`"):
        plain.attach(a=weights)


def test_a_region_that_data_decides_is_not_kept():
    text = """constant input w: i32[x = 1]  input at: i32[x = 2]
        ramp(x) = w(0) * x  output out(x) like at = ramp(at(x))"""
    kernel = lw.parse(text).attach(w=np.int32([3])).compile("ramp.compute_root()")
    for at in ([0, 1], [5, 900], [-70, 2]):
        assert_array_equal(kernel(at=np.int32(at)), np.multiply(at, 3))
