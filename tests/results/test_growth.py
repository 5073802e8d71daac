"""Very long pipelines fit in the memory that a `Desk` allows."""

import numpy as np


def test_many_updates(desk):
    source = """input a: i32[x, y]
        e = repeat_edge(a)
        f(x, y) = 0
        for i in 0..1000 { f(x, y) += e(x + i, y) }
        output out(x, y) like a = f(x, y)"""
    assert (desk.run(source, a=np.ones((64, 64), "i4")) == 1000).all()


def test_many_producers(desk):
    source = """input a: f32[x] estimate [100000]
        e = repeat_edge(a)
        for i in 0..400 { f[i](x) = sqrt(e(x + i)) }
        output out(x) like a = sum([f[i](x) + f[i](x + 1) for i in 0..400])"""
    assert (desk.run(source, a=np.full(1000, 4, "f4")) == 1600).all()
