"""Inpainting a whole image: what is missing in each plane, and which planes help to fill it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dictlearn_cli.arrays.chunks import WHOLE, Chunk, chunks_of_plane
from dictlearn_cli.arrays.image import Image, Pixels
from dictlearn_cli.arrays.marks import dilated
from dictlearn_cli.arrays.windows import separate_stacks
from dictlearn_cli.models.prior import Prior
from dictlearn_cli.restore.channels import as_floats, check_fit
from dictlearn_cli.restore.inpainting.plane import inpaint_pixels
from dictlearn_cli.restore.pipeline import Report, Restored, Step
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.inpainting import InpaintSettings
from dictlearn_cli.settings.stacks import StackSettings

# A plane is filled from so many others of its stack: one on each side along both T and Z, or two
# on each side along one of them.
NEIGHBOURS = 4
TOO_WIDE = "a gap is wider than a whole region of the picture, so its middle is left as it is"
ONLY_NODATA = "nothing is marked as missing; --find nodata fills its pixels that hold no data"


class Damaged(NamedTuple):
    """One plane. All are (H, W, C)."""

    values: np.ndarray
    missing: np.ndarray  # to be filled
    unknown: np.ndarray  # those, and the invalid values, which stay as they are

    @property
    def is_blank(self) -> bool:
        """Whether some channel has no known value."""
        return bool(self.unknown.all(axis=(0, 1)).any())


@dataclass(frozen=True)
class Inpaint:
    """A `Restorer`. The context of a step is the numbers of the planes beside it, nearest first."""

    settings: InpaintSettings
    stacks: StackSettings
    prior: Prior

    def plan(self, image: Image) -> list[Step]:
        check_fit(self.prior, 2, image.shape[2])
        neighbours = {
            int(stack[at]): _nearest_planes(stack, at) if self.stacks.stack == "auto" else []
            for stack in separate_stacks(image.sizes)
            for at in np.ndindex(stack.shape)
        }
        return [
            Step(chunk, neighbours[number])
            for number in sorted(neighbours)
            for chunk in chunks_of_plane(number, image.shape)
        ]

    def apply(self, pixels: Pixels, step: Step, image: Image, threads: int) -> Restored:
        plane = self._find_damage(pixels, threads)
        missing = np.asarray(plane.missing.any(axis=2, keepdims=True))
        if missing.any():
            filled, report = self._fill(plane, step, image, threads)
        else:
            only_nodata = plane.unknown.any() and pixels.missing is None and not self.settings.find
            filled, report = (
                plane.values.copy(),
                Report(warnings=(ONLY_NODATA,) * bool(only_nodata)),
            )
        report += Report(missing=int(missing[step.chunk.core].sum()))
        return Restored(filled[None], report, missing[None])

    def _find_damage(self, pixels: Pixels, threads: int) -> Damaged:
        values = pixels.values[0]
        invalid = np.zeros(values.shape, bool) if pixels.invalid is None else pixels.invalid[0]
        missing = ~np.isfinite(values)
        if pixels.missing is not None:
            missing |= pixels.missing[0]
        if self.settings.find == "nodata":
            missing |= invalid
        if self.settings.find == "dust":
            from dictlearn_cli.restore.inpainting.dust import find_dust

            missing |= find_dust(values, missing | invalid, threads)
        missing |= dilated(missing, self.settings.grow) & ~invalid
        return Damaged(values, missing, missing | invalid)

    def _fill(
        self, plane: Damaged, step: Step, image: Image, threads: int
    ) -> tuple[np.ndarray, Report]:
        """From the plane itself, and then from its neighbours."""
        chunk, nearest = step
        # In the file's order, since an animation is decoded from its start for each step back.
        read = {
            number: self._find_damage(image.read(Chunk([number], chunk.region)), threads)
            for number in sorted(nearest)
        }
        others = {number: read[number] for number in nearest if not read[number].is_blank}
        if plane.is_blank:
            plane, others = _interpolate_dropped_frame(plane, chunk.planes[0], others), {}
        if plane.is_blank and chunk.region != WHOLE:
            return plane.values.copy(), Report(warnings=(TOO_WIDE,))
        if plane.is_blank:
            raise InputError("every pixel is missing; there must be known pixels to fill from")
        filled, shares = inpaint_pixels(*plane, self.prior, threads=threads, colour=image.colour)
        if others:
            from dictlearn_cli.restore.inpainting.neighbours import Plane, improve

            own, *around = (Plane(one.values, one.unknown) for one in (plane, *others.values()))
            improve(filled, plane.missing, own, around)
        return filled, Report(dictionary_shares=shares)


def _nearest_planes(stack: np.ndarray, at: tuple[int, ...]) -> list[int]:
    """The numbers of the planes around the position (outer, inner), the nearest first."""
    steps = [(0, -1), (0, 1), (-1, 0), (1, 0), (0, -2), (0, 2), (0, -3), (0, 3)]
    positions = [(at[0] + outer, at[1] + inner) for outer, inner in steps]
    inside = [(y, x) for y, x in positions if 0 <= y < stack.shape[0] and 0 <= x < stack.shape[1]]
    return [int(stack[position]) for position in inside[:NEIGHBOURS]]


def _interpolate_dropped_frame(plane: Damaged, number: int, others: dict[int, Damaged]) -> Damaged:
    """From the nearest frame on each side; at an end of the stack, a copy of the nearest."""
    from dictlearn_cli.restore.inpainting.neighbours import Plane, between

    if len(others) < 2:
        return plane
    near, *rest = others
    far = next((at for at in rest if (at < number) != (near < number)), rest[0])
    share = max((number - near) / (far - near), 0)
    first, second = (Plane(others[at].values, others[at].unknown) for at in (near, far))
    guess = between(first, second, share)
    if guess is None:
        return plane
    values, taken = as_floats(plane.values), plane.missing & ~guess.unknown
    np.copyto(values, guess.values, where=taken, casting="same_kind")
    return Damaged(values, plane.missing & ~taken, plane.unknown & ~taken)
