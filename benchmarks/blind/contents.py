"""Noiseless pictures of every kind, as (side, side, 3) floats from 0 to 1."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from benchmarks.blind.cameras import Rng, between, blurred

Pictures = list[Image.Image]
LETTERS = list("eeettaaooiinnsshrdlucmfwypgb     ,.TAHWM0123")


def view(pictures: Pictures, side: int, rng: Rng) -> np.ndarray:
    """A square of a picture, scaled, turned and given other colours."""
    picture = pictures[rng.integers(len(pictures))]
    span = int(
        min(side / rng.choice([1, between(0.3, 1, rng), between(0.5, 2.5, rng)]), *picture.size)
    )
    left, top = rng.integers(np.array(picture.size) - span + 1)
    square = picture.crop((left, top, left + span, top + span)).resize((side, side))
    pixels = np.rot90(np.asarray(square.convert("RGB"), np.float32) / 255, rng.integers(4))
    if rng.random() < 0.6 or picture.mode == "L":
        pixels = pixels[..., rng.permutation(3)] ** np.exp(rng.normal(0, 0.3, 3)).astype("f4")
    return pixels * min(rng.uniform(0.5, 1.4), 1)


def field(side: int, cells: int, rng: Rng) -> np.ndarray:
    """Smooth and random, of about unit size."""
    coarse = Image.fromarray(rng.standard_normal((cells, cells), np.float32))
    return np.asarray(coarse.resize((side, side)))[..., None]


def weave(side: int, rng: Rng) -> np.ndarray:
    """Like foliage, fur or cloth: a power-law spectrum, in bursts, with a little colour."""
    down, across = np.meshgrid(np.fft.fftfreq(side), np.fft.rfftfreq(side), indexing="ij")
    turn = rng.uniform(0, np.pi)
    along = (down + 1j * across) * np.exp(1j * turn)
    radius = np.hypot(along.real, between(0.3, 1.5, rng) * along.imag) + between(0.01, 0.1, rng)
    response = radius ** -rng.uniform(0.8, 1.8) * np.exp(-between(1, 20, rng) * radius**2)
    fields = np.fft.irfft2(
        np.fft.rfft2(rng.standard_normal((3, side, side), np.float32)) * response
    )
    shade, tint, bursts = fields[..., None] / fields.std()
    colours = shade * rng.normal(1, 0.2, 3) + tint * rng.normal(0, between(0.03, 0.3, rng), 3)
    return between(0.02, 0.35, rng) * colours * np.exp(rng.uniform(0.25, 0.7) * bursts)


def backdrop(side: int, rng: Rng) -> np.ndarray:
    """Like a sky, a wall or a chart: ramps or flat tiles, with no texture at all."""
    cells = *rng.integers(1, 6, 2), 3
    colours = rng.random((*cells[:2], 1)) ** np.exp(rng.normal(0, rng.uniform(0, 0.8), cells))
    way = Image.Resampling.BILINEAR if rng.random() < 0.7 else Image.Resampling.NEAREST
    planes = [Image.fromarray(plane).resize((side, side), way) for plane in colours.T.astype("f4")]
    return np.stack(planes, axis=-1)


def photograph(pictures: Pictures, side: int, rng: Rng) -> np.ndarray:
    """A view or a backdrop, with parts of other views, some of them out of focus."""
    pixels = backdrop(side, rng) if rng.random() < 0.15 else view(pictures, side, rng)
    for _ in range(rng.choice([0, 0, 1, 2, 3])):
        kind = rng.choice([view] * 5 + [texture, drawing, text])
        other = kind(pictures, side, rng)
        if kind is not view or rng.random() < 0.3:
            other = blurred(other, between(0.5, 4, rng))
        pixels = pixels + np.clip((field(side, 4, rng) - 0.3) * 25, 0, 1) * (other - pixels)
    return pixels


def texture(pictures: Pictures, side: int, rng: Rng) -> np.ndarray:
    """A weave, a grating or a zone plate, on a view or a backdrop."""
    ground = view(pictures, side, rng) if rng.random() < 0.5 else backdrop(side, rng)
    if rng.random() < 0.7:
        return (0.1 + 0.7 * ground) * np.exp(weave(side, rng))
    down, across = np.indices((side, side, 1))[:2] - rng.uniform(0, side, (2, 1, 1, 1))
    phase = rng.normal(0, 0.7) * down + rng.normal(0, 0.7) * across + 3 * field(side, 3, rng)
    if rng.random() < 0.5:
        phase = (down**2 + across**2) * between(0.3, 3, rng) / side
    depth = min(between(0.1, 2, rng), 1)
    return (1 - depth) * ground + depth * (0.5 + 0.45 * np.cos(phase))


def grains(pictures: Pictures, side: int, rng: Rng) -> np.ndarray:
    """Sand, gravel or plaster, as fine as noise, with something smooth in front of it.

    The grains differ in brightness and a little in colour, and are lit from one side.
    """
    heights, shade, tint = blurred(rng.standard_normal((3, side, side, 1)), between(0.3, 1, rng))
    relief = np.tensordot(rng.normal(size=2), np.gradient(heights, axis=(0, 1)), 1)
    shade = shade + rng.uniform(0, 1.5) * relief + between(0.05, 0.6, rng) * blurred(heights, 2)
    colours = shade + blurred(tint, rng.uniform(0, 1.5)) * rng.normal(0, between(0.02, 0.2, rng), 3)
    contrast = between(0.02, 0.25, rng) * np.exp(rng.uniform(0.05, 0.4) * field(side, 4, rng))
    ground = blurred(view(pictures, side, rng), between(1.5, 10, rng))
    ground += rng.uniform(0.3, 0.9) * (rng.uniform(0.25, 0.75) + rng.normal(0, 0.08, 3) - ground)
    ground *= np.exp(contrast * colours / shade.std())
    shapes = field(side, rng.integers(3, 8), rng)
    cover = np.clip((shapes - np.quantile(shapes, 1 - between(0.04, 0.5, rng))) * 20, 0, 1)
    thing = rng.choice([view, plain])(pictures, side, rng)
    return ground + cover * (blurred(thing, rng.uniform(0.3, 2)) - ground)


def spots(pictures: Pictures, side: int, rng: Rng) -> np.ndarray:
    """Beads or stars on a dark ground."""
    count, points = (
        max(round(side**2 * between(3e-4, 1e-2, rng)), 1),
        np.zeros((side, side, 3), "f4"),
    )
    strengths = rng.normal(0, rng.uniform(0, 1.2), (count, 1)) + rng.normal(0, 0.2, (count, 3))
    points[*rng.integers(side, size=(2, count))] = np.exp(strengths)
    points = blurred(points, between(0.8, 3.5, rng))
    ground = rng.choice([0, between(0.002, 0.2, rng)]) * np.exp(
        rng.uniform(0, 0.4) * field(side, 3, rng)
    )
    return ground + (1 - ground) * points / points.max()


def micrograph(pictures: Pictures, side: int, rng: Rng) -> np.ndarray:
    """Cells with grainy insides, and filaments, through a lens."""
    ground = field(side, rng.integers(3, 16), rng) - rng.random()
    cells = (1 + np.tanh(between(1.5, 10, rng) * ground)) / 2
    inside = np.exp(rng.uniform(0, 0.7) * field(side, rng.integers(4, 60), rng))
    threads = np.exp(-((field(side, rng.integers(4, 24), rng) / between(0.03, 0.3, rng)) ** 2))
    threads *= np.exp(field(side, 6, rng)) * rng.choice([0, between(0.1, 2, rng)])
    glow = cells * inside * rng.uniform(0.3, 1, 3) + threads * rng.uniform(0.3, 1, 3)
    glow = blurred(glow.astype("f4"), between(0.5, 2, rng))
    return (glow / glow.max() + between(0.002, 0.2, rng)) / 1.2


def text(pictures: Pictures, side: int, rng: Rng) -> np.ndarray:
    size = round(between(8, 30, rng))
    page, font = Image.new("L", (side, side)), ImageFont.load_default(size)
    pen = ImageDraw.Draw(page)
    pen.fontmode = "L" if rng.random() < 0.85 else "1"
    for top in range(-int(rng.integers(size)), side, round(size * rng.uniform(1.05, 1.7))):
        pen.text((-3, top), "".join(rng.choice(LETTERS, 3 * side // size + 1)), 255, font)
    ink = np.rot90(np.asarray(page, np.float32) / 255, rng.choice([0, 0, 1]))[..., None]
    if rng.random() < 0.3:
        ink = blurred(
            ndimage.rotate(ink, rng.normal(0, 3), reshape=False, order=1), rng.uniform(0, 0.9)
        )
    dark, light = (
        rng.uniform(0, 0.3, 3),
        np.minimum(rng.uniform(0.7, 1.1) + rng.normal(0, 0.02, 3), 1),
    )
    paper, colour = (light, dark) if rng.random() < 0.8 else (dark, light)
    return paper + ink * (colour - paper)


def drawing(pictures: Pictures, side: int, rng: Rng) -> np.ndarray:
    """Pixel art, a bar code, or shapes and lines in flat colours."""
    palette = rng.random((rng.integers(3, 17), 1)) ** np.exp(rng.normal(0, 0.5, (1, 3)))
    palette = np.clip(palette + rng.normal(0, 0.15, palette.shape), 0, 1)
    if rng.random() < 0.35:
        height, width = rng.integers(2, 9) * np.array([rng.choice([1, 1, 1, side]), 1])
        cells = rng.integers(len(palette), size=(side // height + 1, side // width + 1))
        return palette[cells.repeat(height, 0)[:side].repeat(width, 1)[:, :side]]
    fine = int(rng.choice([1, 2]))
    colours = [tuple(colour) for colour in (255 * palette).astype(int)]
    sheet = Image.new("RGB", (fine * side,) * 2, colours[0])
    pen, reach = ImageDraw.Draw(sheet), between(0.04, 0.4, rng)
    for _ in range(round(between(5, 300, rng))):
        corners = fine * side * (rng.random(2) + rng.normal(0, reach, (rng.integers(3, 6), 2)))
        shape = pen.polygon if rng.random() < 0.6 else pen.line
        shape(corners.ravel().tolist(), colours[rng.integers(len(colours))])
    return np.asarray(sheet.reduce(fine), np.float32) / 255


def screen(pictures: Pictures, side: int, rng: Rng) -> np.ndarray:
    """A program's window: flat panels, with text, drawings and pictures in them."""
    pixels = np.full((side, side, 3), rng.choice([0, 1, rng.random()]), np.float32)
    for _ in range(rng.integers(3, 8)):
        top, left = rng.integers(-side // 4, side * 3 // 4, 2).clip(0)
        height, width = rng.integers(side // 6, side * 3 // 4, 2)
        panel = np.s_[top : top + height, left : left + width]
        if kind := rng.choice([None, None, text, text, drawing, view, micrograph, texture]):
            pixels[panel] = kind(pictures, side, rng)[panel]
        else:
            pixels[panel] = rng.random() + rng.normal(0, rng.choice([0, 0.1]), 3)
    return pixels


def plain(pictures: Pictures, side: int, rng: Rng) -> np.ndarray:
    return backdrop(side, rng)


_KINDS = photograph, micrograph, spots, text, drawing, screen, texture, grains, plain
CONTENTS = {kind.__name__: kind for kind in _KINDS}


def content(kind: str, pictures: Pictures, side: int, channels: int, rng: Rng) -> np.ndarray:
    """(side, side, channels), from 0 to 255."""
    pixels = 255 * CONTENTS[kind](pictures, side, rng).clip(0, 1).astype(np.float32)
    return pixels if channels == 3 else pixels.mean(axis=2, keepdims=True)
