"""What the functions on images share: from their arguments to the pipeline, and back."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dictlearn_cli.api.loading import StoredDictionary
from dictlearn_cli.arrays.chunks import FinishedPlane
from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.arrays.image import ArrayImage, Pixels, declared_invalid
from dictlearn_cli.compute.parallel import thread_count
from dictlearn_cli.io.foreign_atoms import dictionary_of
from dictlearn_cli.io.images.layout import MAX_GUESSED_CHANNELS
from dictlearn_cli.io.priors import load_prior, prior_of
from dictlearn_cli.models.prior import Prior
from dictlearn_cli.restore.pipeline import (
    Report,
    Restorer,
    restore,
    restore_on_threads,
    warnings_of,
)
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.run import RunSettings
from dictlearn_cli.settings.validity import NodataSettings

DictionaryLike = str | os.PathLike[str] | ArrayLike | None


@dataclass(frozen=True)
class Arrangement:
    """How an array, whose axes may come in any order, is a sequence of planes (n, H, W, C)."""

    shape: tuple[int, ...]
    axes: str

    @classmethod
    def of(cls, image: np.ndarray, axes: str | None) -> "Arrangement":
        """Without `axes` it is a picture. Call it from a public function, for the warning."""
        if image.dtype.kind not in "biuf":
            raise InputError(f"image holds {image.dtype} values; pass an array of real numbers")
        letters = ReadSettings(axes=axes).axes or "YXC"[: max(image.ndim, 2)]
        if len(letters) != image.ndim or image.size == 0:
            wanted = f"one axis for each of {letters}" if axes else "(H, W) or (H, W, C) pixels"
            raise InputError(
                f'image has the shape {image.shape}; pass {wanted}, or axes such as "TCYX"'
            )
        if axes is None and image.ndim == 3 and image.shape[2] > MAX_GUESSED_CHANNELS:
            message = (
                f"image has the shape {image.shape}, which is read as {image.shape[2]} channels; "
                'if it is a stack, pass axes="TYX" or "ZYX", and otherwise axes="YXC"'
            )
            warnings.warn(message, stacklevel=3)
        return cls(image.shape, letters)

    @property
    def stack_sizes(self) -> dict[str, int]:
        """The lengths of the axes that count planes."""
        sizes = zip(self.axes, self.shape, strict=True)
        return {axis: size for axis, size in sizes if axis not in self._plane_axes}

    @property
    def colour(self) -> bool:
        """Whether three channels would be R, G and B. Those before Y and X are a microscope's."""
        return "S" in self.axes or self.axes[-1] == "C"

    def planes(self, array: np.ndarray) -> np.ndarray:
        """Any array that broadcasts to the image, as (n, H, W, C)."""
        turned = np.broadcast_to(array, self.shape).transpose(self._order)
        height, width, *channels = turned.shape[-len(self._plane_axes) :]
        return turned.reshape(-1, height, width, *channels or [1])

    def back(self, planes: np.ndarray) -> np.ndarray:
        turned = planes.reshape([self.shape[at] for at in self._order])
        return turned.transpose(np.argsort(self._order))

    def map_of(self, planes: np.ndarray) -> np.ndarray:
        """Planes of one channel, in the order of the image's axes but without that of channels."""
        channels = [self.axes.index(axis) for axis in self._plane_axes[2:]]
        shape = tuple(1 if at in channels else size for at, size in enumerate(self.shape))
        return replace(self, shape=shape).back(planes).squeeze(tuple(channels))

    def marks(self, mask: ArrayLike) -> np.ndarray:
        """The non-zero pixels (n, H, W, C) of a mask of the image's shape, or of a plane's."""
        marked = np.asarray(mask) != 0
        sizes = dict(zip(self.axes, self.shape, strict=True))
        without_channels = [axis for axis in self.axes if axis not in self._plane_axes[2:]]
        for axes in (self.axes, without_channels, [axis for axis in self.axes if axis in "YX"]):
            if marked.shape == tuple(sizes[axis] for axis in axes):
                return self.planes(marked[*(np.s_[:] if a in axes else None for a in self.axes)])
        raise InputError(
            f"the mask has the shape {marked.shape}, but the image has {self.shape}; "
            "pass a mask of that shape, or of one plane's"
        )

    @property
    def _plane_axes(self) -> str:
        return "YX" + ("S" if "S" in self.axes else "C" * ("C" in self.axes))

    @property
    def _order(self) -> list[int]:
        return [self.axes.index(axis) for axis in (*self.stack_sizes, *self._plane_axes)]


def values_of(image: Any) -> np.ndarray:
    """NumPy would take the indices of a Pillow image with a palette for its pixels."""
    return np.asarray(image.convert() if getattr(image, "mode", None) == "P" else image)


def image_of(
    array: ArrayLike,
    arrangement: Arrangement,
    nodata: float | None,
    masks: Sequence[np.ndarray],
    *,
    masks_mark_missing: bool = False,
) -> ArrayImage:
    """`masks` are planes (n, H, W, C or 1). What a masked array masks counts as one more."""
    values, missing = arrangement.planes(values_of(array)), None
    if isinstance(array, np.ma.MaskedArray):
        masks = [*masks, arrangement.planes(np.ma.getmaskarray(array))]
    if masks and masks_mark_missing:
        masks, missing = [], reduce(np.logical_or, masks)
    nodata = NodataSettings(nodata).nodata
    invalid = declared_invalid(values, [] if nodata is None else [nodata], masks=masks)
    pixels = Pixels(values, invalid, missing=missing)
    return ArrayImage(pixels, arrangement.stack_sizes, arrangement.colour)


def restore_array(
    image: ArrayImage, restorer: Restorer, threads: int | None, missing: np.ndarray | None = None
) -> np.ndarray:
    """Floats (n, H, W, C), for a public function. What is filled is marked in `missing`."""
    threads, plan = thread_count(RunSettings(threads).threads), restorer.plan(image)
    out = np.empty(image.pixels.values.shape, np.promote_types(image.pixels.values.dtype, "f4"))

    def write(plane: FinishedPlane, _: Report) -> None:
        out[plane.number, *plane.region] = plane.values
        if missing is not None:
            missing[plane.number, *plane.region] = plane.missing

    reports = restore(plan, restore_on_threads(image, restorer, None, plan, threads), write)
    for warning in warnings_of(list(reports.values())):
        warnings.warn(f"{image.name}: {warning}", stacklevel=3)
    return out


def masked_like(result: np.ndarray, array: ArrayLike) -> np.ndarray:
    """A masked array's result has its mask."""
    if isinstance(array, np.ma.MaskedArray):
        return np.ma.array(result, mask=np.ma.getmaskarray(array).copy())
    return result


def checked_image(array: ArrayLike, name: str) -> np.ndarray:
    image = np.asarray(array)
    if image.dtype.kind not in "biuf":
        raise InputError(f"{name} holds {image.dtype} values; pass an array of real numbers")
    if image.ndim not in (2, 3) or image.size == 0:
        raise InputError(f"{name} has the shape {image.shape}; pass (H, W) or (H, W, C) pixels")
    return image


def chosen_prior(dictionary: DictionaryLike) -> Prior:
    if dictionary is None or isinstance(dictionary, str | os.PathLike):
        return load_prior(None if dictionary is None else os.fspath(dictionary))
    return prior_of(given_dictionary(dictionary))


def given_dictionary(atoms: ArrayLike) -> Dictionary:
    """What `load_dictionary` gave, or an array of atoms."""
    if isinstance(atoms, StoredDictionary):
        return replace(atoms._whole, atoms=atoms.atoms)
    return dictionary_of(np.asarray(atoms))
