"""Keeping a sharpened peak within the range of an integer type, with all its flux.

The excess o of each pixel over white diffuses among the pixels m that deblurring has changed:

    x ← x − o + m · G(o / G(m))

G is a symmetric Gaussian blur, so the total is kept. This is repeated until nothing is left over,
and a bright point so becomes a small white disk.
"""

from functools import partial

import numpy as np
from scipy import ndimage

# The σ of G at first, and its growth in each round, so that it reaches out of a white area. Round
# guesses: larger ones save rounds, and leave a wider skirt around the disk.
_FIRST_WIDTH, _GROWTH = 0.5, 1.07
# An excess under this share of white is clipped. A round figure, finer than photometry resolves.
_NEGLIGIBLE = 2e-3


def spread_overflow(
    sharp: np.ndarray, given: np.ndarray, unknown: np.ndarray, white: float, psf: np.ndarray
) -> None:
    """Change `sharp` ([D,] H, W, C) in place. Pixels that deblurring left alone stay so."""
    changed = (sharp != given) & ~unknown
    # An input that is itself too bright for the type is refused when it is written.
    if not (changed & (sharp > white)).any() or (~unknown & (given > white)).any():
        return
    # Nobody knows the flux of a saturated area that is wider than the PSF, such as a white sky. It
    # is clipped, as the camera would have done, and does not bleed into its surroundings.
    reach = *psf.shape[:-1], 1
    blown = ndimage.maximum_filter(ndimage.grey_opening(given == white, reach), reach)
    sharp[blown & changed & (sharp > white)] = white
    movable, width = changed.astype(sharp.dtype), _FIRST_WIDTH
    while width < max(reach):
        excess = np.where(changed & (sharp > white), sharp - white, 0)
        if excess.max() < _NEGLIGIBLE * white:
            break
        blur = partial(ndimage.gaussian_filter, sigma=width, axes=range(sharp.ndim - 1))
        sharp += movable * blur(excess / np.where(changed, blur(movable), 1)) - excess
        width *= _GROWTH
