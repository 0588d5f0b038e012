"""Applying a tuned denoiser to an image of any size."""

from dataclasses import replace

import numpy as np

from dictlearn_cli.compute.devices import namespace_for, to_host
from dictlearn_cli.models.tuned.kernel import fast_forward
from dictlearn_cli.models.tuned.model import TunedDenoiser, describe_noise
from dictlearn_cli.models.tuned.passes import forward

# Mirrored pixels on every side, since patches wrap around the edges (see `lattice`). On a ramp of
# 13 σ, the opposite edge moves the result by up to 0.12 σ through a border of 8, and 0.07 σ through
# one of 16. A short side keeps the narrow one, since the wide one would add over 6% to its time.
_BORDER, _WIDE_BORDER, _LONG_SIDE = 8, 16, 256
# An image with a shorter side than this has its noise repeated by mirroring. Chosen by trial.
_THIN = 8


def tuned_pass(
    image: np.ndarray,
    model: TunedDenoiser,
    levels: np.ndarray,
    threads: int,
    device: str = "cpu",
    *,
    view: int = 0,
) -> np.ndarray:
    """Denoise (H, W, C), whose noise has the band `levels` (C, 3) and is scaled to one.

    `view` picks one of four symmetries that is applied first and undone afterwards. Their errors
    differ, so a mean of views (a self-ensemble) is better than any one.
    """
    height, width, channels = image.shape
    if model.channels < channels:
        planes = zip(np.dsplit(image, channels), levels[:, None], strict=True)
        return np.dstack(
            [tuned_pass(one, model, own, threads, device, view=view) for one, own in planes]
        )
    widths = (top, _), (left, _) = _borders(height, model), _borders(width, model)
    padded = np.pad(image.astype(np.float32, copy=False), [*widths, (0, 0)], "symmetric")
    unit = _mask_mirrored_noise(padded, height, width)
    padded, descriptor = _oriented(padded, view), describe_noise(levels)
    if device == "cpu":
        denoised = fast_forward(model, padded, descriptor, threads)
    else:
        xp = namespace_for(device)
        model = replace(model, weights=xp.asarray(model.weights))
        denoised = to_host(forward(model, xp.asarray(padded), xp.asarray(descriptor[:, None])))
    return unit * _oriented(denoised, view)[top : top + height, left : left + width]


def _mask_mirrored_noise(padded: np.ndarray, height: int, width: int) -> np.float32:
    """Rescale a thin image in place so that its noise is one again, and return the divisor.

    Mirroring draws that noise out into lines, whose variance grows with the number of copies.
    The denoiser would keep lines on a clean ground, so white noise is added that averages to zero
    along them.
    """
    copies = max(_THIN / height, 1) * max(_THIN / width, 1)
    unit = np.float32(copies**0.5)
    if copies > 1:
        white = np.random.default_rng(0).standard_normal(padded.shape, np.float32)
        white -= white.mean(axis=int(width < height), keepdims=True)
        padded /= unit
        padded += (1 - 1 / copies) ** 0.5 * white
    return unit


def _borders(side: int, model: TunedDenoiser) -> tuple[int, int]:
    """Before and after. They make a multiple of `model.cell`, over a patch long at every scale."""
    border = _WIDE_BORDER if side >= _LONG_SIDE else _BORDER
    cells = max(-(-(side + 2 * border) // model.cell), model.patch_size // 2 + 1)
    return border, model.cell * cells - side - border


def _oriented(image: np.ndarray, view: int) -> np.ndarray:
    """Turned by 180° for odd views, and transposed for 2 and 3. Each is its own inverse."""
    turned = image[::-1, ::-1] if view & 1 else image
    return turned.swapaxes(0, 1) if view & 2 else turned
