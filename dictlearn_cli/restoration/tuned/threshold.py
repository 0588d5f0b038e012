"""Firm thresholding and its derivatives, element by element.

Each formula is written once, in operators alone. CuPy fuses it into one GPU kernel, and Numba
inlines it into one pass over the arrays.
"""

from typing import Any

import numpy as np

from dictlearn_cli.compiled import kernel, loop
from dictlearn_cli.devices import Array, elementwise, namespace_of

# No more than this is taken from a coefficient, in units of the noise.
LIMIT = np.float32(8)


def _removed(u: Any, e: Any) -> Any:
    """clip(u, −LIMIT, LIMIT) · (1 − clip(e, 0, 1))"""
    bounded = u * (u < LIMIT) * (u > -LIMIT) + (u >= LIMIT) * LIMIT - (u <= -LIMIT) * LIMIT
    return (bounded - bounded * e * (e > 0)) * (e < 1)


def _evidence_slope(u: Any, e: Any, slope: Any) -> Any:
    bounded = u * (u < LIMIT) * (u > -LIMIT) + (u >= LIMIT) * LIMIT - (u <= -LIMIT) * LIMIT
    return -slope * bounded * (e > 0) * (e < 1)


def _coefficient_slope(u: Any, e: Any, slope: Any, magnitude_slope: Any) -> Any:
    direct = (slope - slope * e * (e > 0)) * (e < 1) * (u < LIMIT) * (u > -LIMIT)
    return direct + magnitude_slope * (u > 0) - magnitude_slope * (u < 0)


_FORMULAS: tuple[Any, ...] = (_removed, _evidence_slope, _coefficient_slope)
_fused_removed, _fused_evidence_slope, _fused_coefficient_slope = map(elementwise, _FORMULAS)
_inline_removed, _inline_evidence_slope, _inline_coefficient_slope = map(loop, _FORMULAS)


def threshold(coefficients: Array, evidence: Array, memory: Array, earlier: Array) -> Array:
    """Add the remembered evidence to `evidence`, and return what to take from `coefficients`."""
    if namespace_of(coefficients) is not np:
        evidence += memory * earlier
        return _fused_removed(coefficients, evidence)
    removed = np.empty_like(coefficients)
    _threshold(coefficients, evidence, memory, earlier, removed)
    return removed


def back_to_evidence(
    coefficients: Array, evidence: Array, removed_slope: Array, evidence_slope: Array
) -> None:
    """Add to `evidence_slope` what reaches it through the removed part."""
    if namespace_of(coefficients) is not np:
        evidence_slope += _fused_evidence_slope(coefficients, evidence, removed_slope)
    else:
        _back_to_evidence(coefficients, evidence, removed_slope, evidence_slope)


def back_to_coefficients(
    coefficients: Array, evidence: Array, removed_slope: Array, magnitude_slope: Array
) -> Array:
    """The slope by the coefficients, which act directly and through their magnitudes."""
    if namespace_of(coefficients) is not np:
        return _fused_coefficient_slope(coefficients, evidence, removed_slope, magnitude_slope)
    slope = np.empty_like(coefficients)
    _back_to_coefficients(coefficients, evidence, removed_slope, magnitude_slope, slope)
    return slope


@kernel
def _threshold(u: Array, evidence: Array, memory: Array, earlier: Array, removed: Array) -> None:
    for atom in range(u.shape[0]):
        carried = memory[atom, 0]
        for i in range(u.shape[1]):
            evidence[atom, i] += carried * earlier[atom, i]
            removed[atom, i] = _inline_removed(u[atom, i], evidence[atom, i])


@kernel
def _back_to_evidence(u: Array, evidence: Array, slope: Array, total: Array) -> None:
    for atom in range(u.shape[0]):
        for i in range(u.shape[1]):
            total[atom, i] += _inline_evidence_slope(u[atom, i], evidence[atom, i], slope[atom, i])


@kernel
def _back_to_coefficients(
    u: Array, evidence: Array, slope: Array, magnitude_slope: Array, total: Array
) -> None:
    for atom in range(u.shape[0]):
        for i in range(u.shape[1]):
            total[atom, i] = _inline_coefficient_slope(
                u[atom, i], evidence[atom, i], slope[atom, i], magnitude_slope[atom, i]
            )
