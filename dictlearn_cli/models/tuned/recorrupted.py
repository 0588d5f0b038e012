"""Self-supervised examples, from noisy pictures alone.

With y a noisy picture and z fresh noise of the same distribution,

    y + αz   and   y − z/α

have uncorrelated noise. Learning to turn the first into the second therefore has the same expected
gradient as learning to turn it into the clean picture (Pang, Zheng, Quan and Ji,
"Recorrupted-to-Recorrupted", 2021). A second exposure is such a target as it stands (Lehtinen et
al., "Noise2Noise", 2018).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise, product

import numpy as np
from scipy.ndimage import uniform_filter

from dictlearn_cli.models.tuned.crops import CROP, HELD_OUT_EXAMPLES, Example
from dictlearn_cli.models.tuned.model import describe_noise
from dictlearn_cli.noise.model import Noise

# A large α gives targets with little noise, so learning is quick, but it gives the denoiser
# stronger noise than it will be used on. So α falls over the run. The ends are round guesses.
FIRST_ALPHA, LAST_ALPHA = 1.0, 0.4
# One tile in six is held out, up to a number of samples. Round guesses: holding out more makes the
# score more precise, but takes longer and leaves less to learn from.
_ONE_HELD_OUT_IN, _MAX_HELD_OUT = 6, 400_000
# The largest of these sides that gives enough tiles is used. The smallest still holds a crop.
_TILE_SIDES = (256, 128, 64)
# The side of the box filter that estimates local brightness and roughness. A round guess: a wider
# one leaves less noise in the estimate, and blurs it more.
_BLUR = 5
# An area with under this share of the noise's roughness is a constant border, a filled gap or
# saturated, and is not learned from. A round guess, far below what noise gives by chance.
_NOISELESS = 0.02


@dataclass(frozen=True)
class NoisyPicture:
    """Arrays (H, W, C), with no side shorter than a crop. All but `brightness` are normalised."""

    noisy: np.ndarray
    pair: np.ndarray | None  # a second exposure
    brightness: np.ndarray  # in the image's units
    trusted: np.ndarray  # (H, W, 1): where there is noise to learn from
    noise: Noise

    @classmethod
    def of(cls, pixels: np.ndarray, noise: Noise, pair: np.ndarray | None = None) -> "NoisyPicture":
        """From finite pixels in the image's units."""
        noisy = noise.normalise(pixels)
        brightness = uniform_filter(pixels.astype(float), _BLUR, axes=(0, 1))
        second = None if pair is None else noise.normalise(pair)
        picture = cls(noisy, second, brightness, np.ones((*noisy.shape[:2], 1), bool), noise)
        least = _NOISELESS * _roughness(picture.fresh_noise(np.random.default_rng(0)))
        trusted = [_roughness(one) > least for one in (noisy, second) if one is not None]
        return replace(picture, trusted=np.all(trusted, axis=0))

    def region(self, rows: slice, columns: slice) -> "NoisyPicture":
        pair, at = self.pair, (rows, columns)
        arrays = self.noisy[at], None if pair is None else pair[at], self.brightness[at]
        return NoisyPicture(*arrays, self.trusted[at], self.noise.at((rows.start, columns.start)))

    def fresh_noise(self, rng: np.random.Generator) -> np.ndarray:
        """A sample of z: the difference of two draws, which has no bias even at low counts."""
        one, other = (self.noise.normalise(self.noise.draw(self.brightness, rng)) for _ in range(2))
        return (one - other) * np.float32(0.5**0.5)


def _roughness(image: np.ndarray) -> np.ndarray:
    """The local mean of the squared gradient, capped so that an outlier cannot swamp the sums."""
    steps = sum(np.diff(image, axis=at, append=image.take([-2], at)) ** 2 for at in (0, 1))
    return uniform_filter(np.minimum(steps, 1e4).mean(axis=2, keepdims=True), _BLUR, axes=(0, 1))


def hold_out(pictures: Sequence[NoisyPicture]) -> tuple[list[NoisyPicture], list[NoisyPicture]]:
    """Tiles for training, and others for validation. Without two tiles, both lists are empty."""
    for side in _TILE_SIDES:
        tiles = [
            picture.region(rows, columns)
            for picture in pictures
            for rows, columns in product(*(_spans(n, side) for n in picture.noisy.shape[:2]))
        ]
        tiles = [tile for tile in tiles if tile.trusted.mean() > 1 / 4]
        if len(tiles) >= 2 * _ONE_HELD_OUT_IN:
            break
    if len(tiles) < 2:
        return [], []
    samples = sum(tile.noisy.size for tile in tiles)
    count = max(round(len(tiles) * min(1 / _ONE_HELD_OUT_IN, _MAX_HELD_OUT / samples)), 1)
    order = np.random.default_rng(0).permutation(len(tiles))
    return [tiles[at] for at in order[count:]], [tiles[at] for at in order[:count]]


def _spans(length: int, side: int) -> list[slice]:
    count = max(length // side, 1)
    return [slice(*ends) for ends in pairwise(length * at // count for at in range(count + 1))]


@dataclass(frozen=True)
class Recorrupted:
    """`Examples` for a run of `steps`. A grey denoiser gets one opponent colour at a time."""

    pictures: Sequence[NoisyPicture]
    validation: Sequence[NoisyPicture]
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
        return [self._example(self.validation, LAST_ALPHA, rng) for _ in range(HELD_OUT_EXAMPLES)]

    def _example(
        self, pictures: Sequence[NoisyPicture], alpha: float, rng: np.random.Generator
    ) -> Example:
        picture = pictures[int(rng.integers(len(pictures)))]
        # Corners are drawn from beyond the edges too, or few crops would hold the outer pixels.
        last = np.array(picture.noisy.shape[:2]) - CROP
        top, left = rng.integers(-CROP // 2, last + CROP // 2 + 1).clip(0, last).tolist()
        crop = picture.region(slice(top, top + CROP), slice(left, left + CROP))
        if crop.pair is None:
            z, unit = crop.fresh_noise(rng) * crop.trusted, (1 + alpha**2) ** 0.5
            source, target = (crop.noisy + alpha * z) / unit, (crop.noisy - z / alpha) / unit
        else:
            source, target = (crop.noisy, crop.pair)[:: rng.choice([-1, 1])]
        first = int(rng.integers(source.shape[2] - self.channels + 1))
        channels = slice(first, first + self.channels)
        source, target = source[..., channels], target[..., channels]
        mean, turns, flip = source.mean(axis=(0, 1)), int(rng.integers(4)), rng.choice([-1, 1])
        target, source, trusted = (
            np.rot90(array, turns)[::flip] for array in (target - mean, source - mean, crop.trusted)
        )
        return Example(target, source, describe_noise(crop.noise.levels[channels]), trusted)
