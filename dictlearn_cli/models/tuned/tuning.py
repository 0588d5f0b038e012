"""Training a tuned denoiser f end to end. The `Problem` for `optimise.loop` is to minimise

    mean of weight · (f(noisy) − target)²

over examples from `crops` or `recorrupted`, with every analysis atom kept at zero mean.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dictlearn_cli.compute.devices import Array, namespace_of
from dictlearn_cli.compute.parallel import results_of
from dictlearn_cli.models.tuned import gradient_kernel, passes
from dictlearn_cli.models.tuned.crops import CROP, Example
from dictlearn_cli.models.tuned.model import TunedDenoiser, descriptor_length
from dictlearn_cli.noise.spectrum import cosine_basis
from dictlearn_cli.optimise.loop import Examples, Measures
from dictlearn_cli.optimise.soap import SOAP
from dictlearn_cli.optimise.state import NamedArrays

# On the CPU a task is this many crops, so that its arrays stay in the caches. A round guess.
_CROPS_PER_TASK = 2
_TASKS_PER_THREAD = 4  # in one round; a round guess
# The shares of the learning rate for A, for B, and for W with h. Chosen by trial: the evidence is a
# sum over all atoms, so the same step in each of its weights moves it much further.
_RATE_SHARES = 1, 0.7, 0.2


def new_denoiser(
    channels: int, iterations: int, n_atoms: int, size: int, rng: np.random.Generator
) -> TunedDenoiser:
    """DCT atoms from the lowest frequency up, then random mixtures of them.

    W starts diagonal, which is a fixed threshold. The starting factors of W, B and h are guesses.
    """
    radius = np.tile(np.hypot(*np.mgrid[:size, :size]).ravel(), channels)
    basis = np.kron(np.eye(channels), cosine_basis(size))[radius > 0]
    radius = radius[radius > 0]
    mixtures = rng.standard_normal((n_atoms, len(basis))) / radius @ basis
    mixtures /= np.linalg.norm(mixtures, axis=1, keepdims=True)
    atoms = np.vstack([basis[np.argsort(radius, kind="stable")], mixtures])[:n_atoms]
    evidence = 0.25 * np.eye(n_atoms, n_atoms + descriptor_length(channels))
    weights = np.hstack([atoms, atoms / 2, evidence, np.full((n_atoms, 1), 0.45)])
    return TunedDenoiser(np.stack([weights] * iterations).astype(np.float32), size, channels)


def soap_for(model: TunedDenoiser) -> SOAP:
    length = model.atom_length
    return SOAP((slice(length), slice(length, 2 * length), slice(2 * length, None)), _RATE_SHARES)


@dataclass(frozen=True)
class Tuning:
    """A `Problem` whose weights are those of denoisers shaped like `model`."""

    model: TunedDenoiser
    examples: Examples
    threads: int

    @property
    def longest_step(self) -> float:
        """The length of a step that changes every weight by one, which is more than its size."""
        return math.sqrt(self.model.weights.size)

    def gradient(self, weights: Array, step: int, memory: NamedArrays) -> tuple[Array, Measures]:
        loss, gradient = self.loss(weights, self.examples.draw(step), with_gradient=True)
        self.model.centre(gradient)
        # The gradient is divided by its running RMS (over about 50 steps), so that a learning rate
        # means the same for any images. It is clipped at twice that RMS, against outlying crops.
        size = namespace_of(gradient).sqrt((gradient**2).mean()).reshape(1) + 1e-30
        usual = memory.get("gradient_size", size)
        allowed = size.clip(None, 2 * usual)
        memory["gradient_size"] = 0.98 * usual + 0.02 * allowed
        return gradient * (allowed / usual / size), {"objective": loss}

    def constrain(self, weights: Array, step: int, memory: NamedArrays) -> Array:
        self.model.centre(weights)
        return weights

    def check(self, weights: Array, memory: NamedArrays) -> None:
        if any(array.shape != (1,) for array in memory.values()):
            raise ValueError("resume does not match the atoms")

    def evaluate(self, weights: Array) -> Measures:
        return {"objective": self.loss(weights, self.examples.held_out)[0]}

    def loss(
        self, weights: Array, examples: Sequence[Example], *, with_gradient: bool = False
    ) -> tuple[float, Array]:
        """The weighted mean squared error in units of the noise and, if asked for, its gradient."""
        model, xp = replace(self.model, weights=weights), namespace_of(weights)
        count = len(examples) * examples[0].clean.size

        quick = xp is np and model.n_atoms >= gradient_kernel.MIN_ATOMS
        method = gradient_kernel if quick else passes
        size, threads = (_CROPS_PER_TASK, self.threads) if xp is np else (len(examples), 1)

        def of_strip(first: int) -> tuple[float, Any]:
            clean, noisy, descriptors, weight = map(xp.asarray, _strip(examples[first:][:size]))
            traces: list[Any] = []
            error = method.forward(model, noisy, descriptors, traces) - clean
            error_grad = 2 / count * weight * error
            gradient = method.backward(model, traces, error_grad) if with_gradient else 0
            return float((error_grad * error).sum()) / 2, gradient

        # The pool of `results_of` lasts, and its threads' buffers with it. Rounds bound the memory.
        loss, gradient, firsts = 0.0, 0, range(0, len(examples), size)
        for start in range(0, len(firsts), _TASKS_PER_THREAD * threads):
            some = firsts[start:][: _TASKS_PER_THREAD * threads]
            for strip_loss, strip_gradient in results_of(of_strip, some, threads):
                loss += strip_loss
                gradient += strip_gradient
        return loss, gradient


def _strip(examples: Sequence[Example]) -> tuple[np.ndarray, ...]:
    """Crops one below the other, as one image. The seams count as edges in the picture.

    The strip is shifted by 0 or 1 pixels each way, or the seams would always fall at the same place
    within the patches. The signs of two noise samples serve as the random shift.
    """
    clean, noisy, descriptors, weights = zip(*examples, strict=True)
    shift = examples[0].noisy[0, :2, 0] > examples[0].clean[0, :2, 0]
    weights = tuple(np.broadcast_to(np.float32(weight), (CROP, CROP, 1)) for weight in weights)
    clean, noisy, weights = (
        np.roll(np.vstack(crops), shift.astype(int), (0, 1)) for crops in (clean, noisy, weights)
    )
    return clean, noisy, np.repeat(np.transpose(descriptors), CROP**2 // 4, axis=1), weights
