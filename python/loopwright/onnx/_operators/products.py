"""Products of matrices."""

import math
import re
import string
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._native import Error
from .._expr import Expr, Value
from .._node import Node, operator
from .._writer import Index, Tensor

Widen = Callable[[Expr], Value]


def product(node: Node, a: Tensor, b: Tensor, dtype: Any = None, widen: Widen = lambda it: it) -> Tensor:
    """As `numpy.matmul`."""
    rows, columns, depth = a.shape[-2:-1], b.shape[-1:] if b.rank > 1 else (), a.shape[-1]
    if depth != b.shape[max(b.rank - 2, 0)]:
        raise Error(f"{a.shape} cannot multiply {b.shape}")
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    # Either operand may be stored in the order that suits the product. For constants, that is free.
    b = node.define(b.shape, b.dtype, lambda i: b[i], role="right") if b.is_buffer else b

    def term(i: Index, step: Value) -> Value:
        outer, row, column = i[: len(batch)], i[len(batch) :][: len(rows)], i[len(i) - len(columns) :]
        return widen(a[[*outer, *row, step]]) * widen(b[[*outer, step, *column]])

    return node.define(
        [*batch, *rows, *columns],
        dtype or a.dtype,
        lambda i: node.reduce("sum", [depth], lambda k: term(i, k[0])),
    )


@operator("MatMul")
def matmul(node: Node, a: Tensor, b: Tensor) -> Tensor:
    return product(node, a, b)


@operator("Gemm")
def gemm(node: Node, a: Tensor, b: Tensor, c: Tensor | None = None) -> Tensor:
    def turned(x: Tensor, attribute: str) -> Tensor:
        if not node.get(attribute) or x.rank < 2:
            return x
        shape = [*x.shape[:-2], *x.shape[:-3:-1]]
        return node.define(shape, x.dtype, lambda i: x[[*i[:-2], i[-1], i[-2]]], role=attribute)

    # A whole factor is left out if it is 1, and keeps integers exact.
    alpha, beta = (int(it) if it % 1 == 0 else it for it in (node.get("alpha", 1), node.get("beta", 1)))
    result = product(node, turned(a, "transA"), turned(b, "transB"))
    return (
        node.map(lambda x, y: alpha * x + beta * y, result, c)
        if c and beta
        else node.map(lambda x: alpha * x, result)
    )


@operator("Einsum")
def einsum(node: Node, *inputs: Tensor) -> Tensor:
    terms, arrow, result = re.sub(r"\s", "", node.get("equation")).partition("->")
    # Digits stand for the axes of an ellipsis, from the last.
    spans = [
        it.rank - len(term) + 3 if "..." in term else 0
        for term, it in zip(terms.split(","), inputs, strict=True)
    ]
    labels = [
        term.replace("...", string.digits[:span][::-1])
        for term, span in zip(terms.split(","), spans, strict=True)
    ]
    once = "".join(sorted(it for it in terms if it.isalpha() and terms.count(it) == 1))
    kept = (result if arrow else f"...{once}").replace("...", string.digits[: max(spans)][::-1])
    extents: dict[str, int] = {}
    for own, x in zip(labels, inputs, strict=True):
        for label, extent in zip(own, x.shape, strict=True):
            (extents[label],) = np.broadcast_shapes(extents.get(label, 1), extent)
    summed = [label for label in extents if label not in kept]

    def term(i: Index, k: Index) -> Value:
        at = dict(zip([*kept, *summed], i + k, strict=True))
        return math.prod([x[[at[label] for label in own]] for own, x in zip(labels, inputs, strict=True)])

    def value(i: Index) -> Value:
        return node.reduce("sum", [extents[label] for label in summed], lambda k: term(i, k))

    return node.define([extents[label] for label in kept], inputs[0].dtype, value)
