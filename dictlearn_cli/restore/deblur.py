"""Deblurring a whole image: by plane, or by volume for a 3-D PSF; and by region if that is huge."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dictlearn_cli.arrays.chunks import MAX_SAMPLES, Chunk, chunks_of_plane
from dictlearn_cli.arrays.image import Image, Pixels
from dictlearn_cli.arrays.psf import GivenPsf, at_spacing, fitted_to, prepared_psf
from dictlearn_cli.arrays.tiles import tiles
from dictlearn_cli.arrays.windows import separate_stacks
from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.models.prior import Prior
from dictlearn_cli.noise.estimate import UNSURE, NoiseEstimate
from dictlearn_cli.restore import channels
from dictlearn_cli.restore.deblurring.flux_balance import FluxBalance
from dictlearn_cli.restore.deblurring.levels import GroupLevels, measure_levels
from dictlearn_cli.restore.deblurring.overflow import spread_overflow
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
    spacing: dict[str, float]  # that of the PSF
    settings: DeblurSettings
    stacks: StackSettings
    prior: Prior
    dtype: str | None  # that of the output, if it is not the image's

    @classmethod
    def of(
        cls,
        psf: GivenPsf,
        settings: DeblurSettings,
        stacks: StackSettings,
        prior: Prior,
        dtype: str | None = None,
    ) -> "Deblur":
        return cls(prepared_psf(psf.values), psf.spacing, settings, stacks, prior, dtype)

    @property
    def is_3d(self) -> bool:
        return self.psf.ndim == 4

    def plan(self, image: Image) -> list[Step]:
        # A volume runs along Z. Time then counts separate volumes, as any nameless axis does.
        sizes, has_depth = image.sizes, self.is_3d and image.sizes.get("Z", 1) > 1
        stacks = separate_stacks({"_" if has_depth and a == "T" else a: sizes[a] for a in sizes})
        depth = stacks.shape[2] if self.is_3d else 1
        psf = self._psf_for(image, depth)
        channels.check_fit(self.prior, self.prior.axes if self.is_3d else 2, image.shape[2])
        plan_one = self._plan_volume if self.is_3d else self._plan_stack
        units = stacks.reshape(-1, depth) if self.is_3d else stacks
        with single_threaded_blas():
            steps = [step for unit in units for step in plan_one(image, unit, psf)]
        return sorted(steps, key=lambda step: step.chunk.planes[0])

    def apply(self, pixels: Pixels, step: Step, image: Image, threads: int) -> Restored:
        psf = self._psf_for(image, len(pixels.values))
        noise, groups = step.context or self._measure(pixels, image.colour, psf)
        at = slice(None) if self.is_3d else 0
        given, unknown = pixels.values[at], pixels.unknown[at]
        out = deblur_pixels(
            given,
            psf,
            groups,
            self.prior,
            threads=threads,
            invalid=unknown if unknown.any() else None,
            corner=step.chunk.corner,
        )
        spread_overflow(out, given, unknown, self._white(image), psf)
        # The estimate's other warnings are about what only `denoise` can remove.
        warnings = tuple(warning for warning in noise.warnings if warning == UNSURE)
        flux = FluxBalance.of(given, out, unknown, psf, step.chunk.core)
        report = Report(noise, flux=flux, warnings=warnings)
        return Restored(out.reshape(pixels.values.shape), report)

    def _psf_for(self, image: Image, depth: int) -> np.ndarray:
        shape = (depth, *image.shape) if depth > 1 else image.shape
        return fitted_to(at_spacing(self.psf, self.spacing, image.spacing), shape)

    def _white(self, image: Image) -> float:
        """The highest value that the output can store."""
        if self.dtype is None:
            return image.white
        return math.inf if np.dtype(self.dtype).kind == "f" else np.iinfo(self.dtype).max

    def _measure(
        self,
        pixels: Pixels,
        colour: bool,
        psf: np.ndarray,
        noise: NoiseEstimate | None = None,
        **where: Any,
    ) -> Measured:
        settings = self.settings.for_noise_estimate()
        noise = noise or channels.estimate_noise_for(self.prior, pixels, settings, colour, **where)
        return Measured(noise, measure_levels(pixels, noise, psf, self.settings.strength))

    def _measure_squares(self, image: Image, numbers: list[int], psf: np.ndarray) -> Measured:
        """From squares that are spread over some planes."""
        squares, corners = zip(*(sample_squares(image, at) for at in numbers), strict=True)
        values, unknown = zip(*((one.values, one.unknown) for one in squares), strict=True)
        pixels = Pixels(np.concatenate(values), np.concatenate(unknown))
        where: dict[str, Any] = {"corners": np.concatenate(corners), "frame": image.shape[:2]}
        return self._measure(pixels, image.colour, psf[0] if self.is_3d else psf, **where)

    def _plan_volume(self, image: Image, volume: np.ndarray, psf: np.ndarray) -> list[Step]:
        numbers, shape = volume.tolist(), (len(volume), *image.shape)
        if math.prod(shape) <= MAX_SAMPLES:
            return [Step(Chunk(numbers))]
        measured = self._measure_squares(image, _some_planes(volume), psf)
        # Regions have the whole depth, and half of a chunk's samples, to leave room for margins.
        regions = tiles(shape, math.isqrt(MAX_SAMPLES // 2 // shape[-1]), margin_for(psf))
        return [Step(Chunk(numbers, at.outer[1:3], at.core[1:3]), measured) for at in regions]

    def _plan_stack(self, image: Image, stack: np.ndarray, psf: np.ndarray) -> list[Step]:
        steps, numbers, measured = [], stack.ravel().tolist(), None
        for number in numbers:
            chunks = chunks_of_plane(number, image.shape, margin_for(psf))
            if len(chunks) > 1:
                measured = self._measure_squares(image, [number], psf)
            elif number == numbers[0] and len(numbers) > 1 and self.stacks.stack == "auto":
                measured = self._measure_stack(image, stack, psf)
            steps += [Step(chunk, measured) for chunk in chunks]
        return steps

    def _measure_stack(self, image: Image, stack: np.ndarray, psf: np.ndarray) -> Measured | None:
        """None if its planes are unrelated pictures."""
        from dictlearn_cli.restore.stacks.estimate import estimate_stack

        estimate = estimate_stack(image, stack, self.settings.for_noise_estimate(), self.prior)
        if not estimate:
            return None
        some = image.read(Chunk(_some_planes(stack)))
        return self._measure(some, image.colour, psf, estimate.noise)


def _some_planes(stack: np.ndarray) -> list[int]:
    return stack.ravel()[:: math.ceil(stack.size / _SAMPLED_PLANES)].tolist()
