"""Simulated damage to prints and film: specks, fibres, scratches, cracks and flakes.

Each kind gives its opacity over a scene, from 0 to 1. Positions are complex, x + iy, and sizes are
in pixels. Every range was chosen by eye.
"""

import numpy as np
from PIL import ImageDraw
from scipy import ndimage

from tools.dust.scenes import (
    SIDE,
    ZOOM,
    anywhere,
    coverage,
    log_uniform,
    new_canvas,
    points,
    random_axes,
    smooth_noise,
)


def _wander(rng: np.random.Generator, count: int, memory: float) -> np.ndarray:
    """Random values of unit variance along a path, which change over `memory` steps."""
    noise = ndimage.gaussian_filter1d(rng.standard_normal(count), memory, mode="wrap")
    return noise * np.sqrt(3.5 * min(memory, count / 3.5))


def _opacity(rng: np.random.Generator, faintest: float, strongest: float = 1.4) -> int:
    return round(255 * min(log_uniform(rng, faintest, strongest), 1))


def _heading(rng: np.random.Generator) -> float:
    """Folds and scratches often run along a side of the print."""
    if rng.random() < 0.25:
        return np.pi / 2 * rng.integers(4) + rng.normal(0, 0.04)
    return rng.uniform(0, 2 * np.pi)


def _blob(
    pen: ImageDraw.ImageDraw, rng: np.random.Generator, at: complex, radius: float, fill: int
) -> None:
    outline = np.exp(2j * np.pi * np.arange(12) / 12 + rng.normal(0, rng.uniform(0, 0.35), 12))
    outline = outline.real * log_uniform(rng, 1, 2) + 1j * outline.imag * rng.uniform(0.7, 1)
    pen.polygon(points(at + radius * outline * np.exp(1j * rng.uniform(0, np.pi))), fill)


def _stroke(
    pen: ImageDraw.ImageDraw, path: np.ndarray, widths: np.ndarray, fills: np.ndarray
) -> None:
    """A line whose width and opacity change along it."""
    corners = points(path)
    widths, fills = np.rint(ZOOM * widths).astype(int), fills.clip(0, 255).astype(int)
    for at in range(len(path) - 1):
        if widths[at] > 0 and fills[at] > 0:
            pen.line(corners[at : at + 2], int(fills[at]), int(widths[at]))
            if widths[at] > 2 * ZOOM:
                pen.circle(corners[at], widths[at] / 2 - 1, int(fills[at]))


def specks(rng: np.random.Generator) -> np.ndarray:
    """Dust, and the lint that lies with it. Some is out of focus."""
    canvas, pen = new_canvas()
    largest, faintest = log_uniform(rng, 1, 5.5), log_uniform(rng, 0.07, 0.6)
    strongest = log_uniform(rng, 2 * faintest, 2)
    for _ in range(round(log_uniform(rng, 4, 130) / largest**0.8)):
        at, fill = anywhere(rng), _opacity(rng, faintest, strongest)
        if rng.random() < 0.75:
            _blob(pen, rng, at, log_uniform(rng, 0.45, largest), fill)
            continue
        count = round(log_uniform(rng, 4, 45))
        turns = _heading(rng) + np.cumsum(rng.uniform(0.03, 0.3) * _wander(rng, count, 3))
        width = np.full(count, log_uniform(rng, 0.6, 1 + largest / 3))
        fills = fill * (1 + 0.25 * _wander(rng, count, 2))
        _stroke(pen, at + np.cumsum(np.exp(1j * turns)), width, fills)
    blur = rng.choice([0, rng.uniform(0.3, 0.3 + largest / 4)], p=[0.65, 0.35])
    return ndimage.gaussian_filter(coverage(canvas), blur)


