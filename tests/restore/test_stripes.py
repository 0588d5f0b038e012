import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter, map_coordinates

from dictlearn_cli.restore.stripes import destriped

SIDE = 192
ROWS, COLUMNS = np.indices((SIDE, SIDE))


@pytest.fixture(scope="module")
def photograph(unseen):
    return unseen[20 : 20 + SIDE, 300 : 300 + SIDE].mean(axis=2)


def without_stripes(plane, invalid=None):
    return destriped(plane[..., None], invalid, period=1).pixels[..., 0]


def page(size, rng):
    image = Image.new("L", (SIDE, SIDE), 235)
    for top in range(0, SIDE, size + 2):
        line = "".join(rng.choice(list("etaoin shrdlu HT"), 70))
        ImageDraw.Draw(image).text((-3, top), line, 20, ImageFont.load_default(size))
    return np.asarray(image, float)


@pytest.mark.parametrize("sigma", [3, 20])
def test_the_lines_of_a_scene_are_no_stripes(photograph, rng, sigma):
    bars = np.repeat(np.arange(SIDE), rng.integers(1, 6, SIDE))[COLUMNS]
    scenes = {
        "fence": np.where((COLUMNS % 6 < 2) & (ROWS > 50), 220, photograph),
        "blinds": np.where(ROWS % 9 < 5, 180, photograph),
        "faint blinds": 100 + 20 * (ROWS % 5 < 2),
        "bar chart": np.where(rng.uniform(0, 150, SIDE)[bars] < ROWS, 60, 230),
        "bar code": 30 + 190 * (bars % 2),
        "table": np.where((ROWS % 12 == 0) | (COLUMNS % 40 == 0), 100, 230),
        "small print": page(8, rng),
        "print": page(12, rng),
    }
    for name, scene in scenes.items():
        noisy = rng.normal(scene, sigma)
        assert np.array_equal(without_stripes(noisy), noisy), name


@pytest.mark.parametrize("kind", ["offsets", "wave", "odd rows", "jitter"])
@pytest.mark.parametrize("turned", [False, True])
def test_each_kind_is_removed_and_gaps_stay(photograph, rng, kind, turned):
    clean = gaussian_filter(photograph, 3 if kind == "wave" else 1)
    if kind == "jitter":
        clean = 100 + 60 * np.sin(ROWS / 6) * np.sin(COLUMNS / 6)
    jitter = gaussian_filter(rng.normal(0, 12, clean.shape), (0, 20))
    stripes = {
        "offsets": rng.normal(0, 5, (SIDE, 1)),
        "wave": 3.5 * np.sin(1.17 * ROWS + COLUMNS / 60),
        "odd rows": 8 * (ROWS % 2 - 0.5),
        "jitter": map_coordinates(clean, [ROWS + jitter, COLUMNS], mode="nearest") - clean,
    }[kind]
    noisy = rng.normal(clean, 5)
    striped, invalid = noisy + stripes, (ROWS < 10) & (COLUMNS < 30)
    striped[invalid] = -9999
    turn = np.transpose if turned else np.asarray
    result = turn(without_stripes(turn(striped), turn(invalid)[..., None]))
    assert (result[invalid] == -9999).all()
    assert np.std((result - noisy)[~invalid]) < 0.6 * np.std(stripes)
