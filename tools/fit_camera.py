"""Fit the network that estimates a camera's noise: python tools/fit_camera.py FOLDER

FOLDER holds the clean pictures that tools/tuning_images.py writes.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from cameras import simulate
from PIL import Image
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from tqdm import trange
from tuning_images import FINE_TEXTURES

from dictlearn_cli.noise import camera
from dictlearn_cli.noise.blocks import Blocks
from dictlearn_cli.noise.correlation import measure_spectrum
from dictlearn_cli.noise.estimate import alike_in_channels, as_if_uncorrelated
from dictlearn_cli.noise.spectrum import coefficients, cut_blocks

EXAMPLES = 16_000
SIDES = (96, 160, 224, 256, 320)


def scenes(folder: Path) -> list[Image.Image]:
    """Textures count five times, since they are what passes for noise."""
    paths = sorted(folder.rglob("*.png"))
    paths += 4 * [path for path in paths if path.stem.startswith(FINE_TEXTURES)]
    return [Image.open(path).copy() for path in paths]


def example(pictures: list[Image.Image], seed: int) -> tuple[np.ndarray, np.ndarray] | None:
    """What the network would read in a simulated picture, and what it should answer."""
    rng = np.random.default_rng(seed)
    truth, noisy = simulate(pictures, int(rng.choice(SIDES)), rng)
    truth, noisy = (np.stack([truth, noisy])[:, None] - noisy.mean(axis=(0, 1))) / 255
    noise, usable = as_if_uncorrelated(noisy, "auto")
    if noise is None or usable.sum() < camera.FEWEST_BLOCKS:
        return None
    truth, noisy = map(alike_in_channels(noise).stabilise, (truth, noisy))
    blocks = Blocks.of(noisy)
    flattest = measure_spectrum(blocks, usable)
    powers = coefficients(cut_blocks((noisy - truth)[0])) ** 2 @ camera.BAND_MEANS
    regions = powers.reshape(len(powers) // 4, 4, -1, 4, 3, 4).mean(axis=(1, 3)) + 1e-9
    # Too low an estimate costs more than too high a one, so the noisier regions count for more.
    wanted = np.sqrt(np.mean(regions**2, axis=(0, 1))) / (flattest.powers @ camera.BAND_MEANS)
    return camera.statistics(blocks, usable, flattest), np.log(wanted).ravel()


def fit(inputs: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
    """The arrays of camera.npz. The first layer takes in the standardisation of the inputs."""
    least, most = np.quantile(inputs, [0.001, 0.999], axis=0).astype(np.float32)
    inputs = inputs.astype(np.float32).clip(least, most)
    mean, spread = inputs.mean(axis=0), inputs.std(axis=0) + 1e-3
    network = MLPRegressor(hidden_layer_sizes=(128, 64), alpha=0.3, batch_size=128, random_state=0)
    network.set_params(warm_start=True, max_iter=25, n_iter_no_change=100)
    warnings.simplefilter("ignore", ConvergenceWarning)
    for rate in 2e-3, 1e-3, 3e-4, 5e-5:
        network.set_params(learning_rate_init=rate)
        network.fit((inputs - mean) / spread, targets.astype(np.float32).clip(-8, 5))
    arrays = {"least": least, "most": most}
    for layer, (weights, bias) in enumerate(zip(network.coefs_, network.intercepts_, strict=True)):
        arrays |= {f"weights{layer}": weights, f"bias{layer}": bias}
    arrays["bias0"] -= mean / spread @ arrays["weights0"]
    arrays["weights0"] /= spread[:, None]
    return arrays


if __name__ == "__main__":
    pictures = scenes(Path(sys.argv[1]))
    examples = filter(None, (example(pictures, seed) for seed in trange(EXAMPLES)))
    np.savez(camera.WEIGHTS, **fit(*map(np.array, zip(*examples, strict=True))))
