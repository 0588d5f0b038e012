"""Clean crops, drawn at random. Images here are (count, 3, side, side), from 0 to 1."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

SIDE = 64
# A crop is cut from a window this wide, which leaves room to turn it.
WINDOW = 92
LOSSLESS_SCALES, LOSSY_SCALES = (1, 0.75, 0.5), (0.62, 0.46, 0.33)


def uniform(low: float, high: float, count: int, channels: int = 1) -> Tensor:
    """One number for each image, or for each of its channels."""
    return low + (high - low) * torch.rand(count, channels, 1, 1)


def between(low: float, high: float, count: int, channels: int = 1) -> Tensor:
    """As `uniform`, but even in the logarithm."""
    return uniform(math.log(low), math.log(high), count, channels).exp()


def sometimes(share: float, count: int) -> Tensor:
    return uniform(0, 1, count) < share


def jitter(spread: float, count: int, channels: int = 1) -> Tensor:
    return (spread * torch.randn(count, channels, 1, 1)).exp()


def views_of(picture: Image.Image) -> list[np.ndarray]:
    """A picture at several scales, as (H, W, 3) bytes."""
    scales = LOSSY_SCALES if picture.format in ("JPEG", "WEBP") else LOSSLESS_SCALES
    picture = picture.convert("RGB")
    sizes = [(round(picture.width * s), round(picture.height * s)) for s in scales]
    way = Image.Resampling.LANCZOS
    return [np.asarray(picture.resize(size, way)) for size in sizes if min(size) >= WINDOW]


class Scenes:
    def __init__(self, pictures: list[Image.Image], lossless_odds: float = 1) -> None:
        """Pictures from PNG files are drawn `lossless_odds` times as often as the others."""
        with ThreadPoolExecutor() as pool:
            each = zip(pictures, pool.map(views_of, pictures), strict=True)
        pairs = [(view, picture.format == "PNG") for picture, views in each for view in views]
        views, lossless = zip(*pairs, strict=True)
        self.pixels = torch.as_tensor(np.concatenate([view.reshape(-1, 3) for view in views]))
        self.heights, self.widths = torch.tensor([view.shape[:2] for view in views]).T
        areas = self.heights * self.widths
        self.starts = areas.cumsum(0) - areas
        # Flat pictures teach little, and a large one is not worth many small ones.
        detail = [np.abs(np.diff(view[::4, :, 1].astype(np.int16))).mean() for view in views]
        self.odds = areas**0.5 * torch.tensor(detail).clamp(0.5, 6) ** 0.7
        self.odds *= torch.where(torch.tensor(lossless), lossless_odds, 1)

    def draw(self, count: int) -> Tensor:
        return _recoloured(_periodic(_turned(self.windows(count)))).clamp(0, 1)

    def windows(self, count: int) -> Tensor:
        which = torch.multinomial(self.odds, count, replacement=True)
        heights, widths = self.heights[which, None, None], self.widths[which, None, None]
        top, left = (
            (torch.rand(count, 1, 1) * (sides - WINDOW + 1)).long() for sides in (heights, widths)
        )
        steps = torch.arange(WINDOW)
        positions = self.starts[which, None, None] + (top + steps[:, None]) * widths + left + steps
        return self.pixels[positions].permute(0, 3, 1, 2) / 255


def _turned(windows: Tensor) -> Tensor:
    """Most crops keep their pixels. The others are turned and enlarged, so they are softer."""
    count = len(windows)
    resampled = sometimes(0.4, count)
    angle = uniform(0, 4, count)
    angle = math.pi / 2 * torch.where(resampled & sometimes(0.6, count), angle, angle.floor())
    step = SIDE / WINDOW / torch.where(resampled, 3.5 ** (uniform(0, 1, count) ** 2), 1)
    cosine, sine, mirror = step * angle.cos(), step * angle.sin(), 1 - 2 * sometimes(0.5, count)
    positions = (2 * torch.arange(SIDE) + 1) / SIDE - 1
    across, down = mirror * positions, positions[:, None]
    grid = torch.stack([cosine * across - sine * down, sine * across + cosine * down], -1)[:, 0]
    return functional.grid_sample(windows, grid, "bicubic", "border", align_corners=False)


def _periodic(crops: Tensor) -> Tensor:
    """Without the steps between opposite sides (Moisan, "Periodic plus smooth image
    decomposition", 2011), which Poisson's equation spreads smoothly over the crop.

    The denoiser wraps around, so it would meet those steps as straight edges in every example, and
    learn to draw rectangles into faint scenes.
    """
    steps = torch.zeros_like(crops)
    for sides, values in (steps, crops), (steps.mT, crops.mT):
        sides[..., 0] += values[..., -1] - values[..., 0]
        sides[..., -1] -= values[..., -1] - values[..., 0]
    second = 2 * (2 * math.pi / SIDE * torch.arange(SIDE)).cos() - 2
    laplacian = second[:, None] + second[: SIDE // 2 + 1]
    laplacian[0, 0] = math.inf  # The mean stays as it is.
    return crops - torch.fft.irfft2(torch.fft.rfft2(steps) / laplacian)


def _recoloured(crops: Tensor) -> Tensor:
    """Other hues, saturations and tones, and in some the faint grain that clean pictures have."""
    count = len(crops)
    order = torch.rand(count, 3, 1, 1).argsort(1).expand_as(crops)
    crops = torch.where(sometimes(0.4, count), crops.gather(1, order), crops)
    grey = crops.mean(1, keepdim=True)
    vivid = (grey + between(0.7, 2.2, count) * (crops - grey)).clamp(0, 1)
    crops = torch.where(sometimes(0.5, count), vivid ** jitter(0.25, count, 3), crops)
    crops = torch.where(sometimes(0.15, count), 1 - crops, crops)
    grain = torch.randn_like(grey) + uniform(0, 0.8, count) * torch.randn_like(crops)
    return crops + sometimes(0.25, count) * uniform(0, 2.5 / 255, count) * grain
