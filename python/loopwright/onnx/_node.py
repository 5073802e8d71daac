"""What an operator's function is given, and the table of those functions."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
import onnx

from .._arrays import Array
from .._native import Error
from ._expr import Value
from ._writer import Index, Shape, Tensor, Writer, row_major

# Each takes a `Node` and then its inputs, with `None` for one that is left out, and returns its output or a
# list of them.
Operator = Callable[..., Tensor | list[Tensor]]
OPERATORS: dict[str, Operator] = {}

Function = TypeVar("Function", bound=Operator)


def operator(*names: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        OPERATORS.update(dict.fromkeys(names, function))
        return function

    return register


class UnknownValue(Error):
    """A tensor that sets a shape is not a constant. `name` is its name in the graph."""

    def __init__(self, name: str) -> None:
        super().__init__(f"`{name}` must be known before the run, but depends on the values of inputs")
        self.name = name


class Node:
    def __init__(
        self, proto: onnx.NodeProto, opset: int, inputs: list[Tensor | None], writer: Writer
    ) -> None:
        self.kind, self.opset, self.outputs = proto.op_type, opset, len(proto.output)
        self.reduce, self.strict_float = writer.reduce, writer.strict_float
        self._writer, self._hint = writer, proto.name or proto.op_type
        self._names = {id(tensor): name for tensor, name in zip(inputs, proto.input, strict=True)}
        self._attributes = {it.name: onnx.helper.get_attribute_value(it) for it in proto.attribute}

    def get(self, attribute: str, default: Any = None) -> Any:
        value = self._attributes.get(attribute, default)
        return value.decode() if isinstance(value, bytes) else value

    def axis(self, rank: int, default: int = 0) -> int:
        return int(range(rank)[self.get("axis", default)])

    def known(self, tensor: Tensor) -> Array:
        if tensor.value is None:
            raise self.unknown(tensor)
        return tensor.value

    def unknown(self, tensor: Tensor) -> UnknownValue:
        return UnknownValue(self._names[id(tensor)])

    def listed(self, tensor: Tensor | None, attribute: str = "") -> list[Any]:
        """The values of an input, or of the attribute that it was in earlier opsets."""
        return list(self.known(tensor).ravel().tolist() if tensor else self.get(attribute, []))

    def constant(self, value: Array, role: str) -> Tensor:
        return self._writer.constant(f"{self._hint} {role}", value)

    def define(
        self,
        shape: Sequence[int],
        dtype: Any,
        value: Callable[[Index], Value],
        order: Shape | None = None,
        role: str = "",
    ) -> Tensor:
        shape = tuple(map(int, shape))
        return self._writer.func(
            f"{self._hint} {role}", shape, np.dtype(dtype), value, order or row_major(len(shape))
        )

    def like(self, model: Tensor, value: Callable[[Index], Value], role: str = "") -> Tensor:
        return self.define(model.shape, model.dtype, value, model.order, role)

    def map(
        self, function: Callable[..., Value], *operands: Tensor, dtype: Any = None, role: str = ""
    ) -> Tensor:
        """Elementwise, with broadcasting.

        The result has the first operand's type, and the largest one's order.
        """
        shape = np.broadcast_shapes(*(operand.shape for operand in operands))
        largest = max(operands, key=lambda it: (it.rank, np.prod(it.shape), not it.is_buffer))
        return self.define(
            shape,
            dtype or operands[0].dtype,
            lambda i: function(*(it[i] for it in operands)),
            largest.order,
            role,
        )


def replaced(index: Sequence[Any], axes: Sequence[int], values: Sequence[Any]) -> list[Any]:
    changes = dict(zip(axes, values, strict=True))
    return [changes.get(axis, at) for axis, at in enumerate(index)]


def along(tensor: Tensor, axis: int, rank: int) -> Tensor:
    """A vector, or one value, as a tensor of `rank` that varies along `axis`."""
    shape = tuple(replaced([1] * rank, [axis], [int(np.prod(tensor.shape))]))
    return Tensor(
        shape, tensor.dtype, lambda i: tensor[[i[axis]] * tensor.rank], row_major(rank), is_buffer=True
    )


def unsupported(what: str) -> Error:
    return Error(f"{what} is not supported")
