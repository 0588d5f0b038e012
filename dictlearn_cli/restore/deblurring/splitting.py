"""Deblurring by half-quadratic splitting, with a denoiser as the prior.

    z = argmin Σ w (k ∗ x − y)² + ρ Σ (x − e)²        the data step, in `blur.py`
    e = denoise(z, σ)

σ falls and ρ ≈ 1 / 3σ² rises from round to round, as in DPIR (Zhang et al. 2021, "Plug-and-play
image restoration with deep denoiser prior").

Where the noise grows with brightness, bright pixels may move further in the data step, as they do
in Richardson-Lucy. The denoiser then works after the variance-stabilising transform (VST). That is
linearised around the last estimate, so that it distorts neither overshoots nor flux.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter

from dictlearn_cli.arrays.tiles import MARGIN, tiles
from dictlearn_cli.compute.parallel import map_in_order, single_threaded_blas
from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.noise.colours import opponent_axes
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.spectrum import BAND
from dictlearn_cli.noise.validity import invalid_pixels
from dictlearn_cli.restore.channels import as_floats
from dictlearn_cli.restore.deblurring.blur import Blur, wrapping_axes
from dictlearn_cli.restore.deblurring.levels import GroupLevels
from dictlearn_cli.restore.flux import with_flux_of
from dictlearn_cli.restore.plug_and_play import plug_and_play
from dictlearn_cli.restore.stabilised import Stabilised

# The values down to LAST_PENALTY come from a search on photographs with Gaussian, disk and motion
# blur. The optimum is broad, and more rounds gain little. Check them when the shipped denoisers
# change.
ROUNDS = 7
MOMENTUM = 0.3
# The denoiser's first and last σ, in units of the noise, in a picture whose contrast is 85 such
# units. They grow as the contrast to the power 0.65.
SIGMAS, CONTRAST, GROWTH = (32, 3.2), 85, 0.65
# The first and last value of ρσ². At 1/4, the noise that the data step amplifies most has just the
# level σ. Far below that, the denoiser leaves noise behind.
PENALTIES = 0.45, 0.3
# The denoiser is told the spectrum of the amplified noise, or it would take it for texture. The
# last estimate has errors at all frequencies, so the low, middle and high bands are given at least
# these shares of the power.
MIN_BAND_POWERS = 1, 0.2, 0.02
# ρ of one last data step, which brings back fine texture.
LAST_PENALTY = 1
# Added to the photon count, so that a black pixel has a variance too; about Anscombe's 3/8.
_EXTRA_PHOTONS = 0.4
# A volume with fewer planes, two patches' worth, is too thin to denoise in side view.
_MIN_DEPTH = 16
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
                sharp = _deblur_tile(work, own, group, prior, threads)
                out[tile.inner][..., group.channels] = np.where(work.kept, given, sharp)[tile.core]
    return out


def margin_for(psf: np.ndarray) -> int:
    """The margin of a tile: the denoiser's, and about twice the width of the PSF."""
    return MARGIN + max(psf.shape[-3:-1]) // 16 * 32


