"""White noise on clean pictures, beside BM3D. The noise is neither rounded nor clipped.

python -m benchmarks.denoising FOLDER [SIGMA...]
"""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks.pictures import bm3d_denoise, paths_in, read, score
from benchmarks.processes import print_table
from benchmarks.workload import THREADS, image_folder
from dictlearn_cli import denoise
from dictlearn_cli.settings.restoration import QUALITIES

ours = partial(denoise, threads=THREADS)
UNDERSTATED = 0.8  # the share of the true σ that the last column is told


def rows(clean: list[np.ndarray], sigmas: list[float]) -> Iterator[list[str]]:
    for sigma in sigmas:
        random = np.random.default_rng(0)
        noisy = [image + random.normal(0, sigma, image.shape) for image in clean]
        peer, peer_seconds = score(partial(bm3d_denoise, sigma=sigma), noisy, clean)
        cells = [f"{sigma:g}", f"{peer:.2f} dB, {peer_seconds:.1f} s"]
        told = ({"sigma": sigma, "quality": quality} for quality in QUALITIES)
        for options in *told, {}, {"sigma": UNDERSTATED * sigma}:
            decibels, seconds = score(partial(ours, **options), noisy, clean)
            cells.append(f"{decibels:.2f} dB, {seconds:.2f} s ({peer_seconds / seconds:.0f}×)")
        yield cells


def main() -> None:
    clean = [read(path) for path in paths_in(image_folder())]
    header = ["σ", "`bm3d`", *(f"`{name}`" for name in QUALITIES), "`best`, σ estimated"]
    header += [f"`best`, told {UNDERSTATED} σ"]
    sigmas = [float(word) for word in sys.argv[2:]] or [25.0]
    print_table(f"White noise on {image_folder().name}", header, rows(clean, sigmas))
    print(f"\nWith no noise added and no flags: {score(ours, clean, clean)[0]:.1f} dB")


if __name__ == "__main__":
    main()
