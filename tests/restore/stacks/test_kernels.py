import numpy as np
import pytest

from dictlearn_cli.compute.simd import LANES, aligned_zeros
from dictlearn_cli.restore.stacks.groups import Grouping, group_pass
from dictlearn_cli.restore.stacks.matching import WIDTH, find_groups
from dictlearn_cli.restore.stacks.ridge import filter_groups, ridge_estimates

PAIRS = Grouping(depth=2, height=8, size=32, reach=3, coded=True, strength=1.6)


@pytest.mark.parametrize("coded", [False, True])
def test_the_filter_is_its_formula(rng, coded):
    size, length = 32, 16 * WIDTH
    pilot = rng.normal(0, 3, (size, 4)) @ rng.normal(size=(4, length)) + 50
    noisy = pilot + rng.normal(size=pilot.shape)
    images = [np.pad(image.ravel(), (0, LANES)).astype(np.float32) for image in (noisy, pilot)]
    sums, weights = np.zeros((2, len(images[0])), np.float32)
    layout = np.arange(size)[None] * length, np.arange(16) * WIDTH, np.ones(length + LANES, "f4")
    work = aligned_zeros((4, size + 1, length)), aligned_zeros((3, size, size))
    filter_groups(*images, *layout, np.float32(40), coded, sums, weights, *work)
    found = (sums[:-LANES] / weights[:-LANES]).reshape(size, length)
    assert found == pytest.approx(ridge_estimates(noisy, pilot, 40, coded), abs=0.01)


def test_the_search_follows_the_scene(rng):
    texture = rng.normal(size=(60, 140)).astype(np.float32)
    guide = np.array([texture[:, 15 * t :][:, :80] for t in range(5)])
    path = np.array([(0, -15 * t) for t in range(5)])
    [members] = find_groups(guide, path, np.array([[2, 20, 36]]), 1, 8, 2, 5)
    assert sorted(members.tolist()) == [[t, 20, 66 - 15 * t] for t in range(5)]


@pytest.mark.parametrize("contrast", [1e2, 1e4, 1e6])
def test_faint_noise_is_not_made_worse(rng, contrast):
    clean = contrast * rng.normal(size=(1, 4, 30, 33)).cumsum(axis=2)
    noisy = (clean + rng.normal(size=clean.shape)).astype(np.float32)
    result = group_pass(noisy, noisy, np.ones(1), np.zeros((4, 2), int), PAIRS, 1)
    assert np.std(result - clean) < 1.2 * np.std(noisy - clean)
