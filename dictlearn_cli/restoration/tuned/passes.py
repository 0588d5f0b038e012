"""The forward and backward passes of a tuned denoiser, on NumPy or CuPy arrays.

`model` has the formulas. Images are in the layout of `lattice`, so patches and their
coefficients are columns here.
"""

from typing import NamedTuple

import numpy as np

from dictlearn_cli.devices import Array, namespace_of
from dictlearn_cli.parallel import map_in_order
from dictlearn_cli.restoration.tuned import threshold
from dictlearn_cli.restoration.tuned.lattice import Lattice, lattice_of, merge_phases, split_phases
from dictlearn_cli.restoration.tuned.model import Parts, TunedDenoiser

# Patches per task on the CPU, so that an iteration's arrays stay in the second-level cache.
_CHUNK = 1040


class Trace(NamedTuple):
    """What one iteration computed for some patches."""

    patches: Array
    coefficients: Array
    features: Array
    evidence: Array
    removed: Array


def _iterations(model: TunedDenoiser, width: int) -> list[tuple[Parts, Lattice]]:
    return [
        (model.parts(weights), lattice_of(width, model.channels, model.patch_size, number))
        for number, weights in enumerate(model.weights)
    ]


def _share(model: TunedDenoiser) -> float:
    """One over the number of patches that each pixel is in."""
    return 4 / model.patch_size**2


def _iterate(parts: Parts, patches: Array, descriptor: Array, earlier: Array) -> Trace:
    xp, n_atoms = namespace_of(patches), len(parts.analysis)
    coefficients = parts.analysis @ patches
    features = xp.empty((n_atoms + len(descriptor), patches.shape[1]), patches.dtype)
    xp.abs(coefficients, out=features[:n_atoms])
    features[n_atoms:] = descriptor
    evidence = parts.evidence @ features
    removed = threshold.threshold(coefficients, evidence, parts.memory, earlier)
    return Trace(patches, coefficients, features, evidence, removed)


def forward(model: TunedDenoiser, image: Array, descriptor: Array, threads: int = 1) -> Array:
    """Denoise an (H, W, C) image with even sides, in units of its noise."""
    xp, width = namespace_of(image), image.shape[1]
    phases = split_phases(image)
    total = phases.shape[1]
    chunk = _CHUNK if xp is np else total
    starts = range(0, total, chunk)
    evidence = {s: xp.zeros((model.n_atoms, min(chunk, total - s)), image.dtype) for s in starts}

    def advance(phases: Array, parts: Parts, lattice: Lattice) -> Array:
        extended = lattice.extend(phases)

        def noise_from(start: int) -> Array:
            patches = lattice.unfold(extended, start, evidence[start].shape[1])
            trace = _iterate(parts, patches, descriptor[:, None], evidence[start])
            evidence[start] = trace.evidence
            return lattice.fold(xp.matmul(parts.synthesis.T, trace.removed, out=patches))

        noise = xp.zeros_like(extended)
        for start, sums in zip(starts, map_in_order(noise_from, starts, threads), strict=True):
            noise[:, start : start + sums.shape[1]] += sums
        return phases - _share(model) * lattice.wrap(noise)

    for parts, lattice in _iterations(model, width):
        phases = advance(phases, parts, lattice)
    return merge_phases(phases, width)


def forward_with_traces(
    model: TunedDenoiser, image: Array, descriptors: Array
) -> tuple[Array, list[Trace]]:
    """`forward` in one piece, for training. Each patch has its own column of `descriptors`."""
    phases, width = split_phases(image), image.shape[1]
    evidence = namespace_of(image).zeros((model.n_atoms, phases.shape[1]), image.dtype)
    traces = []
    for parts, lattice in _iterations(model, width):
        patches = lattice.unfold(lattice.extend(phases), 0, phases.shape[1])
        traces.append(_iterate(parts, patches, descriptors, evidence))
        evidence = traces[-1].evidence
        noise = lattice.wrap(lattice.fold(parts.synthesis.T @ traces[-1].removed))
        phases = phases - _share(model) * noise
    return merge_phases(phases, width), traces


def backward(model: TunedDenoiser, traces: list[Trace], output_slope: Array) -> Array:
    """The gradient of a loss by the weights, given its slope by the denoised image."""
    xp = namespace_of(output_slope)
    gradient = xp.zeros_like(model.weights)
    image_slope = split_phases(output_slope)
    evidence_slope = xp.zeros_like(traces[-1].evidence)
    for number, (parts, lattice) in reversed(
        [*enumerate(_iterations(model, output_slope.shape[1]))]
    ):
        trace, slopes = traces[number], model.parts(gradient[number])
        u, evidence = trace.coefficients, trace.evidence

        noise_slope = lattice.unfold(lattice.extend(-_share(model) * image_slope), 0, u.shape[1])
        slopes.synthesis[...] = trace.removed @ noise_slope.T
        removed_slope = parts.synthesis @ noise_slope

        threshold.back_to_evidence(u, evidence, removed_slope, evidence_slope)
        slopes.evidence[...] = evidence_slope @ trace.features.T
        magnitude_slope = parts.evidence[:, : model.n_atoms].T @ evidence_slope

        u_slope = threshold.back_to_coefficients(u, evidence, removed_slope, magnitude_slope)
        slopes.analysis[...] = u_slope @ trace.patches.T
        if number > 0:
            slopes.memory[:, 0] = xp.einsum("ij,ij->i", evidence_slope, traces[number - 1].evidence)
            evidence_slope *= parts.memory
            image_slope = image_slope + lattice.wrap(lattice.fold(parts.analysis.T @ u_slope))
    return gradient
