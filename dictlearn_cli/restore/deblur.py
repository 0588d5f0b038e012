"""Deblurring a whole image: by plane, by region of a huge plane, or by volume for a 3-D PSF."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dictlearn_cli.arrays.chunks import Chunk, chunks_of_plane
from dictlearn_cli.arrays.image import Image, Pixels
from dictlearn_cli.arrays.psf import check_fit, prepared_psf
from dictlearn_cli.arrays.windows import separate_stacks
from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.models.prior import Prior
from dictlearn_cli.noise.estimate import UNSURE, NoiseEstimate
from dictlearn_cli.restore import channels
from dictlearn_cli.restore.deblurring.levels import GroupLevels, measure_levels
from dictlearn_cli.restore.deblurring.splitting import deblur_pixels, margin_for
from dictlearn_cli.restore.denoise import sample_squares
from dictlearn_cli.restore.pipeline import Report, Restored, Step
from dictlearn_cli.settings.deblurring import DeblurSettings
from dictlearn_cli.settings.stacks import StackSettings

# A stack's contrast is measured in so many of its planes; it need only be roughly right.
_SAMPLED_PLANES = 4


class Measured(NamedTuple):
    """The context of a step: what is measured once for a stack or a huge plane."""

    noise: NoiseEstimate
    groups: list[GroupLevels]


@dataclass(frozen=True)
class Deblur:
    """A `Restorer`."""

    psf: np.ndarray  # centred, trimmed and of sum one
    given_shape: tuple[int, ...]  # of the PSF before that
    settings: DeblurSettings
    stacks: StackSettings
    prior: Prior

    @classmethod
    def of(
        cls, psf: np.ndarray, settings: DeblurSettings, stacks: StackSettings, prior: Prior
    ) -> "Deblur":
        """For a PSF ([D,] h, w, C) as it was measured or drawn."""
        prepared = prepared_psf(psf)
        return cls(prepared, psf.shape[-prepared.ndim :], settings, stacks, prior)

    @property
    def is_3d(self) -> bool:
        return self.psf.ndim == 4

    def plan(self, image: Image) -> list[Step]:
        # A volume runs along Z. Time then counts separate volumes, as any nameless axis does.
        sizes, has_depth = image.sizes, self.is_3d and image.sizes.get("Z", 1) > 1
        stacks = separate_stacks({"_" if has_depth and a == "T" else a: sizes[a] for a in sizes})
        depth = stacks.shape[2:] if self.is_3d and stacks.shape[2] > 1 else ()
        check_fit(self.given_shape, (*depth, *image.shape))
        axes = self.prior.axes if self.is_3d else 2
        channels.check_fit(self.prior, axes, image.shape[2])
        with single_threaded_blas():
            if self.is_3d:
                steps = [Step(Chunk(volume)) for volume in stacks.reshape(-1, *depth).tolist()]
            else:
                steps = [step for stack in stacks for step in self._plan_stack(image, stack)]
        return sorted(steps, key=lambda step: step.chunk.planes[0])

    def apply(self, pixels: Pixels, step: Step, image: Image, threads: int) -> Restored:
        noise, groups = step.context or self._measure(pixels, image.colour)
        at = slice(None) if self.is_3d else 0
        out = deblur_pixels(
            pixels.values[at],
            self.psf,
            groups,
            self.prior,
            threads=threads,
            invalid=None if pixels.invalid is None else pixels.invalid[at],
            corner=step.chunk.corner,
        )
        # The estimate's other warnings are about what only `denoise` can remove.
        warnings = tuple(warning for warning in noise.warnings if warning == UNSURE)
        return Restored(out.reshape(pixels.values.shape), Report(noise, warnings=warnings))

    def _measure(
        self, pixels: Pixels, colour: bool, noise: NoiseEstimate | None = None, **where: Any
    ) -> Measured:
        settings = self.settings.for_noise_estimate()
        noise = noise or channels.estimate_noise_for(self.prior, pixels, settings, colour, **where)
        return Measured(noise, measure_levels(*pixels[:2], noise, self.settings.strength))

    def _plan_stack(self, image: Image, stack: np.ndarray) -> list[Step]:
        steps, numbers, measured = [], stack.ravel().tolist(), None
        for number in numbers:
            chunks = chunks_of_plane(number, image.shape, margin_for(self.psf))
            if len(chunks) > 1:
                squares, corners = sample_squares(image, number)
                frame = image.shape[:2]
                measured = self._measure(squares, image.colour, corners=corners, frame=frame)
            elif number == numbers[0] and len(numbers) > 1 and self.stacks.stack == "auto":
                measured = self._measure_stack(image, stack)
            steps += [Step(chunk, measured) for chunk in chunks]
        return steps

    def _measure_stack(self, image: Image, stack: np.ndarray) -> Measured | None:
        """None if its planes are unrelated pictures."""
        from dictlearn_cli.restore.stacks.estimate import estimate_stack

        estimate = estimate_stack(image, stack, self.settings.for_noise_estimate(), self.prior)
        some = stack.ravel()[:: math.ceil(stack.size / _SAMPLED_PLANES)].tolist()
        return (
            self._measure(image.read(Chunk(some)), image.colour, estimate.noise)
            if estimate
            else None
        )
