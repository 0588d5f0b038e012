"""Planted dust and scratches, found with no mask; and clean photographs, to be left alone.

python -m benchmarks.dust FOLDER_OR_FILE...

The planted damage is drawn in another way than that which the network was fitted on. The old prints
come from the simulator that it was fitted on, with other pictures and another seed.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage import draw

from benchmarks.pictures import paths_in, psnr, read
from benchmarks.processes import print_table
from benchmarks.workload import THREADS
from dictlearn_cli import inpaint
from dictlearn_cli.restore.inpainting.dust import find_dust
from dictlearn_cli.settings.inpainting import InpaintSettings
from tools.dust.damage import PRINT_DAMAGE
from tools.dust.examples import CLEAN, DAMAGED, scanned
from tools.dust.scenes import photograph

PIXELS_PER_SPECK, PIXELS_PER_SCRATCH = 1500, 25_000
# The softness of the damage's edge in pixels, how far its shades lie from black and white, and the
# grain that is added after it.
KINDS = {"hard": (0, 0, 0), "grey, under grain": (0, 30, 4), "soft, under grain": (0.5, 30, 4)}
MENDED_SIDE = 256
PRINTS_PER_PICTURE, SENSITIVITIES = 5, (0.25, 0.5, 0.75)


def planted(
    clean: np.ndarray, random: np.random.Generator, softness: float, greyness: float
) -> tuple[np.ndarray, np.ndarray]:
    """A picture (H, W, C) with light and dark damage, and where that is."""
    shape, area = clean.shape[:2], clean[..., 0].size
    marks = [
        draw.disk(random.uniform(0, shape), random.uniform(1, 3.5), shape=shape)
        for _ in range(area // PIXELS_PER_SPECK)
    ]
    for _ in range(area // PIXELS_PER_SCRATCH):
        points = random.uniform(0, shape) + np.cumsum(random.normal(0, 45, (3, 2)), axis=0)
        marks.append(draw.bezier_curve(*points.astype(int).ravel(), 1, shape=shape))
    cover, shades = np.zeros((2, *shape))
    for mark in marks:
        cover[mark], shades[mark] = 1, abs(255 * random.integers(2) - random.uniform(0, greyness))
    soft, light = (ndimage.gaussian_filter(one, softness)[..., None] for one in (cover, shades))
    return (1 - soft) * clean + light, cover > 0


def found_in(picture: np.ndarray, sensitivity: float = InpaintSettings.sensitivity) -> np.ndarray:
    return find_dust(picture, np.zeros(picture.shape, bool), sensitivity, THREADS)[..., 0]


def rows(clean: list[np.ndarray]) -> Iterator[list[str]]:
    for name, (softness, greyness, grain) in KINDS.items():
        random, figures = np.random.default_rng(0), []
        for picture in clean:
            damaged, truth = planted(picture, random, softness, greyness)
            noise = random.normal(0, grain, picture.shape)
            picture, damaged = (np.rint(one + noise).clip(0, 255) for one in (picture, damaged))
            found, far = found_in(damaged), ~ndimage.binary_dilation(truth, np.ones((3, 3)))
            figures.append((found[truth].mean(), found[far].mean()))
        # Filling takes far longer than finding, so it is scored on a corner of the last picture.
        picture, damaged = (one[:MENDED_SIDE, :MENDED_SIDE] for one in (picture, damaged))
        mended = inpaint(damaged, find="dust", threads=THREADS)
        decibels = f"{psnr(damaged, picture):.1f} to {psnr(mended, picture):.1f}"
        yield [name, *map("{:.2%}".format, np.mean(figures, axis=0)), decibels]


def old_print_rows(paths: list[Path], clean: list[np.ndarray]) -> Iterator[list[str]]:
    random = np.random.default_rng(1)
    prints = [
        scanned(photograph(path, random), random, PRINT_DAMAGE, is_old=True)
        for path in PRINTS_PER_PICTURE * paths
    ]
    scans, labels = np.stack(prints, axis=1)
    far = ~ndimage.binary_dilation(labels != CLEAN, np.ones((1, 3, 3)))
    for sensitivity in SENSITIVITIES:
        found = np.array([found_in(scan[..., None], sensitivity) for scan in scans])
        touched = [found_in(picture, sensitivity).mean() for picture in clean]
        shares = found[labels == DAMAGED].mean(), found[far].mean(), np.mean(touched), max(touched)
        yield [str(sensitivity), *map("{:.3%}".format, shares)]


if __name__ == "__main__":
    files = paths_in(*sys.argv[1:])
    images = [np.atleast_3d(read(path)) for path in files]
    print_table("Planted dust", ["Damage", "Found", "Touched elsewhere", "dB"], rows(images))
    heads = ["Sensitivity", "Found", "Touched elsewhere", "Of clean pictures", "At most"]
    print_table("Old prints", heads, old_print_rows(files, images))
