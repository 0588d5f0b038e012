"""The one loop of `denoise`, `inpaint` and `deblur`, for files and for arrays alike.

A `Restorer` plans an image's chunks. Each is then read and restored, on threads or on a cluster,
and the results are stitched and written in the order of the plan.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from dictlearn_cli.arrays.chunks import SAMPLES_PER_THREAD, WHOLE, Chunk, FinishedPlane, Stitcher
from dictlearn_cli.arrays.image import Image, Pixels
from dictlearn_cli.arrays.tally import Tally
from dictlearn_cli.compute.parallel import map_in_order, single_threaded_blas
from dictlearn_cli.noise.estimate import NoiseEstimate
from dictlearn_cli.restore.deblurring.flux_balance import FluxBalance
from dictlearn_cli.restore.rounding import DITHERED, Rounding


class Step(NamedTuple):
    """One entry of a plan. It can be pickled, for the workers of a cluster."""

    chunk: Chunk
    context: Any = None  # what its restorer knows of the image around it, such as the noise


@dataclass(frozen=True)
class Report:
    """What was found in a plane or a volume."""

    noise: NoiseEstimate | None = None
    hot_pixels: int = 0
    mended_pixels: int = 0  # those of them that were replaced
    stripes: float = 0  # the RMS of those that were removed, in the image's units
    with_neighbours: bool = False  # whether the planes beside it in a stack were used
    missing: int = 0  # pixels that were filled or dropped
    dust: int = 0  # pixels in which dust was found
    searched: int = 0  # pixels in which it was looked for
    # Its weight against the shipped denoiser, in each region or channel where they were weighed.
    dictionary_shares: tuple[float, ...] = ()
    tallies: tuple[Tally, ...] = ()  # of the codes of each dictionary that was scored
    flux: FluxBalance | None = None  # of deblurring
    warnings: tuple[str, ...] = ()

    def __add__(self, other: "Report") -> "Report":
        """For two regions of one plane."""
        return replace(
            self,
            hot_pixels=self.hot_pixels + other.hot_pixels,
            mended_pixels=self.mended_pixels + other.mended_pixels,
            stripes=max(self.stripes, other.stripes),
            missing=self.missing + other.missing,
            dust=self.dust + other.dust,
            searched=self.searched + other.searched,
            dictionary_shares=self.dictionary_shares + other.dictionary_shares,
            tallies=tuple(map(Tally.plus, self.tallies, other.tallies)),
            flux=self.flux + other.flux if self.flux and other.flux else self.flux,
            warnings=tuple(dict.fromkeys(self.warnings + other.warnings)),
        )


class Restored(NamedTuple):
    """The result for a chunk. Arrays are (N, H, W, C), and cover its margins too."""

    values: np.ndarray  # unrounded
    report: Report
    missing: np.ndarray | None = None  # one channel
    alpha: np.ndarray | None = None  # as it was read


class Restorer(Protocol):
    """It is shared by threads, and pickled for a cluster."""

    def plan(self, image: Image) -> list[Step]:
        """The chunks in the order of their first planes, with what is measured once for many."""

    def apply(self, pixels: Pixels, step: Step, image: Image, threads: int) -> Restored:
        """Restore the `pixels` of one step. The `image` is there to read their neighbours from."""


def restore(
    plan: Sequence[Step],
    results: Iterator[Restored],
    write: Callable[[FinishedPlane, Report], None],
) -> dict[int, Report]:
    """Take the result of each step in turn, and write the planes that it completes.

    Returns a report for each plane, or under its first plane for each volume.
    """
    stitcher, reports = Stitcher([step.chunk for step in plan]), dict[int, Report]()
    with single_threaded_blas():
        for chunk, _ in plan:
            values, report, missing, alpha = next(results)
            for number in chunk.units:
                is_further_region = number in reports and chunk.region != WHOLE
                reports[number] = reports[number] + report if is_further_region else report
            for plane in stitcher.add(chunk, values, alpha, missing):
                write(plane, report)
            values = missing = alpha = plane = None  # type: ignore[assignment]  # free the memory
    return dict(sorted(reports.items()))


def restore_chunk(
    image: Image, restorer: Restorer, rounding: Rounding | None, step: Step, threads: int
) -> Restored:
    """Read one chunk, restore it, and get it ready for an output of integers, if there is one."""
    pixels = image.read(step.chunk)
    result = restorer.apply(pixels, step, image, threads)
    report = result.report
    if rounding and rounding.prepare(result.values, pixels.values, step.chunk):
        report += Report(warnings=(DITHERED,))
    return result._replace(report=report, alpha=pixels.alpha)


def restore_on_threads(
    image: Image, restorer: Restorer, rounding: Rounding | None, plan: Sequence[Step], threads: int
) -> Iterator[Restored]:
    """The results of a plan, each computed shortly before it is asked for.

    Small planes are restored side by side. Larger chunks take more of the threads each, so that
    fewer are in memory at once.
    """
    each = max(threads // len(plan), math.prod(image.shape) // SAMPLES_PER_THREAD, 1)
    if each >= threads or any(len(chunk.planes) > 1 or chunk.region != WHOLE for chunk, _ in plan):
        return map(partial(restore_chunk, image, restorer, rounding, threads=threads), plan)
    work = partial(restore_chunk, image, restorer, rounding, threads=each)
    return map_in_order(work, plan, threads // each)


def warnings_of(reports: Sequence[Report]) -> list[str]:
    """Each once, in the order in which they came."""
    return list(dict.fromkeys(warning for report in reports for warning in report.warnings))