def _deblur_tile(
    work: Stabilised, psf: np.ndarray, group: GroupLevels, prior: Prior, threads: int
) -> np.ndarray:
    noise = work.noise
    prior = prior.fitted(work.filled, replace(noise, field=None), Effort(threads=threads))
    saturated = _saturated(work)
    picture = ((work.filled - noise.typical) / noise.spread).astype(np.float32)
    blur = Blur(psf, picture.shape, wrapping_axes(picture))
    problem = _Problem(
        blur, picture, ~(work.unknown | saturated), saturated, noise, group.darkest, prior, threads
    )
    levels = np.geomspace(*SIGMAS, ROUNDS) * (group.contrast / CONTRAST) ** GROWTH
    penalties = np.geomspace(*PENALTIES, ROUNDS) / levels**2
    scene = plug_and_play(
        problem.scene,
        lambda scene, number: problem.data_step(scene, float(penalties[number])),
        lambda noisy, number: problem.denoise(
            noisy, float(levels[number]), float(penalties[number]), number
        ),
        ROUNDS,
        momentum=MOMENTUM,
        memory=0,
    )
    scene = problem.data_step(scene, LAST_PENALTY * CONTRAST / group.contrast)
    scene = np.maximum(scene, problem.darkest)
    sharp = noise.typical + noise.spread * scene[blur.frame]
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
    """The two steps of a round, on standardised values: (pixel − noise.typical) / noise.spread."""

    def __init__(
        self,
        blur: Blur,
        picture: np.ndarray,
        known: np.ndarray,
        saturated: np.ndarray,
        noise: Noise,
        darkest: np.ndarray,
        prior: Prior,
        threads: int,
    ) -> None:
        self.blur, self.picture, self.known = blur, picture, known.astype(np.float32)
        self.saturated, self.prior, self.threads = saturated, prior, threads
        self.darkest = ((darkest - noise.typical) / noise.spread).astype(np.float32)
        self.noise = noise.at((-blur.borders[-2], -blur.borders[-1]))
        self.is_homoscedastic = "varies_with" not in noise.describe()
        # From standardised channels to opponent colours whose noise has unit variance.
        self.to_opponent = (opponent_axes(noise.spread).T / noise.levels[:, 0]).astype(np.float32)
        self.white = Noise.white(np.ones(len(self.to_opponent)), np.zeros(len(self.to_opponent)))
        self.deviation: np.ndarray | None = None
        if not self.is_homoscedastic:  # Smooth it, so that the first variances are not noisy.
            picture = gaussian_filter(picture, 1, axes=range(picture.ndim - 1))
        self._set_estimate(blur.extend(picture))

    def data_step(self, scene: np.ndarray, penalty: float) -> np.ndarray:
        if self.saturated.any():  # A saturated pixel is only a lower bound on the blurred scene.
            lacking = np.maximum(self.picture - self.blur.apply(scene), 0)
            scene = scene + self.blur.extend(lacking * self.saturated)
        weights = self.known
        if self.deviation is not None:
            variances = self.deviation**2
            weights = weights / np.maximum(self.blur.apply(variances), variances.min())
        return self.blur.data_step(scene, self.picture, weights, penalty, self.deviation)

    def denoise(self, noisy: np.ndarray, level: float, penalty: float, number: int) -> np.ndarray:
        shares = np.maximum(self.blur.noise_gain(penalty), MIN_BAND_POWERS)
        artefacts = replace(self.white, powers=self.white.powers * shares[BAND.clip(0)])
        if self.deviation is None:
            removed = self._residual(noisy, level, artefacts, number)
        else:
            stabilised = (
                self.noise.stabilise(self._pixels()) + (noisy - self.scene) / self.deviation
            )
            removed = self.deviation * self._residual(stabilised, level, artefacts, number)
        self._set_estimate(noisy - removed)
        return self.scene

    def _set_estimate(self, scene: np.ndarray) -> None:
        self.scene = np.maximum(scene, self.darkest)
        if not self.is_homoscedastic:
            variances = (self.noise.deviation(self._pixels()) / self.noise.spread) ** 2
            variances += _EXTRA_PHOTONS * (self.noise.gain / self.noise.spread) ** 2
            self.deviation = np.sqrt(variances, dtype=np.float32)

    def _pixels(self) -> np.ndarray:
        return self.noise.typical + self.noise.spread * self.scene

    def _residual(
        self, stabilised: np.ndarray, level: float, noise: Noise, number: int
    ) -> np.ndarray:
        """What the prior removes from `stabilised` if it is told that the noise has this level."""
        noisy = stabilised @ (self.to_opponent / level)
        effort = Effort(threads=self.threads, view=number)
        if noisy.ndim - 1 == self.prior.axes:
            denoised = self.prior.denoise(noisy, noise, effort)
        else:  # A 2-D prior sees a volume's depth by slicing it along another axis each round.
            axis = (ROUNDS - 1 - number) % 3 if min(noisy.shape[:3]) >= _MIN_DEPTH else 0
            planes = map_in_order(
                lambda plane: self.prior.denoise(plane, noise, replace(effort, threads=1)),
                np.moveaxis(noisy, axis, 0),
                self.threads,
            )
            denoised = np.stack(list(planes), axis)
        return (noisy - denoised) @ (level * np.linalg.inv(self.to_opponent))
