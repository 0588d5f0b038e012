"""Stacks: beside BM4D under white noise, on a simulated time-lapse, and the memory of a long one.

    python -m benchmarks.stacks FOLDER [FRAMES]

FOLDER holds clean 8-bit grey stacks as TIFF. The noise is neither rounded nor clipped. The long
stack has FRAMES planes of 512×512, 100 unless given; it is on disk twice, at 0.5 MB a plane.
"""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
from scipy import ndimage

from benchmarks.pictures import paths_in, psnr
from benchmarks.processes import measure, print_table
from benchmarks.workload import THREADS, image_folder
from dictlearn_cli import denoise

SIGMA = 25
GAIN, OFFSET, READ_NOISE = 2, 100, 2
SPOT_PEAKS, SPOT_WIDTH, GROUND = (2, 4, 8, 16), 1.3, 3
ours = partial(denoise, axes="TYX", threads=THREADS)


def bm4d_denoise(noisy: np.ndarray) -> np.ndarray:
    import bm4d

    profile = bm4d.BM4DProfile()
    profile.num_threads = THREADS
    return np.moveaxis(255 * bm4d.bm4d(np.moveaxis(noisy, 0, 2) / 255, SIGMA / 255, profile), 2, 0)


def timed(restore: Callable, noisy: np.ndarray, runs: int) -> tuple[np.ndarray, float]:
    """The result, and the shortest time. The first of several runs loads the code."""
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        result = restore(noisy)
        seconds.append(time.perf_counter() - start)
    return result, min(seconds)


def white_noise_rows(paths: list[Path]) -> Iterator[list[str]]:
    for path in paths:
        clean = tifffile.imread(path).astype(float)
        noisy = np.random.default_rng(0).normal(clean, SIGMA)
        peer, peer_seconds = timed(bm4d_denoise, noisy, 1)
        cells = [f"`{path.stem}`", f"{psnr(peer, clean):.2f} dB, {peer_seconds:.1f} s"]
        for quality in ("fast", "best"):
            for stack in ("planes", "auto"):
                restore = partial(ours, sigma=SIGMA, quality=quality, stack=stack)
                result, seconds = timed(restore, noisy, 3)
                speed = f"{peer_seconds / seconds:.0f}×"
                cells.append(f"{psnr(result, clean):.2f} dB, {seconds:.2f} s ({speed})")
        yield cells


def tissue(side: int) -> np.ndarray:
    """A drawing of stained cells, from 0 to 1: filaments and vesicles in patches."""
    random = np.random.default_rng(1)

    def smooth(width: float) -> np.ndarray:
        field = ndimage.gaussian_filter(random.normal(size=(side, side)), width)
        return field / field.std()

    filaments = sum(np.exp(-((smooth(width) * width / 1.2) ** 2)) for width in (6, 9, 14))
    stain = (0.4 + filaments + 2 * (smooth(2) - 2).clip(0)) / (1 + np.exp(-5 * smooth(18) - 2))
    stain = ndimage.gaussian_filter(stain, 0.8)
    return stain / stain.max()


def drifting(picture: np.ndarray, frame: int) -> np.ndarray:
    """The photons of a frame of a time-lapse that drifts and bleaches."""
    moved = ndimage.shift(picture, (0, 0.15 * frame), mode="reflect").clip(0)
    return 1 + 40 * moved * np.exp(-frame / 60)


def recorded(photons: np.ndarray, random: np.random.Generator) -> np.ndarray:
    pixels = random.normal(OFFSET + GAIN * random.poisson(photons), READ_NOISE)
    return np.rint(pixels).astype(np.uint16)


def spots(side: int) -> tuple[np.ndarray, np.ndarray]:
    """The photons of dim spots, and for the pixels of a 9×9 box around each, its peak."""
    peaks = np.zeros((side, side))
    grid = peaks[16:-4:20, 16:-4:20]
    grid[:] = np.resize(SPOT_PEAKS, grid.shape)
    photons = GROUND + ndimage.gaussian_filter(peaks * 2 * np.pi * SPOT_WIDTH**2, SPOT_WIDTH)
    return photons, ndimage.maximum_filter(peaks, 9)


def time_lapse_rows(frames: int = 16, side: int = 192) -> Iterator[list[str]]:
    picture, (dim, boxes) = tissue(side), spots(side)
    photons = np.array([[drifting(picture, frame), dim] for frame in range(frames)])
    noisy = recorded(photons, np.random.default_rng(0))
    counts = (noisy.astype(float) - OFFSET) / GAIN

    def errors(result: np.ndarray) -> np.ndarray:
        return np.mean((result - photons) ** 2, axis=(0, 2, 3))

    widths = [(along, 0, across, across) for along in (1, 2) for across in (0.6, 0.8, 1.2)]
    blur = np.min([errors(ndimage.gaussian_filter(counts, one)) for one in widths], axis=0)
    for stack in ("planes", "auto"):
        result = (ours(noisy, axes="TCYX", stack=stack) - OFFSET) / GAIN
        flux = [
            np.sum(result[:, 1, boxes == peak] - GROUND)
            / np.sum(counts[:, 1, boxes == peak] - GROUND)
            for peak in SPOT_PEAKS
        ]
        yield [
            f"`{stack}`",
            *(f"{lead:+.1f} dB" for lead in 10 * np.log10(blur / errors(result))),
            ", ".join(f"{share:.2f}" for share in flux),
            f"{np.abs(result.mean(axis=(2, 3)) / photons.mean(axis=(2, 3)) - 1).max():.1%}",
        ]


def long_stack_rows(frames: int) -> Iterator[list[str]]:
    random, picture = np.random.default_rng(0), tissue(512)
    there_and_back = [drifting(picture, abs(frame - 20)) for frame in range(40)]
    planes = (recorded(there_and_back[frame % 40], random) for frame in range(frames))
    with TemporaryDirectory() as folder, chdir(folder):
        shape = {"shape": (frames, 512, 512), "dtype": np.uint16, "metadata": {"axes": "TYX"}}
        tifffile.imwrite("long.tif", planes, imagej=True, **shape)
        cost = measure("denoise long.tif -o out.tif --quality fast", THREADS)
        yield [str(frames), f"{cost.seconds:.1f} s", f"{cost.megabytes:.0f} MB"]


def main() -> None:
    ways = [f"`{quality}`{how}" for quality in ("fast", "best") for how in (", by plane", "")]
    rows = white_noise_rows(paths_in(image_folder()))
    print_table(f"White noise of σ {SIGMA}", ["Stack", "`bm4d`", *ways], rows)
    kept = f"Light kept by spots of {', '.join(map(str, SPOT_PEAKS))} photons"
    header = ["`--stack`", "Tissue", "Spots", kept, "Worst frame's mean"]
    print_table("A time-lapse with no flags, above the best blur", header, time_lapse_rows())
    frames = int(sys.argv[2]) if sys.argv[2:] else 100
    print_table("A long stack, `fast`", ["Frames", "Time", "Peak memory"], long_stack_rows(frames))


if __name__ == "__main__":
    main()
