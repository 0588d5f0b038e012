"""Fit the network that tells noise from picture: python -m tools.noise.fit FOLDER

`tools.noise.examples` fills the folder. This needs PyTorch, which the product itself does not.

Most losses are errors in the logarithm of a power. But such an error costs little in some pictures
and much in others: a level that is too high erases fine texture, and one that is too low leaves a
flat picture noisy. So the last loss is the regret of a Wiener filter. For content of the power S
and noise of the power v, the filter that assumes v̂ has the error

    (S v + (min(v̂, S + v) − v)²) / (S + v)

and the regret is the logarithm of its sum over blocks and frequencies, less that for v̂ = v.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss, softplus

from dictlearn_cli.noise import network
from dictlearn_cli.noise.blocks import SQUARES
from dictlearn_cli.noise.spectrum import RADIUS
from tools.fitting import DEVICE, Muon, captured, schedule

# Layer sizes, the schedule and the weights of the losses are round guesses.
WIDTH, VIEWS, GROUP, SUMMARY = 40, 16, 48, 96
HELD_OUT, WARM_UP, FALLING, DECAY, MAX_NORM = 1000, 100, 0.8, 0.1, 2
LOSS_WEIGHTS = {"block": 0.5, "group": 0.8, "whole": 0.4, "shape": 0.5, "bands": 0.7, "error": 0.05}
LOSS_WEIGHTS |= {"clean": 0.5, "covered": 1, "regret": 2}
# A clean picture should be known as such, so there some of them matter less, by these factors.
IF_CLEAN = {"block": 0.4, "group": 0.4, "whole": 0.4, "covered": 0, "regret": 0.1}
# No denoiser leaves less than about this share of the noise's power, even in a flat picture.
LEFT_OVER = 0.03
# Each example loses up to this share of its blocks at random, so that it is not learned by heart.
MAX_DROPPED = 0.4
# Low frequencies are where noise and picture compete, so their errors weigh most.
FREQUENCY_WEIGHTS = torch.tensor(np.r_[0.3, 1 / (1 + RADIUS[1:])], device=DEVICE).float()
FREQUENCY_WEIGHTS /= FREQUENCY_WEIGHTS.sum()
TO_SQUARES = torch.tensor(SQUARES.T, device=DEVICE)
SQUARE_SHARES = (TO_SQUARES > 0).float().mean(0)
Tensors = dict[str, Tensor]


def loaded(folder: Path) -> Tensors:
    files = [np.load(path, mmap_mode="r") for path in sorted(folder.glob("*.npy"))]
    ends, examples = np.cumsum([len(file) for file in files]).tolist(), {}
    for name in files[0].dtype.names:
        first = torch.from_numpy(files[0][name].copy())
        examples[name] = first.new_empty((ends[-1], *first.shape[1:]), device=DEVICE)
        for file, end in zip(files, ends, strict=True):
            examples[name][end - len(file) : end] = torch.from_numpy(file[name].copy())
    return examples


def first_weights(features: int) -> Tensors:
    shapes = {"first": (features, WIDTH), "block": (WIDTH, 3), "summary": (4 * VIEWS, SUMMARY)}
    shapes |= {"last trust": (WIDTH, 2 * VIEWS), "last view": (WIDTH, 2 * VIEWS)}
    shapes |= {"verdict": (SUMMARY, 2), "spectrum": (SUMMARY, 3 * 64)}
    for turn in range(network.ROUNDS):
        shapes |= {f"{turn} {name}": (WIDTH, VIEWS) for name in ("trust", "view")}
        shapes |= {f"{turn} {name}": (WIDTH, WIDTH) for name in ("own", "next")}
        shapes[f"{turn} whole"] = 2 * VIEWS, GROUP
        for at in range(len(network.FAMILIES)):
            shapes |= {f"{turn} hear {at}": (2 * VIEWS, GROUP), f"{turn} tell {at}": (GROUP, WIDTH)}
    weights = {name: 0.5 * torch.randn(shape) / shape[0] ** 0.5 for name, shape in shapes.items()}
    return weights | {f"{name} bias": torch.zeros(shape[1]) for name, shape in shapes.items()}


def losses(weights: Tensors, batch: Tensors) -> Tensors:
    groups, clean = batch["groups"].float().mT, batch["clean"]
    outputs = network.forward(weights, batch["features"].float(), groups, torch)
    powers, spectrum, log_error, odds, covered_odds = outputs
    # Under a caption or an overlay there is no noise to measure, so such blocks hardly count.
    present, covered = groups[:, 0], batch["covered"][..., 0].float()
    groups = groups * (1 - 0.95 * covered[:, None])
    slight, sizes = batch["slight"][:, None], groups.sum(-1) + 1e-3
    true, estimated = (
        torch.logaddexp(one, slight) for one in (batch["powers"][..., 0].float(), powers)
    )

    def over_blocks(values: Tensor) -> Tensor:
        return ((groups @ values[..., None])[..., 0] + 1e-3) / sizes

    def over_bands(values: Tensor) -> Tensor:
        each = (values * FREQUENCY_WEIGHTS).sum(-1)
        return torch.lerp(each[:, 0], (each[:, 0] + each.sum(1)) / 4, batch["colour"]) * (1 - clean)

    # Where noise is most of what there is, a real denoiser loses more than a Wiener filter does by
    # too low a level. So there such an error counts for up to three times as much as the opposite.
    noisiness = over_blocks((true - batch["features"][..., 0]).clip(max=0).exp())[:, :1]
    lean = (1.5 * noisiness - 0.5).clip(0, 0.5) * (1 - clean[:, None])

    def size(errors: Tensor, lean: Tensor | float = 0) -> Tensor:
        return ((errors**2 + 0.03**2).sqrt() - 0.03) * (1 - lean * errors.sign())

    unit = torch.maximum(estimated.detach(), true - 2.5)
    off = (over_blocks((estimated - unit).exp()) / over_blocks((true - unit).exp())).log()
    spectra = spectrum.clip(-12, 6).exp() + 0.02, batch["spectrum"] + 0.02
    shape = (spectra[0] / spectra[1]).log()
    bands = shape + off[:, :1, None]
    error = (over_bands(bands.abs()) + clean * off[:, 0].abs()).detach() + 0.02
    # Each block is in groups of a total membership of two, beside that of the whole picture.
    levels = true + (off[:, None, 1:] @ groups[:, 1:])[:, 0] / 2, true
    assumed, noise = (
        level.clip(max=30).exp()[..., None] * _channel_spectrum(its_spectrum, batch)[:, None]
        for level, its_spectrum in zip(levels, spectra, strict=True)
    )
    regret, gain = wiener_regret(assumed, noise, batch["content"].float().exp(), groups[:, 0])
    # Missing a noise costs as much as removing it gains. A gain of 3 dB weighs one.
    stake = clean + (1 - clean) * (gain / 0.7).clip(0.3, 2)
    misjudged = softplus(covered_odds * (1 - 2 * covered)) * present
    found = {
        "block": over_blocks(smooth_l1_loss(estimated, true, beta=0.4, reduction="none"))[:, 0],
        "group": (size(off, lean) * sizes)[:, 1:].sum(-1) / sizes[:, 1:].sum(-1),
        "whole": size(off, lean)[:, 0],
        "shape": over_bands(size(shape)),
        "bands": over_bands(size(bands, lean[..., None])),
        "error": log_error + error * (-log_error).exp() - error.log() - 1,
        "clean": stake * softplus(odds * (1 - 2 * clean)),
        "covered": misjudged.sum(-1) / present.sum(-1),
        # It counts twice as far as the result is worse than the input.
        "regret": regret + (regret - gain).relu(),
    }
    return {
        name: (values * (1 - clean + IF_CLEAN.get(name, 1) * clean)).mean()
        for name, values in found.items()
    }


def _channel_spectrum(opponent: Tensor, batch: Tensors) -> Tensor:
    """From (n, 3, 64) to the 17 groups of frequencies in which the content's power is stored."""
    return torch.lerp(opponent[:, 0], opponent.mean(1), batch["colour"][:, None]) @ TO_SQUARES


