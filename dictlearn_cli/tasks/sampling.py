"""What `extract-patches` and `train` share: drawing patches from the inputs, with messages."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from click.exceptions import Exit

from dictlearn_cli.batch.runner import Runner, open_runner
from dictlearn_cli.cli.call import Call
from dictlearn_cli.io.patch_file import Cuttings
from dictlearn_cli.io.streams import input_name
from dictlearn_cli.models.dictionary.model import Dictionary, describe_patches
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.patches import SamplingSettings, size_text
from dictlearn_cli.settings.run import ClusterSettings
from dictlearn_cli.tasks.cutting import Cutting, Source, cut, survey
from dictlearn_cli.tasks.sample_plan import default_count, plan_tasks


@dataclass(frozen=True)
class Sample:
    """Patches that are cut as `cuttings` is read."""

    size: tuple[int, ...]
    channels: int
    names: list[str]  # of the sources, as they were given
    planned: int  # fewer arrive if a file fails or has missing pixels
    cuttings: Iterator[Cuttings]


@contextmanager
def drawing_sample(
    call: Call, paths: Sequence[Path], *, everything: bool = False, like: Dictionary | None = None
) -> Iterator[Sample]:
    """Read all the headers, and plan the sample.

    `everything` lifts the default cap on its size. Where the settings leave it open, patches take
    the size and channels of the dictionary `like`.
    """
    sampling, scheduler = call.settings(SamplingSettings), call.settings(ClusterSettings).scheduler
    like = like if like and len(like.patch_size) > 1 else None
    cutting = Cutting(sampling, call.settings(ReadSettings))
    if like:
        cutting = replace(cutting, default_size=like.patch_size)
    given = {path.absolute() if scheduler else path: path for path in paths}
    with open_runner(call.threads, scheduler, reads=list(given)) as runner:
        sources = _large_enough(call, _surveyed(call, runner, list(given), cutting))
        size = sampling.patch_size or sources[0].size
        channels = _channels(call, sources, sampling, like)
        sources = _fitting(call, sources, size, channels)
        available = sum(source.n_patches for source in sources)
        cap = available if everything else default_count(math.prod(size) * channels)
        planned = min(sampling.max_patches or cap, available)
        call.report.detail(
            f"taking {planned:,} of {available:,} {describe_patches(size, channels)}"
        )
        cuttings = _cut(call, runner, sources, planned, replace(cutting, channels=channels))
        yield Sample(size, channels, [str(given[s.path]) for s in sources], planned, cuttings)


def _surveyed(call: Call, runner: Runner, paths: list[Path], cutting: Cutting) -> list[Source]:
    sources = []
    with call.report.progress(len(paths), "file") as bar:
        for outcome in runner.map(survey, paths, cutting):
            if outcome.error is None:
                sources.append(outcome.value)
                call.report.detail(f"{input_name(outcome.item)}: {outcome.value.reading}")
            else:
                call.report.failure(input_name(outcome.item), outcome.error)
            bar.update()
    if not sources:
        raise Exit(1)  # each failure has had its line
    return sources


def _large_enough(call: Call, sources: list[Source]) -> list[Source]:
    def problem(source: Source) -> str:
        smaller = f"it is smaller than a patch of {size_text(source.size)}"
        return f"{input_name(source.path)}: {smaller if source.planes else 'it has no patches'}"

    if not any(source.n_patches for source in sources):
        raise InputError(f"{problem(sources[0])}; give larger inputs, or lower patch-size")
    for source in sources:
        if not source.n_patches:
            call.report.warn(f"{problem(source)}, and is skipped")
    return [source for source in sources if source.n_patches]


def _channels(
    call: Call, sources: list[Source], sampling: SamplingSettings, like: Dictionary | None
) -> int:
    if sampling.gray or sampling.color:
        return 1 if sampling.gray else 3
    if like and len(sources[0].size) > 1:
        return like.channels
    found = {source.channels for source in sources}
    if len(found) == 1:
        return found.pop()
    # Grey atoms apply to any image, channel by channel.
    call.report.note("the inputs differ in channels, so all become grey; --color keeps colour")
    return 1


def _fitting(
    call: Call, sources: list[Source], size: tuple[int, ...], channels: int
) -> list[Source]:
    fitting = []
    for source in sources:
        if source.size == size and (
            source.channels == channels or 1 in (source.channels, channels)
        ):
            fitting.append(source)
        else:
            call.report.failure(
                input_name(source.path),
                f"it gives {describe_patches(source.size, source.channels)}, not "
                f"{describe_patches(size, channels)}; leave it out, or set patch-size or gray",
            )
    if not fitting:
        raise Exit(1)  # each failure has had its line
    return fitting


def _cut(
    call: Call, runner: Runner, sources: list[Source], planned: int, cutting: Cutting
) -> Iterator[Cuttings]:
    tasks, failed, count = plan_tasks(sources, planned), set(), 0
    with call.report.progress(planned, "patch") as bar:
        for outcome in runner.map(cut, tasks, cutting, size=lambda task: task[0].plane_samples):
            source, draw = outcome.item
            if outcome.error is None:
                count += len(outcome.value.patches)
                yield outcome.value
            elif source.path not in failed:
                failed.add(source.path)
                call.report.failure(input_name(source.path), outcome.error)
            bar.update(draw.quota)
    if failed and not count:
        raise Exit(1)  # each failure has had its line
    if not count:
        name = input_name(sources[0].path)
        raise InputError(f"{name}: every patch holds NaN or infinity; fill them in with inpaint")
    if not failed and count < planned:
        call.report.warn(f"{planned - count:,} patches hold NaN or infinity, and are left out")
