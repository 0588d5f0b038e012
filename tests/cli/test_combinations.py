"""Masks, nodata, stacks, sequences and formats, used together."""

from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from PIL import Image

from dictlearn_cli import denoise

QUICK = "--sigma", 10, "--quality", "draft"
NODATA = {"extratags": [(42113, "s", 0, "-9999")]}
DICTIONARY = Path(__file__).parents[1] / "fixtures" / "dictionary-v1.h5"


def save(name, array, axes=None):
    if name.endswith(".npy"):
        np.save(name, array)
    else:
        tifffile.imwrite(name, array, metadata={"axes": axes} if axes else {})


@pytest.mark.filterwarnings("ignore:.*stored as RGB")
@pytest.mark.parametrize(
    ("axes", "sizes", "name", "own", "named"),
    [
        ("TC", (3, 2), "m.ome.tif", "TC", True),
        ("TC", (3, 2), "m.ome.tif", "C", True),
        ("TC", (3, 2), "m.npy", "TC", False),
        ("TC", (3, 2), "m.npy", "T", False),
        ("TZ", (2, 2), "m.ome.tif", "ZT", True),
        ("ZT", (2, 2), "m.npy", "ZT", False),
        ("TZ", (2, 5), "m.ome.tif", "Z", True),
        ("T", (3,), "m.tif", "T", False),  # tifffile stores this as RGB.
    ],
)
def test_a_mask_lies_along_the_axes_that_it_has(
    dictlearn, folder, rng, axes, sizes, name, own, named
):
    noisy = rng.normal(100, 10, (*sizes, 16, 16)).astype(np.float32)
    marks = rng.random((*(sizes[axes.index(axis)] for axis in own), 16, 16)) < 0.1
    save("a.ome.tif", noisy, axes + "YX"), save(name, marks.astype(np.uint8), named * (own + "YX"))
    in_order = np.einsum(f"{own}YX->{''.join(axis for axis in axes if axis in own)}YX", marks)
    expected = in_order[*(slice(None) if axis in own else None for axis in axes)]
    dictlearn("inpaint", "a.ome.tif", "--mask", name, "-o", "b.npy", "--stack", "planes")
    assert ((np.load("b.npy") != noisy) == expected).all()


def test_stacks_are_compared_by_their_axes(dictlearn, folder, rng):
    stack = rng.integers(0, 255, (2, 2, 2, 12, 12), np.uint8)
    save("a.ome.tif", stack, "TZCYX"), save("b.npy", stack), save("c.npy", stack.reshape(8, 12, 12))
    save("b.ome.tif", stack.swapaxes(0, 2), "CZTYX")
    save("d.ome.tif", stack.swapaxes(0, 1), "ZTCYX")
    for name in "b.npy", "b.ome.tif", "d.ome.tif":
        assert dictlearn("compare", "a.ome.tif", name, "--json").records[0]["mse"] == 0
    assert "2x2 planes" in dictlearn("compare", "a.ome.tif", "c.npy", status=1).stderr


def test_a_zarr_is_one_mask(dictlearn, folder, picture):
    zarr = pytest.importorskip("zarr")
    zarr.save("m.zarr", np.eye(*picture("a.png").shape, dtype=np.uint8))
    line = "inpaint", "a.png", "--mask", "m.zarr", "-o", "b.png", "--json"
    assert dictlearn(*line).records[0]["missing"] == 24


def test_a_saved_nifti_mask_lies_over_its_volume(dictlearn, folder, rng):
    nibabel = pytest.importorskip("nibabel")
    volume, affine = rng.random((12, 10, 2), np.float32), np.diag([-2.0, 2, 3, 1])
    volume[3, 4, 1], affine[:3, 3] = np.nan, (5, 6, 7)
    nibabel.save(nibabel.Nifti1Image(volume, affine), "a.nii")
    dictlearn("inpaint", "a.nii", "-o", "b.nii", "--save-mask", "m.nii")
    mask = nibabel.load("m.nii")
    assert np.array_equal(mask.affine, affine) and mask.get_data_dtype() == np.uint8
    assert np.array_equal(mask.get_fdata(), 255 * np.isnan(volume))


def test_each_frame_of_a_sequence_has_its_mask(dictlearn, folder, picture):
    marks = np.zeros((4, 24, 24), bool)
    marks[0, 3:6, 4:9] = marks[2] = marks[3, 12] = True
    Path("masks").mkdir()
    for number, marked in enumerate(marks):
        clean = picture(name := f"in/t{number}.png")
        Image.fromarray(np.where(marked, 0, clean)).save(name)
        Image.fromarray(marked).save(f"masks/t{number}.png")
    line = "inpaint", "in", "-o", "out", "--sequence", "--mask", "masks", "--skip-existing"
    dictlearn(*line, "--save-mask", "saved")
    assert np.array_equal([Image.open(f"saved/t{at}.png") for at in range(4)], 255 * marks)
    assert (
        np.abs(np.array([Image.open(f"out/t{at}.png") for at in range(4)], int) - clean).max() < 9
    )
    assert dictlearn(*line).stdout == ""
    Image.fromarray(marks[0]).save("masks/t3.png")
    assert len(dictlearn(*line).stdout.split()) == 4
    dictlearn(*line, "--save-mask", "all.tif")
    assert np.array_equal(tifffile.imread("all.tif"), 255 * marks[[0, 1, 2, 0]])


