"""Keeping a sharpened peak within the range of an integer type, with all its flux.

The excess o of each pixel over white goes to the pixels r around it that have room:

    x ← x − o + r · G(o / G(r))

G is a symmetric Gaussian blur, so the total is kept. This is repeated until nothing is left over,
and a bright point so becomes a small white disk. As a bound in the solver, white would also leave
the picture unexplained around the point, and that would make rings.
"""

import numpy as np
from scipy import ndimage

# The σ of G at first, and its growth in each round, so that it reaches out of a white area. Round
# guesses: larger ones save rounds, and leave a wider skirt around the disk.
_FIRST_WIDTH, _GROWTH = 0.5, 1.12
# An excess under half a level is lost in rounding anyway.
_NEGLIGIBLE = 0.5
# A pixel with less room than this around it waits for a wider G, which keeps o / G(r) precise.
_MIN_ROOM = 1e-3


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
    axes, width = range(sharp.ndim - 1), _FIRST_WIDTH
    while width < max(reach):
        excess = np.where(changed & (sharp > white), sharp - white, 0)
        if excess.max() < _NEGLIGIBLE:
            break
        room = (changed & (sharp < white)).astype(sharp.dtype)
        around = ndimage.gaussian_filter(room, width, axes=axes, mode="constant")
        excess[around < _MIN_ROOM] = 0
        shares = excess / np.maximum(around, _MIN_ROOM)
        sharp += room * ndimage.gaussian_filter(shares, width, axes=axes, mode="constant") - excess
        width *= _GROWTH
