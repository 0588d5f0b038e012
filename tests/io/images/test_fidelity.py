"""What is not changed is not degraded."""

import json

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from scipy.ndimage import gaussian_filter

from dictlearn_cli.io.images import Layout, Raster, open_image, write_image
from dictlearn_cli.io.provenance import stored_record
from dictlearn_cli.io.stored_provenance import MARK
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import WriteSettings


def scene(shape=(75, 101, 3)):
    field = gaussian_filter(np.random.default_rng(0).normal(size=shape), (1.5, 1.5, 0))
    return np.clip(128 + 50 * field / field.std(), 0, 255).astype("u1")


def shown(path):
    with Image.open(path) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"), int)


def edit(source, target, change=lambda pixels: pixels, settings=None, provenance="{}"):
    with open_image(source) as image:
        parts = (Raster(change(pixels.astype("f4")), alpha) for pixels, alpha in image.rasters())
        write_image(target, image.layout, parts, settings, provenance=provenance, source=image)


def paint(pixels):
    pixels[4:9, 4:9] = [99, 140, 31][: pixels.shape[2]]
    return pixels


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.jpg", "RGB", {"quality": 70}),
        ("a.jpg", "CMYK", {"progressive": True}),
        ("a.webp", "RGB", {"quality": 60}),
        ("a.tif", "RGB", {"compression": "jpeg"}),
        ("a.tif", "1", {"compression": "group4"}),
        ("a.tif", "P", {"big_tiff": True}),
        ("a.png", "P", {"bits": 4}),
        ("a.png", "1", {}),
        ("a.gif", "P", {}),
        ("a.bmp", "P", {}),
        ("a.pbm", "1", {}),
    ],
)
def test_an_unchanged_picture_is_not_encoded_again(folder, name, mode, options):
    Image.fromarray(scene()).convert(mode).save(name, **options)
    edit(name, f"once-{name}", provenance=json.dumps({"run": "1" * 600}))
    edit(f"once-{name}", f"twice-{name}", provenance='{"run": 2}')
    with Image.open(name) as before, Image.open(f"twice-{name}") as after:
        assert (after.mode, after.tobytes()) == (before.mode, before.tobytes())
    assert stored_record(f"twice-{name}") == {"run": 2}
    if not name.endswith(".tif"):
        assert (folder / f"twice-{name}").read_bytes().count(MARK) == 1
        assert (folder / f"twice-{name}").stat().st_size < (folder / name).stat().st_size + 200


def test_a_change_in_the_last_page_is_written(folder):
    pages = np.zeros((5, 16, 16), bool)
    tifffile.imwrite("a.tif", pages, photometric="minisblack")
    levels = iter([0, 0, 0, 0, 7])
    edit("a.tif", "b.tif", lambda pixels: pixels + next(levels))
    assert tifffile.imread("b.tif").max(axis=(1, 2)).tolist() == [0, 0, 0, 0, 7]


@pytest.mark.parametrize("target", ["b.tif", "b.bmp", "b.pnm", "b.png"])
@pytest.mark.parametrize("source", ["a.png", "a.tif"])
def test_one_bit_stays_one_bit_in_another_format(folder, source, target):
    Image.fromarray(scene()).convert("1").save(source)
    edit(source, target)
    with Image.open(target) as image:
        assert image.mode == "1"
    assert np.array_equal(shown(target), shown(source))


def test_booleans_stay_booleans(folder):
    zarr = pytest.importorskip("zarr")
    np.save("a.npy", flags := scene()[..., 0] > 128)
    edit("a.npy", "b.npy"), edit("b.npy", "b.h5:/x"), edit("b.h5:/x", "b.zarr")
    edit("b.zarr", "c.zarr")
    with h5py.File("b.h5") as file:
        for stored in (np.load("b.npy"), file["x"][()], zarr.open("c.zarr")["0"][:]):
            assert stored.dtype == bool
            assert np.array_equal(stored, flags)


def test_a_bigtiff_keeps_its_exif(folder, monkeypatch):
    monkeypatch.setattr("dictlearn_cli.io.images.tiff.writing.CLASSIC_BYTES", 0)
    exif = Image.Exif()
    exif.get_ifd(0x8769).update({0x8827: 800, 0xA434: "A lens with a long name"})
    Image.fromarray(scene()).save("a.jpg", exif=exif)
    edit("a.jpg", "b.tif"), edit("b.tif", "c.tif")
    with tifffile.TiffFile("c.tif") as file:
        assert file.is_bigtiff
        stored = file.pages.first.tags["ExifTag"].value
    assert stored == {"ISOSpeedRatings": 800, "LensModel": "A lens with a long name"}


@pytest.mark.parametrize("target", ["b.jpg", "b.png"])
def test_inpaint_leaves_no_uncompressed_preview(dictlearn, folder, target):
    exif, preview = Image.Exif(), scene().tobytes()
    exif.get_ifd(0x8769).update({0x8827: 800, 0x927C: preview})
    Image.fromarray(scene()[:32, :32]).save("a.jpg", exif=exif)
    Image.fromarray(np.pad(np.full((3, 3), 255, "u1"), (5, 24))).save("m.png")
    np.save("atoms.npy", np.eye(16))
    dictlearn("inpaint", "a.jpg", "--mask", "m.png", "-d", "atoms.npy", "-o", target)
    assert preview[:64] in (folder / "a.jpg").read_bytes()
    assert preview[:64] not in (folder / target).read_bytes()
    with Image.open(target) as image:
        assert image.getexif().get_ifd(0x8769)[0x8827] == 800


