"""Quality against CPU time on one thread, beside the fastest BM3D, `vapoursynth-bm3dcpu`.

    micromamba create -y -p build/bm3dcpu -c conda-forge python=3.12 pip
    build/bm3dcpu/bin/pip install "vapoursynth<79" vapoursynth-bm3dcpu numpy
    python -m benchmarks.frontier GREY --peer build/bm3dcpu/bin/python [--colour DIR] [--plot FILE]

The peer runs both its stages, at the `sigma` that suits each setting best, and is timed inside
its own process without its input and output. Our time is that of the whole Python call.
"""

import argparse
import json
import subprocess
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchmarks.pictures import paths_in, psnr, read
from benchmarks.processes import print_table
from dictlearn_cli import denoise
from dictlearn_cli.settings.restoration import QUALITIES

SIGMA = 25
PEER_SIGMAS = 28, 32, 36, 40, 44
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
        denoise(self.noisy[0][:64, :64], sigma=SIGMA, quality=quality, threads=1)
        start = time.process_time()
        results = [denoise(image, sigma=SIGMA, quality=quality, threads=1) for image in self.noisy]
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


def race(pictures: Pictures, python: str) -> dict[str, Point]:
    peers = {}
    for step, reach in PEER_SETTINGS:
        settings = {"block_step": step, "bm_range": reach}
        sweep = {s: pictures.peer(python, sigma=s, **settings).decibels for s in PEER_SIGMAS}
        settings["sigma"] = max(sweep, key=sweep.get)
        peers["bm3dcpu, " + ", ".join(f"{k}={v}" for k, v in settings.items())] = settings
    rounds = [
        {name: pictures.peer(python, **settings) for name, settings in peers.items()}
        | {quality: pictures.ours(quality) for quality in QUALITIES}
        for _ in range(REPEATS)
    ]
    return {name: min(points[name] for points in rounds) for name in rounds[0]}


def plot(points: dict[str, Point], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    peers = [point for name, point in points.items() if name not in QUALITIES]
    for label, some in ("dictlearn", map(points.get, QUALITIES)), ("vapoursynth-bm3dcpu", peers):
        decibels, seconds = zip(*some, strict=True)
        axes.semilogx(seconds, decibels, "o-", label=label)
    for quality in QUALITIES:
        axes.annotate(quality, points[quality][::-1], (-8, 7), textcoords="offset points")
    axes.set_xticks([0.2, 0.5, 1, 2, 5, 10], ["0.2", "0.5", "1", "2", "5", "10"])
    axes.set(title=title, xlabel="CPU seconds for all, on one thread", ylabel="PSNR, dB")
    axes.margins(y=0.12)
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grey", type=Path)
    parser.add_argument("--peer", required=True, help="the Python that has vapoursynth-bm3dcpu")
    parser.add_argument("--colour", type=Path, help="time four of these pictures against grey")
    parser.add_argument("--plot", type=Path, help="save quality against time here")
    arguments = parser.parse_args()
    grey, title = Pictures(paths_in(arguments.grey)), f"{arguments.grey.name}, σ {SIGMA}"
    points = race(grey, arguments.peer)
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
