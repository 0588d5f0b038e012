"""Previews, attachments and provenance; and damaged animations."""

import io
import json
import struct
import subprocess
import sys
import warnings
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from PIL import Image, IptcImagePlugin, PngImagePlugin

from dictlearn_cli.io.formats import output_name
from dictlearn_cli.io.images import open_image, read_layout, write_image, write_picture
from dictlearn_cli.io.provenance import stored_record
from dictlearn_cli.settings.errors import InputError, SettingsError
from dictlearn_cli.settings.files import WriteSettings

TARGETS = ["b.jpg", "b.png", "b.webp", "b.tif"]
XMP = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="r"><rdf:Description xmlns:xmp="a" '
    'xmlns:hdrgm="b" xmlns:Container="c" xmlns:xmpGImg="d" xmp:Rating="4"{}>{}</rdf:Description>'
    "</rdf:RDF></x:xmpmeta>"
)


@pytest.fixture
def photograph(noise):
    return Image.fromarray(noise((16, 24, 3)))


@pytest.fixture
def thumbnail(photograph):
    photograph.resize((8, 8)).save(encoded := io.BytesIO(), "JPEG")
    return encoded.getvalue()


def exif_with(thumbnail, place, orientation=1):
    """A camera's block, with the thumbnail where a directory or the maker's notes have it."""
    exif = Image.Exif()
    notes = b"Nikon\0" + thumbnail * (place == "notes") + b"lens"
    exif.update({271: "Maker", 274: orientation, 34665: {40962: 24, 40963: 16, 37500: notes}})
    block = bytearray(exif.tobytes()[6:])
    if place != "notes":
        link = 10 + 12 * len(exif)
        block[link : link + 4] = struct.pack(">I", len(block))
        codes = (513, 514) if place == "jpeg" else (273, 279)
        entries = (codes[0], 4, 1, len(block) + 30, codes[1], 4, 1, len(thumbnail))
        block += struct.pack(">H" + "HHII" * 2 + "I", 2, *entries, 0) + thumbnail
    return b"Exif\0\0" + bytes(block)


@pytest.mark.parametrize("place", ["jpeg", "strips", "notes"])
@pytest.mark.parametrize("target", TARGETS)
def test_no_thumbnail_survives(rewrite, photograph, thumbnail, place, target):
    thumbnail = thumbnail if place != "strips" else bytes(range(1, 193))
    photograph.save("a.jpg", exif=exif_with(thumbnail, place, orientation=6))
    layout = rewrite("a.jpg", target)
    assert thumbnail[-40:-2] not in Path(target).read_bytes() + layout.metadata["exif"]
    with Image.open(target) as image:
        exif = image.getexif()
        camera = exif.get_ifd(34665)
        assert (exif[271], camera[40962], camera[40963]) == ("Maker", *image.size)
        assert camera[37500].startswith(b"Nikon") and camera[37500].endswith(b"lens")


def test_nor_one_from_a_stored_layout(folder, photograph, thumbnail):
    photograph.save("a.png")
    with open_image("a.png") as image:
        metadata = {"exif": exif_with(thumbnail, "jpeg")[6:]}
        write_image("b.jpg", replace(image.layout, metadata=metadata), image.rasters())
    assert thumbnail[-40:-2] not in Path("b.jpg").read_bytes()


def test_nor_one_in_the_text_of_a_png(rewrite, photograph, thumbnail):
    text, block = PngImagePlugin.PngInfo(), exif_with(thumbnail, "jpeg")
    text.add_text("Raw profile type exif", f"\nexif\n{len(block)}\n{block.hex()}\n", zip=True)
    text.add_text("Raw profile type 8bim", f"\n8bim\n9\n{thumbnail.hex()}\n")
    preview = "<xmp:Thumbnails><xmpGImg:image>SECRET</xmpGImg:image></xmp:Thumbnails>"
    text.add_itxt("XML:com.adobe.xmp", XMP.format("", preview), zip=True)
    photograph.save("a.png", pnginfo=text)
    rewrite("a.png", "b.png")
    assert thumbnail[-40:-2] not in Path("b.png").read_bytes()
    with Image.open("b.png") as image:
        assert (
            list(image.text) == ["dictlearn", "XML:com.adobe.xmp"]
            and image.getexif()[271] == "Maker"
        )
        assert b"Rating" in image.info["xmp"] and b"SECRET" not in image.info["xmp"]


