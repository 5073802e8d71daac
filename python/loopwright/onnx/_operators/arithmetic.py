"""Elementwise operators.

Comparisons are written so that NaN passes through, which `min` and `max` would drop.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
import onnx

from .._expr import Expr, Value, call, cast, clamp, infix, literal, prefix, select
from .._node import OPERATORS, Node, operator, unsupported
from .._writer import Tensor


def elementwise(name: str, formula: Callable[..., Value], dtype: type | None = None) -> None:
    """`formula` takes the node, and an element of each input."""
    OPERATORS[name] = lambda node, *inputs: node.map(functools.partial(formula, node), *inputs, dtype=dtype)


def function(name: str) -> Callable[..., Value]:
    return lambda _, *operands: call(name, *operands)


def chain(symbol: str) -> Callable[..., Value]:
    return lambda _, *operands: functools.reduce(lambda left, right: infix(left, symbol, right), operands)


def exp(x: Value) -> Expr:
    return call("exp", x)


def limited(x: Expr, low: Value, high: Value) -> Expr:
    raised = select(x < low, low, x)
    return select(raised > high, high, raised)


def log1p(x: Value) -> Expr:
    """The quotient undoes the rounding of `1 + x`, which would lose a small `x`."""
    whole = call("strict_float", 1 + x)
    is_plain = infix(infix(whole, "==", 1), "||", infix(x, "==", math.inf))
    return select(is_plain, x, call("log", whole) * (x / call("strict_float", whole - 1)))


def softplus(x: Expr) -> Expr:
    return select(x < 0, 0, x) + log1p(exp(-call("abs", x)))


def gelu(node: Node, x: Expr) -> Expr:
    if node.get("approximate") == "tanh":
        return 0.5 * x * (1 + call("tanh", math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    return 0.5 * x * (1 + call("erf", x * math.sqrt(0.5)))


def selu(node: Node, x: Expr) -> Value:
    alpha, gamma = node.get("alpha", 1.67326319217681884765625), node.get("gamma", 1.05070102214813232421875)
    return gamma * select(x < 0, alpha * (exp(x) - 1), x)


def shrink(node: Node, x: Expr) -> Expr:
    bias, limit = node.get("bias", 0.0), node.get("lambd", 0.5)
    return select(x < -limit, x + bias, x > limit, x - bias, 0)


for _name in [
    "Abs",
    "Acos",
    "Acosh",
    "Asin",
    "Asinh",
    "Atan",
    "Atanh",
    "Ceil",
    "Cos",
    "Cosh",
    "Erf",
    "Exp",
    "Floor",
    "Log",
    "Round",
    "Sin",
    "Sinh",
    "Sqrt",
    "Tan",
    "Tanh",
]:
    elementwise(_name, function(_name.lower()))
for _name, _symbol in {
    "Add": "+",
    "Sum": "+",
    "Sub": "-",
    "Mul": "*",
    "BitwiseAnd": "&",
    "BitwiseOr": "|",
    "BitwiseXor": "^",
}.items():
    elementwise(_name, chain(_symbol))
for _name, _symbol in {
    "And": "&&",
    "Or": "||",
    "Xor": "!=",
    "Equal": "==",
    "Less": "<",
    "LessOrEqual": "<=",
    "Greater": ">",
    "GreaterOrEqual": ">=",
}.items():
    elementwise(_name, chain(_symbol), bool)

elementwise("BitwiseNot", lambda _, x: prefix("~", x))
elementwise(
    "Celu", lambda node, x: select(x < 0, (alpha := node.get("alpha", 1.0)) * (exp(x / alpha) - 1), x)
)
elementwise("Elu", lambda node, x: select(x < 0, node.get("alpha", 1.0) * (exp(x) - 1), x))
elementwise("Gelu", gelu)
elementwise("HardSigmoid", lambda node, x: limited(node.get("alpha", 0.2) * x + node.get("beta", 0.5), 0, 1))
elementwise("HardSwish", lambda _, x: x * limited(x * (1 / 6) + 0.5, 0, 1))
elementwise("IsNaN", function("is_nan"), bool)
elementwise("LeakyRelu", lambda node, x: select(x < 0, node.get("alpha", 0.01) * x, x))
elementwise("Log1p", lambda _, x: log1p(x))
elementwise("Mean", lambda _, *operands: sum(operands) / len(operands))
elementwise("Mish", lambda _, x: x * call("tanh", softplus(x)))
elementwise("Neg", lambda _, x: -x)
elementwise("Not", lambda _, x: prefix("!", x))
elementwise("PRelu", lambda _, x, slope: select(x < 0, slope * x, x))
elementwise("Reciprocal", lambda _, x: 1 / x)
elementwise("Relu", lambda _, x: select(x < 0, 0, x))
elementwise("Selu", selu)
elementwise("Shrink", shrink)
elementwise("Sigmoid", lambda _, x: 1 / (1 + exp(-x)))
elementwise("Softplus", lambda _, x: softplus(x))
elementwise("Softsign", lambda _, x: x / (1 + call("abs", x)))
elementwise("Swish", lambda node, x: x / (1 + exp(-node.get("alpha", 1.0) * x)))
elementwise("ThresholdedRelu", lambda node, x: select(x > node.get("alpha", 1.0), x, 0))


@operator("Identity")
def identity(_: Node, x: Tensor) -> Tensor:
    return x


@operator("Dropout")
def dropout(node: Node, x: Tensor, _: Tensor | None = None, training: Tensor | None = None) -> list[Tensor]:
    if any(node.listed(training)):
        raise unsupported("training")
    return [x, node.constant(np.broadcast_to(True, x.shape), "mask")]


@operator("Sign")
def sign(node: Node, x: Tensor) -> Tensor:
    return node.map(lambda a: select(a > 0, 1, a < 0, literal(-1, x.dtype), a), x)


@operator("IsInf")
def is_inf(node: Node, x: Tensor) -> Tensor:
    signs = [bool(node.get(f"detect_{side}", 1)) for side in ("negative", "positive")]
    return node.map(lambda a: infix(call("is_inf", a), "&&", select(a < 0, *signs)), x, dtype=bool)


@operator("BitShift")
def shift(node: Node, x: Tensor, y: Tensor) -> Tensor:
    bits, is_left = 8 * x.dtype.itemsize, node.get("direction") == "LEFT"

    def formula(a: Expr, b: Expr) -> Expr:
        shifted = infix(a, "<<" if is_left else ">>", clamp(b, bits))
        beyond = infix(a, ">>", bits - 1) if x.dtype.kind == "i" and not is_left else 0
        return select(infix(b, "==", clamp(b, bits)), shifted, beyond)

    return node.map(formula, x, y)


@operator("Div")
def divide(node: Node, x: Tensor, y: Tensor) -> Tensor:
    return node.map(lambda a, b: call("div_round_to_zero", a, b) if x.dtype.kind == "i" else a / b, x, y)


@operator("Mod")
def remainder(node: Node, x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.kind == "f":
        raise unsupported("the exact remainder of floats")

    def formula(a: Expr, b: Expr) -> Expr:
        return call("mod_round_to_zero", a, b) if node.get("fmod") else select(b < 0, -(-a % b), a % b)

    return node.map(formula, x, y)


@operator("Pow")
def power(node: Node, x: Tensor, y: Tensor) -> Tensor:
    if y.value is not None and y.value.size == 1 and y.value.item() in range(1, 9):
        return node.map(lambda a, _: math.prod([a] * int(node.known(y).item())), x, y)
    if x.dtype.kind == "f":
        return node.map(lambda a, b: call("pow", a, cast(np.result_type(x.dtype, "f4"), b)), x, y)
    # The library's `pow` is exact wherever an f64 holds the result.
    return node.map(lambda a, b: call("strict_float", call("pow", call("f64", a), call("f64", b))), x, y)


@operator("Min", "Max")
def extreme(node: Node, *inputs: Tensor) -> Tensor:
    def pair(a: Expr, b: Expr) -> Expr:
        chosen = call(node.kind.lower(), a, b)
        return (
            select(call("is_nan", a), a, call("is_nan", b), b, chosen)
            if inputs[0].dtype.kind == "f"
            else chosen
        )

    return functools.reduce(lambda x, y: node.map(pair, x, y), inputs)


@operator("Clip")
def clip(node: Node, x: Tensor, low: Tensor | None = None, high: Tensor | None = None) -> Tensor:
    x = node.map(lambda a, limit: select(a < limit, limit, a), x, low, role="low") if low else x
    return node.map(lambda a, limit: select(a > limit, limit, a), x, high) if high else x


@operator("Where")
def where(node: Node, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return node.map(select, condition, x, y, dtype=x.dtype)


@operator("Cast", "CastLike")
def convert(node: Node, x: Tensor, like: Tensor | None = None) -> Tensor:
    dtype = like.dtype if like else onnx.helper.tensor_dtype_to_np_dtype(node.get("to"))
    if dtype == x.dtype:
        return x
    return node.map(lambda a: infix(a, "!=", 0) if dtype.kind == "b" else cast(dtype, a), x, dtype=dtype)
