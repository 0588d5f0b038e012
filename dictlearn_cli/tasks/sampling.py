"""What `extract-patches` and `train` share: drawing patches from the inputs, with messages."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from dictlearn_cli.arrays.dictionary import Dictionary, describe_patches
from dictlearn_cli.batch.choice import open_runner
from dictlearn_cli.batch.run import Run
from dictlearn_cli.batch.runner import Runner
from dictlearn_cli.batch.selection import recording_one_output
from dictlearn_cli.io.patch_file import CutPatches, write_patches
from dictlearn_cli.io.patch_geometry import MOST_PATCH_VALUES
from dictlearn_cli.io.streams import input_name
from dictlearn_cli.settings.errors import AllFailed, InputError
from dictlearn_cli.settings.patches import SamplingSettings, size_text
from dictlearn_cli.tasks.cutting import SamplingRules, Source, cut, survey
from dictlearn_cli.tasks.sample_plan import default_count, plan_tasks

_INVALID = "NaN, nodata, masked or transparent pixels"


@dataclass(frozen=True)
class Sample:
    """Patches that are cut as `pieces` is read."""

    size: tuple[int, ...]
    channels: int
    names: list[str]  # of the sources, as they were given
    planned: int  # fewer arrive if a file fails or has missing pixels
    pieces: Iterator[CutPatches]


def write_sample(run: Run, masks: Mapping[Path, Path | None], rules: SamplingRules) -> None:
    """The work of `extract-patches`. The keys of `masks` are the inputs."""
    sampling = rules.sampling
    everything = sampling.stride is not None or sampling.whole
    with (
        recording_one_output(run, list(masks)) as provenance,
        drawing_sample(run, masks, rules, everything=everything) as sample,
    ):
        size, channels = sample.size, sample.channels
        contents = sample.names, sample.pieces, sample.planned
        count = write_patches(run.output, size, channels, *contents, provenance)
    run.report.result(
        run.output,
        output=run.output,
        status="written",
        n_patches=count,
        patch_size=size,
        channels=channels,
    )


@contextmanager
def drawing_sample(
    run: Run,
    masks: Mapping[Path, Path | None],
    rules: SamplingRules,
    *,
    everything: bool = False,
    like: Dictionary | None = None,
) -> Iterator[Sample]:
    """Read the headers of all the inputs, which are the keys of `masks`, and plan the sample.

    `everything` lifts the default cap on its size. Where the settings leave it open, patches take
    the size and channels of the dictionary `like`.
    """
    sampling, vectors, scheduler = rules.sampling, rules.vectors, run.scheduler
    like = like if like and len(like.patch_size) > 1 else None
    if like:
        rules = replace(rules, default_size=like.patch_size)

    def located(path: Path) -> Path:
        return path.absolute() if scheduler else path

    given = {located(path): path for path in masks}
    files = [(located(path), mask and located(mask)) for path, mask in masks.items()]
    reads = list(dict.fromkeys(path for pair in files for path in pair if path))
    with open_runner(run.threads, scheduler, reads=reads) as runner:
        sources = _large_enough(run, _surveyed(run, runner, files, rules))
        size = _commonest_size(sources) if sampling.whole else sampling.size or sources[0].size
        channels = _channels(run, sources, sampling, like)
        sources = _fitting(run, sources, size, channels, sampling.whole)
        available = sum(source.n_patches for source in sources)
        cap = available if everything else default_count(math.prod(size) * channels)
        planned = min(sampling.max_patches or cap, available)
        # Whoever gives whole samples expects all of them to be used.
        capped = planned < available and not sampling.max_patches
        taking = f"taking {planned:,} of {available:,} {describe_patches(size, channels)}"
        if capped and (sampling.whole or vectors.vectors):
            run.report.note(f"{taking}; --max-patches takes more")
        else:
            run.report.detail(taking)
        pieces = _cut(run, runner, sources, planned, replace(rules, channels=channels))
        yield Sample(size, channels, [str(given[s.path]) for s in sources], planned, pieces)


def _surveyed(
    run: Run, runner: Runner, files: list[tuple[Path, Path | None]], rules: SamplingRules
) -> list[Source]:
    sources = []
    with run.report.progress(len(files), "file") as bar:
        for outcome in runner.map(survey, files, rules):
            name = input_name(outcome.item[0])
            if outcome.error is None:
                sources.append(outcome.value)
                run.report.detail(f"{name}: {outcome.value.reading}")
            else:
                run.report.failure(name, outcome.error)
            bar.update()
    if not sources:
        raise AllFailed
    return sources


def _large_enough(run: Run, sources: list[Source]) -> list[Source]:
    def problem(source: Source) -> str:
        smaller = f"it is smaller than a patch of {size_text(source.size)}"
        return f"{input_name(source.path)}: {smaller if source.planes else 'it has no patches'}"

    if not any(source.n_patches for source in sources):
        raise InputError(f"{problem(sources[0])}; give larger inputs, or lower patch-size")
    for source in sources:
        if not source.n_patches:
            run.report.warn(f"{problem(source)}, and is skipped")
    return [source for source in sources if source.n_patches]


def _commonest_size(sources: list[Source]) -> tuple[int, ...]:
    """That of whole pictures. A few of another size fail alone; with many, none is right."""
    ((size, count),) = Counter(source.size for source in sources).most_common(1)
    one = next(source for source in sources if source.size == size)
    if 2 * count <= len(sources):
        other = next(source for source in sources if source.size != size)
        raise InputError(
            f"whole pictures must be of one size, but {input_name(one.path)} is {size_text(size)} "
            f"and {input_name(other.path)} is {size_text(other.size)}; resize them, or cut patches"
        )
    if not 2 <= math.prod(size) * one.channels <= MOST_PATCH_VALUES:
        raise InputError(
            f"{input_name(one.path)}: a whole picture of {size_text(size)} is outside the limit of "
            f"2 to {MOST_PATCH_VALUES:,} values; resize it, or cut patches"
        )
    return size


def _channels(
    run: Run, sources: list[Source], sampling: SamplingSettings, like: Dictionary | None
) -> int:
    if sampling.gray or sampling.color:
        return 1 if sampling.gray else 3
    if like and len(sources[0].size) > 1:
        return like.channels
    found = {source.channels for source in sources}
    if len(found) == 1:
        return found.pop()
    # Grey atoms apply to any image, channel by channel.
    run.report.note("the inputs differ in channels, so all become grey; --color keeps colour")
    return 1


def _fitting(
    run: Run, sources: list[Source], size: tuple[int, ...], channels: int, whole: bool
) -> list[Source]:
    fitting = []
    way_out = "resize it" if whole or len(size) == 1 else "set patch-size or gray"
    for source in sources:
        if source.size == size and (
            source.channels == channels or 1 in (source.channels, channels)
        ):
            fitting.append(source)
        else:
            run.report.failure(
                input_name(source.path),
                f"it gives {describe_patches(source.size, source.channels)}, not "
                f"{describe_patches(size, channels)}; leave it out, or {way_out}",
            )
    if not fitting:
        raise AllFailed
    return fitting


def _cut(
    run: Run, runner: Runner, sources: list[Source], planned: int, rules: SamplingRules
) -> Iterator[CutPatches]:
    tasks, failed, count = plan_tasks(sources, planned), set(), 0
    with run.report.progress(planned, "patch") as bar:
        for outcome in runner.map(cut, tasks, rules, size=lambda task: task[0].plane_samples):
            source, draw = outcome.item
            if outcome.error is None:
                count += len(outcome.value.patches)
                yield outcome.value
            elif source.path not in failed:
                failed.add(source.path)
                run.report.failure(input_name(source.path), outcome.error)
            bar.update(draw.quota)
    if failed and not count:
        raise AllFailed
    if not count:
        name = input_name(sources[0].path)
        raise InputError(
            f"{name}: every patch holds {_INVALID}; cut smaller patches, or fill those pixels in"
        )
    if not failed and count < planned:
        run.report.warn(f"{planned - count:,} patches hold {_INVALID}, and are left out")
