"""Denoising a few neighbouring planes together, a scene at a time.

The pilot, from time courses, is the better estimate where a scene stands still or is bare. The
group passes are the better one where detail moves. Each pixel takes its share of both.
"""

from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.spectrum import BLOCK
from dictlearn_cli.restore.passes import denoise_tile
from dictlearn_cli.restore.stacks.aligning import aligned, shifted
from dictlearn_cli.restore.stacks.cells import around, by_pixel, cell_means
from dictlearn_cli.restore.stacks.courses import Plan, follow, is_better, ranked_plans
from dictlearn_cli.restore.stacks.debiasing import refit_events, return_light
from dictlearn_cli.restore.stacks.groups import Grouping, group_pass
from dictlearn_cli.restore.stacks.levels import Levels, surveyed_variance
from dictlearn_cli.restore.stacks.motion import Motion

_PAIRS = Grouping(depth=2, height=8, size=64, reach=5, coded=True, strength=1.6)
# The group passes whose results are averaged. Flat patches suit motion, and deep ones volumes.
_PASSES = {
    "fast": [_PAIRS._replace(size=32, reach=3)],
    "best": [
        Grouping(depth=1, height=8, size=64, reach=5, coded=False, strength=0.5),
        Grouping(depth=4, height=4, size=64, reach=3, coded=True, strength=1.0),
    ],
}
# A scene may be aligned if it moves by more pixels than this.
_STILL = 0.3
# `best` averages the pilots of two plans if their costs are within this share of each other.
_AS_GOOD = 0.15
# Pilot and groups have equal shares where detail × change is this, both in variances of the noise.
_BALANCE = 0.001
# The planes over which both are averaged.
_SPAN = 5
# Groups are not formed where their share would be less.
_LEAST_SHARE = 0.1


class Priors(NamedTuple):
    """Both are fitted. Faint images make most of a pilot's work and little of its error."""

    full: Prior
    draft: Prior  # for those, unless the quality is best


def denoise_window(
    noisy: np.ndarray, noise: Noise, priors: Priors, effort: Effort, strength: float | None = None
) -> None:
    """Denoise, in place, `noisy` (N, H, W, C): `noise.normalise` of neighbouring planes.

    Nothing passes a cut, and a plane between two cuts is denoised as a picture is. A level that is
    a tenth too low would cost a still scene 5 dB. So noise that was estimated, and then scaled by
    `strength`, is measured again in each scene.
    """
    if len(noisy) == 1 or min(noisy.shape[1:3]) < BLOCK:
        noisy[:] = [denoise_tile(plane, noise, priors.full, effort) for plane in noisy]
        return
    with single_threaded_blas():
        powers = noise.relative_powers[0]
        levels = Levels(noisy[..., 0] * (strength or 1), powers)
        motion = Motion(noisy[..., 0], powers)
        unrelated = np.array([not link.related for link in motion.links])
        spans = list(pairwise([0, *np.flatnonzero(unrelated | levels.breaks()) + 1, len(noisy)]))
        paths = [motion.path(*span) for span in spans]
        del motion  # It is as large as the planes.
        for (start, stop), path in zip(spans, paths, strict=True):
            changing, fixed = (1.0, 0.0) if noise.is_correlated else levels.variances(start, stop)
            variance = changing + fixed if strength else 1.0
            if strength and variance > 1 and levels.doubts_rise(start, stop):
                second = surveyed_variance(noisy[start:stop, ..., 0] * strength)
                variance = min(variance, max(second, 1))
            level = variance**0.5
            scene = np.ascontiguousarray(np.moveaxis(noisy[start:stop], 3, 0))
            scene /= level
            scene = _denoise_scene(scene, path, fixed / (changing + fixed), noise, priors, effort)
            np.multiply(np.moveaxis(scene, 0, 3), level, out=noisy[start:stop])


