"""How many planted atoms are found: 50 atoms in 20 dimensions, 3 in each signal, at 30 dB.

python -m benchmarks.recovery
"""

import time

import numpy as np

from benchmarks.workload import THREADS
from dictlearn_cli import learn_atoms

N_ATOMS, N_FEATURES, PER_SIGNAL, DECIBELS, N_SIGNALS = 50, 20, 3, 30, 1500
FOUND = 0.99
TRIALS = 10
CASES: dict[str, dict] = {
    "l1, default λ": {"penalty": "l1"},
    "l1, λ 0.1": {"lam": 0.1},
    "l0, iht": {"sparsity": PER_SIGNAL},
    "l0, omp": {"sparsity": PER_SIGNAL, "solver": "omp"},
}


def planted(seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Noisy signals, and the atoms that they were made from."""
    random = np.random.default_rng(seed)
    atoms = random.standard_normal((N_ATOMS, N_FEATURES))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    chosen = np.argsort(random.random((N_SIGNALS, N_ATOMS)))[:, :PER_SIGNAL]
    signals = np.einsum("nk,nkm->nm", random.standard_normal(chosen.shape), atoms[chosen])
    return signals + random.normal(0, signals.std() / 10 ** (DECIBELS / 20), signals.shape), atoms


def main() -> None:
    print(f"\n### Planted atoms found at a correlation above {FOUND}, in {TRIALS} trials\n")
    print("| Coding | Mean | Worst trial | Seconds per trial |\n|---|---|---|---|")
    for name, options in CASES.items():
        learn_atoms(planted(0)[0], N_ATOMS, steps=1, **options)  # loads the kernels
        shares, start = [], time.perf_counter()
        for seed in range(TRIALS):
            signals, truth = planted(seed)
            atoms = learn_atoms(signals, N_ATOMS, seed=seed, threads=THREADS, **options)
            shares.append(np.mean(np.abs(truth @ atoms.T).max(axis=1) > FOUND))
        seconds = (time.perf_counter() - start) / TRIALS
        print(f"| {name} | {np.mean(shares):.1%} | {min(shares):.0%} | {seconds:.2f} |")


if __name__ == "__main__":
    main()
