"""Denoising the planes of a scene in their principal components along time or depth.

With the N planes as the rows of Y, and the eigenvectors of their covariance as the rows of U:

    X̂ = Uᵀ D(U Y)

U is orthonormal, so each row of U Y is an image with the noise of one plane, which any denoiser D
of pictures can restore. A still scene gathers in one component, with √N times the signal. This is
the Karhunen-Loève transform, as HyRes (Rasti, Ulfarsson and Ghamisi 2017) and FastHyDe (Zhuang and
Bioucas-Dias 2018) apply it to the bands of hyperspectral images.

Where most components hold only noise, their directions are chance, and would spread an event in
one plane thinly over all. The subspace that they span is then denoised plane by plane.
"""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from operator import call
from typing import NamedTuple

import numpy as np

from dictlearn_cli.compute.parallel import map_in_order
from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.spectrum import BLOCK
from dictlearn_cli.restore.stacks.debiasing import keep_events
from dictlearn_cli.restore.stacks.levels import FREQUENCIES, whitened_blocks

# These constants are empirical. The gains are those on the stacks of `benchmarks/stacks.py`.
# U is learned from these low frequencies, where a weak component stands out of the noise.
_LOW = FREQUENCIES < 5
# Rings of cosine coefficients that are taken to share one variance. The first is a block's mean.
_RINGS = np.eye(6, dtype=np.float32)[np.digitize(FREQUENCIES, [0.5, 2.1, 3.7, 5.5, 7.5])]
# Cosines miss what a tuned denoiser finds in an unmixed plane, so a basis's cost is raised by this
# share for each doubling of the planes that it mixes. It gains 0.04 dB on the MRI volume.
_MIXING_PENALTY = 0.12
# A little over the cost of pure noise. It is subtracted, so that an empty scene is mixed the most.
_NOISE_COST = 0.7
# A component is weak if its variance is within this factor of the spread that chance gives to equal
# ones, and under the second number in units of the noise's.
_WEAK_MARGIN, _MAX_WEAK_VARIANCE = 1.04, 1.6
# Weak ones are denoised by plane if they are this share of all, and this many. It takes more time,
# and gains 1 to 2 dB on the time-lapses.
_MIN_WEAK_SHARE, _MIN_WEAK = 0.75, 5
# If their variance is under the first number they are empty, and their noise is overstated by the
# second. That gains 0.2 to 0.4 dB there.
_EMPTY_VARIANCE, _EMPTY_STRENGTH = 1.06, 1.15
# A component is faint if it has under this share of the highest cost. The draft denoiser takes
# these, which saves most of the time and costs up to 0.2 dB.
_FAINT = 0.3


class Basis(NamedTuple):
    """Planes become M component images by `analysis` (M, N), and return by `synthesis` (N, M)."""

    cost: float  # how far those images are from sparse
    change: float  # the mean variance of all the scene's principal components but the strongest
    is_still: bool
    analysis: np.ndarray
    synthesis: np.ndarray
    faint: np.ndarray  # (M,): the images that hold little
    empty: np.ndarray  # (M,): those that hold no more than an event here and there


