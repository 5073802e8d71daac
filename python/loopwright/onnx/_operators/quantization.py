"""Integers that stand for floats, by a scale and a zero point."""

from typing import Any

import numpy as np
import onnx

from .._expr import Expr, call, infix, select, type_name
from .._node import Node, along, operator, replaced
from .._writer import Tensor
from .products import product
from .reductions import folded
from .shapes import reshaped
from .windows import biased, convolved


def spread(node: Node, factors: Tensor, x: Tensor) -> Tensor:
    """A scale or a zero point, for the whole of `x`, along its `axis`, or for blocks along that."""
    if block := node.get("block_size"):
        axis = node.axis(x.rank, 1)
        return node.define(
            x.shape, factors.dtype, lambda i: factors[replaced(i, [axis], [i[axis] // block])], role="blocks"
        )
    return (
        along(factors, node.axis(x.rank, 1), x.rank)
        if np.prod(factors.shape) > 1
        else reshaped(node, factors, [])
    )


def rounded(node: Node, x: Tensor, zero: Tensor | None, dtype: Any) -> Tensor:
    if np.dtype(dtype).kind == "f":
        raise ValueError(f"there is no type for {dtype}")
    saturate = f"{type_name(np.dtype(dtype))}_sat"
    return node.map(
        lambda a, b=0: call(saturate, call("round", a) + b), x, *filter(None, [zero]), dtype=dtype
    )


def exact(value: Expr) -> Expr:
    """A unit in the last place could round to another integer."""
    return call("strict_float", value)


def centred(node: Node, x: Tensor, zero: Tensor | None) -> Tensor:
    """In 16 bits, pairs of which multiply and add in one instruction."""
    return node.map(
        lambda a, b=0: call("i16", a) - call("i16", b), x, *filter(None, [zero]), dtype="i2", role="centred"
    )


def widen(value: Expr) -> Expr:
    return call("i32", value)


def by_row(x: Tensor, factors: Tensor) -> Tensor:
    return along(factors, x.rank - 2, x.rank) if factors.rank == 1 and x.rank > 1 else factors


@operator("QuantizeLinear")
def quantize(node: Node, x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    dtype = (
        zero.dtype
        if zero
        else onnx.helper.tensor_dtype_to_np_dtype(node.get("output_dtype") or onnx.TensorProto.UINT8)
    )
    steps = node.map(lambda a, b: exact(a / b), x, spread(node, scale, x), dtype=scale.dtype, role="steps")
    return rounded(node, steps, zero and spread(node, zero, x), dtype)


@operator("DequantizeLinear")
def dequantize(node: Node, x: Tensor, scale: Tensor, zero: Tensor | None = None) -> Tensor:
    dtype = (
        onnx.helper.tensor_dtype_to_np_dtype(chosen) if (chosen := node.get("output_dtype")) else scale.dtype
    )
    factors = [spread(node, it, x) for it in (scale, zero) if it]
    return node.map(lambda a, b, c=0: call("f32", widen(a) - c) * b, x, *factors, dtype=dtype)


@operator("DynamicQuantizeLinear")
def quantize_by_range(node: Node, x: Tensor) -> list[Tensor]:
    low, high = (reshaped(node, folded(node, x, range(x.rank), end), []) for end in ("minimum", "maximum"))
    span = node.map(lambda a, b: call("max", b, 0) - call("min", a, 0), low, high, role="span")
    scale = node.map(lambda it: select(infix(it, "==", 0), 1, exact(it / 255)), span, role="scale")
    zero = rounded(node, node.map(lambda a, b: exact(-call("min", a, 0) / b), low, scale), None, "u1")
    return [quantize(node, x, scale, zero), scale, zero]


@operator("MatMulInteger")
def integer_product(
    node: Node, a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    return product(
        node, centred(node, a, a_zero and by_row(a, a_zero)), centred(node, b, b_zero), "i4", widen
    )


@operator("ConvInteger")
def integer_convolution(
    node: Node, x: Tensor, w: Tensor, x_zero: Tensor | None = None, w_zero: Tensor | None = None
) -> Tensor:
    return convolved(
        node, centred(node, x, x_zero), centred(node, w, w_zero and along(w_zero, 0, w.rank)), "i4", widen
    )


def rescaled(node: Node, sums: Tensor, scales: list[Tensor], zero: Tensor) -> Tensor:
    factor = node.map(lambda a, b, c: exact(a * b / c), *scales, role="factor")
    return rounded(
        node, node.map(lambda a, b: exact(call("f32", a) * b), sums, factor, dtype="f4"), zero, zero.dtype
    )


@operator("QLinearMatMul")
def scaled_product(node: Node, *inputs: Tensor) -> Tensor:
    a, a_scale, a_zero, b, b_scale, b_zero, scale, zero = inputs
    return rescaled(
        node, integer_product(node, a, b, a_zero, b_zero), [by_row(a, a_scale), b_scale, scale], zero
    )


@operator("QLinearConv")
def scaled_convolution(node: Node, *inputs: Tensor) -> Tensor:
    x, x_scale, x_zero, w, w_scale, w_zero, scale, zero, *bias = inputs
    sums = biased(node, integer_convolution(node, x, w, x_zero, w_zero), bias[0] if bias else None)
    return rescaled(node, sums, [x_scale, along(w_scale, 1, x.rank), scale], zero)