def _denoise_scene(
    noisy: np.ndarray, path: np.ndarray, fixed: float, noise: Noise, priors: Priors, effort: Effort
) -> np.ndarray:
    """(C, N, H, W), which is used up.

    `path` (N, 2) is the scene's place in each plane, and `fixed` the share of the noise's variance
    that is the same in all.
    """
    if noisy.shape[1] == 1:
        plane = denoise_tile(np.moveaxis(noisy[:, 0], 0, 2), noise, priors.full, effort)
        return np.moveaxis(plane, 2, 0)[:, None]
    means = noisy.mean(axis=(2, 3), keepdims=True)
    noisy -= means
    (height, width), powers = noisy.shape[2:], noise.relative_powers[0]
    plans, scene, moved = ranked_plans(noisy[0], powers, fixed), noisy, False
    if np.ptp(path, axis=0).max() > _STILL:
        scene = aligned(noisy, path)
        its_plans = ranked_plans(scene[0, :, :height, :width], powers)
        moved = is_better(its_plans, plans)
        plans, scene = (its_plans, scene) if moved else (plans, noisy)
    estimate = _pilot(scene, plans, noise, priors, effort)
    _add_groups(estimate, scene, np.rint(path * (not moved)).astype(int), noise, effort)
    if moved:
        del scene
        estimate = shifted(estimate, path)[..., :height, :width]
    for channel, its_noisy in zip(estimate, noisy, strict=True):
        refit_events(channel, its_noisy)
        return_light(channel, its_noisy)
    estimate += means - estimate.mean(axis=(2, 3), keepdims=True)
    return estimate


def _pilot(
    noisy: np.ndarray, plans: list[Plan], noise: Noise, priors: Priors, effort: Effort
) -> np.ndarray:
    quality = "fast" if effort.quality == "best" else effort.quality

    def denoise(image: np.ndarray, faint: bool, threads: int) -> np.ndarray:
        prior = priors.draft if faint and effort.quality != "best" else priors.full
        return denoise_tile(image, noise, prior, replace(effort, quality=quality, threads=threads))

    def denoise_turned(image: np.ndarray, faint: bool, threads: int) -> np.ndarray:
        return denoise(image[::-1, ::-1], faint, threads)[::-1, ::-1]

    pilot = follow(plans[0], noisy, denoise, effort.threads)
    if effort.quality == "best":
        limit = plans[0].cost + _AS_GOOD * abs(plans[0].cost)
        second = [plan for plan in plans[:2] if plan.cost <= limit][-1]
        pilot += follow(second, noisy, denoise_turned, effort.threads)
        pilot /= 2
    return pilot


def _add_groups(
    pilot: np.ndarray, noisy: np.ndarray, path: np.ndarray, noise: Noise, effort: Effort
) -> None:
    """Move `pilot` toward the estimate of the group passes, by their share."""
    if not (passes := _PASSES.get(effort.quality)):
        return
    share, variances = _share_of_groups(pilot[0]), noise.relative_powers.mean(axis=1)

    def refine(guide: np.ndarray, grouping: Grouping) -> np.ndarray:
        wanted = share > _LEAST_SHARE
        return group_pass(noisy, guide, variances, path, grouping, effort.threads, wanted)

    guide = refine(pilot, _PAIRS) if effort.quality == "best" else pilot
    for number, grouping in enumerate(passes):
        estimate = refine(guide, grouping)
        estimate *= by_pixel(share / len(passes), pilot.shape)
        if number == 0:
            pilot *= by_pixel(1 - share, pilot.shape)
        pilot += estimate
        del estimate  # Before the next is made.


def _share_of_groups(pilot: np.ndarray) -> np.ndarray:
    """For each cell of a pilot (N, H, W)."""
    cells = cell_means(pilot)
    detail = cell_means(np.square(pilot - by_pixel(cells, pilot.shape)))
    detail += (cells - around(cells)) ** 2
    steps = np.gradient(pilot, axis=0)
    change = cell_means(np.square(steps, out=steps))
    activity = (around(detail, _SPAN) * around(change, _SPAN)).clip(0)
    return activity / (activity + _BALANCE)
