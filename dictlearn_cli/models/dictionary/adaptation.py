"""Learning a dictionary from the noisy image that it is to denoise (Elad and Aharon 2006).

    minimise Σ ‖a‖₀ over the codes a and atoms D, subject to ‖x − aD‖ ≤ the noise level

OMP stops at the noise level, so the atoms learn the image's structure and not its noise.
"""

import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.arrays.patches import PatchGrid, extract
from dictlearn_cli.models.dictionary.denoising import CENTRED, omp_to_noise_level
from dictlearn_cli.models.dictionary.learner import Learner
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.settings.training import LearningPlan, LearningSettings, StoppingSettings

# Round figures, which trade the time per image against the fit.
_PATCHES = 60_000
_STEPS = 250


def adapted_dictionary(
    image: np.ndarray, noise: Noise, start: Dictionary, threads: int
) -> Dictionary:
    """Atoms for `noise.normalise(image)`. The initial atoms `start` are normalised likewise."""
    grid = PatchGrid(image.shape[:-1], start.patch_size, 1)
    numbers = np.random.default_rng(0).choice(grid.count, min(grid.count, _PATCHES), replace=False)
    patches = extract(grid.pad(image), grid.corners(np.sort(numbers)), grid.size)
    patches = noise.normalise(patches.reshape(len(patches), -1, image.shape[-1]))
    if start.channels == 1:
        patches = patches.swapaxes(1, 2)
    signals = CENTRED.apply(patches.reshape(-1, start.atoms.shape[1]), start.channels)[0]
    coding = omp_to_noise_level(noise, signals.shape[1])
    # A patch that is all noise gets an empty code, and so adds nothing to the gradient.
    signals = signals[np.sqrt(np.mean(signals**2, axis=1)) > coding.max_error]
    if len(signals) < len(start.atoms):
        return start
    learning = LearningSettings(atoms=len(start.atoms), held_out=0)
    plan = LearningPlan(learning, coding, stopping=StoppingSettings(steps=_STEPS))
    learner = Learner(signals, plan, threads)
    state = learner.start(start.atoms)
    learner.training.run(state)
    return Dictionary(state.weights, grid.size, start.channels)
