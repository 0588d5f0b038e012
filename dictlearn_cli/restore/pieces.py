"""Denoising a whole image piece by piece, be it a file or an array.

A piece is a window of a stack's planes, a volume for a 3-D prior, a plane, or a region of a plane
that is too large to hold. The pieces depend on nothing but the image and the settings.
"""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from dictlearn_cli.arrays.tiles import Tile
from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.models.prior import Prior
from dictlearn_cli.noise.estimate import NoiseEstimate
from dictlearn_cli.noise.spectrum import BLOCK
from dictlearn_cli.restore.channels import check_fit
from dictlearn_cli.restore.denoising import denoise_pixels, destriped, survey_for
from dictlearn_cli.restore.places import LARGEST_PLANE, Place, places_of
from dictlearn_cli.restore.stacks.planes import Pixels, Planes, sample_squares
from dictlearn_cli.restore.stacks.windows import Window, separate_stacks, windows
from dictlearn_cli.settings.restoration import DenoiseSettings
from dictlearn_cli.settings.stacks import StackSettings

if TYPE_CHECKING:
    from dictlearn_cli.restore.stacks.survey import StackSurvey


class Piece(NamedTuple):
    window: Window
    stack: "StackSurvey | None" = None  # of the stack that the window is in
    tile: Tile | None = None  # the region, if it is less than the plane
    found: NoiseEstimate | None = None  # of its plane or volume, if that has been surveyed already

    @property
    def place(self) -> Place:
        return Place(self.window.planes, self.tile)


@dataclass(frozen=True)
class Denoiser:
    settings: DenoiseSettings
    stacks: StackSettings
    prior: Prior
    device: str = "cpu"

    def pieces(self, planes: Planes) -> list[Piece]:
        """In the order of their first planes. Each stack, or each huge plane, is surveyed here."""
        stacks = separate_stacks(planes.sizes)
        check_fit(np.empty((0,) * self.prior.axes + planes.shape[2:]), self.prior)
        with single_threaded_blas():
            if self.prior.axes == 3:
                found = [Piece(_whole(volume)) for volume in _volumes(stacks, planes.sizes)]
            elif math.prod(planes.shape) > LARGEST_PLANE:
                found = [piece for at in range(stacks.size) for piece in self._regions(planes, at)]
            else:
                found = [piece for stack in stacks for piece in self._windows(planes, stack)]
        return sorted(found, key=lambda piece: min(piece.window.planes))

    def look(self, pixels: Pixels, colour: bool, **where: Any) -> NoiseEstimate:
        """The survey that `denoise` would make of a plane or a volume, or of parts of one."""
        how = {"invalid": pixels.invalid, "colour": colour} | where
        with single_threaded_blas():
            found = survey_for(self.prior, pixels.values, self.settings, **how)
            if self.settings.destripe:
                even = destriped(*pixels, found.period)
                found = survey_for(self.prior, even, self.settings, **how)
        return found

    def denoise(
        self, pixels: Pixels, piece: Piece, colour: bool, threads: int
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Floats (N, H, W, C) for what the place of a piece reads, and what was found in them."""
        if piece.stack is not None:
            from dictlearn_cli.restore.stacks.denoising import denoise_planes

            where = threads, self.device
            out, finding = denoise_planes(pixels, piece.stack, self.settings, self.prior, *where)
            return out, finding | {"stack": True}
        at = slice(None) if self.prior.axes == 3 else 0
        out, finding = denoise_pixels(
            pixels.values[at],
            self.settings,
            self.prior,
            threads=threads,
            device=self.device,
            colour=colour,
            invalid=None if pixels.invalid is None else pixels.invalid[at],
            found=piece.found,
            corner=piece.place.corner,
        )
        return out.reshape(pixels.values.shape), finding

    def _windows(self, planes: Planes, stack: np.ndarray) -> list[Piece]:
        if stack.size > 1 and self.stacks.stack == "auto" and min(planes.shape[:2]) >= BLOCK:
            from dictlearn_cli.restore.stacks.survey import survey_stack

            if seen := survey_stack(planes, stack, self.settings, self.prior):
                every = windows(stack, math.prod(planes.shape), seen.outer_is_closer)
                return [Piece(window, seen) for window in every]
        return [Piece(_whole([number])) for number in stack.ravel().tolist()]

    def _regions(self, planes: Planes, number: int) -> list[Piece]:
        squares, corners = sample_squares(planes, number)
        found = self.look(squares, planes.colour, corners=corners, frame=planes.shape[:2])
        places = places_of(number, planes.shape)
        return [Piece(_whole([number]), tile=place.tile, found=found) for place in places]


def _whole(numbers: list[int]) -> Window:
    return Window(numbers, [1.0] * len(numbers))


def _volumes(stacks: np.ndarray, sizes: dict[str, int]) -> list[list[int]]:
    """Along Z, or else along the stack, so that a film is a volume too."""
    if [axis for axis, size in sizes.items() if axis in "TZ" and size > 1] == ["Z", "T"]:
        stacks = stacks.swapaxes(1, 2)
    return stacks.reshape(-1, stacks.shape[2]).tolist()
