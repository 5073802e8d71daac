"""Tensors, and the `.lw` text that defines them."""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from .._arrays import Array
from ._expr import Expr, Value, call, cast, literal, quoted, type_name, written

Shape = tuple[int, ...]
# A coordinate for each axis, in ONNX's order.
Index = list[Value]


@dataclass(frozen=True)
class Tensor:
    shape: Shape
    dtype: np.dtype[Any]
    read: Callable[[Index], Expr]
    order: Shape
    """Its axes from the innermost, which is how a Func is stored unless its schedule says otherwise."""
    value: Array | None = None
    """If that is known already."""
    is_buffer: bool = False

    @property
    def rank(self) -> int:
        return len(self.shape)

    def __getitem__(self, index: Sequence[Value]) -> Expr:
        """It broadcasts as numpy does."""
        own = index[len(index) - self.rank :]
        return self.read([0 if extent == 1 else at for at, extent in zip(own, self.shape, strict=True)])


def row_major(rank: int) -> Shape:
    return tuple(reversed(range(rank)))


class Writer:
    def __init__(self, public_names: Iterable[str], strict_float: bool) -> None:
        self.strict_float = strict_float
        self.declarations: list[str] = []
        self.definitions: list[str] = []
        self.constants: dict[str, Array] = {}
        self.taken = set(public_names)
        # A variable would hide a buffer of its name.
        suffixes = ("_" * length for length in itertools.count())
        self.mark = next(
            it for it in suffixes if not any(re.fullmatch(rf"[ik]{it}\d+", n) for n in self.taken)
        )
        self.depth = 0

    def __str__(self) -> str:
        return "\n".join([*self.declarations, *self.definitions, ""])

    def fresh(self, hint: str) -> str:
        """An identifier. Its number keeps it from hiding a keyword, a function or a variable."""
        stem = "_".join(re.findall(r"[A-Za-z0-9]+", hint)).lower()[-40:].lstrip("_0123456789") or "t"
        name = next(it for number in itertools.count(1) if (it := f"{stem}_n{number}") not in self.taken)
        self.taken.add(name)
        return name

    def variable(self, axis: int) -> Expr:
        return Expr(f"i{self.mark}{axis}")

    def input(self, name: str, shape: Shape, dtype: np.dtype[Any]) -> Tensor:
        self.declare(f"input {quoted(name)}", shape, dtype)
        return Tensor(
            shape,
            dtype,
            lambda index: call(quoted(name), *index[::-1]),
            row_major(len(shape)),
            is_buffer=True,
        )

    def constant(self, hint: str, value: Array) -> Tensor:
        """It is declared only if it is read, and is a literal if all its elements are alike."""

        @cache
        def reader() -> Callable[[Index], Expr]:
            if not value.size or not (value != value.flat[0]).any():
                return lambda _: literal(value.flat[0] if value.size else 0, value.dtype)
            name = self.fresh(hint)
            self.constants[name] = np.ascontiguousarray(value.squeeze())
            self.declare(f"constant input {name}", self.constants[name].shape, value.dtype)
            return lambda index: call(
                name, *(index[axis] for axis in row_major(value.ndim) if value.shape[axis] > 1)
            )

        return Tensor(
            value.shape,
            value.dtype,
            lambda index: reader()(index),
            row_major(value.ndim),
            value,
            is_buffer=True,
        )

    def declare(self, head: str, shape: Shape, dtype: np.dtype[Any]) -> None:
        dims = ", ".join(f"{self.variable(axis)} = {shape[axis]}" for axis in row_major(len(shape)))
        self.declarations.append(f"{head}: {type_name(dtype)}[{dims}]")

    def func(
        self, hint: str, shape: Shape, dtype: np.dtype[Any], value: Callable[[Index], Value], order: Shape
    ) -> Tensor:
        """Axes of one element get no dimension."""
        if 0 in shape:
            return self.constant(hint, np.zeros(shape, dtype))
        axes = [axis for axis in order if shape[axis] > 1]
        body = value([self.variable(axis) if axis in axes else 0 for axis in range(len(shape))])
        name = self.fresh(hint)
        self.definitions.append(f"{call(name, *map(self.variable, axes))} = {stored(dtype, body)}")
        return Tensor(shape, dtype, lambda index: call(name, *(index[axis] for axis in axes)), order)

    def output(self, name: str, tensor: Tensor) -> None:
        index = [self.variable(axis) for axis in range(tensor.rank)]
        head, body = call(quoted(name), *index[::-1]), stored(tensor.dtype, tensor[index])
        self.definitions.append(f"output {head} like {list(tensor.shape[::-1])} = {body}")

    def reduce(self, function: str, extents: Sequence[int], value: Callable[[Index], Value]) -> Value:
        """An inline reduction, whose last extent is innermost."""
        first, self.depth = self.depth, self.depth + len(extents)
        steps = [Expr(f"k{self.mark}{first + at}") if extent != 1 else 0 for at, extent in enumerate(extents)]
        body, self.depth = value(list(steps)), first
        ranges = [
            f"{step} in 0..{extent}" for step, extent in zip(steps, extents, strict=True) if extent != 1
        ]
        return Expr(f"{function}({', '.join(ranges[::-1])}, {written(body)})") if ranges else body


def stored(dtype: np.dtype[Any], value: Value) -> str:
    is_typed = isinstance(value, Expr) and dtype in ("float32", "bool")
    return written(value if is_typed else cast(dtype, value))
