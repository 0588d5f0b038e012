"""Half the pixels missing at random: the tuned prior, a learned dictionary, and biharmonic.

python -m benchmarks.inpainting FOLDER_OR_FILE...
"""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
from skimage.restoration import inpaint_biharmonic

from benchmarks.pictures import paths_in, read, score
from benchmarks.processes import print_table
from benchmarks.workload import N_ATOMS, SAMPLE_IMAGES, THREADS, patches
from dictlearn_cli import inpaint, learn_atoms


def biharmonic(image: np.ndarray) -> np.ndarray:
    missing = np.isnan(np.atleast_3d(image)[..., 0])
    channel_axis = 2 if image.ndim == 3 else None
    return inpaint_biharmonic(np.nan_to_num(image), missing, channel_axis=channel_axis)


def rows(clean: list[np.ndarray]) -> Iterator[list[str]]:
    random, damaged = np.random.default_rng(0), [image.copy() for image in clean]
    for image in damaged:
        image[random.random(image.shape[:2]) < 0.5] = np.nan
    atoms = learn_atoms(patches(SAMPLE_IMAGES, 100_000), N_ATOMS, threads=THREADS)
    for name, restore in {
        "scikit-image, biharmonic": biharmonic,
        "`inpaint -d`, a learned dictionary": partial(inpaint, dictionary=atoms, threads=THREADS),
        "`inpaint`": partial(inpaint, threads=THREADS),
    }.items():
        decibels, seconds = score(restore, damaged, clean)
        yield [name, f"{decibels:.2f}", f"{seconds:.1f}"]


if __name__ == "__main__":
    images = [read(path) for path in paths_in(*sys.argv[1:] or [SAMPLE_IMAGES])]
    print_table("Half the pixels missing", ["Method", "dB", "Seconds"], rows(images))
