"""Quality against CPU time on one thread, beside FFDNet and the fastest BM3D.

    micromamba create -y -p build/bm3dcpu -c conda-forge python=3.12 pip
    build/bm3dcpu/bin/pip install "vapoursynth<79" vapoursynth-bm3dcpu numpy
    python -m benchmarks.frontier GREY --peer build/bm3dcpu/bin/python --ffdnet WEIGHTS.npz

BM3D runs both its stages, at the `sigma` that suits each setting best, and is timed inside its own
process without its input and output. `ffdnet.py` says what FFDNet needs. Its time and ours are
those of the whole Python call.
"""

import argparse
import json
import subprocess
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchmarks.pictures import paths_in, psnr, read
from benchmarks.processes import print_table
from dictlearn_cli import denoise
from dictlearn_cli.settings.restoration import QUALITIES

SIGMA = 25
PEER_SIGMAS = 32, 36, 40
# Its `block_step` and `bm_range`, from its defaults on.
PEER_SETTINGS = (8, 9), (6, 9), (4, 12), (2, 16)
# A time is the least of this many, taken in turns so that a busy spell falls on both sides.
REPEATS = 3


class Point(NamedTuple):
    decibels: float
    seconds: float


class Pictures:
    def __init__(self, paths: list[Path]) -> None:
        random = np.random.default_rng(0)
        self.clean = [read(path) for path in paths]
        self.noisy = [image + random.normal(0, SIGMA, image.shape) for image in self.clean]
        self.pixels = sum(image.shape[0] * image.shape[1] for image in self.clean)

    def ours(self, quality: str) -> Point:
        return self.timed(partial(denoise, quality=quality, threads=1))

    def timed(self, denoiser: Callable[..., np.ndarray]) -> Point:
        denoiser(self.noisy[0][:64, :64], sigma=SIGMA)
        start = time.process_time()
        results = [denoiser(image, sigma=SIGMA) for image in self.noisy]
        return self._point(results, time.process_time() - start)

    def peer(self, python: str, **settings: int) -> Point:
        with TemporaryDirectory() as folder:
            source, target = f"{folder}/noisy.npz", f"{folder}/denoised.npz"
            np.savez(source, *self.noisy)
            script = Path(__file__).with_name("bm3dcpu.py")
            seconds = subprocess.check_output(
                [python, script, source, target, json.dumps(settings)]
            )
            with np.load(target) as results:
                return self._point(list(results.values()), float(seconds))

    def _point(self, results: list[np.ndarray], seconds: float) -> Point:
        return Point(float(np.mean(list(map(psnr, results, self.clean)))), seconds)


Runs = dict[str, Callable[[], Point]]


def bm3d_runs(pictures: Pictures, python: str) -> Runs:
    runs: Runs = {}
    for step, reach in PEER_SETTINGS:
        run = partial(pictures.peer, python, block_step=step, bm_range=reach)
        sigma = max(PEER_SIGMAS, key=lambda sigma, run=run: run(sigma=sigma).decibels)
        name = f"bm3dcpu, block_step={step}, bm_range={reach}, sigma={sigma}"
        runs[name] = partial(run, sigma=sigma)
    return runs


def ffdnet_runs(pictures: Pictures, weights: Path) -> Runs:
    from benchmarks.ffdnet import FFDNet, precisions

    return {f"FFDNet, {p}": partial(pictures.timed, FFDNet(weights, p)) for p in precisions()}


def race(runs: Runs) -> dict[str, Point]:
    rounds = [{name: run() for name, run in runs.items()} for _ in range(REPEATS)]
    return {name: min(points[name] for points in rounds) for name in runs}


def plot(points: dict[str, Point], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    lines: dict[str, list[Point]] = {}
    for name, point in points.items():
        family, _, setting = ("dictlearn, " * (name in QUALITIES) + name).partition(", ")
        lines.setdefault(family, []).append(point)
        if family != "bm3dcpu":
            offset = 0, 7 if name in QUALITIES else -16
            axes.annotate(setting, point[::-1], offset, textcoords="offset points", ha="center")
    for family, line in reversed(lines.items()):
        decibels, seconds = zip(*line, strict=True)
        axes.semilogx(seconds, decibels, "o-", label=family)
    axes.set_xticks([0.2, 0.5, 1, 2, 5, 10], ["0.2", "0.5", "1", "2", "5", "10"])
    axes.set(title=title, xlabel="CPU seconds for all, on one thread", ylabel="PSNR, dB")
    axes.margins(y=0.12)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grey", type=Path)
    parser.add_argument("--peer", help="the Python that has vapoursynth-bm3dcpu")
    parser.add_argument("--ffdnet", type=Path, help="the weights of FFDNet")
    parser.add_argument("--colour", type=Path, help="time four of these pictures against grey")
    parser.add_argument("--plot", type=Path, help="save quality against time here")
    arguments = parser.parse_args()
    grey, title = Pictures(paths_in(arguments.grey)), f"{arguments.grey.name}, σ {SIGMA}"
    runs = bm3d_runs(grey, arguments.peer) if arguments.peer else {}
    runs |= ffdnet_runs(grey, arguments.ffdnet) if arguments.ffdnet else {}
    points = race(runs | {quality: partial(grey.ours, quality) for quality in QUALITIES})
    rows = ([name, f"{dB:.2f}", f"{seconds:.2f}"] for name, (dB, seconds) in points.items())
    print_table(title, ["Denoiser", "dB", "CPU seconds"], rows)
    if arguments.plot:
        plot(points, title, arguments.plot)
    if arguments.colour:
        colour = Pictures(paths_in(arguments.colour)[:4])
        costs = {
            q: min(colour.ours(q).seconds for _ in range(2)) / colour.pixels for q in QUALITIES
        }
        rows = ([q, f"{costs[q] * grey.pixels / points[q].seconds:.1f} ×"] for q in QUALITIES)
        print_table("Colour", ["Quality", "Time per pixel against grey"], rows)


if __name__ == "__main__":
    main()
