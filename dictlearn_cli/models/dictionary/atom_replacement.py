"""Normalising atoms, and replacing unused and duplicate ones by badly represented signals.

    score(d) = uses(d) · (1 − c²),   c = d's highest correlation with an atom that is used more

K-SVD (Aharon, Elad and Bruckstein 2006) replaces unused atoms and duplicates by two rules. This one
score is zero for both. With `signed` codes, −d is a duplicate of d.
"""

from dictlearn_cli.compute.devices import Array, namespace_of

# An atom is replaced if its score is under this share of the mean. A round figure: a higher one
# escapes more local minima, but discards more rare atoms.
MIN_SCORE_SHARE = 0.25
# A signal that correlates more with some atom would only duplicate it. A round figure.
_MAX_CORRELATION = 0.95
_ROWS_AT_ONCE = 1024  # Of the Gram matrix, to bound the memory.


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


def atoms_to_replace(atoms: Array, uses: Array, signed: bool, group_size: int = 1) -> Array:
    """The indices of the atoms whose score is too low. A group is scored as a whole."""
    xp = namespace_of(atoms)
    rank = xp.argsort(xp.argsort(uses.reshape(-1, group_size).sum(axis=1))).repeat(group_size)
    scores = uses.copy()
    for first in range(0, len(atoms), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        correlations = (atoms[rows] @ atoms.T) * (rank[rows, None] < rank)
        scores[rows] *= 1 - _highest(correlations, signed) ** 2
    scores = scores.reshape(-1, group_size).mean(axis=1).repeat(group_size)
    return xp.flatnonzero(scores < MIN_SCORE_SHARE * scores.mean())


def replacements(
    signals: Array, residuals: Array, atoms: Array, signed: bool, positive: bool
) -> Array:
    """The signals that would make new atoms, those with the largest residuals first."""
    worst_first = namespace_of(atoms).argsort(-row_products(residuals, residuals))
    candidates = signals[worst_first]
    candidates = normalized(candidates[row_products(candidates, candidates) > 1e-12], positive)
    return candidates[_highest(candidates @ atoms.T, signed) < _MAX_CORRELATION]


def in_groups(candidates: Array, count: int, group_size: int) -> Array:
    """Up to `count` atoms: the first unit `candidates`, each grouped with its nearest neighbours.

    On photographs, groups that start from unrelated signals end with a higher objective.
    """
    if group_size == 1 or len(candidates) < group_size:
        return candidates[:count]
    xp, leaders = namespace_of(candidates), candidates[: -(-count // group_size)]
    nearest = [xp.argsort(-(candidates @ leader))[:group_size] for leader in leaders]
    return candidates[xp.concatenate(nearest)[:count]]


def _highest(correlations: Array, signed: bool) -> Array:
    return (abs(correlations) if signed else correlations).max(axis=1)
