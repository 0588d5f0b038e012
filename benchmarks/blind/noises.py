"""Kinds of noise. Each takes a picture from 0 to 255, and gives it clean and noisy."""

import io

import numpy as np
from PIL import Image
from scipy import ndimage, stats

from benchmarks.blind.cameras import Rng, between, blurred, photographed
from benchmarks.blind.contents import field

Pair = tuple[np.ndarray, np.ndarray]


def none(clean: np.ndarray, rng: Rng) -> Pair:
    """As it is, rounded, saved as a good JPEG, or dithered to a palette as in a GIF."""
    way = rng.choice(["float", "rounded", "jpeg", "dithered"], p=[0.2, 0.42, 0.28, 0.1])
    if way == "jpeg":
        clean = _compressed(clean, round(100 - between(2, 20, rng)), rng)
    elif way == "dithered":
        picture = _eight_bits(clean).convert("RGB")
        palette = picture.quantize(round(between(2, 32, rng)))
        dithered = np.asarray(picture.quantize(palette=palette).convert("RGB"), np.float32)
        clean = dithered[..., : clean.shape[-1]]
    elif way == "rounded":
        clean = np.rint(clean)
    return clean, clean


def white(clean: np.ndarray, rng: Rng) -> Pair:
    balance = np.exp(rng.normal(0, rng.choice([0, 0, 0.2, 0.8]), clean.shape[-1]))
    sigma = between(2, 60, rng) * balance / balance.max() ** 0.5
    return clean, clean + rng.standard_normal(clean.shape, np.float32) * sigma


def photons(clean: np.ndarray, rng: Rng) -> Pair:
    """From 0.05 photons in the mean pixel up, with read noise or without."""
    gain = (clean.mean() + 1e-3) / between(0.05, 500, rng)
    gain = max(gain, 0.05)
    read = rng.choice([0, between(0.1, 4, rng)])
    return clean, gain * (rng.poisson(clean / gain) + read * rng.standard_normal(clean.shape))


def toned(clean: np.ndarray, rng: Rng) -> Pair:
    """A few photons, stored behind a gamma curve. The clean picture is their expected value."""
    counts, gamma = clean / (clean.max() + 1e-3) * between(1, 60, rng), rng.uniform(1.5, 2.4)
    tones = 200 * (np.arange(128) / (counts.max() + 1)) ** (1 / gamma)
    means = np.linspace(0, counts.max() + 1, 256)
    expected = stats.poisson.pmf(np.arange(128), means[:, None]) @ tones
    return np.interp(counts, means, expected), np.rint(tones[rng.poisson(counts)])


def _independent(clean: np.ndarray, rng: Rng) -> np.ndarray:
    """White noise, or that of a photon or more."""
    if rng.random() < 0.65:
        return between(3, 50, rng) * rng.standard_normal(clean.shape, np.float32)
    gain = max((clean.mean() + 1e-3) / between(1, 200, rng), 0.1)
    return (
        gain * (rng.poisson(clean / gain) + rng.normal(0, between(0.1, 2, rng), clean.shape))
        - clean
    )


def faint(clean: np.ndarray, rng: Rng) -> Pair:
    """Neighbours share a little of their noise, by crosstalk; or oppose, after sharpening."""
    noise, share = _independent(clean, rng), rng.choice([1, 1, 1, -0.6]) * rng.uniform(0.05, 0.35)
    for axis in [(0,), (1,), (1,), (0, 1)][rng.integers(4)]:
        noise = noise + share * np.roll(noise, 1, axis)
    return clean, clean + noise


def speckle(clean: np.ndarray, rng: Rng) -> Pair:
    """Of radar, OCT and ultrasound: the mean of a few looks, each with an exponential intensity.

    It is stored as an intensity, whose range is wide, or as an amplitude.
    """
    looks, power = rng.choice([1, between(1, 6, rng), between(3, 40, rng)]), rng.choice([1, 0.5])
    factors = rng.gamma(looks, 1 / looks, clean.shape)
    if looks < 4 and rng.random() < 0.5:  # Pixels are finer than the beam.
        waves = rng.standard_normal((2 * round(looks), *clean.shape), np.float32)
        widths = between(0.4, 0.9, rng) * np.array([1, between(0.7, 1.6, rng)])
        factors = np.mean(ndimage.gaussian_filter(waves, widths, axes=(1, 2)) ** 2, axis=0)
    factors = factors**power / np.mean(factors**power)
    clean = 255 * (clean / 255 + between(0.01, 0.2, rng)) ** (power * rng.uniform(1, 3))
    floor = rng.choice([0, 0, between(0.003, 0.1, rng)]) * clean.mean()
    return clean, clean * factors + floor * rng.standard_normal(clean.shape)


