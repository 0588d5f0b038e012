"""The entry point of sparse coding: prepare the atoms once, then code any number of signals."""

from typing import NamedTuple

import numpy as np

from dictlearn_cli.coding.codes import SparseCodes
from dictlearn_cli.coding.dense import rows_per_batch
from dictlearn_cli.coding.kernels.atoms import TOO_WIDE, UnitAtoms
from dictlearn_cli.coding.kernels.masked import Restricted
from dictlearn_cli.coding.kernels.refit import refit
from dictlearn_cli.coding.kernels.scratch import scratch
from dictlearn_cli.coding.penalties import penalty_of
from dictlearn_cli.coding.reference import restricted
from dictlearn_cli.compute.compiled import read_only
from dictlearn_cli.compute.devices import namespace_for
from dictlearn_cli.compute.parallel import run_in_slices
from dictlearn_cli.settings.coding import CodingSettings

# These four are round figures. They trade time against memory, and change no code.
INITIAL_WIDTH = 48  # Non-zeros per code. A signal that needs more is recoded with twice as many.
LONG_JOB, SAMPLE = 8192, 64  # From this many signals on, a sample of them sets the width.
MIN_SLICE = 64  # Handing fewer signals to another thread costs more than it saves.


class _Known(NamedTuple):
    """The masks of signals with missing values, and how many means are fitted for each."""

    values: np.ndarray
    free_means: int

    def of(self, rows: slice | np.ndarray) -> "_Known":
        return _Known(self.values[rows], self.free_means)


