import numpy as np
import pytest

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.arrays.montage import draw_montage
from dictlearn_cli.settings.patches import MontageSettings

ATOMS = np.array([[1, -1, 0, 0.5], [0, 0, 0, 0], [-3, 3, 3, 3]], np.float32)
FIRST, ZERO, LAST = [[255, 0], [128, 191]], [[128, 128], [128, 128]], [[0, 255], [255, 255]]


@pytest.mark.parametrize(
    ("order", "tiles"), [("usage", [LAST, FIRST, ZERO]), ("stored", [FIRST, ZERO, LAST])]
)
def test_tiles_are_crisp_stretched_and_ordered(order, tiles):
    dictionary = Dictionary(ATOMS, (2, 2), usage=np.array([0.2, 0.0, 0.7]))
    picture = draw_montage(dictionary, MontageSettings(order, columns=3, zoom=3))
    assert picture.shape == (8, 22)
    for number, tile in enumerate(tiles):
        drawn = picture[1:7, 1 + 7 * number : 7 + 7 * number]
        np.testing.assert_array_equal(drawn, np.kron(tile, np.ones((3, 3))))


def test_colour_atoms_are_drawn_in_colour():
    red = np.tile(np.float32([1, -1, -1]), (1, 4))
    picture = draw_montage(Dictionary(red, (2, 2), 3), MontageSettings(zoom=1))
    assert picture[1:3, 1:3].reshape(-1, 3).tolist() == [[255, 0, 0]] * 4


def test_planes_lie_side_by_side_and_channels_one_above_the_other():
    atom = np.zeros((3, 4, 5, 2), np.float32)
    atom[2, 1, 3, 1] = 1
    picture = draw_montage(Dictionary(atom.reshape(1, -1), (3, 4, 5), 2), MontageSettings(zoom=1))
    assert picture.shape == (2 * 4 + 2, 3 * 5 + 2)
    assert np.argwhere(picture == 255).tolist() == [[1 + 4 + 1, 1 + 2 * 5 + 3]]


@pytest.mark.parametrize(("length", "shape"), [(16, (6, 6)), (20, (3, 22))])
def test_plain_vectors_are_squares_or_strips(length, shape):
    dictionary = Dictionary(np.ones((1, length), np.float32), (length,))
    assert draw_montage(dictionary, MontageSettings(zoom=1)).shape == shape
