import numpy as np
import pytest

from dictlearn_cli.noise.spectrum import patch_covariance
from dictlearn_cli.restore.groups.group_pass import group_pass
from dictlearn_cli.restore.groups.matching import WINDOW, find_groups
from dictlearn_cli.restore.groups.wiener import LENGTH, SLACK, filter_groups, wiener_estimates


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
@pytest.mark.parametrize("count", [4, 48, 64])
def test_the_kernel_is_the_wiener_formula(rng, white, count):
    first = (rng.normal(0, 3, (count, 5)) @ rng.normal(size=(5, 49))).astype(np.float32)
    noisy = first + rng.standard_normal(first.shape, np.float32)
    powers = np.ones((1, 64)) if white else rng.uniform(0.2, 2, (1, 64))
    noise = patch_covariance(powers, 7)[0, :LENGTH, :LENGTH]
    images = (np.pad(patches.ravel(), (0, SLACK)) for patches in (noisy, first))
    sums = filter_groups(*images, noise, np.arange(count)[None] * 49, 7)
    expected = noisy.copy()
    expected[:, :LENGTH] = wiener_estimates(noisy[:, :LENGTH], first[:, :LENGTH], noise)
    np.testing.assert_allclose(noisy - sums[:-SLACK].reshape(-1, 49), expected, atol=0.02)


@pytest.mark.parametrize("rows", [0, 20])
def test_pixels_far_from_those_wanted_keep_the_pilot(rng, rows):
    noisy, wanted = rng.normal(size=(90, 60, 2)), np.zeros((90, 60, 2), bool)
    wanted[:rows, :, 1] = True
    result = group_pass(noisy, np.zeros_like(noisy), np.ones((2, 64)), 2, wanted)
    assert not result[..., 0].any()
    assert not result[rows + WINDOW :].any()
    assert result[:rows, :-1, 1].all()
    assert np.std(result) < 0.1


def test_a_vast_signal_to_noise_ratio_does_no_harm(rng):
    clean = 1e5 * np.sin(np.add.outer(np.arange(60), np.arange(70)) / 3)[..., None]
    noisy = clean + rng.normal(size=clean.shape)
    assert np.std(group_pass(noisy, clean, np.ones((1, 64)), 1) - clean) < 1.05
