"""Inpainting a whole image plane by plane, or region by region, be it a file or an array."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dictlearn_cli.arrays.marks import grown
from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.models.prior import Prior
from dictlearn_cli.restore.channels import as_floats, check_fit
from dictlearn_cli.restore.inpainting.plane import inpaint_pixels
from dictlearn_cli.restore.places import Place, places_of
from dictlearn_cli.restore.stacks.planes import Planes, Region, nodata_pixels
from dictlearn_cli.restore.stacks.windows import separate_stacks
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.inpainting import InpaintSettings
from dictlearn_cli.settings.stacks import StackSettings

# Of a region of a plane, what the mask marks: (H, W, 1 or C), or None if there is no mask.
Marks = Callable[[int, Region], np.ndarray | None]

# A plane is filled from so many others, the nearest in its stack.
NEIGHBOURS = 4
TOO_WIDE = "a gap is wider than a whole region of the picture, so its middle is left as it is"
ONLY_NODATA = "nothing is marked as missing; --find nodata fills its pixels that hold no data"


class Piece(NamedTuple):
    place: Place
    neighbours: list[int]


class Damaged(NamedTuple):
    """All are (H, W, C)."""

    values: np.ndarray
    missing: np.ndarray  # to be filled
    unknown: np.ndarray  # those, and the invalid values, which stay as they are


class Mended(NamedTuple):
    pixels: np.ndarray  # (1, H, W, C)
    missing: np.ndarray  # (1, H, W, 1)
    given: np.ndarray  # the pixels as they were
    doubt: str | None = None


@dataclass(frozen=True)
class Inpainter:
    settings: InpaintSettings
    stacks: StackSettings
    prior: Prior

    def pieces(self, planes: Planes) -> list[Piece]:
        """In the order of their planes."""
        check_fit(np.empty((0, 0, planes.shape[2])), self.prior)
        near = {
            int(stack[at]): _nearest(stack, at) if self.stacks.stack == "auto" else []
            for stack in separate_stacks(planes.sizes)
            for at in np.ndindex(stack.shape)
        }
        return [
            Piece(place, near[at]) for at in sorted(near) for place in places_of(at, planes.shape)
        ]

    def inpaint(self, planes: Planes, marks: Marks, piece: Piece, threads: int) -> Mended:
        """The `outer` region of a piece."""
        place, doubt = piece.place, None
        own = self._read(planes, marks, place.planes[0], place.outer, threads)
        given, marked = own.values[None], np.atleast_3d(own.missing.any(axis=2))[None]
        if not marked.any():
            idle = own.unknown.any() and not self.settings.find and marks(0, place.outer) is None
            return Mended(given, marked, given, ONLY_NODATA if idle else None)
        # In the file's order, since an animation is decoded from its start for each step back.
        read = {
            at: self._read(planes, marks, at, place.outer, threads)
            for at in sorted(piece.neighbours)
        }
        others = {at: read[at] for at in piece.neighbours if not _is_blank(read[at])}
        with single_threaded_blas():
            if _is_blank(own):
                own, others = _between(own, place.planes[0], others), {}
            if not _is_blank(own):
                filled = inpaint_pixels(*own, self.prior, threads=threads, colour=planes.colour)
            elif place.tile:
                filled, doubt = own.values, TOO_WIDE
            else:
                raise InputError("every pixel is missing; there must be known pixels to fill from")
            if others:
                from dictlearn_cli.restore.inpainting.neighbours import Plane, improve

                plane, *around = (Plane(one.values, one.unknown) for one in (own, *others.values()))
                improve(filled, own.missing, plane, around)
        return Mended(filled[None], marked, given, doubt)

    def _read(
        self, planes: Planes, marks: Marks, number: int, region: Region, threads: int
    ) -> Damaged:
        [values], declared = planes.read([number], region)
        invalid = np.zeros(values.shape, bool) if declared is None else declared[0]
        if (
            values.dtype.kind == "f"
        ):  # No measurement is so large, and many files do not declare it.
            for extreme in np.finfo(values.dtype).min, np.finfo(values.dtype).max:
                invalid = invalid | nodata_pixels(values, float(extreme))
        missing = ~np.isfinite(values)
        if (marked := marks(number, region)) is not None:
            missing |= marked
        if self.settings.find == "nodata":
            missing |= invalid
        if self.settings.find == "dust":
            from dictlearn_cli.restore.inpainting.dust import find_dust

            missing |= find_dust(values, missing | invalid, threads)
        missing |= grown(missing, self.settings.grow) & ~invalid
        return Damaged(values, missing, missing | invalid)


def _nearest(stack: np.ndarray, at: tuple[int, ...]) -> list[int]:
    """The numbers of the planes around one of (outer, inner), the nearest first."""
    steps = [(0, -1), (0, 1), (-1, 0), (1, 0), (0, -2), (0, 2), (0, -3), (0, 3)]
    places = [(at[0] + outer, at[1] + inner) for outer, inner in steps]
    inside = [(y, x) for y, x in places if 0 <= y < stack.shape[0] and 0 <= x < stack.shape[1]]
    return [int(stack[place]) for place in inside[:NEIGHBOURS]]


def _is_blank(plane: Damaged) -> bool:
    return bool(plane.unknown.all(axis=(0, 1)).any())


def _between(own: Damaged, number: int, others: dict[int, Damaged]) -> Damaged:
    """A dropped frame, from the nearest on each side; at an end of the stack, from the nearest."""
    from dictlearn_cli.restore.inpainting.neighbours import Plane, between

    if len(others) < 2:
        return own
    near, *rest = others
    far = next((at for at in rest if (at < number) != (near < number)), rest[0])
    share = max((number - near) / (far - near), 0)
    first, second = (Plane(others[at].values, others[at].unknown) for at in (near, far))
    guess = between(first, second, share)
    if guess is None:
        return own
    values, taken = as_floats(own.values), own.missing & ~guess.unknown
    np.copyto(values, guess.values, where=taken, casting="same_kind")
    return Damaged(values, own.missing & ~taken, own.unknown & ~taken)
