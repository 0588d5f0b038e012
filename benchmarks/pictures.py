"""Reading and scoring the 8-bit pictures of the restoration benchmarks."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.workload import THREADS
from dictlearn_cli.io.discovery import find_inputs


def paths_in(*locations: str | Path) -> list[Path]:
    return [found.path for found in find_inputs(list(map(str, locations)))]


def read(path: Path) -> np.ndarray:
    with Image.open(path) as image:
        return np.asarray(image.convert("RGB" if len(image.getbands()) > 2 else "L"), float)


def psnr(image: np.ndarray, clean: np.ndarray) -> float:
    """With the image clipped and a peak of 255. An unchanged one counts as rounded to 8 bits."""
    return 10 * np.log10(255**2 / max(np.mean((np.clip(image, 0, 255) - clean) ** 2), 1 / 12))


def score(
    restore: Callable[[np.ndarray], np.ndarray],
    damaged: Sequence[np.ndarray],
    clean: Sequence[np.ndarray],
) -> tuple[float, float]:
    """Mean PSNR, and the seconds for all, after one small call that loads the code."""
    restore(damaged[0][:64, :64])
    start = time.perf_counter()
    results = [restore(image) for image in damaged]
    seconds = time.perf_counter() - start
    return float(np.mean(list(map(psnr, results, clean)))), seconds


def bm3d_denoise(noisy: np.ndarray, sigma: float) -> np.ndarray:
    import bm3d

    profile = bm3d.BM3DProfile()
    profile.num_threads = THREADS
    if noisy.ndim == 3:
        return 255 * bm3d.bm3d_rgb(noisy / 255, sigma / 255, profile)
    return 255 * bm3d.bm3d(noisy / 255, sigma / 255, profile)
