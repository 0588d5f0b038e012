"""Settings of tuning a denoiser."""

from dataclasses import dataclass, fields

from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.fields import (
    POSITIVE,
    Choice,
    Number,
    Settings,
    WordOrFile,
    file_name,
    name_of,
    setting,
    switch,
)
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.restoration import DenoiseSettings, as_in_denoise
from dictlearn_cli.settings.training import OptimiserSettings, StoppingSettings
from dictlearn_cli.settings.warning import warn

STARTS = ("shipped", "dct")
# The weakest and strongest noise, for an image whose values span 255. They enclose the levels at
# which denoisers are usually compared: 15, 25 and 50.
DEFAULT_SIGMAS = (4.0, 60.0)
# Iterations, atoms and patch size of a new denoiser, by its number of channels. Larger ones
# trade speed for quality.
DEFAULT_SHAPES = {1: (18, 56, 6), 3: (12, 96, 6)}
# Round limits, so that a typo cannot fill the memory.
MAX_ITERATIONS, MAX_ATOMS, MAX_PATCH_SIZE = 64, 512, 16
# MBSGD's default learning rates. The rate of a new denoiser would spoil a trained one.
MBSGD_RATE_NEW, MBSGD_RATE_TRAINED = 1e-4, 1e-5


@dataclass(frozen=True)
class TuningSettings(Settings):
    """Denoiser"""

    init: str = setting(
        "shipped",
        WordOrFile(STARTS),
        "Start from: shipped, dct (a new one), or a denoiser file.",
        metavar="START",
    )
    iterations: int | None = setting(
        None, Number(1, MAX_ITERATIONS, whole=True), "Iterations of a new denoiser."
    )
    atoms: int | None = setting(
        None, Number(1, MAX_ATOMS, whole=True), "Atoms per iteration of a new denoiser."
    )
    patch_size: int | None = setting(
        None, Number(2, MAX_PATCH_SIZE, whole=True), "Side of a new denoiser's patches; even."
    )
    optimizer: str = setting(
        "soap",
        Choice(("soap", "mbsgd")),
        "What turns gradients into steps. With mbsgd, learning-rate is "
        f"{MBSGD_RATE_TRAINED:g} if left out, or {MBSGD_RATE_NEW:g} for a new denoiser.",
    )

    def check(self) -> None:
        if self.init != "dct" and (self.iterations or self.atoms or self.patch_size):
            raise SettingsError(
                f"iterations, atoms and patch-size shape a new denoiser, but init is {self.init}; "
                "set init to dct, or leave them out (in YAML, indent them under train:)"
            )
        if self.patch_size and self.patch_size % 2:
            raise SettingsError(f"patch-size is {self.patch_size}, but must be even")


@dataclass(frozen=True)
class ExampleSettings(Settings):
    """Examples"""

    min_sigma: float | None = setting(
        None,
        POSITIVE,
        "Weakest noise, in the images' own units. "
        f"If left out, {DEFAULT_SIGMAS[0]:g}/255 of each image's range.",
    )
    max_sigma: float | None = setting(
        None, POSITIVE, f"Strongest noise. If left out, {DEFAULT_SIGMAS[1]:g}/255 of the range."
    )
    correlated: float = setting(
        0.2, Number(0, 1), "Share of examples with blurred, camera-like noise; the rest is white."
    )
    recolor: bool = setting(False, switch, "Vary the colours of the examples, and invert some.")
    gray: bool = setting(False, switch, "Tune a grey denoiser even if all images are in colour.")
    seed: int = setting(0, Number(0, 2**63, whole=True), "Seed of every random choice.")

    def check(self) -> None:
        if (self.min_sigma is None) != (self.max_sigma is None):
            raise SettingsError("min-sigma and max-sigma go together; give both or neither")
        if self.sigmas[0] > self.sigmas[1]:
            raise SettingsError("min-sigma is above max-sigma; swap them")

    @property
    def sigmas(self) -> tuple[float, float]:
        if self.min_sigma and self.max_sigma:
            return self.min_sigma, self.max_sigma
        return DEFAULT_SIGMAS


@dataclass(frozen=True)
class NoisySettings(Settings):
    """Tuning without clean images"""

    noisy: bool = setting(False, switch, "The inputs are noisy: learn from them alone.")
    pairs: str | None = setting(
        None,
        file_name,
        "A folder with a second exposure of each input, named like it. It implies --noisy.",
        metavar="FOLDER",
    )
    sigma: float | None = as_in_denoise("sigma")
    noise: str = as_in_denoise("noise")
    gain: float | None = as_in_denoise("gain")
    offset: float | None = as_in_denoise("offset")

    @property
    def is_on(self) -> bool:
        return self.noisy or self.pairs is not None

    @property
    def denoising(self) -> DenoiseSettings:
        return DenoiseSettings(
            sigma=self.sigma, noise=self.noise, gain=self.gain, offset=self.offset
        )

    def check(self) -> None:
        if self.denoising.sigma == 0 and self.is_on:
            raise SettingsError("sigma is 0, so the inputs are clean; leave out noisy and pairs")


@dataclass(frozen=True)
class TuningPlan:
    """All that decides which denoiser is tuned from given files."""

    denoiser: TuningSettings
    examples: ExampleSettings
    noisy: NoisySettings
    optimiser: OptimiserSettings
    stopping: StoppingSettings
    reading: ReadSettings
    device: str
    nodata: float | None = None


def refuse_ignored(plan: TuningPlan) -> None:
    """Refuse settings that would have no effect on this kind of tuning."""
    tuning, examples, noisy, optimiser = plan.denoiser, plan.examples, plan.noisy, plan.optimiser
    if tuning.optimizer == "soap" and (name := _changed(optimiser, "nesterov min_gain max_gain")):
        raise SettingsError(
            f"{name} belongs to optimizer mbsgd, but optimizer is soap; set that, or leave it out "
            "(in YAML, indent it under train:)"
        )
    if noisy.is_on and (name := _changed(examples, "min_sigma correlated recolor")):
        raise SettingsError(f"{name} is for clean inputs, but they are noisy; leave it out")
    if not noisy.is_on and (name := _changed(noisy, "sigma noise gain")):
        # Only a warning, since a YAML file may have it at the top level for denoise.
        warn(f"{name} has no effect without noisy")


def _changed(group: Settings, names: str) -> str | None:
    """The flag of the first of these settings that is not at its default."""
    entries = (entry for entry in fields(group) if entry.name in names.split())
    return next((name_of(one) for one in entries if getattr(group, one.name) != one.default), None)
