"""Inpainting a whole image: what is missing in each plane, and which planes help to fill it."""

import math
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
from dictlearn_cli.restore.inpainting.surroundings import Scale
from dictlearn_cli.restore.pipeline import Report, Restored, Step
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.inpainting import InpaintSettings
from dictlearn_cli.settings.stacks import StackSettings

# A plane is filled from so many others of its stack: one on each side along both T and Z, or two
# on each side along one of them.
NEIGHBOURS = 4
TOO_WIDE = "a gap is wider than a whole region of the picture, so its middle is left as it is"
NO_DATA = "a plane or a channel holds no data to fill from, so it is left as it is"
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


class _Context(NamedTuple):
    """What a step knows of the image around it."""

    neighbours: list[int]  # the numbers of the planes beside it, nearest first
    brightness: Scale | None  # the range of a plane that is searched for dust by regions


@dataclass(frozen=True)
class Inpaint:
    """A `Restorer`."""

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
        steps = []
        for number in sorted(neighbours):
            chunks, brightness = chunks_of_plane(number, image.shape), None
            if self.settings.find == "dust" and len(chunks) > 1:
                from dictlearn_cli.restore.inpainting.dust import brightness_range

                brightness = brightness_range(map(image.read, chunks))
            steps += [Step(chunk, _Context(neighbours[number], brightness)) for chunk in chunks]
        return steps

    def apply(self, pixels: Pixels, step: Step, image: Image, threads: int) -> Restored:
        plane, dust = self._find_damage(pixels, step, threads)
        if plane.missing.any():
            result = self._fill(plane, pixels, step, image, threads)
        else:
            only_nodata = plane.unknown.any() and pixels.missing is None and not self.settings.find
            result = _left_alone(plane, (ONLY_NODATA,) if only_nodata else ())
        if dust is None:
            return result
        own = dust[step.chunk.core]
        return result._replace(
            report=result.report + Report(dust=int(own.sum()), searched=own.size)
        )

    def _find_damage(
        self, pixels: Pixels, step: Step, threads: int
    ) -> tuple[Damaged, np.ndarray | None]:
        """All of it; and the dust (H, W, 1), if that is looked for."""
        values, dust = pixels.values[0], None
        invalid = np.zeros(values.shape, bool) if pixels.invalid is None else pixels.invalid[0]
        missing = ~np.isfinite(values)
        if pixels.missing is not None:
            missing |= pixels.missing[0]
        if self.settings.find == "nodata":
            missing |= invalid
        if self.settings.find == "dust":
            from dictlearn_cli.restore.inpainting.dust import find_dust

            sensitivity, brightness = self.settings.sensitivity, step.context.brightness
            dust = find_dust(values, missing | invalid, sensitivity, threads, brightness)
            missing |= dust
        missing |= dilated(missing, self.settings.grow) & ~invalid
        return Damaged(values, missing, missing | invalid), dust

    def _fill(
        self, plane: Damaged, pixels: Pixels, step: Step, image: Image, threads: int
    ) -> Restored:
        """From the plane itself, and then from its neighbours."""
        chunk, nearest, missing = step.chunk, step.context.neighbours, plane.missing
        # In the file's order, since an animation is decoded from its start for each step back.
        read = {
            number: self._find_damage(image.read(Chunk([number], chunk.region)), step, threads)[0]
            for number in sorted(nearest)
        }
        others = {number: read[number] for number in nearest if not read[number].is_blank}
        if plane.is_blank:
            plane, others = _interpolate_dropped_frame(plane, chunk.planes[0], others), {}
        if plane.is_blank and chunk.region != WHOLE:
            return _left_alone(plane, (TOO_WIDE,))
        # A channel with no data, beside channels or planes that have some, is no reason to fail.
        empty = plane.unknown.all(axis=(0, 1)) & pixels.unknown[0].all(axis=(0, 1))
        if empty.all() and math.prod(image.sizes.values()) > 1:
            return _left_alone(plane, (NO_DATA,))
        if empty.any() and not empty.all():
            missing = missing & ~empty
            plane = Damaged(np.where(empty, 0, plane.values), *(at & ~empty for at in plane[1:]))
        if plane.is_blank:
            raise InputError("every pixel is missing; there must be known pixels to fill from")
        filled, shares = inpaint_pixels(*plane, self.prior, threads=threads, colour=image.colour)
        filled[..., empty] = pixels.values[0][..., empty]
        if others:
            from dictlearn_cli.restore.inpainting.neighbours import Plane, improve

            own, *around = (Plane(one.values, one.unknown) for one in (plane, *others.values()))
            improve(filled, plane.missing, own, around)
        missing = np.asarray(missing.any(axis=2, keepdims=True))
        report = Report(
            missing=int(missing[chunk.core].sum()),
            dictionary_shares=shares,
            warnings=(NO_DATA,) if empty.any() else (),
        )
        return Restored(filled[None], report, missing[None])


def _left_alone(plane: Damaged, warnings: tuple[str, ...]) -> Restored:
    nothing = np.zeros((1, *plane.values.shape[:2], 1), bool)
    return Restored(plane.values[None].copy(), Report(warnings=warnings), nothing)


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
