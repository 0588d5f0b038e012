"""Estimating the motion of a scene, and detecting cuts, by cross-correlation.

For the band-passed detail a and b of neighbouring planes, the shift is the d that maximises

    Σ a(p) b(p + d)

which one Fourier transform gives for all d. Where even that sum is low, the planes are unrelated.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from dictlearn_cli.restore.stacks.registration import phases

# These constants are empirical, except where a reason is given.
# The band-pass: a Gaussian blur of this σ, less a mean over squares of this side. Finer detail is
# mostly noise, and coarser is mostly lighting, which unrelated pictures can share.
_FINE, _COARSE = 1.35, 15
# Detail is clipped at this many σ of its noise, so that one bright event cannot outweigh a scene.
_CLIP = 3
# A shift is searched for within this share of each side, so that over half of the planes overlap.
_MAX_SHIFT = 0.25
# Two planes show one scene from this correlation. It is twice what unrelated photographs reach.
_MIN_CORRELATION = 0.4
# A peak must exceed chance by this many σ, which noise does at one shift in three million.
_SIGNIFICANCE = 5
# Detail fades out over this many pixels at the border, or the borders of all planes would match.
_FADE = 8
# Newton's steps that refine a path, and their limit in pixels. They gain 0.5 dB on a slow drift.
_STEPS, _MAX_STEP = 2, 1.0


class Link(NamedTuple):
    """How a plane follows from the one before it."""

    shift: np.ndarray  # (2,): how far the scene moved, in rows and columns
    related: bool  # whether both show one scene


class Motion:
    """The detail of `planes` (N, H, W), whose noise has the spectrum `powers` (64,)."""

    def __init__(self, planes: np.ndarray, powers: np.ndarray) -> None:
        self._shape = shape = planes.shape[1:]
        spectrum = _noise_in_detail(shape, powers)
        fade = np.outer(*map(_fade, shape)).astype(np.float32)
        area, variance = float(np.sum(fade**2)), float(spectrum.mean())
        # How much of the faded planes overlaps at each shift.
        overlap = fft.irfft2(np.abs(fft.rfft2(fade)) ** 2, shape) / area
        # The standard deviation of the energy of pure noise, whose mean is one.
        chance = np.sqrt(2 * np.mean(spectrum**2) / area) / variance
        self._spectra, energies = [], []
        for plane in planes:
            detail = ndimage.gaussian_filter(plane - ndimage.uniform_filter(plane, _COARSE), _FINE)
            # Lines of print and a sensor's stripes would match even in unrelated pictures.
            detail -= detail.mean(axis=0)
            detail -= detail.mean(axis=1, keepdims=True)
            detail = (detail / variance**0.5).clip(-_CLIP, _CLIP) * (fade / area**0.5)
            self._spectra.append(fft.rfft2(detail))
            energies.append(float(np.vdot(detail, detail)))
        self.links = [
            _link(fft.irfft2(after * before.conj(), shape), overlap, np.array(both), chance)
            for (before, after), both in zip(
                pairwise(self._spectra), pairwise(energies), strict=True
            )
        ]

    def path(self, start: int, stop: int) -> np.ndarray:
        """The scene's offset (n, 2) in each of some planes, from its median position.

        The errors of the links add up, so each plane is then fitted to the sum of the others.
        """
        path = np.cumsum([(0, 0)] + [link.shift for link in self.links[start : stop - 1]], axis=0)
        cycles = np.meshgrid(
            fft.fftfreq(self._shape[0]), fft.rfftfreq(self._shape[1]), indexing="ij"
        )
        angles = (2 * np.pi * np.reshape(cycles, (2, -1))).astype(np.float32)
        for _ in range(_STEPS):
            pairs = zip(self._spectra[start:stop], path, strict=True)
            still = [(spectrum * phases(self._shape, -place)).ravel() for spectrum, place in pairs]
            total = sum(still)
            shared = (np.abs(total) ** 2 - sum(np.abs(one) ** 2 for one in still)) / len(still)
            slopes = np.array([angles @ (total * one.conj()).imag for one in still])
            steps = slopes @ np.linalg.pinv((angles * shared) @ angles.T, rcond=0.01)
            path = path + steps.clip(-_MAX_STEP, _MAX_STEP) * (1 - 1 / len(still))
        return path - np.median(path, axis=0)


def links(planes: np.ndarray, powers: np.ndarray) -> list[Link]:
    """The link from each of `planes` (N, H, W) to the next; `powers` (64,) is their noise."""
    return Motion(planes, powers).links


def _link(products: np.ndarray, overlap: np.ndarray, energies: np.ndarray, chance: float) -> Link:
    """From two planes' cross-correlation and their `energies`, in units of the noise's."""
    margin, signals = _SIGNIFICANCE * chance, np.maximum(energies - 1, 0)
    rows, columns = (np.r_[-int(_MAX_SHIFT * n) : int(_MAX_SHIFT * n) + 1] for n in products.shape)
    near = products[np.ix_(rows, columns)]
    common, shift = products[0, 0], np.zeros(2)
    if near.max() > margin * np.sqrt((1 + signals.sum()) / 2):
        row, column = np.unravel_index(near.argmax(), near.shape)
        peak = np.array([rows[row], columns[column]])
        common, shift = near.max() / overlap[*peak], _vertex(products, peak)
    unchanged = energies.mean() - common < 1 + margin
    shared = common / np.sqrt(np.maximum(signals, margin).prod())
    return Link(shift, bool(unchanged or shared > max(_MIN_CORRELATION, margin)))


def _vertex(products: np.ndarray, peak: np.ndarray) -> np.ndarray:
    """The peak to a fraction of a pixel, as the vertex of a parabola along each axis."""
    steps = np.eye(2, dtype=int)
    low, high = (products[*((peak + sign * steps) % products.shape).T] for sign in (-1, 1))
    bend = np.maximum(2 * products[*peak] - low - high, np.finfo(np.float32).tiny)
    return peak + np.clip(high - low, -bend, bend) / (2 * bend)


def _noise_in_detail(shape: tuple[int, ...], powers: np.ndarray) -> np.ndarray:
    """The spectrum of the noise in a plane's detail, from that in its 8×8 cosines."""
    down, across = np.abs(fft.fftfreq(shape[0]))[:, None], fft.rfftfreq(shape[1])
    blur = np.exp(-2 * (np.pi * _FINE) ** 2 * (down**2 + across**2))
    passed = blur * (1 - np.sinc(down * _COARSE) * np.sinc(across * _COARSE))
    row, column = (np.minimum(16 * cycles, 7).astype(int) for cycles in (down, across))
    return passed**2 * powers.reshape(8, 8)[row, column]


def _fade(length: int) -> np.ndarray:
    inward = np.minimum(np.arange(length), np.arange(length)[::-1]) + 0.5
    return np.sin(np.pi / 2 * np.minimum(inward / _FADE, 1)) ** 2
