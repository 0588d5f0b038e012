"""Telling a sensor's stripes from the lines of a scene, such as blinds, print or a bar chart.

The tests look at the curvature across rows, c = p₋ − 2 p + p₊, of the means p of short pieces of
each row. Stripes are everywhere, and of one of three kinds:

    offsets    c is the same all along a row, and independent from row to row
    streaks    c is independent from row to row, but lasts for tens of pixels only: scan jitter
    a wave     c has one short period and a low, even height: electrical interference

The lines of a scene come through a lens, so they span several rows. They are also sparse, or
regular and strong, or absent from some part of the frame. Columns are tested as the rows of the
transpose. The limits were chosen by trial, on photographs and drawn patterns with and without
stripes. Looser ones find fainter stripes, and erase more lines.
"""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from dictlearn_cli.noise.defects import NORMAL_MAD

# So many rows in the middle are tested, in up to so many pieces of this length. It bounds the time.
_ROWS, _PIECES, PIECE = 256, 16, 16
# Fewer rows, or pieces of each, give no sure answer. A narrow picture gets half pieces.
_MIN_ROWS, _MIN_PIECES = 32, 4
# Streaks and waves need this many rows, and whole pieces.
_MIN_ROWS_OF_WAVES = 62
# Applied to a piece: its mean, and a pattern that is blind to stripes but has the same white noise.
_PATTERNS = np.array([np.ones(PIECE), np.resize([1, 1, -1, -1, -1, -1, 1, 1], PIECE)])

# The curvature of n independent rows correlates by −⅔ with that of the next, to within this over
# √n. That of sharp edges has −½, and that of blurred lines more.
_NEXT_ROW_TOLERANCE = 1.9
# From the third row on they do not correlate. More than this is a regular pattern.
_MAX_FAR_ROWS = 0.45
# The 90% quantile of |c| over the 20% one. It is 6.5 for Gaussian rows, and higher for sparse ones.
_MAX_SPARSITY = 12
# Of offsets: the least correlation between the quarters of the rows, which those of 0.1 σ have in a
# flat picture; and the least that any two share, against the mean of all pairs.
_MIN_AGREEMENT, _MIN_EVENNESS = 0.4, 0.5
_PAIRS = np.triu_indices(4, 1)
# The greatest RMS of offsets, in σ. Stronger random lines are more likely a bar code.
_MAX_OFFSETS = 6
# The median size of c for noise alone, in σ.
_NOISE_SIZE = NORMAL_MAD * (6 / PIECE) ** 0.5
# Of streaks: the least size of c against the noise's, in three quarters of the bands of 32 rows.
_MIN_STREAKS, _BAND = 2, 32
# Along such rows, the 98% quantile of the curvature over its median. It is 3.4 for Gaussian noise.
_MAX_EDGES = 4.3
# Of a wave: its longest period in rows, and its least power against the frequencies around it.
MAX_PERIOD, _MIN_PEAK, _PEAK_SURROUNDINGS = 8, 14, 25
# The range of its RMS in σ of the noise, and its greatest share of the picture's contrast. No lens
# passes a period of two rows, so that one may have any height.
_MIN_WAVE, _MAX_WAVE, _MAX_WAVE_SHARE = 0.15, 0.8, 0.2


class Stripes(NamedTuple):
    """The kinds that the rows of a plane surely have."""

    offsets: bool = False
    streaks: bool = False
    wave: bool = False


