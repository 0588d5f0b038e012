"""Training beside SPAMS, in about 90 seconds.

    python -m benchmarks.training [image folder] [--slow-peers] [--plot objective.png]

Every dictionary is judged on patches that none was trained on, by SPAMS's coders. Its coder for
groups is too slow for that, so ours, which `benchmarks.coding` holds against it, stands in.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.processes import print_table
from benchmarks.spams_peer import objective, spams_atoms, spams_codes
from benchmarks.workload import (
    BATCH_SIZE,
    LAMBDA,
    N_ATOMS,
    PENALTIES,
    SAMPLE_IMAGES,
    THREADS,
    patches,
    timed,
)
from dictlearn_cli import learn_atoms, sparse_encode
from dictlearn_cli.settings.training import DEFAULT_STEPS

TRAINING, HELD_OUT = 200_000, 20_000
# With groups, SPAMS would take minutes for as many batches as a default run has.
SPAMS_BATCHES = dict.fromkeys(PENALTIES, DEFAULT_STEPS) | {"group": 100}
LADDER = (20, 30, 40, 60, 80, 100, 130, 160, 200, 250, 300, 400, 600, DEFAULT_STEPS)
REPEATS = 3


class Run(NamedTuple):
    seconds: float
    objective: float


class Race(NamedTuple):
    options: dict
    signals: np.ndarray
    held_out: np.ndarray

    def judged(self, train: Callable[[], np.ndarray], threads: int = THREADS) -> Run:
        (seconds, atoms), options = timed(train, threads), self.options
        if "group_size" in options:
            codes = sparse_encode(self.held_out, atoms, **options)
        else:
            codes = spams_codes(self.held_out, atoms.astype(np.float32), options, THREADS)
        return Run(seconds, objective(self.held_out, atoms, codes, options))

    def ours(self, steps: int, threads: int = THREADS) -> Run:
        train = partial(learn_atoms, self.signals, N_ATOMS, steps=steps, threads=threads)
        return self.judged(partial(train, **self.options), threads)

    def theirs(self, batches: int, threads: int = THREADS) -> Run:
        return self.judged(
            partial(spams_atoms, self.signals, self.options, batches, threads), threads
        )


def spams_rows(races: dict[str, Race]) -> Iterator[list[str]]:
    for name, race in races.items():
        batches = SPAMS_BATCHES[name]
        race.ours(LADDER[0])  # loads the kernels
        ours, alone = min(race.ours(batches) for _ in range(REPEATS)), race.ours(batches, 1)
        theirs = race.theirs(batches)
        if name == "l0":  # There, a second thread can slow SPAMS down.
            theirs = min(theirs, race.theirs(batches, 1))
        ladder = ((steps, race.ours(steps)) for steps in LADDER)
        as_good = (
            f"{theirs.seconds / run.seconds:.0f} × ({steps})"
            for steps, run in ladder
            if run.objective <= theirs.objective
        )
        yield [
            name,
            str(batches),
            *(f"{run.seconds:.2f} s, {run.objective:.5f}" for run in (ours, theirs)),
            f"{theirs.seconds / ours.seconds:.1f} ×",
            next(as_good, "none"),
            f"{alone.seconds / ours.seconds:.2f} ×",
        ]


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


def slow_peer_rows(race: Race) -> Iterator[list[str]]:
    for name, train, batches in (
        ("scikit-learn", with_scikit_learn, 5),
        ("SPORCO", with_sporco, 100),
    ):
        with warnings.catch_warnings(action="ignore"), threadpool_limits(THREADS):
            run = race.judged(partial(train, race.signals, batches))
        yield [name, str(batches), f"{run.seconds:.2f}", f"{run.objective:.5f}"]


def plot(races: dict[str, Race], path: Path) -> None:
    """Each point of a curve is a whole run of that length."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    for axes, name in zip(figure.subplots(1, 2), ("l1", "l0"), strict=True):
        ours = [races[name].ours(steps) for steps in LADDER]
        theirs = [races[name].theirs(batches) for batches in (20, 60, 200, DEFAULT_STEPS)]
        for label, runs in ("dictlearn", ours), ("SPAMS", theirs):
            axes.semilogx(*zip(*runs, strict=True), "o-", markersize=3, label=label)
        axes.axhline(theirs[-1].objective, color="grey", linestyle=":")
        axes.set(title=name, xlabel="seconds", ylabel="held-out objective")
        axes.legend()
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=SAMPLE_IMAGES)
    parser.add_argument("--slow-peers", action="store_true", help="add scikit-learn and SPORCO")
    parser.add_argument("--plot", type=Path, help="save held-out objective against time here")
    arguments = parser.parse_args()
    held_out, signals = np.split(patches(arguments.folder, HELD_OUT + TRAINING), [HELD_OUT])
    races = {name: Race(options, signals, held_out) for name, options in PENALTIES.items()}
    speeds = ["Against SPAMS", "Shortest run as good (batches)", "Gain from threads"]
    print_table(
        f"Training on {THREADS} threads: time, and held-out objective",
        ["Penalty", "Batches", "dictlearn", "SPAMS", *speeds],
        spams_rows(races),
    )
    if arguments.slow_peers:
        header = ["Library", "Batches", "Seconds", "Held-out objective"]
        print_table("Other libraries, l1", header, slow_peer_rows(races["l1"]))
    if arguments.plot:
        plot(races, arguments.plot)


if __name__ == "__main__":
    main()