def test_names_are_matched_across_double_suffixes(dictlearn, folder, picture):
    picture("in/a.bmp")
    dictlearn("degrade", "in", "-o", "holed", "--missing", 0.1, "--format", "ome-tiff")
    dictlearn("inpaint", "holed", "--mask", "holed.masks", "-o", "out")
    assert dictlearn("compare", "in", "out", "--json").records[0]["image"] == "out/a.ome.tif"
    Path("holed.masks/a.ome.tif.png").rename("holed.masks/a_mask.png")
    dictlearn("inpaint", "holed", "--mask", "holed.masks", "-o", "out")


def test_no_valid_pixel_becomes_nodata(dictlearn, folder):
    steps = np.ones((32, 32), np.uint8)
    steps[:4], steps[:, 16:] = 0, 250
    Image.fromarray(steps).save("a.png")
    dictlearn("deblur", "a.png", "-o", "b.png", "--psf", "gaussian:1", "--sigma", 1, "--nodata", 0)
    assert np.array_equal(np.asarray(Image.open("b.png")) == 0, steps == 0)


@pytest.mark.parametrize(
    ("gap", "line", "warning"),
    [
        (np.nan, ("denoise", "-o", "b.tif", "--dtype", "int16", *QUICK), "NaN becomes 0"),
        (-9999, ("denoise", "-o", "b.npy", *QUICK), "cannot keep the input's nodata tag"),
        (np.nan, ("denoise", "-o", "b.tif", "--nodata", "nan", *QUICK), ""),
    ],
)
def test_it_is_said_when_gaps_become_values(dictlearn, folder, picture, gap, line, warning):
    pixels = picture("a.png", sigma=10).astype(np.float32)
    pixels[:3] = gap
    tifffile.imwrite("a.tif", pixels, **NODATA)
    said = dictlearn(*line, "a.tif").stderr
    assert warning in said and said.count("warning") == bool(warning)


def test_another_dataset_of_the_same_file_is_not_up_to_date(dictlearn, folder, picture):
    with h5py.File("a.h5", "w") as file:
        file["a"], file["b"] = picture("a.png"), picture("b.png", seed=1)
        file["p"], file["q"] = np.ones((3, 3)), np.eye(3)
    line = "deblur", "-o", "b.tif", "--sigma", 1, "--skip-existing"
    for image, psf, done in ("a", "p", 1), ("a", "p", 0), ("b", "p", 1), ("b", "q", 1):
        assert (
            len(dictlearn(*line, f"a.h5:/{image}", "--psf", f"a.h5:/{psf}").stdout.split()) == done
        )


def test_leading_channels_are_no_colours_as_in_python(dictlearn, folder, colour, rng):
    np.save("a.npy", noisy := rng.normal(colour[:48, :48].transpose(2, 0, 1), 10))
    dictlearn("denoise", "a.npy", "--axes", "CYX", "-o", "b.npy", *QUICK)
    assert np.array_equal(np.load("b.npy"), denoise(noisy, axes="CYX", sigma=10, quality="draft"))


def test_the_mask_of_an_animation_is_saved_as_one(dictlearn, folder, picture):
    first, second = (Image.fromarray(picture("in/a.png", seed=seed)) for seed in (0, 1))
    first.save("in/a.png", save_all=True, append_images=[second])
    marks = np.zeros((2, 24, 24), np.uint8)
    marks[1, 4:7] = 1
    np.save("m.npy", marks)
    dictlearn("inpaint", "in", "--mask", "m.npy", "-o", "out", "--save-mask", "saved")
    dictlearn("inpaint", "in", "--mask", "saved", "-o", "again", "--save-mask", "m.tif")
    assert np.array_equal(tifffile.imread("m.tif"), 255 * marks)


def test_every_frame_of_a_sequence_that_fails_is_accounted_for(dictlearn, folder, rng):
    for number in range(3):
        tags = {} if number else NODATA
        tifffile.imwrite(f"t{number}.tif", rng.random((16, 16), np.float32), **tags)
    line = "denoise", "t0.tif", "t1.tif", "t2.tif", "-o", "out", "--sequence", "--json"
    result = dictlearn(*line, status=1)
    assert [record["status"] for record in result.records] == ["failed"] * 3
    assert result.stderr.count("not one sequence") == 1


@pytest.mark.parametrize(("top", "refused"), [(260, False), (300, True), (4095, True)])
def test_a_type_that_clips_the_picture_away_is_refused(dictlearn, folder, top, refused):
    ramp = np.linspace(0, top, 64).astype(np.int16).reshape(8, 8)
    ramp[0, 0] = -9999
    tifffile.imwrite("a.tif", ramp, **NODATA)
    result = dictlearn(
        "degrade", "a.tif", "-o", "b.tif", "--sigma", 0, "--dtype", "uint8", status=int(refused)
    )
    assert ("to 255 in uint8" in result.stderr) == refused
    assert (folder / "b.tif").exists() != refused
