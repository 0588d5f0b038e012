"""Turning a painted mask image into a boolean mask, and dilating it."""

import numpy as np

# Both shares are of the mask's maximum, and all three figures are round ones.
# JPEG ringing stays below this threshold, and the thinnest stroke stays above it.
_THRESHOLD = 0.4
# This many faint local maxima are JPEG ringing, even if the mask was later saved losslessly.
_FAINT, _MIN_MAXIMA = 0.125, 8


def marked_pixels(mask: np.ndarray, alpha: np.ndarray | None, *, lossy: bool = False) -> np.ndarray:
    """The pixels (H, W) that a mask (H, W, C) with the opacity (H, W, 1) marks as missing.

    Those are the non-zero ones, less the ringing that `lossy` compression leaves around them.
    """
    marked = np.asarray(mask.any(axis=2))
    if alpha is not None and not alpha.all():
        # Strokes on a transparent layer. They may be black, and the layer may hide any colour.
        painted = alpha[..., 0] != 0
        return marked & painted if (marked & painted).any() else painted
    if mask.dtype == np.uint8:
        strength = mask.max(axis=2)
        if lossy or _has_ringing(strength):
            return strength > _THRESHOLD * strength.max()
    return marked


def _has_ringing(strength: np.ndarray) -> bool:
    """Count faint local maxima. Soft brush edges and flat labels are faint too, but have none."""
    faint = (strength > 1) & (strength < _FAINT * strength.max())
    if faint.sum() < _MIN_MAXIMA:
        return False
    from scipy.ndimage import maximum_filter

    around = maximum_filter(strength, footprint=np.arange(9).reshape(3, 3) != 4)
    return bool(np.sum(faint & (strength > around) & (around > 0)) >= _MIN_MAXIMA)


def dilated(marked: np.ndarray, steps: int) -> np.ndarray:
    """Dilate a mask (..., H, W, C) with a square that reaches `steps` pixels each way."""
    if not steps or not marked.any():
        return marked
    from scipy.ndimage import maximum_filter

    return maximum_filter(marked, 2 * steps + 1, axes=(-3, -2))
