"""A model as a pipeline with its weights."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Unpack

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from .. import _native
from .._files import StrPath
from .._native import Error
from .._pipeline import Options, Pipeline
from ._graph import convert
from ._writer import Writer


class Network(Pipeline):
    """Its inputs and outputs have the model's names, and its weights are attached.

    It prints as readable `.lw` text.
    """

    def __init__(self, writer: Writer, name: str, options: Options) -> None:
        self._text = str(writer)
        super().__init__(_native.Pipeline(self._text), name, options, writer.constants)

    def __str__(self) -> str:
        return self._text

    def save(self, folder: StrPath) -> None:
        """Writes `model.lw`, and `constants/NAME.npy` for each constant input.

        The command line takes those with `--constants`.
        """
        constants = Path(folder, "constants")
        constants.mkdir(parents=True, exist_ok=True)
        for name, value in self._signature.attached.items():
            np.save(constants / f"{name}.npy", value)
        Path(folder, "model.lw").write_text(self._text, "utf-8")


def load(
    model: StrPath | onnx.ModelProto,
    shapes: Mapping[str, Sequence[int]] | None = None,
    **options: Unpack[Options],
) -> Network:
    """Reads an `.onnx` file, or takes a model.

    `shapes` has those of the inputs whose extents the model leaves open.
    """
    proto, name = (
        (model, model.graph.name) if isinstance(model, onnx.ModelProto) else (read(model), Path(model).stem)
    )
    return Network(convert(proto, shapes or {}, {}, options.get("strict_float", False)), name, options)


def read(path: StrPath) -> onnx.ModelProto:
    try:
        proto = onnx.load(os.fspath(path))
    except (DecodeError, OSError, ValueError, onnx.checker.ValidationError) as error:
        raise Error(f"cannot read the model `{path}`: {error}") from error
    if not proto.graph.output:
        raise Error(f"`{path}` is no ONNX model, or it has no outputs")
    return proto
