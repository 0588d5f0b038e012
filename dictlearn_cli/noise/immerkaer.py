"""A quick estimate of white noise (Immerkær 1996, "Fast noise variance estimation").

    σ = median |∂²ₓ ∂²ᵧ image| / (6 · 0.6745)

The second differences remove most of the picture, and multiply white noise by 6, the filter's norm.
The median, where Immerkær takes the mean, passes over edges.
"""

import numpy as np

from dictlearn_cli.noise.defects import NORMAL_MAD


def immerkaer_sigma(image: np.ndarray) -> float:
    """Of (H, W, ...), in which NaN is unknown. It is zero if no 3×3 pixels are known."""
    finest = np.abs(np.diff(np.diff(image, 2, axis=0), 2, axis=1))
    return float(np.nanmedian(finest)) / (6 * NORMAL_MAD) if np.isfinite(finest).any() else 0
