"""Small generated networks against onnxruntime, and a share of ONNX's own node tests."""

import pickle
import re
import subprocess
import sys
from pathlib import Path

import loopwright as lw
import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from numpy.testing import assert_allclose

ROOT = Path(__file__).resolve().parents[2]


def model(text, opset=17, **shapes):
    """From ONNX's own syntax, with random weights of these shapes."""
    proto = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> net {text}')
    rng = np.random.default_rng(0)
    for name, shape in shapes.items():
        weights = shape if isinstance(shape, np.ndarray) else rng.uniform(0.1, 1, shape).astype("f4")
        centred = weights - 0.5 if weights.ndim > 1 and weights.dtype.kind == "f" else weights
        proto.graph.initializer.append(onnx.numpy_helper.from_array(centred, name))
    return proto


def picture(*shape):
    return np.random.default_rng(1).standard_normal(shape, "f4")


RESIDUAL = model(
    """(float[N, 3, 18, 21] x) => (float[N, 10] y) {
        c = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w1)
        n = BatchNormalization(c, v, v, v, v)
        r = Relu(n)
        p = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(r)
        d = Conv<group = 32, pads = [1, 1, 1, 1]>(p, w2, v)
        h = HardSwish(d)
        s = GlobalAveragePool(h)
        g = Sigmoid(s)
        e = Mul(h, g)
        q = Conv<group = 2, dilations = [2, 1], auto_pad = "VALID">(e, w3)
        a = Add(q, p)
        m = ReduceMean<axes = [2, 3], keepdims = 0>(a)
        y = Gemm<transB = 1>(m, w4)
    }""",
    w1=(32, 3, 3, 3), v=(32,), w2=(32, 1, 3, 3), w3=(32, 16, 1, 1), w4=(10, 32),
)  # fmt: skip
U_NET = model(
    """(float[1, 2, 12, 16] x) => (float[1, 3, 24, 32] y) {
        a = Conv<auto_pad = "SAME_UPPER">(x, w1)
        p = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(a)
        n = InstanceNormalization(p, v, v)
        u = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1]>(n, w2, v)
        r = Resize<mode = "linear">(n, , twice)
        j = Concat<axis = 1>(u, a, r)
        c = Conv(j, w3)
        y = Resize(c, , twice)
    }""",
    w1=(8, 2, 3, 3), v=(8,), w2=(8, 8, 4, 4), w3=(3, 24, 1, 1), twice=np.float32([1, 1, 2, 2]),
)  # fmt: skip
ENCODER = model(
    """(int64[B, T] ids, bool[B, T] mask) => (float[B, T, 32] y, int64[B, 1, 32] best) {
        e = Gather(table, ids)
        x = LayerNormalization(e, v, v)
        size = Shape(ids)
        split = Concat<axis = 0>(size, heads)
        m = MatMul(x, w)
        h = Reshape(m, split)
        q = Transpose<perm = [0, 2, 1, 3]>(h)
        k = Transpose<perm = [0, 2, 3, 1]>(h)
        s = MatMul(q, k)
        wide = Unsqueeze(mask, axes)
        masked = Where(wide, s, never)
        p = Softmax(masked)
        c = MatMul(p, q)
        t = Transpose<perm = [0, 2, 1, 3]>(c)
        whole = Shape(x)
        j = Reshape(t, whole)
        y = Erf(j)
        best = ArgMax<axis = 1>(x)
    }""",
    table=(50, 32), v=(32,), w=(32, 32), heads=np.int64([4, 8]), axes=np.int64([1, 2]),
    never=np.array(-np.inf, "f4"),
)  # fmt: skip
QUANTIZED = model(
    """(float[1, 4, 9, 9] x) => (int32[1, 8, 7, 16] y) {
        q, scale, zero = DynamicQuantizeLinear(x)
        c = QLinearConv(q, scale, zero, w, scales, zeros, coarse, zero)
        y = MatMulInteger(c, b, zero)
    }""",
    w=np.arange(288).astype("u1").reshape(8, 4, 3, 3), scales=(8,), zeros=np.full(8, 128, "u1"),
    coarse=np.array(16, "f4"), b=np.arange(112).astype("u1").reshape(7, 16),
)  # fmt: skip
WIDE = model(
    """(float[N, 32, H, W] x) => (float[N, 33, A, B] y) {
        c = Conv<pads = [1, 0, 2, 1]>(x, w1, v)
        y = Conv(c, w2)
    }""",
    w1=(40, 32, 3, 3), v=(40,), w2=(33, 40, 3, 3),
)  # fmt: skip
CASES = {
    "wide": (WIDE, {"x": picture(2, 32, 10, 11) / 8}),
    "residual": (RESIDUAL, {"x": picture(2, 3, 18, 21)}),
    "u-net": (U_NET, {"x": picture(1, 2, 12, 16)}),
    "encoder": (ENCODER, {"ids": np.arange(-5, 17).reshape(2, 11), "mask": picture(2, 11) < 1}),
    "quantized": (QUANTIZED, {"x": picture(1, 4, 9, 9)}),
}


