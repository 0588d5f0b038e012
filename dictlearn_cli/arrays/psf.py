"""Point-spread functions: the picture that a blur makes of one point.

A *prepared* PSF is ([D,] h, w, C) with one channel or the image's. Its sides are odd, its origin is
its middle pixel, and each channel sums to one.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from dictlearn_cli.settings.errors import InputError

_GAUSSIAN_SIGMAS = 4  # Where a Gaussian is truncated, as in SciPy's `gaussian_filter`.
# The rest are round figures.
_SUBPIXELS = 16  # A disk is anti-aliased with this many samples per pixel and axis.
_NEGLIGIBLE = 1e-4  # The share of the flux that may be trimmed from each end of an axis, for speed.
_SYMMETRIC = 0.9  # A PSF that correlates this well with its point reflection counts as symmetric.
_MIN_SIDE_FOR_BACKGROUND = 9  # A smaller PSF has no border from which to estimate a background.
_PLANES_PER_DARK_ONE = 4  # The darkest quarter of a 3-D PSF's planes show its background.
_MEAN_SIDES, _LIT_SIGMAS = (3, 9), 4.5  # Light is what stands out of the noise in such a square.
_SAME_STEP = 0.01  # Pixel sizes that differ by less than this share are the same, but for rounding.
_MAX_ZOOM = 25  # Pixel sizes that differ by a larger factor are taken for a wrong unit.


class GivenPsf(NamedTuple):
    values: np.ndarray  # ([D,] h, w, C), as it was measured or drawn
    spacing: dict[str, float]  # as for an `Image`


def drawn_psf(shape: str, numbers: list[float]) -> np.ndarray:
    """([D,] h, w), for what `settings.deblurring.named_psf` read."""
    if shape == "gaussian":
        sigmas = numbers * 2 if len(numbers) == 1 else numbers
        lines = [np.exp(-0.5 * (_around(_GAUSSIAN_SIGMAS * s + 0.5) / s) ** 2) for s in sigmas]
        return reduce(np.multiply.outer, [line.astype(np.float32) for line in lines])
    if shape == "disk":
        coordinates = _around(numbers[0] + 0.5)
        fine = np.add.outer(coordinates, (np.arange(_SUBPIXELS) + 0.5) / _SUBPIXELS - 0.5) ** 2
        inside = np.add.outer(fine, fine) <= max(numbers[0], 0.5) ** 2
        return inside.mean(axis=(1, 3))
    # A line one pixel thick: each pixel by its distance from the path of the line's middle.
    half, angle = max(numbers[0] - 1, 0) / 2, np.radians([*numbers, 0][1])
    right = _around(half + 1)
    up = -right[:, None]
    along = right * np.cos(angle) + up * np.sin(angle)
    across = up * np.cos(angle) - right * np.sin(angle)
    line = np.maximum(1 - np.hypot(np.maximum(np.abs(along) - half, 0), across), 0)
    return _trimmed(line[..., None] / line.sum())[..., 0]


def prepared_psf(psf: np.ndarray) -> np.ndarray:
    """From ([D,] h, w, C) as it was measured or drawn: of any scale, and anywhere in its array."""
    if psf.size == 0 or not np.isfinite(psf).all():
        fault = "holds NaN or infinity" if psf.size else "is empty"
        raise InputError(f"the PSF {fault}; give the picture that the blur makes of one point")
    psf = psf[0] if psf.ndim == 4 and len(psf) == 1 else psf
    psf = psf.astype(float)
    psf = _without_background(psf / (np.abs(psf).max() or 1))
    totals = psf.sum(axis=tuple(range(psf.ndim - 1)))
    if (totals <= _NEGLIGIBLE).any():
        raise InputError("the PSF is empty: its sum is not above zero; give a bright spot on black")
    psf = psf / totals
    for axis in range(psf.ndim - 1):
        flux = _profile(psf, axis)
        if _is_fft_ordered(flux):
            psf = np.roll(psf, len(flux) // 2, axis)
    return _trimmed(_centred(psf)).astype(np.float32)


def at_spacing(psf: np.ndarray, own: dict[str, float], wanted: dict[str, float]) -> np.ndarray:
    """A prepared PSF at another pixel size and plane spacing, along the axes that both state."""
    for axis, name in enumerate("ZYX"[4 - psf.ndim :]):
        zoom = own[name] / wanted[name] if name in own and name in wanted else 1
        if not 1 / _MAX_ZOOM < zoom < _MAX_ZOOM:
            raise InputError(
                f"the PSF's step along {name} is {own[name]:.4g} µm, but the image's is "
                f"{wanted[name]:.4g} µm; correct the file whose calibration is wrong"
            )
        if abs(zoom - 1) > _SAME_STEP:
            psf = _trimmed(_centred(_resampled(psf, axis, zoom, integrate=name != "Z")))
    return psf.astype(np.float32)


def fitted_to(psf: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A prepared PSF for an image ([D,] H, W, C), cropped to the offsets between its pixels.

    Only its core, which is above half of its peak, has to fit into the image.
    """
    if psf.ndim > len(shape):
        raise InputError(
            "the PSF is 3-D, but the image is not a stack; give a 2-D PSF, or name a Z axis in axes"
        )
    sides, core = shape[-psf.ndim : -1], np.ptp(np.nonzero(psf > psf.max() / 2), axis=1)[:-1] + 1
    if (core > sides).any():
        own, room = ("x".join(map(str, sizes)) for sizes in (core, sides))
        raise InputError(
            f"the PSF's core is {own} pixels, which is larger than the image's {room}; "
            "give a smaller one"
        )
    if psf.shape[-1] not in (1, shape[-1]):
        raise InputError(
            f"the PSF has {psf.shape[-1]} channels, but the image has {shape[-1]}; "
            "give it one or as many"
        )
    spares = (max(own // 2 - side + 1, 0) for own, side in zip(psf.shape, sides, strict=False))
    psf = psf[tuple(slice(spare, -spare or None) for spare in spares)]
    return psf / psf.sum(axis=tuple(range(psf.ndim - 1)))


def _resampled(psf: np.ndarray, axis: int, zoom: float, integrate: bool) -> np.ndarray:
    """With `zoom` times as many samples along an axis, by cubic splines.

    A pixel collects the light of its area, so the cumulative sum is interpolated at its edges. A
    plane of a stack samples one depth, so without `integrate` the values themselves are.
    """
    from scipy.interpolate import CubicSpline

    lines, reach = np.moveaxis(psf, axis, 0), psf.shape[axis] // 2 + 1
    lines = np.pad(lines, [(1, 1)] + [(0, 0)] * (psf.ndim - 1))
    old, new = _around(reach), _around(reach * zoom + 0.5)
    if integrate:
        sums = CubicSpline(old + 0.5, lines.cumsum(axis=0), bc_type="clamped")
        edges = (np.r_[new[0] - 1, new] + 0.5) / zoom
        lines = np.diff(sums(edges.clip(0.5 - reach, 0.5 + reach)), axis=0)
    else:
        lines = CubicSpline(old, lines, bc_type="clamped")((new / zoom).clip(-reach, reach))
    lines = np.moveaxis(lines.clip(0), 0, axis)
    return lines / lines.sum(axis=tuple(range(psf.ndim - 1)))


def _around(reach: float) -> np.ndarray:
    return np.arange(-int(reach), int(reach) + 1.0)


def _profile(psf: np.ndarray, axis: int) -> np.ndarray:
    """The share of the flux at each place along an axis."""
    flux = np.abs(psf).sum(axis=tuple(at for at in range(psf.ndim) if at != axis))
    return flux / flux.sum()


def _without_background(psf: np.ndarray) -> np.ndarray:
    """Subtract the camera's offset from a measured PSF, and zero what is only noise."""
    if min(psf.shape[-3:-1]) < _MIN_SIDE_FOR_BACKGROUND:
        return psf
    border = np.ones(psf.shape[-3:-1], bool)
    border[1:-1, 1:-1] = False
    # Far from focus the light reaches the border, so only the darkest planes show the background.
    rims = psf.reshape(-1, *psf.shape[-3:])[:, border]
    rims = rims[np.argsort(rims.mean(axis=(1, 2)))[: -(-len(rims) // _PLANES_PER_DARK_ONE)]]
    outermost, every = (part.reshape(-1, psf.shape[-1]) for part in (rims, psf))
    background = np.median(outermost, axis=0)
    noise = 1.5 * np.median(np.abs(outermost - background), axis=0)
    # Unlike a PSF's tail, a background is flat and far below the peak. It fills most of the array
    # or, where a haze does that, it differs as much between neighbours as along the whole border.
    is_level = (noise <= background / 4) | (background <= noise / 4)
    is_wide = np.median(every, axis=0) <= background + noise
    is_wide |= noise <= 1.5 * np.median(np.abs(np.diff(outermost, axis=0)), axis=0)
    if not (is_level & is_wide & (every.max(axis=0) > background + 10 * noise)).all():
        return psf
    # Threshold local means, so that a faint haze is kept and an isolated noisy sample is not.
    from scipy.ndimage import uniform_filter

    psf, lit = psf - background, np.zeros(psf.shape, bool)
    for side in _MEAN_SIDES:
        lit |= uniform_filter(psf, side, axes=(-3, -2)) > _LIT_SIGMAS * noise / side
    return psf * lit


def _is_fft_ordered(flux: np.ndarray) -> bool:
    """Whether it is laid out for an FFT: its origin first, and half of it at the far end."""
    return bool(
        len(flux) > 4
        and flux[0] == flux.max()
        and min(flux[1], flux[-1]) > 10 * flux[len(flux) // 2]
        and np.isclose(flux[1], flux[-1], rtol=0.25, atol=0)
    )


def _centred(psf: np.ndarray) -> np.ndarray:
    """Padded so that its origin is in the middle.

    The origin is the centroid, so that the picture does not shift. An asymmetric PSF, such as
    camera shake, keeps its middle pixel if that is within one standard deviation of the centroid.
    """
    axes, grey = range(psf.ndim - 1), psf.mean(axis=-1)
    doubled = [2 * side for side in grey.shape]
    mirrored = np.fft.irfftn(np.fft.rfftn(grey, doubled, axes) ** 2, doubled, axes).max()
    is_asymmetric = mirrored < _SYMMETRIC * np.sum(grey**2)
    widths = []
    for axis in axes:
        flux = _profile(psf, axis)
        coordinates = np.arange(len(flux)) - len(flux) // 2
        centroid = flux @ coordinates
        if is_asymmetric and centroid**2 <= flux @ (coordinates - centroid) ** 2:
            centroid = 0
        # Between two pixels, the nearer to the middle is taken.
        origin = len(flux) // 2 + round(centroid - 0.01 * np.sign(centroid))
        surplus = len(flux) - 1 - 2 * origin
        widths.append((max(surplus, 0), max(-surplus, 0)))
    return np.pad(psf, [*widths, (0, 0)])


def _trimmed(psf: np.ndarray) -> np.ndarray:
    for axis in range(psf.ndim - 1):
        flux = _profile(psf, axis)
        spare = min(int(np.sum(np.cumsum(end) < _NEGLIGIBLE)) for end in (flux, flux[::-1]))
        psf = psf.take(range(spare, len(flux) - spare), axis)
    return psf / psf.sum(axis=tuple(range(psf.ndim - 1)))
