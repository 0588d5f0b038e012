"""Deblurring a whole image piece by piece, be it a file or an array.

A piece is a plane, a volume for a 3-D PSF, or a region of a plane that is too large to hold.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dictlearn_cli.arrays.psf import check_fit, prepared_psf
from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.models.prior import Prior
from dictlearn_cli.noise.estimate import UNSURE, NoiseEstimate
from dictlearn_cli.restore import channels
from dictlearn_cli.restore.deblurring.parts import Part, parts_of
from dictlearn_cli.restore.deblurring.scene import deblur_pixels, margin_for
from dictlearn_cli.restore.denoising import survey_for
from dictlearn_cli.restore.places import Place, places_of
from dictlearn_cli.restore.stacks.planes import Pixels, Planes, sample_squares
from dictlearn_cli.restore.stacks.windows import separate_stacks
from dictlearn_cli.settings.deblurring import DeblurSettings
from dictlearn_cli.settings.stacks import StackSettings

# A stack's contrast is measured in so many of its planes.
_SAMPLED_PLANES = 4


class Measured(NamedTuple):
    parts: list[Part]
    finding: dict[str, Any]  # the noise, as `denoise` reports it


class Piece(NamedTuple):
    place: Place
    measured: Measured | None = None  # of the larger whole that it is in


@dataclass(frozen=True)
class Deblurrer:
    psf: np.ndarray  # prepared
    given_shape: tuple[int, ...]
    settings: DeblurSettings
    stacks: StackSettings
    prior: Prior

    @classmethod
    def of(
        cls, psf: np.ndarray, settings: DeblurSettings, stacks: StackSettings, prior: Prior
    ) -> "Deblurrer":
        """For a PSF ([D,] h, w, C) as it was measured or drawn."""
        prepared = prepared_psf(psf)
        return cls(prepared, psf.shape[-prepared.ndim :], settings, stacks, prior)

    @property
    def volumes(self) -> bool:
        return self.psf.ndim == 4

    def pieces(self, planes: Planes) -> list[Piece]:
        """In the order of their first planes. Each stack, or each huge plane, is measured here."""
        # A volume runs along Z, or else along whatever the stack does.
        sizes, has_depth = planes.sizes, self.volumes and planes.sizes.get("Z", 1) > 1
        stacks = separate_stacks({"_" if has_depth and a == "T" else a: sizes[a] for a in sizes})
        depth = stacks.shape[2:] if self.volumes and stacks.shape[2] > 1 else ()
        check_fit(self.given_shape, (*depth, *planes.shape))
        axes = self.prior.axes if self.volumes else 2
        channels.check_fit(np.empty((0,) * axes + planes.shape[2:]), self.prior)
        with single_threaded_blas():
            if self.volumes:
                found = [Piece(Place(one)) for one in stacks.reshape(-1, *depth).tolist()]
            else:
                found = [piece for stack in stacks for piece in self._planes(planes, stack)]
        return sorted(found, key=lambda piece: piece.place.planes[0])

    def measure(
        self, pixels: Pixels, colour: bool, found: NoiseEstimate | None = None, **where: Any
    ) -> Measured:
        how = {"invalid": pixels.invalid, "colour": colour} | where
        with single_threaded_blas():
            found = found or survey_for(
                self.prior, pixels.values, self.settings.for_survey(), **how
            )
        # The other doubts are about what denoising leaves undone.
        finding = {key: value for key, value in found.describe().items() if key != "doubts"}
        finding |= {"doubts": [UNSURE]} if UNSURE in found.warnings else {}
        return Measured(parts_of(*pixels, found, self.settings.strength), finding)

    def deblur(
        self, pixels: Pixels, piece: Piece, colour: bool, threads: int
    ) -> tuple[np.ndarray, dict[str, Any]]:
        """Floats (N, H, W, C) for the `outer` pixels of a piece, and what was found in them."""
        parts, finding = piece.measured or self.measure(pixels, colour)
        at = slice(None) if self.volumes else 0
        out = deblur_pixels(
            pixels.values[at],
            self.psf,
            parts,
            self.prior,
            threads=threads,
            invalid=None if pixels.invalid is None else pixels.invalid[at],
            corner=piece.place.corner,
        )
        return out.reshape(pixels.values.shape), finding

    def _planes(self, planes: Planes, stack: np.ndarray) -> list[Piece]:
        pieces, numbers, shared = [], stack.ravel().tolist(), None
        for number in numbers:
            places = places_of(number, planes.shape, margin_for(self.psf))
            if len(places) > 1:
                squares, corners = sample_squares(planes, number)
                where: dict[str, Any] = {"corners": corners, "frame": planes.shape[:2]}
                shared = self.measure(squares, planes.colour, **where)
            elif number == numbers[0] and len(numbers) > 1 and self.stacks.stack == "auto":
                shared = self._measure_stack(planes, stack)
            pieces += [Piece(place, shared) for place in places]
        return pieces

    def _measure_stack(self, planes: Planes, stack: np.ndarray) -> Measured | None:
        """None if its planes are unrelated pictures."""
        from dictlearn_cli.restore.stacks.survey import survey_stack

        seen = survey_stack(planes, stack, self.settings.for_survey(), self.prior)
        some = stack.ravel()[:: math.ceil(stack.size / _SAMPLED_PLANES)].tolist()
        return self.measure(planes.read(some), planes.colour, seen.found) if seen else None
