import numpy as np
import pytest


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=1, keepdims=True)).astype(np.float32)


@pytest.fixture(scope="session")
def problem():
    """Build (signals, atoms) of unit norm. Both are smooth, so the atoms are coherent."""

    def build(n_signals=60, n_atoms=70, n_features=25, seed=0):
        random = np.random.default_rng(seed)
        spectrum = 1 / np.sqrt(1 + np.arange(n_features))
        signals, atoms = (random.normal(size=(n, n_features)) for n in (n_signals, n_atoms))
        return unit(signals * spectrum), unit(atoms * spectrum)

    return build
