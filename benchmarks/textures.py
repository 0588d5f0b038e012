"""The share of a mosaic's pixels that `score` labels rightly, with a dictionary for each texture.

python -m benchmarks.textures [PICTURE PICTURE PICTURE]

The upper half of each picture is trained on, and the lower halves make the mosaics. All get the
same mean and contrast. Each figure is the mean over the three ways to rotate the textures' places.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.missing_pixels import dictlearn
from benchmarks.pictures import read
from benchmarks.workload import SAMPLE_IMAGES
from dictlearn_cli import score

CASES: dict[str, dict] = {
    "Default": {},
    "`--smooth 0`": {"smooth": 0},
    "`--sparsity 5`": {"sparsity": 5},
    "Half missing": {"mask": 0.5},
}


def layouts(shape: tuple[int, ...]) -> dict[str, np.ndarray]:
    """Which of three textures each pixel has."""
    (rows, columns), (height, width) = np.indices(shape), shape
    disc = np.hypot(rows - height / 2, columns - width / 2) < 0.35 * min(shape)
    return {
        "A disc on two halves": np.where(disc, 2, 2 * columns // width),
        "15 tiles": (3 * rows // height + 5 * columns // width) % 3,
    }


def share_right(
    halves: list[np.ndarray], dictionaries: list[Path], truth: np.ndarray, options: dict
) -> float:
    gone = np.random.default_rng(0).random(truth.shape) < options.get("mask", 0)
    labels = score(np.choose(truth, halves), dictionaries, **options | {"mask": gone}).map
    return float(np.mean(labels[~gone] == truth[~gone] + 1))


def main() -> None:
    paths = sys.argv[1:] or [SAMPLE_IMAGES / f"{name}.png" for name in ("brick", "grass", "gravel")]
    pictures = [np.atleast_3d(read(Path(path))).mean(axis=2) for path in paths]
    height, width = np.min([picture.shape for picture in pictures], axis=0) // (2, 1)
    pictures = [(one[: 2 * height, :width] - one.mean()) / one.std() for one in pictures]
    print(f"\n### Textures: {', '.join(Path(path).stem for path in paths)}\n")
    print("| Mosaic |", " | ".join(CASES), f"|\n{'|---' * (len(CASES) + 1)}|")
    with tempfile.TemporaryDirectory() as folder:
        dictionaries = [Path(folder, f"{number}.h5") for number in range(3)]
        for picture, dictionary in zip(pictures, dictionaries, strict=True):
            np.save(half := dictionary.with_suffix(".npy"), picture[:height])
            dictlearn("train", half, "--axes", "YX", "-o", dictionary)
        halves = [picture[height:] for picture in pictures]
        for name, truth in layouts((height, width)).items():
            shares = [
                np.mean(
                    [share_right(halves, dictionaries, (truth + by) % 3, case) for by in range(3)]
                )
                for case in CASES.values()
            ]
            print(f"| {name} |", " | ".join(f"{share:.1%}" for share in shares), "|")


if __name__ == "__main__":
    main()
