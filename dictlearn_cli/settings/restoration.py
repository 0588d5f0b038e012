"""Settings of denoising."""

import math
from dataclasses import dataclass
from typing import Any

from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.fields import Choice, Number, Settings, setting, switch

QUALITIES = ("draft", "fast", "best")


@dataclass(frozen=True)
class DenoiseSettings(Settings):
    """Denoising"""

    sigma: float | None = setting(
        None,
        Number(0),
        "Standard deviation of white noise, in the image's own units. Estimated if left out.",
    )
    noise: str = setting(
        "auto",
        Choice(("auto", "white", "poisson", "correlated", "poisson-correlated")),
        "Noise model to estimate; auto chooses from the data.",
    )
    strength: float = setting(1.0, Number(0, 100), "Factor on the noise level.")
    quality: str = setting(
        "best",
        Choice(QUALITIES),
        "Each takes several times as long as the one before it. With a dictionary as -d, fast is "
        "the dictionary alone, and best weighs it against the shipped denoiser.",
    )
    adapt: bool = setting(
        False, switch, "Tune the denoiser, or train the dictionary, on each noisy image first."
    )
    gain: float | None = setting(
        None,
        Number(0, open_low=True),
        "What one photon adds to a pixel of a calibrated camera. Estimated if left out.",
    )
    offset: float | None = setting(
        None, Number(-math.inf), "That camera's pixel value with no light; needs --gain."
    )
    hot_pixels: str = setting(
        "auto",
        Choice(("auto", "keep", "mend")),
        "auto replaces salt and pepper, and the hot and dead pixels that are surely no stars. mend "
        "replaces every lone pixel, and keep none.",
    )
    destripe: bool | None = setting(
        None,
        switch,
        "Remove the offsets of whole rows and columns, or leave all stripes. By default, those are "
        "removed that are surely not the scene's.",
    )

    @property
    def mending(self) -> str:
        """`hot_pixels`, except that a run which is told to remove no noise mends none unasked."""
        is_idle = self.hot_pixels == "auto" and 0 in (self.strength, self.sigma)
        return "keep" if is_idle else self.hot_pixels

    def check(self) -> None:
        if self.offset is not None and self.gain is None:
            raise SettingsError("offset means nothing without gain; give both, or neither")
        if self.gain is not None and self.sigma is not None:
            raise SettingsError("gain describes photon noise and sigma white noise; leave one out")
        if self.gain is not None and self.noise in ("white", "correlated"):
            raise SettingsError(
                f"gain describes photon noise, but noise is {self.noise}; leave one out"
            )
        if self.sigma is not None and self.noise not in ("auto", "white"):
            raise SettingsError(
                f"sigma describes white noise, but noise is {self.noise}; "
                "leave sigma out, and scale the estimate with strength"
            )


def as_in_denoise(name: str) -> Any:
    """Declare a setting with the default, range and help that it has in `denoise`."""
    entry = DenoiseSettings.__dataclass_fields__[name]
    return setting(entry.default, **entry.metadata)
