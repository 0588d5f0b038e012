"""Denoising a window of a stack: cut it into scenes, and register and denoise each.

A scene is a run of planes that show the same thing, with independent noise of one level. Its
denoiser is VideoNLBayes(TemporalPCA(prior)). A plane between two cuts is denoised as a picture.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from dictlearn_cli.models.prior import Prior
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.spectrum import BLOCK
from dictlearn_cli.restore.denoisers.base import ApplyPrior, Denoiser
from dictlearn_cli.restore.denoisers.low_counts import may_be_low
from dictlearn_cli.restore.denoisers.temporal_pca import Basis, TemporalPCA, best_basis
from dictlearn_cli.restore.denoisers.video_nl_bayes import VideoNLBayes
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
        powers = noise.relative_powers[0]
        levels = Levels(noisy[..., 0] * (self.strength or 1), powers)
        motion = Motion(noisy[..., 0], powers)
        unrelated = np.array([not link.related for link in motion.links])
        spans = list(pairwise([0, *np.flatnonzero(unrelated | levels.breaks()) + 1, len(noisy)]))
        paths = [motion.path(*span) for span in spans]
        del motion  # It is as large as the planes.
        for (start, stop), path in zip(spans, paths, strict=True):
            temporal, fixed = (1.0, 0.0) if noise.is_correlated else levels.variances(start, stop)
            variance = temporal + fixed if self.strength else 1.0
            if self.strength and variance > 1:
                planes = noisy[start:stop, ..., 0]
                variance = min(variance, levels.upper_bound(start, stop, planes, self.strength))
            # The denoisers of a scene are quickest with its channels first in memory.
            scene = np.moveaxis(np.ascontiguousarray(np.moveaxis(noisy[start:stop], 3, 0)), 0, 3)
            scene /= variance**0.5
            if len(scene) == 1:
                scene = self.picture(scene, noise)
            else:
                scene = self._denoise_scene(scene, noise, path, fixed / (temporal + fixed))
            np.multiply(scene, variance**0.5, out=noisy[start:stop])
        return noisy

    def fitted(self, example: np.ndarray, noise: Noise) -> "Scenes":
        effort, picture = self.picture.effort, self.picture.fitted(example, noise)
        # Single photons are too unlike Gaussian noise for its level to be measured again.
        strength = None if may_be_low(noise) else self.strength
        if effort.adapt or effort.quality == "best":
            return Scenes(picture, strength)
        draft = ApplyPrior(self.picture.prior, replace(effort, quality="draft"))
        return Scenes(picture, strength, draft.fitted(example, noise).prior)

    def _denoise_scene(
        self, noisy: np.ndarray, noise: Noise, path: np.ndarray, fixed: float
    ) -> np.ndarray:
        """`path` (N, 2) is its offset in each plane; `fixed` is the fixed-pattern noise's share."""
        planes, powers = np.moveaxis(noisy, 3, 0), noise.relative_powers[0]
        means, (height, width) = planes.mean(axis=(2, 3), keepdims=True), planes.shape[2:]
        planes -= means
        basis, still = best_basis(planes[0], powers, fixed), None
        if np.ptp(path, axis=0).max() > _MIN_DRIFT:
            still = registered(planes, path)
            its_basis = best_basis(still[0, :, :height, :width], powers)
            basis, still = (its_basis, still) if _is_better(its_basis, basis) else (basis, None)
        if still is None:
            estimate = np.moveaxis(self._compose(basis, path)(noisy, noise), 3, 0)
        else:
            still = self._compose(basis, 0 * path)(np.moveaxis(still, 0, 3), noise)
            estimate = shifted(np.moveaxis(still, 3, 0), path)[..., :height, :width]
            del still
        for channel, its_noisy in zip(estimate, planes, strict=True):
            refit_events(channel, its_noisy)
            refit_spots(channel, its_noisy)
        estimate += means - estimate.mean(axis=(2, 3), keepdims=True)
        return np.moveaxis(estimate, 0, 3)

    def _compose(self, basis: Basis, path: np.ndarray) -> Denoiser[Noise]:
        effort, is_best = self.picture.effort, self.picture.effort.quality == "best"
        # At `best` the self-ensemble is that of the whole pilot, not that of each component.
        inner = ApplyPrior(
            self.picture.prior, replace(effort, quality="fast") if is_best else effort
        )
        for_faint = replace(inner, prior=self.faint_prior or inner.prior)
        pilot = TemporalPCA(inner, for_faint, basis, self_ensemble=is_best)
        if effort.quality == "draft":
            return pilot
        return VideoNLBayes(pilot, np.rint(path).astype(int), effort)


def _is_better(basis: Basis, other: Basis) -> bool:
    """Costs overlook the faint components of a still scene, so there the change decides."""
    if basis.is_still or other.is_still:
        return basis.change < (1 - _MIN_CHANGE_SAVED) * other.change
    return other.cost - basis.cost > _MIN_COST_SAVED * abs(other.cost)
