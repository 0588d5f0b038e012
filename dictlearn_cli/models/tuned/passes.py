"""The forward and backward passes of a tuned denoiser, on NumPy or CuPy arrays.

`model` has the formulas. Images are in the layout of `lattice`, so patches and their
coefficients are columns here. `kernel` is a quicker forward pass for the CPU.
"""

from typing import NamedTuple

from dictlearn_cli.compute.devices import Array, namespace_of
from dictlearn_cli.models.tuned import threshold
from dictlearn_cli.models.tuned.lattice import lattice_of
from dictlearn_cli.models.tuned.model import TunedDenoiser
from dictlearn_cli.models.tuned.neighbours import moved, neighbour_distances
from dictlearn_cli.models.tuned.scales import ADJOINT, Scales, block_sums


class Trace(NamedTuple):
    """What one iteration computed."""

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
    state, by_scale = Scales(image, _no_evidence(model, image)), [descriptors]
    for scale in range(1, max(model.scales) + 1):
        finer = by_scale[-1]
        shared = finer.shape[1] == 1
        by_scale.append(finer if shared else block_sums(finer, image.shape[1] >> scale) / 4)

    for number, scale in enumerate(model.scales):
        state.move_to(scale)
        parts, earlier = model.parts(model.weights[number]), state.evidence
        lattice = lattice_of(state.width, model.channels, model.patch_size, number)
        patches = lattice.unfold(lattice.extend(state.phases))
        coefficients = parts.analysis @ patches

        nearby = moved(earlier, neighbour_distances(n_atoms, state.width))
        features = xp.empty((n_atoms + len(descriptors), earlier.shape[1]), image.dtype)
        threshold.fill_features(coefficients, nearby, features[:n_atoms])
        features[n_atoms:] = by_scale[scale]
        state.evidence = parts.evidence @ features

        removed = threshold.threshold(coefficients, state.evidence, parts.memory, earlier)
        noise = lattice.wrap(lattice.fold(parts.synthesis.T @ removed))
        state.phases = state.phases - model.share * noise
        if traces is not None:
            traces.append(Trace(patches, coefficients, features, earlier, state.evidence, removed))
    return state.image()


def backward(model: TunedDenoiser, traces: list[Trace], output_slope: Array) -> Array:
    """The gradient of a loss by the weights, given its slope by the denoised image."""
    xp = namespace_of(output_slope)
    gradient = xp.zeros_like(model.weights)
    # Its phases and its evidence are the slopes by those of the forward pass.
    state = Scales(output_slope, _no_evidence(model, output_slope), ADJOINT)
    for number in reversed(range(model.iterations)):
        state.move_to(model.scales[number])
        parts, slopes = model.parts(model.weights[number]), model.parts(gradient[number])
        lattice = lattice_of(state.width, model.channels, model.patch_size, number)
        trace, evidence_slope = traces[number], state.evidence
        u, evidence = trace.coefficients, trace.evidence

        noise_slope = lattice.unfold(lattice.extend(-model.share * state.phases))
        slopes.synthesis[...] = trace.removed @ noise_slope.T
        removed_slope = parts.synthesis @ noise_slope

        threshold.back_to_evidence(trace.removed, evidence, removed_slope, evidence_slope)
        slopes.evidence[...] = evidence_slope @ trace.features.T
        feature_slope = parts.evidence[:, : model.n_atoms].T @ evidence_slope

        u_slope = threshold.back_to_coefficients(u, evidence, removed_slope, feature_slope)
        slopes.analysis[...] = u_slope @ trace.patches.T
        if number > 0:
            slopes.memory[:, 0] = xp.einsum("ij,ij->i", evidence_slope, trace.earlier)
            nearby_slope = moved(feature_slope, -neighbour_distances(model.n_atoms, state.width))
            threshold.back_to_earlier(trace.earlier, parts.memory, nearby_slope, evidence_slope)
            state.phases = state.phases + lattice.wrap(lattice.fold(parts.analysis.T @ u_slope))
    return gradient
