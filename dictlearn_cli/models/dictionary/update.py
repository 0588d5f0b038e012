"""Updating a dictionary from new signals, without the old ones and without reordering its atoms.

    minimise  Σ over the new signals of their objective  +  ½ κ N Σⱼ eⱼ ‖dⱼ − d̄ⱼ‖²

The second term stands for the N earlier signals. The atoms d̄ that were learned from those minimise
their objective, which near d̄ is therefore a quadratic bowl. For fixed codes its curvature in atom j
is eⱼ = E[aⱼ²], the diagonal of the matrix A that Mairal, Bach, Ponce and Sapiro (2010) accumulate.
So an atom that mattered much is held firmly, and one that was hardly used is free to move.

A constraint keeps the meaning of the atoms over any number of updates: most of them stay within a
cone around their reference, which is what the first training made of them.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from dictlearn_cli.compute.devices import Array, namespace_of
from dictlearn_cli.models.dictionary.atom_replacement import normalized, row_products
from dictlearn_cli.models.dictionary.problem import DictionaryProblem
from dictlearn_cli.optimise.loop import Measures
from dictlearn_cli.optimise.state import NamedArrays

# κ. Codes adapt when their atoms move, so the true curvature is lower than that for fixed codes.
# Chosen by trial on the sample photographs and on text, for l1 and l0.
_CURVATURE_SHARE = 0.35
# The cone's half angle: a round figure, at which an atom correlates by 0.9 with its reference.
_WIDEST_TURN = math.radians(25)
# The atoms that may leave the cone, to stand for what is new in kind. With none, updates got 56 to
# 66% of the gain of training afresh in those trials, and with this share 67 to 82%.
_FREE_SHARE = 0.15


@dataclass(frozen=True)
class Statistics:
    """All that is remembered of the signals that a dictionary was learned from."""

    count: float  # N, less what was forgotten
    energy: np.ndarray  # e, float64 (n_atoms,), in the squared units of the signals
    usage: np.ndarray  # (n_atoms,): the share of the signals whose codes use each atom
    reference: np.ndarray  # float32 (n_atoms, n_features), of unit norm

    def forgetting(self, share: float, atoms: np.ndarray) -> "Statistics":
        """With `share` less weight, and the reference moved that far towards today's `atoms`."""
        if not share:
            return self
        reference = normalized((1 - share) * self.reference + share * atoms, positive=False)
        return replace(self, count=(1 - share) * self.count, reference=reference)

    def joined(self, new: "Statistics") -> "Statistics":
        """The means over both sets of signals. The reference stays."""
        count = self.count + new.count
        share = new.count / count
        energy = (1 - share) * self.energy + share * new.energy
        usage = (1 - share) * self.usage + share * new.usage
        return Statistics(count, energy, usage, self.reference)


class UpdateProblem:
    """The `problem` of `count` new signals, and the `earlier` ones, which gave `start`."""

    def __init__(
        self, problem: DictionaryProblem, count: float, earlier: Statistics, start: Array
    ) -> None:
        xp, batches = namespace_of(start), problem.batches
        self.problem, self.start, self.reference = problem, start, xp.asarray(earlier.reference)
        self.longest_step = problem.longest_step
        self.check, self.evaluate = problem.check, problem.evaluate
        # A step sums its gradient over one batch, so it takes that share of the earlier signals.
        per_batch = _CURVATURE_SHARE * earlier.count * batches.size / count
        self.curvature = xp.asarray(per_batch * earlier.energy / batches.unit**2, np.float32)

    def gradient(self, atoms: Array, step: int, memory: NamedArrays) -> tuple[Array, Measures]:
        """The sum of both terms' gradients, divided by the sum of their curvatures."""
        of_new, measures = self.problem.gradient(atoms, step, memory)
        of_earlier = atoms - self.start
        of_earlier -= row_products(of_earlier, atoms)[:, None] * atoms  # along the unit sphere
        scale = self.problem.scale(memory)
        share = (scale / (scale + self.curvature))[:, None]
        return share * of_new + (1 - share) * of_earlier, measures

    def constrain(self, atoms: Array, step: int, memory: NamedArrays) -> Array:
        """No atom is replaced, since that would change what its entries of the codes mean."""
        return within_cones(normalized(atoms, self.problem.positive_atoms), self.reference)


def within_cones(atoms: Array, reference: Array) -> Array:
    """Turn unit atoms back to the edge of their cones, except for those that are farthest out."""
    xp = namespace_of(atoms)
    angles = xp.arccos(row_products(atoms, reference).clip(-1, 1))
    held = xp.argsort(-angles)[int(_FREE_SHARE * len(atoms)) :]
    outside = held[angles[held] > _WIDEST_TURN]
    # Spherical interpolation. Both weights are positive, so non-negative atoms stay so.
    excess = xp.sin(angles[outside] - _WIDEST_TURN)[:, None]
    turned = excess * reference[outside] + math.sin(_WIDEST_TURN) * atoms[outside]
    atoms[outside] = normalized(turned, positive=False)
    return atoms
