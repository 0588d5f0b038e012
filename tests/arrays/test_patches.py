import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.image import extract_patches_2d, reconstruct_from_patches_2d

from dictlearn_cli.arrays.patches import OverlapAverage, PatchGrid, add_patches, extract
from dictlearn_cli.settings.errors import SettingsError


def round_trip(image, size, stride, values=1 << 20):
    grid = PatchGrid(image.shape[:-1], size, stride)
    padded, average = grid.pad(image), OverlapAverage(grid, image.shape[-1])
    for chunk in grid.chunks(image.shape[-1], values):
        corners = grid.corners(chunk)
        average.add(corners, extract(padded, corners, size))
    return average.finish()


@pytest.mark.parametrize(
    ("shape", "stride"),
    [((8, 20), 1), ((8, 8), 1), ((21, 19), 5), ((16, 16), 8), ((5, 40), 3), ((1, 256), 8)],
)
def test_extracting_and_reassembling_is_the_identity(shape, stride):
    image = np.random.default_rng(0).integers(0, 65536, (*shape, 1), np.uint16)
    np.testing.assert_array_equal(round_trip(image, (8, 8), stride), image)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.data(), st.integers(2, 3), st.integers(1, 5))
def test_identity_for_any_geometry_and_chunking(data, axes, channels):
    shape = data.draw(st.tuples(*[st.integers(1, 12)] * axes))
    size = data.draw(st.tuples(*[st.integers(1, 5)] * axes))
    stride = data.draw(st.tuples(*[st.integers(1, side) for side in size]))
    image = np.random.default_rng(0).integers(-100, 100, (*shape, channels))
    result = round_trip(image, size, stride, values=data.draw(st.integers(1, 2000)))
    np.testing.assert_array_equal(result, image)


def test_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    image = random.random((11, 14, 3), np.float32)
    grid = PatchGrid((11, 14), (4, 6), 1)
    patches = extract(image, grid.corners(), grid.size)
    np.testing.assert_array_equal(patches.reshape(-1, 4, 6, 3), extract_patches_2d(image, (4, 6)))
    changed = random.random(patches.shape, np.float32)
    average = OverlapAverage(grid, 3)
    average.add(grid.corners(), changed)
    expected = reconstruct_from_patches_2d(changed.reshape(-1, 4, 6, 3), image.shape)
    np.testing.assert_allclose(average.finish(), expected, atol=1e-6)


def test_adding_is_the_adjoint_of_extracting():
    random = np.random.default_rng(0)
    volume, size = random.random((6, 9, 7), np.float32), (2, 4, 3)
    corners = PatchGrid(volume.shape, size, 2).corners()
    patches = random.random((len(corners), 24), np.float32)
    total = np.zeros_like(volume)
    add_patches(total, corners, patches, size)
    assert np.vdot(total, volume) == pytest.approx(np.vdot(extract(volume, corners, size), patches))


def test_the_last_patch_is_flush_with_the_edge():
    rows, columns = PatchGrid((21, 16), (8, 8), (5, 8)).starts
    assert rows.tolist() == [0, 5, 10, 13]
    assert columns.tolist() == [0, 8]


def test_a_stride_that_leaves_gaps_is_refused():
    with pytest.raises(SettingsError, match="stride of 8 or less"):
        OverlapAverage(PatchGrid((40, 40), (8, 12), 9), 1)


@pytest.mark.parametrize("corner", [(-1, 0), (0, 7)])
def test_a_patch_outside_the_image_never_reaches_the_kernel(corner):
    with pytest.raises(ValueError, match="invalid entry"):
        add_patches(np.zeros((10, 10), np.float32), np.array([corner]), np.ones((1, 16)), (4, 4))
