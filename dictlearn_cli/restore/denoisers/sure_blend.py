"""Weighing two denoisers by Stein's unbiased risk estimate (SURE; Stein 1981), with no clean image.

With f the first's estimate, g the second's and d = f − g, the blend g + w d is nearest the truth at

    w = (Σ d (y − g) − div d) / Σ d²

The first sum measures d against the noisy image y. The divergence takes off what d has merely
copied from y's noise. It is found by denoising once more with a little added noise εz, where z
has the noise's own spectrum (Monte Carlo SURE: Ramani, Blu and Unser 2008):

    div d ≈ Σ z (d(y + εz) − d(y)) / ε

A dictionary that is adapted to y has learned some of y's noise, and that belongs to the divergence
too. So for d(y + εz) it is adapted again, to y + εz.

The sums are local, so each part of a picture gets the denoiser that suits it.
"""

from dataclasses import dataclass, replace

import numpy as np

from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.spectrum import coloured
from dictlearn_cli.restore.denoisers.base import Denoiser

# ε, chosen by trial. OMP jumps from one support to another, which a much smaller step would sample
# too noisily. At 0.4 the estimate is biased, and loses up to 0.4 dB.
_STEP = 0.1
# The side of the box filter, applied twice, that makes the local sums. And the evidence Σ d² with
# which the whole tile's w enters each local one, so that w is steady where there is little to go
# on. Both were chosen by trial on text, textures and photographs; the optimum is broad.
_WINDOW, _TILE_EVIDENCE = 33, 30
# z must be independent of y's noise, which in a simulation may well be drawn with a seed such as 0.
_SEED = list(b"Monte Carlo SURE")
_PERIOD = 256  # after which z repeats: several times the reach of the local sums


@dataclass(frozen=True)
class SureBlend(Denoiser[Noise]):
    first: Denoiser[Noise]
    second: Denoiser[Noise]
    shares: list[float]  # each call appends the mean of its w
    adapts: bool = False  # whether `fitted` trains the first on the image
    first_for_probe: Denoiser[Noise] | None = None  # if so, the first as trained on y + εz

    def __call__(self, noisy: np.ndarray, noise: Noise) -> np.ndarray:
        probe = _probe(noisy.shape, noise)
        # Each gets an array of its own, since some denoisers write over their input.
        second = self.second(noisy.copy(), noise)
        difference = self.first(noisy.copy(), noise) - second
        first = self.first_for_probe or self.first
        probed = first(noisy + _STEP * probe, noise) - self.second(noisy + _STEP * probe, noise)
        gain = difference * (noisy - second) - probe * (probed - difference) / _STEP
        weights = _local_weights(gain.sum(axis=0), np.square(difference).sum(axis=0))
        self.shares.append(float(weights.mean()))
        return second + weights * difference

    def fitted(self, example: np.ndarray, noise: Noise) -> "SureBlend":
        """Only the first may be a denoiser of volumes, so the second is fitted to one plane."""
        second = self.second.fitted(example[len(example) // 2, None], noise)
        blend = replace(self, first=self.first.fitted(example, noise), second=second)
        if not self.adapts:
            return blend
        unit = noise.normalise(example)
        step = noise.restore(unit + _STEP * _probe(unit.shape, noise)) - noise.restore(unit)
        return replace(blend, first_for_probe=self.first.fitted(example + step, noise))


def _probe(shape: tuple[int, ...], noise: Noise) -> np.ndarray:
    """z for a tile (N, H, W, C). It is tied to the picture, so overlapping tiles get the same.

    The middle plane gets the first draw, as it does when it is a window's example by itself.
    """
    (count, *sides, channels), random = shape, np.random.default_rng(_SEED)
    periods = (random.standard_normal((_PERIOD, _PERIOD, channels)) for _ in range(count))
    spans = zip(noise.corner, sides, strict=True)
    at = np.ix_(*((start + np.arange(side)) % _PERIOD for start, side in spans))
    planes = np.array([coloured(one, noise.relative_powers)[at] for one in periods], np.float32)
    return np.roll(planes, count // 2, axis=0)


def _local_weights(gain: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    """w for each value of (H, W, C), from the terms of its numerator and its denominator."""
    from scipy.ndimage import uniform_filter

    def local_sum(terms: np.ndarray) -> np.ndarray:
        for _ in range(2):
            terms = uniform_filter(terms, _WINDOW, axes=(0, 1))
        return terms * _WINDOW**2

    of_tile = gain.sum(axis=(0, 1)) / (evidence.sum(axis=(0, 1)) + np.finfo(np.float32).eps)
    weights = local_sum(gain) + _TILE_EVIDENCE * of_tile
    return (weights / (local_sum(evidence) + _TILE_EVIDENCE)).clip(0, 1)
