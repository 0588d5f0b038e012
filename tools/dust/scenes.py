"""Undamaged scenes: photographs, with drawn things that look like dust and must be spared.

A scene is a square of brightness from 0 to 1. Every range here was chosen by eye.
"""

import string
from functools import lru_cache
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

SIDE = 192
PIXELS = (np.arange(SIDE) + 1j * np.arange(SIDE)[:, None]).astype(np.complex64)  # each one's x + iy
# Shapes are drawn this many times too large and then shrunk, which smooths their edges.
ZOOM = 3
# One picture in so many is kept out of training, to set thresholds on and to score.
HELD_OUT_EVERY = 8
_FONTS = [
    path
    for pattern in ("DejaVuS*", "STIXGeneral*", "cmr10*", "cmb10*", "cmss10*", "cmtt10*")
    for path in sorted(Path(matplotlib.get_data_path(), "fonts", "ttf").glob(pattern))
    if "Display" not in path.name
]
_LETTERS = list(4 * string.ascii_lowercase + string.ascii_uppercase + string.digits + 24 * " ")
_LETTERS += list("....,,,::;''!?--/()")


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def smooth_noise(rng: np.random.Generator, length: float, side: int = SIDE) -> np.ndarray:
    """A random field of about unit variance, which changes over `length` pixels."""
    coarse = rng.standard_normal((int(side / length) + 2,) * 2, np.float32)
    return np.asarray(Image.fromarray(coarse).resize((side, side), Image.Resampling.BICUBIC))


def new_canvas(zoom: int = ZOOM) -> tuple[Image.Image, ImageDraw.ImageDraw]:
    canvas = Image.new("L", (SIDE * zoom,) * 2)
    return canvas, ImageDraw.Draw(canvas)