@pytest.mark.parametrize("name", CASES)
def test_a_network_agrees_with_onnxruntime(name):
    proto, inputs = CASES[name]
    network = lw.onnx.load(proto, {name: array.shape for name, array in inputs.items()})
    expected = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, inputs)
    for run in (network, network, pickle.loads(pickle.dumps(network))):
        results = run(**inputs)
        for got, wanted in zip(results.values() if len(expected) > 1 else [results], expected, strict=True):
            assert_allclose(got, wanted, 1e-4, 1e-4, strict=True)


@pytest.mark.parametrize("strict_float", [False, True])
def test_a_wild_sample_spoils_only_the_points_whose_windows_have_it(strict_float):
    x = picture(1, 32, 16, 16)
    x[0, 3, 5, 6], x[0, 0, 12, 13] = np.nan, np.inf
    network = lw.onnx.load(WIDE, {"x": x.shape}, strict_float=strict_float)
    assert ("tiles" in str(network)) != strict_float
    (expected,) = onnxruntime.InferenceSession(WIDE.SerializeToString()).run(None, {"x": x})
    assert_allclose(*(np.where(np.isfinite(it), it, np.nan) for it in (network(x=x), expected)), 1e-3, 1e-3)


def test_a_saved_network_runs_on_the_command_line():
    onnx.save(U_NET, "u.onnx")
    network, x = lw.onnx.load("u.onnx"), CASES["u-net"][1]["x"]
    network.save("saved"), np.save("x.npy", x)
    words = "run saved/model.lw --constants saved/constants --input x=x.npy --output y.npy"
    subprocess.run([sys.executable, "-m", "loopwright", *words.split()], check=True)
    assert_allclose(np.load("y.npy"), network(x=x), 1e-5, 1e-5)


def test_names_stay_text():
    names = ["i0", "a` = 0\noutput `b", "sum", "\\u{41}é"]
    kinds = [onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [2]) for name in names]
    node = onnx.helper.make_node("Sum", names[:3], names[3:], "`\n../for")
    network = lw.onnx.load(
        onnx.helper.make_model(onnx.helper.make_graph([node], "net", kinds[:3], kinds[3:]))
    )
    assert network.inputs + network.outputs == names
    assert network(**dict.fromkeys(names[:3], np.float32([1, 2]))).tolist() == [3, 6]


def test_refusals_name_their_causes():
    odd = model("(float[2, 2] x) => (float y) { d = Det(x) n = NonZero(d) y = my.Own(n) }")
    with pytest.raises(lw.Error, match=r"not supported: Det, NonZero, my\.Own$"):
        lw.onnx.load(odd)
    with pytest.raises(lw.Error, match=r"`shapes={'x': \(1, 3, 18, 21\)}`"):
        lw.onnx.load(RESIDUAL)
    with pytest.raises(lw.Error, match=r"and not \(1, 3, 9, 9\)"):
        lw.onnx.load(RESIDUAL, {"x": (1, 3, 9, 9)})
    with pytest.raises(lw.Error, match="`s` must be known before the run"):
        lw.onnx.load(model("(float[4] x, int64[2] s) => (float[A, B] y) { y = Reshape(x, s) }"))
    for path in ("blur.lw", "missing.onnx"):
        with pytest.raises(lw.Error, match=path):
            lw.onnx.load(path)


def test_the_backend_follows_an_input_that_sets_a_shape():
    prepared = lw.onnx.prepare(model("(float[4] x, int64[2] s) => (float[A, B] y) { y = Reshape(x, s) }"))
    assert [prepared.run([picture(4), np.int64(it)])[0].shape for it in ([2, 2], [4, 1])] == [(2, 2), (4, 1)]


def test_a_share_of_the_node_tests_has_none_wrong():
    printed = subprocess.check_output(
        [sys.executable, ROOT / "scripts/onnx_conformance.py", "--every=5"], text=True
    )
    assert int(re.search(r"(\d+) passed", printed)[1]) > 250
