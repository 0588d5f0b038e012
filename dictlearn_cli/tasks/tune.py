"""The work of `tune`: from image files to a training run, and from its state to a file."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dictlearn_cli.batch.run import Run
from dictlearn_cli.compute.devices import Array, namespace_for, to_host
from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.io.denoiser_file import load_denoiser, save_denoiser
from dictlearn_cli.io.discovery import Input
from dictlearn_cli.io.resume_group import Progress
from dictlearn_cli.io.shipped import shipped_denoiser
from dictlearn_cli.models.prior import Effort
from dictlearn_cli.models.tuned.crops import CROP, Crops
from dictlearn_cli.models.tuned.model import TunedDenoiser
from dictlearn_cli.models.tuned.prior import TunedPrior
from dictlearn_cli.models.tuned.recorrupted import NoisyPicture, Recorrupted, hold_out
from dictlearn_cli.models.tuned.scoring import expected_gain
from dictlearn_cli.models.tuned.tuning import Tuning, new_denoiser, soap_for
from dictlearn_cli.optimise.loop import Examples, Training
from dictlearn_cli.optimise.mbsgd import MBSGD
from dictlearn_cli.optimise.stopping import planned_steps
from dictlearn_cli.restore.passes import denoise_tile
from dictlearn_cli.settings.errors import InputError, SettingsError
from dictlearn_cli.settings.restoration import DenoiseSettings
from dictlearn_cli.settings.training import TUNING_STEPS
from dictlearn_cli.settings.tuning import (
    DEFAULT_SHAPES,
    TuningPlan,
)
from dictlearn_cli.tasks.checkpoints import Checkpoints
from dictlearn_cli.tasks.clean_pictures import as_grey, clean_pictures
from dictlearn_cli.tasks.noisy_pictures import noisy_pictures
from dictlearn_cli.tasks.training_run import TrainingSession, train_and_report

_ONE_HELD_OUT_IN = 20
# 0.1 dB. The first few steps from a trained denoiser may lose less than this, and win it back.
_WORSE = 1.023


class Lesson(NamedTuple):
    """A denoiser as it starts, and what it is to learn from."""

    model: TunedDenoiser
    examples: Examples
    steps: int
    data: Sequence[np.ndarray]
    aside: Sequence[NoisyPicture] = ()  # noisy pictures to judge the result by


def tune_denoiser(
    run: Run, inputs: list[Input], plan: TuningPlan, checkpoints: Checkpoints
) -> None:
    xp = namespace_for(plan.device)
    noisy, optimiser = plan.noisy, plan.optimiser
    model, examples, steps, data, aside = (_from_noisy if noisy.is_on else _from_clean)(
        run, inputs, plan
    )
    soap = plan.denoiser.optimizer == "adam"
    rule = soap_for(model) if soap else MBSGD(optimiser)
    problem, stopping = Tuning(model, examples, run.threads), plan.stopping
    training, checksum = Training(problem, rule, optimiser, stopping, steps), 0
    for array in data:
        checksum = zlib.crc32(array.tobytes(), checksum)

    def learned(progress: Progress) -> TunedDenoiser:
        weights, history = to_host(progress.state.weights), progress.state.columns()
        return replace(model, weights=weights, history=history)

    def write(path: Path | str, progress: Progress) -> None:
        save_denoiser(path, learned(progress), progress)

    def conclude(path: str, progress: Progress) -> dict[str, Any]:
        result, verdict = learned(progress), dict[str, Any]()
        if aside:
            result, verdict = _judge(run, plan.device, model, result, aside)
        else:
            _warn_if_worse(run, problem, xp.array(model.weights), progress.state.weights)
        save_denoiser(path, result, progress)
        return verdict

    first, fingerprint = training.start(xp.array(model.weights)), f"{len(data)}:{checksum:08x}"
    identity = "images, denoiser or optimiser"
    session = TrainingSession(training, first, fingerprint, identity, write, conclude)
    facts = {"iterations": model.iterations, "n_atoms": model.n_atoms}
    size = model.patch_size, model.patch_size
    train_and_report(run, session, checkpoints, **facts, patch_size=size, channels=model.channels)


def _from_clean(run: Run, inputs: list[Input], plan: TuningPlan) -> Lesson:
    images, settings = clean_pictures(run, [found.path for found in inputs], plan), plan.examples
    model = _first_denoiser(plan, images[0].shape[2])
    images = as_grey(images) if model.channels == 1 else images
    # With few images, the held-out examples are crops of the same ones, with noise of their own.
    aside = range(_ONE_HELD_OUT_IN - 1, len(images), _ONE_HELD_OUT_IN)
    kept = [image for number, image in enumerate(images) if number not in aside]
    held_out = [images[number] for number in aside] or kept
    variety = settings.sigmas, settings.correlated, settings.recolor
    crops = Crops(kept, held_out, *variety, plan.optimiser.batch_size, settings.seed)
    return Lesson(model, crops, _steps(plan, kept), images)


def _from_noisy(run: Run, inputs: list[Input], plan: TuningPlan) -> Lesson:
    pictures, met = noisy_pictures(run, inputs, plan)
    kept, aside = hold_out(pictures)
    if not kept:
        raise InputError(
            "there is too little noisy picture to learn from and to judge by; give more images, "
            "or leave out noisy if they are clean"
        )
    model = _first_denoiser(plan, min(picture.noisy.shape[2] for picture in pictures))
    model = replace(model, settings=model.settings | {"noise_met": met.as_values()})
    data = [picture.noisy for picture in kept]
    steps, seed = _steps(plan, data), plan.examples.seed
    batch_size = plan.optimiser.batch_size
    examples = Recorrupted(kept, aside, model.channels, steps, batch_size, seed)
    return Lesson(model, examples, steps, data, aside)


def _steps(plan: TuningPlan, images: Sequence[np.ndarray]) -> int:
    pixels = sum(image[..., 0].size for image in images)
    per_epoch = max(pixels // (CROP**2 * plan.optimiser.batch_size), 1)
    return planned_steps(plan.stopping, per_epoch, TUNING_STEPS)


def _first_denoiser(plan: TuningPlan, channels: int) -> TunedDenoiser:
    """With the settings of this run."""
    settings, examples = plan.denoiser, plan.examples
    if settings.init == "shipped":
        model = shipped_denoiser(channels, DenoiseSettings.quality)
    elif settings.init == "dct":
        given = settings.iterations, settings.atoms, settings.patch_size
        iterations, atoms, size = (
            a or b for a, b in zip(given, DEFAULT_SHAPES[channels], strict=True)
        )
        model = new_denoiser(
            channels, iterations, atoms, size, np.random.default_rng(examples.seed)
        )
    elif (model := load_denoiser(settings.init)).channels > channels:
        raise SettingsError(
            f"init {settings.init} is for colour images, but some inputs are grey or gray is on; "
            "start from a grey denoiser"
        )
    groups = [
        settings,
        examples,
        plan.optimiser,
        plan.stopping,
    ]
    groups += [noisy] if (noisy := plan.noisy).is_on else []
    config = {k: v for group in groups for k, v in group.as_config().items() if v is not None}
    return replace(model, settings=config)


def _warn_if_worse(run: Run, problem: Tuning, first: Array, last: Array) -> None:
    with single_threaded_blas():
        before, after = (problem.evaluate(weights)["objective"] for weights in (first, last))
    if after > _WORSE * before:
        run.report.warn(
            f"tuning raised the held-out objective from {before:.4g} to {after:.4g}, so the output "
            "is worse than the denoiser it started from; lower --learning-rate, or raise --steps"
        )


def _judge(
    run: Run, device: str, first: TunedDenoiser, tuned: TunedDenoiser, aside: Sequence[NoisyPicture]
) -> tuple[TunedDenoiser, dict[str, Any]]:
    """The better of the two as `denoise` runs them, and the gain to report."""
    effort = Effort(DenoiseSettings.quality, run.threads, device)
    before, after = (
        partial(denoise_tile, prior=TunedPrior(model), effort=effort) for model in (first, tuned)
    )
    with single_threaded_blas():
        gain = expected_gain(before, after, aside)
    words = f"{gain.decibels:+.2f} ± {gain.error:.2f} dB on held-out pictures"
    if gain.is_real:
        run.report.note(f"expected gain: {words}")
        return tuned, {"improved": True, "expected_gain": gain.decibels, "gain_error": gain.error}
    run.report.warn(
        f"tuning gained nothing for sure ({words}), so the output has the weights that it started "
        "from; more images or steps may help"
    )
    verdict = {"improved": False, "expected_gain": 0.0, "gain_error": 0.0}
    return replace(tuned, weights=first.weights), verdict
