"""Deblurring: plug-and-play with a blur as the damage, tile by tile.

Where noise grows with brightness, so does the freedom of the scene to move toward the data, as in
Richardson-Lucy. The denoiser then sees the scene through the transform that evens the noise out,
made linear around the last estimate so that neither overshoots nor light are distorted.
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
from dictlearn_cli.restore.deblurring.parts import Part
from dictlearn_cli.restore.evening import Evened
from dictlearn_cli.restore.light import with_light_of
from dictlearn_cli.restore.plug_and_play import plug_and_play

# These were searched for on photographs, over Gaussian, disk and motion blur. The optimum is broad,
# and more rounds gain little. Check them whenever the shipped denoisers change.
ROUNDS = 7
MOMENTUM = 0.3
# The first and last levels of the denoiser, in units of the noise, for a contrast of 85 such units.
# They grow with this power of the contrast.
LEVELS, CONTRAST, GROWTH = (32, 3.2), 85, 0.65
# The first and last stiffness, times the level squared. At 1/4 the most amplified noise has just
# that level, and far below it the denoiser leaves noise behind.
STIFFNESS = 0.45, 0.3
# The denoiser is told in which bands that noise lies, or it would take it for texture. The guess
# before it has errors in all bands, so each keeps at least this share of the power.
LEAST_SHARES = 1, 0.2, 0.02
# Of a last step toward the data, which returns fine texture.
LAST_STIFFNESS = 1
# Added to a count, so that a pixel in the dark still has some freedom.
_SPARE_PHOTONS = 0.4
# A thinner volume has too few planes to show a picture from the side.
_LEAST_DEPTH = 16
# So many more pixels have the highest value than the next, where highlights are clipped.
_FEWEST_BURNT = 4


def deblur_pixels(
    pixels: np.ndarray,
    psf: np.ndarray,
    parts: Sequence[Part],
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
            place = corner[0] + tile.outer[1].start, corner[1] + tile.outer[2].start
            for part in parts:
                own = psf if psf.shape[-1] == 1 else psf[..., part.channels]
                given, unknown = (array[tile.outer][..., part.channels] for array in (pixels, gaps))
                work = Evened.of(given, part.noise, unknown, place)
                sharp = _deblur_tile(work, own, part, prior, threads)
                out[tile.inner][..., part.channels] = np.where(work.kept, given, sharp)[tile.core]
    return out


def margin_for(psf: np.ndarray) -> int:
    """How far around a tile the pixels have a bearing on it."""
    return MARGIN + max(psf.shape[-3:-1]) // 16 * 32


def _deblur_tile(
    work: Evened, psf: np.ndarray, part: Part, prior: Prior, threads: int
) -> np.ndarray:
    noise = work.noise
    prior = prior.fitted(work.filled, replace(noise, field=None), Effort(threads=threads))
    burnt = _burnt_out(work)
    picture = ((work.filled - noise.typical) / noise.spread).astype(np.float32)
    blur = Blur(psf, picture.shape, wrapping_axes(picture))
    problem = _Problem(
        blur, picture, ~(work.unknown | burnt), burnt, noise, part.darkest, prior, threads
    )
    levels = np.geomspace(*LEVELS, ROUNDS) * (part.contrast / CONTRAST) ** GROWTH
    stiffness = np.geomspace(*STIFFNESS, ROUNDS) / levels**2
    scene = plug_and_play(
        problem.scene,
        lambda scene, number: problem.nearest(scene, float(stiffness[number])),
        lambda noisy, number: problem.denoise(
            noisy, float(levels[number]), float(stiffness[number]), number
        ),
        ROUNDS,
        momentum=MOMENTUM,
        memory=0,
    )
    scene = problem.nearest(scene, LAST_STIFFNESS * CONTRAST / part.contrast)
    scene = np.maximum(scene, problem.darkest)
    sharp = noise.typical + noise.spread * scene[blur.frame]
    with_lost = sharp + noise.spread * (picture - blur.apply(scene))
    for at in np.ndindex(sharp.shape[:-3]):
        sharp[at] = with_light_of(sharp[at], with_lost[at], (work.unknown | burnt)[at], noise)
    return np.maximum(sharp, part.darkest)


def _burnt_out(work: Evened) -> np.ndarray:
    """The pixels at their channel's maximum, if they pile up there as clipping makes them."""
    axes = tuple(range(work.pixels.ndim - 1))
    known = np.where(work.unknown, -np.inf, work.filled)
    highest = (known == known.max(axis=axes)) & ~work.unknown
    known[highest] = -np.inf
    next_highest = known == known.max(axis=axes)
    return highest & (highest.sum(axis=axes) > next_highest.sum(axis=axes) + _FEWEST_BURNT)