@pytest.mark.parametrize("declared", [False, True])
def test_another_format_drops_a_gain_map_aloud(rewrite, photograph, declared):
    directory = "<Container:Directory><Container:Item a='GainMap'/></Container:Directory>"
    xmp = XMP.format(' hdrgm:Version="1.0"' * declared, directory * declared).encode()
    photograph.save("a.jpg", "MPO", save_all=True, append_images=[photograph], xmp=xmp)
    with pytest.warns(match=r"b\.webp.*gain map"):
        rewrite("a.jpg", "b.webp")
    with Image.open("b.webp") as image:
        kept = image.info["xmp"]
    assert b"hdrgm" not in kept and b"GainMap" not in kept
    assert ElementTree.fromstring(kept)[0][0].attrib == {"{a}Rating": "4"}


def test_iptc_survives_without_its_previews(rewrite, photograph):
    iptc = b"\x1c\x02\x74\0\x05(c) A" + b"\x1c\x02\xca\0\x06SECRET"
    resources = [(0x0404, iptc + b"\0"), (0x040C, b"SECRET")]
    body = b"".join(struct.pack(">4sHHI", b"8BIM", code, 0, len(it)) + it for code, it in resources)
    photograph.save(
        "a.jpg", extra=b"\xff\xed\0" + bytes([len(body) + 16]) + b"Photoshop 3.0\0" + body
    )
    for source, target in (("a.jpg", "b.jpg"), ("b.jpg", "c.tif"), ("c.tif", "d.jpg")):
        rewrite(source, target)
        assert b"SECRET" not in Path(target).read_bytes()
        with Image.open(target) as image:
            assert IptcImagePlugin.getiptcinfo(image) == {(2, 116): b"(c) A"}


def test_xmp_that_is_too_long_for_a_jpeg(rewrite, noise):
    xmp = XMP.format("", " " * 70_000).encode()
    tifffile.imwrite("a.tif", noise((9, 11)), extratags=[(700, 1, len(xmp), xmp)])
    with pytest.warns(match="XMP is too long"):
        rewrite("a.tif", "b.jpg")
    assert read_layout("b.jpg").shape == (9, 11)


def test_a_grey_profile_goes_only_with_grey_pixels(rewrite, photograph):
    photograph.convert("L").save("a.png", icc_profile=bytes(16) + b"GRAY" + bytes(200))
    for target in TARGETS:
        rewrite("a.png", target)
        assert ("icc" in read_layout(target).metadata) == (target != "b.webp")


@pytest.mark.parametrize("samples", [1, 3])
def test_an_animation_of_sixteen_bits(rewrite, noise, samples):
    stored = noise((3, 9, 11, samples), "uint16")
    Path("a.png").write_bytes(imagecodecs.apng_encode(stored.squeeze(), delay=40))
    assert rewrite("a.png", "b.png").metadata["durations"] == [40] * 3
    assert_array_equal(imagecodecs.apng_decode(Path("b.png").read_bytes()), stored.squeeze())


@pytest.mark.parametrize(("disposal", "blend"), [(0, 0), (0, 1), (1, 1), (2, 0), (2, 1)])
def test_frames_are_drawn_over_one_another(folder, disposal, blend):
    stored = np.zeros((4, 12, 12, 4), np.uint8)
    for number, frame in enumerate(stored):
        frame[number : number + 5, 2 * number :] = (50 * number, 9, 200, 255)
    first, *others = map(Image.fromarray, stored)
    first.save("a.png", save_all=True, append_images=others, disposal=disposal, blend=blend)
    shown = stored.copy()
    for number in range(1, 4) if blend and not disposal else ():
        shown[number] = np.where(stored[number, ..., 3:], stored[number], shown[number - 1])
    with open_image("a.png") as image:
        for index in (2, 3, 0, 1):
            assert_array_equal(image.frame(index), shown[index])