def temporal_pca(
    planes: np.ndarray, noise: Noise, basis: Basis, priors: tuple[Prior, Prior], effort: Effort
) -> np.ndarray:
    """X̂ for `planes` (C, N, H, W) of zero mean. The second prior is for the faint components.

    At the best quality, it is the mean of the results for the planes as they are and upside down.
    That takes the place of each component's own self-ensemble.
    """
    channels, count, height, width = planes.shape
    steps, quality = ((1, -1), "fast") if effort.quality == "best" else ((1,), effort.quality)
    each = replace(effort, quality=quality, threads=max(effort.threads // len(basis.faint), 1))
    estimate = np.zeros((channels, count, height * width), np.float32)
    for step in steps:
        images = basis.analysis @ planes.reshape(channels, count, -1)
        components = np.moveaxis(images.reshape(channels, -1, height, width), 0, 3)[
            :, ::step, ::step
        ]
        pairs = zip(basis.faint.tolist(), components, strict=True)
        jobs = [partial(priors[is_faint].denoise, image, noise, each) for is_faint, image in pairs]
        for number, denoised in enumerate(map_in_order(call, jobs, effort.threads)):
            components[number] = denoised
            if basis.empty[number]:
                keep_events(np.moveaxis(components[number, ::step, ::step], 2, 0))
        estimate += (basis.synthesis / len(steps)) @ images
        del images, components, jobs, pairs  # before those of the next view are made
    return estimate.reshape(planes.shape)


def best_basis(planes: np.ndarray, powers: np.ndarray, fixed: float = 0) -> Basis:
    """The sparsest basis for `planes` (N, H, W), whose noise has the spectrum `powers` (64,).

    Each candidate cuts the planes into equal runs with a PCA of their own. Fast motion needs short
    runs, down to single planes. If a few components of the whole leave only noise, it is still.
    The share `fixed` of the noise is the same in every plane, so it adds up as a still scene does.
    """
    count, bases, blocks = len(planes), [], whitened_blocks(planes, powers)
    low = blocks[..., _LOW].reshape(count, -1)
    covariance = (low @ low.T).astype(float) / low.shape[1]
    change = float(np.linalg.eigvalsh(covariance)[:-1].mean())
    for runs in sorted({min(2**power, count) for power in range(count.bit_length() + 1)}):
        frame, strengths = _frame_of_runs(covariance / (1 - fixed), runs, low.shape[1])
        norms = np.linalg.norm(frame, axis=1).clip(1e-6)
        levels = np.sqrt((1 - fixed) * norms**2 + fixed * frame.sum(axis=1) ** 2)
        costs = [_cost(row) for row in frame / levels[:, None] @ blocks.reshape(count, -1)]
        cost = float(costs @ norms**2) * (1 + _MIXING_PENALTY * np.log2(count / runs))
        scales = (levels * strengths)[:, None]
        faint = np.add(costs, _NOISE_COST) < _FAINT * (max(costs) + _NOISE_COST)
        empty, is_still = strengths > 1, runs == 1 and strengths.max() > 1
        bases.append(
            Basis(cost, change, is_still, frame / scales, (frame * scales).T, faint, empty)
        )
        if is_still:
            break
    return min(bases, key=lambda basis: basis.cost)


def _frame_of_runs(covariance: np.ndarray, runs: int, samples: int) -> tuple[np.ndarray, ...]:
    """The `_frame` of each of so many equal runs of planes, as one block-diagonal matrix."""
    from scipy.linalg import block_diag

    spans = pairwise(len(covariance) * run // runs for run in range(runs + 1))
    frames, strengths = zip(*(_frame(covariance[a:b, a:b], samples) for a, b in spans), strict=True)
    return block_diag(*frames).astype(np.float32), np.concatenate(strengths, dtype=np.float32)


def _frame(covariance: np.ndarray, samples: int) -> tuple[np.ndarray, list[float]]:
    """A tight frame: rows F with FᵀF = I. Also how hard to denoise the image that each gives."""
    (variances, vectors), count = np.linalg.eigh(covariance), len(covariance)
    # Equal variances are measured within (1 ± this)² of their value (Marchenko and Pastur 1967).
    chance = min((count / samples) ** 0.5, 0.5)
    limit = _WEAK_MARGIN * variances[0] * ((1 + chance) / (1 - chance)) ** 2
    weak = int(np.count_nonzero(variances < min(limit, _MAX_WEAK_VARIANCE)))
    if weak < max(_MIN_WEAK_SHARE * count, _MIN_WEAK):
        return vectors.T, [1.0] * count
    frame = np.vstack([vectors[:, weak:].T, vectors[:, :weak] @ vectors[:, :weak].T])
    strength = _EMPTY_STRENGTH if variances[:weak].mean() < _EMPTY_VARIANCE else 1.0
    return frame, [1.0] * (count - weak) + [strength] * count


def _cost(coefficients: np.ndarray) -> float:
    """Σ log(1 + signal / noise) over the cosines of a whitened block, averaged over an image."""
    sizes = _RINGS.sum(axis=0)
    variances = np.square(coefficients).reshape(-1, BLOCK**2) @ (_RINGS / sizes)
    signal = np.maximum(variances - (1 + 2 * np.sqrt(2 / sizes)), 0)  # beyond two σ of chance
    return float(np.mean(np.log1p(signal) @ sizes)) - _NOISE_COST
