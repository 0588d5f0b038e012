"""Firm thresholding and its derivatives, element by element.

Each formula is written once, in operators alone. CuPy fuses it into one GPU kernel, and Numba
inlines it into one pass over the arrays.
"""

from typing import Any

import numpy as np

from dictlearn_cli.compiled import kernel, loop
from dictlearn_cli.devices import Array, elementwise, namespace_of


def _removed(value: Any, evidence: Any) -> Any:
    """value · (1 − clip(evidence, 0, 1))"""
    return (value - value * evidence * (evidence > 0)) * (evidence < 1)


def _evidence_slope(coefficient: Any, evidence: Any, slope: Any) -> Any:
    return -slope * coefficient * (evidence > 0) * (evidence < 1)


def _signed(value: Any, sign: Any) -> Any:
    return value * (sign > 0) - value * (sign < 0)


_FORMULAS = (_removed, _evidence_slope, _signed)
_fused_removed, _fused_evidence_slope, _fused_signed = map(elementwise, _FORMULAS)
_inline_removed, _inline_evidence_slope, _inline_signed = map(loop, _FORMULAS)


def threshold(coefficients: Array, evidence: Array, memory: Array, earlier: Array) -> Array:
    """Add the remembered evidence to `evidence`, and return the part of `coefficients` to remove."""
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
        direct = _fused_removed(removed_slope, evidence)
        return direct + _fused_signed(magnitude_slope, coefficients)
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
            direct = _inline_removed(slope[atom, i], evidence[atom, i])
            total[atom, i] = direct + _inline_signed(magnitude_slope[atom, i], u[atom, i])
