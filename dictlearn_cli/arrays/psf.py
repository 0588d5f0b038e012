"""Point-spread functions: the picture that a blur makes of one point.

A *prepared* PSF is ([D,] h, w, C) with one channel or the image's. Its sides are odd, its origin is
its middle pixel, and each channel sums to one.
"""

from functools import reduce

import numpy as np

from dictlearn_cli.settings.errors import InputError

_GAUSSIAN_SIGMAS = 4
# A disk's rim is sampled so many times each way within a pixel.
_SUBPIXELS = 16
# The share of the light that may be cut from each end of an axis, to save time and memory.
_NEGLIGIBLE = 1e-4
# How like its own mirror image a PSF is, from which its centroid is plainly its origin.
_SYMMETRIC = 0.9
# A smaller PSF has no rim to take a ground from.
_LEAST_SIDE_WITH_GROUND = 9


def drawn_psf(shape: str, numbers: list[float]) -> np.ndarray:
    """([D,] h, w), for what `settings.deblurring.named_psf` read."""
    if shape == "gaussian":
        sigmas = numbers * 2 if len(numbers) == 1 else numbers
        lines = [np.exp(-0.5 * (_around(_GAUSSIAN_SIGMAS * s + 0.5) / s) ** 2) for s in sigmas]
        return reduce(np.multiply.outer, [line.astype(np.float32) for line in lines])
    if shape == "disk":
        places = _around(numbers[0] + 0.5)
        fine = np.add.outer(places, (np.arange(_SUBPIXELS) + 0.5) / _SUBPIXELS - 0.5) ** 2
        inside = np.add.outer(fine, fine) <= max(numbers[0], 0.5) ** 2
        return inside.mean(axis=(1, 3))
    # A line one pixel thick: each pixel by its distance from the path of the line's middle.
    half, angle = max(numbers[0] - 1, 0) / 2, np.radians([*numbers, 0][1])
    right = _around(half + 1)
    up = -right[:, None]
    along, across = (
        right * np.cos(angle) + up * np.sin(angle),
        up * np.cos(angle) - right * np.sin(angle),
    )
    line = np.maximum(1 - np.hypot(np.maximum(np.abs(along) - half, 0), across), 0)
    return _trimmed(line[..., None] / line.sum())[..., 0]


def prepared_psf(psf: np.ndarray) -> np.ndarray:
    """From ([D,] h, w, C) as it was measured or drawn: of any scale, and anywhere in its array."""
    if psf.size == 0 or not np.isfinite(psf).all():
        fault = "holds NaN or infinity" if psf.size else "is empty"
        raise InputError(f"the PSF {fault}; give the picture that the blur makes of one point")
    psf = psf[0] if psf.ndim == 4 and len(psf) == 1 else psf
    psf = psf.astype(float)
    psf = _without_ground(psf / (np.abs(psf).max() or 1))
    totals = psf.sum(axis=tuple(range(psf.ndim - 1)))
    if (totals <= _NEGLIGIBLE).any():
        raise InputError("the PSF is empty: its sum is not above zero; give a bright spot on black")
    psf = psf / totals
    for axis in range(psf.ndim - 1):
        light = _profile(psf, axis)
        if _is_split(light):
            psf = np.roll(psf, len(light) // 2, axis)
    return _trimmed(_centred(psf)).astype(np.float32)


def check_fit(psf: tuple[int, ...], image: tuple[int, ...]) -> None:
    """Both are shapes ([D,] H, W, C), the PSF's as it was given."""
    if len(psf) > len(image):
        raise InputError(
            "the PSF is 3-D, but the image is not a stack; give a 2-D PSF, or name a Z axis in axes"
        )
    if any(own > room for own, room in zip(psf[:-1], image[-len(psf) : -1], strict=True)):
        own, room = ("x".join(map(str, shape[-len(psf) : -1])) for shape in (psf, image))
        raise InputError(
            f"the PSF is {own} pixels, which is larger than the image's {room}; give a smaller one"
        )
    if psf[-1] not in (1, image[-1]):
        raise InputError(
            f"the PSF has {psf[-1]} channels, but the image has {image[-1]}; give it one or as many"
        )


def _around(reach: float) -> np.ndarray:
    return np.arange(-int(reach), int(reach) + 1.0)


def _profile(psf: np.ndarray, axis: int) -> np.ndarray:
    """The share of the light at each place along an axis."""
    light = np.abs(psf).sum(axis=tuple(at for at in range(psf.ndim) if at != axis))
    return light / light.sum()


def _without_ground(psf: np.ndarray) -> np.ndarray:
    """A photographed bead lies on the camera's offset and noise, which are no part of the blur."""
    if min(psf.shape[-3:-1]) < _LEAST_SIDE_WITH_GROUND:
        return psf
    rim = np.ones(psf.shape[-3:-1], bool)
    rim[1:-1, 1:-1] = False
    outermost, every = (part.reshape(-1, psf.shape[-1]) for part in (psf[..., rim, :], psf))
    ground = np.median(outermost, axis=0)
    noise = 1.5 * np.median(np.abs(outermost - ground), axis=0)
    # Unlike the tail of a PSF, a ground is level, covers most of the array and is far from the top.
    is_level = (noise <= ground / 4) | (ground <= noise / 4)
    is_wide = np.median(every, axis=0) <= ground + noise
    if not (is_level & is_wide & (every.max(axis=0) > ground + 10 * noise)).all():
        return psf
    # Light counts where its neighbours rise above the noise too, so that no stray sample does.
    from scipy.ndimage import uniform_filter

    lit = uniform_filter(psf - ground, 3, axes=(-3, -2)) > 1.5 * noise
    return (psf - ground) * lit


def _is_split(light: np.ndarray) -> bool:
    """Whether it is laid out for an FFT: its origin first, and half of it at the far end."""
    return bool(
        len(light) > 4
        and light[0] == light.max()
        and min(light[1], light[-1]) > 10 * light[len(light) // 2]
        and np.isclose(light[1], light[-1], rtol=0.25, atol=0)
    )


def _centred(psf: np.ndarray) -> np.ndarray:
    """Padded so that its origin is in the middle.

    The origin is the centroid, so that the picture does not move. But a lopsided PSF, such as the
    trail of a shaking camera, has no obvious one, and keeps its middle pixel if that is within it.
    """
    axes, grey = range(psf.ndim - 1), psf.mean(axis=-1)
    doubled = [2 * side for side in grey.shape]
    mirrored = np.fft.irfftn(np.fft.rfftn(grey, doubled, axes) ** 2, doubled, axes).max()
    is_lopsided = mirrored < _SYMMETRIC * np.sum(grey**2)
    widths = []
    for axis in axes:
        light = _profile(psf, axis)
        places = np.arange(len(light)) - len(light) // 2
        centroid = light @ places
        if is_lopsided and centroid**2 <= light @ (places - centroid) ** 2:
            centroid = 0
        # Between two pixels, the nearer to the middle is taken.
        origin = len(light) // 2 + round(centroid - 0.01 * np.sign(centroid))
        surplus = len(light) - 1 - 2 * origin
        widths.append((max(surplus, 0), max(-surplus, 0)))
    return np.pad(psf, [*widths, (0, 0)])


def _trimmed(psf: np.ndarray) -> np.ndarray:
    for axis in range(psf.ndim - 1):
        light = _profile(psf, axis)
        spare = min(int(np.sum(np.cumsum(end) < _NEGLIGIBLE)) for end in (light, light[::-1]))
        psf = psf.take(range(spare, len(light) - spare), axis)
    return psf / psf.sum(axis=tuple(range(psf.ndim - 1)))
