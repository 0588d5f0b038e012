"""Handing the results of `Place`s to the writer."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dictlearn_cli.io.images import Layout, Piece, Slab, write_image
from dictlearn_cli.restore.places import Place

_COMPRESSED = {"tiff": {"compression": "zlib"}}


def parts_at(place: Place, pixels: np.ndarray, alpha: np.ndarray | None) -> list[Slab | Piece]:
    """From planes (N, H, W, C) that cover its `outer` region."""
    alphas = [None] * len(pixels) if alpha is None else list(place.core(alpha))
    planes = zip(place.planes, place.core(pixels), alphas, strict=True)
    # Whole planes that come in the file's order need no waiting room.
    if place.tile is None and place.planes[-1] - place.planes[0] == len(place.planes) - 1:
        return [Slab(plane, its) for _, plane, its in planes]
    return [Piece(number, place.region, plane, its) for number, plane, its in planes]


def packed(missing: np.ndarray) -> np.ndarray:
    """The mask (1, H, W, 1) of a place's `region` at a bit a pixel, to wait for the others."""
    return np.packbits(missing[0], axis=1)


def write_mask(
    path: Path,
    sizes: dict[str, int],
    marks: Iterable[tuple[Place, np.ndarray]],
    image: Layout | None = None,
) -> None:
    """White on black, from what was `packed`. `sizes` are those of the stack's axes, Y and X.

    It takes from its `image` what a viewer needs to lay one over the other.
    """
    sizes = {axis: size for axis, size in sizes.items() if size > 1 or axis in "YX"}
    metadata: dict[str, Any] = dict(_COMPRESSED)
    if image is not None:
        # A NIfTI header gives the number of channels too.
        keys = ("durations", "loop", "nifti") if image.channels == 1 else ("durations", "loop")
        metadata |= {key: image.metadata[key] for key in keys if key in image.metadata}
    layout = Layout(tuple(sizes.values()), "".join(sizes), "uint8", "tiff", False, metadata)

    def parts() -> Iterator[Slab | Piece]:
        for place, bits in marks:
            columns = layout.clip(place.region)[1]
            pixels = np.unpackbits(bits, axis=1, count=columns.stop - columns.start) * np.uint8(255)
            yield Piece(place.planes[0], place.region, pixels) if place.tile else Slab(pixels)

    write_image(path, layout, parts(), layout.dtype)
