"""The forward and backward passes of a tuned denoiser, on NumPy or CuPy arrays.

`model` has the formulas. Images are in the layout of `lattice`, so patches and their
coefficients are columns here. `kernel` is a quicker forward pass for the CPU.
"""

from typing import NamedTuple

from dictlearn_cli.compute.devices import Array, namespace_of
from dictlearn_cli.models.tuned import threshold
from dictlearn_cli.models.tuned.lattice import Lattice, lattice_of, merge_phases, split_phases
from dictlearn_cli.models.tuned.model import Matrices, TunedDenoiser
from dictlearn_cli.models.tuned.neighbours import moved, neighbour_distances


class Trace(NamedTuple):
    """What one iteration computed."""

    patches: Array
    coefficients: Array
    features: Array
    evidence: Array
    removed: Array


def _iterations(model: TunedDenoiser, width: int) -> list[tuple[Matrices, Lattice]]:
    return [
        (model.parts(weights), lattice_of(width, model.channels, model.patch_size, number))
        for number, weights in enumerate(model.weights)
    ]


def forward(
    model: TunedDenoiser, image: Array, descriptors: Array, traces: list[Trace] | None = None
) -> Array:
    """Denoise an (H, W, C) image with even sides, in units of its noise.

    `descriptors` has one column, or one for each patch. `traces` collects what `backward` needs.
    """
    xp, n_atoms = namespace_of(image), model.n_atoms
    phases, width = split_phases(image), image.shape[1]
    total, away = phases.shape[1], neighbour_distances(n_atoms, width)
    evidence = xp.zeros((n_atoms, total), image.dtype)
    for parts, lattice in _iterations(model, width):
        patches = lattice.unfold(lattice.extend(phases))
        coefficients = parts.analysis @ patches

        features = xp.empty((n_atoms + len(descriptors), total), image.dtype)
        threshold.fill_features(coefficients, moved(evidence, away), features[:n_atoms])
        features[n_atoms:] = descriptors
        earlier, evidence = evidence, parts.evidence @ features

        removed = threshold.threshold(coefficients, evidence, parts.memory, earlier)
        phases = phases - model.share * lattice.wrap(lattice.fold(parts.synthesis.T @ removed))
        if traces is not None:
            traces.append(Trace(patches, coefficients, features, evidence, removed))
    return merge_phases(phases, width)


def backward(model: TunedDenoiser, traces: list[Trace], output_slope: Array) -> Array:
    """The gradient of a loss by the weights, given its slope by the denoised image."""
    xp = namespace_of(output_slope)
    gradient = xp.zeros_like(model.weights)
    image_slope = split_phases(output_slope)
    evidence_slope = xp.zeros_like(traces[-1].evidence)
    away = neighbour_distances(model.n_atoms, output_slope.shape[1])
    for number, (parts, lattice) in reversed(
        [*enumerate(_iterations(model, output_slope.shape[1]))]
    ):
        trace, slopes = traces[number], model.parts(gradient[number])
        u, evidence = trace.coefficients, trace.evidence

        noise_slope = lattice.unfold(lattice.extend(-model.share * image_slope))
        slopes.synthesis[...] = trace.removed @ noise_slope.T
        removed_slope = parts.synthesis @ noise_slope

        threshold.back_to_evidence(trace.removed, evidence, removed_slope, evidence_slope)
        slopes.evidence[...] = evidence_slope @ trace.features.T
        feature_slope = parts.evidence[:, : model.n_atoms].T @ evidence_slope

        u_slope = threshold.back_to_coefficients(u, evidence, removed_slope, feature_slope)
        slopes.analysis[...] = u_slope @ trace.patches.T
        if number > 0:
            earlier = traces[number - 1].evidence
            slopes.memory[:, 0] = xp.einsum("ij,ij->i", evidence_slope, earlier)
            nearby_slope = moved(feature_slope, -away)
            threshold.back_to_earlier(earlier, parts.memory, nearby_slope, evidence_slope)
            image_slope = image_slope + lattice.wrap(lattice.fold(parts.analysis.T @ u_slope))
    return gradient
