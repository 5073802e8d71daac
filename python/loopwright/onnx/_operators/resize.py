"""`Resize`, one axis at a time, by tables of the taps and the weights of each new coordinate."""

import math
from typing import Any

import numpy as np

from ..._arrays import Array
from .._expr import Value, clamp, select
from .._node import Node, along, operator, replaced, unsupported
from .._writer import Index, Tensor


@operator("Resize")
def resize(
    node: Node,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    sizes: Tensor | None = None,
) -> Tensor:
    axes = [axis % x.rank for axis in node.get("axes", range(x.rank))]
    extents, factors = [x.shape[axis] for axis in axes], node.listed(scales)
    crops = node.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    ends = np.reshape(node.listed(roi), (2, -1)).T.tolist() if crops else [[0, 1]] * len(axes)
    # A product in f32 is what makes 10 * 0.7 give 7.
    lengths = [
        int(np.float32(extent) * np.float32(factor)) for extent, factor in zip(extents, factors, strict=False)
    ]
    if not factors:
        lengths = node.listed(sizes)
        factors = [length / extent for length, extent in zip(lengths, extents, strict=True)]
        if pick := {"not_larger": min, "not_smaller": max}.get(node.get("keep_aspect_ratio_policy")):
            factors = [pick(factors)] * len(axes)
            lengths = [int(factors[0] * extent + 0.5) for extent in extents]
    if node.get("mode", "nearest") != "nearest" and x.dtype.kind != "f":
        raise unsupported("interpolating integers")
    inside = []
    for axis, extent, length, factor, (start, end) in zip(axes, extents, lengths, factors, ends, strict=True):
        places = sources(node, extent, length, factor, start, end)
        if not np.array_equal(places, np.arange(extent)):
            x = resampled(node, x, axis, *taps(node, places, extent, factor))
            inside.append(
                along(node.constant((places >= 0) & (places <= extent - 1), "inside"), axis, x.rank)
            )
    for mask in inside if crops else []:
        x = node.map(lambda a, is_inside: select(is_inside, a, node.get("extrapolation_value", 0.0)), x, mask)
    return x


def sources(node: Node, extent: int, length: int, factor: float, start: float, end: float) -> Any:
    """Where each new coordinate lies among the old."""
    at, exact = np.arange(length, dtype=float), extent * factor
    centred = (at + 0.5) / factor - 0.5
    along_ends = at / (length - 1) if length > 1 else None
    match mode := node.get("coordinate_transformation_mode", "half_pixel"):
        case "half_pixel":
            return centred
        case "half_pixel_symmetric":
            return centred + extent / 2 * (1 - length / exact)
        case "pytorch_half_pixel":
            return centred if length > 1 else at
        case "tf_half_pixel_for_nn":
            return centred + 0.5
        case "asymmetric":
            return at / factor
        case "align_corners":
            return at if along_ends is None else at * (extent - 1) / (length - 1)
        case "tf_crop_and_resize":
            return (start + (end - start) * (at + 0.5 if along_ends is None else along_ends)) * (extent - 1)
    raise unsupported(f"the mode `{mode}`")


def taps(node: Node, places: Array, extent: int, factor: float) -> tuple[Array, Array | None]:
    """For each tap of each new coordinate, the old one that it reads and, unless there is just one, its
    weight.
    """
    mode = node.get("mode", "nearest")
    if mode == "nearest":
        rules = {
            "floor": np.floor(places),
            "ceil": np.ceil(places),
            "round_prefer_ceil": np.floor(places + 0.5),
        }
        return rules.get(node.get("nearest_mode"), np.ceil(places - 0.5)).clip(0, extent - 1)[None], None
    squeeze = min(factor, 1) if node.get("antialias") else 1
    radius = math.ceil((1 if mode == "linear" else 2) / squeeze)
    read = np.add.outer(np.arange(1 - radius, radius + 1), np.floor(places))
    far, a = abs(read - places) * squeeze, node.get("cubic_coeff_a", -0.75)
    cubic = np.where(
        far <= 1, ((a + 2) * far - (a + 3)) * far * far + 1, (far < 2) * a * (((far - 5) * far + 8) * far - 4)
    )
    weights = (1 - far).clip(0) if mode == "linear" else cubic
    if node.get("exclude_outside"):
        weights *= (read >= 0) & (read < extent)
    return read.clip(0, extent - 1), weights / weights.sum(axis=0)


def resampled(node: Node, x: Tensor, axis: int, read: Array, weights: Array | None) -> Tensor:
    extent, length = x.shape[axis], read.shape[1]
    repeats = max(length // extent, 1)
    # The usual upsampling needs no table, which lets a schedule compute its input in tiles.
    base = np.arange(length) // repeats if length == extent * repeats else np.zeros(length)
    offsets = (read - base).astype("i4")
    table, shares = (
        node.constant(offsets, "taps"),
        weights is not None and node.constant(weights.astype(x.dtype), "weights"),
    )

    def tap(i: Index, number: int) -> Value:
        low, high = int(offsets[number].min()), int(offsets[number].max())
        offset = low if low == high else clamp(table[[number, i[axis]]] - low, high - low + 1) + low
        place = (i[axis] // repeats if base.any() else 0) + offset
        value = x[replaced(i, [axis], [clamp(place, extent)])]
        return value * shares[[number, i[axis]]] if shares else value

    return node.define(
        replaced(x.shape, [axis], [length]),
        x.dtype,
        lambda i: sum(tap(i, it) for it in range(len(read))),
        x.order,
    )