@pytest.mark.parametrize("share", [0.1, 0.3, 0.5])
@pytest.mark.parametrize("fill", [b"", b"\0"])
@pytest.mark.parametrize(
    ("name", "options"),
    [("a.gif", {}), ("a.png", {}), ("a.webp", {}), ("a.webp", {"lossless": True}), ("a.jpg", {})],
)
def test_a_file_without_its_end_is_refused(rewrite, noise, name, options, fill, share):
    first, *others = map(Image.fromarray, noise((4, 40, 40, 3)))
    first.save(name, save_all=name != "a.jpg", append_images=others, **options)
    contents = Path(name).read_bytes()
    lost = int(share * len(contents))
    Path(name).write_bytes(contents[:-lost] + fill * lost)
    with pytest.raises(InputError, match="damaged"):
        rewrite(name, "b.tif")


@pytest.mark.parametrize("length", [10, 233, 5000, 50_000])
@pytest.mark.parametrize(
    "suffix", ["png", "jpg", "tif", "ome.tif", "webp", "gif", "bmp", "ppm", "npy", "h5:/a/b"]
)
def test_provenance_is_found_again_and_never_inherited(rewrite, photograph, suffix, length):
    holds_exif = suffix in ("png", "jpg", "tif", "ome.tif", "webp")
    photograph.quantize(99).save("a.png", exif=exif_with(b"", "notes") if holds_exif else b"")
    text, plain, marked = json.dumps({"x": "é" + "y" * length}), f"b.{suffix}", f"c.{suffix}"
    with open_image("a.png") as image, warnings.catch_warnings(action="error"):
        write_image(plain, image.layout, image.rasters())
        write_image(marked, image.layout, image.rasters(), provenance=text)
    rewrite(marked, f"d.{suffix}")
    assert [stored_record(f"{name}.{suffix}") for name in "bcd"] == [None, json.loads(text), None]
    if "h5" not in suffix:
        load = np.load if suffix == "npy" else lambda name: np.array(Image.open(name))
        assert_array_equal(load(marked), load(plain))


def test_provenance_is_read_without_numpy():
    script = "import sys, dictlearn_cli.io.stored_provenance; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


@pytest.mark.parametrize(
    ("name", "format", "expected"),
    [
        ("x/a.b.PNG", "JPG", "x/a.b.jpg"),
        ("a.jpeg", "jpeg", "a.jpeg"),
        ("a.ome.tiff", "png", "a.png"),
        ("a.ome.tif", ".tif", "a.ome.tif"),
        ("a.tif", "ome.tif", "a.ome.tif"),
        ("a.nii.gz", "ome-zarr", "a.ome.zarr"),
        ("a.nii", "nii.gz", "a.nii.gz"),
        ("a.h5:/x/y", "tiff", "a-x-y.tif"),
        ("a.lif:/2", None, "a-2.ome.tif"),
        ("a.LSM", None, "a.ome.tif"),
        ("scan.001", "npy", "scan.001.npy"),
    ],
)
def test_the_name_of_an_output(name, format, expected):
    assert output_name(name, WriteSettings(format=format).format) == expected


def test_jpeg_quality_is_that_of_the_jpeg_library(folder, photograph):
    write_picture("a.png", np.array(photograph))
    photograph.save("expected.jpg", quality=40)
    with open_image("a.png") as image:
        write_image("b.jpg", image.layout, image.rasters(), WriteSettings(jpeg_quality=40))
    with Image.open("b.jpg") as written, Image.open("expected.jpg") as expected:
        assert written.quantization == expected.quantization
    with pytest.raises(SettingsError, match="jpeg-quality"):
        WriteSettings(format="png", jpeg_quality=40)
