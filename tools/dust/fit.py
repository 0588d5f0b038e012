"""Fit the dust detector: python -m tools.dust.fit EXAMPLES.npy WEIGHTS.npz MINUTES

It minimises the cross-entropy of the pixels' labels. `tools.dust.examples` writes the examples. It
needs PyTorch, which the product itself does not.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dictlearn_cli.restore.inpainting.dust_detector import input_features, layers, u_net
from tools.dust.examples import CLEAN, DAMAGED, SKIPPED
from tools.fitting import DEVICE, Muon, captured, schedule

# For each level: its channels, and its convolutions on the way down and on the way up. These and
# the schedule are round guesses, which suit well under an hour of one core.
LEVELS = ((32, 1, 1), (48, 2, 1), (64, 4, 0))
SIDE, BATCH = 112, 12
MOST_STEPS, WARM_UP, FALLING = 50_000, 200, 0.95
RATE, DECAY, MAX_NORM = 2.5e-3, 0.04, 0.2
# Hard negative mining: so many examples of a batch are drawn in proportion to the false marks that
# the network last saw in them. A round guess.
REPLAYED = 2
REPORT_EVERY = 1000

Weights = dict[str, Tensor]


def initial_weights() -> Weights:
    """A layer is a matrix (outputs, rows × columns × inputs), as the product reads it."""
    widths = [width for width, _, _ in LEVELS]
    shapes = {"output": (4, widths[0])}
    for level, (width, down, up) in enumerate(LEVELS):
        shapes[f"halve {level}"] = width, 2 * 2 * widths[level - 1] if level else 4 * 4 * 3
        shapes |= {f"down {level}.{number}": (width, 3 * 3 * width) for number in range(down)}
        shapes |= {f"up {level}.{number}": (width, 3 * 3 * width) for number in range(up)}
        if level:
            shapes[f"double {level - 1}"] = widths[level - 1], width
    weights = {name: 0.7 * torch.randn(shape) / shape[1] ** 0.5 for name, shape in shapes.items()}
    weights |= {f"{name} bias": torch.zeros(shape[0]) for name, shape in shapes.items()}
    weights["output bias"] -= 4  # the log odds of damage among all the examples' pixels
    return {name: values.to(DEVICE).requires_grad_() for name, values in weights.items()}


def local_mean(planes: Tensor, side: int) -> Tensor:
    """Over squares of (N, H, H), with the border's values repeated beyond it."""
    places = torch.arange(planes.shape[-1], device=DEVICE)
    window = (places[:, None] + places[:side] - side // 2).clamp(0, len(places) - 1)
    matrix = (window[..., None] == places).float().mean(1)
    return matrix @ planes @ matrix.T


def log_odds(weights: Weights, grey: Tensor) -> Tensor:
    """`dust_detector.log_odds` for a batch (N, H, W), in bfloat16."""

    def convolved(features: Tensor, layer: str, size: int, step: int = 1) -> Tensor:
        taps = weights[layer].bfloat16().unflatten(1, (size, size, -1)).permute(0, 3, 1, 2)
        bias = weights[f"{layer} bias"].bfloat16()
        return functional.conv2d(features, taps, bias, step, (size - step) // 2)

    features = torch.stack(input_features(grey, local_mean), -1).bfloat16().permute(0, 3, 1, 2)
    doubled = partial(functional.interpolate, scale_factor=2)
    blocks = u_net(features, weights, convolved, torch.relu, doubled)
    return functional.pixel_shuffle(blocks.float(), 2)[:, 0]


def random_crops(examples: Tensor) -> tuple[Tensor, Tensor]:
    """Crops that are turned, mirrored and changed in tone, and their labels. Both are (N, H, W)."""
    starts = torch.randint(examples.shape[2] - SIDE + 1, (2, BATCH, 1), device=DEVICE)
    spans = starts + torch.arange(SIDE, device=DEVICE)
    rows, columns = spans.where(torch.rand(2, BATCH, 1, device=DEVICE) < 0.5, spans.flip(2))
    chosen = examples.gather(2, rows[:, None, :, None].expand(-1, 2, -1, examples.shape[3]))
    chosen = chosen.gather(3, columns[:, None, None, :].expand(-1, 2, SIDE, -1))
    is_turned = torch.rand(BATCH, 1, 1, 1, device=DEVICE) < 0.5
    scans, labels = chosen.mT.where(is_turned, chosen).contiguous().unbind(1)
    # The product stretches each picture to the full range, so most are given more contrast.
    black, gain, gamma = torch.randn(3, BATCH, 1, 1, device=DEVICE)
    grey = (scans.float() / 255) ** (0.12 * gamma).exp()
    return ((grey + 0.04 * black - 0.02) * (0.08 + 0.12 * gain).exp()).clamp(0, 1), labels


def fit(weights: Weights, examples: Tensor, minutes: float, output: Path) -> None:
    total = torch.zeros((), device=DEVICE)
    inner = [name for name in layers(weights, "") if name != "output"]
    others = [weights[name] for name in weights if name not in inner]
    optimiser = Muon([weights[name] for name in inner], others, DECAY, MAX_NORM)

    false_marks = torch.full((len(examples),), 1e-3, device=DEVICE)

    def step() -> None:
        chosen = torch.randint(len(examples), (BATCH,), device=DEVICE)
        # The largest of these ratios are a draw in proportion to `false_marks`.
        races = false_marks / torch.empty_like(false_marks).exponential_()
        chosen[:REPLAYED] = races.topk(REPLAYED).indices
        scans, labels = random_crops(examples[chosen])
        odds = log_odds(weights, scans)
        truth, counts = (labels == DAMAGED).float(), (labels != SKIPPED).float()
        loss = functional.binary_cross_entropy_with_logits(odds, truth, counts)
        optimiser.minimise(loss)
        total.add_(loss.detach())
        false_marks[chosen] = (odds.detach().relu() * (labels == CLEAN)).sum((1, 2)).sqrt() + 1e-3

    take_step = captured(step)
    for count, factor in enumerate(schedule(MOST_STEPS, minutes, WARM_UP, FALLING), 1):
        optimiser.rate.fill_(RATE * factor)
        take_step()
        if count % REPORT_EVERY == 0:
            print(count, f"{total.item() / REPORT_EVERY:.5f}", flush=True)
            total.zero_()
    np.savez(output, **{name: one.detach().half().cpu().numpy() for name, one in weights.items()})


if __name__ == "__main__":
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    scans = torch.from_numpy(np.load(sys.argv[1])).to(DEVICE)
    fit(initial_weights(), scans, float(sys.argv[3]), Path(sys.argv[2]))
