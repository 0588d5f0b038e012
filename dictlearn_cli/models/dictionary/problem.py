"""Dictionary learning as a problem for the training loop.

    l1:     minimise the mean of ½‖x − aD‖² + λ‖a‖₁ + ½ρ‖a‖²
    group:  the same, with the sum of the groups' l2 norms for ‖a‖₁
    l0:     minimise the mean of ‖x − aD‖², with at most k non-zeros in a

over codes a and atoms D of unit norm. Each step codes a batch with D fixed, and follows the
gradient in D along the unit sphere (Olshausen and Field 1996; Mairal et al. 2010).
"""

import math
from collections.abc import Callable
from dataclasses import replace

from dictlearn_cli.compute.devices import Array, namespace_of
from dictlearn_cli.models.dictionary.atom_replacement import (
    atoms_to_replace,
    in_groups,
    normalized,
    replacements,
    row_products,
)
from dictlearn_cli.models.dictionary.batches import Batches
from dictlearn_cli.models.dictionary.fit import Fit
from dictlearn_cli.optimise.loop import Measures
from dictlearn_cli.optimise.state import NamedArrays
from dictlearn_cli.settings.coding import CodingSettings

# The gradient's scale; see `scale`. Chosen on the sample photographs, for both penalties, 32 to
# 1,024 atoms, patches of 5 to 28 pixels and batches of 1 to 4,096.
_CODE_WEIGHT, _ERROR_WEIGHT, _FLOOR_WEIGHT = 0.5, 1.3, 0.25

# l0 starts with this share more non-zeros, and drops them over this share of the run.
# Both are round figures.
_EXTRA_SPARSITY, _GRADED_SHARE = 0.5, 0.1

# Atoms are replaced every 10 steps, if the mean atom has 100 uses (so that counts are good to about
# 10%), and not in the last fifth of the run, in which new atoms converge. All are round figures.
_REPLACE_EVERY, _MIN_MEAN_USES, _REPLACE_UNTIL = 10, 100, 0.8


class DictionaryProblem:
    """`fit(signals, atoms, settings)` codes a batch; `coding` is resolved, in the data's units."""

    def __init__(
        self,
        batches: Batches,
        fit: Callable[[Array, Array, CodingSettings], Fit],
        coding: CodingSettings,
        n_atoms: int,
        positive_atoms: bool,
        steps: int,
    ) -> None:
        self.batches, self.fit, self.steps = batches, fit, steps
        self.positive_atoms = positive_atoms
        self.coding = replace(
            coding,
            lam=coding.lam and coding.lam / batches.unit,
            max_error=coding.max_error and coding.max_error / batches.unit,
            refit=False,  # The gradient holds only for codes that minimise the objective.
        )
        # A batch's gradient is noisy anyway, so its codes can be less exact than held-out ones.
        tolerance = max(coding.coding_tol, min(10 * coding.coding_tol, 0.1))
        self.batch_coding = replace(self.coding, coding_tol=tolerance)
        # At this length the average atom turns by 45° in one step, and forgets what it has learned.
        self.longest_step = max(math.sqrt(n_atoms), 4)

    def gradient(self, atoms: Array, step: int, memory: NamedArrays) -> tuple[Array, Measures]:
        signals = self.batches.draw(step)
        fit = self.fit(signals, atoms, self.coding_at(step, min(atoms.shape)))
        memory["uses"] = memory.get("uses", 0) + fit.uses
        error, gradient = _energy(fit.residuals), fit.gradient
        gradient -= row_products(gradient, atoms)[:, None] * atoms
        _track_curvature(fit, error, memory)
        gradient *= 1 / self.scale(memory)[:, None]
        return gradient, self._measures(signals, fit, error)

    def constrain(self, atoms: Array, step: int, memory: NamedArrays) -> Array:
        atoms = normalized(atoms, self.positive_atoms)
        due = (step + 1) % _REPLACE_EVERY == 0 and step + 1 <= _REPLACE_UNTIL * self.steps
        if due and memory["uses"].mean() >= _MIN_MEAN_USES:
            self._replace_atoms(atoms, step, memory.pop("uses"))
        return atoms

    def check(self, atoms: Array, memory: NamedArrays) -> None:
        if any((a.shape, a.dtype) != (atoms.shape[:1], atoms.dtype) for a in memory.values()):
            raise ValueError("resume does not match atoms")
        if not abs(row_products(atoms, atoms) ** 0.5 - 1).max() <= 1e-3:
            raise ValueError("the atoms in resume are not of unit norm")

    def evaluate(self, atoms: Array) -> Measures:
        signals = self.batches.held_out
        if not len(signals):
            return {}
        fit = self.fit(signals, atoms, self.coding)
        return self._measures(signals, fit, _energy(fit.residuals))

    def coding_at(self, step: int, max_sparsity: int) -> CodingSettings:
        """l0 starts with more non-zeros, up to `max_sparsity`, so that every atom gets some use."""
        sparsity, left = self.coding.sparsity, 1 - step / (_GRADED_SHARE * self.steps)
        if sparsity is None or sparsity >= max_sparsity or left <= 0:
            return self.batch_coding
        raised = sparsity + math.ceil(_EXTRA_SPARSITY * sparsity * left)
        return replace(self.batch_coding, sparsity=min(raised, max_sparsity))

    def scale(self, memory: NamedArrays) -> Array:
        """A diagonal preconditioner: each atom's gradient is divided by it, so one rate fits all.

        The floor limits the step of a rarely used atom in a small batch.
        """
        running = memory["scale"]
        # The full batch size gives the patches of a short last batch the weight of any other.
        return self.batches.size * running + _FLOOR_WEIGHT * running.sum() + 1e-12

    def _replace_atoms(self, atoms: Array, step: int, uses: Array) -> None:
        signed, size = not self.coding.positive_codes, self.coding.group_size or 1
        replaced = atoms_to_replace(atoms, uses, signed, size)
        if len(replaced):
            signals = self.batches.draw(step)
            fit = self.fit(signals, atoms, self.coding)
            signals = signals if fit.filled is None else fit.filled
            fresh = replacements(signals, fit.residuals, atoms, signed, self.positive_atoms)
            fresh = in_groups(fresh, len(replaced), size)
            atoms[replaced[: len(fresh)]] = fresh

    def _measures(self, signals: Array, fit: Fit, error: float) -> Measures:
        if fit.known_share < 1:
            signals = namespace_of(signals).nan_to_num(signals)
        objective, total = error, _energy(signals)
        if self.coding.lam is not None:
            ridge = (self.coding.ridge or 0) * float(fit.energy.sum())
            objective = (error + ridge) / 2 + self.coding.lam * float(fit.magnitude.sum())
        return {
            "objective": objective * self.batches.unit**2 / (len(signals) * fit.known_share),
            "relative_error": math.sqrt(error / total) if total else 0.0,
            "nonzeros": float(fit.uses.sum()) / len(signals),
        }


def _track_curvature(fit: Fit, error: float, memory: NamedArrays) -> None:
    """Keep a running mean, per signal, of the curvature of the loss in each atom.

    That is the sum of the squares of the atom's code entries. Its share of the squared error is
    added, since the residuals are the noise in its gradient.
    """
    error_share = error / (fit.uses.sum() + 1e-9)
    latest = _CODE_WEIGHT * fit.energy + _ERROR_WEIGHT * error_share * fit.uses
    latest /= len(fit.residuals)
    memory["scale"] = (memory.get("scale", latest) + latest) / 2


def _energy(rows: Array) -> float:
    return float(rows.ravel() @ rows.ravel())
