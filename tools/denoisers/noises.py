"""Examples with each kind of noise that `denoise` meets, scaled as it scales them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from dictlearn_cli.noise.spectrum import BAND, BANDS
from tools.denoisers.camera import blocks_of, blurred, mixed, photographed
from tools.denoisers.scenes import SIDE, Scenes, between, jitter, sometimes, uniform

# Clean and noisy images in opponent colours, and the band levels (count, channels, 3) of the noise.
Pairs = tuple[Tensor, Tensor, Tensor]
Kind = Callable[[Tensor, int], Pairs]  # from scenes and a number of channels

# A level is often stated or estimated too low. So in some examples with white noise, the noise is
# up to this factor stronger than the denoiser is told. A round guess.
UNDERSTATED_FACTOR = 1.3


class Examples(NamedTuple):
    """Images in units of the noise. `weights` turn their errors into shares of its variance."""

    clean: Tensor
    noisy: Tensor
    descriptors: Tensor
    weights: Tensor


def opponent(images: Tensor, channels: int) -> Tensor:
    if channels == 1:
        return mixed(torch.tensor([[0.299, 0.587, 0.114]]), images)
    rows = torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]])
    return mixed(rows / rows.norm(dim=1, keepdim=True), images)


def _field(spread: Tensor) -> Tensor:
    """A factor that varies smoothly about one."""
    knots = torch.randn(len(spread), 1, 3, 3)
    return (spread * functional.interpolate(knots, SIDE, mode="bicubic")).exp()


def _estimated(noise: Tensor, error: float) -> Tensor:
    """The band levels, about as wrong as an estimate for a whole picture is for one part of it."""
    count, channels = noise.shape[:2]
    bands = torch.as_tensor(BAND) == torch.arange(BANDS)[:, None]
    powers = blocks_of(noise).square().mean((2, 3))[:, :, None]
    levels = ((powers * bands).sum(3) / bands.sum(1)).sqrt().clamp(0.2 / 255)
    wrong = jitter(error, count) * jitter(error / 2, count, channels)
    return levels * wrong[..., 0] * (error / 2 * torch.randn_like(levels)).exp()


def white(scenes: Tensor, channels: int, understated: float) -> Pairs:
    """From too faint to see to far stronger than the picture. In some it is uneven."""
    count, clean = len(scenes), opponent(scenes, channels)
    sigma = torch.where(sometimes(0.45, count), between(12, 50, count), between(3, 70, count))
    sigma = torch.where(sometimes(0.1, count), between(0.6, 250, count), sigma) / 255
    uneven = _field(sometimes(0.12, count) * uniform(0, 0.25, count))
    excess = uniform(1, UNDERSTATED_FACTOR, count) ** sometimes(understated, count)
    noisy = clean + sigma * excess * uneven * torch.randn_like(clean)
    return clean, noisy, sigma[..., 0].expand(count, channels, 3)


def counted(scenes: Tensor, channels: int) -> Pairs:
    """Photons after Anscombe's transform. The clean image is its mean, as the inverse expects."""
    count = len(scenes)
    light = (scenes if channels == 3 else scenes[:, 1:2]) ** uniform(1, 3, count)
    photons = between(1, 100, count) * light / (light.mean((1, 2, 3), keepdim=True) + 0.1)
    roots, outcomes = torch.arange(1, 1602) / 40, torch.arange(2000.0)
    odds = (outcomes * (roots[:, None] ** 2).log() - torch.lgamma(outcomes + 1)).softmax(1)
    means = (odds * 2 * (outcomes + 3 / 8).sqrt()).sum(1)
    place = (40 * photons.sqrt() - 1).clamp(0, 1599)
    clean = torch.lerp(means[place.long()], means[place.long() + 1], place.frac())
    noisy = 2 * (torch.poisson(photons) + 3 / 8).sqrt()
    if channels == 3:
        clean, noisy = opponent(clean, 3), opponent(noisy, 3)
    return clean, noisy, torch.ones(count, channels, 3)


