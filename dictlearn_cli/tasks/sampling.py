"""What `extract-patches` and `train` share: drawing patches from the inputs, with messages."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from dictlearn_cli.arrays.dictionary import Dictionary, describe_patches
from dictlearn_cli.batch.choice import open_runner
from dictlearn_cli.batch.request import Request
from dictlearn_cli.batch.runner import Runner
from dictlearn_cli.io.patch_file import CutPatches, write_patches
from dictlearn_cli.io.streams import input_name
from dictlearn_cli.settings.errors import AllFailed, InputError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.patches import SamplingSettings, size_text
from dictlearn_cli.settings.run import ClusterSettings
from dictlearn_cli.tasks.cutting import SamplingRules, Source, cut, survey
from dictlearn_cli.tasks.sample_plan import default_count, plan_tasks


@dataclass(frozen=True)
class Sample:
    """Patches that are cut as `pieces` is read."""

    size: tuple[int, ...]
    channels: int
    names: list[str]  # of the sources, as they were given
    planned: int  # fewer arrive if a file fails or has missing pixels
    pieces: Iterator[CutPatches]


def write_sample(request: Request, paths: Sequence[Path]) -> None:
    """The work of `extract-patches`."""
    everything = request.settings(SamplingSettings).stride is not None
    with drawing_sample(request, paths, everything=everything) as sample:
        size, channels, names = sample.size, sample.channels, sample.names
        count = write_patches(request.output, size, channels, names, sample.pieces, sample.planned)
    request.report.result(
        request.output,
        output=request.output,
        status="written",
        n_patches=count,
        patch_size=size,
        channels=channels,
    )


@contextmanager
def drawing_sample(
    request: Request,
    paths: Sequence[Path],
    *,
    everything: bool = False,
    like: Dictionary | None = None,
) -> Iterator[Sample]:
    """Read all the headers, and plan the sample.

    `everything` lifts the default cap on its size. Where the settings leave it open, patches take
    the size and channels of the dictionary `like`.
    """
    sampling, scheduler = (
        request.settings(SamplingSettings),
        request.settings(ClusterSettings).scheduler,
    )
    like = like if like and len(like.patch_size) > 1 else None
    rules = SamplingRules(sampling, request.settings(ReadSettings))
    if like:
        rules = replace(rules, default_size=like.patch_size)
    given = {path.absolute() if scheduler else path: path for path in paths}
    with open_runner(request.threads, scheduler, reads=list(given)) as runner:
        sources = _large_enough(request, _surveyed(request, runner, list(given), rules))
        size = sampling.patch_size or sources[0].size
        channels = _channels(request, sources, sampling, like)
        sources = _fitting(request, sources, size, channels)
        available = sum(source.n_patches for source in sources)
        cap = available if everything else default_count(math.prod(size) * channels)
        planned = min(sampling.max_patches or cap, available)
        request.report.detail(
            f"taking {planned:,} of {available:,} {describe_patches(size, channels)}"
        )
        pieces = _cut(request, runner, sources, planned, replace(rules, channels=channels))
        yield Sample(size, channels, [str(given[s.path]) for s in sources], planned, pieces)


def _surveyed(
    request: Request, runner: Runner, paths: list[Path], rules: SamplingRules
) -> list[Source]:
    sources = []
    with request.report.progress(len(paths), "file") as bar:
        for outcome in runner.map(survey, paths, rules):
            if outcome.error is None:
                sources.append(outcome.value)
                request.report.detail(f"{input_name(outcome.item)}: {outcome.value.reading}")
            else:
                request.report.failure(input_name(outcome.item), outcome.error)
            bar.update()
    if not sources:
        raise AllFailed
    return sources


def _large_enough(request: Request, sources: list[Source]) -> list[Source]:
    def problem(source: Source) -> str:
        smaller = f"it is smaller than a patch of {size_text(source.size)}"
        return f"{input_name(source.path)}: {smaller if source.planes else 'it has no patches'}"

    if not any(source.n_patches for source in sources):
        raise InputError(f"{problem(sources[0])}; give larger inputs, or lower patch-size")
    for source in sources:
        if not source.n_patches:
            request.report.warn(f"{problem(source)}, and is skipped")
    return [source for source in sources if source.n_patches]


def _channels(
    request: Request, sources: list[Source], sampling: SamplingSettings, like: Dictionary | None
) -> int:
    if sampling.gray or sampling.color:
        return 1 if sampling.gray else 3
    if like and len(sources[0].size) > 1:
        return like.channels
    found = {source.channels for source in sources}
    if len(found) == 1:
        return found.pop()
    # Grey atoms apply to any image, channel by channel.
    request.report.note("the inputs differ in channels, so all become grey; --color keeps colour")
    return 1


def _fitting(
    request: Request, sources: list[Source], size: tuple[int, ...], channels: int
) -> list[Source]:
    fitting = []
    for source in sources:
        if source.size == size and (
            source.channels == channels or 1 in (source.channels, channels)
        ):
            fitting.append(source)
        else:
            request.report.failure(
                input_name(source.path),
                f"it gives {describe_patches(source.size, source.channels)}, not "
                f"{describe_patches(size, channels)}; leave it out, or set patch-size or gray",
            )
    if not fitting:
        raise AllFailed
    return fitting


def _cut(
    request: Request, runner: Runner, sources: list[Source], planned: int, rules: SamplingRules
) -> Iterator[CutPatches]:
    tasks, failed, count = plan_tasks(sources, planned), set(), 0
    with request.report.progress(planned, "patch") as bar:
        for outcome in runner.map(cut, tasks, rules, size=lambda task: task[0].plane_samples):
            source, draw = outcome.item
            if outcome.error is None:
                count += len(outcome.value.patches)
                yield outcome.value
            elif source.path not in failed:
                failed.add(source.path)
                request.report.failure(input_name(source.path), outcome.error)
            bar.update(draw.quota)
    if failed and not count:
        raise AllFailed
    if not count:
        name = input_name(sources[0].path)
        raise InputError(f"{name}: every patch holds NaN or infinity; fill them in with inpaint")
    if not failed and count < planned:
        request.report.warn(f"{planned - count:,} patches hold NaN or infinity, and are left out")
