"""The work of `tune`: from image files to a training run, and from its state to a file."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from dictlearn_cli.arrays.colour import with_channels
from dictlearn_cli.batch.choice import open_runner
from dictlearn_cli.batch.request import Request
from dictlearn_cli.compute.devices import namespace_for, to_host
from dictlearn_cli.io.denoiser_file import load_denoiser, save_denoiser
from dictlearn_cli.io.images import open_image
from dictlearn_cli.io.resume_group import Progress
from dictlearn_cli.io.shipped import shipped_denoiser
from dictlearn_cli.models.tuned.crops import CROP, Crops
from dictlearn_cli.models.tuned.model import TunedDenoiser
from dictlearn_cli.models.tuned.tuning import Tuning, new_denoiser, soap_for
from dictlearn_cli.optimise.loop import Training
from dictlearn_cli.optimise.mbsgd import MBSGD
from dictlearn_cli.optimise.stopping import planned_steps
from dictlearn_cli.settings.coding import DeviceSettings
from dictlearn_cli.settings.errors import InputError, SettingsError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.training import TUNING_STEPS, OptimiserSettings, StoppingSettings
from dictlearn_cli.settings.tuning import (
    DEFAULT_SHAPES,
    ExampleSettings,
    TuningSettings,
)
from dictlearn_cli.tasks.training_run import TrainingRun, train_and_report

# Of all the images together, about this many samples are kept in memory.
MOST_SAMPLES = 100_000_000
_WINDOW = 256
_ONE_HELD_OUT_IN = 20


def tune_denoiser(request: Request, paths: list[Path], resumed: Path | None) -> None:
    xp = namespace_for(request.settings(DeviceSettings).device)
    shared = (
        request.settings(ReadSettings),
        request.settings(ExampleSettings),
        MOST_SAMPLES // len(paths),
    )
    pictures = []
    with open_runner(request.threads) as runner:
        for outcome in runner.map(read_pictures, paths, shared):
            if outcome.error is None:
                pictures += outcome.value
            else:
                request.report.failure(outcome.item, outcome.error)
    model, run = _prepare(request, pictures, xp)
    facts = {"iterations": model.iterations, "n_atoms": model.n_atoms}
    size = model.patch_size, model.patch_size
    train_and_report(request, run, resumed, **facts, patch_size=size, channels=model.channels)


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


def _prepare(
    request: Request, pictures: Sequence[np.ndarray], xp: Any
) -> tuple[TunedDenoiser, TrainingRun]:
    settings, examples = request.settings(TuningSettings), request.settings(ExampleSettings)
    optimiser, stopping = request.settings(OptimiserSettings), request.settings(StoppingSettings)
    model = first_denoiser(settings, examples, pictures)
    groups = (settings, examples, optimiser, stopping)
    config = {k: v for group in groups for k, v in group.as_config().items() if v is not None}
    model = replace(model, settings=config)
    images = [p if p.shape[2] == model.channels else _grey(p) for p in pictures]
    # With few images, the held-out examples are crops of the same ones, with noise of their own.
    aside = range(_ONE_HELD_OUT_IN - 1, len(images), _ONE_HELD_OUT_IN)
    kept = [image for number, image in enumerate(images) if number not in aside]
    held_out = [images[number] for number in aside] or kept
    variety = examples.sigmas, examples.correlated, examples.recolor
    crops = Crops(kept, held_out, *variety, optimiser.batch_size, examples.seed)
    pixels = sum(image.size for image in kept) // model.channels
    steps = planned_steps(
        stopping, max(pixels // (CROP**2 * optimiser.batch_size), 1), TUNING_STEPS
    )
    rule = soap_for(model) if settings.optimizer == "adam" else MBSGD(optimiser)
    checksum = 0
    for image in images:
        checksum = zlib.crc32(image.tobytes(), checksum)
    training = Training(Tuning(model, crops, request.threads), rule, optimiser, stopping, steps)

    def write(path: Path | str, progress: Progress) -> None:
        weights, history = to_host(progress.state.weights), progress.state.columns()
        save_denoiser(path, replace(model, weights=weights, history=history), progress)

    first, fingerprint = training.start(xp.array(model.weights)), f"{len(images)}:{checksum:08x}"
    return model, TrainingRun(training, first, fingerprint, "images, denoiser or optimiser", write)
