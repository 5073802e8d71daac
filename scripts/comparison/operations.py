"""Everyday operations: each pipeline's inputs, and the library calls that do the same."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import cv2
import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from .examples import Array
from .suite import ROOT

Call = Callable[[], Any]
REPLICATE = cv2.BORDER_REPLICATE


@dataclass
class Operation:
    name: str
    inputs: dict[str, Array]
    # Each writes to arrays that exist already, as Loopwright does, and returns its result.
    peers: dict[str, Call]
    # Of an integer result, in levels. That of a float one is a share of its largest value.
    tolerance: float = 0
    # The file's stem, where several operations share one.
    pipeline: str = ""
    is_chain: bool = False
    # The part of a result that is compared.
    compared: Callable[[Array], Array] = field(default=lambda result: result)


def photograph(name: str, width: int, height: int) -> Array:
    """With some grain, since a smooth picture flatters code that branches."""
    picture = cv2.imdecode(np.fromfile(ROOT / f"datasets/images/{name}.png", np.uint8), cv2.IMREAD_COLOR_RGB)
    assert picture is not None
    grain = np.random.default_rng(0).integers(0, 6, (height, width, 3), np.uint8)
    return cv2.add(cv2.resize(picture, (width, height), interpolation=cv2.INTER_CUBIC), grain)


def graph(
    nodes: list[onnx.NodeProto], inputs: dict[str, Array], weights: dict[str, Array], threads: int
) -> Call:
    """A session of onnxruntime whose result is called `out`. It packs the `weights` once, beforehand."""

    def typed(name: str, array: Array) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)

    body = helper.make_graph(
        nodes,
        "operation",
        [typed(name, array) for name, array in inputs.items()],
        [helper.make_empty_tensor_value_info("out")],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    model = helper.make_model(body, opset_imports=[helper.make_opsetid("", 20)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    [out] = session.run(None, inputs)
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    binding.bind_output("out", "cpu", 0, out.dtype, out.shape, out.ctypes.data)

    def run() -> Any:
        session.run_with_iobinding(binding)
        return out

    return run


def node(operator: str, inputs: str, output: str = "out", **attributes: Any) -> onnx.NodeProto:
    return helper.make_node(operator, inputs.split(), [output], **attributes)


def pictures(width: int, height: int, threads: int) -> Iterator[Operation]:
    photo, other = photograph("coffee", width, height), photograph("astronaut", width, height)
    given, out, wide = {"photo": photo}, np.empty_like(photo), np.empty(photo.shape, np.int16)
    inverses: dict[str, Call] = {"OpenCV": lambda: cv2.bitwise_not(photo, out)}
    yield Operation("invert", given, inverses | {"numpy": lambda: np.invert(photo, out=out)})
    blend = {"OpenCV": lambda: cv2.addWeighted(photo, 0.3, other, 0.7, 0, out)}
    yield Operation("blend", {"front": photo, "back": other}, blend, 1)
    blur = {"OpenCV": lambda: cv2.GaussianBlur(photo, (5, 5), 0, out, borderType=REPLICATE)}
    yield Operation("gaussian", given, blur)
    yield Operation("median", given, {"OpenCV": lambda: cv2.medianBlur(photo, 5, out)})
    sobel = {"OpenCV": lambda: cv2.Sobel(photo, cv2.CV_16S, 1, 0, wide, borderType=REPLICATE)}
    yield Operation("sobel", given, sobel)

    size = (width * 2 // 3, height * 2 // 3)
    small = np.empty((size[1], size[0], 3), np.uint8)

    def resize(method: int) -> dict[str, Call]:
        return {"OpenCV": lambda: cv2.resize(photo, size, small, interpolation=method)}

    yield Operation("bilinear", given, resize(cv2.INTER_LINEAR), 1)
    yield Operation("lanczos", given, resize(cv2.INTER_LANCZOS4), 1)
    matrix = np.array([[0.96, -0.17, 120], [0.17, 0.96, -140]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    warp = {"OpenCV": lambda: cv2.warpAffine(photo, matrix, (width, height), out, flags, REPLICATE)}
    yield Operation("warp", given, warp, 4)

    luma, chroma = photo[..., 1].copy(), other[::2, ::2, :2].copy()
    convert = {"OpenCV": lambda: cv2.cvtColorTwoPlane(luma, chroma, cv2.COLOR_YUV2RGB_NV12, out)}
    yield Operation("yuv_to_rgb", {"luma": luma, "chroma": chroma}, convert, 1)
    # A hue of 179 is next to one of 0.
    hsv = {"OpenCV": lambda: cv2.cvtColor(photo, cv2.COLOR_RGB2HSV, out)}
    yield Operation("rgb_to_hsv", given, hsv, 1, compared=lambda it: abs(it - np.array([90, 0, 0])))

    def histogram() -> list[Array]:
        return [cv2.calcHist([photo], [channel], None, [256], [0, 256]) for channel in range(3)]

    yield Operation("histogram", given, {"OpenCV": histogram})
    turned = np.empty((width, height, 3), np.uint8)
    yield Operation("transpose", given, {"OpenCV": lambda: cv2.transpose(photo, turned)})

    mean, deviation = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)[..., None, None]
    scale, shift = 1 / (255 * deviation), mean / deviation
    planes = np.empty((3, height, width), np.float32)
    nodes = [node("Transpose", "photo", "planar", perm=[2, 0, 1]), node("Cast", "planar", "wide", to=1)]
    nodes += [node("Mul", "wide scale", "scaled"), node("Sub", "scaled shift")]
    normalize: dict[str, Call] = {
        "numpy": lambda: np.subtract(np.multiply(photo.transpose(2, 0, 1), scale, planes), shift, planes),
        "onnxruntime": graph(nodes, given, {"scale": scale, "shift": shift}, threads),
    }
    yield Operation("normalize", given, normalize, 1e-5)


def tensors(shrink: int, threads: int) -> Iterator[Operation]:
    rng = np.random.default_rng(0)

    def normal(*shape: int) -> Array:
        return rng.standard_normal(shape, np.float32)

    def product(label: str, rows: int, depth: int, columns: int) -> Iterator[Operation]:
        a, b, out = normal(rows, depth), normal(depth, columns), normal(rows, columns)
        peers: dict[str, Call] = {
            "numpy": lambda: np.matmul(a, b, out=out),
            "onnxruntime": graph([node("MatMul", "a b")], {"a": a}, {"b": b}, threads),
        }
        yield Operation(f"product_{label}", {"a": a, "b": b}, peers, 1e-5, "product")
        # Without VNNI, onnxruntime's sums of two products saturate unless the weights have seven bits.
        x, w = rng.integers(0, 256, a.shape, np.uint8), rng.integers(-64, 64, b.shape, np.int8)
        peers = {"onnxruntime": graph([node("MatMulInteger", "a b")], {"a": x}, {"b": w}, threads)}
        yield Operation(f"product_int8_{label}", {"a": x, "b": w}, peers, 0, "product_int8")

    yield from product("square", 1024 // shrink, 1024 // shrink, 1024 // shrink)
    yield from product("tall", 16384 // shrink, 128, 128)
    yield from product("thin", 8, 1024, 2048 // shrink)

    layers: list[tuple[str, Array, Array, dict[str, Any]]] = [
        ("conv_1x1", normal(256 // shrink, 56, 56), normal(128, 256 // shrink, 1, 1), {}),
        ("conv_3x3", normal(64 // shrink, 56, 56), normal(64, 64 // shrink, 3, 3), {"pads": [1] * 4}),
        (
            "conv_7x7",
            normal(3, 224 // shrink, 224),
            normal(64, 3, 7, 7),
            {"pads": [3] * 4, "strides": [2, 2]},
        ),
        ("depthwise", normal(96, 112 // shrink, 112), normal(96, 1, 3, 3), {"pads": [1] * 4, "group": 96}),
    ]
    for name, image, weights, attributes in layers:
        conv = graph([node("Conv", "x w", **attributes)], {"x": image[None]}, {"w": weights}, threads)
        yield Operation(name, {"image": image, "filter": weights.squeeze()}, {"onnxruntime": conv}, 1e-5)

    given, affine = {"tokens": normal(2048 // shrink, 768)}, {"scale": normal(768), "shift": normal(768)}
    norm = graph([node("LayerNormalization", "tokens scale shift")], given, affine, threads)
    yield Operation("layer_norm", given | affine, {"onnxruntime": norm}, 1e-5)
    yield Operation("gelu", given, {"onnxruntime": graph([node("Gelu", "tokens")], given, {}, threads)}, 1e-5)

    heads = {name: normal(12, 256 // shrink, 64) for name in ("queries", "keys", "values")}
    nodes = [node("Transpose", "keys", "turned", perm=[0, 2, 1]), node("MatMul", "queries turned", "raw")]
    nodes += [node("Mul", "raw scale", "score"), node("Softmax", "score", "weight")]
    attention = graph(
        [*nodes, node("MatMul", "weight values")], heads, {"scale": np.array([1 / 8], np.float32)}, threads
    )
    yield Operation("attention", heads, {"onnxruntime": attention}, 1e-5)

    signal, spectrum = normal(512 // shrink, 1024, 2), normal(512 // shrink, 1024, 2)
    samples: Array = signal.view(np.complex64)
    bins: Array = spectrum.view(np.complex64)
    transforms: dict[str, Call] = {
        "numpy": lambda: np.fft.fft(samples, axis=1, out=bins).view(np.float32),
        "OpenCV": lambda: cv2.dft(signal, spectrum, cv2.DFT_ROWS),
    }
    yield Operation("fft", {"signal": signal}, transforms, 1e-5)


def chains(width: int, height: int) -> Iterator[Operation]:
    photo = photograph("coffee", width, height)
    later, out = np.roll(photo, 5, axis=1), np.empty_like(photo)
    first, second, third = np.empty((3, height, width), np.uint8)
    derivative = np.empty((height, width), np.int16)

    def edges() -> Any:
        soft = cv2.GaussianBlur(cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY, first), (3, 3), 0, second)
        across = cv2.convertScaleAbs(cv2.Sobel(soft, cv2.CV_16S, 1, 0, derivative), first)
        down = cv2.convertScaleAbs(cv2.Sobel(soft, cv2.CV_16S, 0, 1, derivative), third)
        return cv2.addWeighted(across, 1, down, 1, -40, second)

    # OpenCV extends each step's picture, and saturates each derivative. A gray level may round the other way.
    def inside(result: Array) -> Array:
        return np.minimum(result[2:-2, 2:-2], 215)

    yield Operation("edges", {"photo": photo}, {"OpenCV": edges}, 8, is_chain=True, compared=inside)

    def motion() -> Any:
        cv2.split(cv2.absdiff(photo, later, out), [first, second, third])
        change = cv2.max(cv2.max(first, second, first), third, first)
        nearby = cv2.dilate(change, np.ones((3, 3), np.uint8), second)
        out.fill(0)
        return cv2.copyTo(later, cv2.threshold(nearby, 24, 255, cv2.THRESH_BINARY, first)[1], out)

    yield Operation("motion", {"before": photo, "after": later}, {"OpenCV": motion}, is_chain=True)

    half, mirrored = np.empty((2, height // 2, width // 2, 3), np.uint8)
    channels = np.empty((3, height // 2, width // 2), np.uint8)
    planes = np.empty(channels.shape, np.float32)

    def preprocess() -> Any:
        cv2.flip(cv2.resize(photo, half.shape[1::-1], half, interpolation=cv2.INTER_AREA), 1, mirrored)
        cv2.split(mirrored, list(channels[::-1]))
        return np.subtract(np.multiply(channels, np.float32(1 / 127.5), planes), 1, planes)

    yield Operation("preprocess", {"photo": photo}, {"OpenCV": preprocess}, 1e-5, is_chain=True)


def operations(threads: int, shrink: int = 1) -> Iterator[Operation]:
    """With `shrink`, the same on less data."""
    cv2.setNumThreads(threads)
    yield from pictures(1920 // shrink, 1080 // shrink // 6 * 6, threads)
    yield from tensors(shrink, threads)
    yield from chains(1920 // shrink, 1080 // shrink // 6 * 6)
