"""Signals, split into held-out ones and mini-batches that are reshuffled each epoch."""

import math
from typing import Any

import numpy as np

from dictlearn_cli.arrays.preprocessing import whole_norms
from dictlearn_cli.compute.devices import Array
from dictlearn_cli.optimise.randomness import Purpose, generator
from dictlearn_cli.settings.errors import NothingToLearn
from dictlearn_cli.settings.training import MAX_HELD_OUT

# A batch of more values is not drawn ahead, to spare the memory. A round figure.
_MAX_AHEAD = 2**22


class Batches:
    """`Examples`: rows divided by `unit`, so that training sees the same numbers at any scale.

    All-zero signals have no gradient and are left out. The array is copied once to `xp`'s device.
    NaN marks a missing value.
    """

    def __init__(
        self, signals: np.ndarray, batch_size: int, held_out: float, seed: int, xp: Any = np
    ) -> None:
        norms = whole_norms(signals).astype(np.float64)
        rows = generator(seed, Purpose.HOLDING_OUT).permutation(np.flatnonzero(norms))
        if not len(rows):
            raise NothingToLearn(
                "there is nothing to learn from, since every patch is flat or zero; "
                "give data with some detail"
            )
        self.rms_norm = math.sqrt(np.square(norms).sum() / len(rows))
        self.largest_norm = float(norms.max())
        self.has_missing_values = bool(np.isnan(signals.max()))
        self.unit = 2.0 ** round(math.log2(self.rms_norm))  # a power of two divides exactly
        self._signals, self._seed, self._xp = xp.asarray(signals), seed, xp
        aside = min(int(held_out * len(rows)), MAX_HELD_OUT)
        self.held_out = self._take(rows[:aside])
        self._rows = rows[aside:]
        self.count = len(self._rows)
        self.size = min(batch_size, self.count)
        self.steps_per_epoch = math.ceil(self.count / self.size)
        self._epoch, self._order = -1, self._rows
        self._next_step, self._ahead = 0, dict[int, Array]()

    def draw(self, step: int) -> Array:
        """The batch of a step. The last of an epoch may be short."""
        ready = self._ahead.pop(step, None)
        self._next_step = step + 1
        return self._drawn(step) if ready is None else ready

    def draw_ahead(self) -> None:
        """Have the next step's batch ready. A thread that would otherwise wait may call this."""
        is_small = self.size * self._signals.shape[1] <= _MAX_AHEAD
        if is_small and self._next_step not in self._ahead:
            self._ahead = {self._next_step: self._drawn(self._next_step)}

    def _drawn(self, step: int) -> Array:
        epoch, number = divmod(step, self.steps_per_epoch)
        if epoch != self._epoch:
            shuffled = generator(self._seed, Purpose.SHUFFLING, epoch).permutation(self._rows)
            self._epoch, self._order = epoch, self._xp.asarray(shuffled)
        return self._take(self._order[number * self.size : (number + 1) * self.size])

    def sample(self, count: int) -> Array:
        """A fixed random choice of at most `count` training signals."""
        return self._take(self._rows[:count])

    def _take(self, rows: Array) -> Array:
        taken = self._signals.take(self._xp.asarray(rows), axis=0)
        if self.unit != 1:
            taken /= self.unit
        return taken
