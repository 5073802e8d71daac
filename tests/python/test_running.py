import array
import ctypes
import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import loopwright as lw
import numpy as np
import pytest
from numpy.testing import assert_array_equal

PARALLEL = "soft.parallel(y).vectorize(x, 8, guard)"


def unaligned(values):
    moved = np.frombuffer(bytearray(values.nbytes + 1), values.dtype, offset=1).reshape(values.shape)
    moved[...] = values
    return moved


class Tensor:
    """Has DLPack, and nothing else."""

    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


WRITABLE = {
    "cropped": lambda a: a[3:-2, 5:-7],
    "every other row": lambda a: a[::2],
    "every other column": lambda a: a[:, ::2],
    "transposed": lambda a: a.T,
    "upside down": lambda a: a[::-1],
    "mirrored": lambda a: a[:, ::-1],
    "one column": lambda a: a[:, 4:5],
    "unaligned": unaligned,
    "field": lambda a: np.rec.fromarrays([a, a.astype("u1")])["f0"],
}
READ_ONLY = {
    "broadcast rows": lambda a: np.broadcast_to(a[0], a.shape),
    "broadcast columns": lambda a: np.broadcast_to(a[:, :1], a.shape),
    "windows": lambda a: np.lib.stride_tricks.sliding_window_view(a[0], 20),
    "bytes": lambda a: np.frombuffer(a.tobytes(), a.dtype).reshape(a.shape),
}


def test_views_give_what_their_copies_do(blur, photo, blurred):
    for run in (blur, blur.compile(PARALLEL)):
        for name, view in (WRITABLE | READ_ONLY).items():
            assert_array_equal(run(photo=view(photo)), blurred(view(photo)), name)


def test_an_output_is_written_where_it_lies_and_nowhere_else(blur, photo, blurred):
    kernel = blur.compile(PARALLEL)
    for name, view in WRITABLE.items():
        whole = np.full_like(photo, -1)
        out = view(whole)
        assert kernel(photo=view(photo), soft=out) is out
        assert_array_equal(out, blurred(view(photo)), name)
        assert (whole != -1).sum() == (out.size if np.shares_memory(out, whole) else 0), name
    for view in READ_ONLY.values():
        with pytest.raises(lw.Error, match="read-only"):
            kernel(photo=view(photo), soft=view(photo))
    with pytest.raises(lw.Error, match="share memory"):
        kernel(photo=photo, soft=np.lib.stride_tricks.as_strided(photo.copy(), strides=(8, 4)))


@pytest.mark.parametrize("shift", [0, 1])
def test_an_output_may_overlap_an_input(blur, photo, blurred, shift):
    expected = blurred(photo[:30])
    assert_array_equal(blur(photo=photo[:30], soft=photo[shift : 30 + shift]), expected)


def test_buffers_and_dlpack_go_in_and_out(photo):
    double = lw.parse("input a: f32[x] output b(x) like a = 2 * a(x)")
    for given in (array.array("f", [1, 2]), (ctypes.c_float * 2)(1, 2), Tensor(np.float32([1, 2]))):
        assert double(a=given).tolist() == [2, 4]
    out = array.array("f", [0, 0])
    assert double(a=np.float32([3, 4]), b=out) is out and out.tolist() == [6, 8]
    assert double(a=np.float32([])).shape == (0,)


def test_outputs_params_and_scalars():
    pipeline = lw.parse("""
        input a: i16[x]  input bias: i16[]  param n: i32 = 2  param flip: bool = false  param top: f64 = inf
        output pair(x) like [n] = (a(x) + bias(), (a(x) > 1) != flip)
        output total() like [] = min(f64(sum(k in a.x, a(k))), top)""")
    a, bias = np.int16([1, 2, 3]), np.int16(10)
    results = pipeline(a=a, bias=bias)
    assert {name: it.tolist() for name, it in results.items()} == {
        "pair.0": [11, 12],
        "pair.1": [False, True],
        "total": 6,
    }
    results = pipeline(a=a, bias=bias, n=np.uint8(3), flip=True, top=np.float32(1.5))
    assert (results["pair.1"].tolist(), results["total"]) == ([True, False, False], 1.5)
    assert pipeline(a=a, bias=bias, **{"pair.0": (1,)})["pair.1"].shape == (1,)


@pytest.mark.parametrize("target", ["host", "sse2"])
def test_code_finds_the_routines_that_llvm_calls(target):
    pipeline = lw.parse(
        "input a: f16[x] output b(x) like a = f16(floor(a(x)) + tan(a(x) * 0))", target=target
    )
    assert pipeline(a=np.float16([1.5, -2.25])).tolist() == [1, -3]


