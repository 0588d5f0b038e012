"""Finding specks, scratches and cracks: hysteresis thresholding of the dust detector's output.

A candidate is a connected area of likely damage, as in Canny's edge detector. Its score is

    its highest log odds − ½ ln(its pixels)

since a large false mark does more harm than a small one. Damage seldom comes alone, so the more
unmistakable marks a picture has, the lower the score that the others need. In a picture with
too few to count as damaged, only the best marks are taken, up to a small share of its pixels.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from dictlearn_cli.arrays.image import Pixels
from dictlearn_cli.arrays.tiles import tiles
from dictlearn_cli.compute.parallel import map_in_order
from dictlearn_cli.restore.inpainting.dust_detector import REACH, log_odds
from dictlearn_cli.restore.inpainting.surroundings import Scale
from dictlearn_cli.restore.smooth_fill import halve, smooth_fill

# These were chosen on simulated damage and on clean photographs, both held out from training: to
# find the most, while few clean photographs have 0.2% of their pixels touched.
LIKELY = -1.0  # the log odds at a candidate's outline, in a picture that is clearly damaged
# The score that a mark needs in a picture with no other sign of damage, and in one that is clearly
# damaged. There, about three in four of the marks that just pass are true.
SURE, ENOUGH = 2.0, -1.0
# A candidate is a sign of damage, of weight √(its pixels), as its log odds pass through this range.
_UNMISTAKABLE = 3, 5
# No more of its pixels count than this, since a cable that passes for a crack is one mistake,
# however long it is. A round guess: a short crack has as many.
_MAX_SIGN_AREA = 400
# The share of a picture that may be marked, if it shows no more signs than a clean one does.
_CLEAN_SHARE = 0.002
# The weight per pixel that the clean photographs stay below. Most damaged prints are monochrome,
# so a picture in colour is held to three times that, a round guess.
_CLEAN_WEIGHT_MONOCHROME, _CLEAN_WEIGHT_COLOUR = 150e-6, 450e-6
_CLEARLY_DAMAGED = 1.65  # times that weight
_LEAST_AREA = 20_000  # A smaller picture counts as this many pixels, so that one speck is too few.
# In a grey or toned print, brightness predicts each channel to within this share of the range.
# A round guess, which allows for stains and a scanner's noise.
_MONOCHROME_ERROR = 0.02
# Sensitivity shifts all the log odds over this range, as a prior would. A round guess.
_SENSITIVITY_SPAN = 4
# The network knows marks of up to about 15 pixels across. So a large scan is searched at half its
# size too, and so on while it keeps this many pixels on each side: a small print's. A round guess.
_SMALLEST_SIDE = 400
# The share of the pixels at each end that does not count toward the picture's range. A round guess:
# more ignores more outliers, and more of the true highlights.
_EXTREMES = 1e-4
# Larger tiles spend less on their margins, and take more memory: these, about 100 MB.
_SIDE = 768
_EIGHT_NEIGHBOURS = np.ones((3, 3))


class _Prior(NamedTuple):
    shift: float  # of the log odds
    clean_weight: float


def _brightness(pixels: np.ndarray, unknown: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean of the channels, and where any of them is unknown. Both are (H, W, 1)."""
    gaps = np.asarray(unknown.any(axis=2, keepdims=True))
    return np.mean(np.where(gaps, 0, pixels), axis=2, keepdims=True, dtype=float), gaps


def brightness_range(regions: Iterable[Pixels]) -> Scale | None:
    """That of a whole plane. By its own range, a region of sky would have its grain magnified."""
    ends = []
    for region in regions:
        grey, gaps = _brightness(region.values[0], region.unknown[0])
        if not gaps.all():
            ends += [*np.quantile(grey[~gaps], [_EXTREMES, 1 - _EXTREMES], method="nearest")]
    return Scale.of(np.array(ends), np.zeros(len(ends), bool), 0) if ends else None


