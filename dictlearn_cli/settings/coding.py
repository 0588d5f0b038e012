"""Settings of sparse coding, and of the device that computes."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import NamedTuple

from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.fields import COUNT, Choice, Number, Settings, setting, switch
from dictlearn_cli.settings.warning import warn


class PenaltyRules(NamedTuple):
    """What must be known of a penalty before NumPy is imported."""

    solvers: tuple[str, ...]  # the first is its default
    weighted: bool  # by λ; otherwise it is limited by sparsity


# Each has a module of its name in `coding/penalties/`. A solver implies the first that has it.
PENALTIES = {
    "l1": PenaltyRules(("fista", "active-set"), weighted=True),
    "l0": PenaltyRules(("iht", "omp"), weighted=False),
    "group": PenaltyRules(("fista",), weighted=True),
}
SOLVERS = tuple(dict.fromkeys(solver for rules in PENALTIES.values() for solver in rules.solvers))
# These can work on dense matrices of codes, so they also run on a GPU.
DENSE_SOLVERS = ("fista", "iht")
# Mairal et al. (2010) take λ = 1.2 / √m for signals of m entries and unit norm.
LAMBDA_PER_RMS = 1.2
# A round number of non-zeros for 8x8 patches. More lower the error, and take longer.
DEFAULT_SPARSITY = 10
# The solvers hold the Gram matrix of the atoms: 1 GiB at this size.
MAX_ATOMS = 16384


@dataclass(frozen=True)
class CodingSettings(Settings):
    """Sparse coding"""

    penalty: str | None = setting(
        None,
        Choice(tuple(PENALTIES)),
        "l1 minimises ½‖x − aD‖² + λ‖a‖₁; l0 limits the number of non-zeros; group has λ times "
        "the norms of groups of entries. Left out, it is l1 unless other settings imply another.",
    )
    lam: float | None = setting(
        None,
        Number(0),
        "Weight λ of the l1 or group penalty. Left out, it is the dictionary's, "
        f"or {LAMBDA_PER_RMS} × the RMS value of the patches.",
        name="lambda",
    )
    sparsity: int | None = setting(
        None,
        COUNT,
        "Most non-zeros in an l0 code. Left out, it is the dictionary's, "
        f"or {DEFAULT_SPARSITY} (fewer for small patches).",
    )
    solver: str | None = setting(
        None,
        Choice(SOLVERS),
        "For l1, fista (the default) or the exact active-set; for l0, iht (the default) or omp; "
        "for group, fista.",
    )
    max_error: float | None = setting(
        None, Number(0), "With omp, add atoms until the RMS error per pixel is this or less."
    )
    positive_codes: bool | None = setting(None, switch, "Allow no negative entry in a code.")
    ridge: float | None = setting(
        None, Number(0), "Add ½ · ridge · ‖a‖² to the l1 or group penalty: the elastic net."
    )
    group_size: int | None = setting(
        None, COUNT, "Consecutive atoms that the group penalty uses or leaves out together."
    )
    refit: bool | None = setting(
        None,
        switch,
        "Undo the shrinkage of codes by least squares on the atoms that they use. "
        "If left out, encode does so for image patches, but not for vectors or whole pictures. "
        "train only stores this, for encode.",
    )
    coding_iterations: int = setting(
        10_000, Number(1, 10**9, whole=True), "Most iterations of fista or iht for one patch."
    )
    coding_tol: float = setting(
        0.01,
        Number(0, 1, open_high=True),
        "fista stops once the optimality condition holds to within this fraction of λ.",
    )

    def check(self) -> None:
        penalty = self.chosen_penalty
        cause = next(iter(self._penalty_constraints()), f"penalty is {penalty}")
        if self.solver and self.solver not in self.rules.solvers:
            raise SettingsError(
                f"solver {self.solver} is for the {_penalties_of(self.solver)[0]} penalty, "
                f"but {cause}; leave one of them out"
            )
        if self.max_error is not None and (self.rules.weighted or self.solver not in (None, "omp")):
            other = f"solver is {self.solver}" if self.solver else cause
            raise SettingsError(f"max-error needs solver omp, but {other}; leave one of them out")
        if self.group_size is not None and penalty != "group":
            raise SettingsError(
                f"group-size needs penalty group, but {cause}; leave one of them out"
            )
        if self.ridge and not self.rules.weighted:
            raise SettingsError(
                f"ridge needs penalty l1 or group, but {cause}; leave one of them out"
            )

    def check_fits(self, n_atoms: int, device: str = "cpu") -> None:
        """Refuse settings that cannot code with this many atoms, or on this device."""
        if n_atoms > MAX_ATOMS:
            raise SettingsError(f"{n_atoms} atoms are past the limit of {MAX_ATOMS}; use fewer")
        if self.sparsity is not None and self.sparsity > n_atoms:
            raise SettingsError(
                f"sparsity is {self.sparsity}, but there are only {n_atoms} atoms; "
                "lower sparsity or use more atoms"
            )
        if self.chosen_penalty == "group" and self.group_size is None:
            raise SettingsError("penalty is group, but there is no group-size; give one, such as 4")
        if n_atoms % (self.group_size or 1):
            raise SettingsError(
                f"group-size is {self.group_size}, which does not divide the {n_atoms} atoms; "
                "change one of them"
            )
        if device != "cpu" and self.chosen_solver not in DENSE_SOLVERS:
            raise SettingsError(
                f"solver {self.chosen_solver} does not run on device {device}; "
                f"choose solver {' or '.join(DENSE_SOLVERS)}, or device cpu"
            )

    @cached_property
    def chosen_penalty(self) -> str:
        """The penalty that was given or implied, or else the default."""
        return self._possible_penalties()[0]

    @property
    def rules(self) -> PenaltyRules:
        return PENALTIES[self.chosen_penalty]

    @property
    def follows_data(self) -> bool:
        """Whether λ is to be derived from the RMS value of the signals."""
        return self.rules.weighted and self.lam is None

    @property
    def chosen_solver(self) -> str:
        """The solver that was given or implied, or else the penalty's default."""
        if self.max_error is not None:
            return "omp"
        return self.solver or self.rules.solvers[0]

    def _penalty_constraints(self) -> dict[str, tuple[str, ...]]:
        """Each given setting that limits the penalty, by precedence, with those that it allows."""
        weighted = tuple(name for name, rules in PENALTIES.items() if rules.weighted)
        constraints = (
            ("penalty", self.penalty, (self.penalty or "",)),
            ("group-size", self.group_size, ("group",)),
            ("solver", self.solver, _penalties_of(self.solver)),
            ("max-error", self.max_error, ("l0",)),
            ("lambda", self.lam, weighted),
            ("sparsity", self.sparsity, ("l0",)),
            ("ridge", self.ridge or None, weighted),
        )
        return {
            f"{name} is {value}": allowed
            for name, value, allowed in constraints
            if value is not None
        }

    def _possible_penalties(self) -> tuple[str, ...]:
        return next(iter(self._penalty_constraints().values()), tuple(PENALTIES))

    def following(self, stored: "CodingSettings") -> "CodingSettings":
        """Fill what was left out from a dictionary's settings, as far as they still apply."""
        inherited = asdict(stored)
        if stored.chosen_penalty not in self._possible_penalties():
            inherited = {"positive_codes": stored.positive_codes, "refit": stored.refit}
        elif self.max_error is not None:
            inherited.update(solver=None, sparsity=None)
        elif self.sparsity is not None or self.solver == "iht":
            inherited.update(max_error=None)
        left_out = {name: value for name, value in inherited.items() if getattr(self, name) is None}
        return replace(self, **left_out)

    def resolved(self, n_atoms: int, n_features: int, rms: float) -> "CodingSettings":
        """Decide all that was left out, for signals whose entries have this RMS value.

        What the penalty does not use becomes None. With `max_error`, `sparsity` may stay None.
        """
        self.check_fits(n_atoms)
        lam, sparsity = self.lam, self.sparsity
        if self.rules.weighted:
            if sparsity is not None:
                warn(f"sparsity has no effect with penalty {self.chosen_penalty}")
            lam, sparsity = LAMBDA_PER_RMS * rms if lam is None else lam, None
        else:
            if lam is not None:
                warn(f"lambda has no effect with penalty {self.chosen_penalty}")
            lam = None
            if sparsity is None and self.max_error is None:
                sparsity = min(DEFAULT_SPARSITY, n_atoms, max(1, n_features // 4))
        return replace(
            self,
            penalty=self.chosen_penalty,
            solver=self.chosen_solver,
            lam=lam,
            sparsity=sparsity,
            positive_codes=bool(self.positive_codes),
            ridge=self.ridge or 0.0 if self.rules.weighted else None,
            refit=bool(self.refit),
        )


def _penalties_of(solver: str | None) -> tuple[str, ...]:
    return tuple(name for name, rules in PENALTIES.items() if solver in rules.solvers)


@dataclass(frozen=True)
class DeviceSettings(Settings):
    """Device"""

    device: str = setting(
        "cpu", Choice(("cpu", "cuda")), "Where to compute; cuda needs an NVIDIA GPU and CuPy."
    )
