"""Simulated pictures with their noise, for the network to learn from.

They are the benchmark's kinds and more. All odds and ranges are round guesses.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from benchmarks.blind import contents, nuisances
from benchmarks.blind.cameras import Rng, between, blurred
from benchmarks.blind.contents import Pictures, content, field
from benchmarks.blind.nuisances import Case
from dictlearn_cli.noise.blocks import CELL
from dictlearn_cli.noise.cfa import split_cfa
from tools.noise.noises import NOISES

SIDE, SMALL_SIDES = 8 * CELL + 8, (16, 24, 32, 32, 48, 48, 64, 96)
# How often each is drawn.
CONTENTS = {"photograph": 42, "micrograph": 10, "spots": 8, "text": 7, "drawing": 7, "screen": 6}
CONTENTS |= {"texture": 9, "grains": 8, "plain": 3}
# In a grey picture and in a colour one.
NOISE_ODDS = {
    **{"none": (15, 17), "white": (12, 8), "photons": (11, 6), "toned": (4, 3), "faint": (7, 4)},
    **{"speckle": (7, 3), "pulses": (6, 3), "camera": (6, 30), "resampled": (6, 4)},
    **{"smeared": (7, 6), "jpeg": (5, 4), "varying": (7, 5), "radar": (2.5, 0.3)},
    **{"echoes": (2, 1.5), "halftone": (1.2, 0.7), "filtered": (2, 0.5), "rician": (1, 0)},
    **{"heavy_tailed": (1.5, 0.5), "dim_camera": (0.5, 5)},
}
NUISANCES = {"nothing": 42, "clipping": 15, "border": 9, "caption": 8, "nodata": 6}
NUISANCES |= {"stripes": 7, "hot_pixels": 6, "overlay": 4, "saturation": 3}
COLOUR, MOSAICS, SMALL = 0.3, 0.09, 0.22
# Fine grains and screens are what is most easily taken for noise, so more of them have none.
CLEAN_LOOKALIKES = 0.25
# The share of pictures with simple noise that have stars, some far brighter than the rest.
STARS = 0.15
# The shares of all scenes that are a crowded sky, and a window that shows a noisy picture.
SKIES, VIEWERS = 0.06, 0.04


class Scene(NamedTuple):
    case: Case
    is_clean: bool
    is_raw: bool = False


def pick(odds: dict[str, float], rng: Rng) -> str:
    return str(rng.choice(list(odds), p=np.divide([*odds.values()], sum(odds.values()))))


def stars(side: int, rng: Rng) -> np.ndarray:
    """From a few to a crowd, and from sharper than a pixel to soft."""
    points, count = np.zeros((side, side, 1), np.float32), round(between(2, side**2 / 25, rng))
    places = rng.normal(side / 2, between(0.15, 2, rng) * side, (2, count)).astype(int) % side
    points[*places] = rng.lognormal(0, rng.uniform(0, 1.5), (count, 1))
    points = blurred(points, between(0.4, 2, rng))
    return points / points.max() * between(100, 10_000, rng)


def _sky(side: int, channels: int, rng: Rng) -> Case:
    """A crowd of sharp stars on a plain ground. Its blocks are much like those of few photons."""
    count = round(side**2 * between(0.004, 0.1, rng))
    points = np.zeros((side, side, channels), np.float32)
    places = rng.normal(side / 2, between(0.2, 2, rng) * side, (2, count)).astype(int) % side
    fluxes = rng.lognormal(0, rng.uniform(0.3, 1.5), (count, 1))
    points[*places] = fluxes * rng.lognormal(0, 0.2, (count, channels))
    sigma = between(1, 10, rng)
    light = blurred(points, between(0.42, 1.1, rng)) * sigma * between(10, 300, rng)
    clean = light + sigma * (10 + between(0.05, 3, rng) * field(side, 3, rng))
    gain = rng.choice([0, between(0.01, 0.5, rng)]) * sigma
    noisy = rng.normal(clean, np.sqrt(sigma**2 + gain * light)).astype(np.float32)
    return Case(clean, noisy, noisy, np.zeros(clean.shape, bool))


def _viewer(pictures: Pictures, side: int, channels: int, rng: Rng) -> Case:
    """A screenshot is clean, even where it shows a noisy picture with its pixels magnified."""
    screen, zoom = content("screen", pictures, side, channels, rng), between(1.5, 6, rng)
    shown = content(pick(CONTENTS, rng), pictures, side, rng.choice([1, 1, channels]), rng)
    shown = NOISES[rng.choice(["white", "photons", "smeared"])](shown, rng)[1].clip(0, 255)
    lines = (np.arange(side) / zoom).astype(int)
    height, width = (side * rng.uniform(0.35, 0.85, 2)).astype(int)
    screen[:height, :width] = shown[lines[:height]][:, lines[:width]]
    screen = np.rint(np.rot90(screen, rng.integers(4)))
    return Case(screen, screen, screen, np.zeros(screen.shape, bool))


def overlay(case: Case, rng: Rng) -> Case:
    """Words, or patches of false colour, that an instrument draws over its picture."""
    side, channels = case.clean.shape[1:]
    where = field(side, rng.integers(3, 12), rng) > rng.uniform(0.7, 1.5)
    if rng.random() < 0.5:
        words = contents.text([], side, rng)[..., :1]
        where = (np.abs(words - np.median(words)) > 0.3) & (field(side, 3, rng) > 0.3)
    shade = 1 - rng.choice([0, 0.15]) * np.abs(field(side, side // 5, rng))
    return case.covered(where, np.rint(255 * rng.choice([1, 1, 0.6, 0], channels) * shade))


def saturation(case: Case, rng: Rng) -> Case:
    """Blown highlights or crushed shadows, which have lost their noise."""
    share = between(0.005, 0.3, rng)
    limits = np.quantile(case.noisy, [(0, 1 - share), (share, 1)][rng.integers(2)])
    return replace(case, noisy=case.noisy.clip(*limits))


def _raw(kind: str, pictures: Pictures, side: int, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    """Three sites of a Bayer mosaic, clean and noisy, with green in the middle."""
    mosaic = nuisances.mosaic(content(kind, pictures, 2 * side, 3, rng), rng)
    clean, noisy = map(split_cfa, NOISES[rng.choice(["white", "photons"])](mosaic, rng))
    falling, rising = np.abs(np.mean(clean[..., :2] - clean[..., :1:-1], axis=(0, 1)))
    sites = [1, 0, 2] if falling < rising else [0, 1, 3]
    balance = [between(1.2, 2.8, rng), 1, between(1.2, 2.8, rng)] if rng.random() < 0.15 else 1
    return clean[..., sites] * balance, noisy[..., sites] * balance


def simulated(pictures: Pictures, rng: Rng) -> Scene:
    side = int(rng.choice(SMALL_SIDES)) if rng.random() < SMALL else SIDE
    kind, is_colour = pick(CONTENTS, rng), rng.random() < COLOUR
    if (draw := rng.random()) < SKIES:
        return Scene(_sky(side, 3 if is_colour else 1, rng), is_clean=False)
    if draw < SKIES + VIEWERS:
        return Scene(_viewer(pictures, SIDE, 3 if is_colour else 1, rng), is_clean=True)
    noise = pick({name: odds[is_colour] for name, odds in NOISE_ODDS.items()}, rng)
    if "camera" in noise and rng.random() < 0.4:
        kind = "photograph"
    if kind in ("grains", "screen") and rng.random() < CLEAN_LOOKALIKES:
        noise = "none"
    if rng.random() < MOSAICS:
        noise, side = "raw", int(rng.choice([side, min(side, 64), min(side, 96)]))
        clean, noisy = _raw(kind, pictures, side, rng)
    else:
        clean = content(kind, pictures, side, 3 if is_colour else 1, rng)
        if noise in ("white", "faint", "photons", "heavy_tailed") and rng.random() < STARS:
            clean = clean + stars(side, rng)
        clean, noisy = NOISES[noise](clean, rng)
        if is_colour and rng.random() < 0.04:  # Tinted: all that is in the channels is shared.
            tint = rng.uniform(0.6, 1, 3)
            clean, noisy = clean[..., :1] * tint, np.rint(noisy[..., :1] * tint)
    if (sigma := np.std(noisy - clean)) > 1 and rng.random() < 0.45:
        # Rounded, and at times so dim that the noise is about one grey level.
        step = sigma / between(0.6, 3, rng) if rng.random() < 0.1 else 1
        noisy = step * np.rint(noisy / step)
    case = Case(clean, noisy, noisy, np.zeros(clean.shape, bool))
    kinds = nuisances.NUISANCES | {"overlay": overlay, "saturation": saturation}
    return Scene(kinds[pick(NUISANCES, rng)](case, rng), noise == "none", noise == "raw")
