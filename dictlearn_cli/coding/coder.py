"""The one way into sparse coding: prepare the atoms once, then code any number of signals."""

import numpy as np

from dictlearn_cli.coding.codes import SparseCodes
from dictlearn_cli.coding.dense import dense_codes
from dictlearn_cli.settings.coding import CodingSettings


class Coder:
    """Codes signals with fixed (n_atoms, n_features) atoms. Threads may share one."""

    def __init__(self, atoms: np.ndarray, settings: CodingSettings, device: str = "cpu") -> None:
        self.atoms, self.settings = atoms, settings

    def code(
        self, signals: np.ndarray, threads: int = 1, known: np.ndarray | None = None
    ) -> SparseCodes:
        """Code finite (n_signals, n_features) signals."""
        return SparseCodes.from_dense(dense_codes(signals, self.atoms, self.settings))
