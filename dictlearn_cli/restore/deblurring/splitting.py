"""Deblurring by half-quadratic splitting, with a denoiser as the prior.

    z = argmin Σ w (k ∗ x − y)² + ρ Σ ((x − e) / s)²,  x ≥ floor        `data_step.py`
    e = denoise(z, σ s)                                                 `artefacts.py`

σ falls and ρ ≈ 1 / 3σ² rises from round to round, as in DPIR (Zhang et al. 2021, "Plug-and-play
image restoration with deep denoiser prior").

The scale s is 1 in a photograph with white noise. It is larger at bright sources (`sources.py`) and
where there is more noise, so those pixels may move further in the data step, as in Richardson-Lucy.
The denoiser works after a transform whose slope is 1 / s. That is linearised around the last
estimate, so that it distorts neither overshoots nor flux.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dictlearn_cli.arrays.image import invalid_pixels
from dictlearn_cli.arrays.tiles import MARGIN, tiles
from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.noise.defects import defective_pixels
from dictlearn_cli.noise.model import FARTHEST
from dictlearn_cli.restore.channels import as_floats
from dictlearn_cli.restore.deblurring import sources
from dictlearn_cli.restore.deblurring.artefacts import ArtefactDenoiser
from dictlearn_cli.restore.deblurring.blur import Blur
from dictlearn_cli.restore.deblurring.data_step import Observation, data_step
from dictlearn_cli.restore.deblurring.levels import GroupLevels
from dictlearn_cli.restore.flux import with_flux_of
from dictlearn_cli.restore.plug_and_play import plug_and_play
from dictlearn_cli.restore.stabilised import Stabilised


class Schedule(NamedTuple):
    # The denoiser's first and last σ, in units of the noise, where the contrast is `CONTRAST`.
    sigmas: tuple[float, float]
    # The first and last value of ρσ². At 1/4, the noise that the data step amplifies most has just
    # the level σ. Far below that, the denoiser leaves noise behind.
    penalties: tuple[float, float]
    # What rises above the ground by more than this share of the contrast is compressed.
    knee: float


# The values down to LAST_PENALTY come from a search on photographs, micrographs, beads, stars and
# filaments with Gaussian, disk and motion blur. More rounds gain little. Check them when the
# shipped denoisers change.
ROUNDS = 7
# Photon counts take shorter steps, since their variances come from the last estimate.
FOR_EVEN_NOISE = Schedule((36, 2.5), (0.45, 0.3), 0.5)
FOR_PHOTONS = Schedule((29, 2.2), (0.65, 0.42), 0.7)
# A contrast in units of the noise, and the powers of it with which the first and last σ grow.
CONTRAST, GROWTH = 85, (0.65, 0.85)
# ρ of one last data step, which brings back fine texture.
LAST_PENALTY = 1
# Added to the photon count, so that a black pixel has a variance too; about Anscombe's 3/8.
_EXTRA_PHOTONS = 0.4
# A channel is saturated if its highest value is commoner than the next by over so many pixels.
# A round guess: fewer could be chance.
_MIN_SATURATED = 4


def deblur_pixels(
    pixels: np.ndarray,
    psf: np.ndarray,
    groups: Sequence[GroupLevels],
    prior: Prior,
    *,
    threads: int,
    invalid: np.ndarray | None = None,
    corner: tuple[int, int] = (0, 0),
) -> np.ndarray:
    """Deblur (H, W, C), or (Z, H, W, C) with a 3-D PSF, that begins at `corner` of its image.

    Pixels that are `invalid`, not finite or hot affect nothing, and stay as they are.
    """
    out, gaps = as_floats(pixels), invalid_pixels(pixels, invalid)
    with single_threaded_blas():
        for tile in tiles(pixels.shape, margin=margin_for(psf)):
            origin = corner[0] + tile.outer[1].start, corner[1] + tile.outer[2].start
            for group in groups:
                own = psf if psf.shape[-1] == 1 else psf[..., group.channels]
                given, unknown = (
                    array[tile.outer][..., group.channels] for array in (pixels, gaps)
                )
                work = Stabilised.of(given, group.noise, unknown, origin)
                work = _without_hot_pixels(work) if _is_as_sharp_as_a_hot_pixel(own) else work
                sharp = _deblur_tile(work, own, group, prior, threads)
                out[tile.inner][..., group.channels] = np.where(work.kept, given, sharp)[tile.core]
    return out


def margin_for(psf: np.ndarray) -> int:
    """The margin of a tile: the denoiser's, and about twice the width of the PSF."""
    return MARGIN + max(psf.shape[-3:-1]) // 16 * 32


def _is_as_sharp_as_a_hot_pixel(psf: np.ndarray) -> bool:
    """Whether a point could pass for one. Squaring narrows the PSF, to allow for noise."""
    point = np.pad((psf / psf.max()) ** 2, [(2, 2)] * (psf.ndim - 1) + [(0, 0)])
    return bool(defective_pixels(FARTHEST * point).any())


