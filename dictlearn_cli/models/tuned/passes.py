"""The forward and backward passes of a tuned denoiser, on NumPy or CuPy arrays.

`model` has the formulas. Images are in the layout of `lattice`, so patches and their
coefficients are columns here. `x_grad` is the gradient of the loss with respect to x.
A GPU runs these. The CPU has quicker forms: `kernel` for denoising, `gradient_kernel` for tuning.
"""

from typing import NamedTuple

from dictlearn_cli.compute.devices import Array, elementwise, namespace_of
from dictlearn_cli.models.tuned import threshold
from dictlearn_cli.models.tuned.lattice import lattice_of
from dictlearn_cli.models.tuned.model import TunedDenoiser
from dictlearn_cli.models.tuned.neighbours import neighbour_distances, shift_rows
from dictlearn_cli.models.tuned.scales import ADJOINT, Scales, descriptors_by_scale

_feature, _removed = elementwise(threshold.feature), elementwise(threshold.removed)
_evidence_grad = elementwise(threshold.evidence_grad)
_coefficient_grad = elementwise(threshold.coefficient_grad)
_earlier_grad = elementwise(threshold.earlier_grad)


class Trace(NamedTuple):
    """What one iteration computed, kept for `backward`. `earlier` is the previous evidence."""

    patches: Array
    coefficients: Array
    features: Array
    earlier: Array
    evidence: Array
    removed: Array


def _no_evidence(model: TunedDenoiser, image: Array) -> Array:
    positions = image.shape[0] * image.shape[1] // 4
    return namespace_of(image).zeros((model.n_atoms, positions), image.dtype)


def forward(
    model: TunedDenoiser, image: Array, descriptors: Array, traces: list[Trace] | None = None
) -> Array:
    """Denoise an (H, W, C) image in units of its noise, whose sides are multiples of `model.cell`.

    `descriptors` has one column, or one for each patch. `traces` collects what `backward` needs.
    """
    xp, n_atoms = namespace_of(image), model.n_atoms
    state = Scales(image, model.planes, _no_evidence(model, image))
    by_scale = descriptors_by_scale(descriptors, image.shape[1], max(model.scales))
    for number, scale in enumerate(model.scales):
        state.move_to(scale)
        weights, earlier = model.matrices(model.weights[number]), state.evidence
        lattice = lattice_of(state.width, model.planes, model.patch_size, number % 2)
        patches = lattice.unfold(lattice.extend(state.phases))
        coefficients = weights.analysis @ patches

        nearby = shift_rows(earlier, neighbour_distances(n_atoms, state.width))
        features = xp.empty((n_atoms + len(descriptors), earlier.shape[1]), image.dtype)
        features[:n_atoms] = _feature(coefficients, nearby)
        features[n_atoms:] = by_scale[scale]
        state.evidence = weights.evidence @ features
        state.evidence += weights.memory * earlier

        removed = _removed(coefficients, state.evidence)
        noise = lattice.wrap(lattice.fold(weights.synthesis.T @ removed))
        state.phases = state.phases - model.overlap_weight * noise
        if traces is not None:
            traces.append(Trace(patches, coefficients, features, earlier, state.evidence, removed))
    return state.image()


def backward(model: TunedDenoiser, traces: list[Trace], output_grad: Array) -> Array:
    """Backpropagation: the gradient for the weights, from that for the denoised image."""
    xp = namespace_of(output_grad)
    gradient = xp.zeros_like(model.weights)
    # Here the phases and the evidence of `state` hold the gradients for those of the forward pass.
    state = Scales(output_grad, model.planes, _no_evidence(model, output_grad), ADJOINT)
    for number in reversed(range(model.iterations)):
        state.move_to(model.scales[number])
        weights, grads = model.matrices(model.weights[number]), model.matrices(gradient[number])
        lattice = lattice_of(state.width, model.planes, model.patch_size, number % 2)
        trace, evidence_grad = traces[number], state.evidence
        u, evidence = trace.coefficients, trace.evidence

        noise_grad = lattice.unfold(lattice.extend(-model.overlap_weight * state.phases))
        grads.synthesis[...] = trace.removed @ noise_grad.T
        removed_grad = weights.synthesis @ noise_grad

        evidence_grad += _evidence_grad(trace.removed, evidence, removed_grad)
        grads.evidence[...] = evidence_grad @ trace.features.T
        feature_grad = weights.evidence[:, : model.n_atoms].T @ evidence_grad

        u_grad = _coefficient_grad(u, evidence, removed_grad, feature_grad)
        grads.analysis[...] = u_grad @ trace.patches.T
        if number > 0:
            grads.memory[:, 0] = xp.einsum("ij,ij->i", evidence_grad, trace.earlier)
            nearby_grad = shift_rows(feature_grad, -neighbour_distances(model.n_atoms, state.width))
            state.evidence = _earlier_grad(
                trace.earlier, weights.memory, nearby_grad, evidence_grad
            )
            state.phases = state.phases + lattice.wrap(lattice.fold(weights.analysis.T @ u_grad))
    return gradient