def smeared(scenes: Tensor, channels: int) -> Pairs:
    """Grain, the noise of enlarged pictures, and what a scanning detector drags along its rows."""
    count, clean = len(scenes), opponent(scenes, channels)
    grain, is_colour = torch.randn_like(clean), torch.arange(channels)[:, None, None] > 0
    width = between(0.2, 2, count) * between(1, 2.5, count) ** (is_colour * sometimes(0.5, count))
    height = width * torch.where(sometimes(0.3, count), uniform(0, 1, count), 1)
    noise = (
        blurred(grain, width, height) + sometimes(0.6, count) * uniform(0, 0.6, count) ** 2 * grain
    )
    noise += sometimes(0.4, count) * uniform(-0.3, 1, count) * blurred(grain, 2.5 * width)

    positions = (2 * torch.arange(SIDE) + 1) / SIDE - 1
    grid = torch.stack(torch.meshgrid(positions, positions, indexing="xy"), -1) / between(
        1.05, 2.5, count
    )
    linear, cubic = (
        functional.grid_sample(grain, grid, way, align_corners=False)
        for way in ("bilinear", "bicubic")
    )
    enlarged = sometimes(0.3, count)
    noise = torch.where(enlarged, torch.where(sometimes(0.5, count), linear, cubic), noise)
    clean = blurred(clean, (enlarged | sometimes(0.3, count)) * uniform(0.3, 1.5, count))

    balance = (between(0.3, 1.3, count) * jitter(0.15, count, channels)) ** is_colour
    noise *= between(2, 80, count) / 255 * balance / noise.std((2, 3), keepdim=True)
    noise *= _field(sometimes(0.3, count) * uniform(0, 0.3, count))
    return clean, clean + noise, _estimated(noise, 0.1)


def from_camera(scenes: Tensor, channels: int) -> Pairs:
    clean, noisy = (opponent(images, channels) for images in photographed(scenes))
    return clean, noisy, _estimated(noisy - clean, 0.22)


def kinds_of_noise(channels: int, understated: float) -> dict[Kind, float]:
    """Each with its share of the examples. The shares are round guesses."""
    kinds: list[Kind] = [partial(white, understated=understated), counted, smeared, from_camera]
    shares = (0.68, 0.08, 0.14, 0.1) if channels == 1 else (0.52, 0.04, 0.1, 0.34)
    return dict(zip(kinds, shares, strict=True))


def scaled(clean: Tensor, noisy: Tensor, levels: Tensor) -> Examples:
    unit, mean = levels[..., :1, None], clean.mean((2, 3), keepdim=True)
    variance = (noisy - clean).square().mean((1, 2, 3), keepdim=True) + (0.3 / 255) ** 2
    balance = (levels[..., :1] / levels[:, :1, :1]).log().clamp(-1.5, 1)
    fall = (1 - levels[..., 1:] / levels[..., :1]).clamp(-0.3, 1)
    descriptors = functional.pad(torch.cat([balance, fall], 2).flatten(1), (1, 0), value=1)
    return Examples((clean - mean) / unit, (noisy - mean) / unit, descriptors, unit**2 / variance)


def _softened(scenes: Tensor) -> Tensor:
    """Some become faint and lose their edges, or a denoiser would draw edges into every haze."""
    count, mean = len(scenes), scenes.mean((2, 3), keepdim=True)
    soft = mean + between(0.1, 1, count) * blurred(scenes - mean, between(1, 8, count))
    return torch.where(sometimes(0.08, count), soft.clamp(0, 1), scenes)


def _positions(count: int) -> Tensor:
    """Rows or columns, rolled against JPEG's grid. Some are mirrored, as at an image's border."""
    positions = torch.arange(SIDE).expand(count, SIDE)
    mirrored = torch.where(positions < 8, 15 - positions, positions)
    positions = torch.where(torch.rand(count, 1) < 0.2, mirrored, positions)
    return positions.gather(1, (torch.arange(SIDE) + torch.randint(8, (count, 1))) % SIDE)


def draw(scenes: Scenes, channels: int, understated: float, count: int) -> Examples:
    """About `count` examples of all kinds, and no fewer, shuffled."""
    kinds = [
        scaled(*kind(_softened(scenes.draw(int(share * count) + 1)), channels))
        for kind, share in kinds_of_noise(channels, understated).items()
    ]
    order = torch.randperm(sum(len(kind.clean) for kind in kinds))[:count]
    clean, noisy, descriptors, weights = (
        torch.cat(part)[order] for part in zip(*kinds, strict=True)
    )
    positions = (_positions(count)[:, :, None] * SIDE + _positions(count)[:, None]).view(
        count, 1, SIDE, SIDE
    )
    positions = (
        torch.where(sometimes(0.5, count), positions, positions.mT)
        .flatten(2)
        .expand(-1, channels, -1)
    )
    clean, noisy = (
        part.flatten(2).gather(2, positions).view(part.shape) for part in (clean, noisy)
    )
    return Examples(clean, noisy, descriptors, weights)
