"""The work of `tune`: read images, train a denoiser on crops of them, and write it."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from dictlearn_cli.batch.masks import Masks
from dictlearn_cli.batch.run import Run
from dictlearn_cli.compute.devices import Array, namespace_for, to_host
from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.io.denoiser_file import load_denoiser, save_denoiser
from dictlearn_cli.io.resume_group import Progress
from dictlearn_cli.io.shipped import shipped_denoiser
from dictlearn_cli.models.prior import Effort
from dictlearn_cli.models.tuned.crops import CROP, Crops
from dictlearn_cli.models.tuned.model import TunedDenoiser
from dictlearn_cli.models.tuned.prior import TunedPrior
from dictlearn_cli.models.tuned.recorrupted import NoisyPicture, Recorrupted, hold_out
from dictlearn_cli.models.tuned.scoring import expected_gain
from dictlearn_cli.models.tuned.tuning import Tuning, new_denoiser, soap_for
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.optimise.loop import Examples, Training
from dictlearn_cli.optimise.mbsgd import MBSGD
from dictlearn_cli.optimise.stopping import planned_steps
from dictlearn_cli.restore.denoisers.compose import picture_denoiser
from dictlearn_cli.settings.errors import InputError, SettingsError
from dictlearn_cli.settings.restoration import DenoiseSettings
from dictlearn_cli.settings.training import TUNING_STEPS
from dictlearn_cli.settings.tuning import DEFAULT_SHAPES, TuningPlan
from dictlearn_cli.settings.warning import warn
from dictlearn_cli.tasks.checkpoints import Checkpoints
from dictlearn_cli.tasks.clean_pictures import as_grey, clean_pictures
from dictlearn_cli.tasks.noisy_pictures import noisy_pictures
from dictlearn_cli.tasks.training_run import TrainingSession, train_and_report

_HOLD_OUT_EVERY = 20  # 5% of the images, the share that `train` holds out of its patches.
# The held-out objective may rise by this factor (0.1 dB) without a warning, since the first few
# steps from a trained denoiser can lose a little and then win it back.
_TOLERATED_RISE = 1.023


class Setup(NamedTuple):
    """The initial denoiser, and what it is to learn from."""

    model: TunedDenoiser
    examples: Examples
    steps: int
    data: Sequence[np.ndarray]  # for the fingerprint
    held_out: Sequence[NoisyPicture] = ()  # noisy pictures to judge the result by


class Verdict(NamedTuple):
    """What tuning on noisy pictures gained, in decibels. The fields are keys of `--json`."""

    improved: bool = False
    expected_gain: float = 0.0
    gain_error: float = 0.0


def tune_denoiser(run: Run, inputs: Masks, plan: TuningPlan, checkpoints: Checkpoints) -> None:
    xp = namespace_for(plan.device)
    setup = (_from_noisy if plan.noisy.is_on else _from_clean)(run, inputs, plan)
    model, checksum = setup.model, 0
    optimiser = soap_for(model) if plan.denoiser.optimizer == "soap" else MBSGD(plan.optimiser)
    problem = Tuning(model, setup.examples, run.threads)
    training = Training(problem, optimiser, plan.optimiser, plan.stopping, setup.steps)
    for array in setup.data:
        checksum = zlib.crc32(array.tobytes(), checksum)

    def learned(progress: Progress) -> TunedDenoiser:
        weights, history = to_host(progress.state.weights), progress.state.columns()
        return replace(model, weights=weights, history=history)

    def finish(path: str, progress: Progress) -> dict[str, Any]:
        result, verdict = learned(progress), None
        if setup.held_out:
            verdict = _judge(run, plan.device, model, result, setup.held_out)
            result = result if verdict.improved else replace(result, weights=model.weights)
        else:
            _warn_if_worse(problem, xp.array(model.weights), progress.state.weights)
        save_denoiser(path, result, progress)
        return verdict._asdict() if verdict else {}

    session = TrainingSession(
        training=training,
        initial=training.start(xp.array(model.weights)),
        fingerprint=f"{len(setup.data)}:{checksum:08x}",
        identity="images, denoiser or optimiser",
        write=lambda path, progress: save_denoiser(path, learned(progress), progress),
        finish=finish,
    )
    facts = {"iterations": model.iterations, "n_atoms": model.n_atoms}
    size = model.patch_size, model.patch_size
    train_and_report(run, session, checkpoints, **facts, patch_size=size, channels=model.channels)


def _from_clean(run: Run, inputs: Masks, plan: TuningPlan) -> Setup:
    images, settings = clean_pictures(run, inputs, plan), plan.examples
    model = _initial_denoiser(plan, images[0].shape[2])
    images = as_grey(images) if model.channels == 1 else images
    # With few images, the held-out examples are crops of the same ones, with noise of their own.
    training_set = [image for number, image in enumerate(images, 1) if number % _HOLD_OUT_EVERY]
    held_out = images[_HOLD_OUT_EVERY - 1 :: _HOLD_OUT_EVERY] or training_set
    augmentation = settings.sigmas, settings.correlated, settings.recolor
    crops = Crops(training_set, held_out, *augmentation, plan.optimiser.batch_size, settings.seed)
    return Setup(model, crops, _steps(plan, training_set), images)


def _from_noisy(run: Run, inputs: Masks, plan: TuningPlan) -> Setup:
    pictures, noise = noisy_pictures(run, inputs, plan)
    training_set, held_out = hold_out(pictures)
    if not training_set:
        raise InputError(
            "there is too little noisy picture to learn from and to judge by; give more images, "
            "or leave out noisy if they are clean"
        )
    model = _initial_denoiser(plan, min(picture.noisy.shape[2] for picture in pictures))
    model = replace(model, settings=model.settings | {"noise_met": noise.as_values()})
    data = [picture.noisy for picture in training_set]
    steps, seed = _steps(plan, data), plan.examples.seed
    batch_size = plan.optimiser.batch_size
    examples = Recorrupted(training_set, held_out, model.channels, steps, batch_size, seed)
    return Setup(model, examples, steps, data, held_out)


def _steps(plan: TuningPlan, images: Sequence[np.ndarray]) -> int:
    pixels = sum(image[..., 0].size for image in images)
    per_epoch = max(pixels // (CROP**2 * plan.optimiser.batch_size), 1)
    return planned_steps(plan.stopping, per_epoch, TUNING_STEPS)


def _initial_denoiser(plan: TuningPlan, channels: int) -> TunedDenoiser:
    """What `--init` names, carrying the settings of this run."""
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
    groups = [settings, examples, plan.optimiser, plan.stopping]
    groups += [plan.noisy] if plan.noisy.is_on else []
    config = {k: v for group in groups for k, v in group.as_config().items() if v is not None}
    return replace(model, settings=config)


def _warn_if_worse(problem: Tuning, initial: Array, final: Array) -> None:
    with single_threaded_blas():
        before, after = (problem.evaluate(weights)["objective"] for weights in (initial, final))
    if after > _TOLERATED_RISE * before:
        warn(
            f"tuning raised the held-out objective from {before:.4g} to {after:.4g}, so the output "
            "is worse than the denoiser it started from; lower --learning-rate, or raise --steps"
        )


def _judge(
    run: Run,
    device: str,
    initial: TunedDenoiser,
    tuned: TunedDenoiser,
    held_out: Sequence[NoisyPicture],
) -> Verdict:
    """Compare the two denoisers as `denoise` runs them, on pictures that tuning did not see."""
    effort = Effort(DenoiseSettings.quality, run.threads, device)

    def denoise(model: TunedDenoiser, noisy: np.ndarray, noise: Noise) -> np.ndarray:
        return picture_denoiser(TunedPrior(model), effort)(noisy[None], noise)[0]

    with single_threaded_blas():
        gain = expected_gain(partial(denoise, initial), partial(denoise, tuned), held_out)
    words = f"{gain.decibels:+.2f} ± {gain.error:.2f} dB on held-out pictures"
    if gain.is_real:
        run.report.note(f"expected gain: {words}")
        return Verdict(True, gain.decibels, gain.error)
    warn(
        f"tuning gained nothing for sure ({words}), so the output has the weights that it started "
        "from; more images or steps may help"
    )
    return Verdict()
