"""Fit the dust detector: python -m tools.dust.fit PRINTS.npy CRISP.npy

`tools.dust.examples` writes the examples. This needs PyTorch, which the product itself does not.
"""

import sys
from collections import deque
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from dictlearn_cli.restore.inpainting.dust_detector import LEVELS, WEIGHTS, input_features
from tools.dust.examples import CLEAN, DAMAGED, SKIPPED

# The channels at each level, and the schedule. They fit a quarter of an hour of one core.
WIDTHS = (32, 48, 64)
SIDE, BATCH, STEPS, WARM_UP, RATE = 96, 12, 11_000, 100, 4e-3
# The prints hold little crisp dust, so a short second stage has it in a third of its examples.
CRISP_STEPS, CRISP_RATE = 900, 1.2e-3
# Hard negative mining: so many crops of a batch are ones in which the network saw false marks,
# out of the latest so many. Round guesses.
REPLAYED, REMEMBERED = 2, 3000
REPORT_EVERY = 500

Weights = dict[str, torch.Tensor]


def initial_weights() -> Weights:
    """A layer is a matrix (outputs, rows × columns × inputs), as the product reads it."""
    shapes = {"output": (4, WIDTHS[0])}
    for level, (width, (down, up)) in enumerate(zip(WIDTHS, LEVELS, strict=True)):
        shapes[f"halve {level}"] = width, 2 * 2 * WIDTHS[level - 1] if level else 4 * 4 * 3
        shapes |= {f"down {level}.{number}": (width, 3 * 3 * width) for number in range(down)}
        shapes |= {f"up {level}.{number}": (width, 3 * 3 * width) for number in range(up)}
        if level:
            shapes[f"double {level - 1}"] = WIDTHS[level - 1], width
    weights = {name: 0.7 * torch.randn(shape) / shape[1] ** 0.5 for name, shape in shapes.items()}
    weights |= {f"{name} bias": torch.zeros(shape[0]) for name, shape in shapes.items()}
    weights["output bias"] -= 4  # the log odds of damage among all the examples' pixels
    return {name: values.requires_grad_() for name, values in weights.items()}


def log_odds(weights: Weights, grey: np.ndarray) -> torch.Tensor:
    """`dust_detector.log_odds` in PyTorch, for a batch (N, H, W)."""

    def convolved(features: torch.Tensor, layer: str, size: int, step: int = 1) -> torch.Tensor:
        taps = weights[layer].unflatten(1, (size, size, -1)).permute(0, 3, 1, 2)
        return functional.conv2d(features, taps, weights[f"{layer} bias"], step, (size - step) // 2)

    def residual_layers(features: torch.Tensor, name: str, count: int) -> torch.Tensor:
        for number in range(count):
            features = features + convolved(features.relu(), f"{name}.{number}", 3)
        return features

    features, skips = torch.from_numpy(input_features(grey)).permute(0, 3, 1, 2), []
    for level, (down, _) in enumerate(LEVELS):
        features = convolved(features, f"halve {level}", 2 if level else 4, step=2)
        features = residual_layers(features, f"down {level}", down)
        skips.append(features)
    for level in reversed(range(len(LEVELS) - 1)):
        doubled = functional.interpolate(convolved(features, f"double {level}", 1), scale_factor=2)
        features = residual_layers(skips[level] + doubled, f"up {level}", LEVELS[level][1])
    return functional.pixel_shuffle(convolved(features.relu(), "output", 1), 2)[:, 0].float()


def batch_at(
    examples: np.ndarray, places: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, torch.Tensor]:
    """Crops that are turned, mirrored and a little changed in contrast, and their labels."""
    crops = []
    for number, top, left in places:
        crop = examples[number, :, top : top + SIDE, left : left + SIDE]
        crops.append(np.rot90(crop, rng.integers(4), (1, 2))[:, :: rng.choice([1, -1])])
    scans, labels = np.stack(crops, axis=1)
    black, dimming = rng.normal(0, 0.05, (2, len(places), 1, 1)).astype(np.float32)
    return np.clip(black + (1 - dimming - black) / 255 * scans, 0, 1), torch.from_numpy(labels)


def fit(weights: Weights, examples: np.ndarray, steps: int, rate: float, output: Path) -> None:
    """Muon (orthogonalised momentum) for the inner layers, and Adam for the rest."""
    rng, losses = np.random.default_rng(0), []
    inner = [name for name in weights if "bias" not in name and name != "output"]
    optimisers = [
        torch.optim.Muon(
            [weights[name] for name in inner], weight_decay=0.03, adjust_lr_fn="match_rms_adamw"
        ),
        torch.optim.Adam([weights[name] for name in weights if name not in inner], fused=True),
    ]
    corners, hard = examples.shape[2] - SIDE + 1, deque(maxlen=REMEMBERED)
    for step in range(1, steps + 1):
        places = rng.integers([len(examples), corners, corners], size=(BATCH, 3))
        if step > 5 * WARM_UP:
            places[:REPLAYED] = [hard[at] for at in rng.integers(len(hard), size=REPLAYED)]
        scans, labels = batch_at(examples, places, rng)
        with torch.autocast("cpu", torch.bfloat16):
            odds = log_odds(weights, scans)
        truth, counts = (labels == DAMAGED).float(), (labels != SKIPPED).float()
        loss = functional.binary_cross_entropy_with_logits(odds, truth, counts)
        false_marks = (odds.detach().relu() * (labels == CLEAN)).sum(dim=(1, 2))
        hard.append(places[REPLAYED + int(false_marks[REPLAYED:].argmax())])
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 0.2, foreach=True)
        for optimiser in optimisers:
            optimiser.param_groups[0]["lr"] = rate * min(step / WARM_UP, 1 - step / steps)
            optimiser.step()
            optimiser.zero_grad()
        losses.append(loss.item())
        if step % REPORT_EVERY == 0 or step == steps:
            print(step, f"{np.mean(losses[-REPORT_EVERY:]):.5f}", flush=True)
            np.savez(output, **{name: one.detach().half().numpy() for name, one in weights.items()})


def fit_to_crisp_dust(prints: np.ndarray, crisp: np.ndarray, file: Path) -> None:
    """Go on from the weights in `file`, and replace them."""
    with np.load(file) as stored:
        weights = {name: torch.tensor(stored[name]).float().requires_grad_() for name in stored}
    fit(weights, np.concatenate([prints[: 2 * len(crisp)], crisp]), CRISP_STEPS, CRISP_RATE, file)


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    old_prints, crisp_dust = map(np.load, sys.argv[1:])
    fit(initial_weights(), old_prints, STEPS, RATE, WEIGHTS)
    fit_to_crisp_dust(old_prints, crisp_dust, WEIGHTS)
