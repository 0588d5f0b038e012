"""Real noise with no flags, beside BM3D with a σ of 1.3 × the true RMS error.

python -m benchmarks.real_noise FOLDER...

A folder holds pairs: NAME_real.png with NAME_mean.png, or noisy/NAME with clean/NAME.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.pictures import bm3d_denoise, paths_in, psnr, read
from benchmarks.processes import print_table
from benchmarks.workload import THREADS
from dictlearn_cli import denoise


def pairs(folder: str) -> Iterator[tuple[Path, Path]]:
    for path in paths_in(folder):
        if path.stem.endswith("_real"):
            yield path, path.with_stem(path.stem.removesuffix("_real") + "_mean")
        elif path.parent.name == "noisy":
            yield path, path.parent.with_name("clean") / path.name


def rows(folder: str) -> Iterator[list[str]]:
    scores = []
    for noisy_path, clean_path in pairs(folder):
        noisy, clean = read(noisy_path), read(clean_path)
        peer = bm3d_denoise(noisy, 1.3 * np.sqrt(np.mean((noisy - clean) ** 2)))
        ours = (denoise(noisy, quality=quality, threads=THREADS) for quality in ("fast", "best"))
        scores.append([psnr(image, clean) for image in (noisy, peer, *ours)])
        yield [noisy_path.stem, *(f"{value:.2f}" for value in scores[-1])]
    yield ["mean", *(f"{value:.2f}" for value in np.mean(scores, axis=0))]


if __name__ == "__main__":
    for folder in sys.argv[1:]:
        header = ["Image", "Noisy", "`bm3d`, σ from the truth", "`fast`", "`best`"]
        print_table(f"Real noise in {Path(folder).name}, dB", header, rows(folder))
