"""Synthetic "dead leaves" pictures to train on.

Shapes of power-law sizes hide each other, which gives the edge statistics of photographs
(Lee, Mumford and Huang 2001; for denoising, Achddou, Gousseau and Ladjal 2021).
"""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

CANVAS = 640


def to_image(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(np.clip(np.rint(pixels), 0, 255).astype(np.uint8))


def outline(size: int, rng: np.random.Generator) -> np.ndarray:
    """A mask of an ellipse, a polygon or a thin bar."""
    kind = rng.choice(["ellipse", "polygon", "bar"], p=[0.45, 0.4, 0.15])
    if kind == "ellipse":
        angles, squeeze = np.linspace(0, 2 * np.pi, 60), rng.uniform(0.3, 1)
    elif kind == "polygon":
        angles, squeeze = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(3, 8))), 1.0
    else:
        angles, squeeze = np.pi * np.array([0.25, 0.75, 1.25, 1.75]), rng.uniform(2, 10) / size
    turn = rng.uniform(0, np.pi) if rng.random() < 0.75 else rng.normal(0, 0.03)
    corners = (np.cos(angles) + 1j * min(squeeze, 1) * np.sin(angles)) * np.exp(1j * turn)
    corners = (corners + 1 + 1j) * size / 2
    mask = Image.new("1", (size, size))
    ImageDraw.Draw(mask).polygon([(z.real, z.imag) for z in corners], fill=1)
    return np.asarray(mask)


def surface(size: int, photographs: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Shading for one leaf: a slope, and on some leaves stripes or a piece of a photograph."""
    y, x = np.mgrid[:size, :size] - size / 2
    shade = (rng.normal(0, 25) * x + rng.normal(0, 25) * y) / size
    kind = rng.random()
    if kind < 0.2:
        bend = rng.normal(0, 0.25, 3) / size
        for _ in range(rng.integers(1, 3)):
            angle, period = rng.uniform(0, np.pi), np.exp(rng.uniform(np.log(5.5), np.log(30)))
            along = np.cos(angle) * x + np.sin(angle) * y
            along += bend[0] * x * x + bend[1] * x * y + bend[2] * y * y
            shade += rng.uniform(4, 40) * np.tanh(1.5 * np.sin(2 * np.pi * along / period))
    elif kind < 0.55:
        source = photographs[rng.integers(len(photographs))].mean(axis=2)
        corner = rng.uniform(0, source.shape)
        zoom = rng.uniform(0.4, 1)
        where = [corner[0] + zoom * y, corner[1] + zoom * x]
        crop = ndimage.map_coordinates(source, where, order=1, mode="mirror")
        shade += rng.uniform(0.2, 1) * (crop - crop.mean())
    return shade[..., None] * (1 + rng.normal(0, 0.25, 3))


def dead_leaves(photographs: list[np.ndarray], rng: np.random.Generator) -> Image.Image:
    """Drop leaves beneath those already there until the canvas is covered."""
    largest, smallest = 400, rng.choice([14, 24, 40, 70])
    side = CANVAS + 2 * largest
    canvas, covered = np.full((side, side, 3), 128.0), np.ones((side, side), bool)
    inside = np.s_[largest:-largest, largest:-largest]
    covered[inside] = False
    palette = photographs[rng.integers(len(photographs))].reshape(-1, 3)
    colourfulness = rng.uniform(5, 45)
    for _ in range(12_000):
        # Sizes have the density 1 / size³, the law that looks the same at every scale.
        size = round(rng.uniform(largest**-2.0, smallest**-2.0) ** -0.5)
        top, left = rng.integers(largest - size, largest + CANVAS, 2)
        box = np.s_[top : top + size, left : left + size]
        visible = outline(size, rng) & ~covered[box]
        if visible.any():
            colour = palette[rng.integers(len(palette))] + rng.normal(0, colourfulness, 3)
            canvas[box][visible] = (colour + surface(size, photographs, rng))[visible]
            covered[box] |= visible
    blur = rng.uniform(0.3, 1.6)
    picture = to_image(ndimage.gaussian_filter(canvas[inside], (blur, blur, 0)))
    return picture.resize((CANVAS // 2, CANVAS // 2), Image.Resampling.LANCZOS)
