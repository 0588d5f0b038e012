"""Fit the network that finds dust: python -m tools.fit_dust FOLDER [STEPS]

`tools/tuning_images.py` writes the pictures. This needs PyTorch, which the product itself does not.
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from scipy import ndimage
from torch.nn import functional

from dictlearn_cli.restore.inpainting.dust_detector import DILATIONS, WEIGHTS

WIDTH, SIDE, BATCH, STEPS, RATE = 16, 48, 12, 8000, 6e-3
CROPS, OVERLAYS = 6000, 2500
# The first layer sees differences of pixels, which are small, this much larger.
CONTRAST_GAIN = 6


def crops(folder: Path, rng: np.random.Generator) -> list[np.ndarray]:
    """Clean crops of pictures from 0 to 1, most of them with small bright or dark things."""
    pictures, chances = [], []
    for path in sorted(folder.rglob("*.png")):
        whole = Image.open(path).convert("L")
        # Shrunk with no filter, or with a sharp one, a photograph has the crispest glints.
        for scale, how in (1, "NEAREST"), (0.5, "NEAREST"), (0.6, "LANCZOS"):
            size = round(whole.width * scale), round(whole.height * scale)
            if min(size) > SIDE:
                picture = np.asarray(whole.resize(size, Image.Resampling[how]), np.float32)
                pictures.append((picture - picture.min()) / np.ptp(picture))
                chances.append(picture.size**0.5 * (0.3 if "leaves" in path.name else 1))
    found = []
    for at in rng.choice(len(pictures), CROPS, p=np.divide(chances, sum(chances))):
        corners = rng.integers(np.subtract(pictures[at].shape, SIDE), size=(rng.integers(1, 9), 2))
        some = [pictures[at][y : y + SIDE, x : x + SIDE] for y, x in corners]
        found.append(max(some, key=lambda c: np.sum((c - ndimage.uniform_filter(c, 5)) ** 4)))
    return found


def overlay(rng: np.random.Generator) -> np.ndarray:
    """How much of each pixel some specks and hairs cover. Half are drawn with hard edges."""
    zoom = rng.choice([1, 3])
    canvas = Image.new("L", (SIDE * zoom,) * 2)
    pen, coordinates = ImageDraw.Draw(canvas), np.mgrid[: SIDE * zoom, : SIDE * zoom]
    for _ in range(rng.poisson(0.6)):
        turns = rng.uniform(0, np.pi) if rng.random() < 0.75 else np.pi / 2 * rng.integers(2)
        bend = rng.choice([0, 0, 0.05, 0.25])
        turns += np.cumsum(rng.normal(0, bend, rng.choice([rng.integers(4, 20), 30])))
        path = np.cumsum([np.cos(turns), np.sin(turns)], axis=1).T * 2
        path = (path - path.mean(axis=0) + rng.uniform(4, SIDE - 4, 2)) * zoom
        width = round(zoom * rng.choice([1, 1, 1, 1.4, 2, 2, 3]))
        pen.line([tuple(at) for at in (path if bend else path[[0, -1]])], 255, width)
    cover = np.asarray(canvas, np.float32) / 255
    for _ in range(rng.poisson(2.5)):
        centre = rng.uniform(0, SIDE * zoom, (2, 1, 1))
        centre = centre.round() if rng.random() < 0.5 else centre
        radii = zoom * np.exp(rng.uniform(-0.4, 1.6)) * np.array([1, rng.choice([1, 1, 0.6])])
        offsets = np.abs(coordinates - centre) / rng.permutation(radii)[:, None, None]
        cover[(np.hypot(*offsets) if rng.random() < 0.85 else offsets.max(axis=0)) <= 1] = 1
    cover = cover.reshape(SIDE, zoom, SIDE, zoom).mean(axis=(1, 3))
    return ndimage.gaussian_filter(cover, rng.uniform(0.3, 0.7)) if rng.random() < 0.2 else cover


def example(clean: list[np.ndarray], covers: list[np.ndarray], rng: np.random.Generator):
    """A picture, where it is damaged, and how much each pixel's verdict counts."""
    picture = np.rot90(clean[rng.integers(len(clean))], rng.integers(4))[:: rng.choice([1, -1])]
    picture = picture ** np.exp(rng.normal(0, 0.3))
    picture = np.clip(0.5 + (picture - 0.5) * rng.uniform(0.7, 1.25) * rng.choice([1, -1]), 0, 1)
    before, most = picture, np.zeros_like(picture)
    for _ in range(rng.choice([0, 1, 2], p=[0.3, 0.45, 0.25])):
        cover, is_bright = (
            np.rot90(covers[rng.integers(len(covers))], rng.integers(4)),
            rng.random(),
        )
        shade = rng.choice([0, rng.uniform(0, 0.1), rng.uniform(0, 0.22)])
        shade = shade + rng.choice([0, 0, 0, 0.03]) * rng.standard_normal(picture.shape)
        shade = 1 - shade if is_bright < 0.5 else shade
        if rng.random() < 0.15:  # It adds or takes light, and the picture shows through.
            shade = picture + rng.uniform(0.25, 0.6) * np.sign(0.5 - is_bright)
        opacity = 1 if rng.random() < 0.8 else rng.uniform(0.6, 1)
        picture = picture + opacity * cover * (np.clip(shade, 0, 1) - picture)
        most = np.maximum(most, cover)
    say = np.where(most > 0.3, 0.3 + 0.7 * (np.abs(picture - before) > 0.05), most < 0.05)
    grain = rng.choice([0, 0.005, 0.015, 0.04]) * rng.random() * rng.standard_normal(most.shape)
    return np.clip(picture + grain, 0, 1) - 0.5, most > 0.3, say


