"""The CPU time of one step of `tune` and of `denoise --adapt`, on one thread.

    python -m benchmarks.tuning_step

A step draws its examples, runs both passes, and updates the weights with SOAP. The time is a mean
over the steps between two of SOAP's eigendecompositions, and the least of some such rounds.
"""

import time

import numpy as np
from PIL import Image

from benchmarks.processes import SAMPLE_IMAGES, SIGMA, print_table
from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.io.shipped import shipped_denoiser
from dictlearn_cli.models.tuned.crops import Crops
from dictlearn_cli.models.tuned.recorrupted import NoisyPicture, Recorrupted, hold_out
from dictlearn_cli.models.tuned.tuning import Tuning, soap_for
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.optimise.loop import Examples, Training
from dictlearn_cli.optimise.soap import STEPS_BETWEEN_BASES
from dictlearn_cli.settings.training import OptimiserSettings, StoppingSettings
from dictlearn_cli.settings.tuning import DEFAULT_SIGMAS

ROUNDS = 3
STEPS = ROUNDS * STEPS_BETWEEN_BASES
TUNE_BATCH, ADAPT_BATCH = 6, 4


def milliseconds(channels: int, examples: Examples) -> float:
    model, settings = shipped_denoiser(channels), OptimiserSettings(learning_rate=1e-3)
    problem = Tuning(model, examples, 1)
    training = Training(problem, soap_for(model), settings, StoppingSettings(), STEPS)
    state, times = training.start(model.weights.copy()), []
    with single_threaded_blas():
        for _ in range(STEPS):
            start = time.process_time()
            training.step(state)
            times.append(time.process_time() - start)
    return 1000 * np.reshape(times, (ROUNDS, -1)).mean(axis=1).min()


def row(name: str, channels: int) -> list[str]:
    clean = np.asarray(Image.open(SAMPLE_IMAGES / "astronaut.png"), float)[..., :channels]
    noise = Noise.white(np.full(channels, float(SIGMA)), clean.mean(axis=(0, 1)))
    noisy = NoisyPicture.of(np.random.default_rng(0).normal(clean, SIGMA), noise)
    kinds = (
        Crops([clean], [clean], DEFAULT_SIGMAS, 0.2, False, TUNE_BATCH, 0),
        Recorrupted(*hold_out([noisy]), channels, STEPS, ADAPT_BATCH, 0),
    )
    return [name, *(f"{milliseconds(channels, examples):.0f}" for examples in kinds)]


if __name__ == "__main__":
    rows = (row(*kind) for kind in (("grey", 1), ("colour", 3)))
    print_table("Milliseconds a step", ["Denoiser", "`tune`", "`--adapt`"], rows)
