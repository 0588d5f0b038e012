"""PNG, JPEG, WebP, BMP, GIF and PNM, checked against Pillow and imagecodecs."""

import struct
import subprocess
import sys
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image, ImageCms, ImageOps, ImageSequence, PngImagePlugin

from dictlearn_cli.io.images import read_layout, write_picture
from dictlearn_cli.settings.errors import InputError, SettingsError
from dictlearn_cli.settings.files import ReadSettings

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def shown(path, mode="RGBA"):
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert(mode))


def ramp():
    rows, columns = np.indices((24, 40))
    return np.dstack([rows * 10, columns * 6, rows + columns]).astype(np.uint8)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("samples", [1, 2, 3, 4])
def test_png_keeps_its_depth_and_alpha(rewrite, plane, noise, dtype, samples):
    stored = noise((9, 14, samples), dtype)
    Path("a.png").write_bytes(imagecodecs.png_encode(stored.squeeze()))
    rewrite("a.png", "b.png")
    written = imagecodecs.png_decode(Path("b.png").read_bytes())
    assert_array_equal(written, stored.squeeze(), strict=True)
    pixels, alpha = plane("a.png")
    assert pixels.shape[2] == (1 if samples < 3 else 3)
    assert_array_equal(alpha, None if samples % 2 else stored[..., -1:])


@pytest.mark.parametrize(
    ("mode", "suffix", "options"),
    [
        *(("P", suffix, {}) for suffix in ("png", "gif", "bmp", "tif")),
        *(("P", suffix, {"transparency": 3}) for suffix in ("png", "gif")),
        *(("1", suffix, {}) for suffix in ("png", "bmp", "pbm", "tif", "gif")),
        *(("L", suffix, {}) for suffix in ("bmp", "gif", "pgm")),
        *(("RGB", suffix, {}) for suffix in ("bmp", "ppm", "webp")),
        ("1", "tif", {"compression": "group4"}),
        ("RGB", "tif", {"compression": "jpeg"}),
        ("RGBA", "webp", {"lossless": True, "exact": True}),
        ("CMYK", "tif", {}),
    ],
)
def test_the_picture_that_a_viewer_shows_survives(rewrite, noise, mode, suffix, options):
    picture = Image.fromarray(noise((13, 21, 4)))
    if mode == "CMYK":
        picture = Image.frombytes(mode, picture.size, picture.tobytes())
    picture = picture.convert("RGB").quantize(200) if mode == "P" else picture.convert(mode)
    picture.save(f"a.{suffix}", **options)
    for target in (f"b.{suffix}", "b.png"):
        rewrite(f"a.{suffix}", target)
        assert_array_equal(shown(target), shown(f"a.{suffix}"))


def test_bmp_keeps_alpha(rewrite, noise):
    Image.fromarray(noise((5, 7, 4))).save("a.png")
    rewrite("a.png", "b.bmp")
    rewrite("b.bmp", "c.png")
    assert_array_equal(shown("b.bmp"), shown("a.png"))
    assert_array_equal(shown("c.png"), shown("a.png"))


