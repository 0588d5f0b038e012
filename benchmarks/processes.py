"""Timing whole commands, and making the files to time them on."""

import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from PIL import Image

from dictlearn_cli.io.discovery import find_inputs

SAMPLE_IMAGES = Path(__file__).parents[1] / "sample_data" / "images"
SIGMA = 25

# A child's peak memory starts at its parent's, so a small process stands in between.
LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measure(line: str, threads: int = 2, **environment: str) -> Cost:
    """Time from start to exit, and peak memory, of `dictlearn LINE`."""
    command = [sys.executable, "-m", "dictlearn_cli", *line.split(), "-q", f"--threads={threads}"]
    printed = subprocess.check_output(
        [sys.executable, "-c", LAUNCHER, *command], env=os.environ | environment
    )
    seconds, peak = map(float, printed.split())
    return Cost(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e6)


@contextmanager
def workspace() -> Iterator[np.ndarray]:
    """Enter a scratch folder, with a 512×512 grey picture from the folder on the command line."""
    first = find_inputs([sys.argv[1] if len(sys.argv) > 1 else SAMPLE_IMAGES])[0]
    picture = mirrored(np.asarray(Image.open(first.path).convert("L")), 512, 512)
    with TemporaryDirectory() as folder, chdir(folder):
        yield picture


def mirrored(picture: np.ndarray, height: int, width: int) -> np.ndarray:
    """The picture, cut or continued by reflection to this size."""
    picture = picture[:height, :width]
    growth = (0, height - picture.shape[0]), (0, width - picture.shape[1])
    return np.pad(picture, growth, "symmetric")


def noisy(clean: np.ndarray, seed: int = 0) -> np.ndarray:
    """With white noise of `SIGMA` in 255, in the same integer type."""
    peak = np.iinfo(clean.dtype).max
    noise = np.random.default_rng(seed).standard_normal(clean.shape, np.float32)
    return np.rint(clean + noise * (SIGMA * peak / 255)).clip(0, peak).astype(clean.dtype)


def write_noisy_files(folder: str, clean: np.ndarray, count: int) -> None:
    Path(folder).mkdir()
    for seed in range(count):
        Image.fromarray(noisy(clean, seed)).save(f"{folder}/{seed:05}.png", compress_level=1)


def print_table(title: str, header: Sequence[str], rows: Iterator[Sequence[str]]) -> None:
    """A Markdown table, printed row by row as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
