"""The standard workload: 8×8 grey patches, mean removed, of unit norm, and 256 atoms."""

import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

SAMPLE_IMAGES = Path(__file__).parent.parent / "sample_data" / "images"
PATCH_SIZE = 8
N_ATOMS = 256
LAMBDA = 0.15
SPARSITY = 10
BATCH_SIZE = 512
THREADS = 2
PENALTIES: dict[str, dict] = {
    "l1": {"lam": LAMBDA},
    "l0": {"sparsity": SPARSITY},
    "elastic net": {"lam": LAMBDA, "ridge": 0.1},
    "group": {"lam": LAMBDA, "group_size": 4},
}


def timed(function: Callable[[], Any], threads: int) -> tuple[float, Any]:
    """Seconds, and the result. On one thread they are CPU seconds, which other jobs spare."""
    clock = time.thread_time if threads == 1 else time.perf_counter
    start = clock()
    result = function()
    return clock() - start, result


def image_folder() -> Path:
    """The folder named on the command line, or else the sample photographs."""
    return Path(sys.argv[1]) if len(sys.argv) > 1 else SAMPLE_IMAGES


def patches(
    folder: Path, count: int, size: int = PATCH_SIZE, colour: bool = False, seed: int = 0
) -> np.ndarray:
    """`count` float32 rows in random order, from the 8-bit images in `folder`. None is flat."""
    paths = [p for p in sorted(folder.rglob("*")) if p.suffix.lower() in (".png", ".jpg", ".tif")]
    random = np.random.default_rng(seed)
    # A spare half makes up for the flat patches.
    share = 3 * count // (2 * len(paths)) + 1
    parts = []
    for path in paths:
        with Image.open(path) as image:
            pixels = np.atleast_3d(np.asarray(image.convert("RGB" if colour else "L"), np.float32))
        windows = sliding_window_view(pixels, (size, size), axis=(0, 1))
        cut = windows[tuple(random.integers(length, size=share) for length in windows.shape[:2])]
        parts.append((cut - cut.mean(axis=(2, 3), keepdims=True)).reshape(share, -1))
    rows = np.concatenate(parts)
    norms = np.linalg.norm(rows, axis=1)
    chosen = random.permutation(np.flatnonzero(norms > 0.01))[:count]
    return rows[chosen] / norms[chosen, None]
