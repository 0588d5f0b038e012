"""Keeping atoms useful: of unit norm, in use, and unlike each other."""

from dictlearn_cli.devices import Array, namespace_of

# An atom is dead if it is used this much less than the average one.
DEAD_SHARE = 0.05
DUPLICATE_CORRELATION = 0.99
_ROWS_AT_ONCE = 1024


def normalized(atoms: Array, positive: bool) -> Array:
    """The nearest atoms of unit norm, with no negative value if `positive`. None may be zero."""
    xp = namespace_of(atoms)
    if positive:
        # Clipping would leave nothing of an atom with no positive value, so that one is negated.
        atoms = xp.where(atoms.max(axis=1, keepdims=True) > 0, xp.maximum(atoms, 0), abs(atoms))
    return atoms / xp.sqrt(xp.einsum("nm,nm->n", atoms, atoms))[:, None]


def wasted_atoms(atoms: Array, uses: Array, signed_codes: bool) -> Array:
    """The numbers of the atoms that are dead, or nearly equal to one that is used more.

    With `signed_codes`, an atom also duplicates its negative.
    """
    xp = namespace_of(atoms)
    wasted = uses < DEAD_SHARE * uses.mean()
    rank = xp.argsort(xp.argsort(uses))
    for first in range(0, len(atoms), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        correlations = atoms[rows] @ atoms.T
        alike = (abs(correlations) if signed_codes else correlations) > DUPLICATE_CORRELATION
        wasted[rows] |= (alike & (rank[rows, None] < rank)).any(axis=1)
    return xp.flatnonzero(wasted)


def worst_represented(signals: Array, residuals: Array, count: int) -> Array:
    """At most `count` signals, those with the largest residuals."""
    xp = namespace_of(signals)
    return signals[xp.argsort(-xp.einsum("nm,nm->n", residuals, residuals))[:count]]
