"""Keeping atoms useful: of unit norm, in use, and unlike each other.

An atom is worth its uses times 1 − c², where c is its highest correlation with an atom that is used
more. A dead atom and a duplicate are both worth nothing, and so is the spare atom of a local
minimum in which another has to stand for two. With `signed` codes, −d duplicates d.
"""

from dictlearn_cli.compute.devices import Array, namespace_of

# An atom is replaced when it is worth less than this share of the mean.
WASTED_SHARE = 0.25
# A signal that correlates with an atom by more than this would only duplicate it.
_FAMILIAR = 0.95
_ROWS_AT_ONCE = 1024


def normalized(atoms: Array, positive: bool) -> Array:
    """The nearest atoms of unit norm, with no negative value if `positive`. None may be zero."""
    xp = namespace_of(atoms)
    if positive:
        # Clipping would leave nothing of an atom with no positive value, so that one is negated.
        atoms = xp.where(atoms.max(axis=1, keepdims=True) > 0, xp.maximum(atoms, 0), abs(atoms))
    return atoms / xp.sqrt(row_products(atoms, atoms))[:, None]


def row_products(left: Array, right: Array) -> Array:
    """The inner product of each pair of rows."""
    return namespace_of(left).einsum("nm,nm->n", left, right)


def wasted_atoms(atoms: Array, uses: Array, signed: bool, group_size: int = 1) -> Array:
    """The numbers of the atoms that are worth too little to keep. A group is judged as one."""
    xp = namespace_of(atoms)
    rank = xp.argsort(xp.argsort(uses.reshape(-1, group_size).sum(axis=1))).repeat(group_size)
    worth = uses.copy()
    for first in range(0, len(atoms), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        correlations = (atoms[rows] @ atoms.T) * (rank[rows, None] < rank)
        worth[rows] *= 1 - _highest(correlations, signed) ** 2
    worth = worth.reshape(-1, group_size).mean(axis=1).repeat(group_size)
    return xp.flatnonzero(worth < WASTED_SHARE * worth.mean())


def replacements(
    signals: Array, residuals: Array, atoms: Array, signed: bool, positive: bool
) -> Array:
    """The signals that would make new atoms, those with the largest residuals first."""
    worst_first = namespace_of(atoms).argsort(-row_products(residuals, residuals))
    candidates = signals[worst_first]
    candidates = normalized(candidates[row_products(candidates, candidates) > 1e-12], positive)
    return candidates[_highest(candidates @ atoms.T, signed) < _FAMILIAR]


def in_groups(candidates: Array, count: int, group_size: int) -> Array:
    """Up to `count` atoms: the first unit `candidates`, each with those most like it as its group.

    On photographs, groups that start from unrelated signals end with a higher objective.
    """
    if group_size == 1 or len(candidates) < group_size:
        return candidates[:count]
    xp, leaders = namespace_of(candidates), candidates[: -(-count // group_size)]
    nearest = [xp.argsort(-(candidates @ leader))[:group_size] for leader in leaders]
    return candidates[xp.concatenate(nearest)[:count]]


def _highest(correlations: Array, signed: bool) -> Array:
    return (abs(correlations) if signed else correlations).max(axis=1)
