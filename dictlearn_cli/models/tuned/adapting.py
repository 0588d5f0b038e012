"""Tuning a denoiser, briefly, on the very image that it is to denoise."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from dictlearn_cli.compute.devices import namespace_for, to_host
from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.models.tuned.crops import CROP
from dictlearn_cli.models.tuned.model import TunedDenoiser
from dictlearn_cli.models.tuned.recorrupted import NoisyPicture, Recorrupted, hold_out
from dictlearn_cli.models.tuned.scoring import expected_gain
from dictlearn_cli.models.tuned.tuning import Tuning, soap_for
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.optimise.loop import Training
from dictlearn_cli.settings.training import OptimiserSettings, StoppingSettings

STEPS = 200
_OPTIMISER = OptimiserSettings(batch_size=4, learning_rate=1.5e-3, momentum=0.9)
# So short a run sees no more than this side of a picture.
_SIDE = 1024


def adapted_denoiser(
    image: np.ndarray,
    noise: Noise,
    model: TunedDenoiser,
    effort: Effort,
    prior_of: Callable[[TunedDenoiser], Prior],
) -> TunedDenoiser:
    """It stays `model` unless it does better on the parts of the image that it did not see."""
    if min(image.shape[:2]) < CROP:
        return model
    top, left = np.maximum(np.array(image.shape[:2]) - _SIDE, 0) // 2
    kept, aside = hold_out([NoisyPicture.of(image[top : top + _SIDE, left : left + _SIDE], noise)])
    if not kept:
        return model
    examples = Recorrupted(kept, aside, model.channels, STEPS, _OPTIMISER.batch_size, seed=0)
    problem = Tuning(model, examples, effort.threads)
    training = Training(problem, soap_for(model), _OPTIMISER, StoppingSettings(), STEPS)
    state = training.start(namespace_for(effort.device).array(model.weights))
    for _ in range(STEPS):
        training.step(state)
    adapted = replace(model, weights=to_host(state.weights))
    before, after = (partial(prior_of(one).denoise, effort=effort) for one in (model, adapted))
    return adapted if expected_gain(before, after, aside).is_real else model
