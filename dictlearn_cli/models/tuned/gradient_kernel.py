"""`passes` on the CPU: each iteration is one kernel, forward and backward.

Values have a row per atom and a column per patch, in buffers that the thread reuses. So a forward
pass's traces last only until that thread's next one. They hold the coefficients and the evidence;
the rest is quicker to compute again than to fetch from memory.

The products are in bfloat16 where the CPU has it. Its error is far below the scatter of gradients
from batch to batch. Only u = A p stays in float32, since the pixels can be hundreds of times u.
"""

from itertools import count
from typing import Any, NamedTuple

import numpy as np

from dictlearn_cli.compute.compiled import kernel, loop
from dictlearn_cli.compute.matrices import correlate, multiply, scratch_size
from dictlearn_cli.compute.products import FASTEST_FLOATS, ROWS
from dictlearn_cli.models.tuned import threshold
from dictlearn_cli.models.tuned.lattice import lattice_of
from dictlearn_cli.models.tuned.model import TunedDenoiser, descriptor_length
from dictlearn_cli.models.tuned.neighbours import neighbour_distances
from dictlearn_cli.models.tuned.scales import ADJOINT, FORWARD, Scales, descriptors_by_scale
from dictlearn_cli.models.tuned.workspace import buffer_rows, exchange_evidence

MIN_ATOMS = ROWS

_feature, _removed = loop(threshold.feature), loop(threshold.removed)
_evidence_grad, _earlier_grad = loop(threshold.evidence_grad), loop(threshold.earlier_grad)
_coefficient_grad = loop(threshold.coefficient_grad)


class Trace(NamedTuple):
    """The inputs of one iteration, and the coefficients u and the evidence that it computes."""

    phases: np.ndarray
    rows: np.ndarray  # `rows` and `distances` are those of its `Lattice`
    distances: np.ndarray
    neighbours: np.ndarray
    descriptors: np.ndarray
    earlier: np.ndarray
    u: np.ndarray
    evidence: np.ndarray


class _Scratch(NamedTuple):
    patches: np.ndarray
    features: np.ndarray
    grad: np.ndarray
    exact: np.ndarray  # for the operands of products in float32
    operands: np.ndarray  # the same memory, with the dtype of the other products


def _scratch(model: TunedDenoiser, positions: int, dtype: Any) -> _Scratch:
    """Its rows serve every scale."""
    features = model.n_atoms + descriptor_length(model.channels)
    size = scratch_size(max(features, model.atom_length), positions)
    (operands,) = buffer_rows("operands", 1, size)
    return _Scratch(
        buffer_rows("patches", model.atom_length, positions),
        buffer_rows("features", features, positions),
        buffer_rows("grad", model.n_atoms, positions),
        operands,
        operands.view(dtype),
    )


class _Scales(Scales):
    """`Scales` whose evidence is in buffers. It never changes one that a trace may hold."""

    def __init__(self, image: np.ndarray, model: TunedDenoiser, pooling: np.float32) -> None:
        super().__init__(image, model.planes, None, pooling)
        self.n_atoms, self.buffers = model.n_atoms, count()
        self.evidence = self.new_rows()
        self.evidence.fill(0)

    def new_rows(self, positions: int = 0) -> np.ndarray:
        name = "trace", self.pooling == FORWARD, next(self.buffers)
        return buffer_rows(name, self.n_atoms, positions or self.phases.shape[1])

    def pooled(self) -> np.ndarray:
        positions = self.phases.shape[1] // 4
        coarse = self.new_rows(positions)
        exchange_evidence(self.evidence, coarse, (0, 0), positions, self.width, lift=False)
        coarse[:, :positions] *= 4 * self.pooling
        return coarse

    def lifted(self, fine: np.ndarray) -> np.ndarray:
        positions = self.phases.shape[1]
        lifted, coarse = self.new_rows(4 * positions), self.new_rows()
        lifted[...] = fine
        np.divide(self.evidence[:, :positions], 4 * self.pooling, coarse[:, :positions])
        exchange_evidence(lifted, coarse, (0, 0), positions, self.width, lift=True)
        return lifted


def forward(
    model: TunedDenoiser,
    image: np.ndarray,
    descriptors: np.ndarray,
    traces: list[Any],
    dtype: Any = FASTEST_FLOATS,
) -> np.ndarray:
    """As `passes.forward`, for `MIN_ATOMS` or more. `descriptors` has a column for each patch."""
    state, factor = _Scales(image, model, FORWARD), np.float32(-model.overlap_weight)
    scratch = _scratch(model, state.phases.shape[1], dtype)
    by_scale = descriptors_by_scale(descriptors, image.shape[1], max(model.scales))
    for number, scale in enumerate(model.scales):
        state.move_to(scale)
        lattice = lattice_of(state.width, model.planes, model.patch_size, number % 2)
        trace = Trace(
            np.ascontiguousarray(state.phases),
            lattice.rows,
            lattice.distances,
            neighbour_distances(model.n_atoms, state.width),
            np.ascontiguousarray(by_scale[scale]),
            state.evidence,
            state.new_rows(),
            state.new_rows(),
        )
        state.phases, state.evidence = trace.phases.copy(), trace.evidence
        _forward(model.weights[number], trace, scratch, factor, state.phases)
        traces.append(trace)
    return state.image()


