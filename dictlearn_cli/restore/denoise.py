"""Denoising a whole image: which planes go together, and which share one estimate of the noise."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from dictlearn_cli.arrays.chunks import Chunk, chunks_of_plane
from dictlearn_cli.arrays.image import Image, Pixels
from dictlearn_cli.arrays.windows import separate_stacks, windows
from dictlearn_cli.compute.devices import namespace_for
from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.models.prior import Effort, Prior
from dictlearn_cli.noise.estimate import NoiseEstimate
from dictlearn_cli.noise.spectrum import BLOCK
from dictlearn_cli.restore.channels import check_fit, estimate_noise_for
from dictlearn_cli.restore.denoisers.base import HotPixels, masked
from dictlearn_cli.restore.denoisers.compose import compose
from dictlearn_cli.restore.pipeline import Report, Restored, Step
from dictlearn_cli.restore.repairs import repaired
from dictlearn_cli.settings.restoration import DenoiseSettings
from dictlearn_cli.settings.stacks import StackSettings

# The noise of a plane that is too large to hold is estimated from 8 × 8 squares of 128 × 128
# pixels. That is a megapixel, which is more than the estimator looks at in any picture.
_SQUARES_PER_SIDE, _SQUARE = 8, 128


@dataclass(frozen=True)
class Denoise:
    """A `Restorer`. The context of a step is the `StackEstimate` of a window, or the noise of a
    huge plane. A step without one has its noise estimated in its own pixels.
    """

    settings: DenoiseSettings
    stacks: StackSettings
    prior: Prior
    device: str = "cpu"

    def plan(self, image: Image) -> list[Step]:
        stacks = separate_stacks(image.sizes)
        check_fit(self.prior, 3 if self.prior.axes == 3 else 2, image.shape[2])
        with single_threaded_blas():
            if self.prior.axes == 3:
                steps = [Step(Chunk(volume)) for volume in _volumes(stacks, image.sizes)]
            else:
                steps = [step for stack in stacks for step in self._plan_stack(image, stack)]
        return sorted(steps, key=lambda step: min(step.chunk.planes))

    def apply(self, pixels: Pixels, step: Step, image: Image, threads: int) -> Restored:
        (chunk, context), settings = step, self.settings
        effort = Effort(settings.quality, threads, self.device, settings.adapt)
        self.prior.check(effort)
        namespace_for(self.device)
        stack = context if chunk.weights else None
        hot, shares, invalid = HotPixels(), list[float](), pixels.invalid
        if stack:
            pixels = stack.without_fixed_defects(pixels)
        known = stack.noise if stack else context
        estimate = partial(estimate_noise_for, self.prior, settings=settings, colour=image.colour)
        with single_threaded_blas():
            ready = repaired(pixels, settings, (lambda _: known) if known else estimate)
            denoiser = compose(self.prior, effort, chunk, ready.noise, settings, hot, shares)
            # Masked pixels are interpolated. Those that are put back afterwards are not mended.
            out = denoiser(masked(*ready.pixels[:2]))
        for blend in stack.blends if stack else ():
            blend.apply(out, ready.pixels)
        if invalid is not None:
            np.copyto(out, pixels.values, where=invalid)
        if stack and settings.mending == "keep":
            out[:, *stack.hot] = pixels.values[:, *stack.hot]

        # A window reports on each of its planes, so it gives their mean counts. There, a pixel
        # that stands out in one plane is an event, and is not hot.
        always = len(stack.hot[0]) if stack else 0
        found, mended = (
            math.ceil((count + ready.impulses) / len(chunk.units)) + always
            for count in (hot.mended if stack else hot.found, hot.mended)
        )
        report = Report(
            ready.noise,
            hot_pixels=found,
            mended_pixels=0 if settings.mending == "keep" else mended,
            stripes=math.hypot(ready.stripes, stack.stripe_level if stack else 0),
            with_neighbours=bool(stack),
            dictionary_shares=tuple(shares),
            warnings=ready.noise.warnings,
        )
        return Restored(out, report)

    def estimate_noise(self, pixels: Pixels, colour: bool, **where: Any) -> NoiseEstimate:
        """Of a plane or a volume, or of samples of one, once it is repaired."""
        estimate = partial(estimate_noise_for, self.prior, settings=self.settings, colour=colour)
        return repaired(pixels, self.settings, partial(estimate, **where)).noise

    def _plan_stack(self, image: Image, stack: np.ndarray) -> list[Step]:
        is_huge = len(chunks_of_plane(0, image.shape)) > 1
        together = stack.size > 1 and self.stacks.stack == "auto"
        if together and not is_huge and min(image.shape[:2]) >= BLOCK:
            from dictlearn_cli.restore.stacks.estimate import estimate_stack

            if estimate := estimate_stack(image, stack, self.settings, self.prior):
                trial = partial(replace(self, device="cpu").apply, image=image, threads=1)
                estimate = estimate.checked(image, self.settings, trial)
                chunks = windows(stack, math.prod(image.shape), estimate.outer_is_closer)
                return [Step(chunk, estimate) for chunk in chunks]
        steps, noise = [], None
        for number in stack.ravel().tolist():
            if is_huge:
                squares, corners = sample_squares(image, number)
                frame = image.shape[:2]
                noise = self.estimate_noise(squares, image.colour, corners=corners, frame=frame)
            steps += [Step(chunk, noise) for chunk in chunks_of_plane(number, image.shape)]
        return steps


def sample_squares(image: Image, number: int) -> tuple[Pixels, np.ndarray]:
    """Equal squares spread over one plane, and their corners (n, 2).

    The corners are even, so that each square of a Bayer mosaic begins on the same colour.
    """
    tops, lefts = (
        np.unique(np.linspace(0, max(side - _SQUARE, 0), _SQUARES_PER_SIDE).astype(int) // 2 * 2)
        for side in image.shape[:2]
    )
    corners = [(top, left) for top in tops.tolist() for left in lefts.tolist()]
    regions = (np.s_[top : top + _SQUARE, left : left + _SQUARE] for top, left in corners)
    squares = [image.read(Chunk([number], region)) for region in regions]
    values = np.concatenate([square.values for square in squares])
    return Pixels(values, np.concatenate([one.unknown for one in squares])), np.array(corners)


def _volumes(stacks: np.ndarray, sizes: dict[str, int]) -> list[list[int]]:
    """The planes of each volume: along Z, or else along the stack, so that a film is one too."""
    if [axis for axis, size in sizes.items() if axis in "TZ" and size > 1] == ["Z", "T"]:
        stacks = stacks.swapaxes(1, 2)
    return stacks.reshape(-1, stacks.shape[2]).tolist()
