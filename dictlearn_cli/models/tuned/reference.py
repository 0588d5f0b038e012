"""The formulas of `model`, a patch at a time. Tests hold `passes` and `kernel` to this."""

import numpy as np

from dictlearn_cli.models.tuned.model import TunedDenoiser
from dictlearn_cli.models.tuned.threshold import LIMIT


def by_the_formula(model: TunedDenoiser, image: np.ndarray, descriptor: np.ndarray) -> np.ndarray:
    """Of an image (H, W, C). The evidence is (H / 2, W / 2, atoms)."""
    x = np.pad(image, ((0, 0), (0, 0), (0, model.hidden_planes)))
    e = np.zeros((image.shape[0] // 2, image.shape[1] // 2, model.n_atoms))
    details: list[tuple[np.ndarray, np.ndarray]] = []
    for number, scale in enumerate([*model.scales, 0]):
        while len(details) < scale:
            details.append((x - _doubled(_halved(x)), e - _doubled(_halved(e))))
            x, e = 2 * _halved(x), _halved(e)
        while len(details) > scale:
            x_detail, e_detail = details.pop()
            x, e = x_detail + _doubled(x) / 2, e_detail + _doubled(e)
        if number < model.iterations:
            x, e = _iteration(model, number, x, e, descriptor)
    return x[..., : model.channels]


def _iteration(
    model: TunedDenoiser, number: int, x: np.ndarray, earlier: np.ndarray, descriptor: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    analysis, synthesis, mixing, memory = model.matrices(model.weights[number])
    (rows, columns, n_atoms), size = earlier.shape, model.patch_size

    def wrapped(row: np.ndarray, column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Positions run on from the end of a row into the next, and from the last to the first."""
        return np.divmod((row * columns + column) % (rows * columns), columns)

    down, across = np.indices((size, size)) + number % 2
    atom = np.arange(n_atoms)
    noise, evidence = np.zeros_like(x), np.empty_like(earlier)
    for i, j in np.ndindex(rows, columns):
        row, column = wrapped(i + down // 2, j + across // 2)
        pixels = 2 * row + down % 2, 2 * column + across % 2
        u = analysis @ np.moveaxis(x[pixels], 2, 0).ravel()
        nearby = earlier[*wrapped(i + atom % 9 // 3 - 1, j + atom % 3 - 1), atom]
        features = np.r_[np.abs(u) + np.maximum(nearby, 0), descriptor]
        evidence[i, j] = mixing @ features + memory[:, 0] * earlier[i, j]
        removed = np.clip(u, -LIMIT, LIMIT) / (1 + np.maximum(evidence[i, j], 0) ** 2)
        noise[pixels] += np.moveaxis((removed @ synthesis).reshape(-1, size, size), 0, 2)
    return x - noise / (size**2 / 4), evidence


def _halved(values: np.ndarray) -> np.ndarray:
    return (values[::2, ::2] + values[::2, 1::2] + values[1::2, ::2] + values[1::2, 1::2]) / 4


def _doubled(values: np.ndarray) -> np.ndarray:
    return values.repeat(2, axis=0).repeat(2, axis=1)
