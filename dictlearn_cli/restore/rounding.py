"""Getting a result ready to be rounded to integers, so that rounding falsifies nothing.

A denoised picture is smooth, so plain rounding moves whole areas the same way: 0.2 photons a pixel
become none at all. Ordered dithering compares each fraction with a threshold that differs from
pixel to pixel, and so rounds one in five of them up:

    rounded = floor(x) + [x − floor(x) > t],    t = (a · plane + b · row + c · column) mod 1
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dictlearn_cli.arrays.chunks import Chunk
from dictlearn_cli.arrays.nodata import level_beside
from dictlearn_cli.restore.flux import block_sums

# The share of the flux that plain rounding may move between areas; about what photometry resolves.
_MAX_FLUX_ERROR = 0.01
# Dither is a visible pattern, so it is not used where rounding moves the areas by less than this
# share of both the picture's contrast and its mean, as on the ground of a few bright cells. A round
# guess, which trades the pattern against the error of such a ground.
_MIN_VISIBLE_ERROR = 0.05
# The side of those areas: about the extent of a cell or a spot.
_AREA = 16
# Work goes in bands of about this many samples, so that no copy of a large plane is needed. A round
# figure.
_BAND_SAMPLES = 2**18
# a, b and c: the reciprocals of the golden ratio, the plastic number and its square. Such steps
# give a low-discrepancy sequence, which spreads the thresholds evenly over any small area.
_STEPS = 0.6180339887, 0.7548776662, 0.5698402910
DITHERED = (
    "whole numbers are too coarse for the result, so it is dithered to keep its local means; "
    "--dtype float32 is better"
)


@dataclass(frozen=True)
class Rounding:
    """For an output of an integer type."""

    dtype: str
    nodata: Sequence[float] = ()
    dither: bool = False  # whether to, where plain rounding would move flux

    def prepare(self, result: np.ndarray, given: np.ndarray, chunk: Chunk) -> bool:
        """Change the `result` (N, H, W, C) of a chunk in place. Returns whether it was dithered."""
        dithered = False
        for number, unit in chunk.units.items() if self.dither else ():
            dithered |= dither(result[unit], given[unit], (number, *chunk.corner))
        for nodata in self.nodata:
            for plane, before in zip(result, given, strict=True):
                self._avoid_nodata(plane, before, nodata)
        return dithered

    def _avoid_nodata(self, plane: np.ndarray, before: np.ndarray, nodata: float) -> None:
        """Move by one level the new values that would be rounded or clipped to `nodata`."""
        limits = np.iinfo(self.dtype)
        struck = (np.rint(plane).clip(limits.min, limits.max) == nodata) & (plane != before)
        plane[struck] = level_beside(nodata, plane[struck], self.dtype)


def dither(result: np.ndarray, given: np.ndarray, origin: tuple[int, int, int] = (0, 0, 0)) -> bool:
    """Round, in place, each channel of (N, H, W, C) whose flux plain rounding would move.

    `origin` is the plane, row and column at which it begins. Returns whether there was any.
    """
    channels = range(result.shape[-1])
    coarse = [at for at in channels if _rounding_moves_flux(result[..., at], given[..., at])]
    planes, down, across = (
        step * (start + np.arange(count))
        for step, start, count in zip(_STEPS, origin, result.shape, strict=False)
    )
    for rows in _bands(result) if coarse else ():
        thresholds = (planes[:, None, None] + down[rows, None] + across)[..., None] % 1
        band = result[:, rows][..., coarse]
        whole = np.floor(band)
        result[:, rows][..., coarse] = whole + (band - whole > thresholds)
    return bool(coarse)


def _rounding_moves_flux(result: np.ndarray, given: np.ndarray) -> bool:
    """Of planes (N, H, W). Flux is counted from the darkest pixel that was changed."""
    moved, total, squares, count, darkest = 0.0, 0.0, 0.0, 0, np.inf
    for rows in _bands(result):
        after, before = result[:, rows], given[:, rows]
        if (changed := (after != before) & np.isfinite(after)).any():
            errors = np.where(changed, np.rint(after) - after, 0)
            # An area's error of one level or less does not count, since dithering leaves that too.
            areas = np.abs(block_sums(np.moveaxis(errors, 0, 2), _AREA))
            moved += areas.sum(dtype=float, where=areas > 1)
            values = after[changed].astype(float)
            total, squares, count = (
                total + values.sum(),
                squares + values @ values,
                count + len(values),
            )
            darkest = min(darkest, float(before[changed].min()), float(values.min()))
    if not count:
        return False
    error, mean = moved / count, total / count
    contrast = max(squares / count - mean**2, 0) ** 0.5
    is_visible = error > _MIN_VISIBLE_ERROR * min(contrast, abs(mean))
    return bool(is_visible and error > _MAX_FLUX_ERROR * (mean - darkest))


def _bands(planes: np.ndarray) -> list[slice]:
    """Runs of rows that hold whole areas."""
    rows = _AREA * max(_BAND_SAMPLES // (_AREA * planes[:, 0].size), 1)
    return [slice(top, top + rows) for top in range(0, planes.shape[1], rows)]
