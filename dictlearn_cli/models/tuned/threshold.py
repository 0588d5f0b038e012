"""The Wiener shrinkage of `model` and its derivatives, element by element.

Each formula is written once, in operators alone. CuPy fuses it into one GPU kernel, and Numba
inlines it into one pass over the arrays. `x_grad` is the gradient of the loss with respect to x.
"""

from typing import Any

import numpy as np

from dictlearn_cli.compute.compiled import kernel, loop
from dictlearn_cli.compute.devices import Array, elementwise, namespace_of

# No more than this is taken from a coefficient, in units of the noise. Gaussian noise exceeds 8 σ
# once in 10¹⁵ samples. Stored denoisers were trained with this value, so it is fixed.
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


def _evidence_grad(removed: Any, e: Any, grad: Any) -> Any:
    return -grad * removed * (e + e) * (e > 0) / (_ONE + e * e)


def _coefficient_grad(u: Any, e: Any, grad: Any, feature_grad: Any) -> Any:
    direct = grad * (abs(u) < LIMIT) / (_ONE + e * e * (e > 0))
    return direct + feature_grad * (u > 0) - feature_grad * (u < 0)


def _earlier_grad(earlier: Any, memory: Any, nearby_grad: Any, grad: Any) -> Any:
    return memory * grad + nearby_grad * (earlier > 0)


_inline_feature, _inline_removed = loop(_feature), loop(_removed)
_inline_evidence_grad, _inline_earlier_grad = loop(_evidence_grad), loop(_earlier_grad)
_inline_coefficient_grad = loop(_coefficient_grad)
_fused_feature, _fused_removed = elementwise(_feature), elementwise(_removed)
_fused_evidence_grad = elementwise(_evidence_grad)
_fused_earlier_grad = elementwise(_earlier_grad)
_fused_coefficient_grad = elementwise(_coefficient_grad)


def fill_features(coefficients: Array, nearby: Array, features: Array) -> None:
    """The inputs of W: the size of each coefficient, plus any positive evidence of a neighbour."""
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
    removed: Array, evidence: Array, removed_grad: Array, evidence_grad: Array
) -> None:
    """Add to `evidence_grad` what reaches it through the removed part."""
    if namespace_of(removed) is not np:
        evidence_grad += _fused_evidence_grad(removed, evidence, removed_grad)
    else:
        _back_to_evidence(removed, evidence, removed_grad, evidence_grad)


def back_to_coefficients(
    coefficients: Array, evidence: Array, removed_grad: Array, feature_grad: Array
) -> Array:
    """The gradient for the coefficients, which act directly and through their magnitudes."""
    if namespace_of(coefficients) is not np:
        return _fused_coefficient_grad(coefficients, evidence, removed_grad, feature_grad)
    grad = np.empty_like(coefficients)
    _back_to_coefficients(coefficients, evidence, removed_grad, feature_grad, grad)
    return grad


def back_to_earlier(earlier: Array, memory: Array, nearby_grad: Array, grad: Array) -> None:
    """Turn `grad`, for an iteration's evidence, into that for the `earlier` evidence, in place."""
    if namespace_of(earlier) is not np:
        grad[...] = _fused_earlier_grad(earlier, memory, nearby_grad, grad)
    else:
        _back_to_earlier(earlier, memory, nearby_grad, grad)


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
def _back_to_evidence(removed: Array, evidence: Array, grad: Array, total: Array) -> None:
    for atom in range(total.shape[0]):
        for i in range(total.shape[1]):
            total[atom, i] += _inline_evidence_grad(
                removed[atom, i], evidence[atom, i], grad[atom, i]
            )


@kernel
def _back_to_coefficients(
    u: Array, evidence: Array, grad: Array, feature_grad: Array, total: Array
) -> None:
    for atom in range(u.shape[0]):
        for i in range(u.shape[1]):
            total[atom, i] = _inline_coefficient_grad(
                u[atom, i], evidence[atom, i], grad[atom, i], feature_grad[atom, i]
            )


@kernel
def _back_to_earlier(earlier: Array, memory: Array, nearby_grad: Array, grad: Array) -> None:
    for atom in range(grad.shape[0]):
        carried = memory[atom, 0]
        for i in range(grad.shape[1]):
            grad[atom, i] = _inline_earlier_grad(
                earlier[atom, i], carried, nearby_grad[atom, i], grad[atom, i]
            )
