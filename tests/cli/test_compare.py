import numpy as np
import pytest
import tifffile
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from dictlearn_cli.tasks.review import side_by_side


def test_scores_are_those_of_scikit_image(dictlearn, folder, picture):
    clean, noisy = picture("a.png", (40, 50, 3)), picture("b.png", (40, 50, 3), sigma=12)
    psnr = peak_signal_noise_ratio(clean, noisy)
    ssim = structural_similarity(
        clean, noisy, channel_axis=2, gaussian_weights=True, use_sample_covariance=False
    )
    [record] = dictlearn("compare", "a.png", "b.png", "--json").records
    assert [record[key] for key in ("psnr", "ssim", "peak")] == pytest.approx([psnr, ssim, 255])
    text = dictlearn("compare", "a.png", "b.png").stdout
    shift = noisy.mean() - clean.mean()
    assert text == f"PSNR {psnr:.2f} dB (peak 255)  SSIM {ssim:.4f}  mean {shift:+.3g}\n"


def test_every_plane_counts_and_the_peak_can_be_given(dictlearn, folder):
    stack = np.zeros((9, 16, 16), np.uint16)
    np.save("a.npy", stack)
    stack[-1] = 30
    np.save("b.npy", stack)
    [record] = dictlearn("compare", "a.npy", "b.npy", "--peak", 1000, "--json").records
    assert (record["mse"], record["psnr"]) == pytest.approx((100, 40))
    assert (record["mean_shift"], record["worst_plane_shift"]) == pytest.approx((30 / 9, 30))


@pytest.mark.parametrize(("gap", "flags"), [(np.nan, ()), (-9999, ()), (-5, ("--nodata", -5))])
def test_only_pixels_valid_in_both_are_scored(dictlearn, folder, rng, gap, flags):
    clean = rng.uniform(0, 1, (2, 40, 40)).astype(np.float32)
    noisy = clean + rng.normal(0, 0.1, clean.shape).astype(np.float32)
    kept = clean[1, 10:, :30], noisy[1, 10:, :30]
    clean[0], clean[1, :10], noisy[1, :, 30:] = gap, gap, np.inf
    tifffile.imwrite("a.tif", clean, extratags=[(42113, "s", 0, "-9999")])
    np.save("b.npy", noisy)
    [record] = dictlearn("compare", "a.tif", "b.npy", "--json", *flags).records
    ssim = structural_similarity(
        *kept, data_range=1, gaussian_weights=True, use_sample_covariance=False
    )
    assert record["psnr"] == pytest.approx(peak_signal_noise_ratio(*kept, data_range=1))
    assert record["ssim"] == pytest.approx(ssim, abs=0.01)  # Windows at the rim count here too.
    assert (record["peak"], record["valid_share"]) == (1, 900 / 3200)
    result = dictlearn("compare", "a.tif", "b.npy", "-o", "c.png", *flags)
    assert "71.9% left out" in result.stdout
    assert not result.stderr


def test_a_default_peak_far_above_the_data_gets_a_warning(dictlearn, folder):
    np.save("a.npy", np.full((16, 16), 4095, np.uint16))
    assert "reaches only 4095" in dictlearn("compare", "a.npy", "a.npy").stderr
    assert dictlearn("compare", "a.npy", "a.npy", "--peak", 65535).stderr == ""


def test_the_mean_of_a_folder_claims_no_peak_that_no_image_has(dictlearn, folder, picture):
    pixels = picture("in/a.png")
    assert "mean of 1  PSNR inf dB (peak 255)" in dictlearn("compare", "in", "in").stdout
    np.save("in/b.npy", pixels * np.uint16(257))
    assert "mean of 2  PSNR inf dB (peaks differ)" in dictlearn("compare", "in", "in").stdout


def test_folders_are_compared_by_name(dictlearn, folder, picture):
    for name, other, step in (("a.png", "a.png", 1), ("sub/b.png", "sub/b.tif", 10)):
        picture(f"in/out/{other}")
        Image.fromarray(picture(f"in/{name}") + np.uint8(step)).save(f"in/out/{other}")
    picture("in/lost.png"), picture("in/out/extra.png")
    result = dictlearn("compare", "in", "in/out", "--json", status=1)
    a, lost, b, mean = result.records
    assert (a["mse"], lost["status"], b["image"]) == (1, "failed", "in/out/sub/b.tif")
    assert (mean["images"], mean["mean_shift"]) == pytest.approx((2, 5.5))
    assert mean["psnr"] == pytest.approx(20 * np.log10(255) - 10)
    assert "extra.png: it has no reference" in result.stderr
    assert "extra.png: it has no reference" in result.records[-1]["warnings"][0]
    assert "two folders" in dictlearn("compare", "in", "in/a.png", status=2).stderr


def test_equal_images(dictlearn, folder, picture):
    picture("a.png")
    assert dictlearn("compare", "a.png", "a.png", "-o", "c.png").stdout.startswith("PSNR inf dB")
    [record] = dictlearn("compare", "a.png", "a.png", "--json").records
    assert (record["psnr"], record["mse"], record["ssim"]) == (None, 0, pytest.approx(1))


def test_refusals(dictlearn, folder, picture):
    picture("a.png"), picture("b.png", (24, 25))
    np.save("c.npy", np.full((24, 24), np.nan))
    assert "b.png has 24x25 pixels" in dictlearn("compare", "a.png", "b.png", status=1).stderr
    assert "no pixel that is valid" in dictlearn("compare", "a.png", "c.npy", status=1).stderr
    assert "overwrite" in dictlearn("compare", "a.png", "b.png", "-o", "b.png", status=2).stderr


@pytest.mark.parametrize(("flags", "left", "top"), [((), 144, 32), (("--crop-at", "0,99"), 0, 67)])
def test_the_picture_enlarges_the_greatest_difference(dictlearn, folder, picture, flags, left, top):
    pixels = picture("a.png", (200, 300), sigma=5)
    pixels[70:80, 170:180] = 0
    Image.fromarray(pixels).save("b.png")
    dictlearn("compare", "a.png", "b.png", "-o", "c.png", *flags)
    gap, side = side_by_side.GAP, side_by_side.PANEL_SIDE
    middle = np.asarray(Image.open("c.png"))[-gap - side : -gap, 2 * gap + side :, 0][:, :side]
    assert np.array_equal(
        middle, pixels[top : top + 64, left : left + 64].repeat(8, 0).repeat(8, 1)
    )


@pytest.mark.parametrize("shape", [(1, 300), (3, 2), (30, 30, 2), (30, 30, 5)])
def test_any_shape_can_be_drawn(dictlearn, folder, shape):
    np.save("a.npy", np.zeros(shape)), np.save("b.npy", np.ones(shape))
    result = dictlearn("compare", "a.npy", "b.npy", "-o", "-")
    assert (result.data[:4], result.stderr) == (b"\x89PNG", "")


def test_planes_count_by_their_valid_samples_and_the_worst_may_be_darker(dictlearn, folder):
    image = np.stack([np.full((16, 16), 1.0), np.full((16, 16), -3.0)])
    image[1, 4:] = np.nan
    np.save("a.npy", np.zeros_like(image)), np.save("b.npy", image)
    (scores,) = dictlearn("compare", "a.npy", "b.npy", "--axes", "ZYX", "--json").records
    assert scores["mse"] == pytest.approx(np.nanmean(image**2))
    assert scores["mean_shift"] == pytest.approx(np.nanmean(image))
    assert scores["worst_plane_shift"] == -3
