"""Test-time adaptation: tuning a denoiser, briefly, on the image that it is to denoise.

It is trained as in `recorrupted`, and kept only if `scoring` finds it better on held-out tiles.
"""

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

# A round guess, as are the settings of the optimiser. More steps gain more, and take longer.
STEPS = 200
_OPTIMISER = OptimiserSettings(batch_size=4, learning_rate=1.5e-3, momentum=0.9)
# Only a central square is used. 200 steps of four 48×48 crops cover one of this side about twice.
_SIDE = 1024


def adapted_denoiser(
    image: np.ndarray,
    noise: Noise,
    model: TunedDenoiser,
    effort: Effort,
    prior_of: Callable[[TunedDenoiser], Prior],
) -> TunedDenoiser:
    """The adapted denoiser if it does better on held-out tiles of the image, and else `model`."""
    if min(image.shape[:2]) < CROP:
        return model
    top, left = np.maximum(np.array(image.shape[:2]) - _SIDE, 0) // 2
    tiles, validation = hold_out(
        [NoisyPicture.of(image[top : top + _SIDE, left : left + _SIDE], noise)]
    )
    if not tiles:
        return model
    examples = Recorrupted(tiles, validation, model.channels, STEPS, _OPTIMISER.batch_size, seed=0)
    problem = Tuning(model, examples, effort.threads)
    training = Training(problem, soap_for(model), _OPTIMISER, StoppingSettings(), STEPS)
    state = training.start(namespace_for(effort.device).array(model.weights))
    for _ in range(STEPS):
        training.step(state)
    adapted = replace(model, weights=to_host(state.weights))
    before, after = (partial(prior_of(one).denoise, effort=effort) for one in (model, adapted))
    return adapted if expected_gain(before, after, validation).is_real else model
