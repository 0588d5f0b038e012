"""The arguments that the functions on images share."""

import os
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dictlearn_cli.api.loading import StoredDictionary
from dictlearn_cli.io.foreign_atoms import dictionary_of
from dictlearn_cli.io.images.layout import MAX_GUESSED_CHANNELS
from dictlearn_cli.io.priors import load_prior, prior_of
from dictlearn_cli.models.prior import Prior
from dictlearn_cli.restore.stacks.planes import ArrayPlanes, Pixels, any_of, nodata_pixels
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings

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


def planes_of(
    image: ArrayLike, arrangement: Arrangement, mask: ArrayLike | None, nodata: float | None
) -> ArrayPlanes:
    """Invalid are what `mask` marks, what a masked array masks, and the value `nodata`."""
    values = arrangement.planes(values_of(image))
    marks = [] if mask is None else [arrangement.marks(mask)]
    if isinstance(image, np.ma.MaskedArray):
        marks.append(arrangement.planes(np.ma.getmaskarray(image)))
    if nodata is not None:
        marks.append(nodata_pixels(values, nodata))
    pixels = Pixels(values, any_of(marks, values.shape))
    return ArrayPlanes(pixels, arrangement.stack_sizes, arrangement.colour)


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
    if isinstance(dictionary, StoredDictionary):
        return prior_of(replace(dictionary._whole, atoms=dictionary.atoms))
    return prior_of(dictionary_of(np.asarray(dictionary)))
