"""Convolutions of 3x3 by Winograd's F(2x2, 3x3), which takes 16 products for four points in place of 36.

Larger tiles would save more, but they let a sample spoil points whose windows it is not in.
"""

from collections.abc import Callable

from .._expr import Value, call
from .._node import Node
from .._writer import Index, Tensor

# With fewer channels, the transforms cost what the products save.
LEAST_CHANNELS = 32
# With fewer tiles, the time goes into reading the weights, of which there are 16 for every 9.
LEAST_TILES = 32

# Gives one of the values that a transform makes of a line of them.
Transform = Callable[[Value, Callable[[int], Value]], Value]


def of_samples(which: Value, d: Callable[[int], Value]) -> Value:
    return call("mux", which, d(0) - d(2), d(1) + d(2), d(1) - d(2), d(1) - d(3))


def of_weights(which: Value, g: Callable[[int], Value]) -> Value:
    return call("mux", which, g(0), (g(0) + g(1) + g(2)) * 0.5, (g(1) - g(0) - g(2)) * 0.5, g(2))


def of_products(which: Value, m: Callable[[int], Value]) -> Value:
    return call("mux", which, m(0) + m(1) + m(2), m(1) - m(2) - m(3))


def both_ways(transform: Transform, row: Value, column: Value, square: Callable[[int, int], Value]) -> Value:
    return transform(row, lambda y: transform(column, lambda x: square(y, x)))


def tiles_over(extent: int) -> int:
    return -(-extent // 2)


def pays(weights: Tensor, shape: list[int]) -> bool:
    """For a convolution whose result has `shape`."""
    return (
        weights.shape[2:] == (3, 3)
        and weights.value is not None
        and weights.dtype == "float32"
        and min(weights.shape[:2]) >= LEAST_CHANNELS
        and shape[0] * tiles_over(shape[2]) * tiles_over(shape[3]) >= LEAST_TILES
    )


def convolved(node: Node, source: Tensor, weights: Tensor, shape: list[int]) -> Tensor:
    """`source` has its padding, and room for whole tiles.

    The Funcs between are by batch, the row and column within a tile, those of the tile, and channel.
    """
    (batch, filters, *plane), channels = shape, source.shape[1]
    grid = [batch, 4, 4, *map(tiles_over, plane)]

    def weight(i: Index) -> Value:
        return both_ways(of_weights, i[0], i[1], lambda y, x: weights[[i[3], i[2], y, x]])

    def sample(i: Index) -> Value:
        return both_ways(
            of_samples, i[1], i[2], lambda y, x: source[[i[0], i[5], 2 * i[3] + y, 2 * i[4] + x]]
        )

    def product(i: Index) -> Value:
        return node.reduce("sum", [channels], lambda k: tiles[[*i[:5], *k]] * factors[[*i[1:3], *k, i[5]]])

    def point(i: Index) -> Value:
        tile = [i[2] // 2, i[3] // 2]
        return both_ways(of_products, i[2] % 2, i[3] % 2, lambda y, x: products[[i[0], y, x, *tile, i[1]]])

    factors = node.define([4, 4, channels, filters], source.dtype, weight, role="weights")
    tiles = node.define([*grid, channels], source.dtype, sample, role="tiles")
    products = node.define([*grid, filters], source.dtype, product, role="products")
    return node.define(shape, source.dtype, point, (1, 3, 2, 0))
