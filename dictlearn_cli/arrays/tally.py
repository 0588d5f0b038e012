"""Sums over coded signals, from which `encode` and `score` report how good the codes are."""

import math
import operator
from typing import NamedTuple


class Tally(NamedTuple):
    """Only known values count, and only signals that have any."""

    signals: float = 0  # Σ x², as the solver sees them
    residuals: float = 0  # Σ (x − aD)², likewise
    errors: float = 0  # the same in the input's units
    n_values: int = 0
    n_codes: int = 0
    n_nonzeros: int = 0
    objectives: float = 0  # each signal's, times its number of known values

    def plus(self, other: "Tally") -> "Tally":
        return Tally(*map(operator.add, self, other))

    @property
    def relative_error(self) -> float:
        """‖X − AD‖ / ‖X‖, as `train` reports it."""
        return math.sqrt(self.residuals / self.signals) if self.signals else 0.0

    @property
    def rms_error(self) -> float:
        """Of a value in a patch. Averaging overlapping patches can only lower it."""
        return math.sqrt(self.errors / max(self.n_values, 1))

    @property
    def objective(self) -> float:
        """The mean over the signals; NaN if there is none."""
        return self.objectives / self.n_values if self.n_values else math.nan

    @property
    def nonzeros(self) -> float:
        return self.n_nonzeros / max(self.n_codes, 1)
