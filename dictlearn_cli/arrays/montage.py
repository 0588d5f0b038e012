"""A montage of the atoms: one enlarged tile each, with zero as mid-grey."""

import math

import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.patches import MontageSettings

# Round guesses: a side in pixels that fits a screen, and a size that fits in memory.
_SIDE = 1000
_MAX_PIXELS = 2**28


def draw_montage(dictionary: Dictionary, settings: MontageSettings | None = None) -> np.ndarray:
    """A uint8 image `(H, W)`, or `(H, W, 3)` for colour atoms.

    Within a tile, the planes of a volume lie side by side, and channels other than RGB
    lie one above the other.
    """
    settings = settings or MontageSettings()
    tiles = _tiles(dictionary)
    if settings.order == "usage" and dictionary.usage is not None:
        tiles = tiles[np.argsort(-dictionary.usage, kind="stable")]
    count, height, width, colours = tiles.shape
    columns = min(settings.columns or math.ceil(math.sqrt(count * height / width)), count)
    rows = math.ceil(count / columns)
    zoom = settings.zoom or min(max(_SIDE // max(columns * width, rows * height), 2), 32)
    gap = max(zoom // 2, 1)
    down, across = height * zoom + gap, width * zoom + gap
    if rows * down * columns * across > _MAX_PIXELS:
        raise SettingsError(f"the montage would be past {_MAX_PIXELS:,} pixels; lower zoom")
    montage = np.zeros((rows * down + gap, columns * across + gap, colours), np.uint8)
    for number, tile in enumerate(tiles):
        top, left = number // columns * down, number % columns * across
        enlarged = tile.repeat(zoom, axis=0).repeat(zoom, axis=1)
        montage[top + gap : top + down, left + gap : left + across] = enlarged
    return montage if colours == 3 else montage[..., 0]


def _tiles(dictionary: Dictionary) -> np.ndarray:
    """(n_atoms, height, width, 1 or 3), each atom stretched to its own largest value."""
    atoms, size = dictionary.atoms, dictionary.patch_size
    peaks = np.abs(atoms).max(axis=1, keepdims=True)
    levels = np.rint(127.5 + 127.5 * (atoms / np.where(peaks > 0, peaks, 1))).astype(np.uint8)
    if len(size) == 1 and math.isqrt(size[0]) ** 2 == size[0]:
        size = (math.isqrt(size[0]),) * 2
    depth, height, width = (1, 1, *size)[-3:]
    colours = 3 if dictionary.channels == 3 else 1
    panels = levels.reshape(len(atoms), depth, height, width, -1, colours)
    return panels.transpose(0, 4, 2, 1, 3, 5).reshape(len(atoms), -1, depth * width, colours)
