"""Train shipped denoisers on one CPU thread, and write them into the package.

python -m tools.denoisers.train PICTURES STARTS [NAME...]

PyTorch makes the examples. The gradients and the optimiser are those of `dictlearn tune`.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from tqdm import trange

from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.io.denoiser_file import load_denoiser, save_denoiser
from dictlearn_cli.io.shipped import FOLDER
from dictlearn_cli.models.tuned.kernel import fast_forward
from dictlearn_cli.models.tuned.model import TunedDenoiser
from dictlearn_cli.models.tuned.passes import backward, forward
from dictlearn_cli.models.tuned.tuning import soap_for
from tools.denoisers import noises
from tools.denoisers.recipes import RECIPES, Recipe, grown_model, new_model
from tools.denoisers.scenes import Scenes

BATCH = 4
# Examples are drawn for this many steps at once.
ROUND = 16
WARM_UP = 200
# The rate falls to zero over this share of the run.
FALLING = 0.7
MOMENTUM = 0.92
ONE_HELD_OUT_IN = 16

# The fields of `noises.Examples` for one crop, with channels last.
Example = tuple[np.ndarray, ...]


def one_by_one(examples: noises.Examples) -> list[Example]:
    parts = [part.permute(0, 2, 3, 1) if part.ndim == 4 else part for part in examples]
    return list(zip(*(part.contiguous().numpy() for part in parts), strict=True))


def batches(scenes: Scenes, channels: int) -> Iterator[list[Example]]:
    """Each example serves twice, the second time turned and inverted, which is cheaper."""
    random = np.random.default_rng(0)
    while True:
        fresh = one_by_one(noises.draw(scenes, channels, ROUND * BATCH))
        again = [
            (-np.rot90(clean, -1), -np.rot90(noisy, -1), *rest) for clean, noisy, *rest in fresh
        ]
        examples = fresh + [again[at] for at in random.permutation(len(again))]
        yield from (examples[at : at + BATCH] for at in range(0, len(examples), BATCH))


def gradient_of(model: TunedDenoiser, recipe: Recipe, example: Example) -> np.ndarray:
    clean, noisy, descriptor, weights = example
    error = forward(model, noisy, descriptor[:, None], traces := []) - clean
    slope = weights * error / error.size
    return backward(model, traces, slope / ((slope * error).sum() + recipe.offset) ** recipe.power)


def centre(model: TunedDenoiser, weights: np.ndarray) -> None:
    for channel in np.split(model.matrices(weights).analysis, model.channels, axis=-1):
        channel -= channel.mean(axis=-1, keepdims=True)


def train(model: TunedDenoiser, recipe: Recipe, scenes: Scenes) -> None:
    optimiser, weights = soap_for(model), model.weights
    state, usual_size = optimiser.start(weights), 1.0
    for step, batch in zip(trange(recipe.steps), batches(scenes, model.channels), strict=False):
        gradient = sum(gradient_of(model, recipe, example) for example in batch)
        centre(model, gradient)
        size = float(np.linalg.norm(gradient)) + 1e-20
        allowed = min(size, 2 * usual_size)  # A rare crop would throw the weights far.
        usual_size += 0.05 * (allowed - usual_size)
        rate = recipe.rate * min(1, (step + 1) / WARM_UP, (1 - step / recipe.steps) / FALLING)
        change, state = optimiser.update(gradient * (allowed / size), state, rate, MOMENTUM)
        weights += change
        centre(model, weights)


def gain(model: TunedDenoiser, scenes: Scenes) -> float:
    """Decibels gained on crops with all kinds of noise."""
    examples = one_by_one(noises.draw(scenes, model.channels, 256))
    left = [
        np.mean(weights * (fast_forward(model, noisy, descriptor, 1) - clean) ** 2)
        for clean, noisy, descriptor, weights in examples
    ]
    return float(-10 * np.log10(np.mean(left)))


def main(pictures: Path, initial_models: Path, names: list[str]) -> None:
    torch.set_num_threads(1)
    paths = sorted(pictures.iterdir())
    aside = [path for path in paths if "leaves" not in path.name][3::ONE_HELD_OUT_IN]
    kept = [path for path in paths if path not in aside]
    for name in names:
        torch.manual_seed(0)
        recipe = RECIPES[name]
        if recipe.grown:
            model = grown_model(recipe, load_denoiser(initial_models / f"{name}.h5"))
        else:
            model = new_model(recipe)
        train(model, recipe, Scenes(kept, recipe.lossless_odds))
        print(f"{name}: {gain(model, Scenes(aside)):.2f} dB on held-out pictures")
        settings = {"steps": recipe.steps, "batch_size": BATCH, "learning_rate": recipe.rate}
        save_denoiser(FOLDER / f"{name}.h5", replace(model, settings=settings))


if __name__ == "__main__":
    with single_threaded_blas():
        main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:] or list(RECIPES))