def wear(rng: np.random.Generator) -> np.ndarray:
    """The pits and nicks of a print that was much handled: a host of faint ones, a few strong."""
    canvas, pen = new_canvas()
    faintest, size = log_uniform(rng, 0.06, 0.25), log_uniform(rng, 0.55, 1.2)
    centre, spread = anywhere(rng), log_uniform(rng, 25, 300)
    for _ in range(round(log_uniform(rng, 25, 300) * min(spread / 100, 1))):
        at = centre + complex(*rng.normal(0, spread, 2))
        at = complex(at.real % SIDE, at.imag % SIDE)
        fill = round(255 * min(faintest * (1 + rng.pareto(1.8)), 1))
        if rng.random() < 0.7:
            _blob(pen, rng, at, size * min(0.8 + 0.3 * rng.pareto(2.5), 3), fill)
            continue
        turns = _heading(rng) + np.cumsum(rng.normal(0, 0.3, round(log_uniform(rng, 2, 9))))
        path = at + np.cumsum(1.5 * np.exp(1j * turns))
        pen.line(points(path), fill, round(ZOOM * size * rng.uniform(0.9, 1.8)))
    return coverage(canvas)


def scratches(rng: np.random.Generator) -> np.ndarray:
    """Thin, nearly straight, and fading in and out. One rub may leave several side by side."""
    canvas, pen = new_canvas()
    for _ in range(rng.integers(1, 7)):
        count = round(log_uniform(rng, 5, 100))
        turns = _heading(rng) + np.cumsum(log_uniform(rng, 0.002, 0.06) * _wander(rng, count, 8))
        path = np.cumsum(2.5 * np.exp(1j * turns))
        path += anywhere(rng) - path.mean()
        for _ in range(rng.choice([1, 2, 3], p=[0.8, 0.12, 0.08])):
            fills = _opacity(rng, 0.08) * (1 + rng.uniform(0.1, 0.7) * _wander(rng, count, 1))
            widths = log_uniform(rng, 0.6, 1.8) * (1 + 0.25 * _wander(rng, count, 2))
            _stroke(pen, path, widths, fills)
            count = rng.integers(max(count // 2, 4), count + 1)
            path = path[:count] + complex(*rng.normal(0, 4, 2))
    return coverage(canvas)


def _crack(
    pen: ImageDraw.ImageDraw, rng: np.random.Generator, start: complex, heading: float, width: float
) -> None:
    """It keeps its heading but zigzags, swells and breaks off; it sheds chips and branches."""
    count = round(log_uniform(rng, 6, 60) * (1 + width / 2))
    turns = heading + rng.uniform(0.03, 0.4) * _wander(rng, count, 12)
    turns += rng.uniform(0.1, 0.5) * _wander(rng, count, rng.uniform(0.5, 2))
    path = start + np.cumsum(2 * np.exp(1j * turns))
    swell = rng.uniform(0.1, 0.45) * _wander(rng, count, 8) + 0.25 * _wander(rng, count, 0.7)
    taper = np.minimum(np.arange(count, 0, -1) / 8 + 0.3, 1)
    fill = _opacity(rng, 0.22, 1.6)
    fills = fill * (1 + rng.uniform(0.1, 0.5) * _wander(rng, count, log_uniform(rng, 0.5, 4)))
    _stroke(pen, path, width * taper * np.exp(swell), fills)
    if width > 3 and rng.random() < 0.3:  # An island of emulsion is left along its middle.
        _stroke(pen, path + complex(*rng.normal(0, 0.7, 2)), 1 + 3 * swell.clip(max=0.2), fills / 4)
    for at in rng.choice(path, rng.poisson(count * rng.uniform(0, 0.12))):
        aside = complex(*rng.normal(0, 1 + width / 2, 2))
        _blob(pen, rng, at + aside, log_uniform(rng, 0.5, 0.8 + 0.7 * width), fill)
    for at in rng.integers(count, size=rng.poisson(count / 60) if width > 0.9 else 0):
        fork = turns[at] + rng.choice([-1, 1]) * rng.uniform(0.2, 1.5)
        _crack(pen, rng, path[at], fork, width * rng.uniform(0.35, 0.75))


def cracks(rng: np.random.Generator) -> np.ndarray:
    """Where a print was folded, its emulsion breaks and the paper shows."""
    canvas, pen = new_canvas()
    for _ in range(rng.integers(1, 4)):
        heading, width = _heading(rng), log_uniform(rng, 0.8, 6.5)
        _crack(pen, rng, anywhere(rng) - 40 * np.exp(1j * heading), heading, width)
    return coverage(canvas)


def flakes(rng: np.random.Generator) -> np.ndarray:
    """Ragged patches where the emulsion has worn off."""
    near = np.zeros((SIDE, SIDE))
    for _ in range(rng.integers(1, 4)):
        offset = random_axes(rng)
        radius = np.hypot(offset.real / log_uniform(rng, 1, 3), offset.imag)
        near = np.maximum(near, 2 - radius / log_uniform(rng, 2, 7))
    ragged = 0.3 * smooth_noise(rng, 6) + 0.2 * smooth_noise(rng, 2)
    return np.clip(4 * (near * (1 + ragged) - 1), 0, 1) * rng.uniform(0.5, 1)


def crisp_marks(rng: np.random.Generator) -> np.ndarray:
    """Opaque dots and hairs, as on the glass of a scanner. Most have hard edges."""
    zoom = int(rng.choice([1, ZOOM]))
    canvas, pen = new_canvas(zoom)
    for _ in range(round(log_uniform(rng, 2, 30))):
        (x, y), radius = zoom * rng.uniform(0, SIDE, 2), zoom * log_uniform(rng, 0.6, 4.5)
        shape = pen.ellipse if rng.random() < 0.85 else pen.rectangle
        shape((x - radius, y - radius, x + radius - 1, y + radius - 1), 255)
    for _ in range(rng.poisson(1.2)):
        count = rng.integers(3, 25)
        turns = _heading(rng) + np.cumsum(rng.choice([0, 0.05, 0.1, 0.2]) * _wander(rng, count, 3))
        path = anywhere(rng) + np.cumsum(6 * np.exp(1j * turns))
        pen.line(points(path, zoom), 255, zoom * int(rng.choice([1, 1, 1, 2, 3])))
    blur = rng.choice([0, rng.uniform(0.3, 0.9)], p=[0.65, 0.35])
    return ndimage.gaussian_filter(coverage(canvas), blur)


# For each kind, the chance that a damaged scene has it, and that it is then lighter than the scene.
PRINT_DAMAGE = [
    (cracks, 0.5, 0.94),
    (flakes, 0.12, 0.85),
    (scratches, 0.4, 0.85),
    (wear, 0.45, 0.95),
    (specks, 0.5, 1.0),
    (specks, 0.25, 0.0),
]
SCANNER_DUST = [(crisp_marks, 0.8, 1.0), (crisp_marks, 0.7, 0.0), (specks, 0.15, 0.5)]


def damaged(
    scene: np.ndarray, rng: np.random.Generator, kinds: list
) -> tuple[np.ndarray, np.ndarray]:
    """The scene with damage, and the opacity of that damage."""
    most = np.zeros_like(scene)
    for kind, chance, light_chance in kinds:
        if rng.random() > chance:
            continue
        opacity, is_light = kind(rng), rng.random() < light_chance
        if kind is cracks or (kind is not crisp_marks and rng.random() < 0.4):
            fibres = 1 + rng.uniform(0.05, 0.35) * smooth_noise(rng, log_uniform(rng, 1, 4))
            opacity = np.clip(opacity * fibres, 0, 1)
        if kind is cracks and is_light and rng.random() < 0.35:  # The raised edge casts a shadow.
            shadow = rng.uniform(0.1, 0.5) * np.roll(opacity, rng.integers(-2, 3, 2), (0, 1))
            scene, most = scene * (1 - shadow), np.maximum(most, shadow)
        stain = rng.choice([0, 0.15, 0.3]) * rng.random()  # Old paper is not white, nor dirt black.
        scene = scene + opacity * ((1 - stain if is_light else stain) - scene)
        most = np.maximum(most, opacity)
    return scene.astype(np.float32), most.astype(np.float32)
