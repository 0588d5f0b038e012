import json
import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage

from dictlearn_cli import inpaint
from dictlearn_cli.arrays import chunks

SCRATCH = np.zeros((24, 24), bool)
SCRATCH[10:12, 3:20] = True


def save_scratched(picture, path, scratch=SCRATCH):
    clean = picture(path)
    Image.fromarray(np.where(scratch, 0, clean)).save(path)
    return clean


def assert_mended(pixels, clean, scratch=SCRATCH):
    assert np.array_equal(np.asarray(pixels)[~scratch], clean[~scratch])
    assert np.abs(np.asarray(pixels, float) - clean).max() < 15


def layers(*channels):
    planes = [np.broadcast_to(channel, SCRATCH.shape) for channel in channels]
    return Image.fromarray(np.dstack(planes).astype(np.uint8))


def palette_mask():
    mask = Image.fromarray(SCRATCH.astype(np.uint8))
    mask.putpalette([0, 0, 0, 128, 0, 0])
    return mask


MASKS = {
    "0 and 255": lambda: Image.fromarray(SCRATCH * np.uint8(255)),
    "0 and 1": lambda: Image.fromarray(SCRATCH.astype(np.uint8)),
    "1-bit": lambda: Image.fromarray(SCRATCH),
    "16-bit": lambda: Image.fromarray(SCRATCH * np.uint16(256)),
    "palette": palette_mask,
    "blue": lambda: layers(0, 0, SCRATCH),
    "opaque RGBA": lambda: layers(SCRATCH * 255, 0, 0, 255),
    "black on a transparent layer": lambda: layers(0, 0, 0, SCRATCH * 255),
    "white on a transparent layer": lambda: layers(255, 255, 255, SCRATCH * 255),
}


@pytest.mark.parametrize("kind", MASKS)
def test_masks_as_people_save_them(dictlearn, folder, picture, kind):
    clean = save_scratched(picture, "a.png")
    MASKS[kind]().save("mask.png")
    [record] = dictlearn("inpaint", "a.png", "--mask", "mask.png", "-o", "b.png", "--json").records
    assert record["missing"] == SCRATCH.sum()
    assert_mended(Image.open("b.png"), clean)


def test_one_mask_serves_a_folder_that_holds_it(dictlearn, folder, picture):
    clean = save_scratched(picture, "in/a.png")
    picture("in/wrong size.png", (24, 25))
    np.save("in/mask.npy", SCRATCH)
    result = dictlearn("inpaint", "in", "--mask", "in/mask.npy", "-o", "out", status=1)
    assert result.stdout == "out/a.png\n"
    assert "in/wrong size.png: the mask in/mask.npy is 24x24 pixels, but the" in result.stderr
    assert_mended(Image.open("out/a.png"), clean)


@pytest.mark.parametrize(("masks", "ending"), [("masks", ""), ("in", "_mask")])
def test_masks_are_matched_by_name(dictlearn, folder, picture, masks, ending):
    scratches = {"a": SCRATCH, "sub/a": SCRATCH.T}
    Path(masks, "sub").mkdir(parents=True)
    for name, scratch in scratches.items():
        clean = save_scratched(picture, f"in/{name}.tif", scratch)
        Image.fromarray(scratch).save(f"{masks}/{name}{ending}.png")
    picture("in/without.png")
    result = dictlearn("inpaint", "in", "--mask", masks, "-o", "out", status=1)
    assert result.stderr.startswith(f"error: in/without.png: {masks}/without_mask.png: ")
    assert result.stdout.split() == ["out/a.tif", "out/sub/a.tif"]
    for name, scratch in scratches.items():
        assert_mended(Image.open(f"out/{name}.tif"), clean, scratch)


def test_it_finds_the_masks_of_degrade_and_notices_a_newer_one(dictlearn, folder, picture):
    clean = picture("in/a.png"), picture("in/a.bmp")
    dictlearn("degrade", "in", "-o", "holed", "--missing", 0.3)
    line = ("inpaint", "holed", "--mask", "holed.masks", "-o", "out", "--skip-existing")
    dictlearn(*line)
    assert_mended(Image.open("out/a.bmp"), clean[1], np.array(Image.open("holed/a.bmp")) == 0)
    later = Path("out/a.png").stat().st_mtime + 1
    os.utime("holed.masks/a.png", (later, later))
    assert dictlearn(*line).stdout == "out/a.png\n"


def test_nan_and_infinity_need_no_mask(dictlearn, folder, picture):
    clean = picture("a.png") + 1 / 3
    np.save("a.npy", np.where(SCRATCH, np.where(np.arange(24) < 9, np.inf, np.nan), clean))
    dictlearn("inpaint", "a.npy", "-o", "b.npy")
    assert_mended(np.load("b.npy"), clean)


def test_a_stack_takes_one_mask_or_one_per_plane(dictlearn, folder, picture):
    clean, scratches = picture("a.png"), np.array([SCRATCH, SCRATCH.T])
    np.save("a.npy", np.where(scratches, 0, clean))
    np.save("each.npy", scratches), np.save("both.npy", SCRATCH | SCRATCH.T)
    np.save("three.npy", scratches[[0, 1, 1]])
    line = ("inpaint", "a.npy", "--axes", "ZYX", "-o", "b.npy", "--mask")
    dictlearn(*line, "each.npy")
    assert_mended(np.load("b.npy")[1], clean, SCRATCH.T)
    dictlearn(*line, "both.npy")
    assert_mended(np.load("b.npy")[1], clean, SCRATCH | SCRATCH.T)
    assert "has 3 planes, but the image has 2" in dictlearn(*line, "three.npy", status=1).stderr


