"""Operators that shift and scale by statistics."""

from collections.abc import Sequence

from .._expr import call, infix, select
from .._node import Node, along, operator, replaced, unsupported
from .._writer import Tensor
from .reductions import folded, mean, widened
from .shapes import padded, reshaped


def inverse_deviation(node: Node, variance: Tensor) -> Tensor:
    epsilon = node.get("epsilon", 1e-5)
    return node.map(
        lambda it: 1 / call("sqrt", it + epsilon), variance, dtype=widened(variance.dtype), role="inverse"
    )


def standardized(node: Node, x: Tensor, axes: Sequence[int]) -> list[Tensor]:
    """With the mean and the inverse deviation that it took."""
    centre = mean(node, x, axes)
    inverse = inverse_deviation(
        node, mean(node, x, axes, lambda i: call("pow", x[i] - centre[i], 2), "variance")
    )
    return [node.map(lambda a, b, c: (a - b) * c, x, centre, inverse, role="standard"), centre, inverse]


def affine(node: Node, x: Tensor, scale: Tensor, shift: Tensor | None) -> Tensor:
    return node.map(lambda a, b, c=0: a * b + c, x, scale, *filter(None, [shift]))


@operator("BatchNormalization")
def batch(node: Node, x: Tensor, scale: Tensor, bias: Tensor, centre: Tensor, variance: Tensor) -> Tensor:
    if node.get("training_mode"):
        raise unsupported("training")
    # With constant statistics, these two are computed once.
    factor = node.map(lambda a, b: a * b, inverse_deviation(node, variance), scale, role="factor")
    shift = node.map(lambda a, b, c: c - a * b, factor, centre, bias, role="shift")
    return affine(
        node, x, along(factor, min(1, x.rank - 1), x.rank), along(shift, min(1, x.rank - 1), x.rank)
    )


@operator("InstanceNormalization")
def instance(node: Node, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return affine(
        node, standardized(node, x, range(2, x.rank))[0], along(scale, 1, x.rank), along(bias, 1, x.rank)
    )


@operator("GroupNormalization")
def group(node: Node, x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    if scale.shape != x.shape[1:2]:
        raise unsupported("a scale for each group")
    grouped = reshaped(node, x, [x.shape[0], node.get("num_groups"), -1, *x.shape[2:]])
    standard = reshaped(node, standardized(node, grouped, range(2, grouped.rank))[0], x.shape)
    return affine(node, standard, along(scale, 1, x.rank), along(bias, 1, x.rank))


@operator("LayerNormalization")
def layer(node: Node, x: Tensor, scale: Tensor, bias: Tensor | None = None) -> list[Tensor]:
    standard, *statistics = standardized(node, x, range(node.axis(x.rank, -1), x.rank))
    return [
        affine(node, standard, scale, bias),
        *(node.map(lambda it: call("f32", it), it, dtype="f4") for it in statistics),
    ]


@operator("RMSNormalization")
def root_mean_square(node: Node, x: Tensor, scale: Tensor) -> Tensor:
    power = mean(node, x, range(node.axis(x.rank, -1), x.rank), lambda i: x[i] * x[i])
    return node.map(lambda a, b, c: a * b * c, scale, x, inverse_deviation(node, power))


@operator("LpNormalization")
def unit_length(node: Node, x: Tensor) -> Tensor:
    is_squared = node.get("p", 2) == 2
    total = folded(
        node, x, [node.axis(x.rank, -1)], "sum", lambda i: x[i] * x[i] if is_squared else call("abs", x[i])
    )
    return node.map(
        lambda a, b: select(infix(b, "==", 0), 0, a / (call("sqrt", b) if is_squared else b)), x, total
    )


@operator("LRN")
def local_response(node: Node, x: Tensor) -> Tensor:
    size, squares = node.get("size"), node.map(lambda it: it * it, x, dtype=widened(x.dtype), role="squares")
    before, shape = (
        replaced([0] * x.rank, [1], [(size - 1) // 2]),
        replaced(x.shape, [1], [x.shape[1] + size - 1]),
    )
    wide = padded(node, squares, before, shape, 0)
    total = node.like(
        squares,
        lambda i: node.reduce("sum", [size], lambda k: wide[replaced(i, [1], [i[1] + k[0]])]),
        "total",
    )
    bias, gain, power = node.get("bias", 1.0), node.get("alpha", 1e-4) / size, node.get("beta", 0.75)
    return node.map(lambda a, b: a / call("pow", bias + gain * b, power), x, total)
