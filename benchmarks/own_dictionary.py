"""A dictionary trained on pages of text, against the shipped denoiser, on text and on a photograph.

python -m benchmarks.own_dictionary PHOTOGRAPH
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.pictures import psnr, read
from benchmarks.processes import print_table
from benchmarks.self_tuning import PICTURES, SIDE, SIGMA, text
from dictlearn_cli import denoise, inpaint
from dictlearn_cli.cli.main import run


def rows(photograph: np.ndarray, folder: Path) -> Iterator[list[str]]:
    random, dictionary = np.random.default_rng(0), folder / "text.h5"
    for number in range(PICTURES):
        Image.fromarray(text(random).astype(np.uint8)).save(folder / f"{number}.png")
    flags = ["--patch-size", "12", "--atoms", "1024", "--sparsity", "3", "-q"]
    run(["train", str(folder), "-o", str(dictionary), *flags])
    page = text(random)
    halves = np.hstack([page[:, : SIDE // 2], photograph[:, SIDE // 2 :]])
    for name, clean in {
        "Another page": page,
        "A photograph": photograph,
        "Half of each": halves,
    }.items():
        noisy = random.normal(clean, SIGMA)
        holed = np.where(random.random(clean.shape) < 0.5, np.nan, clean)
        results = (
            denoise(noisy, sigma=SIGMA),
            denoise(noisy, sigma=SIGMA, dictionary=dictionary, quality="fast"),
            denoise(noisy, sigma=SIGMA, dictionary=dictionary),
            inpaint(holed),
            inpaint(holed, dictionary=dictionary),
        )
        yield [name, *(f"{psnr(result, clean):.2f}" for result in results)]


if __name__ == "__main__":
    columns = ["dB", "`denoise`", "`-d --quality fast`", "`-d`", "`inpaint`", "`inpaint -d`"]
    with tempfile.TemporaryDirectory() as scratch:
        picture = read(Path(sys.argv[1]))[:SIDE, :SIDE]
        print_table("A dictionary of text", columns, rows(picture, Path(scratch)))
