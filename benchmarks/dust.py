"""Planted dust and scratches, found with no mask; and clean photographs, to be left alone.

python -m benchmarks.dust FOLDER_OR_FILE...

The damage is drawn in another way than that which the network was fitted on.
"""

import sys
from collections.abc import Iterator

import numpy as np
from scipy import ndimage
from skimage import draw

from benchmarks.pictures import paths_in, psnr, read
from benchmarks.processes import print_table
from benchmarks.workload import THREADS
from dictlearn_cli import inpaint
from dictlearn_cli.restore.inpainting.dust import find_dust

PIXELS_PER_SPECK, PIXELS_PER_SCRATCH = 1500, 25_000
# The softness of the damage's edge in pixels, how far its shades lie from black and white, and the
# grain that is added after it.
KINDS = {"hard": (0, 0, 0), "grey, under grain": (0, 30, 4), "soft, under grain": (0.5, 30, 4)}
MENDED_SIDE = 256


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


def found_in(picture: np.ndarray) -> np.ndarray:
    return find_dust(picture, np.zeros(picture.shape, bool), 0.5, THREADS)[..., 0]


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
        mended = inpaint(damaged, find="dust", grow=int(softness > 0), threads=THREADS)
        decibels = f"{psnr(damaged, picture):.1f} to {psnr(mended, picture):.1f}"
        yield [name, *map("{:.2%}".format, np.mean(figures, axis=0)), decibels]


if __name__ == "__main__":
    images = [np.atleast_3d(read(path)) for path in paths_in(*sys.argv[1:])]
    print_table("Dust", ["Damage", "Found", "Touched elsewhere", "dB"], rows(images))
    touched = [found_in(image).mean() for image in images]
    print(f"\nOf clean pictures, {np.mean(touched):.3%} is touched, and {max(touched):.3%} at most")