def pulses(clean: np.ndarray, rng: Rng) -> Pair:
    """A photomultiplier's: each photon has its own height, and fades along the scan line."""
    gain = max((clean.mean() + 1e-3) / between(0.2, 50, rng), 0.1)
    evenness = between(1, 8, rng)
    heights = rng.gamma(evenness * rng.poisson(clean / gain), gain / evenness)
    tail = rng.uniform(0, 0.45) ** np.arange(4)
    clean, heights = (
        ndimage.convolve1d(one, tail / tail.sum(), axis=1, origin=-2) for one in (clean, heights)
    )
    return clean, heights + gain * between(0.01, 0.5, rng) * rng.standard_normal(clean.shape)


def resampled(clean: np.ndarray, rng: Rng) -> Pair:
    """Enlarged along one axis or both, after the noise came in."""
    factors = between(1.1, 3.5, rng) ** np.array([(1, 1), (1, 1), (1, 0), (0, 1)])[rng.integers(4)]
    height, width = np.maximum(clean.shape[:2] / factors, 2).astype(int)
    way = Image.Resampling[
        rng.choice(["BILINEAR", "BILINEAR", "BICUBIC", "BICUBIC", "LANCZOS", "NEAREST"])
    ]

    def enlarged(small: np.ndarray) -> np.ndarray:
        planes = np.moveaxis(small, 2, 0).astype("f4")
        return np.dstack(
            [Image.fromarray(plane).resize(clean.shape[1::-1], way) for plane in planes]
        )

    top, left = (np.array(clean.shape[:2]) - (height, width)) // 2
    small = clean[top : top + height, left : left + width]
    return enlarged(small), enlarged(small + _independent(small, rng))


def smeared(clean: np.ndarray, rng: Rng) -> Pair:
    """Grain, or noise drawn out in any direction, of which the channels may share a part."""
    noise = _independent(clean, rng)
    noise = noise + rng.choice([0, 0, between(0.3, 5, rng)]) * noise.mean(axis=2, keepdims=True)
    turn = rng.choice([0, np.pi / 2, rng.uniform(0, np.pi), rng.uniform(0, np.pi)])
    place = (np.arange(-4, 5)[:, None] + 1j * np.arange(-4, 5)) * np.exp(1j * turn)
    length = between(0.35, 2, rng)
    breadth = rng.choice([min(length, 1.3), 0.35])
    kernel = np.exp(-((place.real / length) ** 2 + (place.imag / breadth) ** 2) / 2)
    kernel[4, 4] += rng.choice([0, 0, between(0.1, 2, rng)])
    kernel = np.where(kernel > 0.003, kernel, 0)[..., None]
    smear = ndimage.convolve(noise, kernel)
    smear *= between(2.5, 30, rng) / (smear.std() + 1e-9)
    if rng.random() < 0.3:
        clean = blurred(clean, breadth)
    return clean, clean + smear


def varying(clean: np.ndarray, rng: Rng) -> Pair:
    """Stronger in some places, as after vignetting is corrected, or at some brightnesses."""
    noise = (white if rng.random() < 0.75 else smeared)(clean, rng)
    clean, noise = noise[0], noise[1] - noise[0]
    down, across = np.indices((*clean.shape[:2], 1))[:2] / len(clean) - 0.5
    turn = rng.uniform(0, 2 * np.pi)
    shapes = [
        np.exp(rng.uniform(0.2, 0.6) * field(len(clean), rng.integers(2, 4), rng)),
        1 + rng.uniform(0.5, 1.3) * (np.cos(turn) * down + np.sin(turn) * across),
        0.6 + between(1, 5, rng) * (down**2 + across**2),
        np.interp(clean, np.linspace(0, 255, 5), np.exp(rng.normal(0, 0.45, 5))),
        (clean + between(3, 50, rng)) / 170,
    ]
    return clean, clean + noise * shapes[rng.integers(len(shapes))]


def _eight_bits(pixels: np.ndarray) -> Image.Image:
    return Image.fromarray(np.rint(pixels).clip(0, 255).astype(np.uint8).squeeze())


def _compressed(noisy: np.ndarray, quality: int, rng: Rng) -> np.ndarray:
    picture = _eight_bits(noisy)
    picture.save(file := io.BytesIO(), "JPEG", quality=quality, subsampling=int(rng.integers(3)))
    return np.atleast_3d(np.asarray(Image.open(file), np.float32))


def jpeg(clean: np.ndarray, rng: Rng) -> Pair:
    noise = between(5, 35, rng) * rng.standard_normal(clean.shape, np.float32)
    return clean, _compressed(clean + noise, round(100 - between(4, 40, rng)), rng)


def camera(clean: np.ndarray, rng: Rng) -> Pair:
    colour = np.broadcast_to(clean / 255, (*clean.shape[:2], 3))
    truth, noisy = 255 * photographed(colour, rng).clip(0, 1)
    if rng.random() < 0.75:
        noisy = _compressed(noisy, round(100 - between(1, 15, rng)), rng)
    if clean.shape[-1] == 1:
        return truth.mean(axis=2, keepdims=True), noisy.mean(axis=2, keepdims=True)
    return truth, np.rint(noisy)


_KINDS = none, white, photons, toned, faint, speckle, pulses
_KINDS += camera, resampled, smeared, jpeg, varying
NOISES = {kind.__name__: kind for kind in _KINDS}
