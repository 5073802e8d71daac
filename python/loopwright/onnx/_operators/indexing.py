"""Operators whose coordinates come from data. An index that is out of range is clamped."""

from .._expr import Expr, Value, call, clamp, infix, select
from .._node import Node, operator, replaced
from .._writer import Index, Tensor


def position(index: Expr, extent: int) -> Value:
    """A negative index counts from the end."""
    return call("i32", clamp(select(index < 0, index + extent, index), extent))


@operator("Gather")
def gather(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    axis = node.axis(x.rank)
    end, extent = axis + indices.rank, x.shape[axis]
    is_one = indices.value is not None and indices.value.size == 1

    def source(i: Index) -> Expr:
        at = range(extent)[node.known(indices).item()] if is_one else position(indices[i[axis:end]], extent)
        return x[[*i[:axis], at, *i[end:]]]

    return node.define([*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]], x.dtype, source)


@operator("GatherElements")
def gather_elements(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    axis = node.axis(x.rank)
    return node.define(
        indices.shape, x.dtype, lambda i: x[replaced(i, [axis], [position(indices[i], x.shape[axis])])]
    )


@operator("GatherND")
def gather_points(node: Node, x: Tensor, indices: Tensor) -> Tensor:
    batch, outer, depth = node.get("batch_dims", 0), indices.rank - 1, indices.shape[-1]

    def source(i: Index) -> Expr:
        point = [position(indices[[*i[:outer], at]], x.shape[batch + at]) for at in range(depth)]
        return x[[*i[:batch], *point, *i[outer:]]]

    return node.define([*indices.shape[:-1], *x.shape[batch + depth :]], x.dtype, source)


@operator("OneHot")
def one_hot(node: Node, indices: Tensor, depth: Tensor, values: Tensor) -> Tensor:
    axis, extent = node.axis(indices.rank + 1, -1), int(node.known(depth).item())

    def value(i: Index) -> Expr:
        index = call("i64", indices[[*i[:axis], *i[axis + 1 :]]])
        return select(
            infix(select(index < 0, index + extent, index), "==", i[axis]), values[[1]], values[[0]]
        )

    return node.define([*indices.shape[:axis], extent, *indices.shape[axis:]], values.dtype, value)


@operator("Range", "ConstantOfShape")
def folded_only(node: Node, *inputs: Tensor) -> Tensor:
    """Every input sets the shape, so the node is folded where it can be converted at all."""
    raise node.unknown(next(it for it in inputs if it.value is None))