def test_refusals(dictlearn, folder, picture):
    picture("a.png"), picture("full.png")
    line = ("inpaint", "a.png", "--mask", "full.png", "-o")
    assert "marks every pixel as missing" in dictlearn(*line, "b.png", status=1).stderr
    assert "would overwrite the input full.png" in dictlearn(*line, "full.png", status=2).stderr
    assert "give --mask" in dictlearn("inpaint", "a.png", "-o", "b.png", status=1).stderr
    assert not Path("b.png").exists()


def test_a_mask_that_looks_inverted_gets_a_warning(dictlearn, folder, picture):
    save_scratched(picture, "a.png")
    for marked, warned in (SCRATCH, False), (~SCRATCH, True):
        Image.fromarray(marked).save("mask.png")
        result = dictlearn("inpaint", "a.png", "--mask", "mask.png", "-o", "b.png")
        assert ("if it is inverted" in result.stderr) == warned


@pytest.mark.parametrize("kind", [kind for kind in MASKS if kind != "palette"])
def test_python_takes_the_same_masks_as_arrays(folder, picture, kind):
    clean = picture("a.png")
    assert_mended(inpaint(np.where(SCRATCH, 0, clean), MASKS[kind]()), clean)


@pytest.mark.parametrize("name", ["mask.jpg", "mask.webp", "mask.tif"])
def test_a_lossy_mask_is_what_was_painted_and_can_be_grown(dictlearn, folder, picture, name):
    clean = save_scratched(picture, "a.png")
    Image.fromarray(SCRATCH * np.uint8(255)).save(name, quality=60, compression="jpeg")
    line = "inpaint", "a.png", "--mask", name, "-o", "b.png", "--json"
    assert dictlearn(*line).records[0]["missing"] == 2 * 17
    assert_mended(Image.open("b.png"), clean)
    assert dictlearn(*line, "--grow", 1).records[0]["missing"] == 4 * 19


def test_what_is_transparent_is_no_source(dictlearn, folder, picture):
    clean, alpha = picture("a.png"), np.full(SCRATCH.shape, 255)
    alpha[12:16] = 0
    layers(np.where(SCRATCH | (alpha == 0), 255, clean), alpha).save("a.png")
    Image.fromarray(SCRATCH).save("mask.png")
    dictlearn("inpaint", "a.png", "--mask", "mask.png", "-o", "b.png")
    grey, opacity = np.moveaxis(np.asarray(Image.open("b.png")), 2, 0)
    assert np.array_equal(opacity, alpha)
    assert_mended(grey, np.where(alpha, clean, 255))


def test_found_dust_is_saved_as_masks_that_give_the_same_result(dictlearn, folder, colour, psnr):
    clean, dust = colour[60:124, 60:140].astype(np.uint8), np.zeros((64, 80), bool)
    dust[8:11, 10:13] = dust[40:44, 60:63] = dust[np.arange(10, 60), np.arange(10, 60) // 2] = True
    Path("in").mkdir()
    Image.fromarray(np.where(dust[..., None], 255, clean)).save("in/a.png")
    Image.fromarray(clean).save("in/clean.bmp")
    line = "inpaint", "in", "--find", "dust", "--save-mask", "found", "-o", "out", "--skip-existing"
    result = dictlearn(*line, "--json")
    found = np.asarray(Image.open("found/a.png")) == 255
    assert found[dust].mean() > 0.9 and found[~ndimage.binary_dilation(dust)].mean() < 0.005
    record = json.loads(result.stdout.splitlines()[0])
    assert (record["dust_pixels"], record["dust_share"]) == (found.sum(), found.mean())
    assert f"on {found.sum()} pixels" in result.stderr
    assert np.count_nonzero(Image.open("found/clean.bmp.png")) < 10
    assert psnr(np.asarray(Image.open("out/a.png"), float), clean) > 38
    assert dictlearn(*line).stdout == ""
    dictlearn("inpaint", "in", "--mask", "found", "-o", "again")
    assert np.array_equal(Image.open("again/a.png"), Image.open("out/a.png"))


def test_a_stack_saves_a_mask_for_each_plane(dictlearn, folder, picture):
    scratches = np.array([SCRATCH, SCRATCH.T])
    np.save("a.npy", damaged := np.where(scratches, np.nan, picture("a.png")))
    dictlearn("inpaint", "a.npy", "-o", "b.npy", "--save-mask", "masks/")
    np.testing.assert_array_equal(np.load("b.npy"), inpaint(damaged, axes="ZYX", save_mask="m.tif"))
    for name in "masks/a.npy.tif", "m.tif":
        assert np.array_equal(tifffile.imread(name), 255 * scratches)


def test_a_huge_plane_goes_by_region(dictlearn, folder, picture, monkeypatch):
    clean, scratch = picture("a.png", (24, 300)), np.zeros((24, 300), bool)
    scratch[10:12, 130:170] = True
    np.save("a.npy", np.where(scratch, 0, clean)), np.save("mask.npy", scratch)
    monkeypatch.setattr(chunks, "LARGEST_PLANE", 1000), monkeypatch.setattr(chunks, "SIDE", 100)
    line = "inpaint", "a.npy", "--mask", "mask.npy", "-o", "b.npy", "--save-mask", "m.png", "--json"
    assert dictlearn(*line).records[0]["missing"] == scratch.sum()
    assert_mended(np.load("b.npy"), clean, scratch)
    assert np.array_equal(Image.open("m.png"), 255 * scratch)
