"""Denoising a whole image: which planes go together, and which share one estimate of the noise."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from dictlearn_cli.arrays.chunks import Chunk, chunks_of_plane
from dictlearn_cli.arrays.image import Image, Pixels
from dictlearn_cli.arrays.windows import separate_stacks, windows
from dictlearn_cli.compute.parallel import single_threaded_blas
from dictlearn_cli.models.prior import Prior
from dictlearn_cli.noise.estimate import NoiseEstimate
from dictlearn_cli.noise.spectrum import BLOCK
from dictlearn_cli.restore.channels import check_fit
from dictlearn_cli.restore.denoising import denoise_pixels, destriped, survey_for
from dictlearn_cli.restore.pipeline import Report, Restored, Step
from dictlearn_cli.settings.restoration import DenoiseSettings
from dictlearn_cli.settings.stacks import StackSettings

# The noise of a plane that is too large to hold is estimated from 8 × 8 squares of 128 × 128
# pixels. That is a megapixel, which is more than the estimator looks at in any picture.
_SQUARES_PER_SIDE, _SQUARE = 8, 128


@dataclass(frozen=True)
class Denoise:
    """A `Restorer`. The context of a step is the noise of its stack or its huge plane, if any."""

    settings: DenoiseSettings
    stacks: StackSettings
    prior: Prior
    device: str = "cpu"

    def plan(self, image: Image) -> list[Step]:
        stacks = separate_stacks(image.sizes)
        check_fit(np.empty((0,) * self.prior.axes + image.shape[2:]), self.prior)
        with single_threaded_blas():
            if self.prior.axes == 3:
                steps = [Step(Chunk(volume)) for volume in _volumes(stacks, image.sizes)]
            else:
                steps = [step for stack in stacks for step in self._plan_stack(image, stack)]
        return sorted(steps, key=lambda step: min(step.chunk.planes))

    def apply(self, pixels: Pixels, step: Step, image: Image, threads: int) -> Restored:
        chunk, context = step
        if chunk.weights:
            from dictlearn_cli.restore.stacks.denoising import denoise_planes

            noise = context.found
            out, found = denoise_planes(
                pixels, context, self.settings, self.prior, threads, self.device
            )
        else:
            noise = context or self.estimate_noise(pixels, image.colour)
            at = slice(None) if self.prior.axes == 3 else 0
            out, found = denoise_pixels(
                pixels.values[at],
                self.settings,
                self.prior,
                threads=threads,
                device=self.device,
                colour=image.colour,
                invalid=None if pixels.invalid is None else pixels.invalid[at],
                found=noise,
                corner=chunk.corner,
            )
        hot, warnings = found.get("hot_pixels", 0), tuple(found.get("doubts", ()))
        report = Report(noise, hot, with_neighbours=bool(chunk.weights), warnings=warnings)
        return Restored(out.reshape(pixels.values.shape), report)

    def estimate_noise(self, pixels: Pixels, colour: bool, **where: Any) -> NoiseEstimate:
        """Of a plane or a volume, or of samples of one, once any stripes are removed."""
        how = {"invalid": pixels.invalid, "colour": colour} | where
        with single_threaded_blas():
            noise = survey_for(self.prior, pixels.values, self.settings, **how)
            if self.settings.destripe:
                even = destriped(pixels.values, pixels.invalid, noise.period)
                noise = survey_for(self.prior, even, self.settings, **how)
        return noise

    def _plan_stack(self, image: Image, stack: np.ndarray) -> list[Step]:
        is_huge = len(chunks_of_plane(0, image.shape)) > 1
        together = stack.size > 1 and self.stacks.stack == "auto"
        if together and not is_huge and min(image.shape[:2]) >= BLOCK:
            from dictlearn_cli.restore.stacks.survey import survey_stack

            if seen := survey_stack(image, stack, self.settings, self.prior):
                chunks = windows(stack, math.prod(image.shape), seen.outer_is_closer)
                return [Step(chunk, seen) for chunk in chunks]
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
