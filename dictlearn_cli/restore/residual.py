"""Checking a result against the data: what was removed must look like the noise.

The residual r = y − x̂ of a good denoiser has at most the noise's variance. Where its local variance
R is plainly more, fine texture went with the noise, and a local Wiener filter (Lee, "Digital image
enhancement and noise filtering by use of local statistics", 1980) gives it back:

    x̂ ← x̂ + max(1 − T / R, 0) · r

T is the variance of the noise, raised by three standard errors of R.
"""

import numpy as np

from dictlearn_cli.noise.model import Noise

# The side of a window in pixels: nine blocks of 2×2. A round guess.
WINDOW = 18
# Noise alone passes three standard errors in about one window of 500.
_STANDARD_ERRORS = 3
# A level that the user states is often a guess, so the noise may be this factor stronger before any
# counts as texture. It is about what the shipped grey denoiser was trained to tolerate.
STATED_LEEWAY = 1.25


def return_texture(
    denoised: np.ndarray, noisy: np.ndarray, noise: Noise, leeway: float = 1
) -> None:
    """Change `denoised` (H, W, C) in place. Both are as `Noise.normalise` gives them.

    The noise may be `leeway` times as strong as its model says.
    Of a colour picture only the luma is checked: what is too strong in chroma is seldom texture.
    """
    checked = np.s_[:1] if len(noise.spread) == 3 else np.s_[:]
    powers = leeway**2 * noise.relative_powers[checked]
    # Correlated noise has fewer independent values in a window, and the mean of P² allows for that.
    error = np.sqrt(2 * np.mean(powers**2, axis=1)) / WINDOW
    limit = (powers.mean(axis=1) + _STANDARD_ERRORS * error).astype(np.float32)
    residual = noisy[..., checked] - denoised[..., checked]
    variance = window_means(residual**2)
    if (variance > limit).any():
        denoised[..., checked] += residual * (1 - limit / np.maximum(variance, limit))


def window_means(image: np.ndarray) -> np.ndarray:
    """Of (H, W, C), over squares of side `WINDOW`. The pixels of a 2×2 block share one square.

    Importing SciPy's filters would take longer than this.
    """
    means = image
    for side in image.shape[:2]:
        whole = np.concatenate([means, means[-1:]]) if side % 2 else means
        sums = pairs = np.pad(whole[::2] + whole[1::2], ((4, 4), (0, 0), (0, 0)), "symmetric")
        for step in 1, 2, 4:
            sums = sums[:-step] + sums[step:]
        means = ((sums[:-1] + pairs[8:]) / WINDOW).swapaxes(0, 1)
    return means.repeat(2, axis=1).repeat(2, axis=0)[: len(image), : image.shape[1]]
