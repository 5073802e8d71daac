"""Convolutions and pools.

Their Funcs have the channels innermost, which is where the longest dense runs are.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._native import Error
from .._expr import Value, call, literal
from .._node import Node, along, operator, unsupported
from .._writer import Index, Shape, Tensor
from . import winograd
from .products import Widen
from .shapes import padded, reshaped


@dataclass(frozen=True)
class Window:
    """How it moves along one axis."""

    size: int
    stride: int
    dilation: int
    before: int
    after: int
    positions: int

    @property
    def reach(self) -> int:
        """Of all its positions together."""
        return (self.positions - 1) * self.stride + (self.size - 1) * self.dilation + 1


def geometry(node: Node, sizes: Sequence[int]) -> list[tuple[int, int, int, int, int]]:
    """For each axis, the size, the stride, the dilation, and the padding at either end."""
    ones, pads = [1] * len(sizes), node.get("pads") or [0] * 2 * len(sizes)
    return list(
        zip(
            sizes,
            node.get("strides", ones),
            node.get("dilations", ones),
            pads[: len(sizes)],
            pads[len(sizes) :],
            strict=True,
        )
    )


def shared(total: int, mode: str) -> tuple[int, int]:
    before = total // 2 if mode == "SAME_UPPER" else total - total // 2
    return before, total - before


def windows(node: Node, x: Tensor, sizes: Sequence[int]) -> list[Window]:
    found, mode = [], node.get("auto_pad", "NOTSET")
    for extent, (size, stride, dilation, before, after) in zip(
        x.shape[2:], geometry(node, sizes), strict=True
    ):
        span = (size - 1) * dilation + 1
        if mode.startswith("SAME"):
            before, after = shared(max((extent - 1) // stride * stride + span - extent, 0), mode)
        positions = (extent + before + after - span) // stride + 1
        # Rounding up adds a window, unless that would start beyond the input.
        is_ragged = (extent + before + after - span) % stride and positions * stride < extent + before
        positions += bool(node.get("ceil_mode") and mode == "NOTSET" and is_ragged)
        if positions < 1:
            raise Error(f"its window of {span} does not fit in {extent}")
        found.append(Window(size, stride, dilation, before, after, positions))
    return found


def channels_last(rank: int) -> Shape:
    return (1, *range(rank - 1, 1, -1), 0)


def margined(node: Node, x: Tensor, axes: list[Window], fill: Value) -> Tensor:
    shape = [max(it.reach, extent + it.before) for it, extent in zip(axes, x.shape[2:], strict=True)]
    return padded(node, x, [0, 0, *(it.before for it in axes)], [*x.shape[:2], *shape], fill)


def taps(axes: list[Window], i: Index, k: Index) -> Index:
    return [at * it.stride + step * it.dilation for it, at, step in zip(axes, i[2:], k, strict=True)]


def convolved(
    node: Node, x: Tensor, weights: Tensor, dtype: Any = None, widen: Widen = lambda it: it
) -> Tensor:
    (filters, depth, *sizes), groups = weights.shape, node.get("group", 1)
    if depth * groups != x.shape[1] or filters % groups:
        raise Error(f"weights of {weights.shape} in {groups} groups do not fit an input of {x.shape}")
    axes = windows(node, x, sizes)
    shape = [x.shape[0], filters, *(it.positions for it in axes)]
    is_dense = groups == 1 and all(it.stride == it.dilation == 1 for it in axes)
    if is_dense and not node.strict_float and winograd.pays(weights, shape):
        even = [replace(it, positions=2 * winograd.tiles_over(it.positions)) for it in axes]
        return winograd.convolved(node, margined(node, x, even, 0), weights, shape)

    source = margined(node, x, axes, 0)
    packed = node.define(
        weights.shape, weights.dtype, lambda i: weights[i], (0, 1, *range(x.rank - 1, 1, -1)), "weights"
    )

    def term(i: Index, k: Index) -> Value:
        *offsets, channel = k
        first = i[1] // (filters // groups) * depth if groups > 1 else 0
        return widen(source[[i[0], first + channel, *taps(axes, i, offsets)]]) * widen(
            packed[[i[1], channel, *offsets]]
        )

    def value(i: Index) -> Value:
        return node.reduce("sum", [*sizes, depth], lambda k: term(i, k))

    return node.define(shape, dtype or x.dtype, value, channels_last(x.rank))


def biased(node: Node, x: Tensor, bias: Tensor | None) -> Tensor:
    return node.map(lambda a, b: a + b, x, along(bias, 1, x.rank), role="biased") if bias else x


@operator("Conv")
def convolution(node: Node, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    return biased(node, convolved(node, x, weights), bias)


@operator("ConvTranspose")
def transposed_convolution(node: Node, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Tensor:
    """Each phase of the stride is an ordinary convolution with its share of the taps, so no zeros are
    multiplied.
    """
    (channels, each, *sizes), groups, mode = (
        weights.shape,
        node.get("group", 1),
        node.get("auto_pad", "NOTSET"),
    )
    axes, depth, count = geometry(node, sizes), channels // groups, len(sizes)
    strides, spans = [it[1] for it in axes], [(it[0] - 1) * it[2] + 1 for it in axes]
    steps = [-(-span // stride) for span, stride in zip(spans, strides, strict=True)]
    starts, extents = [], []
    for at, (_, stride, _, before, after) in enumerate(axes):
        whole = (x.shape[2 + at] - 1) * stride + spans[at] + node.get("output_padding", [0] * count)[at]
        if wanted := node.get("output_shape") or (
            mode.startswith("SAME") and np.multiply(x.shape[2:], strides).tolist()
        ):
            total = whole - wanted[at - count]
            before, after = shared(total, mode) if total > 0 else (0, total)
        starts.append(before)
        extents.append(whole - before - after)
    blocks = [
        -(-(start + extent) // stride) for start, extent, stride in zip(starts, extents, strides, strict=True)
    ]

    def weight(i: Index) -> Value:
        """By filter, channel within the group, and offset."""
        places = [(at // it[2], at % it[2]) for at, it in zip(i[2:], axes, strict=True)]
        value = weights[
            [
                i[0] // each * depth + i[1] if groups > 1 else i[1],
                i[0] % each if groups > 1 else i[0],
                *(it[0] for it in places),
            ]
        ]
        gaps = [it[1] for it, axis in zip(places, axes, strict=True) if axis[2] > 1]
        return call("select", call("i32", sum(gaps)) > 0, 0, value) if gaps else value

    order = (0, 1, *range(x.rank - 1, 1, -1))
    spread = node.define([each * groups, depth, *spans], weights.dtype, weight, order, "weights")
    packed = padded(
        node, spread, [0] * x.rank, [each * groups, depth, *np.multiply(steps, strides).tolist()], 0
    )
    reach = [
        max(block, extent) + step - 1 for block, extent, step in zip(blocks, x.shape[2:], steps, strict=True)
    ]
    source = padded(node, x, [0, 0, *(step - 1 for step in steps)], [*x.shape[:2], *reach], 0)

    def term(i: Index, k: Index) -> Value:
        """After the batch and the filter, `i` has a block and a phase for each axis."""
        *offsets, channel = k
        first = i[1] // each * depth if groups > 1 else 0
        places = [
            block + (step - 1) - offset for block, step, offset in zip(i[2::2], steps, offsets, strict=True)
        ]
        own = [
            offset * stride + phase for phase, stride, offset in zip(i[3::2], strides, offsets, strict=True)
        ]
        return source[[i[0], first + channel, *places]] * packed[[i[1], channel, *own]]

    shape = [x.shape[0], each * groups, *(it for pair in zip(blocks, strides, strict=True) for it in pair)]
    order = (1, *range(len(shape) - 2, 1, -2), *range(len(shape) - 1, 1, -2), 0)
    phases = node.define(
        shape, x.dtype, lambda i: node.reduce("sum", [*steps, depth], lambda k: term(i, k)), order, "phases"
    )
    woven = reshaped(node, phases, [*shape[:2], *np.multiply(blocks, strides).tolist()])
    return biased(node, padded(node, woven, [0, 0, *(-it for it in starts)], [*shape[:2], *extents], 0), bias)


def pooled(node: Node, x: Tensor, function: str, fill: Value) -> tuple[Tensor, list[Window]]:
    axes = windows(node, x, node.get("kernel_shape"))
    source = margined(node, x, axes, fill)

    def value(i: Index) -> Value:
        return node.reduce(function, [it.size for it in axes], lambda k: source[[*i[:2], *taps(axes, i, k)]])

    return node.define([*x.shape[:2], *(it.positions for it in axes)], x.dtype, value, x.order), axes


@operator("MaxPool")
def max_pool(node: Node, x: Tensor) -> Tensor:
    return pooled(
        node, x, "maximum", literal(-np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min, x.dtype)
    )[0]


@operator("AveragePool")
def average_pool(node: Node, x: Tensor) -> Tensor:
    total, axes = pooled(node, x, "sum", 0)

    def counts(it: Window, extent: int) -> Any:
        places = (
            np.add.outer(np.arange(it.positions) * it.stride, np.arange(it.size) * it.dilation) - it.before
        )
        low, high = (-it.before, extent + it.after) if node.get("count_include_pad") else (0, extent)
        if node.get("count_include_pad") and it.dilation > 1 and places.max() >= high:
            # ONNX's tests count the taps beyond the padding here, and onnxruntime does not.
            raise unsupported("a dilated window that counts padding and overhangs it")
        return ((low <= places) & (places < high)).sum(axis=1)

    count = functools.reduce(np.multiply.outer, map(counts, axes, x.shape[2:]))
    return node.map(lambda a, b: a / b, total, node.constant(count.astype(x.dtype), "counts"))


@operator("LpPool")
def norm_pool(node: Node, x: Tensor) -> Tensor:
    power = node.get("p", 2)
    total, _ = pooled(
        node, node.map(lambda it: call("pow", call("abs", it), power), x, role="powers"), "sum", 0
    )
    return node.map(lambda it: call("pow", it, 1 / power), total)
