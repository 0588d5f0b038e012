"""Known blur, beside scikit-image's Wiener filter and Richardson-Lucy.

python -m benchmarks.deblurring PHOTOGRAPHS [MICROGRAPHS]

It takes the first four pictures of each folder. The peers get, for each picture, the setting that
the truth shows to be best, and mirrored borders where the blur does not wrap.
"""

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import ndimage
from skimage.restoration import richardson_lucy, wiener

from benchmarks.pictures import paths_in, psnr, read, score
from benchmarks.processes import print_table
from benchmarks.workload import THREADS
from dictlearn_cli import deblur, denoise
from dictlearn_cli.io.psf_file import load_psf

PICTURES, SIDE, RIM, PADDING = 4, 256, 8, 32
GAUSSIAN = "gaussian:1.6"
CASES = [
    *((GAUSSIAN, 2.55, border) for border in ("wrap", "reflect", "cropped")),
    *((psf, sigma, "wrap") for psf in ("motion:15,30", "disk:4") for sigma in (2.55, 7.65)),
]
BALANCES = np.geomspace(1e-4, 3, 24)
ITERATIONS = 1, 2, 3, 4, 6, 8, 11, 16, 22, 32, 45, 64, 90, 128
PEAK_PHOTONS = 30, 300


def kernel(psf: str) -> np.ndarray:
    values = load_psf(psf).values[..., 0]
    return values / values.sum()


def pictures(folder: str) -> list[np.ndarray]:
    """The grey middle of each."""
    greys = [np.atleast_3d(read(path)).mean(axis=2) for path in paths_in(folder)[:PICTURES]]
    corners = [np.maximum(np.subtract(grey.shape, SIDE), 0) // 2 for grey in greys]
    return [grey[y : y + SIDE, x : x + SIDE] for grey, (y, x) in zip(greys, corners, strict=True)]


def mirrored(restore: Callable[[np.ndarray], np.ndarray], image: np.ndarray) -> np.ndarray:
    """With a whole mirror image on two sides the picture wraps, as a Wiener filter needs."""
    height, width = image.shape
    return restore(np.pad(image, ((0, height), (0, width)), "symmetric"))[:height, :width]


def best_wiener(image: np.ndarray, truth: np.ndarray, psf: np.ndarray, wraps: bool) -> float:
    filters = [partial(wiener, psf=psf, balance=balance, clip=False) for balance in BALANCES]
    return max(psnr(one(image) if wraps else mirrored(one, image), truth) for one in filters)


def best_richardson_lucy(image: np.ndarray, truth: np.ndarray, psf: np.ndarray) -> float:
    padded, best = np.pad(image, PADDING, "symmetric").astype(np.float32), -np.inf
    for count in ITERATIONS:
        result = richardson_lucy(padded, psf, count, clip=False)[PADDING:-PADDING, PADDING:-PADDING]
        if (decibels := psnr(result, truth)) < best:
            break
        best = decibels
    return best


def rim_psnr(image: np.ndarray, truth: np.ndarray) -> float:
    rim = np.pad(np.zeros(np.subtract(truth.shape, 2 * RIM), bool), RIM, constant_values=True)
    return psnr(image[rim], truth[rim])


def photograph_rows(clean: list[np.ndarray]) -> Iterator[list[str]]:
    for psf, sigma, border in CASES:
        random, blur, wraps = np.random.default_rng(0), kernel(psf), border == "wrap"
        inside = np.s_[RIM:-RIM, RIM:-RIM] if border == "cropped" else np.s_[:, :]
        blurred = [ndimage.convolve(x, blur, mode="wrap" if wraps else "reflect") for x in clean]
        damaged = [(image + random.normal(0, sigma, image.shape))[inside] for image in blurred]
        truths = [image[inside] for image in clean]
        deblur(damaged[0][:64, :64], psf, threads=THREADS)
        start = time.perf_counter()
        results = [deblur(image, psf, threads=THREADS) for image in damaged]
        seconds = time.perf_counter() - start
        _, unit = score(partial(denoise, quality="fast", threads=THREADS), damaged, truths)
        peer = partial(best_wiener, psf=blur, wraps=wraps)
        before, theirs, ours = (
            np.mean(list(map(measure, images, truths)))
            for measure, images in ((psnr, damaged), (peer, damaged), (psnr, results))
        )
        rims = np.subtract(*(list(map(rim_psnr, images, truths)) for images in (results, damaged)))
        figures = f"{before:.2f} {theirs:.2f} {ours:.2f} {rims.min():+.2f}".split()
        yield [psf, f"{sigma:g}", border, *figures, f"{seconds / unit:.1f}×"]


def micrograph_rows(clean: list[np.ndarray]) -> Iterator[list[str]]:
    truths, blur = [255 * image / image.max() for image in clean], kernel(GAUSSIAN)
    for peak in PEAK_PHOTONS:
        random, gain = np.random.default_rng(0), 255 / peak
        damaged = [gain * random.poisson(ndimage.convolve(x, blur) / gain) for x in truths]
        results = [deblur(image, GAUSSIAN, threads=THREADS) for image in damaged]
        peer = partial(best_richardson_lucy, psf=blur)
        figures = (
            f"{np.mean(list(map(measure, images, truths))):.2f}"
            for measure, images in ((psnr, damaged), (peer, damaged), (psnr, results))
        )
        flux = max((x.sum() / y.sum() - 1 for x, y in zip(results, damaged, strict=True)), key=abs)
        yield [str(peak), *figures, f"{flux:+.2%}"]


if __name__ == "__main__":
    header = ["PSF", "Noise", "Border", "Blurred", "Wiener", "`deblur`", "Least gain at the rim"]
    rows = photograph_rows(pictures(sys.argv[1]))
    print_table("Deblurring, in dB", [*header, "Time, in `denoise --quality fast`s"], rows)
    for folder in sys.argv[2:]:
        header = ["Peak photons", "Blurred", "Richardson-Lucy", "`deblur`", "Light"]
        print_table("Deblurring counts, in dB", header, micrograph_rows(pictures(folder)))
