"""The Wiener shrinkage of `model` and its derivatives, element by element.

Each formula is written once, in operators alone. CuPy fuses it into one GPU kernel for `passes`,
and Numba inlines it in `gradient_kernel`. `x_grad` is the gradient of the loss with respect to x.
"""

from typing import Any

import numpy as np

# No more than this is taken from a coefficient, in units of the noise. Gaussian noise exceeds 8 σ
# once in 10¹⁵ samples. Stored denoisers were trained with this value, so it is fixed.
LIMIT = np.float32(8)
# A plain 1 would make Numba work in float64.
_ONE = np.float32(1)


def feature(u: Any, nearby: Any) -> Any:
    """|u| + nearby₊"""
    return abs(u) + nearby * (nearby > 0)


def removed(u: Any, e: Any) -> Any:
    """clip(u, −LIMIT, LIMIT) / (1 + e₊²)"""
    bounded = u * (abs(u) < LIMIT) + (u >= LIMIT) * LIMIT - (u <= -LIMIT) * LIMIT
    return bounded / (_ONE + e * e * (e > 0))


def evidence_grad(c: Any, e: Any, grad: Any) -> Any:
    return -grad * c * (e + e) * (e > 0) / (_ONE + e * e)


def coefficient_grad(u: Any, e: Any, grad: Any, feature_grad: Any) -> Any:
    direct = grad * (abs(u) < LIMIT) / (_ONE + e * e * (e > 0))
    return direct + feature_grad * (u > 0) - feature_grad * (u < 0)


def earlier_grad(earlier: Any, memory: Any, nearby_grad: Any, grad: Any) -> Any:
    return memory * grad + nearby_grad * (earlier > 0)
