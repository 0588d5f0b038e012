"""Simulated scans to train on: python -m tools.dust.examples PICTURES EXAMPLES.npy SECONDS CORES

A scene is printed, damaged and scanned. Every range was chosen by eye.
"""

import io
import sys
import time
from multiprocessing import Pool
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from tools.dust.damage import PRINT_DAMAGE, SCANNER_DUST, damaged
from tools.dust.scenes import (
    SIDE,
    log_uniform,
    picture_paths,
    random_axes,
    random_scene,
    smooth_noise,
)

# A pixel's label. The loss skips the rims of marks, and marks that are too faint to see.
CLEAN, DAMAGED, SKIPPED = 0, 1, 2
# A mark can be seen if it changes the picture by this much, plus this share of the local texture.
VISIBLE, VISIBLE_IN_TEXTURE = 0.025, 1.6


def aged(scene: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """As an old print shows it: soft, faded, mottled and grainy."""
    scene = ndimage.gaussian_filter(scene, log_uniform(rng, 0.25, 1.5))
    black, white = rng.uniform(0, 0.2), rng.uniform(0.6, 1)
    mottle = rng.uniform(0, 0.015) * smooth_noise(rng, log_uniform(rng, 5, 40))
    grain = log_uniform(rng, 0.002, 0.035) * smooth_noise(rng, log_uniform(rng, 1, 3))
    if rng.random() < 0.1:  # embossed paper
        phase = random_axes(rng) * (2 * np.pi / log_uniform(rng, 2.5, 9))
        mottle += log_uniform(rng, 0.004, 0.025) * (np.sin(phase.real) + np.sin(phase.imag))
    return black + (white - black) * scene + mottle + grain * (0.4 + 2.4 * scene * (1 - scene))


def compressed(scan: np.ndarray, quality: int) -> np.ndarray:
    Image.fromarray(scan).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def enlarged(scan: np.ndarray, labels: np.ndarray, factor: float) -> np.ndarray:
    box = 0, 0, SIDE / factor, SIDE / factor
    pairs = (scan, Image.Resampling.BICUBIC), (labels, Image.Resampling.NEAREST)
    return np.array([Image.fromarray(one).resize(one.shape, how, box) for one, how in pairs])


def labels_of(change: np.ndarray, opacity: np.ndarray, undamaged: np.ndarray) -> np.ndarray:
    """Damage is a visible mark, out to a fifth of its opacity, and the halo of its sharpening."""
    detail = np.abs(undamaged - ndimage.uniform_filter(undamaged, 5))
    threshold = VISIBLE + VISIBLE_IN_TEXTURE * ndimage.uniform_filter(detail, 11)
    is_visible = ndimage.maximum_filter(np.abs(change), 3) > threshold
    is_covered = opacity > np.maximum(0.2 * ndimage.maximum_filter(opacity, 5), 0.02)
    is_damaged = (is_covered & is_visible) | (np.abs(change) > 2 * threshold)
    is_changed = np.maximum(opacity, np.abs(change)) > 0.02
    return np.where(is_damaged, DAMAGED, np.where(is_changed, SKIPPED, CLEAN))


def scanned(
    scene: np.ndarray, rng: np.random.Generator, kinds: list, *, is_old: bool
) -> np.ndarray:
    """The 8-bit scan of a scene with these kinds of damage, and its labels: (2, H, W)."""
    scene = scene ** log_uniform(rng, 0.65, 1.7)
    clean = aged(scene, rng) if is_old else np.clip(scene * rng.uniform(0.9, 1.25), 0, 1)
    marked, opacity = damaged(clean, rng, kinds)
    blur = log_uniform(rng, 0.3, 1.3) if rng.random() < (0.5 if is_old else 0.1) else 0
    layers = ndimage.gaussian_filter([marked, marked - clean, opacity], (0, blur, blur))
    scan, change, opacity = layers
    if rng.random() < 0.7:
        scan += log_uniform(rng, 0.001, 0.03) * rng.standard_normal(scan.shape, np.float32)
    if rng.random() < (0.4 if is_old else 0.2):  # unsharp masking
        radius = log_uniform(rng, 0.5, 1.6)
        detail = layers[:2] - ndimage.gaussian_filter(layers[:2], (0, radius, radius))
        layers[:2] += log_uniform(rng, 0.3, 2) / radius * detail
    labels = labels_of(change, opacity, scan - change) if kinds else opacity
    scan = np.rint(255 * scan.clip(0, 1)).astype(np.uint8)
    if rng.random() < (0.6 if is_old else 0.4):
        scan = compressed(scan, int(rng.integers(45, 97)))
    factor = log_uniform(rng, 1.05, 2) if is_old and rng.random() < 0.2 else 1
    return enlarged(scan, labels.astype(np.uint8), factor)


def example(path: Path, rng: np.random.Generator) -> np.ndarray:
    is_old = rng.random() < 0.5
    chances = [0.17, 0.75, 0.08] if is_old else [0.5, 0.22, 0.28]
    kinds = [[], PRINT_DAMAGE, SCANNER_DUST][rng.choice(3, p=chances)]
    return scanned(random_scene(path, rng), rng, kinds, is_old=is_old)


def examples(path: Path, seconds: float, seed: int) -> np.ndarray:
    """As many scans of one picture as the time allows, with their labels: (N, 2, SIDE, SIDE)."""
    rng, end = np.random.default_rng(seed), time.monotonic() + seconds
    made = [example(path, rng)]
    while time.monotonic() < end:
        made.append(example(path, rng))
    return np.array(made)


def main(pictures: Path, output: Path, seconds: float, cores: int) -> None:
    paths = picture_paths(pictures, held_out=False)
    # The synthetic "dead leaves" teach less about what photographs hold.
    shares = np.array([0.2 if "leaves" in path.name else 1 for path in paths])
    times = seconds * cores * shares / shares.sum()
    with Pool(cores) as pool:
        made = pool.starmap(examples, zip(paths, times, range(len(paths)), strict=True), 1)
    np.save(output, np.concatenate(made))
    print(sum(map(len, made)), "examples")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4]))
