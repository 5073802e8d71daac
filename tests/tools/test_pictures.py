"""Pictures as Pillow, libtiff and tifffile save them, and as they read ours."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from running import assert_same, convert, copier, refusal, run, seen

rng = np.random.default_rng(0)
RGBA = rng.integers(0, 256, (20, 30, 4), "u1")
RGB, GRAY = RGBA[..., :3], RGBA[..., 0]
STACK = rng.integers(0, 256, (7, 20, 30), "u1")
# Smooth enough for JPEG.
RAMPS = np.dstack(np.broadcast_arrays(np.arange(60) * 4, np.arange(40)[:, None] * 6, 90)).astype("u1")


def save(pixels, name="a.png", mode=None, **options):
    Image.fromarray(pixels).convert(mode).save(name, **options)
    return name


def tiff(pixels, **options):
    tifffile.imwrite("a.tif", pixels, **options)
    return "a.tif"


def in_pillow(name, mode=None):
    return np.asarray(Image.open(name).convert(mode))


@pytest.mark.parametrize(
    ("dims", "axes"),
    [
        ("x, y, c", (2, 0, 1)),
        ("c, x, y", (0, 1, 2)),
        ("x, c, y", (0, 2, 1)),
        ("y, x, c", (2, 1, 0)),
        ("k, x, y", (0, 1, 2)),
        ("Channel, i, j", (0, 1, 2)),
        ("i = 3, j, k", (0, 1, 2)),
        ("i, j, k = 3", (2, 0, 1)),
    ],
)
def test_axes_go_by_the_declaration_in_and_out(dims, axes):
    assert_same(seen(f"u8[{dims}]", save(RGB)), RGB.transpose(axes))
    assert_same(in_pillow(convert(f"u8[{dims}]", "seen.npy", "b.png")), RGB)


def test_ambiguous_axes_are_reported():
    assert "ambiguous" in refusal("u8[i = 3, j, k = 3]", save(RGB))
    assert "ambiguous" in refusal("u8[i, j, k] estimate [3, 640, 480]", "a.png")
    assert "ambiguous" in refusal("u8[i, j, k, l]", "a.png")
    assert "so `k` does" in run(copier("u8[i, j, k]"), "a.png", "b.npy").stderr
    assert_same(np.load("b.npy"), RGB.transpose(2, 0, 1))
    transpose = "input a: u8[x, y]\noutput out(y, x) like [a.y.extent, a.x.extent] = a(x, y)"
    assert "out(x, y) = a(y, x)" in run(transpose, "a.png", "b.png").stderr


def test_an_array_in_the_wrong_order_gets_the_way_out():
    np.save("a.npy", RGB)
    assert "`[c, x, y]` for the shape (y, x, c)" in refusal("u8[x, y, c = 3]", "a.npy")
    assert "gives `c` an extent of 20" in run(copier("u8[x, y, c]"), "a.npy", "b.npy").stderr


def test_only_a_pinned_extent_changes_the_channels():
    assert_same(seen("u8[c, x, y] estimate [3, 640, 480]", save(RGBA)), RGBA)
    assert_same(seen("u8[c = 3, x, y]", "a.png"), RGB)
    assert_same(seen("u8[c, x, y] estimate [3, 640, 480]", save(GRAY)), GRAY[..., None])


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.webp", "RGBA", {"lossless": True, "exact": True}),
        ("a.BMP", "RGB", {}),
        ("a.bmp", "P", {}),
        ("a.ppm", "RGB", {}),
        ("a.pbm", "1", {}),
        ("a.png", "1", {}),
        ("a.png", "LA", {}),
        ("a.jpg", "RGB", {"format": "PNG"}),
        ("a.tif", "P", {}),
        ("a.tif", "LA", {}),
        ("a.tif", "CMYK", {}),
        ("a.tif", "1", {"compression": "group4"}),
        ("a.tif", "RGB", {"compression": "tiff_lzw", "tiffinfo": {317: 2}}),
        ("a.tif", "RGBA", {"compression": "packbits"}),
    ],
)
def test_lossless_files_are_read_exactly(name, mode, options):
    # The palettes of BMP and TIFF have no alpha.
    pixels = RGB if mode == "P" else RGBA
    assert_same(seen("u8[c = 4, x, y]", save(pixels, name, mode, **options)), in_pillow(name, "RGBA"))


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.jpg", "RGB", {"progressive": True}),
        ("a.jpg", "CMYK", {}),
        ("a.webp", "RGB", {}),
        ("a.tif", "RGB", {"compression": "jpeg"}),
        ("a.tif", "YCbCr", {"compression": "jpeg"}),
    ],
)
def test_lossy_files_are_read_nearly_as_pillow_does(name, mode, options):
    assert_same(seen("u8[c, x, y]", save(RAMPS, name, mode, **options)), in_pillow(name, "RGB"), 4)


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif", "a.webp", "a.bmp", "a.ppm"])
def test_a_file_that_is_cut_short_is_refused(name):
    whole = Path(save(RGB, name)).read_bytes()
    Path(name).write_bytes(whole[: len(whole) * 7 // 8])
    assert f"cannot read the input `a` from `{name}`" in refusal("u8[x, y, c]", name)


def test_a_picture_past_the_limit_is_refused_by_its_header():
    Path("a.pgm").write_text("P5 60000 60000 255 ")
    tifffile.imwrite("a.tif", shape=(9, 8192, 8192), dtype="u1")
    for name in ["a.pgm", "a.tif"]:
        assert "limit of 512 MiB" in refusal("u8[x, y, z]", name)


def test_a_jpeg_may_have_stray_bytes_around_its_data():
    whole = Path(save(RAMPS, "a.jpg")).read_bytes()
    Path("b.jpg").write_bytes(whole.replace(b"\xff\xdb", b"\0\0\0\0\xff\xdb", 1) + b"a film")
    assert_same(seen("u8[c, x, y]", "b.jpg"), in_pillow("a.jpg"), 4)


@pytest.mark.parametrize("orientation", range(2, 9))
def test_pictures_are_turned_upright(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    want = np.asarray(ImageOps.exif_transpose(Image.open(save(GRAY, exif=exif))))
    file = tiff(GRAY, extratags=[(0x0112, "H", 1, orientation)]) if orientation % 2 else "a.png"
    assert_same(seen("u8[x, y]", file), want)


@pytest.mark.parametrize("name", ["a.png", "a.webp"])
def test_an_animation_is_not_taken_for_its_first_frame(name):
    save(RGB, name, save_all=True, append_images=[Image.fromarray(255 - RGB)])
    assert "animation" in refusal("u8[x, y, c]", name)


@pytest.mark.parametrize("type", ["i8", "i16", "i32", "u32", "i64", "f32", "f64"])
def test_tiff_samples_of_any_type_are_read_exactly(type):
    dtype = np.dtype(f">{type[0]}{int(type[1:]) // 8}")
    bits = RGBA.reshape(20, -1).view(dtype)
    values = rng.normal(0, 1e4, (5, 9)).astype(dtype) if type[0] == "f" else bits
    assert np.array_equal(seen(f"{type}[x, y]", tiff(values, byteorder=">")), values)
    if type[0] != "f":
        assert np.array_equal(tifffile.imread(convert(f"{type}[x, y]", "a.tif", "b.tif")), values)


def test_tiff_samples_are_scaled_only_where_they_have_a_white():
    assert_same(seen("u8[x, y]", tiff((GRAY / 255).astype("f2"))), GRAY)
    assert_same(seen("u8[x, y]", tiff(GRAY, photometric="miniswhite")), 255 - GRAY)
    assert "outside 0 to 1" in refusal("u8[x, y]", tiff(GRAY.astype("f4")))
    assert "`i16[x, y]`" in refusal("f32[x, y]", tiff(GRAY.astype("i2") - 100))


def test_floats_go_to_tiff_as_16_bits():
    np.save("a.npy", np.array([[-1, 0.25, 2]], "f4"))
    assert tifffile.imread(convert("f32[x, y]", "a.npy", "b.tif")).tolist() == [[0, 16384, 65535]]


def test_planar_and_tiled_tiff():
    planes = RGB.transpose(2, 0, 1).astype("u2") * 257
    options = {"planarconfig": "separate", "tile": (16, 16), "compression": "zlib", "bigtiff": True}
    assert_same(seen("u16[x, y, c]", tiff(planes, photometric="rgb", **options)), planes)


def test_premultiplied_alpha_becomes_straight():
    stored = np.array([[[50, 25, 0, 51], [0, 0, 0, 0], [7, 8, 9, 255]]], "u1")
    straight = np.array([[[250, 125, 0, 51], [0, 0, 0, 0], [7, 8, 9, 255]]])
    assert_same(seen("u8[c, x, y]", tiff(stored, photometric="rgb", extrasamples=["assocalpha"])), straight)


def test_bands_are_kept_and_not_taken_for_alpha():
    assert_same(seen("u8[c, x, y]", tiff(RGBA, photometric="rgb", extrasamples=["unspecified"])), RGBA)
    assert_same(seen("u8[c = 3, x, y]", "a.tif"), RGB)
    bands = STACK.transpose(1, 2, 0)
    assert_same(seen("u8[c, x, y]", tiff(bands, photometric="minisblack", planarconfig="contig")), bands)
    assert_same(tifffile.imread(convert("u8[x, y, c]", "a.tif", "b.tif")), bands)
    assert "7 channels" in refusal("u8[x, y]", "a.tif")


def test_a_stack_is_read_and_written_whole():
    assert_same(seen("u8[x, y, z]", tiff(STACK)), STACK)
    assert_same(tifffile.imread(convert("u8[x, y, z]", "a.tif", "b.tif")), STACK)
    assert "`[x, y, z]`" in refusal("u8[x, y]", "a.tif")
    assert "7 pages" in refusal("u8[x, y, c]", "a.tif")
    assert "without a page for each" in refusal("u8[x, y, z]", tiff(STACK, imagej=True, truncate=True))
    film = np.stack([RGB, 255 - RGB])
    assert_same(seen("u8[c, x, y, t]", tiff(film, photometric="rgb")), film)
    assert "`[x, y, c, z]`" in refusal("u8[x, y, z]", "a.tif")


def test_a_thumbnail_is_no_page_and_unlike_pages_are_refused():
    tiff(GRAY)
    assert_same(seen("u8[x, y]", tiff(GRAY[::2, ::2], append=True, subfiletype=1)), GRAY)
    assert "pages differ" in refusal("u8[x, y, z]", tiff(GRAY[1:], append=True))


@pytest.mark.parametrize(
    ("name", "pixels", "want"),
    [
        ("b.webp", RGBA, RGBA),
        ("b.bmp", RGB, RGB),
        ("b.TIFF", RGBA, RGBA),
        ("b.tif", RGBA[..., :2], RGBA[..., [0, 0, 0, 1]]),
        ("b.pgm", GRAY, GRAY),
        ("b.ppm", GRAY, np.dstack([GRAY] * 3)),
        ("b.pnm", RGBA, RGB),
    ],
)
def test_pillow_reads_what_is_written(name, pixels, want):
    assert_same(in_pillow(convert("u8[x, y, c]", save(pixels), name)), want)


@pytest.mark.parametrize(("name", "channels"), [("b.pgm", 1), ("b.pam", 4)])
def test_pnm_keeps_16_bits(name, channels):
    np.save("a.npy", deep := rng.integers(0, 65536, (5, 6, channels), "u2"))
    assert Path(convert("u16[c, x, y]", "a.npy", name)).read_bytes().endswith(deep.astype(">u2").tobytes())
    assert_same(seen("u16[c, x, y]", name), deep)