def test_a_type_or_quality_that_is_asked_for_is_given(folder):
    Image.fromarray(scene()).convert("1").save("a.png")
    edit("a.png", "b.png", settings=WriteSettings("uint8"))
    Image.fromarray(scene()).save("a.jpg", quality=98)
    edit("a.jpg", "b.jpg", settings=WriteSettings(jpeg_quality=30))
    with Image.open("b.png") as grey, Image.open("b.jpg") as coarse:
        assert grey.mode == "L"
        assert min(coarse.quantization[0]) > 10


@pytest.mark.parametrize("quality", [50, 97, 100])
def test_a_jpeg_is_never_quantised_more_coarsely(folder, quality):
    Image.fromarray(scene()).save("a.jpg", quality=quality)
    edit("a.jpg", "b.jpg", lambda pixels: pixels + 3)
    with Image.open("a.jpg") as before, Image.open("b.jpg") as after:
        for table in (0, 1):
            assert np.all(np.array(after.quantization[table]) <= before.quantization[table])


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("mode", "subsampling"), [("L", 0), ("RGB", 0), ("RGB", 1), ("RGB", 2)])
def test_a_local_edit_leaves_the_rest_of_a_jpeg(folder, mode, subsampling, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    picture = Image.fromarray(scene()).convert(mode)
    picture.save("a.jpg", quality=75, subsampling=subsampling, exif=exif)
    edit("a.jpg", "b.jpg", paint)
    before, after = shown("a.jpg"), shown("b.jpg")
    # Blocks that the edge cuts lose what was stored beyond it, so they change a little more.
    assert np.abs(after - before)[32:-16, 16:-16].mean() < 0.25
    assert np.abs(after - before)[32:].mean() < 0.6
    assert np.abs(after[6, 6] - (99 if mode == "L" else [99, 140, 31])).max() < 20


def test_a_local_edit_leaves_the_rest_of_a_gif(folder):
    Image.fromarray(scene()).quantize(256).save("a.gif")
    edit("a.gif", "b.gif", paint)
    before, after = shown("a.gif"), shown("b.gif")
    assert np.array_equal(after[9:], before[9:])
    assert np.abs(after[6, 6] - [99, 140, 31]).max() < 30


def beads():
    field = np.full((64, 64, 1), 100.0) + scene((64, 64, 1)) / 10
    field[20:22, 20:22] = 420
    return field


def write_as(dtype, pixels, name="b.tif", stored="float32"):
    write_image(
        name, Layout(pixels.shape[:2], "YX", stored, "tiff"), [Raster(pixels)], WriteSettings(dtype)
    )


@pytest.mark.parametrize(
    ("pixels", "dtype"),
    [
        (scene((64, 64, 1)) * 16.0, "uint8"),
        (scene((64, 64, 1)) * 1.8, "uint8"),
        (scene((64, 64, 1)) / 255, "uint8"),
        (scene((64, 64, 1)) - 128.0, "uint16"),
        (beads(), "uint8"),
    ],
)
def test_a_type_that_would_lose_content_is_refused(folder, pixels, dtype):
    with pytest.raises(InputError, match="would become"):
        write_as(dtype, pixels)
    assert not list(folder.iterdir())


def test_a_format_that_would_lose_content_is_refused(folder):
    with pytest.raises(InputError, match="would become"):
        write_as(None, scene((64, 64, 1)) * 2.0, "b.jpg", "uint16")
    with pytest.raises(InputError, match="would become 0 to 16"):  # a 12-bit camera
        write_as(None, np.linspace(0, 4095, 4096).reshape(64, 64, 1), "b.jpg", "uint16")
    with pytest.raises(InputError, match="shades of grey"):
        write_as(None, scene((64, 64, 1)), "b.pbm", "uint8")


def test_a_wider_type_is_never_refused(folder):
    counts = scene((64, 64, 1)) / 100
    write_as("uint16", counts, stored="uint8")
    assert np.array_equal(tifffile.imread("b.tif"), counts[..., 0].round())


@pytest.mark.parametrize("sigma", [0, 25, 75])
def test_noise_may_be_clipped(folder, sigma):
    pixels = scene((128, 128, 1)) + np.random.default_rng(1).normal(0, sigma, (128, 128, 1))
    write_as("uint8", pixels)
    assert np.array_equal(tifffile.imread("b.tif"), pixels[..., 0].round().clip(0, 255))


def test_ringing_is_no_content(folder):
    tifffile.imwrite("a.tif", scene((64, 64, 1))[..., 0].astype("f4"))
    edit("a.tif", "b.png", lambda pixels: 128 + 2 * (pixels - 128), WriteSettings("uint8"))
    assert np.mean(shown("b.png") == 255) > 0.05
    tifffile.imwrite("a.tif", 2 * scene((64, 64, 1))[..., 0].astype("f4"))
    with pytest.raises(InputError, match="would become"):
        edit("a.tif", "c.png", settings=WriteSettings("uint8"))


def test_the_white_of_twelve_bits_stays_white(folder):
    (folder / "a.pgm").write_bytes(b"P2 3 1 4095 0 2048 4095")
    edit("a.pgm", "b.bmp")
    assert shown("b.bmp")[0, :, 0].tolist() == [0, 128, 255]


def test_whole_numbers_in_floats_lose_nothing(folder):
    write_as("uint8", labels := (scene((16, 16, 1)) // 100).astype("f4"))
    assert np.array_equal(tifffile.imread("b.tif"), labels[..., 0])
