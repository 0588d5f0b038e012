"""Settings of training: the optimiser, when to stop, checkpoints, and dictionary learning."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dictlearn_cli.settings.coding import MAX_ATOMS, CodingSettings
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.fields import (
    COUNT,
    POSITIVE,
    Choice,
    Number,
    Settings,
    WordOrFile,
    file_name,
    setting,
    switch,
)

STARTS = ("patches", "dct", "noise")
DEFAULT_ATOMS = 256  # four for each pixel of an 8x8 patch, as in K-SVD denoising
# Round numbers, which trade time against the final objective and the accuracy of measuring it.
DEFAULT_STEPS = 1000
UPDATE_STEPS = 300
TUNING_STEPS = 3000
MAX_HELD_OUT = 2048
_FRACTION = Number(0, 1, open_high=True)


@dataclass(frozen=True)
class LearningSettings(Settings):
    """Dictionary"""

    atoms: int | None = setting(
        None,
        Number(1, MAX_ATOMS, whole=True),
        f"Number of atoms. {DEFAULT_ATOMS} if left out, or as many as the init file has.",
    )
    init: str = setting(
        "patches",
        WordOrFile(STARTS),
        "First atoms: patches, dct, noise, or a .h5, .npy or .mat dictionary.",
        metavar="START",
    )
    positive_atoms: bool = setting(False, switch, "Keep every value of every atom non-negative.")
    held_out: float = setting(
        0.05,
        Number(0, 0.5),
        f"Share of the patches kept aside to measure progress; {MAX_HELD_OUT} patches at most.",
    )


@dataclass(frozen=True)
class UpdateSettings(Settings):
    """Dictionary"""

    update: bool = setting(
        False,
        switch,
        "Go on learning the output from those inputs that it has not seen, and keep its atoms in "
        "their places. If there is no output yet, train it.",
    )
    forget: float = setting(
        0.0,
        Number(0, 1),
        "Share of the weight of all earlier data that an update drops, for data that drift.",
        metavar="SHARE",
    )

    def check(self) -> None:
        if self.forget and not self.update:
            raise SettingsError("forget is for an update; give --update too, or leave it out")


@dataclass(frozen=True)
class OptimiserSettings(Settings):
    """Optimiser"""

    batch_size: int = setting(512, COUNT, "Examples per step; all of them, if there are fewer.")
    learning_rate: float = setting(0.6, Number(0, 1, open_low=True), "Rate of the first step.")
    schedule: str = setting(
        "auto",
        Choice(("auto", "linear", "exponential")),
        "How the rate falls; auto is linear unless learning-rate-decay is given.",
    )
    learning_rate_decay: float | None = setting(
        None,
        Number(0, 1, open_low=True),
        "Factor on the rate after each step. If left out, fitted to the number of steps.",
    )
    min_learning_rate: float = setting(0.0, Number(0, 1), "Floor of the rate.")
    momentum: float = setting(0.3, _FRACTION, "Share of the last step that is kept, at first.")
    momentum_gain: float = setting(0.0, _FRACTION, "Added to the momentum after each step.")
    max_momentum: float | None = setting(
        None, _FRACTION, "Cap on the momentum. 0.95 if left out, or momentum if that is higher."
    )
    nesterov: bool = setting(False, switch, "Take the gradient where momentum is about to lead.")
    min_gain: float = setting(1.0, POSITIVE, "Lower bound of the per-weight gains, often 0.1.")
    max_gain: float = setting(1.0, POSITIVE, "Upper bound of the per-weight gains, often 10.")

    @property
    def momentum_cap(self) -> float:
        return max(0.95, self.momentum) if self.max_momentum is None else self.max_momentum

    def check(self) -> None:
        for low, low_value, high, high_value in (
            ("min-gain", self.min_gain, "max-gain", self.max_gain),
            ("min-learning-rate", self.min_learning_rate, "learning-rate", self.learning_rate),
            ("momentum", self.momentum, "max-momentum", self.momentum_cap),
        ):
            if low_value > high_value:
                raise SettingsError(
                    f"{low} ({low_value:g}) is above {high} ({high_value:g}); "
                    f"lower {low} or raise {high}"
                )
        if self.schedule == "linear" and self.learning_rate_decay is not None:
            raise SettingsError(
                "learning-rate-decay belongs to the exponential schedule, but schedule is linear; "
                "leave one of them out"
            )


@dataclass(frozen=True)
class StoppingSettings(Settings):
    """Stopping (at the first rule that is met)"""

    steps: int | None = setting(
        None,
        COUNT,
        f"Number of steps. If this and epochs are left out, {DEFAULT_STEPS} in train, "
        f"{UPDATE_STEPS} in an update and {TUNING_STEPS} in tune.",
    )
    epochs: int | None = setting(None, COUNT, "Number of passes over the training data.")
    max_time: float | None = setting(
        None, POSITIVE, "Seconds of training. A resumed run counts afresh."
    )
    tol: float = setting(0.0, Number(0), "Stop at a step shorter than this.")
    patience: int | None = setting(
        None, COUNT, "Stop after this many evaluations with no better held-out objective."
    )
    evaluate_every: int | None = setting(
        None, COUNT, "Steps between held-out evaluations. If left out, fitted to the run."
    )


@dataclass(frozen=True)
class CheckpointSettings(Settings):
    """Checkpoints"""

    resume: bool = setting(
        False, switch, "Go on from the checkpoint, or else from the output, if there is one."
    )
    checkpoint_every: float = setting(60.0, Number(0), "Seconds between checkpoints.")
    checkpoint: str | None = setting(
        None, file_name, "Checkpoint file. If left out, the output's name with .checkpoint added."
    )


@dataclass(frozen=True)
class LearningPlan:
    """All that decides which atoms are learned from given signals."""

    learning: LearningSettings = field(default_factory=LearningSettings)
    coding: CodingSettings = field(default_factory=CodingSettings)
    optimiser: OptimiserSettings = field(default_factory=OptimiserSettings)
    stopping: StoppingSettings = field(default_factory=StoppingSettings)
    seed: int = 0
    device: str = "cpu"

    def __post_init__(self) -> None:
        self.coding.check_fits(self.n_atoms, self.device)

    @property
    def n_atoms(self) -> int:
        return self.learning.atoms or DEFAULT_ATOMS

    def as_config(self) -> dict[str, Any]:
        """The values under their YAML keys, without the device, which depends on the machine."""
        groups = (self.learning, self.coding, self.optimiser, self.stopping)
        values = {key: value for group in groups for key, value in group.as_config().items()}
        return values | {"atoms": self.n_atoms, "seed": self.seed}


def init_file(init: str, methods: tuple[str, ...]) -> Path | None:
    """The file that `--init` names, unless it is one of the built-in `methods`."""
    if init in methods:
        return None
    if init != "-" and not Path(init).exists():
        raise SettingsError(
            f"init is {init!r}, but must be {', '.join(methods)} or an existing file"
        )
    return Path(init)
