"""Training beside SPAMS, scikit-learn and SPORCO, and the time and memory of `dictlearn train`.

    python -m benchmarks.training [image folder] [--plot objective.png]

SPAMS's own coders judge every dictionary, on patches that none was trained on.
"""

import argparse
import time
import warnings
from collections.abc import Callable
from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import h5py
import numpy as np
import spams
from PIL import Image
from threadpoolctl import threadpool_limits

from benchmarks.processes import measure
from benchmarks.workload import (
    BATCH_SIZE,
    LAMBDA,
    N_ATOMS,
    SAMPLE_IMAGES,
    SPARSITY,
    THREADS,
    patches,
)
from dictlearn_cli import learn_atoms

TRAINING, HELD_OUT = 200_000, 20_000
SPAMS_BATCHES = 1000
LADDER = (20, 30, 40, 50, 60, 70, 80, 100, 120, 140, 160, 180, 200, 250, 300, 400, 600, 1000)
OPTIONS: dict[str, dict] = {"l1": {"lam": LAMBDA}, "l0": {"sparsity": SPARSITY}}


class Run(NamedTuple):
    batches: int
    seconds: float
    objective: float


def objective(penalty: str, held_out: np.ndarray, atoms: np.ndarray) -> float:
    """The mean of ½‖x − aD‖² + λ‖a‖₁, or of ‖x − aD‖² for l0."""
    columns, matrix = held_out.T, np.asfortranarray(atoms.T, np.float32)
    if penalty == "l1":
        codes = spams.lasso(columns, D=matrix, lambda1=LAMBDA, mode=2, numThreads=THREADS)
    else:
        codes = spams.omp(columns, matrix, L=SPARSITY, eps=0.0, lambda1=0.0, numThreads=THREADS)
    error = np.square(held_out - codes.T @ atoms).sum(dtype=float)
    return (error / 2 + LAMBDA * abs(codes).sum() if penalty == "l1" else error) / len(held_out)


def with_spams(
    penalty: str, signals: np.ndarray, batches: int, threads: int = THREADS
) -> np.ndarray:
    mode, limit = (2, LAMBDA) if penalty == "l1" else (3, SPARSITY)
    options = {"batchsize": BATCH_SIZE, "iter": batches, "numThreads": threads, "verbose": False}
    with threadpool_limits(threads):
        return spams.trainDL(signals.T, K=N_ATOMS, mode=mode, lambda1=limit, **options).T


def with_dictlearn(
    penalty: str, signals: np.ndarray, batches: int, threads: int = THREADS
) -> np.ndarray:
    return learn_atoms(signals, N_ATOMS, steps=batches, threads=threads, **OPTIONS[penalty])


def with_scikit_learn(signals: np.ndarray, batches: int) -> np.ndarray:
    from sklearn.decomposition import MiniBatchDictionaryLearning

    learner = MiniBatchDictionaryLearning(N_ATOMS, alpha=LAMBDA, dict_init=signals[-N_ATOMS:])
    for batch in np.split(signals[: batches * BATCH_SIZE], batches):
        learner.partial_fit(batch)
    return learner.components_