def sample_rows(plane: np.ndarray) -> np.ndarray:
    """The pieces (rows, pieces, length) of a plane (H, W) that `find_stripes` tests."""
    width, top = plane.shape[1], max(len(plane) - _ROWS, 0) // 2
    length = PIECE if width >= _MIN_PIECES * PIECE else min(PIECE // 2, width)
    starts = np.linspace(0, width - length, min(width // length, _PIECES)).astype(int)
    return sliding_window_view(plane[top : top + _ROWS], length, 1)[:, starts]


def find_stripes(pieces: np.ndarray) -> Stripes:
    """From `sample_rows`, as float64 with NaN for what is invalid."""
    if len(pieces) < _MIN_ROWS or pieces.shape[1] < _MIN_PIECES:  # For speed.
        return Stripes()
    length = pieces.shape[2]
    profiles = np.tensordot(_PATTERNS[:, :length] / length, pieces, (1, 2))
    means, blind = np.diff(profiles, 2, axis=1)
    # A border or a gap has no stripes to show. Pieces and rows that lie mostly in one are dropped.
    usable = np.abs(blind) > 0
    columns = usable.sum(axis=0) > len(usable) / 3
    rows = usable[:, columns].sum(axis=1) > columns.sum() / 3
    if rows.sum() < _MIN_ROWS - 2 or columns.sum() < _MIN_PIECES:
        return Stripes()
    # From here on the unit is σ.
    sigma = _middle(np.abs(blind[usable]), axis=0) / _NOISE_SIZE * (length / PIECE) ** 0.5
    contrast = float(np.std(profiles[0, 1:-1][usable] / sigma))
    means, blind = means / sigma, blind / sigma
    if not usable.all():
        means, blind = (np.where(usable, one, 0)[rows][:, columns] for one in (means, blind))
    is_large = length == PIECE and len(means) >= _MIN_ROWS_OF_WAVES
    wave = is_large and _has_wave(means, contrast)
    if _lines_agree(means):
        along = np.median(means, axis=1, keepdims=True)
        is_faint = _middle(np.abs(along), axis=0) < _MAX_OFFSETS * NORMAL_MAD * 6**0.5
        return Stripes(offsets=bool(is_faint and _is_random(along)), wave=wave)
    return Stripes(
        streaks=is_large and _has_streaks(means, blind) and _is_smooth(pieces), wave=wave
    )


def _is_smooth(pieces: np.ndarray) -> bool:
    """Strokes of print or of grass are like streaks, but they end in edges, which noise has not."""
    usual, high = np.nanquantile(np.abs(np.diff(pieces, 2)), [0.5, 0.98])
    return bool(high < _MAX_EDGES * usual)


def _lines_agree(curvatures: np.ndarray) -> bool:
    quarters = np.array([part.mean(axis=1) for part in np.array_split(_tamed(curvatures), 4, 1)])
    products = quarters @ quarters.T
    shared = products[_PAIRS]
    return (
        shared.mean() > _MIN_AGREEMENT * products.diagonal().mean()
        and shared.min() > _MIN_EVENNESS * shared.mean()
    )


def _has_streaks(curvatures: np.ndarray, blind: np.ndarray) -> bool:
    whole = len(curvatures) // _BAND * _BAND
    bands = [one[:whole].reshape(-1, _BAND, one.shape[1]) for one in (curvatures, blind)]
    sizes, noise = (_middle(np.abs(one), axis=1) for one in bands)
    if np.mean(sizes > _MIN_STREAKS * noise) < 0.75:
        return False
    return _is_random((bands[0] / sizes.clip(_NOISE_SIZE)[:, None]).reshape(whole, -1))


def _has_wave(curvatures: np.ndarray, contrast: float) -> bool:
    """`contrast` is the standard deviation of the picture, in σ of its noise."""
    window = np.hanning(len(curvatures))[:, None]
    powers = np.abs(np.fft.rfft(curvatures * window, axis=0)) ** 2
    typical, cycles = _middle(powers, axis=1), np.fft.rfftfreq(len(curvatures))
    # The RMS of a wave at each frequency, in σ of the noise.
    gains = np.maximum(2 * np.sin(np.pi * cycles), cycles[1]) ** 2
    heights = np.sqrt(2 * typical) / window.sum() / gains
    if not (heights[cycles > 1 / MAX_PERIOD] > _MIN_WAVE).any():  # For speed.
        return False
    reach = _PEAK_SURROUNDINGS // 2
    around = _middle(sliding_window_view(np.pad(typical, reach, "reflect"), 2 * reach + 1), axis=1)
    heights[(typical < _MIN_PEAK * around) | (cycles == 0)] = 0
    peak = int(heights.argmax())
    # The edges of a scene's pattern make further peaks.
    rivals = np.abs(cycles - cycles[peak]) > 2.5 * cycles[1]
    return bool(
        cycles[peak] > 1 / MAX_PERIOD
        and heights[peak] > max(_MIN_WAVE, 2 * heights[rivals].max())
        and (heights[peak] < min(_MAX_WAVE, _MAX_WAVE_SHARE * contrast) or peak == len(cycles) - 1)
        and np.quantile(powers[peak], 0.1) > _MIN_EVENNESS**2 * typical[peak]
    )


def _is_random(curvatures: np.ndarray) -> bool:
    """Whether those of (rows, pieces) are as independent Gaussian values for each row give them."""
    spectrum = np.abs(np.fft.rfft(_tamed(curvatures), 2 * len(curvatures), axis=0)) ** 2
    products = np.fft.irfft(spectrum.mean(axis=1))[: len(curvatures) // 2]
    tolerance = _NEXT_ROW_TOLERANCE / len(curvatures) ** 0.5
    small, large = np.quantile(np.abs(curvatures), [0.2, 0.9])
    return bool(
        abs(products[1] + 2 / 3 * products[0]) < tolerance * products[0]
        and np.abs(products[3:]).max() < _MAX_FAR_ROWS * products[0]
        and large < _MAX_SPARSITY * small
    )


def _tamed(values: np.ndarray) -> np.ndarray:
    """Clipped at 2.7 σ, so that a few edges count for little."""
    limit = 4 * _middle(np.abs(values).ravel(), axis=0)
    return values.clip(-limit, limit)


def _middle(values: np.ndarray, axis: int) -> np.ndarray:
    """The upper median. It is several times as quick as `np.median`."""
    return np.sort(values, axis).take(values.shape[axis] // 2, axis)
