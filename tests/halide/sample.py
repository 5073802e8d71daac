"""Writes the file that the reader's unit tests corrupt: a little of everything."""

import halide as hl
import numpy as np
from harness import ROOT

x, y, yo, yi, u = hl.vars("x y yo yi u")
src, gain = hl.ImageParam(hl.UInt(8), 2, "src"), hl.Param(hl.Float(32), "gain")
table = hl.Buffer(np.array([[1, 2], [3, 4]], np.int16), name="table")
total, pair, out = hl.Func("total"), hl.Func("pair"), hl.Func("out")

r = hl.RDom([(0, src.width())], "r")
r.where(r.x != y)
total[y] = 0
total[y] += hl.i32(src[r.x, y])
root = hl.sqrt(hl.f32(total[y]))
pair[x, y] = (root * root * gain, table[x % 2, y % 2] >> 1)
out[x, y] = hl.select(x > 3, hl.i16_sat(pair[x, y][0]), pair[x, y][1])

out.set_estimates([(0, 64), (2, 48)]).bound(x, 0, 64).split(y, yo, yi, 8).parallel(yo)
out.specialize(gain == 1.0).vectorize(x, 8)
pair.store_at(out, yo).compute_at(out, yi).fold_storage(y, 2).reorder(y, x).trace_stores()
outer, inner = hl.RVar("outer"), hl.RVar("inner")
partial = total.compute_root().update().split(r.x, outer, inner, 4).rfactor(inner, u)
src.in_(partial).compute_root().fuse(hl._0, hl._1, u)

pipeline = hl.Pipeline(out)
pipeline.add_requirement(gain > 0.0, "the gain must be positive")
hl.serialize_pipeline(pipeline, ROOT / "core/src/halide/import/sample.hlpipe")
