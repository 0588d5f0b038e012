"""What it costs to train and to encode with pixels missing at random.

python -m benchmarks.missing_pixels Set12

Every other picture is trained on. The objective is that of complete patches: of those pictures, and
of the others.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import tifffile

from benchmarks.pictures import paths_in, psnr, read
from benchmarks.workload import PENALTIES, image_folder
from dictlearn_cli import score
from dictlearn_cli.cli.main import run

MISSING = (0, 0.5, 0.7)
FLAGS = {
    "l1": ["--lambda", PENALTIES["l1"]["lam"]],
    "l0": ["--sparsity", PENALTIES["l0"]["sparsity"]],
}


def dictlearn(*arguments: object) -> None:
    if run([*map(str, arguments), "--quiet", "--threads", "1"]):
        raise SystemExit(f"dictlearn {arguments[0]} failed")


def write_holed(folder: Path, pictures: list[np.ndarray], missing: float) -> None:
    folder.mkdir(exist_ok=True)
    for number, picture in enumerate(pictures):
        gone = np.random.default_rng(number).random(picture.shape) < missing
        tifffile.imwrite(folder / f"{number}.tif", np.float32(np.where(gone, np.nan, picture)))


def mean_objective(pictures: list[np.ndarray], dictionary: Path) -> float:
    return float(np.mean([score(picture, dictionary).objective[0] for picture in pictures]))


def measure(
    folder: Path, seen: list[np.ndarray], unseen: list[np.ndarray], penalty: str, missing: float
) -> tuple[np.ndarray, float, float]:
    """The two objectives, the PSNR of the unseen pictures when rebuilt, and training's seconds."""
    write_holed(folder / "seen", seen, missing)
    write_holed(folder / "unseen", unseen, missing)
    dictionary, codes, start = folder / "dictionary.h5", folder / "codes.h5", time.process_time()
    dictlearn("train", folder / "seen", *FLAGS[penalty], "-o", dictionary)
    seconds = time.process_time() - start
    dictlearn("encode", folder / "unseen", "-d", dictionary, "-o", codes)
    dictlearn("reconstruct", codes, "-o", f"{folder}/rebuilt/")
    rebuilt = [tifffile.imread(folder / f"rebuilt/{number}.tif") for number in range(len(unseen))]
    objectives = np.array([mean_objective(pictures, dictionary) for pictures in (seen, unseen)])
    return objectives, float(np.mean(list(map(psnr, rebuilt, unseen)))), seconds


def main() -> None:
    pictures = [np.atleast_3d(read(path)).mean(axis=2) for path in paths_in(image_folder())]
    print("\n### Missing pixels\n")
    print("| Penalty | Missing | Objective, seen | Unseen | Rebuilt, dB | Training, CPU s |")
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for penalty in FLAGS:
            complete = None
            for missing in MISSING:
                found = measure(Path(folder), pictures[::2], pictures[1::2], penalty, missing)
                objectives, decibels, seconds = found
                if complete is None:
                    complete, cells = objectives, [f"{value:.4f}" for value in objectives]
                else:
                    cells = [f"{excess:+.1%}" for excess in objectives / complete - 1]
                row = penalty, f"{missing:.0%}", *cells, f"{decibels:.2f}", f"{seconds:.1f}"
                print("|", " | ".join(row), "|", flush=True)


if __name__ == "__main__":
    main()