def coverage(canvas: Image.Image) -> np.ndarray:
    """How much of each of the scene's pixels is drawn on, from 0 to 1."""
    return np.asarray(canvas.reduce(canvas.width // SIDE), np.float32) / 255


def points(path: np.ndarray, zoom: int = ZOOM) -> list[tuple[float, float]]:
    """Positions x + iy in the scene, as a pen takes them."""
    return list(zip((zoom * path.real).tolist(), (zoom * path.imag).tolist(), strict=True))


def anywhere(rng: np.random.Generator) -> complex:
    return complex(*rng.uniform(0, SIDE, 2))


def random_axes(rng: np.random.Generator) -> np.ndarray:
    """The pixels' positions from a random origin, along axes turned at random."""
    return (PIXELS - anywhere(rng)) * 1j ** rng.uniform(0, 4)


def picture_paths(folder: Path, *, held_out: bool) -> list[Path]:
    paths = sorted(folder.iterdir())
    return [path for at, path in enumerate(paths, 1) if (at % HELD_OUT_EVERY == 0) == held_out]


@lru_cache(maxsize=1)
def _pyramid(path: Path) -> list[Image.Image]:
    levels = [Image.open(path).convert("RGB")]
    while min(levels[-1].size) >= 2 * SIDE:
        levels.append(levels[-1].reduce(2))
    return levels


def photograph(path: Path, rng: np.random.Generator) -> np.ndarray:
    """A crop at a random scale and slant, on film with a random sensitivity to each colour.

    There are few photographs, and a network that knew them by heart would learn nothing of others.
    """
    levels = _pyramid(path)
    picture = levels[max(rng.integers(len(levels), size=2))]  # mostly the small, busy ones
    side = min(SIDE * rng.choice([1, log_uniform(rng, 0.7, 2.5)], p=[0.15, 0.85]), *picture.size)
    left, top = np.floor(rng.uniform(0, np.subtract(picture.size, side)))
    film = (*rng.dirichlet([1, 1.5, 1]), 0)
    crop = picture.crop((left, top, left + side, top + side)).convert("L", film)
    if side > SIDE and rng.random() < 0.6:  # Each corner slides along a side of the crop.
        a, b, c, d = np.clip(rng.uniform(0, 0.5) + rng.normal(0, 0.08, 4), 0, 1)
        corners = tuple(crop.width * np.array([0, a, b, 1, 1, 1 - c, 1 - d, 0]))
        crop = crop.transform((SIDE, SIDE), Image.Transform.QUAD, corners, Image.Resampling.BICUBIC)
    # Shrinking with no filter, or a sharp one, gives crisp glints.
    how = rng.choice(["LANCZOS", "BICUBIC", "NEAREST"], p=[0.6, 0.3, 0.1])
    return np.asarray(crop.resize((SIDE, SIDE), Image.Resampling[how]), np.float32) / 255


def backdrop(scene: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Part of the scene becomes a plain wall, a dark coat, or cloth with folds or a weave."""
    plain = rng.beta(0.9, 1.2) + rng.uniform(0, 0.08) * smooth_noise(rng, log_uniform(rng, 25, 150))
    if rng.random() < 0.35:
        folds = rng.standard_normal((rng.integers(2, 5), rng.integers(8, 60)), np.float32)
        folds = Image.fromarray(folds).resize((2 * SIDE,) * 2, Image.Resampling.BICUBIC)
        folds = np.asarray(folds.rotate(rng.uniform(0, 180), Image.Resampling.BILINEAR))
        plain = plain + rng.uniform(0.01, 0.1) * folds[SIDE // 2 :, SIDE // 2 :][:SIDE, :SIDE]
    if rng.random() < 0.3:
        plain = plain + log_uniform(rng, 0.01, 0.12) * smooth_noise(rng, rng.uniform(1, 3))
    share = np.clip(log_uniform(rng, 8, 60) * (smooth_noise(rng, 120) + 0.3), 0, 1)
    return scene + share * (plain.clip(0, 1) - scene)


def face(scene: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A sketch of a face, for its eyes, glints, ears and teeth: the photographs have few."""
    unit = log_uniform(rng, 11, 90)  # the distance between the eyes, in pixels
    z = (PIXELS - complex(*rng.uniform(40, SIDE - 40, 2))) * 1j ** rng.normal(0, 0.13) / unit
    x, y = z.real + 0.025 * smooth_noise(rng, unit / 3), z.imag + 0.02 * smooth_noise(rng, unit / 3)

    def oval(left, top, width, height, soft=0.0, arch=0.0):
        across = (x - float(left)) / width
        radius = np.sqrt(across**2 + ((y - float(top)) / height - arch * across**2) ** 2)
        return np.clip(0.5 + (1 - radius) / (soft + 1 / (unit * min(width, height))), 0, 1)

    def paint(share, shade):
        nonlocal scene
        scene = scene + share * (shade - scene)

    tone, dark = rng.uniform(0.3, 0.9), rng.uniform(0, 0.2)
    skin = tone * (1 + 0.1 * smooth_noise(rng, 0.6 * unit) + rng.normal(0, 0.12) * x)
    paint(oval(0, -0.2, 1.3, 1.45, 0.05), rng.uniform(0, 0.4) + 0.04 * smooth_noise(rng, 3))
    ear_top, ear_height, rim = rng.uniform(0.1, 0.4), rng.uniform(0.3, 0.5), rng.uniform(0.03, 0.09)
    for side in (-1, 1):  # ears with a rim and a ridge inside it, and the wings of a collar
        ear, width = rng.uniform(1, 1.17) * side, rng.uniform(0.15, 0.28)
        paint(oval(ear, ear_top, width, ear_height, 0.05), lit := skin * rng.uniform(0.7, 1.3))
        hollow = np.clip(rng.uniform(0.25, 0.8) + 0.2 * smooth_noise(rng, unit / 6), 0, 1)
        paint(oval(ear, ear_top - 0.02, width - rim, ear_height - 1.5 * rim, 0.3) * hollow, dark)
        paint(rng.random() * oval(ear - 0.04 * side, ear_top, width / 2, ear_height / 2, 0.3), lit)
        paint(
            oval(ear - 0.07 * side, ear_top + 0.05, width / 3, ear_height / 3, 0.4) * hollow, dark
        )
        paint(oval(0.5 * side, 1.9, 0.55, rng.uniform(0.05, 0.3), 0, -1), rng.uniform(tone, 1))
    cheeks = 1 - rng.uniform(0, 0.7) * np.minimum(np.abs(x + rng.normal(0, 0.1)), 1) ** 4
    paint(oval(0, 0.4, 1.05, 1.4, 0.03), skin * cheeks)
    gaze, opening, white = rng.normal(0, 0.035), rng.uniform(0.05, 0.11), rng.uniform(0.75, 1.35)
    glint, glint_radius = rng.normal(0, 0.028, 2) - [0, 0.015], rng.uniform(0.012, 0.035)
    glint_shade, iris, has_glasses = rng.uniform(0.5, 1.2), rng.uniform(0, 0.4), rng.random() < 0.15
    for side in (-0.5, 0.5):
        paint(rng.uniform(0.1, 0.5) * oval(side, -0.03, 0.36, 0.22, 1), dark)
        paint(rng.uniform(0.3, 0.9) * oval(side, -0.32, 0.3, 0.05, 0.8, 1), dark)
        paint(rng.uniform(0, 0.5) * oval(side, -0.07 - opening, 0.22, 0.015, 0.5, 5), dark)
        paint(0.85 * oval(side, -0.025, 0.24, opening + 0.01, 0.2, 0.3), dark)
        eye = oval(side, 0, 0.21, opening, 0, 0.2)
        paint(eye, white * tone)
        paint(eye * oval(side + gaze, -0.01, 0.1, 0.1), dark + iris * tone)
        paint(eye * oval(side + gaze, -0.01, 0.045, 0.045), dark)
        paint(oval(side + gaze + glint[0], glint[1], glint_radius, glint_radius), glint_shade)
        paint(rng.uniform(0.4, 1) * oval(0.28 * side, 0.68, 0.075, 0.04, 0.6), dark)
        if has_glasses:
            paint(oval(side, 0.02, 0.41, 0.33) - oval(side, 0.02, 0.38, 0.3), glint_shade - 0.4)
    paint(rng.uniform(0, 0.5) * oval(gaze, 0.52, 0.07, rng.uniform(0.05, 0.2), 1.5), 1)
    smile = -rng.uniform(0, 1)
    paint(rng.uniform(0.2, 0.6) * oval(0, 1.1, 0.42, 0.14, 0.4, smile / 2), dark)
    paint(0.8 * oval(0, 1.09, 0.42, gap := rng.uniform(0.015, 0.1), 0.2, smile), dark)
    if gap > 0.045:
        teeth = 1 - 0.5 * np.cos(x * 30) ** 8
        paint(oval(0, 1.08, 0.3, 0.6 * gap, 0.2, smile) * teeth, rng.uniform(tone, 1.1))
    return scene


def glossy_objects(scene: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rounded things and rods, with highlights and shadow lines that follow their outlines."""
    for _ in range(rng.integers(1, 5)):
        z = random_axes(rng)
        radius, length = log_uniform(rng, 3, 90), rng.choice([0, log_uniform(rng, 5, 150)])
        along = np.maximum(np.abs(z.real) - float(length), 0) / log_uniform(rng, 1, 2)
        depth = radius - np.hypot(along, z.imag + rng.normal(0, 0.002) * z.real**2)
        surface = rng.uniform(0, 0.8) + 0.08 * smooth_noise(rng, 40) + 0.1 * z.imag / radius
        for _ in range(rng.integers(1, 4)):
            inset, width = radius * rng.random() ** 3, log_uniform(rng, 0.6, 1 + radius / 20)
            line = np.exp(-(((depth - inset - width) / width) ** 2))
            lit = np.clip(rng.uniform(0, 0.8) + 0.5 * smooth_noise(rng, 50), 0, 1)
            surface = surface + line * lit * ((rng.random() < 0.75) - surface)
        scene = scene + np.clip(depth, 0, 1) * (surface - scene)
    return scene


def stalks(scene: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Smooth strands that fan out of the ground or of a point: grass, whiskers, hair, rigging."""
    canvas, pen = new_canvas()
    root, heading, fan = anywhere(rng), rng.uniform(0, 2 * np.pi), log_uniform(rng, 0.05, 1.5)
    spread, length = log_uniform(rng, 2, 70), log_uniform(rng, 20, 160)
    width, bend = log_uniform(rng, 0.6, 3), rng.choice([0, 0.02, 0.06])
    for _ in range(rng.integers(6, 40)):
        turns = heading + rng.normal(0, fan) + rng.normal(bend, bend) * np.arange(12)
        start = root + 1j * np.exp(1j * heading) * rng.normal(0, spread)
        path = start + np.cumsum(np.exp(1j * turns)) * length * rng.uniform(0.3, 1) / 12
        fill = int(rng.integers(80, 256))
        for part, taper in (path[:7], 1), (path[6:], 0.7):
            pen.line(points(part), fill, round(ZOOM * width * taper))
    opacity = ndimage.gaussian_filter(coverage(canvas), rng.uniform(0.2, 0.9))
    return scene + opacity * (rng.beta(0.7, 0.4) - scene)


def strings(scene: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """What hangs in a smooth curve and has a regular pitch: necklaces, chains, ropes and seams."""
    canvas, pen = new_canvas()
    radius, heading = log_uniform(rng, 0.6, 3), 1j ** rng.uniform(0, 4)
    pitch, sag = radius * rng.uniform(2, 4), rng.choice([0, log_uniform(rng, 0.001, 0.04)])
    for _ in range(rng.integers(1, 5)):
        along = np.arange(-1, 1, 0.002) * log_uniform(rng, 30, 150)
        path = anywhere(rng) + heading * (along + 1j * sag * along**2)
        beads = np.diff(np.cumsum(np.abs(np.gradient(path))) // pitch, prepend=0) > 0
        pen.line(points(path[::20]), int(rng.integers(40, 200)), round(ZOOM * radius))
        for at in points(path[beads]):
            pen.circle(at, ZOOM * radius, int(rng.integers(170, 256)))
    opacity = ndimage.gaussian_filter(coverage(canvas), rng.uniform(0.2, 0.8))
    return scene + opacity * (rng.beta(0.9, 0.4) - scene)


def bordered(scene: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The edge of a print, cut or worn: its white margin, and the scanner's lid beyond."""
    beyond = PIXELS.real + rng.normal(0, 0.015) * PIXELS.imag - SIDE + log_uniform(rng, 2, 70)
    beyond += rng.choice([0, 1.5]) * rng.random() * smooth_noise(rng, log_uniform(rng, 5, 30))
    for start, shade in (0, rng.uniform(0.8, 1)), (log_uniform(rng, 3, 30), rng.random()):
        scene = scene + np.clip(beyond - start, 0, 1) * (shade - scene)
    return scene


def _print(pen: ImageDraw.ImageDraw, rng: np.random.Generator, zoom: int) -> None:
    size = log_uniform(rng, 7, 48)
    font = ImageFont.truetype(rng.choice(_FONTS), round(zoom * size))
    corner, capitals = anywhere(rng) * 0.8 - 20, rng.random() < 0.25
    for row in range(rng.choice([1, 1, 2, 4, 10])):
        text = "".join(rng.choice(_LETTERS, rng.integers(3, 5 + int(250 / size))))
        at = zoom * (corner + 1.35j * size * row)
        pen.text((at.real, at.imag), text.upper() if capitals else text, 255, font)


def _handwriting(pen: ImageDraw.ImageDraw, rng: np.random.Generator, zoom: int) -> None:
    """Words are loops of random heights along a line."""
    size, slant, corner = log_uniform(rng, 3, 12), rng.uniform(-0.1, 0.7), anywhere(rng) * 0.7
    width = max(round(zoom * size * rng.uniform(0.15, 0.3)), 1)
    for row in range(rng.integers(1, 4)):
        start = corner + 4j * size * row
        for strokes in rng.integers(4, 12, rng.integers(2, 5)):
            time = np.arange(12 * strokes) / 12
            height, loop = rng.choice([1, 1, 1, 0.7, 2.2, -1.5], strokes), rng.random(strokes)
            up = np.repeat(height, 12) * np.sin(np.pi * time) ** 2
            along = 0.7 * time + 0.45 * np.repeat(loop, 12) * np.sin(2 * np.pi * time) + slant * up
            pen.line(points(start + size * (along - 1j * up), zoom), 255, width)
            start += size * (0.7 * strokes + 1.5)


def _pattern(pen: ImageDraw.ImageDraw, rng: np.random.Generator, zoom: int) -> None:
    """Regular things: beads, polka dots, pinstripes, grids and frames."""
    corner, pitch, kind = anywhere(rng) * 0.6, log_uniform(rng, 5, 30), rng.integers(4)
    count, width = rng.integers(4, 14), max(round(zoom * log_uniform(rng, 0.8, 2.5)), 1)
    steps = pitch * np.arange(count)
    if kind == 0:
        bend, radius = rng.normal(0, 0.003), zoom * min(pitch * rng.uniform(0.12, 0.45), 5)
        for row in range(rng.choice([1, count])):
            for at in points(corner + steps + 1j * (bend * steps**2 + pitch * row), zoom):
                pen.circle(at, radius, 255)
    elif kind == 1:
        box = corner + np.array([0, complex(*rng.uniform(15, 150, 2))])
        pen.rectangle(points(box, zoom), outline=255, width=width)
    else:
        for direction in (1, 1j)[: kind - 1]:
            for step in steps:
                line = direction * step + (1 + 1j - direction) * np.array([0, steps[-1]])
                pen.line(points(corner + line, zoom), 255, width)


def inscribed(scene: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """With light or dark print, handwriting or a pattern over it."""
    zoom = int(rng.choice([1, 2], p=[0.25, 0.75]))
    canvas, pen = new_canvas(zoom)
    for draw in rng.choice(
        [_print, _handwriting, _pattern], rng.integers(1, 3), p=[0.6, 0.15, 0.25]
    ):
        draw(pen, rng, zoom)
    if rng.random() < 0.4:
        canvas = canvas.rotate(rng.normal(0, 20), Image.Resampling.BILINEAR)
    ink = coverage(canvas)
    is_light = rng.random() > np.average(scene, weights=ink + 1e-6)
    return scene + rng.uniform(0.5, 1) * ink * (is_light - scene)


def random_scene(path: Path, rng: np.random.Generator) -> np.ndarray:
    scene = photograph(path, rng)
    if rng.random() < 0.15:  # a negative
        scene = 1 - scene
    if rng.random() < 0.15:  # Another view shows through, or lies beside it.
        share = np.clip(0.5 + log_uniform(rng, 0.3, 30) * smooth_noise(rng, 80), 0, 1)
        scene = scene + share * (photograph(path, rng).T - scene)
    for addition, chance in (
        (backdrop, 0.25),
        (glossy_objects, 0.1),
        (stalks, 0.06),
        (strings, 0.04),
    ):
        if rng.random() < chance:
            scene = addition(scene, rng)
    if rng.random() < 0.12:
        scene = ndimage.gaussian_filter(face(scene, rng), rng.uniform(0.2, 0.7))
    if rng.random() < 0.14:
        if rng.random() < 0.3:  # a page or a screen
            scene = np.full_like(scene, rng.beta(0.5, 0.3))
        scene = inscribed(scene, rng)
    if rng.random() < 0.05:
        scene = bordered(scene, rng)
    return scene.clip(0, 1).astype(np.float32)
