"""Applying a tuned denoiser to an image of any size."""

from dataclasses import replace

import numpy as np

from dictlearn_cli.compute.devices import namespace_for, to_host
from dictlearn_cli.models.tuned.kernel import fast_forward
from dictlearn_cli.models.tuned.model import TunedDenoiser, describe_noise
from dictlearn_cli.models.tuned.passes import forward

# Mirrored pixels on every side, since patches wrap around the edges (see `lattice`). A round
# guess: a wider border lets less of the opposite edge in, and takes longer.
_BORDER = 8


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
    widths = [(_BORDER, _padded_side(side, model) - side - _BORDER) for side in (height, width)]
    padded = _oriented(
        np.pad(image.astype(np.float32, copy=False), [*widths, (0, 0)], "symmetric"), view
    )
    # In an image thinner than a patch, mirroring puts copies of the same noise in a patch. That
    # raises the variance of its coefficients by the number of copies.
    repeats = max(model.patch_size / height, 1) * max(model.patch_size / width, 1)
    unit = np.float32(repeats**0.5)
    descriptor = describe_noise(levels)
    padded /= unit
    if device == "cpu":
        denoised = fast_forward(model, padded, descriptor, threads)
    else:
        xp = namespace_for(device)
        model = replace(model, weights=xp.asarray(model.weights))
        denoised = to_host(forward(model, xp.asarray(padded), xp.asarray(descriptor[:, None])))
    return unit * _oriented(denoised, view)[_BORDER : _BORDER + height, _BORDER : _BORDER + width]


def _padded_side(side: int, model: TunedDenoiser) -> int:
    """With both borders, a multiple of `model.cell`, and longer than a patch at every scale."""
    return model.cell * max(-(-(side + 2 * _BORDER) // model.cell), model.patch_size // 2 + 1)


def _oriented(image: np.ndarray, view: int) -> np.ndarray:
    """Turned by 180° for odd views, and transposed for 2 and 3. Each is its own inverse."""
    turned = image[::-1, ::-1] if view & 1 else image
    return turned.swapaxes(0, 1) if view & 2 else turned
