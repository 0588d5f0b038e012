"""AVIF and HEIC, as Pillow, imagecodecs and pillow-heif write and read them."""

from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageCms

from dictlearn_cli.io.images import open_image, read_layout, write_image, write_picture

ICC = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = b'<x:xmpmeta xmlns:x="adobe:ns:meta/">kept</x:xmpmeta>'
ORIENTATION, MODEL = 274, 272


def opened(name):
    return pillow_heif.open_heif(name).to_pillow() if name.endswith("heic") else Image.open(name)


def save(name, pixels, **options):
    image = Image.fromarray(pixels)
    (pillow_heif.from_pillow(image) if name.endswith("heic") else image).save(name, **options)


@pytest.mark.parametrize("name", ["a.avif", "a.heic"])
@pytest.mark.parametrize("channels", [3, 4])
def test_a_turned_photograph_keeps_its_metadata(rewrite, plane, noise, name, channels):
    exif = Image.Exif()
    exif.update({ORIENTATION: 6, MODEL: "phone"})
    save(name, noise((16, 24, channels)), exif=exif.tobytes(), icc_profile=ICC, xmp=XMP)
    assert rewrite(name, f"out/{name}").shape == (24, 16, channels)
    after = opened(f"out/{name}")
    assert after.getexif()[MODEL] == "phone" and after.getexif().get(ORIENTATION, 1) == 1
    assert (after.info["icc_profile"], after.info["xmp"]) == (ICC, XMP)
    before = np.dstack([part for part in plane(name) if part is not None])
    assert_allclose(np.asarray(after, int), before, atol=2)


@pytest.mark.parametrize("name", ["a.avif", "a.heic"])
def test_ten_bits_and_their_colour_space_stay(rewrite, plane, noise, name):
    stored = noise((16, 24, 3), "uint16") >> 6
    if name.endswith("avif"):
        encoded = imagecodecs.avif_encode(stored, 100, bitspersample=10, primaries=9, transfer=16)
        Path(name).write_bytes(encoded)
    else:
        codes = {"color_primaries": 9, "transfer_characteristics": 16, "matrix_coefficients": 0}
        options = {"quality": -1, "chroma": 444, "bit_depth": 10, **codes}
        pillow_heif.encode("RGB;10", (24, 16), stored.tobytes(), name, **options)
    assert_allclose(plane(name).pixels / 65535, stored / 1023, atol=1e-5)
    for target in ("b.avif", "b.heic"):
        rewrite(name, target)
        assert read_layout(target).metadata["heif"] == {"bits": 10, "primaries": 9, "transfer": 16}
        assert_allclose(plane(target).pixels / 65535, stored / 1023, atol=2.1 / 1023)


@pytest.mark.parametrize("name", ["a.avif", "a.heic"])
def test_an_unchanged_picture_is_not_compressed_again(folder, noise, name):
    save(name, noise((16, 24, 3)), quality=40)
    for source, target in (name, f"b/{name}"), (f"b/{name}", f"c/{name}"):
        with open_image(source) as image:
            write_image(target, image.layout, image.rasters(), provenance="{}", source=image)
    copy = Path(f"c/{name}").read_bytes()
    assert copy.startswith(Path(name).read_bytes()) and copy.count(b"dictlearn-seal") == 1
    assert_array_equal(opened(f"c/{name}"), opened(name))


@pytest.mark.parametrize("name", ["a.avif", "a.heic"])
def test_grey_of_an_odd_size_is_exact(folder, plane, noise, name):
    write_picture(name, stored := noise((9, 11, 1)))
    assert_array_equal(plane(name).pixels, stored)


def test_heic_keeps_its_other_items(rewrite, noise):
    items = [{"type": "iptc", "content_type": "", "data": b"\x1c\x02\x05\0\2Hi"}]
    save("a.heic", noise((16, 16, 3)), metadata=items)
    rewrite("a.heic", "b.heic")
    assert pillow_heif.open_heif("b.heic").info["metadata"] == items


def test_an_animation_keeps_its_durations_and_holds_no_time(rewrite, noise):
    first, second = map(Image.fromarray, noise((2, 16, 16, 3)))
    first.save("a.avif", save_all=True, append_images=[second], duration=[40, 90])
    rewrite("a.avif", "b.avif")
    assert read_layout("b.avif").metadata["durations"] == [40, 90]
    assert b"mvhd\1\0\0\0" + bytes(16) in Path("b.avif").read_bytes()


def test_each_picture_of_a_burst_gets_an_output(dictlearn, folder, noise):
    burst = pillow_heif.from_pillow(Image.fromarray(noise((16, 16, 3))))
    burst.add_from_pillow(Image.fromarray(noise((16, 24, 3))))
    burst.save("a.heic")
    dictlearn("degrade", "a.heic", "-o", "out/", "--sigma", 3)
    assert [opened(f"out/a-{number}.heic").width for number in (0, 1)] == [16, 24]
