"""The work of `tune`: from image files to a training run, and from its state to a file."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from dictlearn_cli.compute.devices import to_host
from dictlearn_cli.io.denoiser_file import load_denoiser, load_denoiser_progress, save_denoiser
from dictlearn_cli.io.images import open_image
from dictlearn_cli.io.resume_group import Progress
from dictlearn_cli.io.shipped import shipped_denoiser
from dictlearn_cli.models.dictionary.sampling import with_channels
from dictlearn_cli.models.tuned.crops import CROP, Crops
from dictlearn_cli.models.tuned.model import TunedDenoiser
from dictlearn_cli.models.tuned.tuning import Tuning, adam_for, new_denoiser
from dictlearn_cli.optimise.loop import Training
from dictlearn_cli.optimise.mbsgd import MBSGD
from dictlearn_cli.optimise.state import TrainingState
from dictlearn_cli.optimise.stopping import planned_steps
from dictlearn_cli.settings.errors import InputError, SettingsError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.training import TUNING_STEPS, OptimiserSettings, StoppingSettings
from dictlearn_cli.settings.tuning import (
    DEFAULT_SHAPES,
    ExampleSettings,
    TuningSettings,
)

# Of all the images together, about this many samples are kept in memory.
MOST_SAMPLES = 100_000_000
_WINDOW = 256
_ONE_HELD_OUT_IN = 20


def read_pictures(
    path: Path, payload: tuple[ReadSettings, ExampleSettings, int], threads: int
) -> list[np.ndarray]:
    """A file's grey or RGB pictures: its planes or, if they are too much, windows of them."""
    reading, settings, budget = payload
    rng = np.random.default_rng(settings.seed)
    pictures: list[np.ndarray] = []
    with open_image(path, reading) as image:
        layout = image.layout
        if min(layout.height, layout.width) < CROP:
            raise InputError(f"{path}: tuning needs images of {CROP}x{CROP} pixels or more")
        planes = min(layout.plane_count, max(budget // (_WINDOW**2 * layout.channels), 1))
        for index in np.sort(rng.choice(layout.plane_count, planes, replace=False)):
            plane = image.plane(int(index)).pixels
            span = float(plane.max()) - float(plane.min())
            if not np.isfinite(span):
                raise InputError(f"{path}: it holds NaN or infinity; inpaint it first")
            if span > 0:
                scale = 1 if settings.min_sigma else 255 / span
                for window in _windows(plane, budget // planes, rng):
                    scaled = (window * scale).astype(np.float32)
                    pictures += [scaled] if layout.colour else np.dsplit(scaled, layout.channels)
    return pictures


def _windows(plane: np.ndarray, budget: int, rng: np.random.Generator) -> list[np.ndarray]:
    if plane.size <= budget:
        return [plane]
    side = min(_WINDOW, *plane.shape[:2], max(int((budget / plane.shape[2]) ** 0.5), CROP))
    count = max(budget // (side**2 * plane.shape[2]), 1)
    corners = rng.integers(np.array(plane.shape[:2]) - side + 1, size=(count, 2))
    return [plane[top : top + side, left : left + side] for top, left in corners]


def _grey(picture: np.ndarray) -> np.ndarray:
    return with_channels(picture.reshape(len(picture), -1), 3, 1)[..., None]


def first_denoiser(
    settings: TuningSettings, examples: ExampleSettings, pictures: Sequence[np.ndarray]
) -> TunedDenoiser:
    """A colour one if every picture is in colour, and otherwise a grey one."""
    if not pictures:
        raise InputError("there is nothing to tune on; give clean images that are not flat")
    channels = 1 if examples.gray else min(picture.shape[2] for picture in pictures)
    if settings.init == "shipped":
        return shipped_denoiser(channels)
    if settings.init == "dct":
        given = settings.iterations, settings.atoms, settings.patch_size
        iterations, atoms, size = (
            a or b for a, b in zip(given, DEFAULT_SHAPES[channels], strict=True)
        )
        return new_denoiser(channels, iterations, atoms, size, np.random.default_rng(examples.seed))
    model = load_denoiser(settings.init)
    if model.channels > channels:
        raise SettingsError(
            f"init {settings.init} is for colour images, but some inputs are grey or gray is on; "
            "start from a grey denoiser"
        )
    return model


@dataclass(frozen=True)
class TuningRun:
    """The training of `model`, on the device of the array namespace `xp`."""

    model: TunedDenoiser
    training: Training
    fingerprint: str
    xp: Any

    def start(self) -> TrainingState:
        return self.training.start(self.xp.array(self.model.weights))

    def resume(self, path: Path) -> TrainingState:
        state, fingerprint = load_denoiser_progress(path)
        if fingerprint != self.fingerprint or _shapes(state) != _shapes(self.start()):
            raise SettingsError(
                f"{path} cannot be resumed, since its images, denoiser or optimiser were "
                "different; give the inputs and settings of that run, or leave out resume"
            )
        return TrainingState.from_arrays(state.to_arrays(), self.xp)

    def save(self, path: Path | str, state: TrainingState) -> None:
        history = {name: np.array(column) for name, column in state.history.items()}
        model = replace(self.model, weights=to_host(state.weights), history=history)
        save_denoiser(path, model, Progress(state, self.fingerprint))


def _shapes(state: TrainingState) -> dict[str, tuple[int, ...]]:
    return {name: a.shape for name, a in (state.optimiser | {"weights": state.weights}).items()}


def prepare(
    pictures: Sequence[np.ndarray],
    settings: TuningSettings,
    examples: ExampleSettings,
    optimiser: OptimiserSettings,
    stopping: StoppingSettings,
    xp: Any,
    threads: int,
) -> TuningRun:
    model = first_denoiser(settings, examples, pictures)
    groups = (settings, examples, optimiser, stopping)
    config = {k: v for group in groups for k, v in group.as_config().items() if v is not None}
    model = replace(model, settings=config)
    images = [p if p.shape[2] == model.channels else _grey(p) for p in pictures]
    # With few images, the held-out examples are crops of the same ones, with noise of their own.
    aside = range(_ONE_HELD_OUT_IN - 1, len(images), _ONE_HELD_OUT_IN)
    kept = [image for number, image in enumerate(images) if number not in aside]
    crops = Crops(kept, examples.sigmas, examples.correlated, examples.recolor)
    held_out = replace(crops, images=[images[number] for number in aside] or kept)
    problem = Tuning(model, crops, held_out, optimiser.batch_size, examples.seed, threads)
    pixels = sum(image.size for image in kept) // model.channels
    steps = planned_steps(
        stopping, max(pixels // (CROP**2 * optimiser.batch_size), 1), TUNING_STEPS
    )
    rule = adam_for(model) if settings.optimizer == "adam" else MBSGD(optimiser)
    checksum = 0
    for image in images:
        checksum = zlib.crc32(image.tobytes(), checksum)
    training = Training(problem, rule, optimiser, stopping, steps)
    return TuningRun(model, training, f"{len(images)}:{checksum:08x}", xp)