def backward(
    model: TunedDenoiser, traces: list[Any], output_grad: np.ndarray, dtype: Any = FASTEST_FLOATS
) -> np.ndarray:
    """As `passes.backward`."""
    gradient, state = np.empty_like(model.weights), _Scales(output_grad, model, ADJOINT)
    scratch = _scratch(model, state.phases.shape[1], dtype)
    for number, trace in reversed(list(enumerate(traces))):
        state.move_to(model.scales[number])
        state.phases = np.ascontiguousarray(state.phases)
        given = -model.overlap_weight * state.phases, state.phases, state.evidence
        _backward(model.weights[number], trace, scratch, given, gradient[number])
    return gradient


@kernel
def _forward(
    weights: np.ndarray, trace: Trace, scratch: _Scratch, factor: np.float32, phases: np.ndarray
) -> None:
    """Fill in the trace, and add the patches Bᵀ c, times `factor`, to `phases`."""
    patches, features, _, exact, operands = scratch
    length, total = len(patches), trace.phases.shape[1]
    _unfold(trace, trace.phases, patches)
    multiply(weights[:, :length], patches, total, trace.u, exact)
    _fill_features(trace, features)
    multiply(weights[:, 2 * length : -1], features, total, trace.evidence, operands)
    removed, u, e, earlier = features, trace.u, trace.evidence, trace.earlier
    for k in range(len(weights)):
        memory = weights[k, -1]
        for i in range(total):
            e[k, i] += memory * earlier[k, i]
            removed[k, i] = factor * _removed(u[k, i], e[k, i])
    multiply(weights[:, length : 2 * length].T, removed, total, patches, operands)
    _fold(trace, patches, phases)


@kernel
def _backward(
    weights: np.ndarray, trace: Trace, scratch: _Scratch, given: Any, gradient: np.ndarray
) -> None:
    """Fill in `gradient`, and take `phases_grad` and `e_grad` back to the iteration's inputs."""
    (patches, features, grad, _, operands), (noise_grad, phases_grad, e_grad) = scratch, given
    n_atoms, length, total = len(weights), len(patches), trace.phases.shape[1]
    removed, u, e, earlier = features, trace.u, trace.evidence, trace.earlier

    _unfold(trace, noise_grad, patches)
    multiply(weights[:, length : 2 * length], patches, total, grad, operands)  # the gradient for c
    for k in range(n_atoms):
        for i in range(total):
            removed[k, i] = _removed(u[k, i], e[k, i])
            e_grad[k, i] += _evidence_grad(removed[k, i], e[k, i], grad[k, i])
    correlate(removed, patches, total, gradient[:, length : 2 * length], operands)

    _fill_features(trace, features)
    correlate(e_grad, features, total, gradient[:, 2 * length : -1], operands)
    feature_grad, nearby_grad = features, features[n_atoms]
    multiply(weights[:, 2 * length : 2 * length + n_atoms].T, e_grad, total, feature_grad, operands)
    for k in range(n_atoms):
        for i in range(total):  # Now it is for the coefficients.
            grad[k, i] = _coefficient_grad(u[k, i], e[k, i], grad[k, i], feature_grad[k, i])
        _shift(feature_grad[k], -trace.neighbours[k], total, nearby_grad, False)
        memory, memory_grad = weights[k, -1], np.float32(0)
        for i in range(total):
            memory_grad += e_grad[k, i] * earlier[k, i]
            e_grad[k, i] = _earlier_grad(earlier[k, i], memory, nearby_grad[i], e_grad[k, i])
        gradient[k, -1] = memory_grad

    _unfold(trace, trace.phases, patches)
    correlate(grad, patches, total, gradient[:, :length], operands)
    multiply(weights[:, :length].T, grad, total, patches, operands)
    _fold(trace, patches, phases_grad)


@loop
def _fill_features(trace: Any, features: Any) -> None:
    n_atoms, total = len(trace.u), trace.phases.shape[1]
    for k in range(n_atoms):
        _shift(trace.earlier[k], trace.neighbours[k], total, features[k], False)
        for i in range(total):
            features[k, i] = _feature(trace.u[k, i], features[k, i])
    for k in range(len(trace.descriptors)):
        _shift(trace.descriptors[k], 0, total, features[n_atoms + k], False)


@loop
def _unfold(trace: Any, phases: Any, patches: Any) -> None:
    for k in range(len(patches)):
        _shift(phases[trace.rows[k]], trace.distances[k], phases.shape[1], patches[k], False)


@loop
def _fold(trace: Any, patches: Any, phases: Any) -> None:
    for k in range(len(patches)):
        _shift(patches[k], -trace.distances[k], phases.shape[1], phases[trace.rows[k]], True)


@kernel
def _shift(source: np.ndarray, distance: int, total: int, target: np.ndarray, add: bool) -> None:
    """Copy or add the first `total` values, moved left cyclically by `distance`."""
    first = distance % total
    for values, place in (
        (source[first:total], target[:]),
        (source[:first], target[total - first :]),
    ):
        for i in range(len(values)):
            place[i] = place[i] + values[i] if add else values[i]
