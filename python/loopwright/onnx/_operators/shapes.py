"""Operators that move elements by rules which are known before the run."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from ..._native import Error
from .._expr import Expr, Value, call, clamp, infix, literal, select
from .._node import Node, operator, replaced
from .._writer import Index, Tensor


def reshaped(node: Node, x: Tensor, shape: Sequence[int]) -> Tensor:
    """Axes are matched in the smallest groups that have as many elements, so that few coordinates need a
    division.
    """
    shape = np.broadcast_to(0, x.shape).reshape(shape).shape
    if shape == x.shape:
        return x
    if 0 in shape:
        return node.constant(np.zeros(shape, x.dtype), "empty")
    ends = sorted(set(np.cumprod(x.shape).tolist()) & set(np.cumprod(shape).tolist()))
    old, new = (groups(it, ends) for it in (x.shape, shape))

    def source(i: Index) -> Expr:
        index: Index = [0] * x.rank
        for olds, news in zip(old, new, strict=True):
            flat, total = (
                sum(i[axis] * step for axis, step in steps(news, shape)),
                math.prod(shape[it] for it in news),
            )
            for axis, step in steps(olds, x.shape):
                index[axis] = flat // step if step * x.shape[axis] == total else flat // step % x.shape[axis]
        return x[index]

    # The new axes keep the place in memory of those that they come from.
    place = {
        axis: min(map(x.order.index, olds)) for olds, news in zip(old, new, strict=True) for axis in news
    }
    order = sorted(range(len(shape)), key=lambda axis: (place.get(axis, x.rank), -axis))
    return node.define(shape, x.dtype, source, tuple(order))


def groups(shape: Sequence[int], ends: Sequence[int]) -> list[list[int]]:
    sizes = list(np.cumprod(shape).tolist())
    return [
        [axis for axis, size in enumerate(sizes) if start < size <= end and shape[axis] > 1]
        for start, end in itertools.pairwise([0, *ends])
        if end > 1
    ]


def steps(axes: Sequence[int], shape: Sequence[int]) -> list[tuple[int, int]]:
    return [(axis, math.prod(shape[later] for later in axes if later > axis)) for axis in axes]


def transposed(node: Node, x: Tensor, axes: Sequence[int]) -> Tensor:
    back = [list(axes).index(axis) for axis in range(x.rank)]
    order = tuple(back[axis] for axis in x.order)
    return node.define(
        [x.shape[axis] for axis in axes], x.dtype, lambda i: x[[i[axis] for axis in back]], order
    )


def sliced(node: Node, x: Tensor, ranges: Sequence[range]) -> Tensor:
    def source(i: Index) -> Expr:
        return x[[at * it.step + it.start for at, it in zip(i, ranges, strict=True)]]

    return node.define([len(it) for it in ranges], x.dtype, source, x.order)


def padded(node: Node, x: Tensor, before: Sequence[int], shape: Sequence[int], fill: Value) -> Tensor:
    """`x`, moved on by `before`, within a tensor of `shape` that is `fill` elsewhere."""
    ragged = [
        axis for axis in range(x.rank) if before[axis] > 0 or shape[axis] - before[axis] > x.shape[axis]
    ]
    if not ragged and not any(before) and tuple(shape) == x.shape:
        return x

    def value(i: Index) -> Value:
        index = [at - shift for at, shift in zip(i, before, strict=True)]
        outside = [
            infix(infix(index[axis], "<", 0), "||", infix(index[axis], ">=", x.shape[axis]))
            for axis in ragged
        ]
        inside = x[replaced(index, ragged, [clamp(likely(index[axis]), x.shape[axis]) for axis in ragged])]
        return (
            select(*itertools.chain(*((it, fill) for it in outside)), call("likely", inside))
            if ragged
            else inside
        )

    return node.define(shape, x.dtype, value, x.order, "padded")


def likely(coordinate: Value) -> Value:
    return call("likely", coordinate) if isinstance(coordinate, Expr) else coordinate


@operator("Reshape")
def reshape(node: Node, x: Tensor, shape: Tensor) -> Tensor:
    copies = not node.get("allowzero")
    return reshaped(
        node, x, [x.shape[axis] if it == 0 and copies else it for axis, it in enumerate(node.listed(shape))]
    )


@operator("Flatten")
def flatten(node: Node, x: Tensor) -> Tensor:
    axis = node.get("axis", 1)
    return reshaped(node, x, [math.prod(x.shape[:axis]), math.prod(x.shape[axis:])])


@operator("Squeeze")
def squeeze(node: Node, x: Tensor, axes: Tensor | None = None) -> Tensor:
    return reshaped(
        node, x, np.broadcast_to(0, x.shape).squeeze(tuple(node.listed(axes, "axes")) or None).shape
    )


@operator("Unsqueeze")
def unsqueeze(node: Node, x: Tensor, axes: Tensor | None = None) -> Tensor:
    return reshaped(node, x, np.expand_dims(np.broadcast_to(0, x.shape), node.listed(axes, "axes")).shape)


@operator("Transpose")
def transpose(node: Node, x: Tensor) -> Tensor:
    return transposed(node, x, node.get("perm", range(x.rank)[::-1]))


@operator("Expand")
def expand(node: Node, x: Tensor, shape: Tensor) -> Tensor:
    return node.define(np.broadcast_shapes(x.shape, tuple(node.listed(shape))), x.dtype, lambda i: x[i])


@operator("Tile")
def tile(node: Node, x: Tensor, repeats: Tensor) -> Tensor:
    shape = [extent * count for extent, count in zip(x.shape, node.listed(repeats), strict=True)]
    return node.define(
        shape, x.dtype, lambda i: x[[at % n for at, n in zip(i, x.shape, strict=True)]], x.order
    )


@operator("Slice")
def take_slice(
    node: Node,
    x: Tensor,
    starts: Tensor,
    ends: Tensor,
    axes: Tensor | None = None,
    steps: Tensor | None = None,
) -> Tensor:
    ranges, count = [range(extent) for extent in x.shape], starts.shape[0]
    bounds = zip(node.listed(starts), node.listed(ends), node.listed(steps) or [1] * count, strict=True)
    for axis, (start, end, step) in zip(node.listed(axes) or range(count), bounds, strict=True):
        # Going backwards from before the first element, ONNX starts at that element, and Python takes none.
        chosen = ranges[axis][max(start, -x.shape[axis]) : end : step]
        ranges[axis] = chosen if len(chosen) > 1 else range(chosen.start, chosen.start + len(chosen))
    return sliced(node, x, ranges)


@operator("Split")
def split(node: Node, x: Tensor, sizes: Tensor | None = None) -> list[Tensor]:
    axis = node.axis(x.rank)
    lengths = node.listed(sizes, "split") or [-(-x.shape[axis] // node.outputs)] * node.outputs
    parts = [
        range(x.shape[axis])[start:end]
        for start, end in itertools.pairwise([0, *itertools.accumulate(lengths)])
    ]
    return [sliced(node, x, replaced([range(it) for it in x.shape], [axis], [part])) for part in parts]


@operator("Concat")
def concatenate(node: Node, *inputs: Tensor) -> Tensor:
    axis, model = node.axis(inputs[0].rank), min(inputs, key=lambda it: it.is_buffer)
    parts = [it for it in inputs if it.shape[axis]]
    starts = [0, *itertools.accumulate(it.shape[axis] for it in parts)]
    if len({tuple(replaced(it.shape, [axis], [0])) for it in parts}) > 1:
        raise Error("its inputs differ in their other extents")

    def value(i: Index) -> Expr:
        arms: list[Value] = []
        for part, (start, end) in zip(parts, itertools.pairwise(starts), strict=True):
            arms += [
                infix(i[axis], "<", end),
                part[replaced(i, [axis], [clamp(i[axis] - start, end - start)])],
            ]
        return select(*arms[:-2], arms[-1]) if len(parts) > 1 else parts[0][i]

    return node.define(replaced(model.shape, [axis], [starts[-1]]), model.dtype, value, model.order)


@operator("Pad")
def pad(
    node: Node, x: Tensor, pads: Tensor, fill: Tensor | None = None, axes: Tensor | None = None
) -> Tensor:
    chosen, amounts = [axis % x.rank for axis in node.listed(axes) or range(x.rank)], node.listed(pads)
    before, after = (
        replaced([0] * x.rank, chosen, it) for it in (amounts[: len(chosen)], amounts[len(chosen) :])
    )
    shape, mode = [sum(it) for it in zip(before, x.shape, after, strict=True)], node.get("mode", "constant")
    if mode == "constant":
        return padded(node, x, before, shape, fill[[0] * fill.rank] if fill else literal(0, x.dtype))
    # Negative amounts crop first.
    kept = [range(n)[max(-a, 0) : n + min(b, 0)] for a, n, b in zip(before, x.shape, after, strict=True)]

    def fold(at: Value, axis: int) -> Value:
        at, extent = at - max(before[axis], 0), len(kept[axis])
        if extent == shape[axis]:
            return at
        if mode == "reflect" and extent > 1:
            return extent - 1 - call("i32", call("abs", at % (2 * extent - 2) - (extent - 1)))
        return at % extent if mode == "wrap" else clamp(likely(at), extent)

    return node.define(
        shape, x.dtype, lambda i: x[[fold(at, axis) + kept[axis].start for axis, at in enumerate(i)]], x.order
    )


@operator("DepthToSpace")
def depth_to_space(node: Node, x: Tensor) -> Tensor:
    (batch, channels, height, width), size = x.shape, node.get("blocksize")
    channels //= size * size

    def source(i: Index) -> Expr:
        phase = i[2] % size * size + i[3] % size
        channel = i[1] * size * size + phase if node.get("mode") == "CRD" else phase * channels + i[1]
        return x[[i[0], channel, i[2] // size, i[3] // size]]

    return node.define([batch, channels, height * size, width * size], x.dtype, source, x.order)


@operator("SpaceToDepth")
def space_to_depth(node: Node, x: Tensor) -> Tensor:
    (batch, channels, height, width), size = x.shape, node.get("blocksize")

    def source(i: Index) -> Expr:
        is_last = node.get("mode") == "CRD"
        channel, phase = (i[1] // size**2, i[1] % size**2) if is_last else (i[1] % channels, i[1] // channels)
        return x[[i[0], channel, i[2] * size + phase // size, i[3] * size + phase % size]]

    return node.define(
        [batch, channels * size * size, height // size, width // size], x.dtype, source, x.order
    )


@operator("Trilu")
def triangle(node: Node, x: Tensor, diagonal: Tensor | None = None) -> Tensor:
    side, offset = ">=" if node.get("upper", 1) else "<=", diagonal[[0] * diagonal.rank] if diagonal else 0
    return node.like(x, lambda i: select(infix(i[-1] - i[-2], side, offset), x[i], literal(0, x.dtype)))
