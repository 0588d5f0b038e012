"""Estimating the noise of one image, and choosing its model."""

from dataclasses import replace

import numpy as np

from dictlearn_cli.noise.blocks import Blocks, sample_windows, share_in_blocks
from dictlearn_cli.noise.camera import camera_powers
from dictlearn_cli.noise.correlation import measure_spectrum
from dictlearn_cli.noise.drawing import is_drawing, variance_between_lines
from dictlearn_cli.noise.intensity import Channel
from dictlearn_cli.noise.model import Noise
from dictlearn_cli.noise.spectrum import BLOCK, levels_of

# Noise below this share of the contrast is float32's own.
_RESOLUTION = 1e-6
# The weakest channel counts as at least this share of the strongest, as in tuning.
_LEAST_BALANCE = 0.1
_FEWEST_COUNTS = 2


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
    thin = min(unit.shape[1:3]) < BLOCK
    noise = _from_differences(unit) if thin else _from_blocks(unit, model)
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
    noise, usable = as_if_uncorrelated(windows, model)
    if noise is None or model in ("white", "poisson"):
        return noise
    noise = _with_spectrum(noise, windows, usable, forced=model != "auto")
    between = variance_between_lines(windows, noise) if model == "auto" else None
    return noise if between is None else _white(between)


def as_if_uncorrelated(windows: np.ndarray, model: str) -> tuple[Noise | None, np.ndarray]:
    """The noise of the high band, and the blocks in which its spectrum can be measured."""
    blocks, usable = Blocks.of(windows), _unclipped(windows)
    if model == "auto" and is_drawing(windows, blocks, usable):
        return None, usable
    channels = [
        Channel(blocks.means[..., at], blocks.squares[..., at, :], usable)
        for at in range(windows.shape[-1])
    ]
    noise = _white(np.array([channel.variance() for channel in channels]))
    if model == "auto" or "poisson" in model:
        noise = _with_curves(noise, channels, forced=model != "auto")
    return noise, usable if noise is None else _enough(usable & _well_lit(noise, blocks), usable)


def alike_in_channels(noise: Noise) -> Noise:
    """Camera noise is shared among R, G and B; scaling those apart would turn grey into colour."""
    if noise.gain.any():
        return noise
    return replace(noise, floor=np.full_like(noise.floor, noise.floor.mean()))


def _with_curves(noise: Noise | None, channels: list[Channel], *, forced: bool) -> Noise | None:
    """Give each channel whose noise grows with intensity its line."""
    for at, curve in enumerate(channel.curve() for channel in channels):
        if curve is None or curve.floor < _RESOLUTION**2:
            continue
        if curve.is_convincing or (forced and curve.growth > 1.1):
            noise = noise or Noise.white(
                np.full(len(channels), curve.floor**0.5), np.zeros(len(channels))
            )
            noise.gain[at], noise.floor[at] = curve.gain, curve.floor
    return noise


def _with_spectrum(noise: Noise, windows: np.ndarray, usable: np.ndarray, *, forced: bool) -> Noise:
    """Give the noise its spectrum, if that is not flat."""
    even = alike_in_channels(noise)
    blocks = Blocks.of(even.stabilise(windows))
    spectrum = measure_spectrum(blocks, usable)
    if not (forced or spectrum.is_correlated):
        return noise
    powers = (
        camera_powers(blocks, usable, spectrum)
        if windows.shape[-1] == 3
        else spectrum.without_texture()
    )
    if forced:
        powers = np.maximum(powers, spectrum.powers)
    low, _, high = levels_of(powers).T
    if noise.gain.any() and windows.shape[-1] != 3:
        # The lines were fitted to the high band of far more blocks than the spectrum was.
        powers = powers / min(np.mean(high**2), 1)
    return replace(
        even, powers=powers * np.maximum(_LEAST_BALANCE * low.max() / low, 1)[:, None] ** 2
    )


def _well_lit(noise: Noise, blocks: Blocks) -> np.ndarray:
    """Where there are enough photons for the Anscombe transform to even out their noise."""
    return (noise.gain * blocks.means + noise.floor >= _FEWEST_COUNTS * noise.gain**2).all(axis=-1)


def _enough(chosen: np.ndarray, otherwise: np.ndarray) -> np.ndarray:
    return chosen if chosen.sum() >= max(0.03 * chosen.size, 16) else otherwise


def _unclipped(windows: np.ndarray) -> np.ndarray:
    """The blocks away from black and white, where clipping hides noise; all, if there are few."""
    clipped = np.zeros(windows.shape, bool)
    for at in range(windows.shape[-1]):
        values = windows[..., at]
        if (low := values.min()) < (high := values.max()):
            clipped[..., at] = (values == low) | (values == high)
    usable = share_in_blocks(clipped).max(axis=-1) < 0.1
    return _enough(usable, np.ones_like(usable))
