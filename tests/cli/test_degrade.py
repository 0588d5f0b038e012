from pathlib import Path

import numpy as np
import pytest
from PIL import Image


def test_float_noise_is_gaussian_and_unclipped(dictlearn, folder):
    Image.new("L", (200, 200), 5).save("a.png")
    dictlearn("degrade", "a.png", "-o", "b.npy", "--sigma", 25, "--dtype", "float32")
    noise = np.load("b.npy") - 5
    assert (noise.mean(), noise.std()) == pytest.approx((0, 25), abs=0.4)
    assert np.mean(np.abs(noise) < 25) == pytest.approx(0.683, abs=0.01)
    dictlearn("degrade", "a.png", "-o", "b.png", "--sigma", 25)
    assert np.abs(np.asarray(Image.open("b.png")) - (noise + 5).clip(0, 255)).max() <= 0.501


def test_photon_noise_grows_with_the_light_above_the_offset(dictlearn, folder):
    levels = np.array([90, 100, 104, 500, np.nan], np.float32)
    np.save("a.npy", np.tile(levels[:, None], 20_000))
    dictlearn("degrade", "a.npy", "-o", "b.npy", "--gain", 8, "--offset", 100)
    photons = (np.load("b.npy") - 100) / 8
    assert np.array_equal(photons[:4], photons[:4].round()) and np.isnan(photons[4]).all()
    for moments in photons[:4].mean(axis=1), photons[:4].var(axis=1):
        assert moments == pytest.approx([0, 0, 0.5, 50], rel=0.04)


def test_noise_follows_the_seed_and_name_alone(dictlearn, folder, picture):
    picture("in/a.png"), picture("in/b.png")
    dictlearn("degrade", "in", "-o", "out", "--sigma", 9, "--threads", 2)
    dictlearn("degrade", "in/b.png", "-o", "alone.png", "--sigma", 9, "--threads", 1)
    dictlearn("degrade", "in/b.png", "-o", "other.png", "--sigma", 9, "--seed", 1)
    a, b, alone, other = (
        Path(name).read_bytes() for name in ("out/a.png", "out/b.png", "alone.png", "other.png")
    )
    assert b == alone
    assert len({a, b, other}) == 3


def test_each_plane_has_its_own_noise_at_any_thread_count(dictlearn, folder):
    np.save("a.npy", np.zeros((9, 32, 32), np.float32))
    for threads in (1, 3):
        dictlearn("degrade", "a.npy", "-o", f"{threads}.npy", "--sigma", 1, "--threads", threads)
    assert np.array_equal(np.load("1.npy"), np.load("3.npy"))
    assert np.abs(np.corrcoef(np.load("1.npy").reshape(9, -1)) - np.eye(9)).max() < 0.15


def test_missing_pixels_match_the_mask_and_spare_alpha(dictlearn, folder, picture):
    pixels = picture("a.png", (20, 30, 4))
    result = dictlearn("degrade", "a.png", "-o", "b.png", "--missing", 0.25)
    assert result.stdout.split() == ["b.png", "b.mask.png"]
    mask = np.asarray(Image.open("b.mask.png"))
    assert (np.unique(mask).tolist(), np.count_nonzero(mask)) == ([0, 255], 150)
    pixels[mask != 0, :3] = 0
    assert np.array_equal(Image.open("b.png"), pixels)


def test_masks_of_a_folder_lie_beside_it_and_are_never_inputs(dictlearn, folder, picture):
    picture("in/a.png"), picture("in/a.jpg")
    for _ in range(2):
        records = dictlearn("degrade", "in", "-o", "in/out/", "--missing", 0.5, "--json").records
        assert [at["mask"] for at in records] == ["in/out.masks/a.jpg.png", "in/out.masks/a.png"]


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("-o b.png", "give --sigma, --gain or --missing"),
        ("-o b.png --sigma 1 --offset 5", "without gain"),
        ("-o b.png --missing 50", "missing is '50'"),
        ("-o - --missing 0.5", "give --mask"),
        ("-o b.png --missing 0.5 --mask a.png", "would overwrite the input"),
        ("-o b.png --missing 0.5 --mask b.png", "both an output and its mask"),
        ("-o b.pdf --sigma 1", ".pdf is not an image format"),
    ],
)
def test_refusals(dictlearn, folder, picture, flags, expected):
    picture("a.png")
    assert expected in dictlearn("degrade", "a.png", *flags.split(), status=2).stderr
    assert list(folder.iterdir()) == [folder / "a.png"]
