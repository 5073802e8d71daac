import itertools

import halide as hl


def _table(type, name, mins, extents, values):
    table = hl.Buffer(type, extents, name)
    for at, value in zip(itertools.product(*map(range, reversed(extents))), values, strict=True):
        table[at[::-1]] = value
    table.set_min(mins)
    return table
