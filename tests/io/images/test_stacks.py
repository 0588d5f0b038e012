"""TIFF and .npy, checked against tifffile and NumPy."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from PIL import Image

from dictlearn_cli.io.images import open_image, read_layout
from dictlearn_cli.io.images.samples import convert_samples
from dictlearn_cli.settings.errors import InputError, SettingsError
from dictlearn_cli.settings.files import ReadSettings

TYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "float16", "float32", "float64"]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize(
    "options", [{}, {"byteorder": ">"}, {"compression": "lzw", "tile": (16, 16)}]
)
def test_tiff_of_every_sample_type(rewrite, plane, noise, dtype, options):
    stored = noise((20, 18), dtype)
    tifffile.imwrite("a.tif", stored, **options)
    rewrite("a.tif", "b.tif")
    assert_array_equal(plane("a.tif").pixels[..., 0], stored, strict=True)
    assert_array_equal(tifffile.imread("b.tif"), stored, strict=True)


@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize(
    ("shape", "options", "channels", "planes"),
    [
        ((3, 9, 11), {"photometric": "rgb", "planarconfig": "separate"}, 3, 1),
        ((2, 3, 9, 11), {"photometric": "rgb", "planarconfig": "separate"}, 3, 2),
        ((9, 11, 4), {"photometric": "rgb", "extrasamples": ["assocalpha"]}, 3, 1),
        ((9, 11, 4), {"photometric": "rgb", "extrasamples": ["unspecified"]}, 4, 1),
        ((9, 11, 2), {"photometric": "minisblack", "extrasamples": ["unassalpha"]}, 1, 1),
        ((9, 11, 5), {"photometric": "minisblack", "planarconfig": "contig"}, 5, 1),
        ((9, 11, 5), {}, 5, 1),
        ((9, 11, 2), {}, 2, 1),
        ((9, 11, 1), {}, 1, 1),
        ((1, 9, 11), {}, 1, 1),
        ((5, 9, 11), {}, 1, 5),
        ((5, 9, 11), {"metadata": None}, 1, 5),
        ((2, 5, 9, 11), {}, 1, 10),
        ((2, 5, 9, 11, 3), {"photometric": "rgb"}, 3, 10),
        ((2, 5, 9, 11), {"metadata": {"axes": "CZYX", "note": "kept"}}, 2, 5),
        ((9, 11, 8), {"metadata": {"axes": "YXZ"}}, 1, 8),
        ((5, 16, 16), {"volumetric": True, "tile": (2, 16, 16)}, 1, 5),
    ],
)
def test_tiff_of_every_arrangement(rewrite, noise, shape, options, channels, planes, compression):
    stored = noise(shape, "uint16")
    tifffile.imwrite("a.tif", stored, compression=compression, **options)
    layout = rewrite("a.tif", "b.tif")
    assert (layout.channels, layout.plane_count) == (channels, planes)
    assert_array_equal(tifffile.imread("b.tif"), stored, strict=True)
    again = read_layout("b.tif")
    assert (again.channels, again.plane_count, again.alpha) == (channels, planes, layout.alpha)


def test_min_is_white_is_inverted(rewrite, noise):
    tifffile.imwrite("a.tif", noise((9, 11)), photometric="miniswhite")
    rewrite("a.tif", "b.tif")
    with Image.open("a.tif") as before, Image.open("b.tif") as after:
        assert_array_equal(after, before)


def test_twelve_bits_stay_twelve(rewrite, noise):
    stored = noise((9, 11), "uint16") >> 4
    tifffile.imwrite("a.tif", stored, bitspersample=12)
    rewrite("a.tif", "b.tif")
    with tifffile.TiffFile("b.tif") as file:
        assert file.pages.first.bitspersample == 12
        assert_array_equal(file.asarray(), stored)


def test_each_page_has_its_own_palette(folder, plane, noise):
    pages = [Image.fromarray(page).quantize(50) for page in noise((2, 9, 11, 3))]
    pages[0].save("a.tif", save_all=True, append_images=pages[1:])
    assert_array_equal(plane("a.tif", 1).pixels, pages[1].convert("RGB"))


def test_premultiplied_colour_is_straightened_for_png(rewrite, plane):
    stored = np.full((2, 2, 4), (10, 20, 30, 51), np.uint8)
    tifffile.imwrite("a.tif", stored, photometric="rgb", extrasamples=["assocalpha"])
    rewrite("a.tif", "b.png")
    assert plane("b.png").pixels[0, 0].tolist() == [50, 100, 150]


@pytest.mark.parametrize("truncate", [False, True])
def test_imagej_keeps_axes_calibration_and_intensities(rewrite, plane, noise, truncate):
    stored = noise((2, 3, 2, 9, 11))
    table = noise((3, 256))
    metadata = {"axes": "TZCYX", "spacing": 0.5, "unit": "um", "LUTs": [table, table]}
    colormap = table.astype(np.uint16) * 256
    options = {"resolution": (4, 4), "colormap": colormap, "truncate": truncate}
    tifffile.imwrite("a.tif", stored, imagej=True, metadata=metadata, **options)
    layout = rewrite("a.tif", "b.tif")
    assert (layout.axes, layout.colour) == ("TZCYX", False)
    assert_array_equal(plane("a.tif", 4).pixels, np.moveaxis(stored[1, 1], 0, 2))
    with tifffile.TiffFile("b.tif") as file:
        assert_array_equal(file.asarray(), stored, strict=True)
        assert file.series[0].axes == "TZCYX" and file.series[0].dataoffset
        assert (file.imagej_metadata["spacing"], file.imagej_metadata["unit"]) == (0.5, "um")
        assert_array_equal(file.imagej_metadata["LUTs"][1], table)
        assert_array_equal(file.pages.first.colormap, colormap)
        assert file.pages.first.resolution == (4, 4)


@pytest.mark.parametrize("axes", ["TZCYX", "TCZYX", "CZTYX"])
def test_ome_keeps_axes_and_calibration_under_a_new_type(rewrite, noise, axes):
    stored = noise((2, 3, 4, 9, 11), "uint16")
    metadata = {"axes": axes, "PhysicalSizeX": 0.25, "PhysicalSizeXUnit": "µm"}
    tifffile.imwrite("a.ome.tif", stored, photometric="minisblack", metadata=metadata)
    rewrite("a.ome.tif", "b.ome.tif", dtype="float32")
    with tifffile.TiffFile("b.ome.tif") as file:
        assert (file.series[0].kind, file.series[0].axes) == ("ome", axes)
        assert_array_equal(file.asarray(), stored.astype(np.float32), strict=True)
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
    assert (pixels["Type"], pixels["PhysicalSizeX"], pixels["PhysicalSizeXUnit"]) == (
        "float",
        0.25,
        "µm",
    )


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif"])
@pytest.mark.parametrize("shape", [(3, 9, 11), (3, 2, 9, 11)])
def test_series_that_are_alike_all_survive(rewrite, noise, name, shape):
    stored = noise(shape)
    with tifffile.TiffWriter(name) as writer:
        for series in stored:
            writer.write(series)
    rewrite(name, "b.tif")
    with tifffile.TiffFile("b.tif") as file:
        assert_array_equal(np.ravel([page.asarray() for page in file.pages]), stored.ravel())
        assert len(file.series) == (3 if "ome" in name else 1)


def test_one_file_of_an_ome_set_is_read_alone(rewrite, noise):
    stored = noise((2, 9, 11))
    planes = "".join(
        f'<TiffData FirstZ="{z}" IFD="{z % 2}" PlaneCount="1">'
        f'<UUID FileName="{"ab"[z // 2]}.tif">urn:uuid:{z // 2}</UUID></TiffData>'
        for z in range(4)
    )
    xml = (
        '<OME UUID="urn:uuid:0"><Image ID="0"><Pixels DimensionOrder="XYZCT" Type="uint8" '
        f'SizeX="11" SizeY="9" SizeZ="4" SizeC="1" SizeT="1">{planes}</Pixels></Image></OME>'
    )
    tifffile.imwrite("a.tif", stored, description=xml, metadata=None)
    assert rewrite("a.tif", "out/a.tif").plane_count == 2
    with tifffile.TiffFile("out/a.tif") as file:
        assert file.series[0].axes == "ZYX" and "b.tif" not in file.ome_metadata
        assert_array_equal([page.asarray() for page in file.pages], stored)


def test_unlike_pages_are_two_images_but_a_thumbnail_is_none(folder, noise):
    for name, kind in (("pages.tif", 0), ("preview.tif", 1)):
        with tifffile.TiffWriter(name) as writer:
            writer.write(noise((9, 11)), metadata=None)
            writer.write(noise((4, 4)), subfiletype=kind, metadata=None)
    assert read_layout("preview.tif").shape == (9, 11)
    with pytest.raises(InputError, match="2 images that differ"):
        read_layout("pages.tif")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"imagej": True},
        {"imagej": True, "truncate": True},
        {"ome": True},
        {"compression": "zlib", "metadata": None},
    ],
)
@pytest.mark.parametrize("share", [0.3, 0.6, 0.9])
def test_a_truncated_stack_is_never_taken_for_a_shorter_one(rewrite, noise, options, share):
    tifffile.imwrite("a.tif", noise((6, 40, 40)), **options)
    contents = Path("a.tif").read_bytes()
    Path("a.tif").write_bytes(contents[: int(share * len(contents))])
    with pytest.raises(InputError, match=r"a\.tif: damaged"):
        rewrite("a.tif", "b.tif")
    assert not Path("b.tif").exists()


@pytest.mark.parametrize(
    ("shape", "given", "axes"),
    [
        ((32, 32, 3), None, "YXC"),
        ((3, 32, 32), None, "ZYX"),
        ((3, 32, 32), "cyx", "CYX"),
        ((20, 32, 32), None, "ZYX"),
        ((32, 32, 20), "YXC", "YXC"),
        ((32, 32), "ZYX", "YX"),
    ],
)
@pytest.mark.parametrize("name", ["a.npy", "a.tif"])
def test_axes_are_guessed_or_given(rewrite, noise, shape, given, axes, name):
    stored = noise(shape)
    np.save("a.npy", stored)
    tifffile.imwrite("a.tif", stored, photometric="minisblack")
    assert rewrite(name, "b.tif", axes=given).axes == axes
    assert_array_equal(tifffile.imread("b.tif"), stored)


def test_a_files_own_axes_come_first_and_wrong_ones_are_named(folder, noise):
    tifffile.imwrite("a.tif", noise((5, 9, 11)), imagej=True, metadata={"axes": "TYX"})
    np.save("a.npy", noise((5, 9, 11)))
    assert read_layout("a.tif", ReadSettings(axes="CYX")).axes == "TYX"
    with pytest.raises(InputError, match="--axes is TZYX"):
        read_layout("a.npy", ReadSettings(axes="TZYX"))
    with pytest.raises(SettingsError, match="axes"):
        ReadSettings(axes="ZZX")


@given(
    axes=st.sets(st.sampled_from("TZC")).flatmap(
        lambda extra: st.permutations([*sorted(extra), "Y", "X"])
    ),
    fortran=st.booleans(),
    target=st.sampled_from(["b.npy", "b.tif"]),
)
def test_any_order_of_axes(rewrite, noise, axes, fortran, target):
    axes = "".join(axes) if len(axes) > 2 else "YX"
    sizes = {"T": 2, "Z": 3, "Y": 4, "X": 5, "C": 2}
    stored = noise([sizes[axis] for axis in axes], ">i2")
    np.save("a.npy", np.asfortranarray(stored) if fortran else stored)
    ordered = np.einsum(f"{axes}->{''.join(axis for axis in sizes if axis in axes)}", stored)
    with open_image("a.npy", ReadSettings(axes=axes)) as image:
        pixels = [image.planes(volume).pixels for volume in image.layout.volumes]
    assert_array_equal(np.ravel(pixels), ordered.ravel())
    rewrite("a.npy", target, axes=axes)
    assert_array_equal((np.load if target == "b.npy" else tifffile.imread)(target), stored)


@pytest.mark.parametrize(("source", "target"), [("a.npy", "b.tif"), ("a.tif", "b.npy")])
def test_a_stack_is_never_whole_in_memory(rewrite, source, target):
    stored = np.zeros((2, 100, 128, 128), np.uint16)
    np.save("a.npy", stored)
    tifffile.imwrite("a.tif", stored)
    rewrite(source, target, axes="CZYX")  # This imports what is needed.
    tracemalloc.start()
    rewrite(source, target, axes="CZYX")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < stored.nbytes / 3


@pytest.mark.parametrize(
    "array", [np.array([[{}]]), np.zeros((3, 3), complex), np.zeros(5), np.zeros((0, 4))]
)
def test_an_array_that_is_no_image_is_refused(folder, array):
    np.save("a.npy", array)
    with pytest.raises(InputError, match=r"a\.npy"):
        read_layout("a.npy")


@pytest.mark.parametrize("dtype", ["uint8", "int8", "uint16", "int16", "uint32", "int32"])
def test_integers_are_rounded_and_clipped(dtype):
    values = np.array([[-1e30, 0.4, 0.6, np.nan, np.inf]], np.float32)
    limits = np.iinfo(dtype)
    assert convert_samples(values, dtype).tolist() == [[limits.min, 0, 1, 0, limits.max]]


@pytest.mark.parametrize("target", ["b.png", "b.bmp"])
def test_separate_channels_are_interleaved_for_a_picture(rewrite, noise, target):
    np.save("a.npy", noise((1, 3, 9, 11)))
    rewrite("a.npy", target, axes="ZCYX")
    with Image.open(target) as picture:
        assert_array_equal(picture, np.moveaxis(noise((3, 9, 11)), 0, 2))


def test_alpha_stays_opaque_in_another_type(rewrite):
    Image.new("LA", (2, 1), (7, 255)).save("a.png")
    for dtype, opaque in (("uint16", 65535), ("float32", 1)):
        rewrite("a.png", "b.tif", dtype=dtype)
        assert tifffile.imread("b.tif")[0, 0].tolist() == [7, opaque]


@pytest.mark.parametrize("byte_order", "<>")
def test_descriptive_and_geographic_tags_are_copied(rewrite, noise, byte_order):
    tags = [
        (315, 2, 0, "Ada", True),
        (318, 5, 2, (1, 3, 1, 4), True),
        (33550, 12, 3, (0.5, 2, 0), True),
    ]
    options = {"extratags": tags, "description": "cells", "metadata": None, "byteorder": byte_order}
    tifffile.imwrite("a.tif", noise((9, 11)), **options)
    rewrite("a.tif", "b.tif")
    with tifffile.TiffFile("b.tif") as file:
        assert file.pages.first.description == "cells"
        for code, _, _, value, _ in tags:
            assert file.pages.first.tags[code].value == value
