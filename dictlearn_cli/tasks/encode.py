"""Coding images and patch files into one codes file.

The inputs are cut into tasks of a fixed number of patches, whatever the threads or workers. Tasks
read and code; their rows come back in order, and only this process writes.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dictlearn_cli.arrays.preprocessing import row_norms
from dictlearn_cli.batch.runner import LocalRunner, Outcome, Runner, attempt
from dictlearn_cli.io.codes_file import CodesWriter
from dictlearn_cli.io.discovery import Input
from dictlearn_cli.models.dictionary.model import Dictionary
from dictlearn_cli.settings.coding import CodingSettings
from dictlearn_cli.settings.errors import InputError
from dictlearn_cli.tasks.encoder import Coded, Encoder, Task, code_task

# Values per task: its codes take a few megabytes, and it lasts far longer than handing it out.
TASK_VALUES = 2**21


class Summary(NamedTuple):
    """What was stored for one input."""

    reading: str
    n_rows: int
    nonzeros: int


def plan_tasks(
    inputs: Sequence[Input], encoder: Encoder, failed: Callable[[Path, str], None]
) -> list[Task]:
    """Read every header. An input that cannot be coded goes to `failed`, and gets no task."""
    tasks = []
    for number, found in enumerate(inputs):
        outcome = attempt(lambda found, *_: encoder.survey(found), found, None, 1)
        if outcome.error is not None:
            failed(found.path, outcome.error)
            continue
        entry, dictionary = outcome.value, encoder.dictionary
        values = entry.rows_per_patch(dictionary) * dictionary.atoms.shape[1]
        count, length = entry.n_patches, max(TASK_VALUES // values, 1)
        tasks += [
            Task(number, found, range(start, min(start + length, count)), count)
            for start in range(0, count, length)
        ]
    return tasks


def resolve_coding(coding: CodingSettings, encoder: Encoder, tasks: Sequence[Task]) -> Dictionary:
    """The dictionary with the preprocessing and settings that its codes will be made with."""
    dictionary = encoder.dictionary
    n_atoms, length = dictionary.atoms.shape
    needs_scale = coding.chosen_penalty == "l1" and coding.lam is None
    norm = (
        _rms_norm(encoder, tasks) if needs_scale and not dictionary.preprocessing.normalize else 1
    )
    settings = coding.resolved(n_atoms, length, norm / math.sqrt(length)).as_config()
    preprocessing = dictionary.preprocessing
    if coding.max_error is not None:  # The error target is in the image's own units.
        preprocessing = replace(preprocessing, normalize=False)
    return replace(
        dictionary, preprocessing=preprocessing, settings=settings, usage=None, history={}
    )


def encode_tasks(
    tasks: Sequence[Task],
    encoder: Encoder,
    runner: Runner,
    writer: CodesWriter,
    advance: Callable[[int], None],
) -> Iterator[Outcome]:
    """An outcome per input, whose item is its path and whose value is a `Summary`."""
    sent = tasks if isinstance(runner, LocalRunner) else [task.absolute() for task in tasks]
    outcomes = zip(tasks, runner.map(code_task, sent, encoder), strict=True)
    for (_, source), group in groupby(outcomes, key=lambda pair: pair[0][:2]):
        try:
            yield Outcome(source.path, _store((_value(one, advance) for _, one in group), writer))
        except InputError as error:
            yield Outcome(source.path, error=str(error))


def _rms_norm(encoder: Encoder, tasks: Sequence[Task]) -> float:
    """The scale of the signals, from the first task that can be read and is not all zero."""
    for task in tasks:
        with suppress(InputError):  # It is reported when the task is coded.
            if squares := float(np.square(row_norms(encoder.signals(task)), dtype=float).mean()):
                return math.sqrt(squares)
    return 1.0


def _store(results: Iterator[Coded], writer: CodesWriter) -> Summary:
    first = next(results)
    assert first.entry is not None
    n_rows = 0
    with writer.entry(first.entry) as stored:
        for coded in chain([first], results):
            stored.append(coded.rows)
            n_rows += len(coded.rows.norms)
            for part, alpha in coded.alphas.items():
                stored.put_alpha(part, alpha)
    layout = first.entry.layout
    reading = layout.describe() if layout else f"{first.entry.n_patches} patches"
    return Summary(reading, n_rows, stored.nonzeros)


def _value(outcome: Outcome, advance: Callable[[int], None]) -> Coded:
    advance(len(outcome.item.patches))
    if outcome.error is not None:
        raise InputError(outcome.error)
    return outcome.value
