from pathlib import Path

import nibabel
import numpy as np
import pytest
import tifffile
from astropy.io import fits
from PIL import Image
from scipy import ndimage

from dictlearn_cli import deblur
from dictlearn_cli.arrays import chunks

PSF = np.outer([1, 4, 6, 4, 1], [1, 4, 6, 4, 1]).astype(np.uint8)


@pytest.fixture
def soft(grey, rng):
    blurred = ndimage.convolve(grey, PSF / PSF.sum())[40:80, 50:98]
    return (blurred + rng.normal(0, 2, blurred.shape)).clip(0, 255).round().astype(np.uint8)


def test_a_folder_that_holds_its_psf(dictlearn, folder, soft):
    Path("in").mkdir()
    Image.fromarray(soft).save("in/a.png")
    Image.fromarray(np.pad(PSF, (2, 7))).convert("RGB").save("in/psf.png")
    line = "deblur", "in", "--psf", "in/psf.png", "-o", "out", "--skip-existing"
    [record] = dictlearn(*line, "--json").records
    assert record["sigma"] == [pytest.approx(2, rel=0.25)]
    assert np.abs(Image.open("out/a.png") - deblur(soft, PSF).clip(0, 255)).max() < 0.51
    assert dictlearn(*line).stdout == ""
    Image.fromarray(PSF[1:-1, 1:-1]).save("in/psf.png")
    assert dictlearn(*line).stdout == "out/a.png\n"


@pytest.mark.parametrize(("axes", "name"), [("TZYX", "psf.npy"), ("ZTYX", "psf.tif")])
def test_each_volume_of_a_film_with_a_small_3d_psf(dictlearn, folder, soft, axes, name):
    film = np.stack([soft[:20, at : at + 20] for at in range(8)]).reshape(2, 4, 20, 20)
    film, psf = film.swapaxes(0, axes.index("T")).astype("f4"), np.stack([PSF, 4 * PSF, PSF])
    np.save("a.npy", film), np.save("psf.npy", psf)
    tifffile.imwrite("psf.tif", psf, photometric="rgb", planarconfig="separate")
    dictlearn("deblur", "a.npy", "--axes", axes, "--psf", name, "-o", "b.npy", "--sigma", 2)
    second, given = (one.take(1, axes.index("T")) for one in (np.load("b.npy"), film))
    np.testing.assert_array_equal(second, deblur(given, psf, sigma=2))


def test_a_stack_has_one_model_of_its_noise(dictlearn, folder, soft, rng):
    np.save("a.npy", soft + rng.normal(0, 3, (3, *soft.shape)))
    line = "deblur", "a.npy", "--psf", "gaussian:1", "-o", "b.npy", "--json", "--stack"
    for stack, models in ("auto", 1), ("planes", 3):
        [record] = dictlearn(*line, stack).records
        assert len({part["sigma"][0] for part in record["noise"]}) == models


def test_alpha_passes_and_hides(dictlearn, folder, soft):
    alpha = np.full_like(soft, 255)
    alpha[10:20, 10:20] = 0
    for name, hidden in ("a", 0), ("b", 200):
        Image.fromarray(np.dstack([np.where(alpha, soft, hidden), alpha])).save(f"{name}.png")
        dictlearn("deblur", f"{name}.png", "--psf", "disk:2", "-o", f"{name}2.png")
    first, second = (np.asarray(Image.open(name), int) for name in ("a2.png", "b2.png"))
    assert np.array_equal(first[..., 1], alpha)
    assert np.array_equal(second[..., 0] - first[..., 0], 200 * (alpha == 0))


def test_a_huge_plane_goes_by_region(dictlearn, folder, soft, monkeypatch):
    np.save("a.npy", wide := np.hstack([soft, soft[:, ::-1]] * 3).astype("f4"))
    whole = deblur(wide, "gaussian:1", sigma=2)
    monkeypatch.setattr(chunks, "LARGEST_PLANE", 1000), monkeypatch.setattr(chunks, "SIDE", 100)
    line = "deblur", "a.npy", "--psf", "gaussian:1", "-o", "b.npy", "--sigma", 2, "--json"
    assert len(dictlearn(*line).records[0]["noise"]) == 1
    assert 0 < np.abs(np.load("b.npy") - whole).mean() < 0.2


def test_a_huge_volume_goes_by_region(dictlearn, folder, soft, monkeypatch):
    wide = np.hstack([soft, soft[:, ::-1]] * 3)[:12]
    np.save("a.npy", volume := np.stack([wide, wide[::-1]]).astype("f4"))
    whole = deblur(volume, "gaussian:0.3,1,1", sigma=2)
    monkeypatch.setattr("dictlearn_cli.restore.deblur.MAX_SAMPLES", 1000)
    line = "deblur", "a.npy", "--axes", "ZYX", "--psf", "gaussian:0.3,1,1", "--sigma", 2
    assert len(dictlearn(*line, "-o", "b.npy", "--json").records[0]["noise"]) == 1
    assert 0 < np.abs(np.load("b.npy") - whole).mean() < 0.5
    refusal = dictlearn(*line, "-o", "c.npy", "--max-pixels", 5000, status=1).stderr
    assert "2x12x288 pixels is past the limit" in refusal


