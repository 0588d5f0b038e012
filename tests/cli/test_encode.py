"""`encode` and `reconstruct`. With a complete orthogonal dictionary, the pair is the identity."""

import io
import os
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.fft import dct
from scipy.sparse import csr_array

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.arrays.preprocessing import Preprocessing
from dictlearn_cli.io.dictionary_file import save_dictionary
from dictlearn_cli.tasks import encode, reconstruct

EXACT = {"penalty": "l1", "lambda": 1e-7}
FIXTURES = Path(__file__).parents[1] / "fixtures"


def basis(size=(4, 4), channels=1, settings=EXACT, preprocessing=None):
    atoms = dct(np.eye(np.prod(size) * channels), norm="ortho").astype(np.float32)
    steps = preprocessing or Preprocessing()
    save_dictionary("d.h5", Dictionary(atoms, size, channels, steps, settings))
    return atoms


def noise(*shape, dtype="uint8"):
    return np.random.default_rng(0).integers(0, 256, shape).astype(dtype)


def matrix(key="000000", path="codes.h5"):
    with h5py.File(path) as file:
        stored = file["images"][key]
        arrays = tuple(stored[name][()] for name in ("data", "indices", "indptr"))
        return csr_array(arrays, shape=tuple(stored["shape"])).toarray()


@pytest.fixture
def small_tasks(monkeypatch):
    monkeypatch.setattr(encode, "VALUES_PER_TASK", 500)
    monkeypatch.setattr(reconstruct, "RUN_VALUES", 700)


@pytest.fixture
def round_trip(dictlearn, folder):
    def run(image, *flags):
        np.save("a.npy", image)
        dictlearn("encode", "a.npy", "-d", "d.h5", *flags)
        dictlearn("reconstruct", "codes.h5", "-o", "b.npy")
        return np.load("b.npy")

    return run


@pytest.mark.parametrize(
    ("shape", "stride"),
    [
        ((8, 20), 4),
        ((8, 8), 1),
        ((21, 19), 5),
        ((16, 16), 8),
        ((5, 40), 3),
        ((1, 256), 8),
        ((1, 1), 2),
    ],
)
def test_every_shape_comes_back(round_trip, shape, stride):
    basis((8, 8))
    assert_array_equal(round_trip(noise(*shape), "--stride", stride), noise(*shape), strict=True)


@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("atom_channels", [1, 3])
def test_any_channels_with_grey_or_colour_atoms(round_trip, small_tasks, channels, atom_channels):
    basis((3, 4), atom_channels)
    assert_array_equal(round_trip(noise(9, 11, channels)), noise(9, 11, channels))


@pytest.mark.parametrize("size", [(4, 4), (2, 4, 4), (4, 2, 2)])
@pytest.mark.parametrize("shape", [(9, 11), (3, 9, 11), (2, 5, 9, 11, 2)])
def test_stacks_by_plane_and_by_volume(round_trip, small_tasks, size, shape):
    basis(size)
    assert_array_equal(round_trip(noise(*shape)), noise(*shape))


@pytest.mark.parametrize("dtype", ["int8", "int16", "uint16", "int32", "float32"])
def test_types_and_extremes_do_not_wrap(round_trip, dtype):
    basis()
    image = np.full((12, 12), 0 if dtype == "uint16" else -128, dtype)
    image[3:7, 3:7] = {"int8": 127, "int16": 32767}.get(dtype, 65535)
    rebuilt = round_trip(image)
    assert rebuilt.dtype == dtype
    assert_allclose(rebuilt, image, atol=0.1)


def test_a_constant_image_has_zero_codes(round_trip):
    basis()
    assert (round_trip(np.full((9, 9), 77, np.uint8)) == 77).all()
    assert not matrix().any()