class _Problem:
    """The two steps of a round. Values are in `noise.spread`s from `noise.typical`."""

    def __init__(
        self,
        blur: Blur,
        picture: np.ndarray,
        known: np.ndarray,
        burnt: np.ndarray,
        noise: Noise,
        darkest: np.ndarray,
        prior: Prior,
        threads: int,
    ) -> None:
        self.blur, self.picture, self.known = blur, picture, known.astype(np.float32)
        self.burnt, self.prior, self.threads = burnt, prior, threads
        self.darkest = ((darkest - noise.typical) / noise.spread).astype(np.float32)
        self.noise = noise.at((-blur.rims[-2], -blur.rims[-1]))
        self.is_even = "varies_with" not in noise.describe()
        # Into opponent colours, in which the noise is one.
        self.turn = (opponent_axes(noise.spread).T / noise.levels[:, 0]).astype(np.float32)
        self.white = Noise.white(np.ones(len(self.turn)), np.zeros(len(self.turn)))
        self.freedom: np.ndarray | None = None
        if not self.is_even:  # Or else the first freedom would follow the noise.
            picture = gaussian_filter(picture, 1, axes=range(picture.ndim - 1))
        self._settle_on(blur.extend(picture))

    def nearest(self, scene: np.ndarray, stiffness: float) -> np.ndarray:
        if self.burnt.any():  # Such a pixel says only that there is at least this much light.
            lacking = np.maximum(self.picture - self.blur.apply(scene), 0)
            scene = scene + self.blur.extend(lacking * self.burnt)
        weights = self.known
        if self.freedom is not None:
            variances = self.freedom**2
            weights = weights / np.maximum(self.blur.apply(variances), variances.min())
        return self.blur.nearest(scene, self.picture, weights, stiffness, self.freedom)

    def denoise(self, noisy: np.ndarray, level: float, stiffness: float, number: int) -> np.ndarray:
        shares = np.maximum(self.blur.amplified(stiffness), LEAST_SHARES)
        artefacts = replace(self.white, powers=self.white.powers * shares[BAND.clip(0)])
        if self.freedom is None:
            removed = self._noise_in(noisy, level, artefacts, number)
        else:
            even = self.noise.stabilise(self._pixels()) + (noisy - self.scene) / self.freedom
            removed = self.freedom * self._noise_in(even, level, artefacts, number)
        self._settle_on(noisy - removed)
        return self.scene

    def _settle_on(self, scene: np.ndarray) -> None:
        self.scene = np.maximum(scene, self.darkest)
        if not self.is_even:
            variances = (self.noise.deviation(self._pixels()) / self.noise.spread) ** 2
            variances += _SPARE_PHOTONS * (self.noise.gain / self.noise.spread) ** 2
            self.freedom = np.sqrt(variances, dtype=np.float32)

    def _pixels(self) -> np.ndarray:
        return self.noise.typical + self.noise.spread * self.scene

    def _noise_in(self, even: np.ndarray, level: float, noise: Noise, number: int) -> np.ndarray:
        noisy, effort = even @ (self.turn / level), Effort(threads=self.threads, view=number)
        if noisy.ndim - 1 == self.prior.axes:
            denoised = self.prior.denoise(noisy, noise, effort)
        else:  # A volume is cut along each axis in turn, so that a prior of planes sees its depth.
            axis = (ROUNDS - 1 - number) % 3 if min(noisy.shape[:3]) >= _LEAST_DEPTH else 0
            planes = map_in_order(
                lambda plane: self.prior.denoise(plane, noise, replace(effort, threads=1)),
                np.moveaxis(noisy, axis, 0),
                self.threads,
            )
            denoised = np.stack(list(planes), axis)
        return (noisy - denoised) @ (level * np.linalg.inv(self.turn))
