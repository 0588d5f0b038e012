import io

import h5py
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.patches import VectorSettings
from dictlearn_cli.tasks import patches, sampling


def noise(*shape, dtype=np.uint8):
    return np.random.default_rng(sum(shape)).integers(0, np.iinfo(dtype).max, shape, dtype)


def read(path="patches.h5"):
    with h5py.File(path) as file:
        return {name: file[name][()] for name in file} | dict(file.attrs)


def test_each_patch_is_where_the_file_says(dictlearn, folder):
    images = [noise(21, 19, dtype=np.uint16), noise(8, 20, dtype=np.uint16)]
    for name, image in zip("ab", images, strict=True):
        Image.fromarray(image).save(f"{name}.png")
    assert dictlearn("extract-patches", ".", "--stride", 5).stdout == "patches.h5\n"
    stored = read()
    assert (stored["format"], stored["format_version"]) == ("dictlearn.patches", 1)
    assert stored["patches"].shape == (4 * 4 + 4, 8, 8)
    assert stored["patches"].dtype == np.float32
    assert stored["source_names"].tolist() == [b"a.png", b"b.png"]
    origins = zip(stored["patches"], stored["source"], stored["position"], strict=True)
    for patch, source, (y, x) in origins:
        np.testing.assert_array_equal(patch, images[source][y : y + 8, x : x + 8])


@pytest.mark.parametrize(("size", "count"), [("4x5", 2 * 6 * 6 * 6), ("3x4x5", 2 * 4 * 6 * 6)])
def test_planes_and_volumes_of_a_hyperstack(dictlearn, folder, size, count):
    stack = noise(2, 6, 2, 9, 10)
    tifffile.imwrite("stack.tif", stack, imagej=True, metadata={"axes": "TZCYX"})
    dictlearn("extract-patches", "stack.tif", "--patch-size", size)
    stored, depth = read(), 3 if size == "3x4x5" else 1
    assert (len(stored["patches"]), stored["channels"]) == (count, 2)
    origins = zip(stored["patches"], stored["plane"], stored["position"], strict=True)
    for patch, plane, (y, x) in origins:
        t, z = divmod(plane, 6)
        expected = np.moveaxis(stack[t, z : z + depth, :, y : y + 4, x : x + 5], 1, -1)
        np.testing.assert_array_equal(patch, expected.squeeze())


@given(
    shape=st.tuples(st.integers(1, 5), st.integers(1, 40), st.integers(1, 40)),
    size=st.lists(st.integers(1, 6), min_size=2, max_size=3).map(tuple),
    stride=st.integers(1, 4),
    cell_samples=st.sampled_from([64, 10**6]),
    samples_per_read=st.sampled_from([1, 2000, 10**6]),
)
def test_patches_are_slices_of_the_mirrored_image_however_it_is_read(
    folder, monkeypatch, shape, size, stride, cell_samples, samples_per_read
):
    monkeypatch.setattr(patches, "_CELL_ROWS", 8)
    monkeypatch.setattr(patches, "_MIN_TOGETHER", 2)
    monkeypatch.setattr(patches, "_CELL_SAMPLES", cell_samples)
    monkeypatch.setattr(patches, "SAMPLES_PER_READ", samples_per_read)
    stack = noise(*shape) // 8
    tifffile.imwrite(
        "a.tif", stack, photometric="minisblack", tile=(16, 16), metadata={"axes": "ZYX"}
    )
    extraction = patches.Extraction(size, stride, None, ReadSettings(), VectorSettings(), nodata=0)
    source = patches.open_patches(folder / "a.tif", extraction, cached=True)

    size, strides = (1, *size)[-3:], (1 if len(size) == 2 else stride, stride, stride)
    padding = [(0, max(side - length, 0)) for side, length in zip(size, shape, strict=True)]
    windows = sliding_window_view(
        np.pad(np.where(stack, stack, np.nan), padding, "symmetric"), size
    )
    starts = [
        [*range(0, n - 1, step), n - 1] for n, step in zip(windows.shape, strides, strict=False)
    ]
    expected = windows[np.ix_(*starts)].reshape(source.count, -1)
    for numbers in np.array_split(np.arange(source.count), min(source.count, 3)):
        np.testing.assert_array_equal(source.read(numbers), expected[numbers])


def test_a_sample_is_exact_and_the_same_at_any_thread_count(dictlearn, folder, monkeypatch):
    monkeypatch.setattr(sampling, "_VALUES_PER_TASK", 1)
    for number in range(5):
        Image.fromarray(noise(20 + number, 30)).save(f"{number}.png")
    for name, threads, seed in (("a", 1, 0), ("b", 3, 0), ("c", 1, 1)):
        options = ["--threads", threads, "--seed", seed, "-o", f"{name}.h5"]
        dictlearn("extract-patches", ".", "--max-patches", 333, *options)
    assert len(np.unique(read("a.h5")["patches"], axis=0)) == 333
    a, b, c = ((folder / f"{name}.h5").read_bytes() for name in "abc")
    assert a == b != c


