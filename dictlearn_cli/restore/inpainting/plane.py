"""Inpainting one plane by plug-and-play, whose loop and papers are in `restore/plug_and_play.py`.

    z = the picture where it is known, and the estimate e in the gaps
    e = denoise(z, σ)

It starts from a smooth guess, and σ falls from round to round. Strong denoising carries edges
across the gaps, and weak denoising adds the detail. The last rounds use NL-Bayes, whose groups of
similar patches continue textures that repeat.
"""

from collections.abc import Callable
from functools import partial
from typing import cast

import numpy as np

from dictlearn_cli.arrays.colour import from_opponent, to_opponent
from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.spectrum import BLOCK
from dictlearn_cli.restore.channels import as_floats, channel_groups
from dictlearn_cli.restore.groups.group_pass import group_pass
from dictlearn_cli.restore.inpainting.held_out import Method, held_out_weights
from dictlearn_cli.restore.inpainting.surroundings import Scale, boxes_around
from dictlearn_cli.restore.plug_and_play import plug_and_play
from dictlearn_cli.restore.smooth_fill import smooth_fill

# σ of each round, as a share of the image's range. These, the momentum and the memory were chosen
# by trial; more rounds cost time and gain little.
PRIOR_LEVELS = np.geomspace(0.18, 0.025, 14)
NL_BAYES_LEVELS = np.geomspace(0.04, 0.015, 6)
MOMENTUM, MEMORY = 0.5, 0.8


def inpaint_pixels(
    pixels: np.ndarray,
    missing: np.ndarray,
    unknown: np.ndarray,
    prior: Prior,
    *,
    threads: int,
    colour: bool = True,
) -> tuple[np.ndarray, tuple[float, ...]]:
    """Floats in which the `missing` values are filled. All three arrays are (H, W, C).

    The `unknown` values include those, and affect nothing. Every channel has a known value.
    A prior with a rival is weighed against it, and its share in each channel group is returned.
    """
    out, known = as_floats(pixels), np.where(unknown, 0, pixels)
    methods, shares = _methods(prior, threads), list[float]()
    with single_threaded_blas():
        for source, target in channel_groups(known, prior, colour):
            gaps, wanted = unknown[..., source], missing[..., target]
            scale = Scale.of(known[..., source], gaps)
            guess = smooth_fill(scale.apply(known[..., source]), gaps)
            bounds, weights = (guess.min(), guess.max()), np.eye(len(methods))[0]
            if len(methods) > 1 and bounds[0] < bounds[1] and wanted.any():
                weights = held_out_weights(methods, guess, gaps, wanted)
                shares.append(1 - float(weights[0]))
            for outer, inner, core in boxes_around(wanted):
                filled = guess[outer]
                if bounds[0] < bounds[1]:
                    used = [(float(w), one) for w, one in zip(weights, methods, strict=True) if w]
                    fills = [weight * method(filled, gaps[outer]) for weight, method in used]
                    filled = np.sum(fills, axis=0).clip(*bounds)
                np.copyto(out[..., target][inner], scale.undo(filled[core]), where=wanted[inner])
    return out, tuple(shares)


def _methods(prior: Prior, threads: int) -> list[Method]:
    """The rival, if there is one; the prior; and the prior's own fill, without NL-Bayes.

    The last is the best on text, where NL-Bayes blurs what the atoms have drawn.
    """
    if prior.rival is None:
        return [partial(_fill, prior=prior, threads=threads)]
    refined = [partial(_fill, prior=one, threads=threads) for one in (prior.rival, prior)]
    return [*refined, cast(Method, partial(prior.fill, threads=threads))]


def _fill(guess: np.ndarray, gaps: np.ndarray, prior: Prior, threads: int) -> np.ndarray:
    channels = guess.shape[2]
    white, flat = Noise.white(np.ones(channels), np.zeros(channels)), np.ones((channels, BLOCK**2))

    def by_prior(noisy: np.ndarray, number: int) -> np.ndarray:
        # Each round flips or rotates the picture differently. Otherwise the denoiser's slight
        # bias in one direction would add up in a wide hole.
        return prior.denoise(noisy, white, Effort(threads=threads, view=number))

    def by_nl_bayes(noisy: np.ndarray, _: int) -> np.ndarray:
        return group_pass(noisy, noisy, flat, threads)

    own = prior.fill(guess, gaps, threads)
    image = _rounds(guess, gaps, by_prior, PRIOR_LEVELS) if own is None else own
    return _rounds(image, gaps, by_nl_bayes, NL_BAYES_LEVELS)


def _rounds(
    image: np.ndarray,
    gaps: np.ndarray,
    denoise: Callable[[np.ndarray, int], np.ndarray],
    levels: np.ndarray,
) -> np.ndarray:
    def data_step(estimate: np.ndarray, _: int = 0) -> np.ndarray:
        return np.where(gaps, estimate, image)

    def at_level(noisy: np.ndarray, number: int) -> np.ndarray:
        level = float(levels[number])
        return level * from_opponent(denoise(to_opponent(noisy) / level, number))

    rounds = len(levels)
    return data_step(
        plug_and_play(image, data_step, at_level, rounds, momentum=MOMENTUM, memory=MEMORY)
    )