class Coder:
    """Codes signals with fixed atoms, (n_atoms, n_features) and of any norm.

    The settings are resolved, and every value that counts is finite. Threads may share a coder.
    On the CPU, a signal's code depends neither on the other signals nor on the number of threads.
    """

    def __init__(self, atoms: np.ndarray, settings: CodingSettings, device: str = "cpu") -> None:
        settings.check_fits(len(atoms), device)
        self.settings, self.xp = settings, namespace_for(device)
        self.n_atoms, self.n_features = atoms.shape
        self.penalty = penalty_of(settings)
        self.given_atoms = read_only(atoms)
        self.compiled = self.penalty.kernel is not None and device == "cpu"
        if self.penalty.kernel:
            self.unit_atoms = UnitAtoms.of(atoms, settings.ridge or 0, settings.group_size or 1)
        if not self.compiled:
            self.dense_atoms = self.xp.asarray(atoms, np.float32)

    def code(
        self,
        signals: np.ndarray,
        threads: int = 1,
        known: np.ndarray | None = None,
        free_means: int = 0,
    ) -> SparseCodes:
        """Code (n_signals, n_features) signals.

        With a boolean mask `known` of the same shape, only those values count, and the others may
        be anything. The mean of a signal that lacks values is uncertain, so with `free_means`
        channels, one for each is fitted along with its code; see `kernels/masked.py`.
        """
        if signals.shape[1:] != (self.n_features,):
            raise ValueError(f"signals of shape {signals.shape} need {self.n_features} features")
        if known is None:
            return self._code_all(read_only(signals), None, threads)
        if known.shape != signals.shape:
            raise ValueError(f"a mask of shape {known.shape} does not fit {signals.shape} signals")
        codes = SparseCodes.zeros(len(signals), 0, self.n_atoms)
        complete = np.asarray(known.all(axis=1))
        if complete.any():
            codes = codes.with_rows(complete, self.code(signals[complete], threads))
        if not complete.all():
            masks = _Known(np.ascontiguousarray(known[~complete], bool), free_means)
            incomplete = read_only(np.where(masks.values, signals[~complete], 0))
            codes = codes.with_rows(~complete, self._code_all(incomplete, masks, threads))
        return codes

    def _code_all(self, signals: np.ndarray, known: _Known | None, threads: int) -> SparseCodes:
        # The dense solvers have no masked form, so signals with missing values stay on the CPU.
        if self.compiled or (known and self.penalty.kernel):
            codes = self._code(signals, known, self._initial_width(signals, known), threads)
        elif known:
            codes = self._code_singly(signals, known)
        else:
            codes = self._code_densely(signals)
        # Only a penalty with a weight λ shrinks; l0 codes are least squares already.
        if self.settings.refit and self.settings.rules.weighted:
            self._refit(signals, known, codes, threads)
        return codes

    def _refit(
        self, signals: np.ndarray, known: _Known | None, codes: SparseCodes, threads: int
    ) -> None:
        def refit_slice(rows: slice) -> None:
            out = codes.indices[rows], codes.values[rows], codes.counts[rows]
            mask, free_means = known.of(rows) if known else (None, 0)
            positive = bool(self.settings.positive_codes)
            refit(signals[rows], self.given_atoms, out, positive, mask, free_means)

        run_in_slices(refit_slice, len(signals), threads, MIN_SLICE)

    def _initial_width(self, signals: np.ndarray, known: _Known | None) -> int:
        if self.settings.sparsity is not None and self.settings.max_error is None:
            return min(self.settings.sparsity, self.n_features)
        width = INITIAL_WIDTH
        if len(signals) >= LONG_JOB:
            rows = np.arange(0, len(signals), len(signals) // SAMPLE)
            width = 3 * int(self._code_rows(signals, known, rows, width, 1).counts.max()) // 2 + 4
        return min(width, self.n_atoms)

    def _code(
        self, signals: np.ndarray, known: _Known | None, width: int, threads: int
    ) -> SparseCodes:
        codes, kernel = SparseCodes.zeros(len(signals), width, self.n_atoms), self.penalty.kernel
        assert kernel is not None

        def code_slice(rows: slice) -> None:
            out = codes.indices[rows], codes.values[rows], codes.counts[rows]
            atoms = self._masked_atoms(known.of(rows)) if known else self.unit_atoms
            kernel(signals[rows], atoms, out)

        run_in_slices(code_slice, len(signals), threads, MIN_SLICE)
        (again,) = (codes.counts == TOO_WIDE).nonzero()
        if len(again) == 0:
            return codes
        return codes.with_rows(again, self._code_rows(signals, known, again, 2 * width, threads))

    def _code_rows(
        self,
        signals: np.ndarray,
        known: _Known | None,
        rows: np.ndarray,
        width: int,
        threads: int,
    ) -> SparseCodes:
        return self._code(read_only(signals[rows]), known and known.of(rows), width, threads)

    def _masked_atoms(self, known: _Known) -> UnitAtoms:
        ridge, group_size = float(self.settings.ridge or 0), self.settings.group_size or 1
        space = scratch(_space_to_restrict, self.unit_atoms)
        return self.unit_atoms.with_masks(known.values, known.free_means, ridge, group_size, space)

    def _code_singly(self, signals: np.ndarray, known: _Known) -> SparseCodes:
        """For a penalty without a kernel: each signal with its own restricted atoms."""
        codes = np.empty((len(signals), self.n_atoms), np.float32)
        for row, mask in enumerate(known.values):
            signal = restricted(signals[row : row + 1], mask, known.free_means)
            atoms = restricted(self.given_atoms, mask, known.free_means)
            codes[row] = self.penalty.solve(signal, atoms)[0]
        return SparseCodes.from_dense(codes)

    def _code_densely(self, signals: np.ndarray) -> SparseCodes:
        codes = SparseCodes.zeros(len(signals), 0, self.n_atoms)
        length = rows_per_batch(self.dense_atoms, self.settings)
        for start in range(0, len(signals), length):
            rows = slice(start, start + length)
            batch = self.xp.asarray(signals[rows], np.float32)
            dense = self.penalty.solve(batch, self.dense_atoms)
            codes = codes.with_rows(rows, SparseCodes.from_dense(dense))
        return codes


def _space_to_restrict(atoms: UnitAtoms, _capacity: int) -> Restricted:
    return Restricted.empty(atoms.panels.shape[1], len(atoms.gram))
