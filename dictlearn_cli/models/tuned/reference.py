"""The formulas of `model`, a patch at a time. Tests hold `passes` and `kernel` to this."""

import numpy as np

from dictlearn_cli.models.tuned.model import TunedDenoiser
from dictlearn_cli.models.tuned.threshold import LIMIT


def by_the_formula(model: TunedDenoiser, image: np.ndarray, descriptor: np.ndarray) -> np.ndarray:
    """Patch by patch, on an image whose rows are laid end to end in pairs."""
    height, width, _ = image.shape
    x, size = image.copy(), model.patch_size
    cells = height * width // 4
    steps = [i * (width // 2) + j for i in (-1, 0, 1) for j in (-1, 0, 1)]
    evidence = np.zeros((cells, model.n_atoms))
    for number, weights in enumerate(model.weights):
        analysis, synthesis, gates, memory = model.parts(weights)
        down, across = np.indices((size, size)) + number % 2
        noise, earlier = np.zeros_like(x), evidence.copy()
        for at in range(cells):
            row, column = np.divmod(
                (at + down // 2 * (width // 2) + across // 2) % cells, width // 2
            )
            where = 2 * row + down % 2, 2 * column + across % 2
            u = analysis @ np.moveaxis(x[where], 2, 0).ravel()
            heard = [earlier[(at + steps[k % 9]) % cells, k] for k in range(model.n_atoms)]
            features = np.r_[np.abs(u) + np.maximum(heard, 0), descriptor]
            evidence[at] = gates @ features + memory[:, 0] * earlier[at]
            removed = np.clip(u, -LIMIT, LIMIT) / (1 + np.maximum(evidence[at], 0) ** 2)
            noise[where] += np.moveaxis((removed @ synthesis).reshape(-1, size, size), 0, 2)
        x -= noise / (size**2 / 4)
    return x
