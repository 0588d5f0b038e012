"""Train a shipped denoiser: python -m tools.denoisers.train PICTURES NAME

The loss is the sum over crops of ln(r + OFFSET), where r is the share of the noise's variance that
is left. Without the logarithm, strong noise would count for little, as little of it is left.

PyTorch makes the examples. The gradients and the optimiser are those of `dictlearn tune`, and it
all runs on one CPU thread.
"""

import argparse
import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from tqdm import tqdm

from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.io.denoiser_file import save_denoiser
from dictlearn_cli.io.shipped import FOLDER
from dictlearn_cli.models.tuned.gradient_kernel import backward, forward
from dictlearn_cli.models.tuned.kernel import fast_forward
from dictlearn_cli.models.tuned.model import TunedDenoiser
from dictlearn_cli.models.tuned.tuning import soap_for
from tools.denoisers import drawn, noises
from tools.denoisers.recipes import RECIPES, Recipe, new_model
from tools.denoisers.scenes import SIDE, Scenes
from tools.fitting import schedule

# All are round figures.
BATCH = 4
ROUND = 32  # Examples are drawn for this many steps at once.
WARM_UP, FALLING = 200, 0.9  # The rate rises over so many steps, and falls over this share.
MOMENTUM, OFFSET = 0.92, 0.08
# Only lossless pictures keep fine detail in colour, so they are drawn this much more often.
LOSSLESS_ODDS = 6
PAGES, MICROGRAPHS = 24, 40
ONE_HELD_OUT_IN, HELD_OUT_CROPS = 16, 256

# The fields of `noises.Examples` for one crop, with channels last.
Example = tuple[np.ndarray, ...]


def examples(scenes: Scenes, recipe: Recipe) -> Iterator[Example]:
    while True:
        fields = noises.draw(scenes, recipe.channels, recipe.understated, ROUND * BATCH)
        parts = [part.permute(0, 2, 3, 1) if part.ndim == 4 else part for part in fields]
        yield from zip(*(part.contiguous().numpy() for part in parts), strict=True)


def gradient_of(model: TunedDenoiser, example: Example) -> np.ndarray:
    clean, noisy, descriptor, weights = example
    descriptors = np.repeat(descriptor[:, None], SIDE**2 // 4, axis=1)
    error = forward(model, noisy, descriptors, traces := []) - clean
    slope = weights * error / error.size
    return backward(model, traces, slope / ((slope * error).sum() + OFFSET))


def train(model: TunedDenoiser, recipe: Recipe, scenes: Scenes, minutes: float) -> TunedDenoiser:
    stream = examples(scenes, recipe)
    optimiser, weights = soap_for(model), model.weights
    state, usual_size = optimiser.start(weights), 1.0
    for factor in tqdm(schedule(recipe.steps, minutes, WARM_UP, FALLING), total=recipe.steps):
        gradient = sum(gradient_of(model, example) for example in islice(stream, BATCH))
        model.centre(gradient)
        size = float(np.linalg.norm(gradient)) + 1e-20
        allowed = min(size, 2 * usual_size)  # A rare crop would throw the weights far.
        usual_size += 0.05 * (allowed - usual_size)
        gradient *= allowed / size
        change, state = optimiser.update(gradient, state, recipe.rate * factor, MOMENTUM)
        weights += change
        model.centre(weights)
    settings = {"steps": int(state["count"][0]), "batch_size": BATCH, "learning_rate": recipe.rate}
    return replace(model, settings=settings)


def gain(model: TunedDenoiser, recipe: Recipe, scenes: Scenes) -> float:
    """Decibels gained on crops with all kinds of noise."""
    crops = islice(examples(scenes, recipe), HELD_OUT_CROPS)
    left = [
        np.mean(weights * (fast_forward(model, noisy, descriptor, 1) - clean) ** 2)
        for clean, noisy, descriptor, weights in crops
    ]
    return float(-10 * np.log10(np.mean(left)))


def scenes_in(folder: Path) -> tuple[Scenes, Scenes]:
    """Those to train on, and those that are held out."""
    paths, rng = sorted(folder.iterdir()), np.random.default_rng(0)
    aside = [path for path in paths if "leaves" not in path.name][3::ONE_HELD_OUT_IN]
    kept = [Image.open(path) for path in paths if path not in aside]
    kept += [drawn.page(rng) for _ in range(PAGES)]
    kept += [drawn.micrograph(rng) for _ in range(MICROGRAPHS)]
    return Scenes(kept, LOSSLESS_ODDS), Scenes(list(map(Image.open, aside)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pictures", type=Path)
    parser.add_argument("name", choices=RECIPES)
    parser.add_argument("--minutes", type=float, default=math.inf, help="a limit on the time")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    recipe = RECIPES[arguments.name]
    scenes, held_out = scenes_in(arguments.pictures)
    model = train(new_model(recipe), recipe, scenes, arguments.minutes)
    save_denoiser(FOLDER / f"{arguments.name}.h5", model)
    print(f"{arguments.name}: {gain(model, recipe, held_out):.2f} dB on held-out pictures")


if __name__ == "__main__":
    with single_threaded_blas():
        main()
