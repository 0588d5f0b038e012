"""Drawn pictures of what the photographs lack: print, and the scenes of a fluorescence microscope.

Every range was chosen by eye.
"""

import string

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage, spatial

from tools.denoisers.leaves import to_image

SIDE = 384
_LETTERS = list(
    3 * string.ascii_lowercase + string.ascii_uppercase + string.digits + 20 * " " + ".,"
)


def page(rng: np.random.Generator) -> Image.Image:
    """Random letters in Pillow's own font, under uneven light."""
    canvas, top = Image.new("L", (2 * SIDE, 2 * SIDE)), 0
    pen = ImageDraw.Draw(canvas)
    while top < canvas.height:
        size = round(20 * 4 ** (rng.random() ** 2))
        text, boldness = "".join(rng.choice(_LETTERS, 90)), int(rng.random() * size / 25)
        pen.text((0, top), text, 255, ImageFont.load_default(size), stroke_width=boldness)
        top += round(size * rng.uniform(1.1, 2))
    ink = ndimage.gaussian_filter(np.asarray(canvas.reduce(2)) / 255, rng.uniform(0, 0.8))
    paper = rng.uniform(140, 240) + rng.normal(0, 15, 3) + 10 * _field(rng, 60)[..., None]
    return to_image(paper + ink[..., None] * (rng.uniform(0, 100, 3) - paper))


def micrograph(rng: np.random.Generator) -> Image.Image:
    """Three dyes, mixed into the colours at random."""
    dyes = np.dstack([_dye(rng) for _ in range(3)])
    light = dyes @ (np.eye(3) + rng.random() ** 2 * rng.random((3, 3)))
    return to_image(5 + 240 * light / np.quantile(light, 0.9995))


def _field(rng: np.random.Generator, length: float) -> np.ndarray:
    """Random values of unit variance, which change over `length` pixels."""
    noise = ndimage.fourier_gaussian(np.fft.fft2(rng.standard_normal((SIDE, SIDE))), length)
    return (values := np.fft.ifft2(noise).real) / values.std()


def _membranes(rng: np.random.Generator) -> np.ndarray:
    """The walls of a bent Voronoi diagram: where the two nearest centres are equally far."""
    centres = rng.uniform(0, SIDE, (round((SIDE / rng.uniform(12, 60)) ** 2), 2))
    pixels = np.dstack([along + 2 * _field(rng, 8) for along in np.indices((SIDE, SIDE))])
    gap = np.diff(spatial.KDTree(centres).query(pixels, 2)[0])[..., 0]
    return 1 / (1 + (gap / rng.uniform(1, 5)) ** 2)


def _dye(rng: np.random.Generator) -> np.ndarray:
    """Mottled bodies or membranes, spots and filaments, blurred and in a haze from other planes."""
    bodies = np.clip(5 * (_field(rng, rng.uniform(6, 30)) - rng.uniform(0, 1.2)), 0, 1)
    bodies = _membranes(rng) if rng.random() < 0.2 else bodies
    mottle = np.exp(rng.uniform(0.1, 0.5) * (_field(rng, 1) + _field(rng, 4)))
    points = np.zeros((SIDE, SIDE))
    spots = rng.integers(SIDE, size=(2, round(3000 ** rng.random())))
    points[*spots] = 8 * rng.lognormal(0, 0.7, spots.shape[1])
    for _ in range(round(300 ** rng.random()) - 1):
        count = rng.integers(40, 500)
        turns = rng.uniform(0, 7) + np.cumsum(rng.normal(0, rng.uniform(0.005, 0.06), count))
        path = rng.uniform(0, SIDE, (2, 1)) + np.cumsum([np.sin(turns), np.cos(turns)], 1) / 2
        np.add.at(points, tuple(path.astype(int) % SIDE), rng.lognormal(-0.5, 0.5))
    sharp = rng.random() * bodies * mottle + points * (bodies + rng.random())
    haze = rng.random() * ndimage.gaussian_filter(sharp, rng.uniform(4, 12))
    return ndimage.gaussian_filter(sharp, rng.uniform(0.5, 2.2)) + haze