def test_only_a_stride_lifts_the_default_cap(dictlearn, folder, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_BYTES", 100 * 64 * 4)
    Image.fromarray(noise(27, 27)).save("a.png")
    assert dictlearn("extract-patches", "a.png", "--json").records[0]["n_patches"] == 100
    assert dictlearn("extract-patches", ".", "--json", "--stride", 1).records[0]["n_patches"] == 400


@pytest.mark.parametrize(
    ("flags", "shape"), [([], (8, 8)), (["--gray"], (8, 8)), (["--color"], (8, 8, 3))]
)
def test_grey_and_colour_in_one_folder(dictlearn, folder, flags, shape):
    images = [Image.fromarray(noise(8, 8)), Image.fromarray(noise(8, 8, 4) | 1)]
    for name, image in zip("ab", images, strict=True):
        image.save(f"{name}.png")
    result = dictlearn("extract-patches", ".", *flags)
    assert ("--color" in result.stderr) == (not flags)
    expected = [image.convert("RGB" if len(shape) == 3 else "L") for image in images]
    np.testing.assert_allclose(read()["patches"], np.array(expected), atol=0.51)


def test_missing_pixels_are_left_out(dictlearn, folder):
    image = np.float64(noise(16, 16))
    image[0, 0], image[0, 15], image[15, 0] = np.nan, -3.4e38, 1e300
    np.save("a.npy", image)
    assert (
        "warning: 3 of 4 patches hold NaN"
        in dictlearn("extract-patches", "a.npy", "--stride", 8).stderr
    )
    np.testing.assert_array_equal(read()["patches"], [image[8:, 8:]])


def test_a_truncated_file_is_named_and_the_rest_are_done(dictlearn, folder):
    for name in "abc":
        Image.fromarray(noise(64, 64)).save(f"{name}.png")
    (folder / "b.png").write_bytes((folder / "b.png").read_bytes()[:2000])
    result = dictlearn("extract-patches", ".", "--stride", 8, status=1)
    assert result.stderr.startswith("error: b.png")
    assert result.stderr.count("\n") == 1
    stored = read()
    assert stored["source_names"][stored["source"]].tolist() == [b"a.png"] * 64 + [b"c.png"] * 64


def test_a_whole_pipeline_through_standard_streams(dictlearn, folder):
    picture = io.BytesIO()
    Image.fromarray(noise(30, 30, 3)).save(picture, "png")
    patches = dictlearn("extract-patches", "-", "-o", "-", stdin=picture.getvalue()).data
    atoms = dictlearn("train", "-", "-o", "-", "--atoms", 9, "--steps", 2, stdin=patches).data
    montage = dictlearn("show-atoms", "-", "-o", "-", "--zoom", 2, stdin=atoms).data
    assert np.asarray(Image.open(io.BytesIO(montage))).shape == (3 * 17 + 1, 3 * 17 + 1, 3)
    assert not list(folder.iterdir())


@pytest.mark.parametrize("marking", ["gdal", "nodata", "alpha", "mask", "masks"])
def test_no_patch_touches_an_invalid_pixel(dictlearn, folder, marking):
    image, invalid = noise(12, 14) | 1, np.zeros((12, 14), bool)
    invalid[:, :3] = invalid[9, 10] = True
    flags = {"nodata": ["--nodata", 0], "mask": ["--mask", "a.png"], "masks": ["--mask", "masks"]}
    (folder / "masks").mkdir()
    for name in ("a.png", "masks/a.png"):
        Image.fromarray(invalid).save(name)
    pixels, options = image * ~invalid if marking in ("gdal", "nodata") else image, {}
    if marking == "gdal":
        options = {"extratags": [(42113, "s", 0, "0", True)]}
    if marking == "alpha":
        pixels = np.dstack([image, np.uint8(~invalid)])
        options = {"photometric": "minisblack", "extrasamples": ["unassalpha"]}
    tifffile.imwrite("a.tif", pixels, **options)
    line = ["a.tif", "--patch-size", 4, *flags.get(marking, [])]
    assert not dictlearn("extract-patches", *line).stderr
    expected = np.argwhere(~sliding_window_view(invalid, (4, 4)).any(axis=(2, 3)))
    np.testing.assert_array_equal(read()["position"], expected)
    trained = dictlearn("train", *line, "--atoms", 4, "--steps", 1, "--held-out", 0, "--json")
    assert trained.records[0]["n_patches"] == 9 * 11  # Each has a valid column, which train uses.


def test_a_mask_is_checked_and_never_overwritten(dictlearn, folder):
    Image.fromarray(noise(12, 14)).save("a.png")
    Image.new("L", (5, 5)).save("m.png")
    assert "same size" in dictlearn("extract-patches", "a.png", "--mask", "m.png", status=1).stderr
    line = ["train", "a.png", "--mask", "m.png", "-o", "m.png"]
    assert "overwrite" in dictlearn(*line, status=2).stderr


def test_masks_among_the_images_do_not_make_the_output_out_of_date(dictlearn, folder):
    (folder / "in").mkdir()
    Image.fromarray(noise(24, 24)).save("in/a.png")
    Image.fromarray(np.eye(24, k=20, dtype=bool)).save("in/a_mask.png")
    line = "extract-patches", "in", "--mask", "in", "--skip-existing", "--json"
    assert [dictlearn(*line).records[0]["status"] for _ in range(2)] == ["written", "skipped"]
