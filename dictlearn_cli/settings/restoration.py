"""Settings of denoising and inpainting."""

from dataclasses import dataclass

from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.fields import Choice, Number, Settings, setting, switch
from dictlearn_cli.settings.quality import quality_setting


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
    quality: str = quality_setting()
    adapt: bool = setting(False, switch, "Learn the dictionary from each noisy image itself.")

    def check(self) -> None:
        if self.sigma is not None and self.noise not in ("auto", "white"):
            raise SettingsError(
                f"sigma describes white noise, but noise is {self.noise}; "
                "leave sigma out, and scale the estimate with strength"
            )
