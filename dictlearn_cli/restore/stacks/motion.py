"""How each plane follows from the one before it: by what shift, and whether at all."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

# Planes are compared in the detail that a blur of this σ keeps and a mean over this side does not:
# finer is mostly noise, and coarser is mostly lighting, which unrelated pictures can share.
_FINE, _COARSE = 1.35, 15
# Detail is cut off at this many σ of its noise, so that one bright event cannot outvote a scene.
_LOUDEST = 3
# A shift is sought within this share of each side.
_FARTHEST = 0.25
# The correlation of detail from which two planes show one scene. Unrelated photographs reach 0.2.
_LEAST_SHARED = 0.4
# What chance does not explain, in standard deviations.
_SURE = 5
# Detail fades out over this many pixels at the border, which a periodic transform would match.
_FADE = 8


class Link(NamedTuple):
    shift: np.ndarray  # (2,): how far the scene moved, in rows and columns
    related: bool


def links(planes: np.ndarray, powers: np.ndarray) -> list[Link]:
    """The link from each of `planes` (N, H, W) to the next; `powers` (64,) is their noise."""
    shape = planes.shape[1:]
    spectrum = _noise_in_detail(shape, powers)
    fade = np.outer(*map(_fade, shape)).astype(np.float32)
    area, variance = float(np.sum(fade**2)), float(spectrum.mean())
    # How much of the faded planes overlaps at each shift.
    overlap = fft.irfft2(np.abs(fft.rfft2(fade)) ** 2, shape) / area
    # The standard deviation of the energy of pure noise, whose mean is one.
    chance = np.sqrt(2 * np.mean(spectrum**2) / area) / variance

    def describe(plane: np.ndarray) -> tuple[np.ndarray, float]:
        detail = ndimage.gaussian_filter(plane - ndimage.uniform_filter(plane, _COARSE), _FINE)
        detail = (detail / variance**0.5).clip(-_LOUDEST, _LOUDEST) * (fade / area**0.5)
        return fft.rfft2(detail), float(np.vdot(detail, detail))

    return [
        _link(fft.irfft2(after * before.conj(), shape), overlap, np.array([early, late]), chance)
        for (before, early), (after, late) in pairwise(map(describe, planes))
    ]


def _link(products: np.ndarray, overlap: np.ndarray, energies: np.ndarray, chance: float) -> Link:
    """From two planes' product at every shift and their `energies`, in units of the noise's."""
    doubt, signals = _SURE * chance, np.maximum(energies - 1, 0)
    rows, columns = (np.r_[-int(_FARTHEST * n) : int(_FARTHEST * n) + 1] for n in products.shape)
    near = products[np.ix_(rows, columns)]
    common, shift = products[0, 0], np.zeros(2)
    if near.max() > doubt * np.sqrt((1 + signals.sum()) / 2):
        row, column = np.unravel_index(near.argmax(), near.shape)
        peak = np.array([rows[row], columns[column]])
        common, shift = near.max() / overlap[*peak], _vertex(products, peak)
    unchanged = energies.mean() - common < 1 + doubt
    shared = common / np.sqrt(np.maximum(signals, doubt).prod())
    return Link(shift, bool(unchanged or shared > max(_LEAST_SHARED, doubt)))


def _vertex(products: np.ndarray, peak: np.ndarray) -> np.ndarray:
    """The peak to a fraction of a pixel, so that a slow drift adds up."""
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
