"""A simulated camera: sensor, demosaicing, tone curve, sharpening and JPEG."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from dictlearn_cli.noise.spectrum import BLOCK, RADIUS, cosine_basis
from tools.denoisers.scenes import SIDE, between, sometimes, uniform

YCC = (0.299, 0.587, 0.114), (-0.169, -0.331, 0.5), (0.5, -0.419, -0.081)
_COSINES, _RADII = torch.as_tensor(cosine_basis(BLOCK)), torch.as_tensor(RADIUS).float()


def mixed(matrix: Tensor, images: Tensor) -> Tensor:
    """Each pixel's channels, times one matrix or one for each image."""
    return sum(matrix[..., k, None, None] * images[..., k : k + 1, :, :] for k in range(3))


def blurred(images: Tensor, width: Tensor, height: Tensor | None = None) -> Tensor:
    """By a Gaussian, wrapping around as the denoiser does."""
    across = (width * torch.fft.rfftfreq(SIDE)) ** 2
    down = ((width if height is None else height) * torch.fft.fftfreq(SIDE)[:, None]) ** 2
    return torch.fft.irfft2(torch.fft.rfft2(images) * (-2 * math.pi**2 * (across + down)).exp())


def blocks_of(images: Tensor) -> Tensor:
    """The cosine coefficients (count, channels, rows, columns, 64) of blocks of 8×8."""
    return images.unfold(2, 8, 8).unfold(3, 8, 8).flatten(4) @ _COSINES.T


def _spread(values: Tensor, step: int = 1) -> Tensor:
    for axis in -1, -2:
        values = values + (values.roll(step, axis) + values.roll(-step, axis)) / 2
    return values


def _sensed(light: Tensor) -> Tensor:
    """Linear RGB (2, count, 3, side, side) from a Bayer sensor, without its noise and with it."""
    count, parity = len(light), torch.arange(SIDE) % 2
    sites = (parity + parity[:, None] == torch.arange(3)[:, None, None]).float()
    leaks = torch.tensor([[-1.2, 1, 0.2], [0.5, -1, 0.5], [0.1, 1, -1.1]])
    mixing = torch.eye(3) + uniform(0, 0.25, count)[:, 0] * leaks
    raw = (mixed(mixing, light) * sites).sum(1, keepdim=True)
    balance = torch.lerp(between(1.2, 2.7, count, 3), torch.ones(1), sites[:, :1, 1:2])
    gain = between(1e-4, 1.5e-2, count) * (balance * sites).sum(1, keepdim=True)
    variance = gain * raw + (between(0.3, 4, count) * gain) ** 2
    raw = torch.stack([raw, raw + variance.sqrt() * torch.randn_like(raw)])
    guess = _spread(raw * sites[1]) / 2 + uniform(0, 0.9, count) * (raw - _spread(raw, 2) / 4)
    green = torch.lerp(guess, raw, sites[1])
    return mixed(torch.linalg.inv_ex(mixing)[0], green + _spread((raw - green) * sites))


def _smoothed(pair: Tensor, share: float, width: Tensor) -> Tensor:
    """A camera's noise reduction, which takes away detail about as weak as the noise."""
    count, detail = len(width), pair - blurred(pair, width)
    limit = between(0.5, 2, count) * (detail[1] - detail[0]).std((1, 2, 3), keepdim=True) + 1e-6
    amount = sometimes(share, count) * uniform(0.3, 0.9, count)
    return pair - amount * detail * (-((detail / limit) ** 2) / 4).exp()


def _developed(linear: Tensor, gamma: Tensor) -> Tensor:
    count = len(gamma)
    toe = between(0.002, 0.05, count)
    black, white = toe ** (1 / gamma), (1 + toe) ** (1 / gamma)
    tones = ((linear.clamp(0, 1) + toe) ** (1 / gamma) - black) / (white - black)
    tones = torch.lerp(tones, tones**2 * (3 - 2 * tones), uniform(0, 0.9, count))
    luma, chroma = mixed(torch.tensor(YCC), tones).split([1, 2], 2)
    chroma = _smoothed(blurred(chroma, between(0.4, 2, count)), 0.4, between(1.5, 4, count))
    luma = blurred(_smoothed(luma, 0.3, between(0.7, 1.8, count)), uniform(0.1, 0.7, count))
    luma = luma + uniform(0, 1.2, count) * (luma - blurred(luma, between(0.8, 2, count)))
    return torch.cat([luma, chroma], 2)


def _quantised(planes: Tensor, steps: Tensor) -> Tensor:
    steps = (steps[..., None] * (10 + 1.5 * _RADII**2).clamp(max=105)).round().clamp(1) / 255
    blocks = ((blocks_of(planes) / steps).round() * steps) @ _COSINES
    return blocks.unflatten(4, (8, 8)).transpose(3, 4).reshape(planes.shape)


def _as_jpeg(ycc: Tensor) -> Tensor:
    """At a quality from 80 to 99, in some with the colours at half the size."""
    count = len(ycc)
    steps, chroma = between(0.02, 0.4, count), ycc[:, 1:]
    halved = _quantised(functional.avg_pool2d(chroma, 2), 1.6 * steps)
    halved = functional.interpolate(halved, scale_factor=2, mode="bilinear")
    chroma = torch.where(sometimes(0.4, count), halved, _quantised(chroma, 1.6 * steps))
    return torch.cat([_quantised(ycc[:, :1], steps), chroma], 1)


def photographed(scenes: Tensor) -> tuple[Tensor, Tensor]:
    """What a camera would store without noise, and what it does store."""
    count = len(scenes)
    gamma = uniform(1.8, 2.6, count)
    scenes = blurred(scenes, uniform(0, 0.8, count)).clamp(0, 1) * uniform(0.45, 1.05, count)
    clean, noisy = _developed(_sensed(scenes ** (gamma - uniform(0.2, 0.7, count))), gamma)
    noisy = torch.where(sometimes(0.7, count), _as_jpeg(noisy), noisy)
    to_rgb = torch.linalg.inv_ex(torch.tensor(YCC))[0]
    clean, noisy = mixed(to_rgb, torch.stack([clean, noisy])).clamp(0, 1)
    return clean, (255 * noisy).round() / 255
