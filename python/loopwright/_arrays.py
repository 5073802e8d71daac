"""Users' arrays, and new ones for outputs."""

import math
import weakref
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._native import Error

Array = NDArray[Any]

# Outputs of these sizes are recycled. New memory is faulted in page by page, which can take longer than the
# run.
RECYCLED_BYTES = range(128 << 10, (256 << 20) + 1)
CACHE_LINE = 64
_idle: deque[Array] = deque(maxlen=4)


@dataclass(frozen=True, slots=True)
class Slot:
    """An input, a parameter or an output, as `Signature` in the Rust API describes it."""

    name: str
    sized_as: str
    element: str
    dtype: np.dtype[Any]
    dimensions: list[str]
    is_size: bool
    is_constant: bool
    default: int | float | None

    @staticmethod
    def of(fields: dict[str, Any]) -> "Slot":
        dtype, default = np.dtype(fields["dtype"]), fields["default"]
        number = float if dtype.kind == "f" else int
        fields.update(dtype=dtype, default=default and number(default))
        return Slot(**fields)

    def view(self, value: Any) -> Array:
        """`value` as a numpy array over the same memory."""
        array = _as_array(self.name, value)
        if self.element == "bf16" and array.dtype.name == "bfloat16":
            array = array.view("uint16")
        if array.dtype != self.dtype:
            raise Error(
                f"`{self.name}` is {self.element} ({self.dtype}), but was given {array.dtype}\n"
                f'  help: convert the array, as with `astype("{self.dtype}")`'
            )
        if array.ndim != len(self.dimensions):
            axes = ", ".join(reversed(self.dimensions))
            raise Error(f"`{self.name}` has the axes ({axes}), but was given an array of shape {array.shape}")
        return array


def _as_array(name: str, value: Any) -> Array:
    if isinstance(value, np.ma.MaskedArray):
        raise Error(f"`{name}` was given a masked array\n  help: pass `array.filled(...)`")
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    try:
        return np.from_dlpack(value) if hasattr(value, "__dlpack__") else np.asarray(memoryview(value))
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Error(
            f"`{name}` takes an array, and cannot use this {type(value).__name__}: {error}"
        ) from error


def is_usable(array: Array) -> bool:
    """Whether code can run on it where it lies."""
    flags = array.flags
    return flags.aligned and (flags.c_contiguous or _native.is_usable(array))


def usable(array: Array) -> Array:
    return array if is_usable(array) else np.array(array, order="C")


def allocate(shape: list[int], dtype: np.dtype[Any]) -> Array:
    size = math.prod(shape) * dtype.itemsize
    if size not in RECYCLED_BYTES:
        return np.empty(shape, dtype)
    block = _take(size + CACHE_LINE)
    # Every view of the result keeps `flat` alive, since numpy follows bases no further than an array over a
    # memoryview.
    flat = np.frombuffer(block.data, dtype, math.prod(shape), -block.ctypes.data % CACHE_LINE)
    weakref.finalize(flat, _idle.append, block).atexit = False
    return flat.reshape(shape)


def _take(size: int) -> Array:
    # Single operations on a deque are atomic, so threads need no lock.
    for _ in range(len(_idle)):
        try:
            block = _idle.popleft()
        except IndexError:
            break
        if block.size == size:
            return block
        _idle.append(block)
    return np.empty(size, "uint8")
