"""The data step of deblurring: the scene that explains the picture, and is near the last estimate.

    z = argmin Σ w (k ∗ x − y)² + Σ d (x − e)²    with x ≥ floor

Here y is the picture, k the PSF, w each pixel's weight, e the last estimate, and d the penalty for
moving each pixel away from it.

It is solved by FISTA (Beck and Teboulle 2009), with a step size for each pixel. The steps are one
over a diagonal bound on the Hessian, kᵀ(w · k ∗ a) / a + d, which holds for any positive a (De
Pierro 1995). With a = 1 / d the pixels that are free to move take long steps, as bright ones do in
Richardson-Lucy, so that a point converges however bright it is.
"""

import math
from typing import NamedTuple

import numpy as np

from dictlearn_cli.restore.deblurring.blur import Blur

# FISTA needs about √(condition number) iterations. It gets this many times that, within these
# limits. They were chosen by trial, and can be low because the next round goes on from the result.
_ITERATIONS, _MIN_ITERATIONS, _MAX_ITERATIONS = 2, 3, 130
# Each iteration also goes on by this share of its gradient step, as in the optimised gradient
# method of Kim and Fessler (2016), where the share tends to one. It saves about 30% of them.
_OVERSHOOT = 0.9


class Observation(NamedTuple):
    """What the scene has to explain. The arrays have the picture's shape."""

    blur: Blur
    picture: np.ndarray
    weights: np.ndarray  # one over the variance, and zero at unknown pixels
    saturated: np.ndarray  # where the picture is only a lower bound on the blurred scene


def data_step(
    observed: Observation, estimate: np.ndarray, penalties: np.ndarray, floor: np.ndarray
) -> np.ndarray:
    """The formula above. The estimate e, the penalties d and the floor have the scene's shape."""
    blur, picture, weights, saturated = observed
    curvature = np.maximum(blur.adjoint(weights * blur.apply(1 / penalties)), 0) + 1
    steps = 1 / (curvature * penalties)
    count = min(int(_ITERATIONS * math.sqrt(curvature.max())) + _MIN_ITERATIONS, _MAX_ITERATIONS)
    clipped = np.nonzero(saturated)
    scene = ahead = np.maximum(estimate, floor)
    for number in range(count):
        residual = blur.apply(ahead) - picture
        residual[clipped] = np.minimum(residual[clipped], 0)
        gradient = blur.adjoint(weights * residual) + penalties * (ahead - estimate)
        last, scene = scene, np.maximum(ahead - steps * gradient, floor)
        ahead = scene + number / (number + 3) * (scene - last) + _OVERSHOOT * (scene - ahead)
    return scene
