"""Single layers of networks, each for Loopwright, for TVM and for numpy.

All three get the same algorithm and the same layouts, with channels innermost. Weights are constant, so
either tuner may repack them for free.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from tvm import te

Array = NDArray[np.float32]


@dataclass(frozen=True)
class Layer:
    """It makes `out` of `x` and `w`. Shapes are numpy's."""

    x: tuple[int, ...]
    w: tuple[int, ...]
    definitions: str
    in_tvm: Callable[[Any, Any], Any]
    in_numpy: Callable[[Array, Array], Any]
    is_constant: bool = True

    def source(self) -> str:
        x, w = (", ".join(f"d{at} = {it}" for at, it in enumerate(shape[::-1])) for shape in (self.x, self.w))
        return f"input x: f32[{x}]\n{'constant ' * self.is_constant}input w: f32[{w}]\n{self.definitions}\n"


def convolution(side: int, channels: int, filters: int | None, size: int, stride: int) -> Layer:
    """With no `filters`, each channel is filtered by itself."""
    margin, points, is_dense = size // 2, (side - 1) // stride + 1, filters is not None
    shape = (points, points, filters or channels)
    domain, own, inner = (f"k in 0..{channels}, ", "k", "c, k") if is_dense else ("", "c", "c")
    definitions = f"""padded = constant_exterior(x, 0.0, d1, d2)
weights({inner}, r, s) = w({inner}, r, s)
output out(c, i, j) like {list(shape[::-1])} = sum({domain}r in 0..{size}, s in 0..{size},
    padded({own}, {stride} * i + r - {margin}, {stride} * j + s - {margin}) * weights({inner}, r, s))"""

    def in_tvm(x: Any, w: Any) -> Any:
        def padding(j: Any, i: Any, c: Any) -> Any:
            is_inside = te.all(j >= margin, j < side + margin, i >= margin, i < side + margin)
            return te.if_then_else(is_inside, x[j - margin, i - margin, c], 0.0)

        padded = te.compute((side + 2 * margin, side + 2 * margin, channels), padding, name="padded")
        s, r, k = (
            te.reduce_axis((0, extent), name)
            for extent, name in zip((size, size, channels), "srk", strict=True)
        )

        def point(j: Any, i: Any, c: Any) -> Any:
            if is_dense:
                return te.sum(padded[stride * j + s, stride * i + r, k] * w[s, r, k, c], [s, r, k])
            return te.sum(padded[stride * j + s, stride * i + r, c] * w[s, r, c], [s, r])

        return te.compute(shape, point, name="out", attrs={"layout_free_placeholders": [w]})

    def in_numpy(x: Array, w: Array) -> Any:
        windows = sliding_window_view(np.pad(x, [(margin, margin)] * 2 + [(0, 0)]), (size, size), (0, 1))
        return np.einsum(
            "jiksr,srkc->jic" if is_dense else "jicsr,src->jic", windows[::stride, ::stride], w, optimize=True
        )

    weights = (size, size, channels, filters) if filters else (size, size, channels)
    return Layer((side, side, channels), weights, definitions, in_tvm, in_numpy)


def product(batch: int, rows: int, depth: int, columns: int, is_constant: bool) -> Layer:
    definitions = f"""right(j, k, b) = w(j, k, b)
output out(j, i, b) like [{columns}, {rows}, {batch}] = sum(k in 0..{depth}, x(k, i, b) * right(j, k, b))"""

    def in_tvm(x: Any, w: Any) -> Any:
        k, attributes = (
            te.reduce_axis((0, depth), "k"),
            {"layout_free_placeholders": [w]} if is_constant else {},
        )
        return te.compute(
            (batch, rows, columns),
            lambda b, i, j: te.sum(x[b, i, k] * w[b, k, j], k),
            name="out",
            attrs=attributes,
        )

    return Layer((batch, rows, depth), (batch, depth, columns), definitions, in_tvm, np.matmul, is_constant)


LAYERS = {
    "conv_3x3": convolution(28, 128, 128, 3, 1),
    "conv_7x7": convolution(224, 3, 64, 7, 2),
    "depthwise": convolution(56, 144, None, 3, 1),
    "pointwise": product(1, 14 * 14, 576, 96, is_constant=True),
    "dense": product(1, 128, 384, 1536, is_constant=True),
    "attention": product(12, 128, 64, 128, is_constant=False),
}
