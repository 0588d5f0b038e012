"""Which channels of an image a prior restores together."""

import numpy as np

from dictlearn_cli.models.prior import Prior
from dictlearn_cli.settings.errors import InputError


def check_fit(pixels: np.ndarray, prior: Prior) -> None:
    channels = pixels.shape[-1]
    if prior.axes != pixels.ndim - 1:
        kind = "a volume" if pixels.ndim == 4 else "a plane"
        raise InputError(
            f"the dictionary has {prior.describe()}, which do not fit {kind}; "
            "use one with patches of as many axes"
        )
    if prior.channels not in (1, channels):
        raise InputError(
            f"the dictionary is for {prior.channels} channels, but the image has "
            f"{channels}; use a grey one, which fits any image"
        )


def channel_groups(pixels: np.ndarray, prior: Prior, colour: bool) -> list[tuple[slice, slice]]:
    """The channels that are restored together, each with the channels that the result goes to.

    `colour` says that three channels are R, G and B.
    """
    channels, every = pixels.shape[-1], slice(None)
    check_fit(pixels, prior)
    if prior.channels > 1:
        return [(every, every)]
    if channels == 3 and colour:
        grey = all(np.array_equal(pixels[..., 0], pixels[..., at], equal_nan=True) for at in (1, 2))
        return [(slice(1) if grey else every, every)]
    return [(slice(at, at + 1),) * 2 for at in range(channels)]


def as_floats(pixels: np.ndarray) -> np.ndarray:
    """A copy in the smallest float type that holds every value exactly."""
    return pixels.astype(np.promote_types(pixels.dtype, np.float32), order="C")
