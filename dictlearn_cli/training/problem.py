"""Dictionary learning as a problem for the training loop.

    l1:  minimise the mean of ½‖x − aD‖² + λ‖a‖₁
    l0:  minimise the mean of ‖x − aD‖², with at most k non-zeros in a

over codes a and atoms D of unit norm. Each step codes a batch with D fixed, and follows the
gradient in D along the unit sphere (Olshausen and Field 1996; Mairal et al. 2010).
"""

import math
from collections.abc import Callable
from dataclasses import replace

from dictlearn_cli.devices import Array, namespace_of
from dictlearn_cli.settings.coding import CodingSettings
from dictlearn_cli.training.batches import Batches
from dictlearn_cli.training.fit import Fit
from dictlearn_cli.training.loop import Measures
from dictlearn_cli.training.state import NamedArrays
from dictlearn_cli.training.upkeep import normalized, wasted_atoms, worst_represented

ENERGY_MEMORY = 0.9
FLOOR = 1.0
POWER = 0.0
FIRST_SPARSITY = 1.5
GRADED_SHARE = 0.25
UPKEEP_SHARE = 0.8
UPKEEP_STEPS = 10
UPKEEP_USES = 100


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
        self.n_atoms, self.positive_atoms = n_atoms, positive_atoms
        self.coding = replace(
            coding,
            lam=coding.lam and coding.lam / batches.unit,
            max_error=coding.max_error and coding.max_error / batches.unit,
        )
        # At this length the average atom is thrown clean across the sphere, and all is forgotten.
        self.longest_step = 2 * math.sqrt(n_atoms)

    def gradient(self, atoms: Array, step: int, memory: NamedArrays) -> tuple[Array, Measures]:
        xp = namespace_of(atoms)
        signals = self.batches.at(step)
        fit = self.fit(signals, atoms, self.coding_at(step))
        memory["uses"] = memory.get("uses", 0) + fit.uses
        along_sphere = fit.gradient - xp.einsum("nm,nm->n", fit.gradient, atoms)[:, None] * atoms
        return along_sphere / self._curvature(fit, memory), self._measures(signals, fit)

    def constrain(self, atoms: Array, step: int, memory: NamedArrays) -> Array:
        atoms = normalized(atoms, self.positive_atoms)
        due = (step + 1) % UPKEEP_STEPS == 0 and step < UPKEEP_SHARE * self.steps
        if due and memory["uses"].mean() >= UPKEEP_USES:
            self._replace_wasted(atoms, step, memory.pop("uses"))
        return atoms

    def evaluate(self, atoms: Array) -> Measures:
        signals = self.batches.held_out
        if not len(signals):
            return {}
        return self._measures(signals, self.fit(signals, atoms, self.coding))

    def coding_at(self, step: int) -> CodingSettings:
        """l0 starts with more non-zeros than it ends with, so that every atom gets some use."""
        sparsity, left = self.coding.sparsity, 1 - step / (GRADED_SHARE * self.steps)
        if sparsity is None or left <= 0:
            return self.coding
        raised = sparsity + math.ceil((FIRST_SPARSITY - 1) * sparsity * left)
        return replace(self.coding, sparsity=min(raised, self.n_atoms))

    def _curvature(self, fit: Fit, memory: NamedArrays) -> Array:
        energy = fit.energy / len(fit.residuals)
        memory["energy"] = (
            ENERGY_MEMORY * memory.get("energy", energy) + (1 - ENERGY_MEMORY) * energy
        )
        mean = memory["energy"].mean()
        own = (0.9 * memory["energy"] / mean + 0.1) ** POWER
        return (mean * (self.batches.size * own + FLOOR * self.n_atoms) + 1e-12)[:, None]

    def _replace_wasted(self, atoms: Array, step: int, uses: Array) -> None:
        wasted = wasted_atoms(atoms, uses, signed_codes=not self.coding.positive_codes)
        if len(wasted):
            signals = self.batches.at(step)
            residuals = self.fit(signals, atoms, self.coding).residuals
            worst = worst_represented(signals, residuals, len(wasted))
            atoms[wasted[: len(worst)]] = normalized(worst, self.positive_atoms)

    def _measures(self, signals: Array, fit: Fit) -> Measures:
        error, total = (float(a.ravel() @ a.ravel()) for a in (fit.residuals, signals))
        lam = self.coding.lam
        objective = error if lam is None else error / 2 + lam * float(fit.magnitude.sum())
        return {
            "objective": objective * self.batches.unit**2 / len(signals),
            "relative_error": math.sqrt(error / total),
            "nonzeros": float(fit.uses.sum()) / len(signals),
        }