def _without_hot_pixels(work: Stabilised) -> Stabilised:
    """With the pixels that are brighter than their surroundings taken for data again."""
    given = work.noise.centred(work.pixels)
    bright = work.hot & (given > work.centred)
    centred = np.where(bright, given, work.centred)
    return replace(work, centred=centred, unknown=work.unknown & ~bright, kept=work.kept & ~bright)


def _deblur_tile(
    work: Stabilised, psf: np.ndarray, group: GroupLevels, prior: Prior, threads: int
) -> np.ndarray:
    noise = work.noise
    prior = prior.fitted(work.filled, replace(noise, field=None), Effort(threads=threads))
    problem = _Problem(work, psf, group, threads)
    blur, picture, _, saturated = problem.observed
    denoiser = ArtefactDenoiser(prior, noise, blur, threads)
    first, last = problem.schedule.sigmas * (group.contrast / CONTRAST) ** np.array(GROWTH)
    levels = np.geomspace(first, last, ROUNDS)
    penalties = (np.geomspace(*problem.schedule.penalties, ROUNDS) / levels**2).tolist()

    def denoise(noisy: np.ndarray, number: int) -> np.ndarray:
        level, penalty = float(levels[number]), penalties[number]
        removed = denoiser.residual(problem.stabilised(noisy), level, penalty, ROUNDS - 1 - number)
        problem.set_estimate(noisy - problem.scale * removed)
        return problem.scene

    scene = plug_and_play(
        problem.scene,
        lambda scene, number: problem.data_step(scene, penalties[number]),
        denoise,
        ROUNDS,
        momentum=0,
        memory=0,
    )
    scene = problem.data_step(scene, LAST_PENALTY * CONTRAST / group.contrast)
    sharp = noise.uncentred(scene[blur.frame])
    # Flux that the result, blurred again, lacks against the picture is given back locally.
    with_residual = sharp + noise.spread * (picture - blur.apply(scene))
    for at in np.ndindex(sharp.shape[:-3]):
        sharp[at] = with_flux_of(
            sharp[at], with_residual[at], (work.unknown | saturated)[at], noise
        )
    return np.maximum(sharp, group.darkest)


def _saturated(work: Stabilised) -> np.ndarray:
    """The pixels at their channel's maximum, if the histogram has a spike there."""
    axes = tuple(range(work.pixels.ndim - 1))
    known = np.where(work.unknown, -np.inf, work.filled)
    highest = (known == known.max(axis=axes)) & ~work.unknown
    known[highest] = -np.inf
    next_highest = known == known.max(axis=axes)
    return highest & (highest.sum(axis=axes) > next_highest.sum(axis=axes) + _MIN_SATURATED)


class _Problem:
    """The last estimate, and what follows from it. Values are those of `noise.centred`."""

    def __init__(self, work: Stabilised, psf: np.ndarray, group: GroupLevels, threads: int) -> None:
        picture = np.ascontiguousarray(work.centred)
        blur = Blur(psf, picture.shape, threads)
        self.known = (~work.unknown).astype(np.float32)
        self.observed = Observation(blur, picture, self.known, _saturated(work))
        self.noise = work.noise.at((-blur.borders[-2], -blur.borders[-1]))
        self.window, level = sources.window_for(psf), float(self.noise.levels[0, 0])
        self.schedule = FOR_PHOTONS if self.noise.gain.any() else FOR_EVEN_NOISE
        self.knee = self.schedule.knee * group.contrast * level
        smooth = blur.extend(sources.smoothed(picture))
        floor = sources.floor_near_sources(smooth, level * self._deviation(smooth), self.window)
        self.floor = np.maximum(floor, self.noise.centred(group.darkest[None]))
        # With photon noise the start is smooth, so that the first variances are not noisy.
        self.set_estimate(smooth if self.noise.gain.any() else blur.extend(picture))

    def set_estimate(self, scene: np.ndarray) -> None:
        self.scene = np.maximum(scene, self.floor)
        compressed, factor = sources.compress(self.scene, self.window, self.knee)
        self.transformed = self.noise.vst(compressed)
        # The scale follows the noise only smoothly. A pixel that grew freer with its own photons
        # would take its neighbours' light, and a filament would break into beads.
        self.scale = factor * self._deviation(sources.smoothed(compressed))

    def data_step(self, scene: np.ndarray, penalty: float) -> np.ndarray:
        variances = self._deviation(self.scene) ** 2
        weights = self.known / np.maximum(self.observed.blur.apply(variances), variances.min())
        observed = self.observed._replace(weights=weights)
        return data_step(observed, scene, penalty / self.scale**2, self.floor)

    def stabilised(self, scene: np.ndarray) -> np.ndarray:
        """After `sources.compress` and the VST, both linearised around the last estimate."""
        return self.transformed + (scene - self.scene) / self.scale

    def _deviation(self, scene: np.ndarray) -> np.ndarray:
        variances = self.noise.relative_deviation(scene) ** 2
        variances += _EXTRA_PHOTONS * (self.noise.gain / self.noise.spread) ** 2
        return np.sqrt(variances, dtype=np.float32)
