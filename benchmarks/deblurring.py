"""Known blur, beside the Wiener filter and Richardson-Lucy.

python -m benchmarks.deblurring PHOTOGRAPHS MICROGRAPHS

Every picture is cropped after the blur, as a camera's is. The peers get mirrored borders and, for
each picture, the setting that the truth shows to be best. `deblur` estimates the noise itself.
"""

import sys
import warnings
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import fft
from skimage.restoration import wiener

from benchmarks import blurred_scenes
from benchmarks.blurred_scenes import Shot, shoot
from benchmarks.pictures import paths_in, read
from benchmarks.processes import print_table
from dictlearn_cli import deblur

PICTURES, SIDE, GRID_SIDE, PADDING = 4, 256, 112, 16
GAUSSIAN = "gaussian:1.6"
PHOTOGRAPH_CASES = [(GAUSSIAN, 2.55), *product(("motion:15,30", "disk:4"), (2.55, 7.65))]
PEAK_PHOTONS = 30, 300
# The grid. The ground is 40 counts, and a σ of None stands for photon noise.
SCENES = "photograph", "beads", "stars", "filaments"
GROUND, SPANS, SIGMAS = 40, (10, 100, 1000), (2, 15, None)
PSFS = "gaussian:1.5", "disk:2.5", "motion:9,60"
BALANCES, MAX_ITERATIONS = np.geomspace(1e-5, 10, 19), 1000


class Scores(NamedTuple):
    """In dB, with a peak of 255 and nothing clipped."""

    blurred: float
    wiener: float
    richardson_lucy: float
    ours: float


def decibels(image: np.ndarray, truth: np.ndarray) -> float:
    return 10 * np.log10(255**2 / np.mean((image - truth) ** 2))


def best_wiener(shot: Shot) -> float:
    """With a whole mirror image on two sides the picture wraps, as the filter needs."""
    height, width = shot.picture.shape
    padded = np.pad(shot.picture, ((0, height), (0, width)), "symmetric")
    results = (wiener(padded, shot.psf, balance, clip=False) for balance in BALANCES)
    return max(decibels(result[:height, :width], shot.truth) for result in results)


def best_richardson_lucy(shot: Shot) -> float:
    """x ← x · kᵀ(y / k ∗ x), scored at every iteration, which scikit-image's does not allow."""
    padded = np.pad(shot.picture.clip(1e-6), PADDING, "symmetric").astype(np.float32)
    size = [fft.next_fast_len(side + max(shot.psf.shape), real=True) for side in padded.shape]
    kernel = np.zeros(size, np.float32)
    kernel[np.ix_(*(np.arange(side) - side // 2 for side in shot.psf.shape))] = shot.psf
    response = fft.rfft2(kernel)

    def filtered(image: np.ndarray, response: np.ndarray) -> np.ndarray:
        return fft.irfft2(fft.rfft2(image, size) * response, size)[tuple(map(slice, image.shape))]

    estimate, scores = np.ones_like(padded), list[float]()
    while len(scores) < min(2 * np.argmax(scores or [0]) + 5, MAX_ITERATIONS):
        estimate *= filtered(padded / filtered(estimate, response).clip(1e-9), response.conj())
        scores.append(decibels(estimate[PADDING:-PADDING, PADDING:-PADDING], shot.truth))
    return max(scores)


def scores_of(shot: Shot) -> Scores:
    before, after = (
        decibels(x, shot.truth) for x in (shot.picture, deblur(shot.picture, shot.psf))
    )
    return Scores(before, best_wiener(shot), best_richardson_lucy(shot), after)


def mean_scores(shots: list[Shot]) -> list[str]:
    return [f"{mean:.2f}" for mean in np.mean(list(map(scores_of, shots)), axis=0)]


def middles(folder: str, side: int) -> list[np.ndarray]:
    """The grey middle of each picture."""
    greys = [np.atleast_3d(read(path)).mean(axis=2) for path in paths_in(folder)]
    corners = [np.maximum(np.subtract(grey.shape, side), 0) // 2 for grey in greys]
    return [grey[y : y + side, x : x + side] for grey, (y, x) in zip(greys, corners, strict=True)]


def picture_rows(photographs: str, micrographs: str) -> Iterator[list[str]]:
    for psf, sigma in PHOTOGRAPH_CASES:
        random, scenes = np.random.default_rng(0), middles(photographs, SIDE)[:PICTURES]
        yield [psf, f"σ {sigma}", *mean_scores([shoot(x, psf, sigma, random) for x in scenes])]
    for peak in PEAK_PHOTONS:
        random, scenes = np.random.default_rng(0), middles(micrographs, SIDE)[:PICTURES]
        shots = [shoot(peak * x / x.max(), GAUSSIAN, None, random) for x in scenes]
        shots = [Shot(y * 255 / peak, x * 255 / peak, psf) for y, x, psf in shots]
        yield ["Micrographs", f"{peak} photons at the peak", *mean_scores(shots)]


def grid_shots(scene: str, photos: list[np.ndarray]) -> Iterator[Shot]:
    for seed, (span, psf, sigma) in enumerate(product(SPANS, PSFS, SIGMAS)):
        random = np.random.default_rng([1, seed])
        drawn = getattr(blurred_scenes, scene)(photos[5 * seed % len(photos)], span, random)
        yield shoot(GROUND * drawn, psf, sigma, random)


def grid_rows(photographs: str) -> Iterator[list[str]]:
    for scene in SCENES:
        shots = grid_shots(scene, middles(photographs, GRID_SIDE))
        blurred, *peers, ours = np.transpose(list(map(scores_of, shots)))
        gains, leads = ours - blurred, ours - np.max(peers, axis=0)
        yield [
            scene,
            *(f"{figure:+.1f}" for figure in (gains.min(), leads.min(), np.median(leads))),
        ]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header = ["PSF", "Noise", "Blurred", "Wiener", "Richardson-Lucy", "`deblur`"]
    print_table("Deblurring, in dB", header, picture_rows(*sys.argv[1:3]))
    header = ["Scene", "Least gain", "Least lead over the better peer", "Median lead"]
    print_table("The grid, in dB", header, grid_rows(sys.argv[1]))