def test_mistakes_are_named(blur, photo):
    mistakes = {
        r"f32 \(float32\), but was given float64": {"photo": photo.astype("float64")},
        "was given >f4": {"photo": photo.astype(">f4")},
        r"axes \(y, x\), but was given an array of shape \(53,\)": {"photo": photo[0]},
        "cannot use this list": {"photo": [[1.0]]},
        "masked": {"photo": np.ma.masked_less(photo, 3)},
        "`photo` is missing": {},
        "called `foto`\n.*`photo`": {"foto": photo},
        "takes a number": {"photo": photo, "gain": "2"},
        "has no number": {"photo": photo, "gain": 1e300},
        "is no shape": {"photo": photo, "soft": (3, -1)},
    }
    for message, arguments in mistakes.items():
        with pytest.raises(lw.Error, match=message):
            blur(**arguments)
    with pytest.raises(lw.Error, match="nothing"):
        blur.compile("nothing.compute_root()")
    with pytest.raises(lw.Error, match=r"the input `a`"):
        lw.parse("input a: f32[x, y] output b(x, y) like a = a(x + 1, y)")(a=photo)


@pytest.mark.parametrize("declared", ["c]", "c = 3]", "c] estimate [640, 480, 3]"])
def test_an_interleaved_picture_is_not_taken_for_a_planar_one(declared):
    red = lw.parse(f"input a: u8[x, y, {declared} output red(x, y) like a = a(x, y, 0)")
    picture = np.random.default_rng(0).integers(0, 255, (20, 30, 3), "uint8")
    for attempt in (red, red.bind):
        with pytest.raises(lw.Error, match="transpose the array"):
            attempt(a=picture)
    assert_array_equal(red(a=picture.transpose(2, 0, 1)), picture[..., 0])


def test_many_channels_are_taken_where_the_estimate_has_them():
    first = lw.parse("input a: u8[x, y, c] estimate [7, 7, 64] output b(x, y) like a = a(x, y, 0)")
    assert first(a=np.zeros((64, 7, 3), "uint8")).shape == (7, 3)


def test_a_recycled_output_is_never_one_that_is_in_use(blur, blurred):
    photo = np.ones((400, 400), "float32")
    corner = blur(photo=photo)[1:][:2, :2].T
    address = blur(photo=photo, gain=2).ctypes.data
    assert blur(photo=photo, gain=3).ctypes.data == address
    assert_array_equal(corner, 4)


def test_threads_share_a_pipeline(blur, photo, blurred):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda n: blur(photo=photo[: 20 + n % 3], gain=n), range(40)))
    for n, result in enumerate(results):
        assert_array_equal(result, n * blurred(photo[: 20 + n % 3]))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_of_fork_runs_searches_and_measures(blur, photo, blurred):
    kernel, problem = blur.compile(PARALLEL), blur.bind()

    def work():
        assert_array_equal(kernel(photo=photo), blurred(photo))
        assert problem.measure(problem.search())[0].outcome == "ok"

    work()
    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(120)
    assert child.exitcode == 0
    work()


def test_everything_pickles(photo, blurred, blur):
    own = lw.parse(f"{blur} schedule {{ {PARALLEL} }}", threads=1)
    problem = own.bind(photo=photo)
    state = problem.start().children()[0]
    parts = own, own.compile(""), problem, problem.schedule, state
    pipeline, kernel, other, schedule, replayed = pickle.loads(pickle.dumps(parts))
    assert_array_equal([pipeline(photo=photo), kernel(photo=photo)], [blurred(photo)] * 2)
    assert other.schedule == schedule and "parallel(y)" in schedule and type(schedule) is lw.Schedule
    assert (replayed.move, replayed.predicted_seconds) == (state.move, state.predicted_seconds)


def test_halide_shares_the_process(photo):
    import halide as hl

    x, y, image, gain = (
        hl.Var("x"),
        hl.Var("y"),
        hl.ImageParam(hl.Float(32), 2, "image"),
        hl.Param(hl.Float(32), "k", 3.0),
    )
    scaled = hl.Func("scaled")
    scaled[x, y] = image[x, y] * gain
    image.set(buffer := hl.Buffer(photo))
    theirs = np.array(scaled.realize([53, 37]))
    assert_array_equal(lw.from_halide(scaled)(image=buffer, k=3, scaled=photo.shape), theirs)
    with pytest.raises(lw.Error, match=r"`scaled=\(480, 640\)`"):
        lw.from_halide(hl.Pipeline(scaled))(image=photo, k=3)

    scaled.set_estimates([(0, 53), (0, 37)])
    hl.load_plugin(lw.plugin_path())
    results = hl.Pipeline(scaled).apply_autoscheduler(
        hl.get_host_target(), hl.AutoschedulerParams("Loopwright")
    )
    assert "vectorize" in results.schedule_source
