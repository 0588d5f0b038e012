"""Simulated scans to train on: python -m tools.dust.examples PICTURES PRINTS.npy CRISP.npy

A scene is printed, damaged and scanned. Every range was chosen by eye.
"""

import io
import sys
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from tools.dust.damage import CRISP_KINDS, KINDS, damaged
from tools.dust.scenes import SIDE, log_uniform, picture_paths, random_scene, smooth_noise

COUNT, CRISP_COUNT = 13_000, 1200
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
    return black + (white - black) * scene + mottle + grain * (0.4 + 2.4 * scene * (1 - scene))


def compressed(scan: np.ndarray, quality: int) -> np.ndarray:
    Image.fromarray(scan).save(file := io.BytesIO(), "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def labels_of(change: np.ndarray, opacity: np.ndarray, undamaged: np.ndarray) -> np.ndarray:
    """Damage is what a visible mark covers, out to where it has a fifth of its opacity."""
    detail = np.abs(undamaged - ndimage.uniform_filter(undamaged, 5))
    threshold = VISIBLE + VISIBLE_IN_TEXTURE * ndimage.uniform_filter(detail, 11)
    is_visible = ndimage.maximum_filter(np.abs(change), 3) > threshold
    is_covered = opacity > np.maximum(0.2 * ndimage.maximum_filter(opacity, 5), 0.02)
    return np.where(is_covered & is_visible, DAMAGED, np.where(opacity > 0.02, SKIPPED, CLEAN))


def scanned(
    scene: np.ndarray,
    rng: np.random.Generator,
    *,
    is_old: bool,
    is_damaged: bool,
    kinds: list = KINDS,
) -> np.ndarray:
    """The 8-bit scan of a scene and its labels, (2, H, W)."""
    scene = scene ** log_uniform(rng, 0.65, 1.7)
    clean = aged(scene, rng) if is_old else np.clip(scene * rng.uniform(0.9, 1.25), 0, 1)
    marked, opacity = damaged(clean, rng, kinds) if is_damaged else (clean, np.zeros_like(clean))
    blur = log_uniform(rng, 0.3, 1.2) if rng.random() < (0.55 if is_old else 0.1) else 0
    scan, change, opacity = ndimage.gaussian_filter(
        [marked, marked - clean, opacity], (0, blur, blur)
    )
    noise = log_uniform(rng, 0.001, 0.03) * rng.standard_normal(scan.shape, np.float32)
    scan = scan + noise * (rng.random() < 0.7)
    labels = labels_of(change, opacity, scan - change) if is_damaged else opacity
    if rng.random() < 0.3:  # unsharp masking
        scan += rng.uniform(0.3, 1.5) * (
            scan - ndimage.gaussian_filter(scan, rng.uniform(0.6, 1.5))
        )
    scan = np.rint(255 * scan.clip(0, 1)).astype(np.uint8)
    if rng.random() < 0.55:
        scan = compressed(scan, int(rng.integers(40, 96)))
    return np.array([scan, labels], np.uint8)


def examples(paths: list[Path], count: int, seed: int, *, crisp: bool = False) -> np.ndarray:
    """Scans and their labels, (count, 2, SIDE, SIDE). `crisp` is hard dust on sharp pictures."""
    rng, made = np.random.default_rng(seed), np.empty((count, 2, SIDE, SIDE), np.uint8)
    # The synthetic "dead leaves" teach less about what photographs hold.
    chances = np.array([0.2 if "leaves" in path.name else 1 for path in paths])
    for at, number in enumerate(rng.choice(len(paths), count, p=chances / chances.sum())):
        is_old = rng.random() < 0.5
        is_damaged = rng.random() < (0.85 if is_old else 0.4)
        scene = random_scene(paths[number], rng)
        if crisp:
            made[at] = scanned(scene, rng, is_old=False, is_damaged=True, kinds=CRISP_KINDS)
        else:
            made[at] = scanned(scene, rng, is_old=is_old, is_damaged=is_damaged)
    return made


if __name__ == "__main__":
    pictures = picture_paths(Path(sys.argv[1]), held_out=False)
    np.save(sys.argv[2], examples(pictures, COUNT, seed=0))
    np.save(sys.argv[3], examples(pictures, CRISP_COUNT, seed=1, crisp=True))