def with_sporco(signals: np.ndarray, batches: int) -> np.ndarray:
    """It has no mini-batches, so it makes 50 passes over a fiftieth as many patches."""
    from sporco.dictlrn.bpdndl import BPDNDictLearn

    options = BPDNDictLearn.Options({"MaxMainIter": 50, "BPDN": {"rho": 50 * LAMBDA + 0.5}})
    columns = signals[: batches * BATCH_SIZE // 50].T
    return BPDNDictLearn(signals[-N_ATOMS:].T, columns, LAMBDA, options).solve().T


def timed(
    train: Callable[[int], np.ndarray], batches: int, judge: Callable[[np.ndarray], float]
) -> Run:
    start = time.perf_counter()
    atoms = train(batches)
    return Run(batches, time.perf_counter() - start, judge(atoms))


def race(penalty: str, signals: np.ndarray, held_out: np.ndarray) -> dict[str, list[Run]]:
    """Print the table of one penalty. Each point of a curve is a whole run of that length."""
    judge = partial(objective, penalty, held_out)
    ours, theirs = partial(with_dictlearn, penalty, signals), partial(with_spams, penalty, signals)
    ours(20)  # loads the kernels
    curves = {
        "dictlearn": [timed(ours, batches, judge) for batches in LADDER],
        "SPAMS": [timed(theirs, batches, judge) for batches in (20, 60, 200, SPAMS_BATCHES)],
    }
    rows = {"SPAMS `trainDL`": curves["SPAMS"][-1]}
    rows["SPAMS on 1 thread"] = timed(partial(theirs, threads=1), SPAMS_BATCHES, judge)
    # A second thread can slow SPAMS down, so the quicker of its runs is the one to beat.
    goal, longest = min(rows.values()), curves["dictlearn"][-1]
    if level := next((run for run in curves["dictlearn"] if run.objective <= goal.objective), None):
        repeats = sorted(timed(ours, level.batches, judge) for _ in range(5))
        rows["dictlearn, first run as good (median of 5)"] = repeats[2]
    rows["dictlearn, default length"] = longest
    rows["the same on 1 thread"] = timed(partial(ours, threads=1), longest.batches, judge)
    if penalty == "l1":
        with warnings.catch_warnings(action="ignore"), threadpool_limits(THREADS):
            rows["scikit-learn"] = timed(partial(with_scikit_learn, signals), 5, judge)
            rows["SPORCO"] = timed(partial(with_sporco, signals), 100, judge)
    print(f"\n### Training, {penalty}, {THREADS} threads\n")
    print("| Learner | Batches | Seconds | SPAMS's best time ÷ this | Held-out objective |")
    print("|---|---|---|---|---|")
    for name, (batches, seconds, value) in rows.items():
        print(
            f"| {name} | {batches} | {seconds:.3f} | {goal.seconds / seconds:.1f} | {value:.5f} |"
        )
    return curves


def whole_commands(folder: Path, signals: np.ndarray, held_out: np.ndarray) -> None:
    print("\n### `dictlearn train --penalty l1`, from start to exit\n")
    print("| Input | Seconds | Peak memory, MB | Held-out objective |\n|---|---|---|---|")
    folder = folder.absolute()
    with TemporaryDirectory() as scratch, chdir(scratch):
        Path("images").symlink_to(folder)
        inputs = {
            "the image folder": "images",
            "10,000 files of 64×64": write_crops(Path("crops"), 10_000),
            "a patch file of 1.5 GB": write_copies(Path("patches.h5"), signals, 1.5e9),
        }
        measure("train images --steps 20")  # caches the kernels
        for label, source in inputs.items():
            seconds, megabytes = measure(f"train --penalty l1 --gray {source}", THREADS)
            with h5py.File("dictionary.h5") as file:
                value = objective("l1", held_out, file["atoms"][()].reshape(N_ATOMS, -1))
            print(f"| {label} | {seconds:.1f} | {megabytes:.0f} | {value:.5f} |")


def write_crops(folder: Path, count: int) -> Path:
    folder.mkdir()
    random = np.random.default_rng(0)
    images = [Image.open(path).convert("L") for path in sorted(SAMPLE_IMAGES.iterdir())]
    for number in range(count):
        image = images[number % len(images)]
        left, top = (random.integers(side - 64) for side in image.size)
        image.crop((left, top, left + 64, top + 64)).save(folder / f"{number}.png")
    return folder


def write_copies(path: Path, signals: np.ndarray, size: float) -> Path:
    copies = round(size / signals.nbytes)
    with h5py.File(path, "w") as file:
        stored = file.create_dataset("patches", (copies * len(signals), signals.shape[1]), "f4")
        for first in range(0, len(stored), len(signals)):
            stored[first : first + len(signals)] = signals
    return path


def plot(races: dict[str, dict[str, list[Run]]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, (penalty, curves) in zip(figure.subplots(1, 2), races.items(), strict=True):
        for name, runs in curves.items():
            _, seconds, objectives = zip(*runs, strict=True)
            axes.semilogx(seconds, objectives, "o-", markersize=3, label=name)
        axes.axhline(curves["SPAMS"][-1].objective, color="grey", linestyle=":")
        axes.set(title=penalty, xlabel="seconds", ylabel="held-out objective")
        axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=SAMPLE_IMAGES)
    parser.add_argument("--plot", type=Path, help="save held-out objective against time here")
    arguments = parser.parse_args()
    held_out, signals = np.split(patches(arguments.folder, HELD_OUT + TRAINING), [HELD_OUT])
    races = {penalty: race(penalty, signals, held_out) for penalty in OPTIONS}
    if arguments.plot:
        plot(races, arguments.plot)
    whole_commands(arguments.folder, signals, held_out)


if __name__ == "__main__":
    main()
