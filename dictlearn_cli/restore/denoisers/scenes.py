"""Denoising a window of a stack: cut it into scenes, and register and denoise each.

A scene is a run of planes that show the same thing, with independent noise of one level. It is
denoised by temporal PCA, which video NL-Bayes refines. A plane between two cuts is a picture.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dictlearn_cli.models.prior import Prior
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.spectrum import BLOCK
from dictlearn_cli.restore.denoisers.base import ApplyPrior, Denoiser
from dictlearn_cli.restore.denoisers.low_counts import may_be_low
from dictlearn_cli.restore.denoisers.temporal_pca import Basis, best_basis, temporal_pca
from dictlearn_cli.restore.denoisers.video_nl_bayes import refine
from dictlearn_cli.restore.stacks.debiasing import refit_events, refit_spots
from dictlearn_cli.restore.stacks.levels import Levels
from dictlearn_cli.restore.stacks.motion import Motion
from dictlearn_cli.restore.stacks.registration import registered, shifted

# Registration gains 1.8 dB on the drifting time-lapse of `benchmarks/stacks.py`, but takes time and
# leaves a seam at the border. So it is tried only if the scene moves by this many pixels, and used
# only if it lowers a basis's change or its cost by these shares. All three are empirical.
_MIN_DRIFT, _MIN_CHANGE_SAVED, _MIN_COST_SAVED = 0.3, 0.003, 0.08


@dataclass(frozen=True)
class Scenes(Denoiser[Noise]):
    """To save memory, it writes its result over `noisy`."""

    picture: ApplyPrior
    # A level that is a tenth too low would cost a still scene 5 dB, so an estimated one is measured
    # again in each scene. This is the factor that it was scaled by; None if the level was given.
    strength: float | None
    faint_prior: Prior | None = None  # a quicker one, for faint components; `fitted` sets it

    def __call__(self, noisy: np.ndarray, noise: Noise) -> np.ndarray:
        if len(noisy) == 1 or min(noisy.shape[1:3]) < BLOCK:
            return np.concatenate([self.picture(plane[None], noise) for plane in noisy])
        prior, effort = self.picture.prior, self.picture.effort
        for span, path, level, fixed in _scenes(noisy[..., 0], noise, self.strength):
            if len(path) == 1:
                noisy[span] = self.picture(noisy[span] / level, noise) * level
                continue
            # The denoisers of a scene are quickest with its channels first in memory.
            planes = np.ascontiguousarray(np.moveaxis(noisy[span], 3, 0))
            planes /= level
            planes -= (means := planes.mean(axis=(2, 3), keepdims=True))
            still, basis = _stillest(planes, path, noise.relative_powers[0], fixed)
            estimate = temporal_pca(still, noise, basis, (prior, self.faint_prior or prior), effort)
            if effort.quality != "draft":
                refine(estimate, still, noise, path * (still is planes), effort)
            if still is not planes:
                del still
                estimate = shifted(estimate, path)[..., : planes.shape[2], : planes.shape[3]]
            for channel, its_noisy in zip(estimate, planes, strict=True):
                refit_events(channel, its_noisy)
                refit_spots(channel, its_noisy)
            estimate += means - estimate.mean(axis=(2, 3), keepdims=True)
            np.multiply(np.moveaxis(estimate, 0, 3), level, out=noisy[span])
        return noisy

    def fitted(self, example: np.ndarray, noise: Noise) -> "Scenes":
        effort, picture = self.picture.effort, self.picture.fitted(example, noise)
        # Single photons are too unlike Gaussian noise for its level to be measured again.
        strength = None if may_be_low(noise) else self.strength
        if effort.adapt or effort.quality == "best":
            return Scenes(picture, strength)
        draft = ApplyPrior(self.picture.prior, replace(effort, quality="draft"))
        return Scenes(picture, strength, draft.fitted(example, noise).prior)


class _Scene(NamedTuple):
    span: slice  # its planes in the window
    path: np.ndarray  # (N, 2): its offset in each
    level: float  # σ of its noise
    fixed: float  # the share of that variance which is the same in every plane


def _scenes(planes: np.ndarray, noise: Noise, strength: float | None) -> list[_Scene]:
    """Those of a window (N, H, W). With no `strength`, the level of each is one."""
    powers, scenes = noise.relative_powers[0], []
    levels, motion = Levels(planes * (strength or 1), powers), Motion(planes, powers)
    cuts = np.array([not link.related for link in motion.links]) | levels.breaks()
    for start, stop in pairwise([0, *np.flatnonzero(cuts) + 1, len(planes)]):
        temporal, fixed = (1.0, 0.0) if noise.is_correlated else levels.variances(start, stop)
        variance = temporal + fixed if strength else 1.0
        if strength and variance > 1:
            variance = min(variance, levels.upper_bound(start, stop, planes[start:stop], strength))
        path, share = motion.path(start, stop), fixed / (temporal + fixed)
        scenes.append(_Scene(slice(start, stop), path, float(variance**0.5), share))
    return scenes


def _stillest(
    planes: np.ndarray, path: np.ndarray, powers: np.ndarray, fixed: float
) -> tuple[np.ndarray, Basis]:
    """`planes` (C, N, H, W) themselves, or registered if that gains; and their best basis."""
    basis, (height, width) = best_basis(planes[0], powers, fixed), planes.shape[2:]
    if np.ptp(path, axis=0).max() > _MIN_DRIFT:
        still = registered(planes, path)
        if _is_better(its_basis := best_basis(still[0, :, :height, :width], powers), basis):
            return still, its_basis
    return planes, basis


def _is_better(basis: Basis, other: Basis) -> bool:
    """Costs overlook the faint components of a still scene, so there the change decides."""
    if basis.is_still or other.is_still:
        return basis.change < (1 - _MIN_CHANGE_SAVED) * other.change
    return other.cost - basis.cost > _MIN_COST_SAVED * abs(other.cost)
