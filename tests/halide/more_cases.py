"""The rarer operations and directives, and awkward names."""

import halide as hl
import numpy as np
from cases import Edge, Tail, c, func, k, matrix_product, t, two_stage_blur, x, xi, xo, y, yi, yo
from harness import rgb


def side_by_side(p, forms):
    p.output(func("out", (x, y, c), hl.mux(c, forms)), lambda w, h: (w, h, len(forms)))


# Algorithms.


def case_rare_integer_operations(p):
    a, b = p.input("a", "i16")[x, y], p.input("b", "i16", values=(-7, 7))[x, y]
    odd = b | 1
    forms = [a << b, a >> b, hl.u16(a) >> b, hl.div_round_to_zero(a, odd), hl.mod_round_to_zero(a, odd),
             hl.widening_shift_right(a, hl.u16(b) & 7), hl.rounding_shift_right(a, b), hl.cast(hl.Bool(), a),
             hl.logical_not(a < b) | ((a >= 9) & (b != 0)), hl.i8_sat(a), hl.extract_bits(hl.UInt(8), a, 4),
             hl.concat_bits([hl.u8(a), hl.u8(b)]), hl.likely_if_innermost(a), hl.memoize_tag(a, b),
             hl.print_when(b > 9, a, "never"), hl.u64(a) * hl.u64(2**64 - 59) >> 40,
             hl.max(hl.i64(a), hl.i64(-(2**63))), hl.i32(a) - (hl.i32(b) - 3) * -2]  # fmt: skip
    side_by_side(p, [hl.i32(e) for e in forms])


def case_rare_float_operations(p):
    a, b = p.input("a", "f64", values=(0.1, 0.9))[x, y], p.input("b", "f32", values=(-1, 1))[x, y]
    infinity, third = hl.f32(float("inf")), hl.f64(1 / 3)
    forms = [hl.tan(a), hl.asin(a), hl.acos(a), hl.atan(b), hl.sinh(b), hl.cosh(a), hl.asinh(b),
             hl.acosh(a + 1), hl.atanh(a), hl.hypot(a, third), hl.fract(b * 3), b % hl.f32(0.3), hl.exp(a),
             hl.fast_sin(b), hl.strict_float(hl.min(b, infinity) / 3),
             hl.strict_float(hl.max(a, third) - a * a), hl.is_nan(hl.strict_float(b)),
             hl.strict_float(hl.is_finite(b)), hl.strict_float(b <= 0.5), hl.absd(b, hl.f32(a)),
             hl.i8_sat(b * 200) / hl.f32(128)]  # fmt: skip
    side_by_side(p, [hl.f64(e) for e in forms])


def case_embedded_buffers(p):
    weights = hl.Buffer(np.linspace(-1, 2, 15, dtype=np.float32).reshape(3, 5), name="weights")
    weights.set_min([-2, -1])
    wide = hl.Buffer(np.arange(12, dtype=np.int64).reshape(4, 3) << 33).copy()
    src, r = Edge.repeat_edge(p.input("src", "f32")), hl.RDom(weights)
    filtered = hl.sum(weights[r.x, r.y] * src[x + r.x, y + r.y])
    p.output(func("out", (x, y), filtered + hl.f32(wide[x % 3, y % 4] >> 33)))


def case_tuple_output_and_requirements(p):
    src, gain = p.input("src", "u8"), p.param("gain", "i32", 3)
    level = hl.require(gain > 0, hl.i32(src[x, y]) * gain, hl.Expr("the gain must be positive"))
    out = func("out", (x, y), (level, hl.f32(level) / 2))
    out.output_buffers()[0].dim(0).set_min(0)
    p.output(out)


def case_conditional_stores(p):
    src = p.input("src", "i16")
    r, again = hl.RDom([(0, src.width())], "r"), hl.RDom([(0, 3)], "again")
    r.where(src[r.x, y] > 0)
    out = func("out", (x, y), hl.i16(1))
    out[x, y] = hl.select(src[x, y] % 3 == 0, src[x, y], hl.undef(hl.Int(16)))
    out[hl.clamp(r.x, 0, src.width() - 1), y] += src[r.x, y]
    out[x, y] = out[x, y] * 3 + hl.i16(again.x)
    p.output(out)


def case_made_up_names(p):
    """Halide numbers every one of these."""
    src, across, down = Edge.mirror_image(p.input("src", "i32", values=(0, 99))), hl.Var(), hl.Var()
    stage = src
    for _ in range(2):
        r, previous, stage = hl.RDom([(-1, 3)]), stage, hl.Func()
        along = hl.sum(previous[across + r.x, down]) - 2 * hl.sum(previous[across, down + r.x])
        stage[across, down] = along
    p.output(stage)


def case_hostile_names(p):
    a, b = hl.Var("class"), hl.Var('x" or y')
    f = Edge.repeat_edge(p.input("import", "u8"))
    for name in ['"); exit(3); ("', "lambda", "back\\slash ??/", "größe\n#", "min", "pipeline", "import"]:
        f = func(name, (a, b), f[a - 1, b] + f[a, b + 1] * 3)
    p.output(func("out", (a, b), f[a, b]))


