"""Simulated colour pictures with correlated noise, each beside its noiseless twin.

Most go through a camera: a Bayer sensor that counts photons, demosaicing, white balance, a colour
matrix, a tone curve, noise reduction, sharpening and JPEG. Pixels are floats from 0 to 1.
"""

import io

import numpy as np
from PIL import Image
from scipy import ndimage

YCC = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], np.float32)
TENT = np.array([0.5, 1, 0.5], np.float32)
Rng = np.random.Generator


def between(low: float, high: float, rng: Rng) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def blurred(images: np.ndarray, width: float) -> np.ndarray:
    """Of (..., H, W, C)."""
    return ndimage.gaussian_filter(images, width, axes=(-3, -2), truncate=3)


def view(picture: Image.Image, side: int, rng: Rng) -> np.ndarray:
    """A square of a picture, enlarged, turned and given other colours."""
    span = min(side / between(0.55, 2.5, rng), *picture.size)
    left, top = rng.uniform(0, np.array(picture.size) - span)
    box = left, top, left + span, top + span
    pixels = picture.convert("RGB").resize((side, side), Image.Resampling.BICUBIC, box)
    pixels = np.rot90(np.asarray(pixels, np.float32) / 255, rng.integers(4))
    if rng.random() < 0.6 or picture.mode == "L":
        pixels = pixels[..., rng.permutation(3)] ** np.exp(rng.normal(0, 0.3, 3))
    if rng.random() < 0.3:
        pixels = pixels * np.exp(texture(side, rng))
    return pixels * min(rng.uniform(0.45, 1.3), 1.1)


def texture(side: int, rng: Rng) -> np.ndarray:
    """Like foliage, fur or cloth: a power-law spectrum, in bursts, with a little colour."""
    down, across = np.meshgrid(np.fft.fftfreq(side), np.fft.rfftfreq(side), indexing="ij")
    radius = np.hypot(down, between(0.4, 2.5, rng) * across) + between(0.01, 0.1, rng)
    response = radius ** -rng.uniform(0.7, 1.7) * np.exp(-between(1, 20, rng) * radius**2)
    fields = np.fft.irfft2(np.fft.rfft2(rng.standard_normal((3, side, side))) * response)
    shade, tint, bursts = fields[..., None] / fields.std()
    colours = shade * rng.normal(1, 0.2, 3) + tint * rng.normal(0, between(0.03, 0.3, rng), 3)
    return between(0.02, 0.35, rng) * colours * np.exp(rng.uniform(0.2, 0.6) * bursts)


def backdrop(side: int, rng: Rng) -> np.ndarray:
    """Like a sky, a wall or a chart: ramps or flat tiles, with no texture at all."""
    cells = *rng.integers(1, 6, 2), 3
    colours = rng.random((*cells[:2], 1)) ** np.exp(rng.normal(0, rng.uniform(0, 0.8), cells))
    ways = [Image.Resampling.BILINEAR, Image.Resampling.BILINEAR, Image.Resampling.NEAREST]
    way = ways[rng.integers(3)]
    planes = [Image.fromarray(plane).resize((side, side), way) for plane in colours.T.astype("f4")]
    return blurred(np.stack(planes, axis=-1), 1)


def scene(pictures: list[Image.Image], side: int, rng: Rng) -> np.ndarray:
    """A view or a backdrop, with parts of other views, some of them out of focus."""
    pixels = view(pictures[rng.integers(len(pictures))], side, rng)
    if rng.random() < 0.2:
        pixels = backdrop(side, rng)
    for _ in range(rng.choice([0, 0, 1, 2])):
        other = view(pictures[rng.integers(len(pictures))], side, rng)
        if rng.random() < 0.4:
            other = blurred(other, between(1, 8, rng))
        field = Image.fromarray(rng.normal(size=(4, 4)).astype(np.float32)).resize((side, side))
        pixels += np.clip((np.asarray(field) - 0.3) * 25, 0, 1)[..., None] * (other - pixels)
    return pixels.clip(0, 1).astype(np.float32)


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


def sensed(light: np.ndarray, rng: Rng) -> np.ndarray:
    """Linear RGB (2, H, W, 3) from a sensor, without its noise and with it."""
    sites = np.zeros(light.shape, bool)
    sites[::2, ::2, 0] = sites[::2, 1::2, 1] = sites[1::2, ::2, 1] = sites[1::2, 1::2, 2] = True
    mixing = rng.uniform(0, 0.25) * np.array([[0, 1, 0.2], [0.5, 0, 0.5], [0.1, 1, 0]])
    mixing = (mixing + np.diag(1 - mixing.sum(axis=1))).astype(np.float32)
    balance = np.array([between(1.2, 2.6, rng), 1, between(1.2, 2.8, rng)], np.float32)
    raw = (light @ mixing.T * sites).sum(axis=2, keepdims=True)
    gain = between(2e-5, 6e-3, rng) * (sites @ balance)[..., None]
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
    gamma = rng.uniform(1.8, 2.6)
    return developed(sensed(clean ** (gamma - rng.uniform(0.2, 0.7)), rng), gamma, rng)


def grained(clean: np.ndarray, rng: Rng) -> np.ndarray:
    """Noise from elsewhere: resized pictures, film, or the three channels of a microscope."""
    grain = rng.standard_normal(clean.shape, np.float32)
    grain += rng.choice([0, 0, between(0.3, 5, rng)]) * grain.mean(axis=2, keepdims=True)
    widths = between(0.25, 1.5, rng) * np.array([rng.choice([1, 1, 1, 0]), 1, 0])
    grain = ndimage.gaussian_filter(grain, widths)
    grain *= between(2, 40, rng) / 255 / grain.std() * np.exp(rng.normal(0, 0.1, 3))
    if (kind := rng.random()) < 0.3:
        grain *= np.sqrt(2 * clean + between(0.01, 0.5, rng))
    elif kind < 0.6:
        grain *= np.interp(clean, np.linspace(0, 1, 5), np.exp(rng.normal(0, 0.45, 5)))
    return np.stack([clean, clean + grain])


def simulate(pictures: list[Image.Image], side: int, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    """A noiseless picture, and the same as a file would hold it, both from 0 to 255."""
    clean, kind = scene(pictures, side, rng), rng.random()
    if kind < 0.15:
        pair, as_jpeg = np.stack([clean, clean]), rng.random() < 0.25
    elif kind < 0.35:
        pair, as_jpeg = grained(clean, rng), rng.random() < 0.4
    else:
        pair, as_jpeg = photographed(clean, rng), rng.random() < 0.8
    truth, noisy = 255 * pair.clip(0, 1)
    stored = Image.fromarray(np.rint(noisy).astype(np.uint8))
    if as_jpeg:
        quality, chroma = round(100 - between(1, 25, rng)), int(rng.integers(3))
        stored.save(file := io.BytesIO(), "JPEG", quality=quality, subsampling=chroma)
        stored = Image.open(file)
    return truth, np.asarray(stored, np.float32)
