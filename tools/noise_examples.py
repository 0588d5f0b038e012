"""Simulate what the noise network learns from.

python -m tools.noise_examples PICTURES FILE [FIRST LAST]

An example is one channel of a simulated picture: the features of its blocks, as the estimator sees
them, beside the true power and spectrum of its noise. PICTURES is the folder that
`tools.denoisers.gather` fills. FIRST and LAST bound the seeds.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.blind import nuisances
from benchmarks.blind.cameras import Rng, between, blurred
from benchmarks.blind.contents import Pictures, content
from benchmarks.blind.noises import NOISES
from dictlearn_cli.noise.blocks import CELL, Blocks, features
from dictlearn_cli.noise.cfa import split_cfa
from dictlearn_cli.noise.estimator import powers_of
from dictlearn_cli.noise.sample import Sample

SEEDS = 0, 100_000
SAMPLES = Path(__file__).parents[1] / "sample_data" / "images"
# Lossy pictures are shrunk to this, which hides their compression and most of their own noise.
LOSSY_SCALE = 0.6
# Lossless ones are few, and they alone keep fine detail in colour, so each counts this often.
LOSSLESS_ODDS = 4
SIDE, SMALL_SIDES, BLOCKS = 8 * CELL + 8, (24, 32, 48, 64, 96), 256
# How often each is drawn.
CONTENTS = {"photograph": 44, "micrograph": 11, "spots": 8, "text": 6, "drawing": 6, "screen": 5}
CONTENTS |= {"texture": 10, "grains": 7, "plain": 3}
GREY = dict(zip(NOISES, (14, 14, 12, 3, 9, 8, 6, 6, 7, 9, 4, 8), strict=True))
COLOUR = dict(zip(NOISES, (16, 9, 6, 2, 4, 2, 1, 40, 4, 7, 4, 5), strict=True))
# Fine grains and screens are what is most easily taken for noise, so more of them have none.
CLEAN_LOOKALIKES = 0.3
# The share of pictures with simple noise that have spots, as of stars, far brighter than the rest.
BRIGHT_SPOTS = 0.2
MOSAICS, SMALL = 0.2, 0.18
NUISANCES = {"nothing": 50, "clipping": 20, "border": 7, "caption": 5, "nodata": 6}
NUISANCES |= {"stripes": 6, "hot_pixels": 6}


def pick(weights: dict[str, int], rng: Rng) -> str:
    return str(rng.choice(list(weights), p=np.divide([*weights.values()], sum(weights.values()))))


def bright_spots(side: int, rng: Rng) -> np.ndarray:
    points, count = np.zeros((side, side, 1), np.float32), round(between(2, 250, rng))
    points[*rng.integers(side, size=(2, count))] = rng.lognormal(0, rng.random(), (count, 1))
    points = blurred(points, between(0.4, 2, rng))
    return points / points.max() * between(100, 10_000, rng)


def simulated(pictures: Pictures, rng: Rng) -> tuple[str, nuisances.Case]:
    channels = 3 if rng.random() < 0.33 else 1
    side = int(rng.choice(SMALL_SIDES)) if rng.random() < SMALL else SIDE
    kind, noise = pick(CONTENTS, rng), pick(GREY if channels == 1 else COLOUR, rng)
    kind = "photograph" if noise == "camera" and rng.random() < 0.5 else kind
    noise = "none" if kind in ("grains", "screen") and rng.random() < CLEAN_LOOKALIKES else noise
    if channels == 3 and noise != "none" and rng.random() < MOSAICS:
        noise = rng.choice(["white", "photons", "photons"])
        clean = split_cfa(nuisances.mosaic(content(kind, pictures, 2 * side, 3, rng), rng))
        green = (
            0 if abs(np.mean(clean @ [1, 0, 0, -1])) < abs(np.mean(clean @ [0, 1, -1, 0])) else 1
        )
        clean = clean[..., [1 - green, green, 2 + green]]
    else:
        clean = content(kind, pictures, side, channels, rng)
    if noise in ("white", "faint", "photons") and rng.random() < BRIGHT_SPOTS:
        clean = clean + bright_spots(side, rng)
    clean, noisy = NOISES[noise](clean, rng)
    if channels == 3 and rng.random() < 0.04:  # Toned: all that is in the channels is shared.
        tint = rng.uniform(0.6, 1, 3)
        clean, noisy = clean[..., :1] * tint, np.rint(noisy[..., :1] * tint)
    if np.std(noisy - clean) > 1 and rng.random() < 0.4:
        noisy = np.rint(noisy)
    case = nuisances.Case(clean, noisy, noisy, np.zeros(clean.shape, bool))
    return noise, nuisances.NUISANCES[pick(NUISANCES, rng)](case, rng)


def examples(pictures: Pictures, seed: int) -> dict[str, np.ndarray] | None:
    noise, case = simulated(pictures, np.random.default_rng(seed))
    sample, errors = Sample.of(case.noisy[None]), Sample.of((case.plain - case.clean)[None])
    blocks, chosen, shares = sample.blocks()
    if not (4 <= len(blocks) <= BLOCKS and sample.scale.all()):
        return None
    inputs, unit = features(blocks, sample.area, sample.flatness())
    values = Blocks.of(errors.cells, errors.positions)[chosen].coefficients()
    powers, spectrum = powers_of(
        values * (errors.scale / sample.scale)[:, None, None], sample.scale
    )
    # Errors far below the noise do not matter, nor those of half a grey level in a clean picture.
    slight = 0.03 * np.quantile(powers, 0.3, axis=1) + 1e-4 * powers.mean(axis=1)
    slight = 0.3 / sample.scale**2 if noise == "none" else slight
    channels, flat = (
        len(inputs),
        noise in ("none", "white", "photons", "toned") and np.ptp(spectrum) < 1,
    )

    def padded(array: np.ndarray, kind: str) -> np.ndarray:
        widths = [(0, 0), (0, BLOCKS - len(blocks))] + [(0, 0)] * (array.ndim - 2)
        return np.pad(array, widths).astype(kind)

    each = {
        "positions": padded(blocks.positions, "f2"),
        "spectrum": np.resize(1 if flat else spectrum, (3, 64)).astype("f4"),
        "count": len(blocks),
        "channels": channels,
        "clean": noise == "none",
    }
    return {name: np.stack([value] * channels) for name, value in each.items()} | {
        "features": padded(inputs, "f2"),
        "powers": padded(powers * shares / unit[:, None], "f4"),
        "slight": (slight / unit).astype("f4"),
    }


def opened(folder: Path) -> Pictures:
    pictures = []
    for path in sorted([*SAMPLES.iterdir(), *folder.iterdir()]):
        picture = Image.open(path).copy()
        if path.suffix != ".png":
            size = [round(side * LOSSY_SCALE) for side in picture.size]
            pictures.append(picture.resize(size, Image.Resampling.LANCZOS))
        elif "leaves" not in path.name:
            pictures += [picture] * LOSSLESS_ODDS
    return pictures


if __name__ == "__main__":
    pictures, seeds = opened(Path(sys.argv[1])), range(*map(int, sys.argv[3:] or SEEDS))
    found = list(filter(None, (examples(pictures, seed) for seed in seeds)))
    np.savez(sys.argv[2], **{key: np.concatenate([one[key] for one in found]) for key in found[0]})
