"""ONNX's backend interface.

Inputs that set shapes are taken as constants, so each new value of one compiles anew.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend.base import BackendRep

from .._arrays import Array
from .._native import Error
from ._graph import convert, expanded, free_inputs, varying
from ._network import Network
from ._node import UnknownValue


class Prepared(BackendRep):
    def __init__(self, model: onnx.ModelProto) -> None:
        self.model, self.names = model, [it.name for it in free_inputs(model.graph)]
        # The last that was made, what for, and the inputs that it took as constants.
        self.network: Network | None = None
        self.key: object = None
        self.fixed: set[str] = set()

    def run(self, inputs: Sequence[Any] | Mapping[str, Any], **_: Any) -> tuple[Array, ...]:
        given = inputs if isinstance(inputs, Mapping) else dict(zip(self.names, inputs, strict=True))
        if not all(isinstance(it, np.ndarray | np.generic) for it in given.values()):
            raise Error("only tensors are supported as inputs")
        arrays = {name: np.asarray(given[name]) for name in self.names}
        while self.network is None or self.key != self.key_for(arrays):
            self.convert(arrays)
        results = self.network(**{name: arrays[name] for name in self.network.inputs})
        return tuple(results.values()) if isinstance(results, dict) else (results,)

    def key_for(self, arrays: Mapping[str, Array]) -> object:
        return [(array.shape, name in self.fixed and array.tobytes()) for name, array in arrays.items()]

    def convert(self, arrays: Mapping[str, Array]) -> None:
        """Makes the network, or finds more inputs that must be constants."""
        shapes, known = (
            {name: it.shape for name, it in arrays.items()},
            {name: arrays[name] for name in self.fixed},
        )
        try:
            self.network, self.key = (
                Network(convert(self.model, shapes, known), "backend", {}),
                self.key_for(arrays),
            )
        except UnknownValue as unknown:
            nodes = expanded(self.model).graph.node
            sources = {name for name in self.names if unknown.name in varying(nodes, {name})}
            if sources <= self.fixed:
                raise
            self.fixed |= sources


def supports_device(device: str) -> bool:
    return device == "CPU"


def prepare(model: onnx.ModelProto, device: str = "CPU", **_: Any) -> Prepared:
    if not supports_device(device):
        raise Error(f"the device `{device}` is not supported")
    return Prepared(model)


def run_model(
    model: onnx.ModelProto, inputs: Sequence[Any], device: str = "CPU", **_: Any
) -> tuple[Array, ...]:
    return prepare(model, device).run(inputs)
