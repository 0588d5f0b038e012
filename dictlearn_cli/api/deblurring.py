"""Deblurring from Python."""

import os
import warnings

import numpy as np
from numpy.typing import ArrayLike

from dictlearn_cli.api.images import Arrangement, DictionaryLike, chosen_prior, planes_of, values_of
from dictlearn_cli.compute.parallel import thread_count
from dictlearn_cli.io.psf_file import load_psf
from dictlearn_cli.restore.channels import as_floats
from dictlearn_cli.restore.deblurring.pieces import Deblurrer
from dictlearn_cli.restore.places import fill_places
from dictlearn_cli.settings.deblurring import DeblurSettings, PsfSettings
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.run import RunSettings
from dictlearn_cli.settings.stacks import StackSettings
from dictlearn_cli.settings.validity import NodataSettings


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
    """Undo a known blur, and remove the noise. Any doubt about the result is a warning.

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
    threads, values = thread_count(RunSettings(threads).threads), values_of(image)
    deblurrer = Deblurrer.of(_psf(psf), settings, StackSettings(stack), chosen_prior(dictionary))
    is_volume = axes is None and deblurrer.volumes and values.ndim == 3
    arrangement = Arrangement.of(values, "ZYX" if is_volume else axes)
    planes = planes_of(image, arrangement, mask, NodataSettings(nodata).nodata)
    pieces, out, doubts = deblurrer.pieces(planes), as_floats(planes.pixels.values), set[str]()

    def work(index: int, threads: int) -> np.ndarray:
        place = pieces[index].place
        pixels = planes.read(place.planes, place.outer)
        result, finding = deblurrer.deblur(pixels, pieces[index], planes.colour, threads)
        doubts.update(finding.get("doubts", ()))
        return result

    fill_places(out, [piece.place for piece in pieces], work, threads)
    for doubt in sorted(doubts):
        warnings.warn(f"image: {doubt}", stacklevel=2)
    if isinstance(image, np.ma.MaskedArray):
        return np.ma.array(arrangement.back(out), mask=np.ma.getmaskarray(image).copy())
    return arrangement.back(out)


def _psf(psf: ArrayLike | str | os.PathLike[str]) -> np.ndarray:
    if isinstance(psf, str | os.PathLike):
        return load_psf(str(PsfSettings(os.fspath(psf)).psf))
    values = np.asarray(psf)
    if values.dtype.kind not in "biuf" or values.ndim not in (2, 3):
        raise InputError(
            f"the PSF holds {values.dtype} values in the shape {values.shape}; "
            "pass real numbers as (h, w) or (d, h, w)"
        )
    return values[..., None]