def first_taps(taps: torch.Tensor) -> torch.Tensor:
    mean = taps.mean(dim=(2, 3), keepdim=True)
    return mean + CONTRAST_GAIN * (taps - mean)


def fit(folder: Path, steps: int) -> dict[str, np.ndarray]:
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    clean, covers = crops(folder, rng), [overlay(rng) for _ in range(OVERLAYS)]
    layers = [
        torch.nn.Conv2d(WIDTH if at else 1, WIDTH, 3, padding=step, dilation=step)
        for at, step in enumerate(DILATIONS)
    ]
    verdict = torch.nn.Conv2d(WIDTH, 1, 1)
    torch.nn.init.constant_(verdict.bias, -3)
    network = torch.nn.ModuleList([*layers, verdict]).to(memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), RATE, (0.9, 0.98))
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, steps, pct_start=0.08)
    losses = []
    for step in range(steps):
        batch = np.array([example(clean, covers, rng) for _ in range(BATCH)], np.float32)
        picture, truth, say = torch.from_numpy(batch).split(1, dim=1)
        padded = functional.pad(picture, (1, 1, 1, 1), "reflect")
        features = functional.conv2d(padded, first_taps(layers[0].weight), layers[0].bias).relu()
        features = features.contiguous(memory_format=torch.channels_last)
        for layer in layers[1:]:
            features = features + layer(features).relu()
        loss = functional.binary_cross_entropy_with_logits(verdict(features), truth, say)
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 0.1)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
        if step % 500 == 499:
            print(step + 1, f"{np.mean(losses[-500:]):.5f}", flush=True)
    weights = {"verdict": verdict.weight.flatten(), "verdict bias": verdict.bias}
    for at, layer in enumerate(layers):
        taps = layer.weight if at else first_taps(layer.weight)
        weights |= {f"taps {at}": taps.permute(2, 3, 1, 0).flatten(0, 2), f"bias {at}": layer.bias}
    return {name: value.detach().numpy() for name, value in weights.items()}


if __name__ == "__main__":
    np.savez(WEIGHTS, **fit(Path(sys.argv[1]), int([*sys.argv[2:], STEPS][0])))
