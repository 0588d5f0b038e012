"""The smooth threshold and its derivatives, element by element.

Each formula is written once, in operators alone. CuPy fuses it into one GPU kernel, and Numba
inlines it into one pass over the arrays.
"""

from typing import Any

import numpy as np

from dictlearn_cli.compute.compiled import kernel, loop
from dictlearn_cli.compute.devices import Array, elementwise, namespace_of

# No more than this is taken from a coefficient, in units of the noise.
LIMIT = np.float32(8)
# A plain 1 would make Numba work in float64.
_ONE = np.float32(1)


def _feature(u: Any, nearby: Any) -> Any:
    """|u| + nearby₊"""
    return abs(u) + nearby * (nearby > 0)


def _removed(u: Any, e: Any) -> Any:
    """clip(u, −LIMIT, LIMIT) / (1 + e₊²)"""
    bounded = u * (abs(u) < LIMIT) + (u >= LIMIT) * LIMIT - (u <= -LIMIT) * LIMIT
    return bounded / (_ONE + e * e * (e > 0))


def _evidence_slope(removed: Any, e: Any, slope: Any) -> Any:
    return -slope * removed * (e + e) * (e > 0) / (_ONE + e * e)


def _coefficient_slope(u: Any, e: Any, slope: Any, feature_slope: Any) -> Any:
    direct = slope * (abs(u) < LIMIT) / (_ONE + e * e * (e > 0))
    return direct + feature_slope * (u > 0) - feature_slope * (u < 0)


def _earlier_slope(earlier: Any, memory: Any, nearby_slope: Any, slope: Any) -> Any:
    return memory * slope + nearby_slope * (earlier > 0)


_inline_feature, _inline_removed = loop(_feature), loop(_removed)
_inline_evidence_slope, _inline_earlier_slope = loop(_evidence_slope), loop(_earlier_slope)
_inline_coefficient_slope = loop(_coefficient_slope)
_fused_feature, _fused_removed = elementwise(_feature), elementwise(_removed)
_fused_evidence_slope = elementwise(_evidence_slope)
_fused_earlier_slope = elementwise(_earlier_slope)
_fused_coefficient_slope = elementwise(_coefficient_slope)


def fill_features(coefficients: Array, nearby: Array, features: Array) -> None:
    """What speaks for signal: the size of a coefficient, and any evidence of a neighbour."""
    if namespace_of(coefficients) is not np:
        features[...] = _fused_feature(coefficients, nearby)
    else:
        _fill_features(coefficients, nearby, features)


def threshold(coefficients: Array, evidence: Array, memory: Array, earlier: Array) -> Array:
    """Add the remembered evidence to `evidence`, and return what to take from `coefficients`."""
    if namespace_of(coefficients) is not np:
        evidence += memory * earlier
        return _fused_removed(coefficients, evidence)
    removed = np.empty_like(coefficients)
    _threshold(coefficients, evidence, memory, earlier, removed)
    return removed


def back_to_evidence(
    removed: Array, evidence: Array, removed_slope: Array, evidence_slope: Array
) -> None:
    """Add to `evidence_slope` what reaches it through the removed part."""
    if namespace_of(removed) is not np:
        evidence_slope += _fused_evidence_slope(removed, evidence, removed_slope)
    else:
        _back_to_evidence(removed, evidence, removed_slope, evidence_slope)


def back_to_coefficients(
    coefficients: Array, evidence: Array, removed_slope: Array, feature_slope: Array
) -> Array:
    """The slope by the coefficients, which act directly and through their magnitudes."""
    if namespace_of(coefficients) is not np:
        return _fused_coefficient_slope(coefficients, evidence, removed_slope, feature_slope)
    slope = np.empty_like(coefficients)
    _back_to_coefficients(coefficients, evidence, removed_slope, feature_slope, slope)
    return slope


def back_to_earlier(earlier: Array, memory: Array, nearby_slope: Array, slope: Array) -> None:
    """Turn `slope`, by an iteration's evidence, into that by the `earlier` evidence."""
    if namespace_of(earlier) is not np:
        slope[...] = _fused_earlier_slope(earlier, memory, nearby_slope, slope)
    else:
        _back_to_earlier(earlier, memory, nearby_slope, slope)


@kernel
def _fill_features(u: Array, nearby: Array, features: Array) -> None:
    for atom in range(u.shape[0]):
        for i in range(u.shape[1]):
            features[atom, i] = _inline_feature(u[atom, i], nearby[atom, i])


@kernel
def _threshold(u: Array, evidence: Array, memory: Array, earlier: Array, removed: Array) -> None:
    for atom in range(u.shape[0]):
        carried = memory[atom, 0]
        for i in range(u.shape[1]):
            evidence[atom, i] += carried * earlier[atom, i]
            removed[atom, i] = _inline_removed(u[atom, i], evidence[atom, i])


@kernel
def _back_to_evidence(removed: Array, evidence: Array, slope: Array, total: Array) -> None:
    for atom in range(total.shape[0]):
        for i in range(total.shape[1]):
            total[atom, i] += _inline_evidence_slope(
                removed[atom, i], evidence[atom, i], slope[atom, i]
            )


@kernel
def _back_to_coefficients(
    u: Array, evidence: Array, slope: Array, feature_slope: Array, total: Array
) -> None:
    for atom in range(u.shape[0]):
        for i in range(u.shape[1]):
            total[atom, i] = _inline_coefficient_slope(
                u[atom, i], evidence[atom, i], slope[atom, i], feature_slope[atom, i]
            )


@kernel
def _back_to_earlier(earlier: Array, memory: Array, nearby_slope: Array, slope: Array) -> None:
    for atom in range(slope.shape[0]):
        carried = memory[atom, 0]
        for i in range(slope.shape[1]):
            slope[atom, i] = _inline_earlier_slope(
                earlier[atom, i], carried, nearby_slope[atom, i], slope[atom, i]
            )
