"""A montage of the atoms: one enlarged tile each, with zero as mid-grey, or a curve for spectra."""

import math
from dataclasses import replace

import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.patches import MontageSettings, is_one_pixel

# Round guesses: a side in pixels that fits a screen, and a size that fits in memory.
_SIDE = 1000
_MAX_PIXELS = 2**28
# Chosen by eye: a curve's tile before it is enlarged, the share of its height that is left free
# at the top and at the bottom, and the grey of the line at zero.
_CURVE_TILE, _CURVE_MARGIN, _ZERO_GREY = (12, 20), 0.08, 200
_SUPERSAMPLING = 3  # Pillow does not smooth its lines, so they are drawn larger and then reduced.


def draw_montage(dictionary: Dictionary, settings: MontageSettings | None = None) -> np.ndarray:
    """A uint8 image `(H, W)`, or `(H, W, 3)` for colour atoms.

    Within a tile, the planes of a volume lie side by side, and channels other than RGB
    lie one above the other.
    """
    settings = settings or MontageSettings()
    if settings.order == "usage" and dictionary.usage is not None:
        most_used_first = np.argsort(-dictionary.usage, kind="stable")
        dictionary = replace(dictionary, atoms=dictionary.atoms[most_used_first])
    count, as_curves = len(dictionary.atoms), is_one_pixel(dictionary.patch_size)
    tiles = dictionary.atoms if as_curves else _tiles(dictionary)
    height, width, colours = (*_CURVE_TILE, 1) if as_curves else tiles.shape[1:]
    columns = min(settings.columns or math.ceil(math.sqrt(count * height / width)), count)
    rows = math.ceil(count / columns)
    zoom = settings.zoom or min(max(_SIDE // max(columns * width, rows * height), 2), 32)
    gap = 1 if as_curves else max(zoom // 2, 1)
    down, across = height * zoom + gap, width * zoom + gap
    if rows * down * columns * across > _MAX_PIXELS:
        raise SettingsError(f"the montage would be past {_MAX_PIXELS:,} pixels; lower zoom")
    montage = np.zeros((rows * down + gap, columns * across + gap, colours), np.uint8)
    for number, tile in enumerate(tiles):
        top, left = number // columns * down, number % columns * across
        if as_curves:
            enlarged = _curve(tile, height * zoom, width * zoom)
        else:
            enlarged = tile.repeat(zoom, axis=0).repeat(zoom, axis=1)
        montage[top + gap : top + down, left + gap : left + across] = enlarged
    return montage if colours == 3 else montage[..., 0]


def _curve(atom: np.ndarray, height: int, width: int) -> np.ndarray:
    """(height, width, 1): a black curve on white, stretched to its own range and zero."""
    from PIL import Image, ImageDraw

    tile = Image.new("L", (width * _SUPERSAMPLING, height * _SUPERSAMPLING), 255)
    ends = np.array([1 - _CURVE_MARGIN, _CURVE_MARGIN]) * tile.height
    zero, *rows = np.interp([0, *atom], [min(atom.min(), 0), max(atom.max(), 0)], ends)
    columns = np.linspace(0, tile.width - 1, len(atom))
    pen = ImageDraw.Draw(tile)
    pen.line([(0, zero), (tile.width, zero)], _ZERO_GREY, _SUPERSAMPLING)
    pen.line(list(zip(columns, rows, strict=True)), 0, 2 * _SUPERSAMPLING, joint="curve")
    return np.asarray(tile.reduce(_SUPERSAMPLING))[..., None]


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
