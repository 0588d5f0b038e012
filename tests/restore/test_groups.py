import numpy as np
import pytest

from dictlearn_cli.noise.spectrum import patch_covariance
from dictlearn_cli.restore.groups.group_pass import group_pass
from dictlearn_cli.restore.groups.matching import WINDOW, find_groups
from dictlearn_cli.restore.groups.wiener import WIDTH, filter_groups, wiener_estimates


@pytest.mark.parametrize(("top", "left"), [(0, 0), (25, 30), (43, 53)])
def test_a_group_is_the_nearest_patches_in_its_window(rng, top, left):
    guide = rng.normal(0, 50, (1, 50, 60)).astype(np.float32)
    members = find_groups(guide[0], 7, top, np.array([left]), 20)
    patches = np.lib.stride_tricks.sliding_window_view(guide[0], (7, 7))
    distances = ((patches - patches[top, left]) ** 2).sum(axis=(2, 3))
    row, column = np.clip(
        np.array([top, left]) - WINDOW // 2, 0, np.array(distances.shape) - WINDOW
    )
    nearest = np.sort(distances[row : row + WINDOW, column : column + WINDOW], axis=None)
    found = distances[np.divmod(members[0], 60)]
    np.testing.assert_allclose(np.sort(found), nearest[:20], rtol=2e-4)


@pytest.mark.parametrize("white", [True, False])
@pytest.mark.parametrize("count", [1, 30, 64])
def test_the_kernel_is_the_wiener_formula(rng, white, count):
    first = (rng.normal(0, 3, (count, 5)) @ rng.normal(size=(5, 49))).astype(np.float32)
    noisy = first + rng.standard_normal(first.shape, np.float32)
    powers = np.ones((1, 64)) if white else rng.uniform(0.2, 2, (1, 64))
    noise = np.zeros((WIDTH, WIDTH), np.float32)
    noise[:49, :49] = patch_covariance(powers, 7)[0]
    indices = np.arange(49, dtype=np.uint64), np.arange(count, dtype=np.uint64)[None] * 49
    sums, work = np.zeros(first.size, np.float32), np.zeros((3, WIDTH, WIDTH), np.float32)
    filter_groups(noisy.ravel(), first.ravel(), noise, white, *indices, sums, *work)
    expected = wiener_estimates(noisy, first, noise[:49, :49])
    np.testing.assert_allclose(noisy - sums.reshape(-1, 49), expected, atol=0.02)


def test_a_vast_signal_to_noise_ratio_does_no_harm(rng):
    clean = 1e5 * np.sin(np.add.outer(np.arange(60), np.arange(70)) / 3)[..., None]
    noisy = clean + rng.normal(size=clean.shape)
    assert np.std(group_pass(noisy, clean, np.ones((1, 64)), 1) - clean) < 1.05
