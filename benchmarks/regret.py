"""What it costs not to know the noise: python -m benchmarks.regret [FOLDER...] [--cases 1000]

Each case is a seeded draw of content, noise and nuisance. Regret is the PSNR with the true noise
model and the true mask, less the PSNR with no flags. The true model is the one that fits the noise
itself. The folders hold clean photographs and micrographs on which nothing was fitted. Even cases
are made from those; odd ones from the sample pictures, which the estimator was fitted to. No seed
is one of the fitting's.
"""

import argparse
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from benchmarks.blind.contents import CONTENTS, Pictures, content
from benchmarks.blind.noises import NOISES
from benchmarks.blind.nuisances import NUISANCES, Case, mosaic
from benchmarks.pictures import paths_in
from benchmarks.processes import print_table
from dictlearn_cli.arrays.chunks import Chunk
from dictlearn_cli.arrays.image import ArrayImage, Pixels
from dictlearn_cli.io.shipped import ShippedPrior
from dictlearn_cli.noise.cfa import split_cfa
from dictlearn_cli.noise.estimate import ChannelGroup, NoiseEstimate
from dictlearn_cli.noise.estimator import true_noise
from dictlearn_cli.restore.denoise import Denoise
from dictlearn_cli.restore.pipeline import Report, Step
from dictlearn_cli.settings.restoration import DenoiseSettings
from dictlearn_cli.settings.stacks import StackSettings

SAMPLES = Path(__file__).parents[1] / "sample_data" / "images"
FIRST_SEED = 10**6
SIDES = (32, 48, *[128] * 5, *[192] * 3)
BLURS = (0.5, 0.7, 1, 1.5, 2, 3, 4)
DENOISE = Denoise(DenoiseSettings(quality="fast"), StackSettings(), ShippedPrior())
# A clean picture that changes by less than rounding to 8 bits does has not been harmed.
HARMLESS = 1 / 12 / 255**2


class Score(NamedTuple):
    labels: dict[str, str]
    regret: float
    gain: float
    over_blur: float
    warned: bool


def drawn(pictures: Pictures, seed: int) -> tuple[dict[str, str], Case]:
    rng = np.random.default_rng(FIRST_SEED + seed)
    kind = rng.choice([*CONTENTS, "photograph", "photograph", "photograph"])
    nuisance = rng.choice([*NUISANCES, "nothing", "mosaic"])
    noise = rng.choice(["white", "photons"] if nuisance == "mosaic" else list(NOISES))
    side, channels = int(rng.choice(SIDES)), 3 if nuisance == "mosaic" or rng.random() < 0.3 else 1
    clean = content(kind, pictures, side, channels, rng)
    pair = NOISES[noise](mosaic(clean, rng) if nuisance == "mosaic" else clean, rng)
    clean, noisy = (image.astype(float) for image in pair)
    case = Case(clean, noisy, noisy, np.zeros(clean.shape, bool))
    labels = {"content": kind, "noise": noise, "nuisance": nuisance}
    labels["size"] = "tiny" if side < 64 else "colour" if clean.shape[-1] == 3 else "grey"
    return labels, NUISANCES.get(nuisance, NUISANCES["nothing"])(case, rng)


def truth(case: Case, is_mosaic: bool) -> NoiseEstimate:
    if not is_mosaic:
        channels = list(range(case.clean.shape[-1]))
        return NoiseEstimate((ChannelGroup(channels, true_noise(case.plain, case.clean)),))
    plain, clean = split_cfa(case.plain), split_cfa(case.clean)
    falling, rising = np.abs(clean[..., :2] - clean[..., :1:-1]).mean(axis=(0, 1))
    groups = [[1, 0, 2], [1, 3, 2]] if falling < rising else [[0, 1, 3], [0, 2, 3]]
    return NoiseEstimate(
        tuple(ChannelGroup(at, true_noise(plain[..., at], clean[..., at])) for at in groups), True
    )


def denoised(
    noisy: np.ndarray, invalid: np.ndarray | None = None, noise: NoiseEstimate | None = None
) -> tuple[np.ndarray, Report]:
    mask = None if invalid is None else np.broadcast_to(invalid, noisy.shape)[None]
    image = ArrayImage(Pixels(noisy[None], mask), {}, colour=True)
    result = DENOISE.apply(image.pixels, Step(Chunk([0]), noise), image, threads=1)
    return result.values[0], result.report


def scored(pictures: Pictures, seed: int) -> Score:
    labels, case = drawn(pictures, seed)

    def decibels(image: np.ndarray) -> float:
        errors = (image - case.clean)[~case.spoiled] / max(
            np.ptp(case.clean), np.ptp(case.plain), 1e-99
        )
        return -10 * np.log10(np.mean(errors**2) + HARMLESS * (labels["noise"] == "none"))

    blind, report = denoised(case.noisy)
    ours, known = decibels(blind), case.clean
    if labels["noise"] != "none":
        known, _ = denoised(case.noisy, case.spoiled, truth(case, labels["nuisance"] == "mosaic"))
    whole = np.where(case.spoiled, case.plain, case.noisy)
    blur = max(decibels(ndimage.gaussian_filter(whole, width, axes=(0, 1))) for width in BLURS)
    return Score(
        labels,
        decibels(known) - ours,
        ours - decibels(case.noisy),
        ours - blur,
        bool(report.warnings),
    )


def row(name: str, scores: list[Score]) -> list[str]:
    regrets = np.quantile([score.regret for score in scores], [0.5, 0.9, 0.99])
    noisy = [score for score in scores if score.labels["noise"] != "none"]
    counts = (
        sum(score.gain < -0.01 for score in noisy),
        sum(score.over_blur < -0.3 for score in noisy),
        sum(score.regret > 1 and not score.warned for score in scores),
        sum(score.warned for score in noisy),
    )
    return [name, str(len(scores)), *(f"{value:.2f}" for value in regrets), *map(str, counts)]


def report(scores: list[Score]) -> None:
    header = ["Cases", "Count", "Median", "90%", "99%", "Made worse", "Behind a blur"]
    header += ["Over 1 dB, no warning", "Warned of"]
    rows = [row("unseen pictures", scores[::2]), row("sample pictures", scores[1::2])]
    for aspect in scores[0].labels:
        for name in sorted({score.labels[aspect] for score in scores}):
            some = [score for score in scores if score.labels[aspect] == name]
            rows.append(row(f"{aspect}: {name}", some))
    print_table("Regret, dB", header, rows)


def opened(*folders: str | Path) -> Pictures:
    return [Image.open(path).copy() for path in paths_in(*folders)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", default=[SAMPLES])
    parser.add_argument("--cases", type=int, default=1000)
    arguments = parser.parse_args()
    halves = opened(*arguments.folders), opened(SAMPLES)
    report([scored(halves[seed % 2], seed) for seed in range(arguments.cases)])
