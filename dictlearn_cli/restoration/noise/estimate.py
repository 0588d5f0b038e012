"""Estimating the noise of one image, and choosing its model."""

from dataclasses import replace

import numpy as np

from dictlearn_cli.restoration.noise.blocks import Blocks, sample_windows, share_in_blocks
from dictlearn_cli.restoration.noise.correlation import measure_spectrum
from dictlearn_cli.restoration.noise.intensity import Channel
from dictlearn_cli.restoration.noise.model import Noise
from dictlearn_cli.restoration.spectrum import BLOCK

# Noise below this share of the contrast is float32's own.
_RESOLUTION = 1e-6
# The weakest channel counts as at least this share of the strongest, as in tuning.
_LEAST_BALANCE = 0.1


def given_noise(image: np.ndarray, sigma: float) -> Noise | None:
    """White noise of a known level; None if that is too weak to tell from rounding."""
    if sigma == 0 or sigma < _RESOLUTION * (float(image.max()) - float(image.min())):
        return None
    return Noise.white(np.full(image.shape[-1], sigma), _channel_means(sample_windows(image)))


def estimate_noise(image: np.ndarray, model: str = "auto") -> Noise | None:
    """The noise of a finite image (H, W, C) or volume (Z, H, W, C); None if it has none."""
    windows = sample_windows(image).astype(float)
    typical = _channel_means(windows)
    windows -= typical
    contrast = np.abs(windows).max()
    if not np.ptp(windows, axis=(0, 1, 2)).any():
        return None
    unit = (windows / contrast).astype(np.float32)
    if min(unit.shape[1:3]) < BLOCK:
        noise = _from_differences(unit)
    else:
        noise = _from_blocks(unit, model)
    if noise is None:
        return None
    gain = noise.gain * contrast
    return Noise(gain, noise.floor * contrast**2 - gain * typical, typical, noise.powers)


def _channel_means(windows: np.ndarray) -> np.ndarray:
    return np.array([windows[..., at].mean(dtype=float) for at in range(windows.shape[-1])])


def _white(variances: np.ndarray) -> Noise | None:
    sigma = np.sqrt(variances)
    if sigma.max() < _RESOLUTION:
        return None
    return Noise.white(np.maximum(sigma, _LEAST_BALANCE * sigma.max()), np.zeros(len(sigma)))


def _from_differences(windows: np.ndarray) -> Noise | None:
    """For an image too thin for a block: the median second difference along its longer side."""
    axis = 1 + int(np.argmax(windows.shape[1:3]))
    if windows.shape[axis] < 2 * BLOCK:
        return None
    sizes = np.abs(np.diff(windows, 2, axis))
    return _white((np.median(sizes, axis=(0, 1, 2)).astype(float) / 0.6745) ** 2 / 6)


def _from_blocks(windows: np.ndarray, model: str) -> Noise | None:
    blocks, usable = Blocks.of(windows), _unclipped(windows)
    channels = [
        Channel(blocks.means[..., at], blocks.squares[..., at, :], usable)
        for at in range(windows.shape[-1])
    ]
    noise = _white(np.array([channel.variance() for channel in channels]))
    if model == "auto" or "poisson" in model:
        noise = _with_curves(noise, channels, forced=model != "auto")
    if noise is None or model in ("white", "poisson"):
        return noise
    # Camera noise is shared among R, G and B, and scaling those apart would turn grey into colour.
    common = (
        noise
        if noise.gain.any()
        else replace(noise, floor=np.full_like(noise.floor, noise.floor.mean()))
    )
    spectrum = measure_spectrum(Blocks.of(common.stabilise(windows)), usable)
    if model != "auto":
        powers = spectrum.powers
    elif spectrum.is_correlated:
        powers = spectrum.without_texture()
    else:
        return noise
    low = replace(common, powers=powers).levels[:, :1]
    return replace(common, powers=powers * np.maximum(_LEAST_BALANCE * low.max() / low, 1) ** 2)


def _with_curves(noise: Noise | None, channels: list[Channel], *, forced: bool) -> Noise | None:
    for at, curve in enumerate(channel.curve() for channel in channels):
        if (
            curve
            and curve.floor > _RESOLUTION**2
            and (curve.is_convincing or (forced and curve.growth > 1.1))
        ):
            noise = noise or Noise.white(
                np.full(len(channels), curve.floor**0.5), np.zeros(len(channels))
            )
            noise.gain[at], noise.floor[at] = curve.gain, curve.floor
    return noise


def _unclipped(windows: np.ndarray) -> np.ndarray:
    """The blocks away from black and white, where clipping hides noise; all, if there are few."""
    clipped = np.zeros(windows.shape, bool)
    for at in range(windows.shape[-1]):
        values = windows[..., at]
        if (low := values.min()) < (high := values.max()):
            clipped[..., at] = (values == low) | (values == high)
    usable = (share_in_blocks(clipped) < 0.1).all(axis=-1)
    return usable if usable.sum() >= max(0.03 * usable.size, 16) else np.ones_like(usable)
