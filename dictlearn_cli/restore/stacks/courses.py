"""A first estimate from a small dictionary of time courses, learned from the noisy planes.

The courses are the principal components along the stack. They are orthonormal, so each coefficient
image has the noise of one plane, and any denoiser of planes can restore it. A still scene gathers
in the first of them, with √N times the signal.

Where most components hold no more than noise, their directions are chance, and they would spread
an event in one plane thinly over all. What they span is therefore restored plane by plane.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dictlearn_cli.compute.parallel import run_all
from dictlearn_cli.noise.spectrum import BLOCK
from dictlearn_cli.restore.stacks.debiasing import keep_events
from dictlearn_cli.restore.stacks.levels import FREQUENCIES, whitened_blocks

# Courses are learned from the low frequencies, where a weak one stands out of the noise.
_LOW = FREQUENCIES < 5
# Rings of coefficients that share one variance; the first is the block's mean.
_RINGS = np.eye(6, dtype=np.float32)[np.digitize(FREQUENCIES, [0.5, 2.1, 3.7, 5.5, 7.5])]
# Cosines miss what a tuned denoiser finds in an unmixed plane, so a plan's cost is raised by this
# share for each doubling of the planes that it mixes.
_MIXING = 0.12
# A little more than the cost of a block of pure noise. It is taken off, so that an empty scene
# is mixed the most.
_COST_OF_NOISE = 0.7
# Weak components have variances within this factor of the spread that chance gives to equal ones,
# and under this many times that of the noise.
_WEAK_MARGIN, _MOST_WEAK = 1.04, 1.6
# They are restored by plane if they are this share of all, and this many: it takes more images.
_WEAK_SHARE, _FEWEST_WEAK = 0.75, 5
# If their variance is under the first number they are empty, and are denoised harder by the second.
_EMPTY, _HARDER = 1.06, 1.15
# The shares of change or of cost that aligning must save, since it leaves a seam at the border.
_LESS_CHANGE, _LESS_COST = 0.003, 0.08
# An image is faint if its cost is under this share of the highest.
_FAINT = 0.3

# Denoises an image (H, W, C) that has the noise of one plane, and may be faint, on so many threads.
PlaneDenoiser = Callable[[np.ndarray, bool, int], np.ndarray]


class Plan(NamedTuple):
    """Planes are mixed by `analysis` (M, N), and unmixed by `synthesis` (N, M)."""

    cost: float
    change: float  # the mean variance of all courses of the whole but the first
    analysis: np.ndarray
    synthesis: np.ndarray
    faint: np.ndarray  # (M,): the images that hold little
    empty: np.ndarray  # (M,): those that hold no more than an event here and there


def ranked_plans(planes: np.ndarray, powers: np.ndarray, fixed: float = 0) -> list[Plan]:
    """Ways to mix `planes` (N, H, W), the sparsest first; `powers` (64,) is their noise.

    A plan has one set of courses for each run of planes. Fast motion wants short runs, down to
    single planes. If a few courses of the whole leave nothing but noise, that is the only plan.
    The share `fixed` of the noise is the same in every plane, so it adds up as a still scene does.
    """
    count, plans, blocks = len(planes), [], whitened_blocks(planes, powers)
    low = blocks[..., _LOW].reshape(count, -1)
    covariance = (low @ low.T).astype(float) / low.shape[1]
    change = float(np.linalg.eigvalsh(covariance)[:-1].mean())
    for runs in sorted({min(2**power, count) for power in range(count.bit_length() + 1)}):
        frame, strengths = _frame_of_runs(covariance / (1 - fixed), runs, low.shape[1])
        norms = np.linalg.norm(frame, axis=1).clip(1e-6)
        levels = np.sqrt((1 - fixed) * norms**2 + fixed * frame.sum(axis=1) ** 2)
        costs = [_cost(row) for row in frame / levels[:, None] @ blocks.reshape(count, -1)]
        cost = float(costs @ norms**2) * (1 + _MIXING * np.log2(count / runs))
        scales = (levels * strengths)[:, None]
        faint = np.add(costs, _COST_OF_NOISE) < _FAINT * (max(costs) + _COST_OF_NOISE)
        plans.append(Plan(cost, change, frame / scales, (frame * scales).T, faint, strengths > 1))
        if runs == 1 and strengths.max() > 1:
            break
    return sorted(plans, key=lambda plan: plan.cost)


def is_better(plans: list[Plan], others: list[Plan]) -> bool:
    """Whether planes with the first plans are worth taking in place of those with the others.

    Costs overlook the faint courses of a still scene, so there its change decides.
    """
    if min(len(plans), len(others)) == 1:
        return plans[0].change < (1 - _LESS_CHANGE) * others[0].change
    return others[0].cost - plans[0].cost > _LESS_COST * abs(others[0].cost)


def follow(plan: Plan, noisy: np.ndarray, denoise: PlaneDenoiser, threads: int) -> np.ndarray:
    """The estimate of `noisy` (C, N, H, W) by a plan."""
    channels, count, *shape = noisy.shape
    images = plan.analysis @ noisy.reshape(channels, count, -1)

    def restore(number: int) -> None:
        image = np.moveaxis(images[:, number].reshape(channels, *shape), 0, -1)
        image[:] = denoise(image, plan.faint[number], max(threads // images.shape[1], 1))
        if plan.empty[number]:
            keep_events(np.moveaxis(image, -1, 0))

    run_all(restore, range(images.shape[1]), threads)
    return (plan.synthesis @ images).reshape(noisy.shape)


def _frame_of_runs(covariance: np.ndarray, runs: int, samples: int) -> tuple[np.ndarray, ...]:
    """The `_frame` of each of so many equal runs of planes, one below the other."""
    count, rows, strengths = len(covariance), [], []
    for start, stop in pairwise(count * run // runs for run in range(runs + 1)):
        frame, its_strengths = _frame(covariance[start:stop, start:stop], samples)
        rows.append(np.zeros((len(frame), count), np.float32))
        rows[-1][:, start:stop] = frame
        strengths += its_strengths
    return np.vstack(rows), np.array(strengths, np.float32)


def _frame(covariance: np.ndarray, samples: int) -> tuple[np.ndarray, list[float]]:
    """Rows F with FᵀF = I, and how hard to denoise the image that each of them gives."""
    (variances, courses), count = np.linalg.eigh(covariance), len(covariance)
    # Equal variances are measured within (1 ± this)² of their value (Marchenko and Pastur).
    chance = min((count / samples) ** 0.5, 0.5)
    limit = min(_WEAK_MARGIN * variances[0] * ((1 + chance) / (1 - chance)) ** 2, _MOST_WEAK)
    weak = int(np.count_nonzero(variances < limit))
    if weak < max(_WEAK_SHARE * count, _FEWEST_WEAK):
        return courses.T, [1.0] * count
    frame = np.vstack([courses[:, weak:].T, courses[:, :weak] @ courses[:, :weak].T])
    strength = _HARDER if variances[:weak].mean() < _EMPTY else 1.0
    return frame, [1.0] * (count - weak) + [strength] * count


def _cost(coefficients: np.ndarray) -> float:
    """Σ log(1 + signal / noise) over a whitened block, for the mean block of an image."""
    sizes = _RINGS.sum(axis=0)
    variances = np.square(coefficients).reshape(-1, BLOCK**2) @ (_RINGS / sizes)
    signal = np.maximum(variances - (1 + 2 * np.sqrt(2 / sizes)), 0)  # beyond two σ of chance
    return float(np.mean(np.log1p(signal) @ sizes)) - _COST_OF_NOISE
