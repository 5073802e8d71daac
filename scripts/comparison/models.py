"""Real networks with their published weights, from Hugging Face.

The two from timm (Apache-2.0) are published as weights alone. Their graphs are written here as an exporter
would write them, with each batch normalization folded into its convolution.
"""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from safetensors.numpy import load_file

from .examples import Array

PICTURE = (1, 3, 224, 224)
TOKENS = (1, 128)


class Classifier:
    def __init__(self, repository: str) -> None:
        self.weights = load_file(hf_hub_download(repository, "model.safetensors"))
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        name = f"{kind}_{len(self.nodes)}"
        names = [it if isinstance(it, str) else f"{name}_{at}" for at, it in enumerate(inputs)]
        arrays = [(it, own) for it, own in zip(inputs, names, strict=True) if not isinstance(it, str)]
        self.constants += [numpy_helper.from_array(np.asarray(it, "float32"), own) for it, own in arrays]
        self.nodes.append(helper.make_node(kind, names, [name], name, **attributes))
        return name

    def conv(self, x: str, conv: str, norm: str, stride: int = 1) -> str:
        weight = self.weights[f"{conv}.weight"]
        scale, bias, mean, variance = (
            self.weights[f"{norm}.{part}"] for part in ("weight", "bias", "running_mean", "running_var")
        )
        factor, group = scale / np.sqrt(variance + 1e-5), len(weight) if weight.shape[1] == 1 else 1
        folded = weight * factor[:, None, None, None], bias - mean * factor
        return self.add(
            "Conv", x, *folded, strides=[stride] * 2, pads=[weight.shape[2] // 2] * 4, group=group
        )

    def blocks(self, pattern: str) -> list[str]:
        return sorted({found[0] for name in self.weights if (found := re.match(pattern, name))})

    def save(self, x: str, head: str, path: Path) -> Path:
        x = self.add("Flatten", self.add("GlobalAveragePool", x))
        x = self.add("Gemm", x, self.weights[f"{head}.weight"], self.weights[f"{head}.bias"], transB=1)
        picture, scores = (
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
            for name, shape in (("picture", PICTURE), (x, (1, 1000)))
        )
        graph = helper.make_graph(self.nodes, path.stem, [picture], [scores], self.constants)
        onnx.save(helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
        return path


def resnet18(folder: Path) -> Path:
    net = Classifier("timm/resnet18.a1_in1k")
    x = net.add("Relu", net.conv("picture", "conv1", "bn1", 2))
    x = net.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in net.blocks(r"layer\d\.\d"):
        shrinks = f"{block}.downsample.0.weight" in net.weights
        y = net.add("Relu", net.conv(x, f"{block}.conv1", f"{block}.bn1", 2 if shrinks else 1))
        y = net.conv(y, f"{block}.conv2", f"{block}.bn2")
        x = net.conv(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else x
        x = net.add("Relu", net.add("Add", y, x))
    return net.save(x, "fc", folder / "resnet18.onnx")


def mobilenet_v2(folder: Path) -> Path:
    net = Classifier("timm/mobilenetv2_100.ra_in1k")

    def activated(x: str, conv: str, norm: str, stride: int = 1) -> str:
        return net.add("Clip", net.conv(x, conv, norm, stride), 0, 6)

    x = activated(activated("picture", "conv_stem", "bn1", 2), "blocks.0.0.conv_dw", "blocks.0.0.bn1")
    x = net.conv(x, "blocks.0.0.conv_pw", "blocks.0.0.bn2")
    for block in net.blocks(r"blocks\.[1-6]\.\d"):
        stride = 2 if re.search(r"[1235]\.0", block) else 1
        y = activated(
            activated(x, f"{block}.conv_pw", f"{block}.bn1"), f"{block}.conv_dw", f"{block}.bn2", stride
        )
        y = net.conv(y, f"{block}.conv_pwl", f"{block}.bn3")
        x = y if block.endswith(".0") else net.add("Add", y, x)
    return net.save(activated(x, "conv_head", "bn2"), "classifier", folder / "mobilenet_v2.onnx")


def minilm(_: Path) -> Path:
    """By Sentence-Transformers (Apache-2.0), in Xenova's export."""
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def picture() -> dict[str, Array]:
    return {"picture": np.random.default_rng(0).standard_normal(PICTURE, "float32")}


def sentence() -> dict[str, Array]:
    ids, mask = np.random.default_rng(0).integers(1000, 30000, TOKENS), np.arange(TOKENS[1])[None] < 100
    return {"input_ids": ids, "attention_mask": mask.astype("int64"), "token_type_ids": np.zeros_like(ids)}


MODELS: dict[str, tuple[Callable[[Path], Path], Callable[[], dict[str, Array]]]] = {
    "resnet18": (resnet18, picture),
    "mobilenet_v2": (mobilenet_v2, picture),
    "minilm": (minilm, sentence),
}
