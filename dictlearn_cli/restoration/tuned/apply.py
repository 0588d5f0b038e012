"""Applying a tuned denoiser to an image of any size."""

from dataclasses import replace

import numpy as np

from dictlearn_cli.devices import namespace_for, to_host
from dictlearn_cli.restoration.tuned.kernel import fast_forward
from dictlearn_cli.restoration.tuned.model import TunedDenoiser, describe_noise
from dictlearn_cli.restoration.tuned.passes import forward

# Mirrored pixels on every side, which keep the wrap-around of the lattice out of the image.
_BORDER = 8


def tuned_pass(
    image: np.ndarray,
    model: TunedDenoiser,
    levels: np.ndarray,
    threads: int,
    device: str = "cpu",
    *,
    turned: bool = False,
) -> np.ndarray:
    """Denoise (H, W, C), whose noise has the band `levels` (C, 3) and is scaled to one.

    With `turned`, it works on the transposed image. That makes other errors, so the mean of both
    is better than either.
    """
    if turned:
        return tuned_pass(image.swapaxes(0, 1), model, levels, threads, device).swapaxes(0, 1)
    height, width, channels = image.shape
    if model.channels < channels:
        singles = zip(np.dsplit(image, channels), levels[:, None], strict=True)
        return np.dstack([tuned_pass(one, model, its, threads, device) for one, its in singles])
    widths = (_BORDER, _BORDER + height % 2), (_BORDER, _BORDER + width % 2), (0, 0)
    padded = np.pad(image, widths, "symmetric").astype(np.float32, copy=False)
    descriptor = describe_noise(levels)
    if device == "cpu":
        denoised = fast_forward(model, padded, descriptor, threads)
    else:
        xp = namespace_for(device)
        model = replace(model, weights=xp.asarray(model.weights))
        denoised = to_host(forward(model, xp.asarray(padded), xp.asarray(descriptor[:, None])))
    return denoised[_BORDER : _BORDER + height, _BORDER : _BORDER + width]