def test_the_stored_lambda_and_preprocessing_are_the_defaults(dictlearn, round_trip):
    atoms = basis(settings={"penalty": "l1", "lambda": 0.05, "stride": 1})
    image = noise(4, 8, dtype=float)
    patches = np.array([image[:, left : left + 4].ravel() for left in (0, 2, 4)])
    patches -= patches.mean(axis=1, keepdims=True)
    projections = patches / np.linalg.norm(patches, axis=1, keepdims=True) @ atoms.T
    for flags, scale, lam in (((), 1, 0.05), ((), 2000, 0.05), (("--lambda", 0.2), 1, 0.2)):
        round_trip(scale * image, *flags, "--no-refit")
        shrunk = np.sign(projections) * np.maximum(np.abs(projections) - lam, 0)
        assert_allclose(matrix(), shrunk, atol=2e-3)
    assert "lambda: 0.05" in dictlearn("encode", "-d", "d.h5", "--print-config").stdout
    round_trip(image, "--sparsity", 2)
    assert (np.count_nonzero(matrix(), axis=1) == 2).all()


@pytest.mark.parametrize(
    ("stored", "flags", "refitted"),
    [
        (None, [], True),
        (False, [], False),
        (False, ["--refit"], True),
        (None, ["--patch-size", "whole"], False),
        (None, ["--vectors"], False),
    ],
)
def test_only_image_patches_are_refitted_by_default(round_trip, stored, flags, refitted):
    atoms = basis(settings={"lambda": 0.05, "refit": stored})
    image = noise(1, 16, dtype=float) if "--vectors" in flags else noise(4, 4, dtype=float)
    round_trip(image, *flags)
    centred = image.ravel() - image.mean()
    projections, (code,) = atoms @ centred / np.linalg.norm(centred), matrix()
    shrinkage = abs(projections - code)[code != 0]
    assert_allclose(shrinkage, 0 if refitted else 0.05, atol=2e-3)


def test_the_reported_error_is_that_of_the_rebuilt_patches(dictlearn, round_trip):
    basis()
    image = noise(4, 8, dtype=float) * [1, 1, 1, 1, 9, 9, 9, 9]
    flags = "--sparsity", 3, "--stride", 4
    error = (round_trip(image, *flags) - image).reshape(4, 2, 4)
    (record,) = dictlearn("encode", "a.npy", "-d", "d.h5", *flags, "--json").records
    relative = np.mean(error**2, axis=(0, 2)) / image.reshape(4, 2, 4).var(axis=(0, 2))
    assert record["rms_error"] == pytest.approx(np.sqrt(np.mean(error**2)), 1e-4)
    assert record["relative_error"] == pytest.approx(np.sqrt(relative.mean()), 1e-4)


def test_the_error_target_is_in_the_images_units(round_trip):
    basis()
    image = noise(8, 8, dtype="float32")
    image[:4, :4] /= 100
    error = round_trip(image, "--max-error", 20, "--stride", 4) - image
    rms = np.sqrt((error.reshape(2, 4, 2, 4) ** 2).mean(axis=(1, 3))).ravel()
    assert (rms <= 20).all() and (rms[1:] > 10).all()
    assert not matrix()[0].any()


def test_a_tree_keeps_its_names_alpha_and_metadata(dictlearn, folder, small_tasks):
    basis()
    Path("in/sub").mkdir(parents=True)
    odd = os.fsdecode(b"\xff\xc3\xa9 \n.png")
    Image.fromarray(noise(19, 21, 4) | 1).save(f"in/sub/{odd}", dpi=(254, 254))
    metadata = {"axes": "ZYX", "spacing": 0.5}
    tifffile.imwrite("in/a.tif", noise(3, 9, 11, dtype="uint16"), imagej=True, metadata=metadata)
    dictlearn("encode", "in", "-d", "d.h5")
    written = dictlearn("reconstruct", "codes.h5", "-o", "out", "--json").records
    assert [record["output"] for record in written] == ["out/a.tif", f"out/sub/{odd}"]
    with Image.open(f"out/sub/{odd}") as picture, tifffile.TiffFile("out/a.tif") as stack:
        assert_array_equal(picture, noise(19, 21, 4) | 1)
        assert picture.info["dpi"] == pytest.approx((254, 254))
        assert_array_equal(stack.asarray(), noise(3, 9, 11, dtype="uint16"), strict=True)
        assert stack.imagej_metadata["spacing"] == 0.5
    assert dictlearn("reconstruct", "codes.h5", "-o", "out", "--skip-existing").stdout == ""
    assert "name a folder" in dictlearn("reconstruct", "codes.h5", "-o", "a.png", status=2).stderr


