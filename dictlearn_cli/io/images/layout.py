"""What an image is, apart from its pixels, and how its planes and volumes lie in its file.

A file is a sequence of *frames* `(H, W, S)`, like the pages of a TIFF. A *plane* `(H, W, C)` is one
frame, or one frame per channel where the file keeps channels apart. A *volume* `(Z, H, W, C)` is
the planes along the depth axis.
"""

import base64
import json
import math
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dictlearn_cli.io.formats import IMAGE_FORMATS

# An array whose last axis is no longer than this is taken to end in channels: it is too
# short to be the side of an image, which has to hold a patch of the default 8×8 pixels.
MAX_GUESSED_CHANNELS = 7

Region = tuple[slice, slice]  # rows and columns


class Raster(NamedTuple):
    """The pixels `(H, W, C)` of a plane; and its alpha, with one channel, if any."""

    pixels: np.ndarray
    alpha: np.ndarray | None = None


class RasterTile(NamedTuple):
    """A region of the plane `index`, with its pixels. It may be the whole of it."""

    index: int  # type: ignore[assignment]
    region: Region
    pixels: np.ndarray
    alpha: np.ndarray | None = None


@dataclass(frozen=True)
class Layout:
    """The shape, type, format and metadata of an image, as a viewer shows it.

    `axes` has one letter per entry of `shape`: Y and X; S, the samples of a pixel, of which the
    last is opacity if `alpha` is set; C, channels; and any other, such as T or Z, for a stack.
    `metadata` holds what JSON can, and bytes.
    """

    shape: tuple[int, ...]
    axes: str
    dtype: str
    format: str
    alpha: bool = False
    metadata: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        distinct = set(self.axes)
        if not len(self.shape) == len(self.axes) == len(distinct) or not distinct >= set("YX"):
            raise ValueError(f"the axes {self.axes} do not describe the shape {self.shape}")
        if not all(isinstance(size, int) and size > 0 for size in self.shape):
            raise ValueError(f"the shape {self.shape} holds no pixels")
        if np.dtype(self.dtype).kind not in "iuf":
            raise ValueError(f"samples of type {self.dtype} are not real numbers")
        if self.format not in IMAGE_FORMATS or (self.alpha and self.size("S") < 2):
            raise ValueError("the format or the alpha channel is not valid")

    def size(self, axis: str) -> int:
        """The length of an axis; 1 if there is none."""
        return dict(zip(self.axes, self.shape, strict=True)).get(axis, 1)

    @property
    def height(self) -> int:
        return self.size("Y")

    @property
    def width(self) -> int:
        return self.size("X")

    @property
    def channel_axis(self) -> str:
        return "S" if self.size("S") > 1 else "C"

    @property
    def channels(self) -> int:
        """Channels per plane, without alpha."""
        return self.size(self.channel_axis) - self.alpha

    @property
    def colour(self) -> bool:
        """Whether the channels are red, green and blue, rather than a microscope's, say."""
        scientific = "imagej" in self.metadata or "ome" in self.metadata
        usual = self.channel_axis == "S" or (self.axes[-1] == "C" and not scientific)
        return self.channels == 3 and self.metadata.get("colour", usual)

    @property
    def nodata(self) -> float | None:
        """The value that the file declares for pixels without data. It may be NaN.

        It is rounded as the samples are, so `pixels == nodata` holds for float32 too.
        """
        return self.metadata.get("nodata")

    @property
    def whole(self) -> Region:
        return slice(0, self.height), slice(0, self.width)

    def clip(self, region: Region | None) -> Region:
        """A region with a start and a stop inside the plane, as slicing an array would take it."""
        rows, columns = region or self.whole
        if {rows.step, columns.step} - {None, 1}:
            raise ValueError("a region has no steps")
        return slice(*rows.indices(self.height)[:2]), slice(*columns.indices(self.width)[:2])

    @property
    def stack_axes(self) -> str:
        """The axes that count planes."""
        return "".join(axis for axis in self.axes if axis not in "YXS" + self.channel_axis)

    @property
    def plane_count(self) -> int:
        return math.prod(map(self.size, self.stack_axes))

    @property
    def depth_axis(self) -> str:
        """Z, or else the last axis of the stack, so that a film is a volume too."""
        long = [axis for axis in self.stack_axes if self.size(axis) > 1 and axis != "C"]
        return "Z" if "Z" in long or not long else long[-1]

    @property
    def depth(self) -> int:
        return self.size(self.depth_axis)

    @property
    def volumes(self) -> np.ndarray:
        """The plane numbers `(n_volumes, depth)` of each volume."""
        planes, axes = np.arange(self.plane_count), self.stack_axes
        if self.depth == 1:
            return planes[:, None]
        planes = planes.reshape([self.size(axis) for axis in axes])
        return np.moveaxis(planes, axes.index(self.depth_axis), -1).reshape(-1, self.depth)

    @property
    def volume_count(self) -> int:
        return self.plane_count // self.depth

    @property
    def sample_axis(self) -> str:
        """The axis that lies inside a frame beside Y and X."""
        interleaved = self.channel_axis == "C" and "S" not in self.axes and self.axes[-1] == "C"
        return "C" if interleaved else "S"

    @property
    def frame_axes(self) -> str:
        """The axes that count frames."""
        return "".join(axis for axis in self.axes if axis not in "YX" + self.sample_axis)

    @property
    def frame_shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.size(self.sample_axis)

    @property
    def frame_count(self) -> int:
        return math.prod(map(self.size, self.frame_axes))

    def frames_of(self, planes: int | np.ndarray) -> np.ndarray:
        """The frame numbers of a plane: one, or one per channel. Several planes get a row each."""
        # Both begin with an axis "_" of length 1, since NumPy takes no shape without axes.
        stack, frames = "_" + self.stack_axes, "_" + self.frame_axes
        position = np.unravel_index(np.expand_dims(planes, -1), [*map(self.size, stack)])
        place = dict(zip(stack, position, strict=True))
        place[self.channel_axis] = np.arange(self.size(self.channel_axis))
        return np.ravel_multi_index([place[axis] for axis in frames], [*map(self.size, frames)])

    def describe(self) -> str:
        """The reading that was taken, in words."""
        planes = f"{self.plane_count} planes of " if self.plane_count > 1 else ""
        channels = f"{self.channels} channel{'s' * (self.channels > 1)}{' and alpha' * self.alpha}"
        return (
            f"{self.dtype} {'x'.join(map(str, self.shape))} read as {self.axes}: "
            f"{planes}{self.height}x{self.width} pixels, {channels}"
        )

    def to_json(self) -> str:
        return json.dumps(asdict(self), default=_encode_bytes)

    @classmethod
    def from_json(cls, stored: str) -> "Layout":
        values = json.loads(stored, object_hook=_decode_bytes)
        return cls(**{**values, "shape": tuple(values["shape"])})


