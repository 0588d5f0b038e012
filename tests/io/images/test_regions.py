"""Regions, pyramids and sequences."""

import tracemalloc
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from dictlearn_cli.io.images import (
    Raster,
    RasterTile,
    frames,
    open_image,
    open_sequence,
    read_layout,
    write_image,
)
from dictlearn_cli.io.images.tiff import writing
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings

STORAGE = [
    {},
    {"byteorder": ">", "rowsperstrip": 5},
    {"compression": "zlib", "rowsperstrip": 7, "predictor": True},
    {"compression": "lzw", "tile": (16, 32)},
    {"tile": (16, 16), "planarconfig": "separate"},
]
SPANS = st.tuples(st.integers(0, 36), st.integers(1, 60)).map(lambda at: slice(at[0], sum(at)))


def tiles(image, rows, columns):
    spans = [[slice(*ends) for ends in pairwise(cuts)] for cuts in (rows, columns)]
    for region, index in product(product(*spans), range(image.layout.plane_count)):
        yield RasterTile(index, region, *image.plane(index, region))


@given(st.sampled_from(STORAGE), st.integers(1, 8), SPANS, SPANS)
def test_a_region_is_that_part_of_the_upright_plane(folder, noise, options, turn, rows, columns):
    stored = noise((2, 37, 50, 3), "uint16")
    data = np.moveaxis(stored, 3, 1) if "planarconfig" in options else stored
    tifffile.imwrite("a.tif", data, photometric="rgb", extratags=[(274, 3, 1, turn)], **options)
    flips = {2: "h", 3: "hv", 4: "v", 5: "t", 6: "th", 7: "thv", 8: "tv"}.get(turn, "")
    shown = stored[1].swapaxes(0, 1) if "t" in flips else stored[1]
    shown = shown[:: -1 if "v" in flips else 1, :: -1 if "h" in flips else 1]
    with open_image("a.tif") as image:
        assert image.by_region
        assert_array_equal(image.plane(1, (rows, columns)).pixels, shown[rows, columns])


def test_a_format_without_regions_gives_them_too(folder, noise):
    Image.fromarray(stored := noise((9, 11, 4))).save("a.png")
    with open_image("a.png") as image:
        assert not image.by_region
        assert_array_equal(np.dstack(image.plane(0, np.s_[2:5, 3:])), stored[2:5, 3:])


@pytest.mark.parametrize("options", STORAGE)
@pytest.mark.parametrize("target", ["b.tif", "b.ome.tif", "b.npy"])
def test_tiles_give_the_same_bytes_as_whole_planes(folder, noise, monkeypatch, options, target):
    monkeypatch.setattr(frames, "BAND_SAMPLES", 500)
    stored = noise((2, 3, 37, 50) if "planarconfig" in options else (2, 37, 50, 3))
    tifffile.imwrite("a.tif", stored, photometric="rgb", **options)
    with open_image("a.tif") as image:
        write_image(target, image.layout, image.rasters())
        write_image(f"by/{target}", image.layout, tiles(image, [0, 9, 37], [0, 20, 21, 50]))
    assert Path("by", target).read_bytes() == Path(target).read_bytes()
    assert_array_equal((np.load if "npy" in target else tifffile.imread)(target), stored)
    assert [path.name for path in Path("by").iterdir()] == [target]


def test_a_missing_tile_leaves_no_output(folder, noise):
    tifffile.imwrite("a.tif", noise((9, 11)))
    with open_image("a.tif") as image, pytest.raises(ValueError, match="0 of 1 frames"):
        write_image("b.tif", image.layout, tiles(image, [0, 8], [0, 11]))
    assert not Path("b.tif").exists()


@pytest.mark.parametrize("options", [{}, {"tile": (64, 64)}, {"compression": "zlib"}])
def test_a_plane_is_never_whole_in_memory(folder, monkeypatch, options):
    monkeypatch.setattr(frames, "BAND_SAMPLES", 2**14)
    monkeypatch.setattr(writing, "MAX_STRIPED_PIXELS", 2**14)
    monkeypatch.setattr(writing, "TILE", (64, 64))
    monkeypatch.setattr("dictlearn_cli.io.seal.BLOCK_BYTES", 2**14)
    monkeypatch.setattr("dictlearn_cli.io.truncation.BLOCK_BYTES", 2**14)
    stored = np.ones((4096, 512), np.uint16)
    tifffile.imwrite("a.tif", stored, rowsperstrip=32, **options)
    with open_image("a.tif") as image:
        write_image("b.tif", image.layout, image.rasters())  # This imports what is needed.
        tracemalloc.start()
        write_image("b.tif", image.layout, tiles(image, range(0, 4097, 128), [0, 512]))
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
    assert peak < stored.nbytes / 4
    assert_array_equal(tifffile.imread("b.tif"), stored)


def test_the_limit_is_on_what_is_read_at_once(folder):
    tiles = (None for _ in range(30 * 30))
    options = {"shape": (30_000, 30_000), "dtype": "uint8", "tile": (1024, 1024)}
    tifffile.imwrite(
        "a.tif",
        (tile for one in ([np.ones((1024, 1024), "uint8")], tiles) for tile in one),
        **options,
    )
    with open_image("a.tif") as image:
        assert image.plane(0, np.s_[1023:1025, :1]).pixels.ravel().tolist() == [1, 0]
        with pytest.raises(InputError, match="--max-pixels"):
            image.plane()
    with pytest.raises(InputError, match="--max-pixels"):
        read_layout("a.tif", ReadSettings(max_pixels=10**6))


