"""How close an image is to a reference.

    PSNR = 10 log₁₀(peak² / mean squared error)

    SSIM = mean over windows of  (2 μx μy + c₁)(2 σxy + c₂) / ((μx² + μy² + c₁)(σx² + σy² + c₂))

with c₁ = (0.01 peak)², c₂ = (0.03 peak)², and an 11×11 Gaussian window of deviation 1.5 (Wang,
Bovik, Sheikh and Simoncelli 2004). Both work in bands of rows, so large planes cost little memory.
Samples that are marked `invalid` are left out of every mean, including those within a window.
"""

import math
from collections.abc import Iterator

import numpy as np

WINDOW_RADIUS, WINDOW_DEVIATION = 5, 1.5  # From the SSIM paper.
BAND_ROWS = 256  # A round figure, which bounds the memory and changes no result.


def default_peak(reference: np.ndarray) -> float:
    """The range of an 8 or 16-bit type; else 1 for data in [0, 1], or the data's own range."""
    if reference.dtype.kind in "iu" and reference.dtype.itemsize <= 2:
        return float(2 ** (8 * reference.dtype.itemsize) - 1)
    finite = np.isfinite(reference)
    low = float(reference.min(initial=0, where=finite))
    high = float(reference.max(initial=0, where=finite))
    return 1.0 if low >= 0 and high <= 1 else high - low


def mean_errors(
    reference: np.ndarray, image: np.ndarray, invalid: np.ndarray | None = None
) -> tuple[float, float]:
    """The mean of `image - reference`, and of its square, for arrays of one shape and any types."""
    total, squares, count = 0.0, 0.0, 0
    for x, y, valid in _bands(reference, image, invalid, 0):
        total += float((y - x).sum())
        squares += float(np.square(y - x).sum())
        count += x.size if valid is None else int(valid.sum())
    return total / count, squares / count


def psnr_of_error(squared_error: float, peak: float) -> float:
    """A mean squared error in decibels; infinite for none."""
    return math.inf if squared_error == 0 else 10 * math.log10(peak**2 / squared_error)


def psnr(reference: np.ndarray, image: np.ndarray, peak: float) -> float:
    """Peak signal-to-noise ratio in decibels."""
    return psnr_of_error(mean_errors(reference, image)[1], peak)


def ssim(
    reference: np.ndarray, image: np.ndarray, peak: float, invalid: np.ndarray | None = None
) -> float:
    """Structural similarity of planes `(H, W)` or `(H, W, C)`, averaged over channels.

    Only whole windows count, each by its valid share. In a plane smaller than the window, the
    window shrinks to fit.
    """
    down, across = (_window(size) for size in reference.shape[:2])
    total, count = 0.0, 0.0
    for x, y, valid in _bands(reference, image, invalid, len(down) - 1):
        x /= peak
        y /= peak
        share = np.array(1.0) if valid is None else _local_mean(valid, down, across)
        mean_x, mean_y, mean_squares, mean_product = (
            _local_mean(values, down, across) / np.where(share, share, 1)
            for values in (x, y, x * x + y * y, x * y)
        )
        product, squares = mean_x * mean_y, mean_x**2 + mean_y**2
        luminance = (2 * product + 0.01**2) / (squares + 0.01**2)
        structure = (2 * (mean_product - product) + 0.03**2) / (mean_squares - squares + 0.03**2)
        total += float((share * luminance * structure).sum())
        count += float(np.broadcast_to(share, luminance.shape).sum())
    return total / count


def _bands(
    reference: np.ndarray, image: np.ndarray, invalid: np.ndarray | None, overlap: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray | None]]:
    """Rows of both as new floats, which are 0 where they are invalid; and which are valid."""
    for start in range(0, len(reference) - overlap, BAND_ROWS):
        band = slice(start, start + BAND_ROWS + overlap)
        x, y = reference[band].astype(float), image[band].astype(float)
        if invalid is not None:
            x[invalid[band]] = y[invalid[band]] = 0
        yield x, y, None if invalid is None else ~invalid[band]


def _window(size: int) -> np.ndarray:
    radius = min(WINDOW_RADIUS, (size - 1) // 2)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / WINDOW_DEVIATION) ** 2)
    return weights / weights.sum()


def _local_mean(values: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
    for axis, weights in enumerate((down, across)):
        windows = np.lib.stride_tricks.sliding_window_view(values, len(weights), axis)
        values = np.einsum("...k,k->...", windows, weights)
    return values
