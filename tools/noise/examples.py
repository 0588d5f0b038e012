"""Simulate what the noise network learns from: python -m tools.noise.examples PICTURES FOLDER

An example is one channel of a simulated picture: the features of its blocks, as the estimator sees
them, beside the true powers of its noise and of its content. PICTURES is the folder that
`tools.denoisers.gather` fills. Each file in FOLDER holds the examples of a run of seeds.
It uses every core, so set OMP_NUM_THREADS=1.
"""

import argparse
import multiprocessing
import time
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from benchmarks.blind.cameras import Rng
from benchmarks.blind.contents import Pictures
from dictlearn_cli.noise.blocks import CELL, SQUARES, Blocks, features
from dictlearn_cli.noise.estimator import powers_of
from dictlearn_cli.noise.network import memberships
from dictlearn_cli.noise.sample import Sample
from tools.noise.scenes import Scene, simulated

SAMPLES = Path(__file__).parents[2] / "sample_data" / "images"
# Lossy pictures are shrunk to this, which hides their compression and most of their own noise.
LOSSY_SCALE = 0.6
# Lossless ones are few, and they alone keep fine detail in colour, so each counts this often.
LOSSLESS_ODDS = 4
# Examples are padded to so many blocks.
BLOCKS = 256
SEEDS_PER_FILE = 250
# A block counts as covered if a caption, an overlay or a border has more of it. A round guess.
MAX_COVERED = 0.1
# Bounds the logarithms that are stored, so that float32 holds sums of their exponentials.
MAX_LOG = 30

Examples = dict[str, np.ndarray]
pictures: Pictures = []  # Forked workers inherit them.


def examples(seed: int) -> Examples | None:
    rng = np.random.default_rng(seed)
    try:
        return _examples(simulated(pictures, rng), rng)
    except Exception as error:  # One degenerate draw must not end a long run.
        print(f"seed {seed} is left out: {error!r}")
        return None


def _examples(scene: Scene, rng: Rng) -> Examples | None:
    case, is_clean, is_raw = scene
    sample = Sample.of(case.noisy[None])
    blocks, chosen, shares = sample.blocks()
    if not (4 <= len(blocks) <= BLOCKS and sample.scale.all()):
        return None
    inputs, unit = features(blocks, sample.area, sample.flatness(), sample.scale, is_raw)

    def cells_of(image: np.ndarray) -> np.ndarray:
        windows = sliding_window_view(image, (CELL, CELL), axis=(0, 1))
        return np.moveaxis(windows[*sample.starts.T], 1, 3)

    def coefficients(image: np.ndarray) -> np.ndarray:
        cells = (cells_of(image) / sample.scale).astype(np.float32)
        return Blocks.of(cells, sample.positions)[chosen].coefficients()

    powers, spectrum = powers_of(coefficients(case.plain - case.clean), sample.scale)
    content = (SQUARES @ coefficients(case.clean) ** 2).swapaxes(1, 2)
    # Errors far below the noise do not matter, nor those of half a grey level in a clean picture.
    slight = 0.03 * np.quantile(powers, 0.3, axis=1) + 1e-4 * powers.mean(axis=1)
    slight = 0.3 / sample.scale**2 if is_clean else slight

    def logs(values: np.ndarray) -> np.ndarray:
        return np.log((values.T / unit).T.clip(np.exp(-MAX_LOG), np.exp(MAX_LOG)))

    groups = memberships(inputs[..., 1], np.stack([blocks.positions] * len(inputs)))
    by_block = {"features": inputs, "groups": groups.swapaxes(1, 2)}
    by_block |= {"powers": logs(powers * shares)[..., None], "content": logs(content)}
    spoiled = Blocks.of(cells_of(case.spoiled) & sample.valid, sample.positions)[chosen]
    by_block["covered"] = spoiled.means[..., None] > MAX_COVERED
    padding = (0, 0), (0, BLOCKS - len(blocks)), (0, 0)
    found = {name: np.pad(values.astype("f2"), padding) for name, values in by_block.items()}
    whole = {"spectrum": np.resize(1 if is_clean else spectrum, (3, 64))}
    whole |= {"colour": len(inputs) == 3, "clean": is_clean}
    found |= {name: np.float32([value] * len(inputs)) for name, value in whole.items()}
    found["slight"] = logs(slight).astype("f4")
    if not all(np.isfinite(values).all() for values in found.values()):
        return None
    # The third channel of a picture teaches little more.
    kept = rng.permutation(len(inputs))[:2]
    return {name: values[kept] for name, values in found.items()}


def write(folder: Path, first: int, deadline: float) -> int:
    """Those of the seeds from `first` on, as one array of records. Returns their number."""
    if time.time() > deadline:
        return 0
    found = list(filter(None, map(examples, range(first, first + SEEDS_PER_FILE))))
    columns = {name: np.concatenate([one[name] for one in found]) for name in found[0]}
    layout = [(name, values.dtype, values.shape[1:]) for name, values in columns.items()]
    records = np.empty(len(columns["clean"]), layout)
    for name, values in columns.items():
        records[name] = values
    np.save(folder / f"{first:07}.npy", records)
    return len(records)


def opened(folder: Path) -> Pictures:
    found = []
    for path in sorted([*SAMPLES.iterdir(), *folder.iterdir()]):
        if path.suffix != ".png":
            picture = Image.open(path)
            size = [round(side * LOSSY_SCALE) for side in picture.size]
            found.append(picture.resize(size, Image.Resampling.LANCZOS))
        elif "leaves" not in path.name:
            found += [Image.open(path).copy()] * LOSSLESS_ODDS
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seeds", type=int, default=60_000, help="each takes about 75 kB")
    parser.add_argument("--minutes", type=float, default=np.inf, help="stop early after so long")
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_args()
    deadline = time.time() + 60 * arguments.minutes
    arguments.folder.mkdir(parents=True, exist_ok=True)
    pictures += opened(arguments.pictures)
    jobs = [(arguments.folder, at, deadline) for at in range(0, arguments.seeds, SEEDS_PER_FILE)]
    with multiprocessing.get_context("fork").Pool(arguments.workers) as pool:
        counts = pool.starmap(write, jobs, chunksize=1)
    print(sum(counts), "examples from", SEEDS_PER_FILE * np.count_nonzero(counts), "seeds")
