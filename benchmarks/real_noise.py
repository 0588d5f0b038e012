"""Real noise with no flags, beside BM3D at the σ that suits each image best.

python -m benchmarks.real_noise FOLDER... [--crop SIDE] [--no-peer]

A folder holds pairs: NAME_real.png with NAME_mean.png, or noisy/NAME with clean/NAME. BM3D's σ is
swept against the clean picture, which a user does not have. That takes it four or five runs an
image, so `--crop` gives both sides the middle of each image alone.
"""

import argparse
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.pictures import bm3d_denoise, paths_in, psnr, read
from benchmarks.processes import print_table
from benchmarks.workload import THREADS
from dictlearn_cli import denoise

# σ is the RMS error times a power of the step. Grey starts at 1.3, and a camera's colour at 2.9.
STEP, FIRST_STEP = 1.3, {2: 1, 3: 4}


def pairs(folder: str) -> Iterator[tuple[Path, Path]]:
    for path in paths_in(folder):
        if path.stem.endswith("_real"):
            yield path, path.with_stem(path.stem.removesuffix("_real") + "_mean")
        elif path.parent.name == "noisy":
            yield path, path.parent.with_name("clean") / path.name


def best_bm3d(noisy: np.ndarray, clean: np.ndarray) -> tuple[float, float]:
    """Its PSNR, and its σ over the RMS error. The sweep climbs until both neighbours are worse."""
    error = np.sqrt(np.mean((noisy - clean) ** 2))

    @cache
    def score(step: int) -> float:
        return psnr(bm3d_denoise(noisy, STEP**step * error), clean)

    step = FIRST_STEP[noisy.ndim]
    while (better := max((step, step + 1, step - 1), key=score)) != step:
        step = better
    return score(step), STEP**step


def rows(folder: str, crop: int | None, peer: bool) -> Iterator[list[str]]:
    scores = []
    for paths in pairs(folder):
        noisy, clean = map(read, paths)
        if crop:
            top, left = np.maximum(np.array(noisy.shape[:2]) - crop, 0) // 2
            noisy, clean = (one[top : top + crop, left : left + crop] for one in (noisy, clean))
        theirs = best_bm3d(noisy, clean) if peer else (np.nan, np.nan)
        ours = (denoise(noisy, quality=quality, threads=THREADS) for quality in ("fast", "best"))
        scores.append([psnr(noisy, clean), *theirs, *(psnr(image, clean) for image in ours)])
        yield [paths[0].stem, *(f"{value:.2f}" for value in scores[-1])]
    yield ["mean", *(f"{value:.2f}" for value in np.mean(scores, axis=0))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+")
    parser.add_argument("--crop", type=int)
    parser.add_argument("--no-peer", dest="peer", action="store_false")
    arguments = parser.parse_args()
    for folder in arguments.folders:
        header = ["Image", "Noisy", "`bm3d`, best σ", "That σ / RMS error", "`fast`", "`best`"]
        table = rows(folder, arguments.crop, arguments.peer)
        print_table(f"Real noise in {Path(folder).name}, dB", header, table)