def wiener_regret(
    assumed: Tensor, noise: Tensor, content: Tensor, present: Tensor
) -> tuple[Tensor, Tensor]:
    """The regret, and the log gain that the true noise gives. Powers are (n, blocks, 17)."""

    def summed(powers: Tensor) -> Tensor:
        return (powers * SQUARE_SHARES * present[..., None]).sum((1, 2)) + 1e-20

    total = content + noise
    least = summed(noise * (content / total + LEFT_OVER))
    wrong = torch.minimum(assumed, total) - noise
    return (summed(wrong * (wrong / total)) / least).log1p(), (summed(noise) / least).log().clip(0)


def fit(weights: Tensors, examples: Tensors, arguments: argparse.Namespace) -> None:
    def is_matrix(name: str) -> bool:
        return "bias" not in name and min(weights[name].shape) > 3

    matrices = [values for name, values in weights.items() if is_matrix(name)]
    others = [values for name, values in weights.items() if not is_matrix(name)]
    optimiser = Muon(matrices, others, DECAY, MAX_NORM)

    def step() -> None:
        chosen = torch.randint(HELD_OUT, len(examples["clean"]), (arguments.batch,), device=DEVICE)
        batch = {name: values[chosen] for name, values in examples.items()}
        chances = MAX_DROPPED * torch.rand_like(batch["clean"])[:, None, None]
        kept = torch.rand_like(batch["powers"]) >= chances
        kept[:, :4].fill_(True)
        terms = losses(weights, batch | {"groups": batch["groups"] * kept})
        optimiser.minimise(sum(LOSS_WEIGHTS[name] * loss for name, loss in terms.items()))

    @torch.no_grad()
    def check(steps: int) -> None:
        """Print the losses of held-out examples and of as many others, and save the weights."""
        for name, some in ("held out", np.s_[:HELD_OUT]), ("trained", np.s_[-HELD_OUT:]):
            terms = losses(weights, {key: values[some] for key, values in examples.items()})
            print(steps, name, *(f"{key} {loss:.3f}" for key, loss in terms.items()), flush=True)
        np.savez(arguments.output, **{name: one.cpu().numpy() for name, one in weights.items()})

    replay, steps = captured(step), 0
    for steps, factor in enumerate(
        schedule(arguments.steps, arguments.minutes, WARM_UP, FALLING), 1
    ):
        optimiser.rate.fill_(arguments.rate * factor)
        replay()
        if steps % 4000 == 0:
            check(steps)
    check(steps)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", type=Path)
    parser.add_argument("--steps", type=int, default=17_000)
    parser.add_argument("--minutes", type=float, default=np.inf, help="shorten the run to this")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--rate", type=float, default=0.002)
    parser.add_argument("--start", help="weights to go on from")
    parser.add_argument("--output", default=network.WEIGHTS)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    examples = loaded(arguments.examples)
    weights = first_weights(examples["features"].shape[-1])
    if arguments.start:
        weights = {name: torch.tensor(values) for name, values in np.load(arguments.start).items()}
    fit(
        {name: one.to(DEVICE).requires_grad_() for name, one in weights.items()},
        examples,
        arguments,
    )