def find_dust(
    pixels: np.ndarray,
    unknown: np.ndarray,
    sensitivity: float,
    threads: int,
    brightness: Scale | None = None,
) -> np.ndarray:
    """The damaged pixels (H, W, 1) of a picture (H, W, C), whose `unknown` values are ignored.

    A region of a larger picture is given that picture's range of `brightness`.
    """
    grey, gaps = _brightness(pixels, unknown)
    if gaps.all():
        return ~gaps
    brightness = brightness or Scale.of(grey, gaps, _EXTREMES)
    grey = np.where(gaps, 0, brightness.apply(grey).clip(0, 1))
    is_monochrome = _is_monochrome(pixels, grey, gaps, brightness)
    prior = _Prior(
        _SENSITIVITY_SPAN * (sensitivity - 0.5),
        _CLEAN_WEIGHT_MONOCHROME if is_monochrome else _CLEAN_WEIGHT_COLOUR,
    )
    return _search(grey, gaps, prior, threads)


def _is_monochrome(pixels: np.ndarray, grey: np.ndarray, gaps: np.ndarray, scale: Scale) -> bool:
    """Whether each channel is about a cubic in the brightness, on a sample of the pixels."""
    known = np.flatnonzero(~gaps)
    sample = np.unravel_index(known[:: len(known) // 10_000 | 1], gaps.shape[:2])
    powers, channels = np.vander(grey[sample][:, 0], 4), scale.apply(pixels[sample])
    errors = channels - powers @ np.linalg.lstsq(powers, channels)[0]
    return bool(np.sqrt(np.mean(errors**2)) < _MONOCHROME_ERROR)


def _search(grey: np.ndarray, gaps: np.ndarray, prior: _Prior, threads: int) -> np.ndarray:
    """At full size, and then what is left at half size. All three arrays are (H, W, 1)."""
    odds = _log_odds(smooth_fill(grey, gaps), threads) + prior.shift
    found = _marks(np.where(gaps, -np.inf, odds)[..., 0], prior)[..., None]
    known, (height, width, _) = ~(gaps | found), grey.shape
    if min(height, width) >= 2 * _SMALLEST_SIDE and known.any():
        counts = halve(known.astype(np.float32))
        wide = _search(halve(grey * known) / np.maximum(counts, 1), counts == 0, prior, threads)
        found |= known & wide.repeat(2, axis=0).repeat(2, axis=1)[:height, :width]
    return found


def _log_odds(grey: np.ndarray, threads: int) -> np.ndarray:
    """In tiles. The mean of four views makes fewer false marks than one view does."""

    def of_two_views(tile: np.ndarray) -> np.ndarray:
        return (log_odds(tile) + log_odds(tile[::-1, ::-1].T).T[::-1, ::-1]) / 2

    def of_four_views(tile: np.ndarray) -> np.ndarray:
        return (of_two_views(tile) + of_two_views(tile[::-1])[::-1]) / 2

    odds, every = np.empty_like(grey), list(tiles(grey.shape, _SIDE, REACH))
    found = map_in_order(of_four_views, [grey[tile.outer][..., 0] for tile in every], threads)
    for tile, its in zip(every, found, strict=True):
        odds[tile.inner] = its[..., None][tile.core]
    return odds


def _candidates(odds: np.ndarray, outline: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pixel's candidate, and their peaks and areas. Candidate 0 lies between the others."""
    numbers, count = ndimage.label(likely := odds > outline, _EIGHT_NEIGHBOURS)
    peaks, areas = np.full(count + 1, -np.inf), np.bincount(numbers[likely], minlength=1).clip(1)
    np.maximum.at(peaks, numbers[likely], odds[likely])
    return numbers, peaks, areas


def _marks(odds: np.ndarray, prior: _Prior) -> np.ndarray:
    """The mask (H, W) for a picture's log odds."""
    _, peaks, areas = _candidates(odds, LIKELY)
    signs, size = np.interp(peaks, _UNMISTAKABLE, (0, 1)), max(odds.size, _LEAST_AREA)
    excess = signs @ np.sqrt(areas.clip(max=_MAX_SIGN_AREA)) / size / prior.clean_weight
    # In a picture that looks clean, a mark ends where it is no longer more likely than not.
    outline, needed, log_share = (
        float(np.interp(excess, (1, _CLEARLY_DAMAGED), ends))
        for ends in ((0, LIKELY), (SURE, ENOUGH), (np.log(_CLEAN_SHARE), 0))
    )
    numbers, peaks, areas = _candidates(odds, outline)
    scores = peaks - np.log(areas) / 2
    best_first, total_areas = np.argsort(-scores, kind="stable"), np.empty_like(areas)
    total_areas[best_first] = np.cumsum(areas[best_first])
    return ((scores > needed) & (total_areas <= size * np.exp(log_share + prior.shift)))[numbers]