def test_gif_of_many_colours_is_reduced(folder):
    write_picture("a.gif", ramp())
    assert np.abs(shown("a.gif", "RGB").astype(int) - ramp()).mean() < 5


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_every_frame_of_an_animation_survives(rewrite, noise, suffix):
    frames = [Image.fromarray(frame // 128 * 200) for frame in noise((3, 8, 9, 3))]
    frames[0].save(
        f"a.{suffix}", append_images=frames[1:], save_all=True, duration=[30, 50, 70], lossless=True
    )
    assert rewrite(f"a.{suffix}", f"b.{suffix}").plane_count == 3
    with Image.open(f"b.{suffix}") as film:
        for frame, expected, time in zip(
            ImageSequence.Iterator(film), frames, (30, 50, 70), strict=True
        ):
            assert_array_equal(frame.convert("RGB"), expected)
            assert frame.info["duration"] == time


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
def test_a_picture_is_turned_once(rewrite, orientation, suffix):
    exif = Image.Exif()
    exif[274] = orientation
    picture = Image.fromarray(ramp())
    picture.save(f"a.{suffix}", exif=exif, lossless=True)
    picture.info["exif"] = exif.tobytes()
    expected = np.asarray(ImageOps.exif_transpose(picture)).astype(int)
    for target in (f"b.{suffix}", "b.bmp"):
        rewrite(f"a.{suffix}", target)
        assert np.abs(shown(target, "RGB") - expected).mean() < 2


@pytest.mark.parametrize("source", ["a.jpg", "a.png", "a.tif"])
@pytest.mark.parametrize("target", ["b.jpg", "b.png", "b.tif", "b.webp"])
def test_profile_exif_and_resolution_survive(rewrite, source, target):
    exif = Image.Exif()
    exif.update({271: "Maker", 274: 6, 34665: {34855: 3200}, 34853: {1: "N"}})
    Image.fromarray(ramp()).save(source, exif=exif.tobytes(), icc_profile=PROFILE, dpi=(300, 150))
    rewrite(source, target)
    with Image.open(target) as image:
        kept = image.getexif()
        assert image.size == (24, 40) and kept.get(274, 1) == 1
        assert (kept[271], kept.get_ifd(34665)[34855], kept.get_ifd(34853)[1]) == (
            "Maker",
            3200,
            "N",
        )
        assert image.info["icc_profile"] == PROFILE
        if target != "b.webp":
            assert tuple(map(float, image.info["dpi"])) == pytest.approx((150, 300), abs=0.1)


def test_png_text_and_gamma_survive(rewrite):
    chunks = PngImagePlugin.PngInfo()
    chunks.add_itxt("Author", "Zoë")
    chunks.add(b"gAMA", struct.pack(">I", 70000))
    Image.fromarray(ramp()).save("a.png", pnginfo=chunks)
    rewrite("a.png", "b.png")
    with Image.open("b.png") as image:
        assert (image.text["Author"], image.info["gamma"]) == ("Zoë", 0.7)


def test_cmyk_jpeg_becomes_rgb_at_high_quality(rewrite):
    Image.fromarray(ramp()).convert("CMYK").save("a.jpg", quality=95)
    assert rewrite("a.jpg", "b.jpg").channels == 3
    assert np.abs(shown("b.jpg").astype(int) - shown("a.jpg")).mean() < 1


@pytest.mark.parametrize(
    ("contents", "expected"),
    [
        (b"P1\n# note\n3 1\n101", [0, 255, 0]),
        (b"P2\r\n3 1\r\n15\r\n0 5 # note\r\n15\r\n", [0, 85, 255]),
        (b"P3 1 1 65535 1 300 65535", [1, 300, 65535]),
        (b"P5 2 1 4095\n\x0f\xff\x00\x0a", [4095, 10]),
        (b"P6 1 1 65535\n\x01\x02\x03\x04\x05\x06", [0x102, 0x304, 0x506]),
    ],
)
def test_pnm_of_every_kind(rewrite, plane, contents, expected):
    Path("a.pnm").write_bytes(contents)
    before = rewrite("a.pnm", "b.pnm")
    assert plane("a.pnm").pixels.ravel().tolist() == expected
    assert plane("b.pnm").pixels.ravel().tolist() == expected
    assert read_layout("b.pnm").describe() == before.describe()


def test_contents_decide_the_format_and_the_name_decides_the_output(rewrite):
    Image.fromarray(ramp()).save("misnamed.jpg", "PNG")
    assert rewrite("misnamed.jpg", "B.JPEG").format == "png"
    assert read_layout("B.JPEG").format == "jpeg"
    with pytest.raises(SettingsError, match=r"\.jxl"):
        rewrite("misnamed.jpg", "b.jxl")


def test_white_stays_white_in_an_eight_bit_format(rewrite):
    write_picture("a.png", np.array([[0, 257 * 100, 65535]], np.uint16))
    rewrite("a.png", "b.bmp")
    assert shown("b.bmp", "L").tolist() == [[0, 100, 255]]


@pytest.mark.parametrize(
    ("shape", "dtype", "problem"),
    [((9, 9), "float32", "--dtype"), ((2, 9, 9), "uint8", "stack"), ((9, 9, 5), "uint8", "5 chan")],
)
def test_a_format_that_would_lose_data_is_refused(rewrite, noise, shape, dtype, problem):
    np.save("a.npy", noise(shape, dtype))
    with pytest.raises(InputError, match=problem):
        rewrite("a.npy", "b.png")
    assert not Path("b.png").exists()


def test_a_vast_header_is_refused_and_the_limit_can_be_raised(folder):
    write_picture("a.png", ramp())
    contents = bytearray(Path("a.png").read_bytes())
    contents[16:24] = struct.pack(">II", 100_000, 100_000)
    contents[29:33] = struct.pack(">I", zlib.crc32(contents[12:29]))
    Path("a.png").write_bytes(contents)
    Path("a.pgm").write_bytes(b"P5 100000 100000 255\n")
    for name in ("a.png", "a.pgm"):
        with pytest.raises(InputError, match=r"500,000,000.*--max-pixels"):
            read_layout(name)
        assert read_layout(name, ReadSettings(max_pixels=10**10)).height == 100_000


def test_a_plain_png_needs_neither_pillow_nor_tifffile(folder):
    script = (
        "import sys, numpy; from dictlearn_cli.io import images;"
        "images.write_picture('a.png', numpy.zeros((4, 4), 'uint8'));"
        "images.open_image('a.png').plane(); print({'PIL', 'tifffile', 'h5py'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