@pytest.mark.parametrize(
    ("shape", "size"), [((70, 16), (16,)), ((70, 16), (4, 4)), ((70, 4, 4, 3), (4, 4))]
)
def test_a_patch_file_comes_back_as_one(dictlearn, folder, small_tasks, shape, size):
    basis(size)
    with h5py.File("p.h5", "w") as file:
        file["patches"] = noise(*shape)
    dictlearn("encode", "p.h5", "-d", "d.h5")
    dictlearn("reconstruct", "codes.h5", "-o", "q.h5")
    with h5py.File("q.h5") as file:
        assert_allclose(file["patches"][()].ravel(), noise(*shape).ravel(), atol=1e-2)
    basis((3, 3))
    assert "9 atoms" in dictlearn("encode", "p.h5", "-d", "d.h5", status=1).stderr


@pytest.mark.parametrize(("size", "atom_channels"), [((4, 4), 1), ((4, 4), 3), ((2, 3, 3), 1)])
@pytest.mark.parametrize(
    ("dtype", "nodata"), [("float32", np.nan), ("int16", -9999), ("int32", 1 - 2**31)]
)
def test_invalid_pixels_come_back_as_such_and_the_others_exactly(
    dictlearn, folder, small_tasks, size, atom_channels, dtype, nodata
):
    basis(size, atom_channels)
    stack = noise(5, 13, 11, dtype=dtype)
    stack[2, :6] = stack[3, 7, 7] = nodata
    tags = [(42113, "s", 0, str(nodata), True)]
    tifffile.imwrite("a.tif", stack, photometric="minisblack", extratags=tags)
    assert not dictlearn("encode", "a.tif", "-d", "d.h5").stderr
    dictlearn("reconstruct", "codes.h5", "-o", "b.tif")
    assert_allclose(tifffile.imread("b.tif"), stack, atol=0.01, rtol=0)


def test_packed_pictures_keep_their_own_missing_pixels(dictlearn, folder):
    basis()
    pictures = noise(3, 9, 11, dtype="float32")
    pictures[1, 2:4, 5] = np.nan
    for number, picture in enumerate(pictures):
        np.save(f"{number}.npy", picture)
    dictlearn("encode", "0.npy", "1.npy", "2.npy", "-d", "d.h5", "--pack")
    dictlearn("reconstruct", "codes.h5", "-o", "out", "--no-fill")
    assert_allclose([np.load(f"out/{number}.npy") for number in range(3)], pictures, atol=0.01)


def test_version_3_of_the_codes_file_stays_readable(dictlearn, folder):
    dictlearn("reconstruct", FIXTURES / "codes-v3.h5", "-o", "out", "--no-fill")
    assert_allclose(np.load("out/gap.npy"), [[0, 1, 2], [3, np.nan, 5]], atol=0.01)


def test_threads_do_not_change_a_byte(dictlearn, folder, small_tasks):
    basis(settings={})
    np.save("a.npy", noise(3, 30, 40))
    np.save("b.npy", noise(9, 9))
    one, two = (
        dictlearn("encode", "a.npy", "b.npy", "-d", "d.h5", "-o", "-", "--threads", threads).data
        for threads in (1, 2)
    )
    assert one == two


def test_through_pipes(dictlearn, folder):
    basis()
    Image.fromarray(noise(9, 11)).save("a.bmp")
    codes = dictlearn("encode", "-", "-d", "d.h5", "-o", "-", stdin=Path("a.bmp").read_bytes()).data
    rebuilt = Image.open(io.BytesIO(dictlearn("reconstruct", "-", "-o", "-", stdin=codes).data))
    assert rebuilt.format == "BMP"
    assert_array_equal(rebuilt, noise(9, 11))
    assert dictlearn("reconstruct", "-", "-o", "out", stdin=codes).stdout == "out/stdin.bmp\n"


