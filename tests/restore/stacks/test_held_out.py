import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from dictlearn_cli.arrays.image import Pixels
from dictlearn_cli.restore.stacks.held_out import better_blends

SEEN = [0, 1, 4, 5, 6, 9]


def movie(rng, speed):
    scene, path = gaussian_filter(rng.normal(0, 5, (96, 96)), 2), np.outer(range(10), [0, speed])
    clean = np.array([np.roll(scene, shift, (0, 1)) for shift in path])[..., None]
    return clean, rng.normal(clean), path


@pytest.mark.parametrize("speed", [0, 4])
def test_the_truth_is_not_blended_however_it_moves(rng, speed):
    clean, noisy, path = movie(rng, speed)
    assert not list(better_blends(Pixels(noisy), path, [0], lambda _: clean[SEEN]))


@pytest.mark.parametrize(("speed", "scale"), [(0, 1), (4, 1e200)])
def test_invented_detail_is_blended_away_and_an_event_is_not(rng, speed, scale):
    clean, noisy, path = movie(rng, speed)
    result = clean + gaussian_filter(rng.normal(0, 2, clean.shape), (0, 1, 1, 0))
    noisy[:, :9, :9] = result[:, :9, :9] = np.nan
    (blend,) = better_blends(Pixels(scale * noisy), path, [0], lambda _: scale * result[SEEN])
    for planes in clean, noisy, result:
        planes[5, 50:53, 50:53] += 20
    blended = scale * result
    blend.apply(blended, Pixels(scale * noisy))
    assert np.nanstd(blended / scale - clean) < 0.5 * np.nanstd(result - clean)
    assert blended[5, 51, 51] / scale == pytest.approx(clean[5, 51, 51], rel=0.1)
    assert np.array_equal(np.isnan(blended), np.isnan(noisy))
