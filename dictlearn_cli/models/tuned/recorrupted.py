"""Examples from noisy pictures alone: Recorrupted-to-Recorrupted (Pang et al. 2021).

With y a noisy picture and z fresh noise of the same kind,

    y + αz   and   y − z/α

have uncorrelated noise. Learning to turn the first into the second therefore has the same expected
gradient as learning to turn it into the clean picture. A second exposure is such a target as it
stands (Noise2Noise, Lehtinen et al. 2018).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product

import numpy as np
from scipy.ndimage import uniform_filter

from dictlearn_cli.models.tuned.crops import CROP, Example
from dictlearn_cli.models.tuned.model import describe_noise
from dictlearn_cli.noise.model import Noise

# A large α makes the targets quiet, so learning is quick, but it shows the denoiser stronger noise
# than it is to meet. So α falls over the run.
FIRST_ALPHA, LAST_ALPHA = 1.0, 0.4
_HELD_OUT_EXAMPLES = 48
# One piece in so many is held out, up to a number of samples that settles the score.
_ONE_HELD_OUT_IN, _MOST_HELD_OUT = 6, 400_000
_PIECE_SIDES = (256, 128, 64)
# The side of the neighbourhood that gives the brightness on which fresh noise depends.
_BLUR = 5
# A neighbourhood that is this much smoother than the noise is a mat, a filled gap or clipped.
_SILENT = 0.02


@dataclass(frozen=True)
class NoisyPicture:
    """Arrays (H, W, C), with no side shorter than a crop. All but `brightness` are normalised."""

    noisy: np.ndarray
    twin: np.ndarray | None  # a second exposure
    brightness: np.ndarray  # in the image's units
    trusted: np.ndarray  # (H, W, 1): where there is noise to learn from
    noise: Noise

    @classmethod
    def of(cls, pixels: np.ndarray, noise: Noise, twin: np.ndarray | None = None) -> "NoisyPicture":
        """From finite pixels in the image's units."""
        noisy = noise.normalise(pixels)
        brightness = uniform_filter(pixels.astype(float), _BLUR, axes=(0, 1))
        second = None if twin is None else noise.normalise(twin)
        picture = cls(noisy, second, brightness, np.ones((*noisy.shape[:2], 1), bool), noise)
        least = _SILENT * _roughness(picture.fresh_noise(np.random.default_rng(0)))
        trusted = [_roughness(one) > least for one in (noisy, second) if one is not None]
        return replace(picture, trusted=np.all(trusted, axis=0))

    def region(self, rows: slice, columns: slice) -> "NoisyPicture":
        twin, at = self.twin, (rows, columns)
        arrays = self.noisy[at], None if twin is None else twin[at], self.brightness[at]
        return NoisyPicture(*arrays, self.trusted[at], self.noise.at((rows.start, columns.start)))

    def fresh_noise(self, rng: np.random.Generator) -> np.ndarray:
        """As the difference of two draws it is right at any count, and has no bias or skew."""
        one, other = (self.noise.normalise(self.noise.draw(self.brightness, rng)) for _ in range(2))
        return (one - other) * np.float32(0.5**0.5)


def _roughness(image: np.ndarray) -> np.ndarray:
    steps = sum(np.diff(image, axis=at, append=image.take([-2], at)) ** 2 for at in (0, 1))
    return uniform_filter(np.minimum(steps, 1e4).mean(axis=2, keepdims=True), _BLUR, axes=(0, 1))


def hold_out(pictures: Sequence[NoisyPicture]) -> tuple[list[NoisyPicture], list[NoisyPicture]]:
    """Pieces to learn from, and others to judge by. Without two pieces, both lists are empty."""
    for side in _PIECE_SIDES:
        pieces = [
            picture.region(rows, columns)
            for picture in pictures
            for rows, columns in product(*(_spans(n, side) for n in picture.noisy.shape[:2]))
        ]
        pieces = [piece for piece in pieces if piece.trusted.mean() > 1 / 4]
        if len(pieces) >= 2 * _ONE_HELD_OUT_IN:
            break
    if len(pieces) < 2:
        return [], []
    samples = sum(piece.noisy.size for piece in pieces)
    count = max(round(len(pieces) * min(1 / _ONE_HELD_OUT_IN, _MOST_HELD_OUT / samples)), 1)
    order = np.random.default_rng(0).permutation(len(pieces))
    return [pieces[at] for at in order[count:]], [pieces[at] for at in order[:count]]


def _spans(length: int, side: int) -> list[slice]:
    count = max(length // side, 1)
    return [slice(*ends) for ends in pairwise(length * at // count for at in range(count + 1))]


@dataclass(frozen=True)
class Recorrupted:
    """`Examples` for a run of `steps`. A grey denoiser gets one opponent colour at a time."""

    pictures: Sequence[NoisyPicture]
    aside: Sequence[NoisyPicture]
    channels: int
    steps: int
    batch_size: int
    seed: int

    def draw(self, step: int) -> list[Example]:
        rng = np.random.default_rng([self.seed, 0, step])
        alpha = np.interp(step, (0, self.steps), (FIRST_ALPHA, LAST_ALPHA))
        return [self._example(self.pictures, float(alpha), rng) for _ in range(self.batch_size)]

    @cached_property
    def held_out(self) -> list[Example]:
        rng = np.random.default_rng([self.seed, 1])
        return [self._example(self.aside, LAST_ALPHA, rng) for _ in range(_HELD_OUT_EXAMPLES)]

    def _example(
        self, pictures: Sequence[NoisyPicture], alpha: float, rng: np.random.Generator
    ) -> Example:
        picture = pictures[int(rng.integers(len(pictures)))]
        # Corners are drawn from beyond the edges too, or few crops would hold the outer pixels.
        last = np.array(picture.noisy.shape[:2]) - CROP
        top, left = rng.integers(-CROP // 2, last + CROP // 2 + 1).clip(0, last).tolist()
        crop = picture.region(slice(top, top + CROP), slice(left, left + CROP))
        if crop.twin is None:
            z, unit = crop.fresh_noise(rng) * crop.trusted, (1 + alpha**2) ** 0.5
            given, target = (crop.noisy + alpha * z) / unit, (crop.noisy - z / alpha) / unit
        else:
            given, target = (crop.noisy, crop.twin)[:: rng.choice([-1, 1])]
        first = int(rng.integers(given.shape[2] - self.channels + 1))
        some = slice(first, first + self.channels)
        given, target = given[..., some], target[..., some]
        mean, turns, flip = given.mean(axis=(0, 1)), int(rng.integers(4)), rng.choice([-1, 1])
        target, given, trusted = (
            np.rot90(array, turns)[::flip] for array in (target - mean, given - mean, crop.trusted)
        )
        return Example(target, given, describe_noise(crop.noise.levels[some]), trusted)
