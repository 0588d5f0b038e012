"""Restoring one plane or volume: choosing the prior and the noise, for files and arrays alike."""

from dataclasses import replace
from typing import Any

import numpy as np

from dictlearn_cli.compute.devices import namespace_for
from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.io.shipped import shipped_denoiser
from dictlearn_cli.models.dictionary.model import Dictionary
from dictlearn_cli.models.tuned.model import Prior, TunedDenoiser
from dictlearn_cli.noise.estimate import estimate_noise, given_noise
from dictlearn_cli.restore.denoising import Denoiser
from dictlearn_cli.settings.errors import InputError, SettingsError
from dictlearn_cli.settings.restoration import DenoiseSettings


def denoise_pixels(
    pixels: np.ndarray,
    settings: DenoiseSettings,
    prior: Prior | None,
    *,
    threads: int,
    device: str = "cpu",
    colour: bool = True,
) -> tuple[np.ndarray, dict[str, Any]]:
    """Denoise (H, W, C), or (Z, H, W, C) with a 3-D dictionary. Returns floats, and the noise.

    With no `prior` it is the shipped denoiser. `colour` says that three channels are R, G and B.
    """
    _check_device(settings, prior, device)
    _check_fit(prior, pixels)
    if settings.sigma != 0 and not np.isfinite([pixels.min(), pixels.max()]).all():
        raise InputError("it holds NaN or infinity; fill those pixels with inpaint first")
    out, found = _as_floats(pixels), []
    groups = _channel_groups(pixels, prior, colour)
    with single_threaded_blas():
        for source, target in groups:
            noise = _denoise(
                pixels[..., source], settings, prior, threads, device, out[..., target]
            )
            found += [noise] * (out[..., target].shape[-1] // len(noise["sigma"]))
    if len(found) == 1:
        return out, found[0]
    model = max((noise["model"] for noise in found), key=lambda name: (name != "white", name))
    sigma = [level for noise in found for level in noise["sigma"]]
    return out, {"model": model, "sigma": sigma, "channels": found}


def inpaint_pixels(
    pixels: np.ndarray,
    missing: np.ndarray | None,
    prior: Prior | None,
    *,
    threads: int,
    colour: bool = True,
) -> np.ndarray:
    """Fill the `missing` (H, W) pixels of (H, W, C), and every value that is not finite."""
    from dictlearn_cli.restore.inpainting import inpaint_into

    _check_fit(prior, pixels)
    gaps = ~np.isfinite(pixels)
    if missing is not None:
        gaps |= missing[..., None]
    if gaps.all(axis=(0, 1)).any():
        raise InputError("every pixel is missing; there must be known pixels to fill them from")
    out = _as_floats(pixels)
    with single_threaded_blas():
        for source, target in _channel_groups(pixels, prior, colour):
            image = pixels[..., source]
            chosen = prior or shipped_denoiser(image.shape[-1])
            inpaint_into(image, gaps[..., source], chosen, threads, out[..., target])
    return out


def _denoise(
    image: np.ndarray,
    settings: DenoiseSettings,
    prior: Prior | None,
    threads: int,
    device: str,
    out: np.ndarray,
) -> dict[str, Any]:
    channels = image.shape[-1]
    if settings.sigma is None:
        noise = estimate_noise(image, settings.noise)
    else:
        noise = given_noise(image, settings.sigma)
    if noise is None:
        return {"model": "white", "sigma": [0.0] * channels}
    if settings.strength > 0:
        scaled = noise.scaled(settings.strength)
        if isinstance(prior, Dictionary) and prior.channels > 1:
            prior = replace(prior, atoms=scaled.normalise_atoms(prior.atoms))
        if settings.adapt and not isinstance(prior, TunedDenoiser):
            from dictlearn_cli.models.dictionary.adapting import adapted_dictionary

            prior = adapted_dictionary(image, scaled, prior, threads)
        prior = prior or shipped_denoiser(channels)
        Denoiser(prior, scaled, settings.quality, threads, device).fill(image, out)
        for channel in range(channels):  # An empty channel takes no trace of the others.
            if (level := image[..., channel].min()) == image[..., channel].max():
                out[..., channel] = level
    return noise.describe()


def _as_floats(pixels: np.ndarray) -> np.ndarray:
    """A copy in the smallest float type that holds every value exactly."""
    return pixels.astype(np.promote_types(pixels.dtype, np.float32), order="C")


def _channel_groups(
    pixels: np.ndarray, prior: Prior | None, colour: bool
) -> list[tuple[slice, slice]]:
    """The channels that are restored together, each with the channels that the result goes to."""
    channels, every = pixels.shape[-1], slice(None)
    if prior is not None and prior.channels > 1:
        return [(every, every)]
    if channels == 3 and colour:
        grey = all(np.array_equal(pixels[..., 0], pixels[..., at], equal_nan=True) for at in (1, 2))
        return [(slice(1) if grey else every, every)]
    return [(slice(at, at + 1),) * 2 for at in range(channels)]


def _check_device(settings: DenoiseSettings, prior: Prior | None, device: str) -> None:
    if settings.adapt and isinstance(prior, TunedDenoiser):
        raise SettingsError("adapt starts from a dictionary, not a tuned denoiser; leave one out")
    if device != "cpu" and (settings.adapt or isinstance(prior, Dictionary)):
        raise SettingsError(f"device {device} runs tuned denoisers only; use device cpu")
    namespace_for(device)


def _check_fit(prior: Prior | None, pixels: np.ndarray) -> None:
    if prior is None:
        return
    if isinstance(prior, Dictionary) and len(prior.patch_size) != pixels.ndim - 1:
        kind = "a volume" if pixels.ndim == 4 else "a plane"
        raise InputError(
            f"the dictionary has {prior.describe()}, which do not fit {kind}; "
            "use one with patches of as many axes"
        )
    if prior.channels not in (1, pixels.shape[-1]):
        raise InputError(
            f"the dictionary is for {prior.channels} channels, but the image has "
            f"{pixels.shape[-1]}; use a grey one, which fits any image"
        )


def marked_pixels(mask: np.ndarray, alpha: np.ndarray | None) -> np.ndarray:
    """The pixels (H, W) that a mask (H, W, C) with the opacity (H, W, 1) marks as missing."""
    marked = np.asarray(mask.any(axis=2))
    if alpha is None or alpha.all():
        return marked
    # Strokes on a transparent layer. They may be black, and the layer may hide any colour.
    painted = alpha[..., 0] != 0
    return marked & painted if (marked & painted).any() else painted
