"""Applying a tuned denoiser to an image of any size."""

from dataclasses import replace

import numpy as np

from dictlearn_cli.compute.devices import namespace_for, to_host
from dictlearn_cli.models.tuned.kernel import fast_forward
from dictlearn_cli.models.tuned.model import TunedDenoiser, describe_noise
from dictlearn_cli.models.tuned.passes import forward

# Mirrored pixels on every side, which keep the wrap-around of the lattice out of the image.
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

    Each `view`, of which there are four, turns or mirrors the image first. They make different
    errors, so a mean of views is better than any one.
    """
    height, width, channels = image.shape
    if model.channels < channels:
        singles = zip(np.dsplit(image, channels), levels[:, None], strict=True)
        return np.dstack(
            [tuned_pass(one, model, its, threads, device, view=view) for one, its in singles]
        )
    widths = [(_BORDER, _extended(side, model) - side - _BORDER) for side in (height, width)]
    padded = _seen(
        np.pad(image.astype(np.float32, copy=False), [*widths, (0, 0)], "symmetric"), view
    )
    # In an image thinner than a patch, mirroring repeats the noise, which so adds up.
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
    return unit * _seen(denoised, view)[_BORDER : _BORDER + height, _BORDER : _BORDER + width]


def _extended(side: int, model: TunedDenoiser) -> int:
    """With borders, in whole cells, and longer than a patch at every scale."""
    return model.cell * max(-(-(side + 2 * _BORDER) // model.cell), model.patch_size // 2 + 1)


def _seen(image: np.ndarray, view: int) -> np.ndarray:
    """Upside down for odd views, and transposed for 2 and 3. Each is its own inverse."""
    turned = image[::-1, ::-1] if view & 1 else image
    return turned.swapaxes(0, 1) if view & 2 else turned