def test_bad_inputs_are_named_and_the_rest_are_coded(dictlearn, folder, small_tasks):
    basis()
    stack = noise(3, 9, 11, dtype="float32")
    np.save("good.npy", stack)
    tifffile.imwrite("late.tif", stack, photometric="minisblack", compression="zlib")
    with tifffile.TiffFile("late.tif") as file:
        last_plane = file.pages[-1].dataoffsets[0]
    with Path("late.tif").open("r+b") as file:
        file.seek(last_plane)
        file.write(bytes(20))
    Path("cut.npy").write_bytes(Path("good.npy").read_bytes()[:300])
    errors = dictlearn("encode", "cut.npy", "late.tif", "good.npy", "-d", "d.h5", status=1).stderr
    cut, late = errors.splitlines()
    assert "cut.npy" in cut and "late.tif" in late
    assert dictlearn("reconstruct", "codes.h5", "-o", "out").stdout == "out/good.npy\n"
    older = Path("codes.h5").read_bytes()
    dictlearn("encode", "late.tif", "-d", "d.h5", status=1)
    assert Path("codes.h5").read_bytes() == older


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("encode a.npy -d d.h5 --stride 5", 2, "stride"),
        ("encode a.npy -d d.h5 --sparsity 17", 2, "16 atoms"),
        ("encode a.npy -d d.h5 --patch-size 8", 2, "patch-size"),
        ("encode a.npy -d d.h5 -o d.h5", 2, "overwrite"),
        ("encode a.npy -d codes.h5 -o other.h5", 1, "a codes file"),
        ("reconstruct d.h5 -o b.png", 1, "a dictionary file"),
        ("reconstruct codes.h5 -o codes.h5", 2, "overwrite"),
        ("reconstruct codes.h5 -o b.png --max-pixels 50", 1, "--max-pixels"),
    ],
)
def test_refusals(dictlearn, round_trip, arguments, status, words):
    basis()
    round_trip(noise(9, 9))
    (line,) = dictlearn(*arguments.split(), status=status).stderr.splitlines()
    assert words in line


@pytest.mark.parametrize(
    "name", ["../x.npy", "{folder}/x.npy", "a/../../x.npy", "..", "", "//x.npy"]
)
def test_a_stored_name_cannot_leave_the_output_folder(dictlearn, folder, round_trip, name):
    basis()
    round_trip(noise(9, 9))
    with h5py.File("codes.h5", "r+") as file:
        file["images/000000"].attrs["name"] = name.format(folder=folder)
    written = Path(dictlearn("reconstruct", "codes.h5", "-o", "out/").stdout.strip())
    assert written.resolve().is_relative_to(folder / "out") and written.is_file()


def test_version_1_of_the_codes_file_stays_readable(dictlearn, folder):
    dictlearn("reconstruct", FIXTURES / "codes-v1.h5", "-o", "out")
    with Image.open("out/ramp.png") as picture:
        assert_array_equal(picture, np.arange(24).reshape(3, 4, 2) * 10)


def test_metadata_larger_than_an_ordinary_hdf5_attribute_survives(dictlearn, folder):
    basis()
    Image.fromarray(noise(9, 9)).save("a.png", icc_profile=noise(200_000).tobytes())
    dictlearn("encode", "a.png", "-d", "d.h5")
    dictlearn("reconstruct", "codes.h5", "-o", "b.png")
    with Image.open("b.png") as picture:
        assert picture.info["icc_profile"] == noise(200_000).tobytes()


def test_imported_atoms_that_are_not_square(dictlearn, folder):
    np.save("d.npy", np.eye(6))
    np.save("a.npy", noise(9, 11))
    assert "--patch-size" in dictlearn("encode", "a.npy", "-d", "d.npy", status=1).stderr
    dictlearn("encode", "a.npy", "-d", "d.npy", "--patch-size", "2x3", "--sparsity", 6)
    dictlearn("reconstruct", "codes.h5", "-o", "b.npy")
    assert_array_equal(np.load("b.npy"), noise(9, 11))
