"""The entry point of sparse coding: prepare the atoms once, then code any number of signals."""

import numpy as np

from dictlearn_cli.coding.codes import SparseCodes
from dictlearn_cli.coding.dense import rows_per_batch
from dictlearn_cli.coding.kernels.atoms import TOO_WIDE, UnitAtoms
from dictlearn_cli.coding.kernels.refit import refit
from dictlearn_cli.coding.penalties import penalty_of
from dictlearn_cli.compute.compiled import read_only
from dictlearn_cli.compute.devices import namespace_for
from dictlearn_cli.compute.parallel import run_in_slices
from dictlearn_cli.settings.coding import CodingSettings

# These four are round figures. They trade time against memory, and change no code.
INITIAL_WIDTH = 48  # Non-zeros per code. A signal that needs more is recoded with twice as many.
LONG_JOB, SAMPLE = 8192, 64  # From this many signals on, a sample of them sets the width.
MIN_SLICE = 64  # Handing fewer signals to another thread costs more than it saves.


class Coder:
    """Codes signals with fixed atoms, (n_atoms, n_features) and of any norm.

    The settings are resolved, and every array is finite. Threads may share a coder. On the CPU, the
    code of a signal depends neither on the other signals nor on the number of threads.
    """

    def __init__(self, atoms: np.ndarray, settings: CodingSettings, device: str = "cpu") -> None:
        settings.check_fits(len(atoms), device)
        self.settings, self.xp = settings, namespace_for(device)
        self.n_atoms, self.n_features = atoms.shape
        self.penalty = penalty_of(settings)
        self.kernel = self.penalty.kernel if device == "cpu" else None
        self.given_atoms = read_only(atoms)
        self.atoms = (
            UnitAtoms.of(atoms, settings.ridge or 0, settings.group_size or 1)
            if self.kernel
            else self.xp.asarray(atoms, np.float32)
        )

    def code(
        self, signals: np.ndarray, threads: int = 1, known: np.ndarray | None = None
    ) -> SparseCodes:
        """Code (n_signals, n_features) signals.

        With a boolean mask `known` of the same shape, OMP fits only the known entries.
        """
        if signals.shape[1:] != (self.n_features,):
            raise ValueError(f"signals of shape {signals.shape} need {self.n_features} features")
        if known is not None:
            masks = self.settings.chosen_solver == "omp" and not self.settings.positive_codes
            if not masks or known.shape != signals.shape:
                raise ValueError("a mask has the signals' shape, and needs omp with signed codes")
            signals, known = np.where(known, signals, 0), np.array(known, bool, order="C")
        signals = read_only(signals)
        if self.kernel is None:
            codes = self._code_densely(signals)
        else:
            codes = self._code(signals, known, self._initial_width(signals, known), threads)
        # Only a penalty with a weight λ shrinks; l0 codes are least squares already.
        if self.settings.refit and self.settings.rules.weighted:
            self._refit(signals, codes, threads)
        return codes

    def _refit(self, signals: np.ndarray, codes: SparseCodes, threads: int) -> None:
        def refit_slice(rows: slice) -> None:
            out = codes.indices[rows], codes.values[rows], codes.counts[rows]
            refit(signals[rows], self.given_atoms, out, bool(self.settings.positive_codes))

        run_in_slices(refit_slice, len(signals), threads, MIN_SLICE)

    def _initial_width(self, signals: np.ndarray, known: np.ndarray | None) -> int:
        if self.settings.sparsity is not None and self.settings.max_error is None:
            return min(self.settings.sparsity, self.n_features)
        width = INITIAL_WIDTH
        if len(signals) >= LONG_JOB:
            rows = np.arange(0, len(signals), len(signals) // SAMPLE)
            width = 3 * int(self._code_rows(signals, known, rows, width, 1).counts.max()) // 2 + 4
        return min(width, self.n_atoms)

    def _code(
        self, signals: np.ndarray, known: np.ndarray | None, width: int, threads: int
    ) -> SparseCodes:
        codes, kernel = SparseCodes.zeros(len(signals), width, self.n_atoms), self.kernel
        assert kernel is not None

        def code_slice(rows: slice) -> None:
            out = codes.indices[rows], codes.values[rows], codes.counts[rows]
            kernel(signals[rows], self.atoms, None if known is None else known[rows], out)

        run_in_slices(code_slice, len(signals), threads, MIN_SLICE)
        again = np.flatnonzero(codes.counts == TOO_WIDE)
        if len(again) == 0:
            return codes
        return codes.with_rows(again, self._code_rows(signals, known, again, 2 * width, threads))

    def _code_rows(
        self,
        signals: np.ndarray,
        known: np.ndarray | None,
        rows: np.ndarray,
        width: int,
        threads: int,
    ) -> SparseCodes:
        mask = None if known is None else known[rows]
        return self._code(read_only(signals[rows]), mask, width, threads)

    def _code_densely(self, signals: np.ndarray) -> SparseCodes:
        codes = SparseCodes.zeros(len(signals), 0, self.n_atoms)
        length = rows_per_batch(self.atoms, self.settings)
        for start in range(0, len(signals), length):
            rows = slice(start, start + length)
            batch = self.xp.asarray(signals[rows], np.float32)
            dense = self.penalty.solve(batch, self.atoms)
            codes = codes.with_rows(rows, SparseCodes.from_dense(dense))
        return codes
