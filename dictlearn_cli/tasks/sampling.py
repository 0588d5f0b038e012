"""Drawing a random sample of patches from many files, for `extract-patches` and `train`.

All headers are read first, so that each file's share is known. The files are then read in parallel,
in tasks of bounded size.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dictlearn_cli.arrays.colour import with_channels
from dictlearn_cli.arrays.dictionary import Dictionary, describe_patches
from dictlearn_cli.batch.choice import open_runner
from dictlearn_cli.batch.run import Run
from dictlearn_cli.batch.runner import Runner
from dictlearn_cli.batch.selection import recording_one_output
from dictlearn_cli.io.patch_file import PatchBatch, write_patches
from dictlearn_cli.io.patch_geometry import MAX_PATCH_VALUES
from dictlearn_cli.io.streams import input_name
from dictlearn_cli.models.dictionary.sampling import Draw, share_out
from dictlearn_cli.settings.errors import AllFailed, InputError, NothingToLearn
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.settings.patches import (
    DEFAULT_PATCH_SIZE,
    SAMPLE_BYTES,
    SAMPLE_PATCHES,
    SamplingSettings,
    VectorSettings,
    is_one_pixel,
    size_text,
)
from dictlearn_cli.settings.warning import warn
from dictlearn_cli.tasks.patches import Extraction, StoredPatches, open_patches

# Round figures that bound a task's memory and time. Changing them changes what a seed draws.
_VALUES_PER_TASK, _PLANES_PER_TASK = 2**21, 64
# The largest patch has 16,384 pixels, and their sum must stay below float32's 3.4e38.
_MAX_VALUE = 1e34
_INVALID = "NaN, nodata, masked or transparent pixels"


@dataclass(frozen=True)
class SamplingPlan:
    """The resolved settings of a sample."""

    sampling: SamplingSettings
    reading: ReadSettings
    vectors: VectorSettings
    nodata: float | None
    keep_incomplete: bool = True  # patches with invalid pixels, which hold NaN there


class _Drawing(NamedTuple):
    """What all draws share."""

    extraction: Extraction
    channels: int
    seed: int
    keep_incomplete: bool


class Header(NamedTuple):
    """What is known of an input before its patches are read."""

    name: Path  # as it was given
    path: Path  # absolute on a cluster, as is the mask
    mask: Path | None
    n_patches: int = 0
    size: tuple[int, ...] = ()
    channels: int = 0
    description: str = ""
    planes: int = 0  # none in a patch file or a matrix
    cell_samples: int = 0  # of a plane, read at a time


@dataclass(frozen=True)
class Sample:
    """Patches that are extracted as `batches` is iterated."""

    size: tuple[int, ...]
    channels: int
    names: list[str]  # of the inputs
    planned: int  # fewer arrive if a file fails or has invalid pixels
    batches: Iterator[PatchBatch]
    counts: dict[Path, int]  # each input's patches, as `names` first; one that fails is taken out


def write_sample(run: Run, masks: Mapping[Path, Path | None], plan: SamplingPlan) -> None:
    """The work of `extract-patches`. The keys of `masks` are the inputs."""
    uncapped = plan.sampling.stride is not None or plan.sampling.whole
    with (
        recording_one_output(run, list(masks)) as provenance,
        drawing_sample(run, masks, plan, uncapped=uncapped) as sample,
    ):
        size, channels = sample.size, sample.channels
        count = write_patches(
            run.output, size, channels, sample.names, sample.batches, sample.planned, provenance
        )
    facts = {"n_patches": count, "patch_size": size, "channels": channels}
    run.report.result(run.output, output=run.output, status="written", **facts)


@contextmanager
def drawing_sample(
    run: Run,
    masks: Mapping[Path, Path | None],
    plan: SamplingPlan,
    *,
    uncapped: bool = False,
    like: Dictionary | None = None,
    exactly: bool = False,
) -> Iterator[Sample]:
    """Read the headers of the inputs, which are the keys of `masks`, and plan the sample.

    `uncapped` lifts the default limit on its size. Where the settings leave them open, patches take
    the size and channels of the dictionary `like`. With `exactly`, so do other signals.
    """
    sampling = plan.sampling
    fixed_size = like.patch_size if like and exactly else None
    like = like if like and len(like.patch_size) > 1 else None
    size = sampling.size or (like.patch_size if like else DEFAULT_PATCH_SIZE)
    extraction = Extraction(
        size=None if sampling.whole else size,
        stride=sampling.stride or 1,
        stored_size=sampling.size,
        reading=plan.reading,
        vectors=plan.vectors,
        nodata=plan.nodata,
    )
    located = Path.absolute if run.scheduler else Path
    inputs = [Header(path, located(path), mask and located(mask)) for path, mask in masks.items()]
    reads = list(dict.fromkeys(path for one in inputs for path in (one.path, one.mask) if path))
    with open_runner(run.threads, run.scheduler, reads=reads) as runner:
        headers = _read_headers(run, runner, inputs, extraction)
        too_small = {header.name: 0 for header in headers if not header.n_patches}
        headers = _with_patches(headers)
        size = fixed_size or (
            _commonest_size(headers) if sampling.whole else sampling.size or headers[0].size
        )
        channels = _choose_channels(run, headers, sampling, like)
        if is_one_pixel(size) and channels == 1:
            raise InputError(
                f"{input_name(headers[0].path)}: patch-size 1 needs inputs with the same number of "
                "channels, and more than one; for an array, say where they are, as with --axes YXC"
            )
        headers = _compatible(run, headers, size, channels, sampling.whole)
        available = sum(header.n_patches for header in headers)
        cap = min(SAMPLE_PATCHES, SAMPLE_BYTES // (4 * math.prod(size) * channels))
        planned = min(sampling.max_patches or (available if uncapped else cap), available)
        taking = f"taking {planned:,} of {available:,} {describe_patches(size, channels)}"
        # A user who gives whole pictures or vectors expects all of them to be used.
        capped = planned < available and not sampling.max_patches
        if capped and (sampling.whole or plan.vectors.vectors):
            run.report.note(f"{taking}; --max-patches takes more")
        else:
            run.report.detail(taking)
        tasks = _plan_tasks(headers, planned)
        counts = {header.name: header.n_patches for header in headers} | too_small
        drawing = _Drawing(extraction, channels, sampling.seed, plan.keep_incomplete)
        batches = _run_tasks(run, runner, tasks, drawing, counts)
        names = [str(header.name) for header in headers]
        yield Sample(size, channels, names, planned, batches, counts)


def read_header(header: Header, extraction: Extraction, _threads: int) -> Header:
    """Fill in the header of one input. An image that is smaller than a patch has none."""
    source = open_patches(header.path, extraction, header.mask)
    header = header._replace(n_patches=source.count, size=source.size, channels=source.channels)
    if isinstance(source, StoredPatches):
        if source.matrix and np.dtype(source.matrix.dtype).kind == "f":
            # One infinite value refuses the whole matrix, whichever rows are drawn.
            length = max(_VALUES_PER_TASK // (math.prod(source.size) * source.channels), 1)
            for first in range(0, source.count, length):
                source.rows(np.arange(first, min(first + length, source.count)))
        held = describe_patches(source.size, source.channels)
        return header._replace(description=f"{source.count:,} {held}")
    return header._replace(
        n_patches=source.count if source.grid.padded_shape == source.grid.shape else 0,
        description=source.layout.describe(),
        planes=source.layout.plane_count,
        cell_samples=source.cell_samples,
    )


def read_draw(task: tuple[Header, Draw], drawing: _Drawing, _threads: int) -> PatchBatch:
    """The patches of one draw that are to be kept, with NaN for their invalid values."""
    header, draw = task
    source = open_patches(header.path, drawing.extraction, header.mask)
    numbers = draw.numbers(drawing.seed)
    with np.errstate(over="ignore", invalid="ignore"):
        patches = with_channels(source.read(numbers), source.channels, drawing.channels)
    if not (valid := np.abs(patches) < _MAX_VALUE).all():  # NaN fails this too.
        kept = valid.any(axis=1) if drawing.keep_incomplete else valid.all(axis=1)
        patches, numbers = np.where(valid, patches, np.nan)[kept], numbers[kept]
    return PatchBatch(patches, draw.source, *source.origins(numbers))


def _read_headers(
    run: Run, runner: Runner, inputs: list[Header], extraction: Extraction
) -> list[Header]:
    headers = []
    with run.report.progress(len(inputs), "file") as bar:
        for outcome in runner.map(read_header, inputs, extraction):
            name = input_name(outcome.item.path)
            if outcome.error is None:
                headers.append(outcome.value)
                run.report.detail(f"{name}: {outcome.value.description}")
            else:
                run.report.failure(name, outcome.error)
            bar.update()
    if not headers:
        raise AllFailed
    return headers


def _with_patches(headers: list[Header]) -> list[Header]:
    kept = [header for header in headers if header.n_patches]
    for header in (header for header in headers if not header.n_patches):
        smaller = f"it is smaller than a patch of {size_text(header.size)}"
        name, problem = input_name(header.path), smaller if header.planes else "it has no patches"
        if not kept:
            raise NothingToLearn(f"{name}: {problem}; give larger inputs, or lower patch-size")
        warn(f"{problem}, and is skipped", name)
    return kept


def _commonest_size(headers: list[Header]) -> tuple[int, ...]:
    """The size of most whole pictures. The others then fail one by one."""
    ((size, count),) = Counter(header.size for header in headers).most_common(1)
    one = next(header for header in headers if header.size == size)
    if 2 * count <= len(headers):
        other = next(header for header in headers if header.size != size)
        raise InputError(
            f"whole pictures must be of one size, but {input_name(one.path)} is {size_text(size)} "
            f"and {input_name(other.path)} is {size_text(other.size)}; resize them, or cut patches"
        )
    if not 2 <= math.prod(size) * one.channels <= MAX_PATCH_VALUES:
        raise InputError(
            f"{input_name(one.path)}: a whole picture of {size_text(size)} is outside the limit of "
            f"2 to {MAX_PATCH_VALUES:,} values; resize it, or cut patches"
        )
    return size


def _choose_channels(
    run: Run, headers: list[Header], sampling: SamplingSettings, like: Dictionary | None
) -> int:
    if sampling.gray or sampling.color:
        return 1 if sampling.gray else 3
    if like and len(headers[0].size) > 1:
        return like.channels
    found = {header.channels for header in headers}
    if len(found) == 1:
        return found.pop()
    # Grey atoms apply to any image, channel by channel.
    run.report.note("the inputs differ in channels, so all become grey; --color keeps colour")
    return 1


def _compatible(
    run: Run, headers: list[Header], size: tuple[int, ...], channels: int, whole: bool
) -> list[Header]:
    """The inputs whose patches have the sample's size, and channels that convert to its."""
    kept, remedy = [], "resize it" if whole or len(size) == 1 else "set patch-size or gray"
    for header in headers:
        converts = 1 in (channels, header.channels) and not is_one_pixel(size)
        if header.size == size and (header.channels == channels or converts):
            kept.append(header)
        else:
            run.report.failure(
                input_name(header.path),
                f"it gives {describe_patches(header.size, header.channels)}, not "
                f"{describe_patches(size, channels)}; leave it out, or {remedy}",
            )
    if not kept:
        raise AllFailed
    return kept