def test_patches_of_a_large_plane_are_those_of_a_small_one(dictlearn, folder, noise, monkeypatch):
    tifffile.imwrite("a.tif", noise((6, 70, 90)), tile=(16, 16))
    command = ["extract-patches", "a.tif", "--patch-size", "2x8x8", "--max-patches", 500]
    dictlearn(*command, "-o", "whole.h5")
    monkeypatch.setattr("dictlearn_cli.tasks.patches._CELL_ROWS", 16)
    monkeypatch.setattr("dictlearn_cli.tasks.patches._CELL_SAMPLES", 16 * 32)
    dictlearn(*command, "-o", "cells.h5")
    assert Path("cells.h5").read_bytes() == Path("whole.h5").read_bytes()


def halved(pixels):
    *outer, height, width = pixels.shape
    return pixels.reshape(*outer, height // 2, 2, width // 2, 2).mean(axis=(-3, -1))


@pytest.mark.parametrize(
    ("name", "shape", "options"),
    [
        ("a.ome.tif", (2, 64, 96), {"subifds": 2}),
        ("a.tif", (2, 64, 96), {"subifds": 2}),
        ("a.tif", (64, 96), {"metadata": None}),
    ],
)
def test_a_pyramid_is_made_anew_from_the_full_resolution(rewrite, noise, name, shape, options):
    stored = noise(shape, "float32")
    with tifffile.TiffWriter(name) as writer:
        writer.write(stored, tile=(32, 32), **options)
        for step in (2, 4):
            writer.write(
                0 * stored[..., ::step, ::step], tile=(32, 32), subfiletype=1, metadata=None
            )
    rewrite(name, f"out/{name}")
    with tifffile.TiffFile(f"out/{name}") as file:
        (series,) = file.series
        levels = [level.asarray() for level in series.levels]
        assert bool(file.pages.first.subifds) == ("subifds" in options)
    for level, expected in zip(
        levels, (stored, halved(stored), halved(halved(stored))), strict=True
    ):
        assert_allclose(level, expected, atol=1e-3)


def test_a_slide_keeps_its_levels_and_scale_but_not_its_thumbnail(rewrite, noise):
    stored = noise((130, 128, 3))
    options = {"description": "Aperio Image Library v10\n128x130|MPP = 0.5", "metadata": None}
    with tifffile.TiffWriter("a.svs") as writer:
        writer.write(stored, tile=(32, 32), **options)
        writer.write(stored[::2, ::2], **options)
        writer.write(stored[:128:4, ::4], tile=(32, 32), **options)
    assert rewrite("a.svs", "b.tif").shape == stored.shape
    assert read_layout("b.tif").metadata["calibration"]["X"] == [0.5, "micrometer"]
    with tifffile.TiffFile("b.tif") as file:
        (series,) = file.series
        assert [level.shape for level in series.levels] == [(130, 128, 3), (32, 32, 3)]
        assert_array_equal(series.asarray(), stored)


def test_nodata_stays_out_of_the_smaller_levels(rewrite):
    stored = np.full((32, 32), 100, np.int16)
    stored[:, :3] = -9999
    with tifffile.TiffWriter("a.tif") as writer:
        writer.write(stored, subifds=1, extratags=[(42113, 2, 0, "-9999")])
        writer.write(stored[::2, ::2], subfiletype=1)
    rewrite("a.tif", "b.tif")
    assert tifffile.imread("b.tif", level=1)[0, :3].tolist() == [-9999, 100, 100]


def test_numbered_files_are_one_stack(folder, noise):
    stored = noise((11, 9, 8, 3))
    for number, frame in enumerate(stored):
        Image.fromarray(frame).save(f"frame{number}.png")
    paths = [f"frame{number}.png" for number in range(11)]
    with open_sequence(paths) as film:
        assert (film.layout.axes, film.layout.colour) == ("TYXS", True)
        assert_array_equal([plane.pixels for plane in film.rasters()], stored)
        assert_array_equal(film.planes(np.array([10, 2])).pixels, stored[[10, 2]])
        write_image("film.tif", film.layout, (Raster(*part) for part in film.rasters()))
    assert read_layout("film.tif").axes == "TYXS"
    Image.fromarray(stored[0, :5]).save("frame7.png")
    with open_sequence(paths) as film, pytest.raises(InputError, match=r"frame7\.png.*unlike"):
        film.plane(7)


@pytest.mark.parametrize("axes", ["ZYX", "CZYX", "YXZ", "ZYXC"])
def test_many_planes_in_one_read(folder, noise, axes):
    np.save("a.npy", noise([{"C": 2}.get(axis, 9) for axis in axes]))
    with open_image("a.npy", ReadSettings(axes=axes)) as image:
        expected = [image.plane(index).pixels for index in (7, 1, 1)]
        assert_array_equal(image.planes(np.array([7, 1, 1])).pixels, expected)