def test_the_flux_through_the_borders_is_reported(dictlearn, folder, rng):
    scene = np.zeros((32, 36))
    scene[10, 2], scene[22, 35] = 8e4, 4e4  # On the first column, and two beyond the last.
    picture = ndimage.convolve(scene, PSF / PSF.sum(), mode="constant")[:, 2:-2]
    np.save("a.npy", rng.normal(picture, 1)), np.save("psf.npy", PSF)
    line = "deblur", "a.npy", "--psf", "psf.npy", "-o", "b.npy", "--sigma", 1, "--json"
    [record] = dictlearn(*line).records
    assert record["flux_ratio"] == pytest.approx(np.load("b.npy").sum() / picture.sum(), abs=0.002)
    assert record["flux_left"] == pytest.approx(8e4 * 5 / 16 / picture.sum(), abs=0.03)
    assert record["flux_entered"] == pytest.approx(4e4 / 16 / picture.sum(), abs=0.02)


@pytest.mark.parametrize(
    ("dtype", "bits", "flags"), [("u2", 16, []), ("u2", 12, []), ("f4", 16, ["--dtype", "uint16"])]
)
def test_a_star_that_outgrows_its_type_keeps_its_flux(dictlearn, folder, rng, dtype, bits, flags):
    scene, flux = np.full((40, 40), 100.0), 6 * 2**bits
    scene[20, 20] += flux
    picture = rng.normal(ndimage.convolve(scene, PSF / PSF.sum()), 2).round().astype(dtype)
    tifffile.imwrite("a.tif", picture, bitspersample=12 if bits == 12 else None)
    np.save("psf.npy", PSF)
    dictlearn("deblur", "a.tif", "--psf", "psf.npy", "-o", "b.tif", "--sigma", 2, *flags)
    light = tifffile.imread("b.tif") - 100.0
    assert light.sum() == pytest.approx(flux, rel=0.01)
    assert light[19:22, 19:22].sum() > 0.85 * flux


def test_scaled_integers_get_a_new_slope(dictlearn, folder, rng):
    scene = np.full((32, 32), 20.0)
    scene[15:17, 15:17] = 1000
    picture = rng.normal(ndimage.gaussian_filter(scene, 1.5), 1)
    nibabel.save(nibabel.Nifti1Image(picture, np.eye(4), dtype="i2"), "a.nii")
    hdu = fits.PrimaryHDU(picture)
    hdu.scale("int16", "minmax"), hdu.writeto("a.fits")
    dictlearn("deblur", "a.nii", "a.fits", "--psf", "gaussian:1.5", "-o", "out", "--sigma", 1)
    assert nibabel.load("out/a.nii").get_data_dtype() == "i2"
    assert fits.getheader("out/a.fits")["BITPIX"] == 16
    for result in nibabel.load("out/a.nii").get_fdata(), fits.getdata("out/a.fits"):
        assert result[15:17, 15:17].mean() == pytest.approx(1000, rel=0.15)


def test_a_psf_is_taken_at_the_image_s_pixel_size(dictlearn, folder, soft):
    def save(name, pixels, micrometres):
        dots = 1 / micrometres, 1 / micrometres
        tifffile.imwrite(name, pixels, imagej=True, resolution=dots, metadata={"unit": "um"})

    line, arguments = np.exp(-(np.arange(-40, 41) ** 2) / 18), ("deblur", "a.tif", "-o", "b.tif")
    save("a.tif", soft.astype("f4"), 0.3), save("psf.tif", np.outer(line, line).astype("f4"), 0.1)
    dictlearn(*arguments, "--psf", "psf.tif")
    assert np.abs(tifffile.imread("b.tif") - deblur(soft, "gaussian:1.04")).mean() < 0.3
    save("psf.tif", PSF, 300)
    assert "calibration" in dictlearn(*arguments, "--psf", "psf.tif", status=1).stderr


def test_refusals(dictlearn, folder, picture):
    picture("a.png"), picture("psf.png", (3, 3))
    line = "deblur", "a.png", "-o"
    assert "psf is missing" in dictlearn(*line, "b.png", status=2).stderr
    assert "motion:LENGTH" in dictlearn(*line, "b.png", "--psf", "motion:a", status=2).stderr
    assert "would overwrite" in dictlearn(*line, "psf.png", "--psf", "psf.png", status=2).stderr
    assert "larger than" in dictlearn(*line, "b.png", "--psf", "disk:40", status=1).stderr
    assert not Path("b.png").exists()
