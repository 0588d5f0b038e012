"""Learning from data as they arrive: `train --update` night by night, and `partial_fit`.

python -m benchmarks.updating PICTURES...

The first quarter of the pictures is trained on, and then one arrives each night.
"""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.decomposition import MiniBatchDictionaryLearning as Peer

from benchmarks.pictures import paths_in, read
from dictlearn_cli import load_dictionary, sparse_encode
from dictlearn_cli.arrays.colour import with_channels
from dictlearn_cli.arrays.preprocessing import Preprocessing
from dictlearn_cli.cli.main import run
from dictlearn_cli.sklearn import MiniBatchDictionaryLearning

LAMBDA, SPARSITY, SIDE = 0.15, 10, 8
SCORED_PATCHES, KEPT_CORRELATION = 30_000, 0.9
STREAM_PATCHES, STREAM_ATOMS, STREAM_BATCHES = 3600, 96, (2, 8, 64, 600)


def patches_of(paths: Sequence[Path]) -> np.ndarray:
    """A random sample of the grey patches that are not flat, preprocessed as `train` does."""
    parts = []
    for picture in map(read, paths):
        channels = picture.size // (picture.shape[0] * picture.shape[1])
        grey = with_channels(picture.reshape(len(picture), -1), channels, 1)
        parts.append(sliding_window_view(grey, (SIDE, SIDE))[::5, ::5].reshape(-1, SIDE**2))
    signals = Preprocessing().apply(np.vstack(parts), 1)[0]
    return np.random.default_rng(0).permutation(signals[signals.any(axis=1)])[:SCORED_PATCHES]


def objective(atoms: np.ndarray, signals: np.ndarray, penalty: str) -> float:
    if penalty == "l0":
        codes = sparse_encode(signals, atoms, sparsity=SPARSITY)
        return float(np.square(signals - codes @ atoms).sum() / len(signals))
    codes = sparse_encode(signals, atoms, lam=LAMBDA)
    total = np.square(signals - codes @ atoms).sum() / 2 + LAMBDA * abs(codes.data).sum()
    return float(total / len(signals))


def train(inputs: Sequence[Path], output: Path, penalty: str, *flags: str) -> np.ndarray:
    line = "train", *inputs, "-o", output, "--penalty", penalty, "--gray", "-q", *flags
    if run(list(map(str, line))):
        raise SystemExit(1)
    return load_dictionary(output).atoms


def nightly(paths: Sequence[Path], penalty: str, folder: Path) -> str:
    """A row of the table."""
    first, output, sizes = max(len(paths) // 4, 1), folder / f"{penalty}.h5", []
    before = after = train(paths[:first], output, penalty, "--update")
    for count in range(first + 1, len(paths) + 1):
        after = train(paths[:count], output, penalty, "--update")
        sizes.append(output.stat().st_size)
    afresh, signals = train(paths, folder / "afresh.h5", penalty), patches_of(paths)
    start, end, best = (objective(atoms, signals, penalty) for atoms in (before, after, afresh))
    kept = np.mean((before * after).sum(axis=1) > KEPT_CORRELATION)
    return (
        f"| {penalty} | {len(sizes)} | {start:.4f} | {end:.4f} | {best:.4f} | "
        f"{(start - end) / (start - best):.0%} | {kept:.0%} | {sizes[-1] - sizes[0]:,} |"
    )


def streamed(kind: type, signals: np.ndarray, batch_size: int) -> float:
    model = kind(STREAM_ATOMS, alpha=LAMBDA, random_state=0)
    for first in range(0, STREAM_PATCHES, batch_size):
        model.partial_fit(signals[first : first + batch_size])
    return objective(model.components_, signals[STREAM_PATCHES:], "l1")


def main(*locations: str) -> None:
    paths = paths_in(*locations)
    print("| Penalty | Nights | At first | Updated | Afresh | Gain | Atoms kept | Growth, bytes |")
    with tempfile.TemporaryDirectory() as folder:
        for penalty in ("l1", "l0"):
            print(nightly(paths, penalty, Path(folder)), flush=True)
    print("\n| Batch | dictlearn | scikit-learn |")
    signals = patches_of(paths).astype(float)
    for size in STREAM_BATCHES:
        ours, theirs = (
            streamed(kind, signals, size) for kind in (MiniBatchDictionaryLearning, Peer)
        )
        print(f"| {size} | {ours:.4f} | {theirs:.4f} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
