"""Undoing any damage with a denoiser as the prior (plug-and-play: Venkatakrishnan et al. 2013).

Each round moves the estimate e toward the data, and removes the artefacts of that as if they were
noise, of a level s that falls from round to round:

    z = data_step(e + m (e − e₋) − a u, s) + a u    e₋ is the estimate before e
    e = denoise(z, s)
    u = z − e

Only the data step knows the damage. With m = a = 0 this is half-quadratic splitting (Zhang et al.
2021), and with a = 1 it is ADMM, whose dual variable is u. Momentum m and memory a save rounds.
"""

from collections.abc import Callable

import numpy as np


def plug_and_play(
    start: np.ndarray,
    data_step: Callable[[np.ndarray, int], np.ndarray],
    denoise: Callable[[np.ndarray, int], np.ndarray],
    rounds: int,
    *,
    momentum: float,
    memory: float,
) -> np.ndarray:
    """The last estimate. Both steps are told the number of the round, which sets their level."""
    estimate, step, removed = start, np.zeros_like(start), np.zeros_like(start)
    for number in range(rounds):
        noisy = data_step(estimate + momentum * step - memory * removed, number) + memory * removed
        denoised = denoise(noisy, number)
        # The first step, from a rough guess, says nothing about where the next will go.
        step = denoised - estimate if number else step
        estimate, removed = denoised, noisy - denoised
    return estimate
