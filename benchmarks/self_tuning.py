"""`tune --noisy` beside `tune` on the clean pictures, scored on pictures that neither saw.

    python -m benchmarks.self_tuning STEPS KIND...

A kind is `text`, `texture`, `cells` (made here, the last with photon noise), or a clean stack or
folder of 8-bit pictures. The last quarter of its pictures is kept for scoring.
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter

from benchmarks.pictures import paths_in, psnr
from benchmarks.workload import THREADS
from dictlearn_cli import denoise
from dictlearn_cli.io.images import open_image

SIDE, PICTURES, SIGMA = 256, 12, 25
PHOTON = 8  # grey levels


def text(random):
    page = Image.new("L", (SIDE, SIDE), 225)
    pen, letters = ImageDraw.Draw(page), list("eeettaaooinshrdlucmfwypvbgk     ")
    for top in range(-4, SIDE, 16):
        line = "".join(random.choice(letters, 70))
        pen.text((-int(random.integers(9)), top), line, 30, ImageFont.load_default(13))
    return np.asarray(page, float)


def texture(random):
    """Ridges like a fingerprint's, under uneven light."""
    frequency = np.hypot(*np.meshgrid(*[np.fft.fftfreq(SIDE)] * 2))
    ring = np.exp(-(((frequency - 0.1) / 0.025) ** 2))
    ridges = np.fft.ifft2(np.fft.fft2(random.normal(size=ring.shape)) * ring).real
    light = 150 * gaussian_filter(random.normal(size=ring.shape), 3)
    return 128 + 50 * np.tanh(1.5 * ridges / ridges.std()) + light


def cells(random):
    """Rings and spots, as a microscope blurs them."""
    drawing = Image.new("F", (SIDE, SIDE), 20)
    pen = ImageDraw.Draw(drawing)
    for x, y, radius in random.uniform((0, 0, 4), (SIDE, SIDE, 9), (90, 3)):
        pen.circle((x, y), radius, outline=float(random.uniform(150, 400)))
    for x, y in random.uniform(0, SIDE, (200, 2)):
        pen.point((x, y), float(random.uniform(400, 1500)))
    return gaussian_filter(np.asarray(drawing, float), 1.1).clip(0, 255)


def pictures_of(kind, random):
    if maker := {"text": text, "texture": texture, "cells": cells}.get(kind):
        return [maker(random) for _ in range(PICTURES)]
    pictures = []
    for path in paths_in(kind):
        with open_image(path) as image:
            pictures += [plane.pixels.squeeze().astype(float) for plane in image.rasters()]
    return pictures


def tune(folder, name, pictures, *flags):
    (folder / name).mkdir()
    for number, picture in enumerate(pictures):
        np.save(folder / name / f"{number}.npy", picture)
    line = ["tune", folder / name, "-o", folder / f"{name}.h5", f"--threads={THREADS}", *flags]
    start = time.perf_counter()
    printed = subprocess.check_output(
        [sys.executable, "-m", "dictlearn_cli", *line, "--json", "-q"]
    )
    return json.loads(printed), time.perf_counter() - start


def row(kind, flags):
    random = np.random.default_rng(0)
    clean = pictures_of(kind, random)
    noisy = [
        PHOTON * random.poisson(one / PHOTON) if kind == "cells" else random.normal(one, SIGMA)
        for one in clean
    ]
    seen, level = 3 * len(clean) // 4, np.std(noisy[0] - clean[0])

    def scored(**options):
        pairs = zip(noisy[seen:], clean[seen:], strict=True)
        return np.mean(
            [psnr(denoise(one, threads=THREADS, **options), truth) for one, truth in pairs]
        )

    with tempfile.TemporaryDirectory() as name:
        folder, shipped = Path(name), scored()
        levels = f"--min-sigma={0.7 * level}", f"--max-sigma={1.3 * level}", "--correlated=0"
        tune(folder, "clean", clean[:seen], *flags, *levels)
        record, seconds = tune(folder, "noisy", noisy[:seen], *flags, "--noisy")
        best, gain = (scored(dictionary=folder / f"{n}.h5") - shipped for n in ("clean", "noisy"))
    gains = f"{best:+.2f} | {gain:+.2f} ({gain / best:.0%}) | {record['expected_gain']:+.2f}"
    adapting = scored(adapt=True) - shipped
    return f"| {Path(kind).stem} | {shipped:.2f} | {gains} | {seconds:.0f} | {adapting:+.2f} |"


if __name__ == "__main__":
    print("| Pictures | Shipped, dB | On clean | `--noisy` | Reported | Seconds | `--adapt` |")
    print("|---" * 7 + "|")
    steps, *words = sys.argv[1:]
    flags = [f"--steps={steps}", *(word for word in words if word.startswith("--"))]
    for kind in (word for word in words if not word.startswith("--")):
        print(row(kind, flags), flush=True)
