"""Everything that a run carries from one step to the next."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dictlearn_cli.compute.devices import Array, to_host

NamedArrays = dict[str, Array]
History = dict[str, list[float]]


@dataclass
class TrainingState:
    """Restoring this record resumes a run exactly, since batches depend on the step alone."""

    weights: Array
    optimiser: NamedArrays = field(default_factory=dict)  # such as velocity and gains
    memory: NamedArrays = field(default_factory=dict)  # the problem's own, such as atom usage
    history: History = field(default_factory=dict)  # named columns, one row per evaluation
    recent: History = field(default_factory=dict)  # batch measures since the last evaluation
    step: int = 0
    step_length: float = math.inf  # of the last step
    seconds: float = 0.0  # since the last start; never stored, so that equal runs give equal files

    def shapes(self) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
        """The shapes and types that the model and the optimiser fix."""
        arrays = self.optimiser | {"weights": self.weights}
        return {name: (array.shape, array.dtype) for name, array in arrays.items()}

    def columns(self) -> dict[str, np.ndarray]:
        """The history, as a model keeps it."""
        return {name: np.array(column) for name, column in self.history.items()}

    def to_arrays(self) -> dict[str, np.ndarray]:
        """Host arrays under names such as `optimiser/velocity`, ready to be stored."""
        arrays = {
            "weights": to_host(self.weights),
            "step": np.array(self.step),
            "step_length": np.array(self.step_length),
        }
        for part in ("optimiser", "memory"):
            arrays |= {f"{part}/{name}": to_host(a) for name, a in getattr(self, part).items()}
        for part in ("history", "recent"):
            arrays |= {f"{part}/{name}": np.array(a) for name, a in getattr(self, part).items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], xp: Any = np) -> "TrainingState":
        """The inverse of `to_arrays`, onto the device of the array namespace `xp`."""

        def part(name: str) -> dict[str, np.ndarray]:
            prefix = f"{name}/"
            return {k.removeprefix(prefix): a for k, a in arrays.items() if k.startswith(prefix)}

        return cls(
            weights=xp.array(arrays["weights"]),
            optimiser={name: xp.array(a) for name, a in part("optimiser").items()},
            memory={name: xp.array(a) for name, a in part("memory").items()},
            history={name: a.tolist() for name, a in part("history").items()},
            recent={name: a.tolist() for name, a in part("recent").items()},
            step=int(arrays["step"]),
            step_length=float(arrays["step_length"]),
        )
