"""A simulated camera, which takes each picture twice: without its noise and with it.

It has a Bayer sensor that counts photons, demosaicing, white balance, a colour matrix, a tone
curve, noise reduction and sharpening. Pixels are floats from 0 to 1.
"""

import numpy as np
from scipy import ndimage

YCC = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], np.float32)
TENT = np.array([0.5, 1, 0.5], np.float32)
Rng = np.random.Generator


def between(low: float, high: float, rng: Rng) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def blurred(images: np.ndarray, width: float) -> np.ndarray:
    """Of (..., H, W, C)."""
    return ndimage.gaussian_filter(images, width, axes=(-3, -2), truncate=3)


def demosaiced(raw: np.ndarray, sites: np.ndarray, detail: float) -> np.ndarray:
    """Interpolate green, with `detail` from red and blue, and then the differences from it."""

    def spread(values: np.ndarray, step: int = 1) -> np.ndarray:
        tent = np.kron(TENT, np.eye(step)[0])[: 2 * step + 1]
        rows = ndimage.convolve1d(values, tent, axis=-3, mode="mirror")
        return ndimage.convolve1d(rows, tent, axis=-2, mode="mirror")

    is_green = sites[..., 1:2]
    guess = spread(raw * is_green) / 2 + detail * (raw - spread(raw, 2) / 4)
    green = np.where(is_green, raw, guess)
    return green + spread((raw - green) * sites)


def sensed(light: np.ndarray, rng: Rng, gains: tuple[float, float] = (8e-5, 6e-3)) -> np.ndarray:
    """Linear RGB (2, H, W, 3) from a sensor, without its noise and with it.

    One photon is worth a share of white that is drawn between the `gains`.
    """
    sites = np.zeros(light.shape, bool)
    sites[::2, ::2, 0] = sites[::2, 1::2, 1] = sites[1::2, ::2, 1] = sites[1::2, 1::2, 2] = True
    mixing = rng.uniform(0, 0.25) * np.array([[0, 1, 0.2], [0.5, 0, 0.5], [0.1, 1, 0]])
    mixing = (mixing + np.diag(1 - mixing.sum(axis=1))).astype(np.float32)
    balance = np.array([between(1.2, 2.6, rng), 1, between(1.2, 2.8, rng)], np.float32)
    raw = (light @ mixing.T * sites).sum(axis=2, keepdims=True)
    gain = between(*gains, rng) * (sites @ balance)[..., None]
    variance = gain * raw + (between(0.3, 4, rng) * gain) ** 2
    raw = np.stack([raw, raw + np.sqrt(variance) * rng.standard_normal(raw.shape, np.float32)])
    return demosaiced(raw, sites, rng.uniform(0, 0.9)) @ np.linalg.inv(mixing).T


def developed(linear: np.ndarray, gamma: float, rng: Rng) -> np.ndarray:
    """A tone curve with a toe and a shoulder, noise reduction, and sharpening."""
    toe = between(0.002, 0.05, rng)
    tones = (linear.clip(0, 1) + toe) ** (1 / gamma) - toe ** (1 / gamma)
    tones /= (1 + toe) ** (1 / gamma) - toe ** (1 / gamma)
    tones += rng.uniform(0, 0.9) * (tones**2 * (3 - 2 * tones) - tones)
    luma, chroma = np.split(tones @ YCC.T, [1], axis=-1)
    chroma = blurred(chroma, between(0.4, 2, rng))
    if rng.random() < 0.4:
        chroma -= rng.uniform(0.3, 1) * faint_detail(chroma, between(1.5, 4, rng), rng)
    if rng.random() < 0.4:
        luma -= rng.uniform(0.3, 0.9) * faint_detail(luma, between(0.7, 1.8, rng), rng)
    luma = blurred(luma, rng.uniform(0.2, 0.8))
    luma += rng.uniform(0, 1.2) * (luma - blurred(luma, between(0.8, 2, rng)))
    return np.concatenate([luma, chroma], axis=-1) @ np.linalg.inv(YCC).T


def faint_detail(pair: np.ndarray, width: float, rng: Rng) -> np.ndarray:
    """What a camera's noise reduction takes away: detail about as weak as the noise."""
    detail = pair - blurred(pair, width)
    limit = between(0.5, 2, rng) * np.std(detail[1] - detail[0]) + 1e-6
    return detail * np.exp(-((detail / limit) ** 2) / 4)


def photographed(clean: np.ndarray, rng: Rng) -> np.ndarray:
    """A lens comes first, and on a sensor with small pixels it blurs over a few of them."""
    gamma = rng.uniform(1.8, 2.6)
    light = blurred(clean ** (gamma - rng.uniform(0.2, 0.7)), between(0.4, 1.6, rng))
    return developed(sensed(light, rng), gamma, rng)
