"""One function for each operator. Importing these modules enters them in the table."""

from . import arithmetic, indexing, normalization, products, quantization, reductions, resize, shapes, windows

__all__ = [
    "arithmetic",
    "indexing",
    "normalization",
    "products",
    "quantization",
    "reductions",
    "resize",
    "shapes",
    "windows",
]
