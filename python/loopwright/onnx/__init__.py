"""ONNX models as pipelines. This module is also an ONNX backend, for `onnx.backend.test`."""

from ._backend import prepare, run_model, supports_device
from ._network import Network, load

__all__ = ["Network", "load", "prepare", "run_model", "supports_device"]