def _plan_tasks(headers: list[Header], wanted: int) -> list[tuple[Header, Draw]]:
    tasks = []
    for header, draw in zip(
        headers, share_out([h.n_patches for h in headers], wanted), strict=True
    ):
        values = draw.quota * math.prod(header.size) * header.channels
        # Each task decodes its planes anew, so it may as well take as many values as a plane has.
        by_memory = math.ceil(values / max(_VALUES_PER_TASK, header.cell_samples))
        parts = min(max(by_memory, math.ceil(header.planes / _PLANES_PER_TASK)), draw.quota)
        tasks += [(header, part) for part in draw.split(parts)] if parts else []
    return tasks


def _run_tasks(
    run: Run,
    runner: Runner,
    tasks: list[tuple[Header, Draw]],
    shared: _Drawing,
    counts: dict[Path, int],
) -> Iterator[PatchBatch]:
    planned, failed, count = sum(draw.quota for _, draw in tasks), set(), 0
    with run.report.progress(planned, "patch") as bar:
        for outcome in runner.map(read_draw, tasks, shared, size=lambda task: task[0].cell_samples):
            header, draw = outcome.item
            if outcome.error is None:
                count += len(outcome.value.patches)
                yield outcome.value
            elif header.path not in failed:
                failed.add(header.path)
                counts.pop(header.name, None)
                run.report.failure(input_name(header.path), outcome.error)
            bar.update(draw.quota)
    if failed and not count:
        raise AllFailed
    if shared.keep_incomplete:
        invalid, remedy = f"nothing but {_INVALID}", "check mask and nodata"
    else:
        invalid, remedy = _INVALID, "--keep-incomplete keeps them, for train to use the rest"
    if not count:
        raise NothingToLearn(
            f"{input_name(tasks[0][0].path)}: every patch holds {invalid}; {remedy}"
        )
    if not failed and count < planned:
        # Losing some is what a mask is for. Losing most may mean that it is the wrong one.
        say = warn if 2 * count < planned else run.report.detail
        lost = f"{planned - count:,} of {planned:,} patches"
        say(f"{lost} hold {invalid}, and are left out; {remedy}")
