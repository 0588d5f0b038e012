"""Registration: shifting planes by fractions of a pixel, so that a drifting scene stands still.

By the Fourier shift theorem, a shift by d multiplies the spectrum by exp(−2πi f·d). That is an
orthonormal transform, so white noise stays white, nothing is blurred, and shifting back is exact.
"""

import numpy as np
from scipy import fft

# The transform is periodic, so planes are padded by this many pixels, in which each side fades into
# the opposite one. A round guess: fewer would ring, and more take time.
_PADDING = 12


def registered(planes: np.ndarray, path: np.ndarray) -> np.ndarray:
    """`planes` (..., N, H, W) shifted back by `path` (N, 2), a little larger than they were."""
    for _ in range(2):
        planes = _padded(planes).swapaxes(-1, -2)
    return shifted(planes, -path)


def shifted(planes: np.ndarray, path: np.ndarray) -> np.ndarray:
    """Each plane moved by its row of `path`. What leaves on one side enters on the other."""
    shape, moved = planes.shape[-2:], np.empty(planes.shape, np.float32)
    for number, shift in enumerate(path):
        spectrum = fft.rfft2(planes[..., number, :, :]) * phases(shape, shift)
        moved[..., number, :, :] = fft.irfft2(spectrum, shape)
    return moved


def phases(shape: tuple[int, ...], shift: np.ndarray) -> np.ndarray:
    """What a shift multiplies the `rfft2` of a plane by."""
    factors = []
    for cycles, by in zip((fft.fftfreq(shape[0]), fft.rfftfreq(shape[1])), shift, strict=True):
        # The highest frequency of an even length has no phase, so it moves by whole pixels.
        factors.append(np.exp(-2j * np.pi * cycles * np.where(abs(cycles) == 0.5, round(by), by)))
    return np.outer(*(factor.astype(np.complex64) for factor in factors))


def _padded(planes: np.ndarray) -> np.ndarray:
    """Longer rows, in which the mirror image of their end fades into that of their start."""
    length = planes.shape[-1]
    extra = fft.next_fast_len(length + _PADDING) - length
    mirror = np.arange(extra) % length
    angles = (np.arange(extra, dtype=np.float32) + 0.5) * (np.pi / 2 / extra)
    end, start = planes[..., -1 - mirror], planes[..., mirror[::-1]]
    return np.concatenate([planes, end + np.sin(angles) ** 2 * (start - end)], axis=-1)
