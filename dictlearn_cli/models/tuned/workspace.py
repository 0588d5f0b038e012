"""The scratch buffers of the kernels: rows with margins, in memory that each thread reuses."""

import threading
from typing import Any

import numpy as np

from dictlearn_cli.compute.compiled import kernel
from dictlearn_cli.compute.simd import aligned_zeros, padded
from dictlearn_cli.models.tuned.scales import Scales

# Patches at a time: a multiple of 3 LANES, and of the floats in a cache line.
CHUNK = 48
_LINE = 16  # float32 values in a cache line of 64 bytes
# Fresh pages would cost a small denoiser a third of its time, so each thread keeps its arrays.
_BUFFERS = threading.local()


def buffer_rows(purpose: Any, count: int, length: int) -> np.ndarray:
    """Uninitialised rows, with room for a last chunk after `length`.

    A row is an odd number of cache lines, so that rows do not compete for the same cache sets.
    """
    kept = vars(_BUFFERS)
    block, sizes, rows = kept.get(purpose, ((), None, None))
    if sizes != (count, length):
        pitch = padded(length + CHUNK, 2 * _LINE) + _LINE
        if len(block) < count * pitch:
            block = aligned_zeros(count * pitch)
        rows = block[: count * pitch].reshape(count, pitch)
        kept[purpose] = block, (count, length), rows
    return rows


class Evidence:
    """The earlier and the later evidence at one scale, with margins for the neighbours."""

    def __init__(self, n_atoms: int, rows: int, columns: int, scale: int) -> None:
        self.total, self.reach = rows * columns, columns + 1
        self.margin = padded(self.reach, _LINE)
        both = buffer_rows(("evidence", scale), 2 * n_atoms, self.total + 2 * self.margin)
        self.earlier, self.later = both[:n_atoms], both[n_atoms:]
        self.starts = np.arange(n_atoms) * self.later.shape[1] + self.margin

    def advance(self) -> None:
        """Make the later one the earlier, and repeat each of its ends beyond the other."""
        self.earlier, self.later = self.later, self.earlier
        first, last, reach = self.margin, self.margin + self.total, self.reach
        self.earlier[:, first - reach : first] = self.earlier[:, last - reach : last]
        self.earlier[:, last : last + reach] = self.earlier[:, first : first + reach]


class BufferedScales(Scales):
    """`Scales` whose evidence is an `Evidence`, pooled and lifted in place."""

    def __init__(self, image: np.ndarray, planes: int, n_atoms: int) -> None:
        first = Evidence(n_atoms, image.shape[0] // 2, image.shape[1] // 2, 0)
        first.later.fill(0)
        super().__init__(image, planes, first)

    def pooled(self) -> Evidence:
        fine, width = self.evidence, self.width
        coarse = Evidence(len(fine.later), fine.total // width // 2, width // 2, len(self.finer))
        self._exchange(fine, coarse, lift=False)
        return coarse

    def lifted(self, fine: Evidence) -> Evidence:
        self._exchange(fine, self.evidence, lift=True)
        return fine

    def _exchange(self, fine: Evidence, coarse: Evidence, *, lift: bool) -> None:
        margins = fine.margin, coarse.margin
        exchange_evidence(fine.later, coarse.later, margins, coarse.total, self.width, lift=lift)


def exchange_evidence(
    fine: np.ndarray,
    coarse: np.ndarray,
    margins: tuple[int, int],
    positions: int,
    width: int,
    *,
    lift: bool,
) -> None:
    """Make `coarse` the means of `fine`'s 2×2 blocks, by changing the first or, to `lift`, `fine`.

    `positions` counts the coarse patches, and `width` is that of the coarse image.
    """
    numbers = map(np.uint64, (*margins, 2 * positions // width, width // 2))
    _exchange(fine, coarse, *numbers, lift)


@kernel
def _exchange(
    fine: np.ndarray,
    coarse: np.ndarray,
    fine_margin: int,
    margin: int,
    rows: int,
    columns: int,
    lift: bool,
) -> None:
    """Indices are unsigned, which spares Numba its test for negative ones."""
    one, quarter = np.uint64(1), np.float32(0.25)
    width = columns + columns
    for atom in range(len(fine)):
        for row in range(rows):
            upper, small = fine_margin + row * (width + width), margin + row * columns
            for column in range(columns):
                a, c = upper + column + column, upper + column + column + width
                mean = quarter * (
                    fine[atom, a] + fine[atom, a + one] + fine[atom, c] + fine[atom, c + one]
                )
                if lift:
                    change = coarse[atom, small + column] - mean
                    fine[atom, a] += change
                    fine[atom, a + one] += change
                    fine[atom, c] += change
                    fine[atom, c + one] += change
                else:
                    coarse[atom, small + column] = mean
