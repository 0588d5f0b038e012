"""Which channels of an image a prior restores together."""

from typing import Any

import numpy as np

from dictlearn_cli.arrays.image import Pixels
from dictlearn_cli.models.prior import Prior
from dictlearn_cli.noise.estimate import NoiseEstimate, estimate_noise
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.restoration import DenoiseSettings


def check_fit(prior: Prior, axes: int, channels: int) -> None:
    """Refuse a prior that cannot take images with so many spatial axes and channels."""
    if prior.axes != axes:
        kind = "a volume" if axes == 3 else "a plane"
        raise InputError(
            f"the dictionary has {prior.describe()}, which do not fit {kind}; "
            "use one with patches of as many axes"
        )
    if prior.channels not in (1, channels):
        raise InputError(
            f"the dictionary is for {prior.channels} channels, but the image has "
            f"{channels}; use a grey one, which fits any image"
        )


def estimate_noise_for(
    prior: Prior, pixels: Pixels, settings: DenoiseSettings, colour: bool, **where: Any
) -> NoiseEstimate:
    """`estimate_noise`, told what the prior takes together and what noise it was tuned on."""
    known = None if prior.noise_met is None else NoiseEstimate.from_values(prior.noise_met)
    where |= {"invalid": pixels.invalid, "colour": colour, "together": prior.channels > 1}
    return estimate_noise(pixels.values, settings, remembered=known, **where)


def channel_groups(pixels: np.ndarray, prior: Prior, colour: bool) -> list[tuple[slice, slice]]:
    """The channels that are restored together, each with the channels that the result goes to.

    `colour` says that three channels are R, G and B.
    """
    channels, every = pixels.shape[-1], slice(None)
    check_fit(prior, pixels.ndim - 1, channels)
    if prior.channels > 1:
        return [(every, every)]
    if channels == 3 and colour:
        grey = all(np.array_equal(pixels[..., 0], pixels[..., at], equal_nan=True) for at in (1, 2))
        return [(slice(1) if grey else every, every)]
    return [(slice(at, at + 1),) * 2 for at in range(channels)]


def float_type(pixels: np.ndarray) -> np.dtype:
    """The smallest float type that holds every value exactly."""
    return np.promote_types(pixels.dtype, np.float32)


def as_floats(pixels: np.ndarray) -> np.ndarray:
    """A copy in that type."""
    return pixels.astype(float_type(pixels), order="C")