# Manual schedules carried in the file.


def case_nested_specializations(p):
    p.scheduled = True
    src, mode = p.input("src", "u16"), p.param("mode", "i32", 2)
    out = func("out", (x, y), src[x, y] * hl.u16(mode))
    out[x, y] += hl.u16(x)
    p.output(out)
    wide = out.specialize((out.output_buffer().width() >= 32) & (src.height() > 2)).vectorize(x, 16)
    wide.specialize(mode == 2).parallel(y, 2)
    out.specialize(mode > 0)
    out.specialize_fail('"mode" must be positive')
    out.update().specialize(mode == 2).vectorize(x, 8, Tail.GuardWithIf)


def case_wrappers_of_every_kind(p):
    p.scheduled = True
    src = p.input("src", "i32", lambda w, h: (w + 2, h + 2), values=(0, 999))
    base = func("base", (x, y), src[x, y] + src[x + 1, y])
    left, right = func("left", (x, y), base[x, y] * 2), func("right", (x, y), base[x + 1, y] - src[x, y])
    out = func("out", (x, y), left[x, y] + right[x, y + 1] + base[x, y])
    p.output(out)
    for f in (base, left, right):
        f.compute_root()
    shared = base.in_([left, right]).compute_root().reorder_storage(y, x)
    shared.in_(left).compute_at(left, y)
    base.in_().compute_at(out, x)
    src.in_().compute_root().vectorize(hl._0, 8, Tail.GuardWithIf)


def case_prefetched_input(p):
    p.scheduled = True
    src = p.input("src", "u8")
    p.output(func("out", (x, y), src[x, y] / 2).prefetch(src, y, y, 1))


def case_scheduled_input_and_transposed_table(p):
    p.scheduled = True
    src = p.input("src", "u8")
    turned = hl.Buffer(np.arange(12, dtype=np.uint8).reshape(3, 4)).copy().transposed(0, 1)
    out = func("out", (x, y), src[x, y] / 2 + turned[x % 3, y % 4])
    p.output(out)
    hl.Func(src).compute_at(out, y)


def case_fused_updates(p):
    p.scheduled = True
    src = Edge.repeat_edge(p.input("src", "i32", values=(0, 99)))
    r = hl.RDom([(0, 4)], "r")
    total, peak = func("total", (x, y), 0), func("peak", (x, y), 0)
    total[x, y] += src[x + r.x, y]
    peak[x, y] = hl.max(peak[x, y], src[x, y + r.x])
    p.output(func("out", (x, y), total[x, y] + peak[x, y + 1]))
    total.compute_root()
    peak.compute_root().compute_with(total, y, hl.LoopAlignStrategy.AlignStart)
    peak.update().compute_with(total.update(), y, hl.LoopAlignStrategy.AlignEnd)


def case_levels_inside_a_reduction(p):
    p.scheduled = True
    product, r = matrix_product(p)
    ro, ri = hl.RVar(), hl.RVar()
    p.output(func("out", (x, y), product[x, y]))
    product.compute_root().update().split(r.x, ro, ri, 10).reorder(ri, x, ro, y)
    p.inputs[0][0].in_(product).compute_at(product, ro).store_at(product, y)
    p.inputs[1][0].in_(product).compute_at(product, hl.Var.outermost())


def case_factored_argmin(p):
    p.scheduled = True
    src = p.input("src", "i32", values=(0, 1 << 30))
    r = hl.RDom([(0, src.width()), (0, src.height())], "r")
    least = func("least", (), (hl.i32(1 << 30), hl.i32(0)))
    value, where = hl.Expr(least[()][0]), hl.Expr(least[()][1])
    least[()] = (hl.min(value, src[r.x, r.y]), hl.select(value < src[r.x, r.y], where, r.x + 1000 * r.y))
    least.update().rfactor(r.y, t).compute_root().update().parallel(t)
    p.output(least, lambda w, h: ())


def case_aligned_and_bounded(p):
    p.scheduled = True
    src = Edge.repeat_edge(p.input("src", "u8", rgb))
    half = func("half", (x, y, c), src[x, y, c] / 2)
    pair = func("pair", (x, y, c), half[x, y, c] + half[x + 1, y, 2 - c])
    out = func("out", (x, y, c), pair[x, y, c] ^ pair[x + 3, y, c])
    p.output(out, rgb)
    out.bound(c, 0, 3).tile([x, y, c], [xo, yo, k], [xi, yi, t], [8, 2, 3], Tail.GuardWithIf).unroll(t)
    pair.compute_root().align_bounds(x, 4, 1).align_extent(y, 2).bound(c, 0, 3).store_in(hl.MemoryType.Heap)
    half.compute_at(pair, y).bound_storage(y, 1).always_partition([x])


def case_anonymous_loops(p):
    p.scheduled = True
    rows, out = two_stage_blur(p)
    outer, inner, fused = hl.Var(), hl.Var(), hl.Var()
    out.split(y, outer, inner, 4).vectorize(x, 8).unroll(x, 2).fuse(x, inner, fused).parallel(outer, 2)
    rows.compute_at(out, outer).vectorize(x, 8)