def picture_layout(
    frame_shape: tuple[int, ...],
    dtype: str,
    format: str,
    *,
    alpha: bool = False,
    frames: int = 1,
    metadata: dict[str, Any] | None = None,
) -> Layout:
    """The layout of an ordinary picture `(H, W, S)`, or of an animation."""
    sizes = dict(zip("TYXS", (frames, *frame_shape), strict=True))
    axes = "".join(axis for axis, size in sizes.items() if size != 1 or axis in "YX")
    return Layout(tuple(sizes[axis] for axis in axes), axes, dtype, format, alpha, metadata or {})


def region_shape(region: Region) -> tuple[int, int]:
    rows, columns = region
    return rows.stop - rows.start, columns.stop - columns.start


def guess_axes(shape: tuple[int, ...]) -> str:
    """A short last axis is channels; whatever precedes Y and X is a stack."""
    if not 2 <= len(shape) <= 5:
        raise ValueError(f"an image has 2 to 5 axes, but its shape is {shape}")
    if len(shape) > 2 and shape[-1] <= MAX_GUESSED_CHANNELS:
        return "TZYXC"[-len(shape) :]
    return "TZCYX" if len(shape) == 5 else "TZYX"[-len(shape) :]


def _encode_bytes(value: bytes) -> dict[str, str]:
    return {"base64": base64.b64encode(value).decode()}


def _decode_bytes(values: dict[str, Any]) -> Any:
    return base64.b64decode(values["base64"]) if values.keys() == {"base64"} else values
