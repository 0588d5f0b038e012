import numpy as np
import pytest

from dictlearn_cli.arrays.preprocessing import Preprocessing


@pytest.mark.parametrize("scale", [1e-25, 1, 2000, 1e25])
def test_follows_the_formula_at_any_scale(scale):
    patches = np.random.default_rng(0).random((20, 16, 3))
    centred = (patches - patches.mean(axis=1, keepdims=True)).reshape(20, 48)
    signals, _, _ = Preprocessing().apply(patches.reshape(20, 48) * scale, 3)
    expected = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    np.testing.assert_allclose(signals, expected, atol=1e-6)


@pytest.mark.parametrize("remove_mean", [False, True])
@pytest.mark.parametrize("normalize", [False, True])
def test_undo_is_the_inverse(remove_mean, normalize):
    patches = np.random.default_rng(0).random((20, 50), np.float32)
    original = patches.copy()
    prepared = Preprocessing(remove_mean, normalize).apply(patches, 2)
    np.testing.assert_allclose(Preprocessing.undo(*prepared), original, atol=1e-6)
    np.testing.assert_array_equal(patches, original)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("length", "channels"), [(25, 1), (147, 3), (784, 1), (2352, 3)])
def test_flat_patches_become_zeros(length, channels):
    levels = np.append(np.random.default_rng(0).random(200, np.float32) * 1000, np.float32(0))
    patches = np.repeat(levels[:, None], length, axis=1)
    signals, means, norms = Preprocessing().apply(patches, channels)
    assert not signals.any()
    np.testing.assert_array_equal(Preprocessing.undo(signals, means, norms), patches)


def test_one_level_of_contrast_in_sixteen_bits_is_not_flat():
    patch = np.full((1, 64), 65000, np.uint16)
    patch[0, 3] += 1
    assert Preprocessing().apply(patch, 1)[0][0, 3] > 0.99
