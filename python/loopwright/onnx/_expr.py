"""Expressions of `.lw`, written with Python's operators."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._native import Error

# From the loosest.
LEVELS = ["||", "&&", "< <= > >= == !=", "|", "^", "&", "<< >>", "+ -", "* / %"]
BINDING = {symbol: level for level, symbols in enumerate(LEVELS) for symbol in symbols.split()}
PREFIX, ATOM = len(LEVELS), len(LEVELS) + 1


def _operator(symbol: str, reflected: bool = False) -> Callable[["Expr", "Value"], "Expr"]:
    return lambda self, other: infix(other, symbol, self) if reflected else infix(self, symbol, other)


@dataclass(frozen=True)
class Expr:
    text: str
    binding: int = ATOM

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __floordiv__, __mod__ = _operator("/"), _operator("%")
    __lt__, __le__, __gt__, __ge__ = map(_operator, ["<", "<=", ">", ">="])

    def __neg__(self) -> "Expr":
        return prefix("-", self)

    def __str__(self) -> str:
        return self.text


# A Python number is a literal, which takes the type of what is beside it. Arithmetic on coordinates folds
# that way too.
Value = Any


def written(value: Value, binding: int = 0) -> str:
    if not isinstance(value, Expr):
        number = value.item() if isinstance(value, np.generic) else value
        text = "reinterpret(f32, u32(0x7fc00000))" if math.isnan(number) else str(number).lower()
        value = Expr(text, PREFIX if text.startswith("-") else ATOM)
    return str(value) if value.binding >= binding else f"({value})"


def infix(left: Value, symbol: str, right: Value) -> Expr:
    neutral = {"+": 0, "-": 0, "*": 1, "/": 1}.get(symbol)
    if isinstance(left, Expr) and type(right) is int and right == neutral:
        return left
    if isinstance(right, Expr) and type(left) is int and left == neutral and symbol in "+*":
        return right
    level = BINDING[symbol]
    return Expr(
        f"{written(left, level + (level == BINDING['<']))} {symbol} {written(right, level + 1)}", level
    )


def prefix(symbol: str, operand: Value) -> Expr:
    return Expr(symbol + written(operand, ATOM), PREFIX)


def call(function: str, *operands: Value) -> Expr:
    return Expr(f"{function}({', '.join(map(written, operands))})")


def select(*operands: Value) -> Expr:
    return call("select", *operands)


def clamp(coordinate: Value, extent: int) -> Value:
    return (
        call("clamp", coordinate, 0, extent - 1)
        if isinstance(coordinate, Expr)
        else min(max(coordinate, 0), extent - 1)
    )


def type_name(dtype: np.dtype[Any]) -> str:
    if dtype.kind == "b":
        return "bool"
    if dtype.kind not in "iuf" or dtype.type.__module__ != "numpy":
        raise Error(f"there is no type for {dtype}")
    return f"{dtype.kind}{8 * dtype.itemsize}"


def cast(dtype: np.dtype[Any], value: Value) -> Expr:
    return call(type_name(dtype), value)


def literal(number: Any, dtype: np.dtype[Any]) -> Expr:
    """Of the type that `dtype` is computed in."""
    typed = np.asarray(number).astype(dtype)[()]
    return (
        Expr(written(typed)) if dtype.kind == "b" else cast(np.dtype("f4") if dtype == "f2" else dtype, typed)
    )


def quoted(name: str) -> str:
    """Any name, as text that can be nothing but a name."""
    return (
        "`"
        + "".join(it if it.isprintable() and it not in "`\\" else f"\\u{{{ord(it):x}}}" for it in name)
        + "`"
    )
