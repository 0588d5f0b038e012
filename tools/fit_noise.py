"""Fit the network that tells noise from picture: python -m tools.fit_noise EXAMPLES...

`tools.noise_examples` writes the files. This needs PyTorch, which the product itself does not.
"""

import argparse

import numpy as np
import torch

from dictlearn_cli.noise import network

# Layer sizes, the schedule and the weights of the losses are round guesses.
FEATURES, WIDTH, VIEWS, GROUP, SUMMARY = 69, 40, 16, 48, 96
BATCH, HELD_OUT, WARM_UP = 32, 1000, 60
# Low frequencies are where noise and picture compete, so their errors weigh most.
_RADIUS = np.hypot(*np.mgrid[:8, :8]).ravel()
FREQUENCY_WEIGHTS = torch.tensor(np.r_[0.3, 1 / (1 + _RADIUS[1:])]).float()
FREQUENCY_WEIGHTS /= FREQUENCY_WEIGHTS.sum()
LOSS_WEIGHTS = {"block": 0.5, "group": 0.8, "whole": 0.4, "shape": 0.5, "bands": 0.7, "error": 0.05}
LOSS_WEIGHTS |= {"clean": 0.2}
Weights = dict[str, torch.Tensor]
Examples = dict[str, np.ndarray]


def first_weights() -> Weights:
    shapes = {"first": (FEATURES, WIDTH), "block": (WIDTH, 2), "summary": (4 * VIEWS, SUMMARY)}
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


def losses(weights: Weights, examples: Examples, chosen: np.ndarray) -> Weights:
    """Each is an error in the logarithm of a power, but for the last two."""
    batch = {name: values[chosen].astype("f4") for name, values in examples.items()}
    present = np.arange(batch["features"].shape[1]) < batch["count"][:, None]
    groups = network.memberships(batch["features"][..., 1], batch["positions"]) * present[:, None]
    groups, given = torch.from_numpy(groups), {k: torch.from_numpy(v) for k, v in batch.items()}
    predicted = network.forward(weights, given["features"], groups, torch)
    slight, clean, sizes = given["slight"][:, None], given["clean"], groups.sum(-1) + 1e-3
    true = (given["powers"] + slight).log()
    estimated = torch.logaddexp(predicted.powers, slight.log())

    def over_blocks(values: torch.Tensor) -> torch.Tensor:
        return ((groups @ values[..., None])[..., 0] + 1e-3) / sizes

    # Where noise is most of what there is, too low a level costs more than too high a one.
    # Under strong texture it is the other way round.
    noisiness = over_blocks((true - given["features"][..., 0]).clip(max=0).exp())[:, 0]
    lean = ((1.5 * noisiness - 0.5).clip(-0.4, 0.5) * (1 - clean))[:, None]

    def size(errors: torch.Tensor, lean: torch.Tensor | float = 0) -> torch.Tensor:
        rounded = (errors**2 + 0.03**2).sqrt() - 0.03
        return rounded * (1 - lean * errors.sign())

    def over_bands(values: torch.Tensor) -> torch.Tensor:
        each = (values @ FREQUENCY_WEIGHTS).T
        return torch.where(given["channels"] == 3, (each[0] + each.sum(0)) / 4, each[0]) * (
            1 - clean
        )

    unit = torch.maximum(estimated.detach(), true - 2.5)
    off = (over_blocks((estimated - unit).exp()) / over_blocks((true - unit).exp())).log()
    shape = ((predicted.spectrum.clip(-12, 6).exp() + 0.02) / (given["spectrum"] + 0.02)).log()
    bands = shape + off[:, :1, None]
    error = (over_bands(bands.abs()) + clean * off[:, 0].abs()).detach() + 0.02
    blocks = torch.nn.functional.smooth_l1_loss(estimated, true, beta=0.4, reduction="none")
    found = {
        "block": over_blocks(blocks)[:, 0],
        "group": (size(off, lean) * sizes)[:, 1:].sum(-1) / sizes[:, 1:].sum(-1),
        "whole": size(off, lean)[:, 0],
        "shape": over_bands(size(shape)),
        "bands": over_bands(size(bands, lean[..., None])),
        "error": predicted.error + error * (-predicted.error).exp() - error.log() - 1,
        "clean": torch.nn.functional.softplus(predicted.clean * (1 - 2 * clean)),
    }
    return {name: values.mean() for name, values in found.items()}


def orthogonalised(matrices: torch.Tensor) -> torch.Tensor:
    """Near the nearest orthogonal matrices, by Newton-Schulz steps, as in Muon."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-9)
    for _ in range(5):
        gram = x @ x.mT
        x = 3.4445 * x + (2.0315 * gram @ gram - 4.775 * gram) @ x
    return x


def fit(weights: Weights, examples: Examples, steps: int, rate: float) -> None:
    """Muon (orthogonalised momentum) for the matrices, and Adam for the rest."""
    alike: dict[tuple[int, ...], list[torch.Tensor]] = {}
    for values in weights.values():
        shape = tuple(values.shape) if values.ndim == 2 and min(values.shape) > 2 else ()
        alike.setdefault(shape, []).append(values.requires_grad_())
    adam = torch.optim.Adam(alike.pop(()), betas=(0.9, 0.98), fused=True)
    momenta = {shape: torch.zeros(len(some), *shape) for shape, some in alike.items()}
    rng = np.random.default_rng(steps)
    # The three channels of one picture teach less than three pictures do.
    chances = np.cumsum(examples["channels"][HELD_OUT:] ** -0.5)
    for step in range(steps):
        now = rate * min((step + 1) / WARM_UP, 1, (1 - step / steps) / 0.8)
        chosen = HELD_OUT + np.searchsorted(chances, rng.random(BATCH) * chances[-1])
        terms = losses(weights, examples, chosen)
        sum(LOSS_WEIGHTS[name] * loss for name, loss in terms.items()).backward()
        torch.nn.utils.clip_grad_norm_(weights.values(), 2, foreach=True)
        adam.param_groups[0]["lr"] = now / 4
        adam.step()
        with torch.no_grad():
            for shape, some in alike.items():
                gradients = torch.stack([values.grad for values in some])
                moves = orthogonalised(gradients.lerp(momenta[shape].lerp_(gradients, 0.08), 0.92))
                for values, move in zip(some, moves, strict=True):
                    values -= now * (0.02 * values + max(shape[1] / shape[0], 1) ** 0.5 * move)
            for values in weights.values():
                values.grad = None
            if step % 1000 == 0 or step == steps - 1:
                held_out = losses(weights, examples, np.arange(HELD_OUT))
                print(step, *(f"{name} {loss:.3f}" for name, loss in held_out.items()), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("examples", nargs="+")
    parser.add_argument("--steps", type=int, default=40_000)
    parser.add_argument("--rate", type=float, default=0.008)
    parser.add_argument("--start", help="weights to go on from")
    parser.add_argument("--output", default=network.WEIGHTS)
    arguments = parser.parse_args()
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    files = [np.load(path) for path in arguments.examples]
    examples = {name: np.concatenate([file[name] for file in files]) for name in files[0]}
    weights = first_weights()
    if arguments.start:
        weights = {name: torch.tensor(values) for name, values in np.load(arguments.start).items()}
    fit(weights, examples, arguments.steps, arguments.rate)
    np.savez(
        arguments.output, **{name: values.detach().numpy() for name, values in weights.items()}
    )
