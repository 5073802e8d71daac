"""Operators that fold some axes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._expr import Expr, Value, call, infix, literal, select
from .._node import OPERATORS, Node, operator, replaced
from .._writer import Index, Tensor
from .arithmetic import log1p
from .shapes import reshaped


def folded(
    node: Node,
    x: Tensor,
    axes: Sequence[int],
    function: str,
    term: Callable[[Index], Value] | None = None,
    role: str = "",
) -> Tensor:
    """`function` of `x`, or of `term`, over `axes`, which are kept with one element.

    Halves are not rounded yet.
    """
    axes = sorted({range(x.rank)[axis] for axis in axes}, key=x.order.index, reverse=True)
    read = term or x.__getitem__

    def value(i: Index) -> Value:
        return node.reduce(function, [x.shape[axis] for axis in axes], lambda k: read(replaced(i, axes, k)))

    return node.define(
        replaced(x.shape, axes, [1] * len(axes)), widened(x.dtype), value, x.order, role or function
    )


def widened(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype("f4") if dtype == "f2" else dtype


def mean(
    node: Node,
    x: Tensor,
    axes: Sequence[int],
    term: Callable[[Index], Value] | None = None,
    role: str = "mean",
) -> Tensor:
    count = math.prod(x.shape[axis] for axis in axes)
    divide = (
        (lambda total: call("div_round_to_zero", total, count))
        if x.dtype.kind == "i"
        else lambda total: total / count
    )
    return node.map(divide, folded(node, x, axes, "sum", term, f"{role} total"), role=role)


def extreme(function: str) -> Callable[[Node, Tensor, list[int]], Tensor]:
    def compute(node: Node, x: Tensor, axes: list[int]) -> Tensor:
        if x.dtype.kind != "b":
            return folded(node, x, axes, function)
        return node.map(
            lambda it: it > 0,
            compute(node, node.map(lambda it: call("u8", it), x, dtype="u1"), axes),
            dtype=bool,
        )

    return compute


def total(term: Callable[[Expr], Value], then: str = "") -> Callable[[Node, Tensor, list[int]], Tensor]:
    def compute(node: Node, x: Tensor, axes: list[int]) -> Tensor:
        result = folded(node, x, axes, "sum", lambda i: term(x[i]))
        return (
            node.map(lambda it: call(then, it if x.dtype.kind == "f" else call("f64", it)), result)
            if then
            else result
        )

    return compute


def log_sum_exp(node: Node, x: Tensor, axes: list[int]) -> Tensor:
    peak = node.map(lambda it: select(call("is_finite", it), it, 0), folded(node, x, axes, "maximum"))
    return node.map(
        lambda a, b: a + call("log", b),
        peak,
        folded(node, x, axes, "sum", lambda i: call("exp", x[i] - peak[i])),
    )


def reduction(name: str, compute: Callable[[Node, Tensor, list[int]], Tensor]) -> None:
    def convert(node: Node, x: Tensor, given: Tensor | None = None) -> Tensor:
        every = [] if node.get("noop_with_empty_axes") else range(x.rank)
        axes = [range(x.rank)[axis] for axis in node.listed(given, "axes") or every]
        return finished(node, compute(node, x, axes), axes, x.dtype)

    OPERATORS[name] = convert


def finished(node: Node, result: Tensor, axes: Sequence[int], dtype: Any) -> Tensor:
    result = result if result.dtype == dtype else node.map(lambda it: it, result, dtype=dtype)
    return (
        result
        if node.get("keepdims", 1)
        else reshaped(node, result, [n for at, n in enumerate(result.shape) if at not in axes])
    )


reduction("ReduceL1", total(lambda x: select(x < 0, -x, x)))
reduction("ReduceL2", total(lambda x: x * x, "sqrt"))
reduction("ReduceLogSum", total(lambda x: x, "log"))
reduction("ReduceLogSumExp", log_sum_exp)
reduction("ReduceMax", extreme("maximum"))
reduction("ReduceMean", mean)
reduction("ReduceMin", extreme("minimum"))
reduction("ReduceProd", lambda node, x, axes: folded(node, x, axes, "product"))
reduction("ReduceSum", total(lambda x: x))
reduction("ReduceSumSquare", total(lambda x: x * x))


@operator("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: Node, x: Tensor) -> Tensor:
    compute = mean if node.kind == "GlobalAveragePool" else extreme("maximum")
    return finished(node, compute(node, x, list(range(2, x.rank))), [], x.dtype)


def best_position(node: Node, x: Tensor, axis: int, function: str, from_end: bool = False) -> Tensor:
    last = x.shape[axis] - 1

    def value(i: Index) -> Value:
        found = node.reduce(
            function, [last + 1], lambda k: x[replaced(i, [axis], [last - k[0] if from_end else k[0]])]
        )
        step = Expr(f"{found}.0") if last else 0
        return last - step if from_end else step

    return node.define(replaced(x.shape, [axis], [1]), "i8", value, x.order)


@operator("ArgMax", "ArgMin")
def arg_extreme(node: Node, x: Tensor) -> Tensor:
    axis = node.axis(x.rank)
    return finished(
        node, best_position(node, x, axis, node.kind.lower(), node.get("select_last_index")), [axis], "i8"
    )


@operator("Softmax", "LogSoftmax", "Hardmax")
def softmax(node: Node, given: Tensor) -> Tensor:
    axis, x = node.axis(given.rank, -1 if node.opset >= 13 else 1), given
    if node.opset < 13:
        # These took all the later axes as one.
        x = reshaped(node, given, [*given.shape[:axis], math.prod(given.shape[axis:])])
    if node.kind == "Hardmax":
        best = best_position(node, x, axis, "argmax")
        return reshaped(
            node,
            node.like(x, lambda i: select(infix(best[i], "==", i[axis]), literal(1, x.dtype), 0)),
            given.shape,
        )
    peak = folded(node, x, [axis], "maximum")
    if node.kind == "Softmax":
        # Halves are rounded at each step, as ONNX defines it.
        shifted = node.map(lambda a, top: a - top, x, peak, role="shifted")
        powers = node.map(lambda it: call("exp", it), shifted, role="powers")
        whole = finished(node, folded(node, powers, [axis], "sum"), [], x.dtype)
        inverse = node.map(lambda it: 1 / it, whole, dtype=widened(x.dtype), role="inverse")
        return reshaped(node, node.like(x, lambda i: powers[i] * inverse[i]), given.shape)
    # The peaks are counted apart, or a probability near 1 would have a logarithm of 0.
    peaks = folded(node, x, [axis], "sum", lambda i: select(x[i] < peak[i], 0, literal(1, x.dtype)), "peaks")
    rest = folded(
        node, x, [axis], "sum", lambda i: select(x[i] >= peak[i], 0, call("exp", x[i] - peak[i])), "rest"
    )
    excess = node.map(lambda a, b: call("strict_float", a - 1 + b), peaks, rest, role="excess")
    logarithm = node.map(log1p, excess, role="logarithm")
    return reshaped(
        node, node.like(x, lambda i: call("strict_float", x[i] - peak[i] - logarithm[i])), given.shape
    )


@operator("CumSum")
def running_sum(node: Node, x: Tensor, given: Tensor) -> Tensor:
    axis = range(x.rank)[node.known(given).item()]
    test = (">" if node.get("reverse") else "<") + ("" if node.get("exclusive") else "=")

    def term(i: Index, step: Value) -> Expr:
        return select(infix(step, test, i[axis]), x[replaced(i, [axis], [step])], 0)

    return node.like(x, lambda i: node.reduce("sum", [x.shape[axis]], lambda k: term(i, k[0])))
