"""Planning the jobs of a command that restores images: their masks, and numbered frames."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from dictlearn_cli.batch.masks import match_masks
from dictlearn_cli.batch.planning import Job, as_sequence, plan_jobs
from dictlearn_cli.batch.selection import InputNames
from dictlearn_cli.io.formats import format_of_name, split_dataset
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.stacks import StackSettings

_NUMBER = re.compile("[0-9]+")
# What microscopes write before the number of a channel, a stage position or a well.
_OTHER_STACK = re.compile(
    r"(?<![a-z])([cpsw]|xy|(ch|channel|pos|position|series|well)[ _-]?)\Z", re.IGNORECASE
)


def restoring_jobs(names: InputNames, mask: str | None, stack: StackSettings) -> list[Job]:
    """A job for each input with its `--mask`, or with `--sequence` for each run of frames."""
    masks = match_masks(names.find(), mask)
    jobs = plan_jobs(list(masks), names.output, mirror=names.mirrored)
    jobs = [replace(job, mask_source=mask) for job, mask in zip(jobs, masks.values(), strict=True)]
    return in_sequences(jobs, stack)


def in_sequences(jobs: list[Job], stack: StackSettings) -> list[Job]:
    """With `--sequence`, one job for each run of frames."""
    if not (jobs and stack.sequence):
        return jobs
    runs = list(numbered_runs(jobs))
    if len(runs) == len(jobs) > 1:
        raise SettingsError(
            "sequence found no images whose names differ by a number alone, as t1.tif and t2.tif "
            "do; rename them, or leave sequence out"
        )
    return [as_sequence(run) if len(run) > 1 else run[0] for run in runs]


def numbered_runs(jobs: Sequence[Job]) -> Iterator[list[Job]]:
    """The files of each folder whose names differ by a frame number, in the order of frames."""
    alike: dict[tuple[Path, str | None, str], list[tuple[list[int], Job]]] = defaultdict(list)
    for job in jobs:
        file, part = split_dataset(job.source)
        # Numbered datasets may be frames, but the images of a container are unlike one another.
        if format_of_name(job.source) == "hdf5_dataset":
            file, part = job.source, None
        numbers = [int(digits) for digits in _NUMBER.findall(file.name)]
        alike[file.parent, part, _NUMBER.sub("0", file.name)].append((numbers, job))
    for (*_, pattern), files in alike.items():
        positions = _stack_number_positions(pattern, [numbers for numbers, _ in files])
        runs = defaultdict(list)
        for numbers, job in sorted(files, key=lambda file: file[0]):
            runs[*(numbers[position] for position in positions)].append(job)
        yield from runs.values()


def _stack_number_positions(pattern: str, numbers: list[list[int]]) -> list[int]:
    """Which of the numbers in a name tell one stack from another.

    `pattern` is the name with a 0 for each number, and `numbers` has a row for each file.

    The frame number is the one with the most distinct values. Any other that repeats, as the
    position does in `s1_t07.tif`, tells stacks apart; one that does not, such as a time stamp, is
    ignored. A repeating number after the label of a channel or a position is never the frame's.
    """
    distinct = [len(set(column)) for column in zip(*numbers, strict=True)]
    positions, text_before = range(len(distinct)), pattern.split("0")
    labelled = [
        distinct[position] < len(numbers) and bool(_OTHER_STACK.search(text_before[position]))
        for position in positions
    ]
    frame = max(
        positions,
        key=lambda position: (
            distinct[position] > 1 and not labelled[position],
            distinct[position],
        ),
        default=None,
    )
    return [
        position
        for position in positions
        if position != frame and (labelled[position] or 2 * distinct[position] <= len(numbers))
    ]
