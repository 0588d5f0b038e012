"""Settings of deblurring."""

import math
from dataclasses import dataclass
from typing import Any

from dictlearn_cli.settings.fields import Number, Settings, file_name, setting
from dictlearn_cli.settings.restoration import DenoiseSettings, as_in_denoise

# How many numbers each named PSF takes.
PARAMETER_COUNTS = {"gaussian": (1, 2, 3), "disk": (1,), "motion": (1, 2)}
PSF_FORMS = "a file, gaussian:SIGMA, disk:RADIUS or motion:LENGTH,ANGLE"
# In pixels. A round guess above any blur that can be undone, so that a typo cannot fill the memory.
MAX_PSF_SIZE = 200


def named_psf(text: str) -> tuple[str, list[float]] | None:
    """The shape and the numbers of `disk:3` and the like; None for the name of a file."""
    shape, _, words = (part.strip() for part in text.lower().partition(":"))
    shape = "disk" if shape == "disc" else shape
    if shape not in PARAMETER_COUNTS:
        return None
    try:
        numbers = [float(word) for word in words.split(",")]
    except ValueError:
        raise ValueError(PSF_FORMS) from None
    if len(numbers) not in PARAMETER_COUNTS[shape] or not all(map(math.isfinite, numbers)):
        raise ValueError(PSF_FORMS)
    sizes = numbers[:1] if shape == "motion" else numbers
    if not all(0 < size <= MAX_PSF_SIZE for size in sizes):
        raise ValueError(f"of a size above 0 and up to {MAX_PSF_SIZE} pixels")
    return shape, numbers


def psf_text(value: Any) -> str:
    text = file_name(value)
    named_psf(text)
    return text


@dataclass(frozen=True)
class PsfSettings(Settings):
    """The blur"""

    psf: str | None = setting(
        None,
        psf_text,
        "The point spread function: an image or array file, 2-D or 3-D; gaussian:SIGMA, or "
        "gaussian:Z,Y,X for a volume; disk:RADIUS; or motion:LENGTH,ANGLE, in pixels and in "
        "degrees anticlockwise from horizontal. Required.",
        metavar="PSF",
        names_file=True,
    )


@dataclass(frozen=True)
class DeblurSettings(Settings):
    """The noise"""

    sigma: float | None = as_in_denoise("sigma")
    noise: str = as_in_denoise("noise")
    gain: float | None = as_in_denoise("gain")
    offset: float | None = as_in_denoise("offset")
    strength: float = setting(
        1.0, Number(0, 100), "Factor on the noise level. Raise it if edges ring."
    )

    def check(self) -> None:
        self.for_noise_estimate()

    def for_noise_estimate(self) -> DenoiseSettings:
        return DenoiseSettings(self.sigma, self.noise, gain=self.gain, offset=self.offset)
