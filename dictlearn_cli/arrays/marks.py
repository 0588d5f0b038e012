"""What a painted mask marks."""

import numpy as np

# Of the paint's strength. JPEG's ripples stay below this, and the thinnest stroke stays above it.
_RIPPLE = 0.4
# So many faint crests are ripples, whatever format the mask was saved in since.
_FAINT, _MANY_CRESTS = 0.125, 8


def marked_pixels(mask: np.ndarray, alpha: np.ndarray | None, *, lossy: bool = False) -> np.ndarray:
    """The pixels (H, W) that a mask (H, W, C) with the opacity (H, W, 1) marks as missing.

    Those are the non-zero ones, less the ripples that `lossy` compression leaves around them.
    """
    marked = np.asarray(mask.any(axis=2))
    if alpha is not None and not alpha.all():
        # Strokes on a transparent layer. They may be black, and the layer may hide any colour.
        painted = alpha[..., 0] != 0
        return marked & painted if (marked & painted).any() else painted
    if mask.dtype == np.uint8:
        strength = mask.max(axis=2)
        if lossy or _has_ripples(strength):
            return strength > _RIPPLE * strength.max()
    return marked


def _has_ripples(strength: np.ndarray) -> bool:
    """A soft brush leaves faint pixels too, but they rise toward its stroke; labels are flat."""
    faint = (strength > 1) & (strength < _FAINT * strength.max())
    if faint.sum() < _MANY_CRESTS:
        return False
    from scipy.ndimage import maximum_filter

    around = maximum_filter(strength, footprint=np.arange(9).reshape(3, 3) != 4)
    return bool(np.sum(faint & (strength > around) & (around > 0)) >= _MANY_CRESTS)


def grown(marked: np.ndarray, steps: int) -> np.ndarray:
    """(..., H, W, C) with every pixel within `steps` rows and columns of a marked one."""
    if not steps or not marked.any():
        return marked
    from scipy.ndimage import maximum_filter

    return maximum_filter(marked, 2 * steps + 1, axes=(-3, -2))
