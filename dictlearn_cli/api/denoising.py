"""Denoising from Python."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dictlearn_cli.api.images import Arrangement, DictionaryLike, chosen_prior
from dictlearn_cli.compute.parallel import map_in_order, thread_count
from dictlearn_cli.restore.channels import as_floats
from dictlearn_cli.restore.pieces import Denoiser, Piece
from dictlearn_cli.restore.stacks.planes import ArrayPlanes, Pixels, any_of, nodata_pixels
from dictlearn_cli.restore.stacks.windows import cross_fade
from dictlearn_cli.settings.coding import DeviceSettings
from dictlearn_cli.settings.restoration import DenoiseSettings
from dictlearn_cli.settings.run import RunSettings
from dictlearn_cli.settings.stacks import StackSettings
from dictlearn_cli.settings.validity import NodataSettings


def denoise(
    image: ArrayLike,
    *,
    sigma: float | None = None,
    dictionary: DictionaryLike = None,
    quality: str = DenoiseSettings.quality,
    noise: str = DenoiseSettings.noise,
    strength: float = DenoiseSettings.strength,
    adapt: bool = False,
    threads: int | None = None,
    axes: str | None = None,
    stack: str = StackSettings.stack,
    gain: float | None = None,
    offset: float | None = None,
    nodata: float | None = None,
    mask: ArrayLike | None = None,
    hot_pixels: str = DenoiseSettings.hot_pixels,
    destripe: bool = False,
    device: str = DeviceSettings.device,
) -> np.ndarray:
    """Remove noise from a picture or a stack. Any doubt about the result is a warning.

    Args:
        image: (H, W) or (H, W, C), or as `axes` says; of any real type and range. NaN, and what a
            masked array masks, are invalid: they affect nothing and come out as they went in.
        sigma: the standard deviation of white noise, in the image's units; estimated by default.
        dictionary: the path of a dictionary or a tuned denoiser, or atoms as (n_atoms, height,
            width[, C]) or as rows of square patches. By default, the shipped denoiser.
        quality: "best", "fast" or "draft".
        noise: the model to estimate, such as "white", "poisson" or "correlated".
        strength: a factor on the noise level.
        adapt: learn the dictionary from the image itself.
        threads: by default, the CPUs that this process may use. The result does not depend on it.
        axes: a letter for each axis, out of T, Z, C, Y, X and S, such as "TCYX". Three channels
            are R, G and B if they are S, or C as the last axis.
        stack: "auto" uses the neighbouring planes, and "planes" takes each alone.
        gain, offset: of a calibrated camera, whose pixels are offset + gain × photons.
        nodata: a value that marks invalid pixels.
        mask: non-zero marks invalid pixels. It has the image's shape, or a plane's.
        hot_pixels: "keep" or "mend".
        destripe: remove the offsets of whole rows and columns.
        device: "cpu" or "cuda".

    Returns:
        Floats of the image's shape and units, neither rounded nor clipped; masked as it was.

    Raises:
        ValueError: for an array, a file or a setting that cannot be used.
    """
    settings = DenoiseSettings(
        sigma=sigma,
        noise=noise,
        strength=strength,
        quality=quality,
        adapt=adapt,
        gain=gain,
        offset=offset,
        hot_pixels=hot_pixels,
        destripe=destripe,
    )
    threads, device = thread_count(RunSettings(threads).threads), DeviceSettings(device).device
    arrangement = Arrangement.of(np.asarray(image), axes)
    planes = _planes(image, arrangement, mask, NodataSettings(nodata).nodata)
    denoiser = Denoiser(settings, StackSettings(stack), chosen_prior(dictionary), device)
    out, doubts = _denoise_all(denoiser, planes, threads)
    for doubt in doubts:
        warnings.warn(f"image: {doubt}", stacklevel=2)
    if isinstance(image, np.ma.MaskedArray):
        return np.ma.array(arrangement.back(out), mask=np.ma.getmaskarray(image).copy())
    return arrangement.back(out)


def _planes(
    image: ArrayLike, arrangement: Arrangement, mask: ArrayLike | None, nodata: float | None
) -> ArrayPlanes:
    values = arrangement.planes(np.asarray(image))
    marks = [] if mask is None else [arrangement.marks(mask)]
    if isinstance(image, np.ma.MaskedArray):
        marks.append(arrangement.planes(np.ma.getmaskarray(image)))
    if nodata is not None:
        marks.append(nodata_pixels(values, nodata))
    pixels = Pixels(values, any_of(marks, values.shape))
    return ArrayPlanes(pixels, arrangement.stack_sizes, arrangement.colour)


def _denoise_all(
    denoiser: Denoiser, planes: ArrayPlanes, threads: int
) -> tuple[np.ndarray, list[str]]:
    pieces, out, doubts = denoiser.pieces(planes), as_floats(planes.pixels.values), list[str]()
    # Single planes share the threads; anything larger uses them all by itself.
    apart = threads if len(pieces) == len(out) >= threads else 1

    def work(piece: Piece) -> tuple[np.ndarray, dict[str, Any]]:
        pixels = planes.read(piece.window.planes, piece.outer)
        result, finding = denoiser.denoise(pixels, piece, planes.colour, threads // apart)
        return piece.core(result), finding

    def results() -> Iterator[np.ndarray]:
        for result, finding in map_in_order(work, pieces, apart):
            doubts.extend(finding.get("doubts", ()))
            yield result

    if pieces[0].tile is None:
        for number, plane in cross_fade([piece.window for piece in pieces], results()):
            out[number] = plane
    else:
        for piece, result in zip(pieces, results(), strict=True):
            out[piece.window.planes, *piece.region] = result
    return out, list(dict.fromkeys(doubts))
