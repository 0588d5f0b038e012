"""Deblurring from Python."""

import os

import numpy as np
from numpy.typing import ArrayLike

from dictlearn_cli.api.images import (
    Arrangement,
    DictionaryLike,
    chosen_prior,
    image_of,
    masked_like,
    restore_array,
    values_of,
)
from dictlearn_cli.arrays.psf import GivenPsf
from dictlearn_cli.io.psf_file import load_psf
from dictlearn_cli.restore.deblur import Deblur
from dictlearn_cli.settings.deblurring import DeblurSettings, PsfSettings
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.stacks import StackSettings


def deblur(
    image: ArrayLike,
    psf: ArrayLike | str | os.PathLike[str],
    *,
    sigma: float | None = None,
    threads: int | None = None,
    axes: str | None = None,
    dictionary: DictionaryLike = None,
    noise: str = DeblurSettings.noise,
    strength: float = DeblurSettings.strength,
    gain: float | None = None,
    offset: float | None = None,
    stack: str = StackSettings.stack,
    nodata: float | None = None,
    mask: ArrayLike | None = None,
) -> np.ndarray:
    """Undo a known blur, and remove the noise. It warns if the result is uncertain.

    Args:
        image: (H, W) or (H, W, C), or as `axes` says. With a 3-D PSF, three axes are (Z, H, W).
        psf: what the blur makes of one point, of any scale and anywhere in its array: (h, w) or
            (d, h, w); the path of such a file; or "gaussian:SIGMA", "gaussian:Z,Y,X",
            "disk:RADIUS" or "motion:LENGTH,ANGLE".
        strength: a factor on the noise level. Raise it if edges ring.
        sigma, threads, axes, dictionary, noise, gain, offset, nodata, mask: as in `denoise`.
        stack: "auto" finds one model of the noise for a stack, and "planes" one for each plane.

    Returns:
        Floats of the image's shape and units, not rounded; masked as it was.

    Raises:
        ValueError: for an array, a file or a setting that cannot be used.
    """
    settings = DeblurSettings(sigma, noise, gain, offset, strength)
    restorer = Deblur.of(_psf(psf), settings, StackSettings(stack), chosen_prior(dictionary))
    values = values_of(image)
    is_volume = axes is None and restorer.is_3d and values.ndim == 3
    arrangement = Arrangement.of(values, "ZYX" if is_volume else axes)
    masks = [] if mask is None else [arrangement.marks(mask)]
    out = restore_array(image_of(image, arrangement, nodata, masks), restorer, threads)
    return masked_like(arrangement.back(out), image)


def _psf(psf: ArrayLike | str | os.PathLike[str]) -> GivenPsf:
    if isinstance(psf, str | os.PathLike):
        return load_psf(str(PsfSettings(os.fspath(psf)).psf))
    values = np.asarray(psf)
    if values.dtype.kind not in "biuf" or values.ndim not in (2, 3):
        raise InputError(
            f"the PSF holds {values.dtype} values in the shape {values.shape}; "
            "pass real numbers as (h, w) or (d, h, w)"
        )
    return GivenPsf(values[..., None], {})
