"""The work of `encode`: coding images, vectors and patch files into one codes file.

The inputs are split into tasks of a fixed number of patches, so the result does not depend on the
threads or workers. Tasks read and code; their rows come back in order, and this process writes.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.arrays.preprocessing import Preprocessing, whole_norms
from dictlearn_cli.arrays.tally import Tally
from dictlearn_cli.batch.choice import open_runner
from dictlearn_cli.batch.masks import Masks
from dictlearn_cli.batch.run import Run
from dictlearn_cli.batch.runner import Outcome, attempt
from dictlearn_cli.batch.selection import recording_one_output
from dictlearn_cli.io.codes_writing import create_codes
from dictlearn_cli.io.discovery import Input
from dictlearn_cli.io.images import read_layout
from dictlearn_cli.settings.encoding import EncodingPlan
from dictlearn_cli.settings.errors import AllFailed, InputError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.tasks.encoder import Coded, Encoder, Task, code_task
from dictlearn_cli.tasks.vector_hint import warn_of_vectors

# A round figure: a task's codes take a few megabytes, and it lasts far longer than its dispatch.
VALUES_PER_TASK = 2**21


def encode_files(run: Run, inputs: Masks, dictionary: Dictionary, plan: EncodingPlan) -> None:
    paths = [found.path for found in inputs]
    if plan.whole and len(dictionary.patch_size) == 1:
        dictionary = _shaped_like(paths[0], dictionary, plan.reading)
    if not plan.whole and len(dictionary.patch_size) > 1:
        warn_of_vectors(run.report, paths, plan.vectors, plan.reading)
    with recording_one_output(run, paths) as provenance:
        tasks = _plan_tasks(run, inputs, Encoder(dictionary, plan))
        dictionary = _with_resolved_coding(Encoder(dictionary, plan), tasks)
        _write(run, paths, tasks, Encoder(dictionary, plan), provenance)


def _shaped_like(picture: Path, dictionary: Dictionary, reading: ReadSettings) -> Dictionary:
    """Atoms that are plain vectors, in the shape of a picture if they are of its length."""
    layout = read_layout(picture, reading)
    shaped = dictionary.shaped((layout.height, layout.width))
    # Imported atoms say nothing of preprocessing, and pictures get the usual one.
    return shaped if dictionary.settings else replace(shaped, preprocessing=Preprocessing())


def _plan_tasks(run: Run, inputs: Masks, encoder: Encoder) -> list[Task]:
    """Read every header. An input that cannot be coded is reported, and gets no task."""
    tasks, dictionary = [], encoder.dictionary
    for number, (found, mask) in enumerate(inputs.items()):
        outcome = attempt(lambda files, *_: encoder.open(*files)[1], (found, mask), None, 1)
        if outcome.error is not None:
            run.report.failure(found.path, outcome.error)
            continue
        values = outcome.value.rows_per_patch(dictionary) * dictionary.atoms.shape[1]
        count, length = outcome.value.n_patches, max(VALUES_PER_TASK // values, 1)
        if run.scheduler:  # A worker has another working directory.
            found, mask = Input(found.path.absolute(), found.name), mask and mask.absolute()
        for start in range(0, count, length):
            patches = range(start, min(start + length, count))
            tasks.append(Task(number, found, mask, patches, count))
    if not tasks:
        raise AllFailed
    return tasks


def _with_resolved_coding(encoder: Encoder, tasks: Sequence[Task]) -> Dictionary:
    """The dictionary with the preprocessing and settings that its codes will be made with."""
    dictionary, coding = encoder.dictionary, encoder.plan.coding
    (n_atoms, length), preprocessing = dictionary.atoms.shape, dictionary.preprocessing
    norm = _rms_norm(encoder, tasks) if coding.follows_data and not preprocessing.normalize else 1
    if coding.refit is None:
        coding = replace(coding, refit=_codes_are_for_rebuilding(dictionary, encoder.plan))
    settings = coding.resolved(n_atoms, length, norm / math.sqrt(length)).as_config()
    if encoder.plan.nodata is not None:  # For `reconstruct`, which gives it back.
        settings["nodata"] = encoder.plan.nodata
    if coding.max_error is not None:  # The error target is in the image's own units.
        preprocessing = replace(preprocessing, normalize=False)
    return replace(
        dictionary, preprocessing=preprocessing, settings=settings, usage=None, history={}
    )


def _codes_are_for_rebuilding(dictionary: Dictionary, plan: EncodingPlan) -> bool:
    """Those of image patches are. Those of vectors and whole pictures usually serve as features."""
    return len(dictionary.patch_size) > 1 and not (plan.whole or plan.vectors.vectors)


def _rms_norm(encoder: Encoder, tasks: Sequence[Task]) -> float:
    """The scale of the signals, from the first task that can be read and is not all zero."""
    for task in tasks:
        with suppress(InputError):  # It is reported when the task is coded.
            if squares := float(np.square(whole_norms(encoder.signals(task)), dtype=float).mean()):
                return math.sqrt(squares)
    return 1.0


def _write(
    run: Run, paths: Sequence[Path], tasks: Sequence[Task], encoder: Encoder, provenance: str
) -> None:
    dictionary, n_rows, nonzeros, tally = encoder.dictionary, 0, 0, Tally()
    reads = [paths[task.number] for task in tasks if task.patches.start == 0]
    with (
        open_runner(run.threads, run.scheduler, reads=reads) as runner,
        run.report.progress(sum(len(task.patches) for task in tasks), "patch") as bar,
        create_codes(run.output, dictionary, provenance, pack=encoder.plan.encoding.pack) as writer,
    ):
        outcomes = runner.map(code_task, tasks, encoder)
        for number, of_input in groupby(outcomes, key=lambda outcome: outcome.item.number):
            parts: list[Tally] = []
            results = _results(of_input, bar, parts)
            try:
                entry, first, _ = next(results)
                assert entry is not None
                its_nonzeros = writer.add(entry, chain([first], (coded.run for coded in results)))
            except InputError as error:
                run.report.failure(paths[number], str(error))
                continue
            its_rows = entry.n_patches * entry.rows_per_patch(dictionary)
            n_rows, nonzeros = n_rows + its_rows, nonzeros + its_nonzeros
            its_tally = reduce(Tally.plus, parts)
            tally = tally.plus(its_tally)
            run.report.detail(
                f"{paths[number]}: {entry.describe()}; {its_rows} codes with "
                f"{its_nonzeros / its_rows:.1f} non-zeros each; {_error_in_words(its_tally)}"
            )
        if not writer.count:
            raise AllFailed
    run.report.aside(f"{nonzeros / n_rows:.1f} non-zeros a code; {_error_in_words(tally)}")
    run.report.result(
        run.output,
        output=run.output,
        status="written",
        n_images=writer.count,
        n_codes=n_rows,
        nonzeros=nonzeros / n_rows,
        relative_error=tally.relative_error,
        rms_error=tally.rms_error,
        settings=dictionary.settings,
    )


def _error_in_words(tally: Tally) -> str:
    return f"relative error {tally.relative_error:.3g}, RMS error {tally.rms_error:.3g}"


def _results(outcomes: Iterable[Outcome], bar: Any, tallies: list[Tally]) -> Iterator[Coded]:
    """The results of one input's tasks, whose `tallies` are collected. A failure ends them."""
    for outcome in outcomes:
        bar.update(len(outcome.item.patches))
        if outcome.error is not None:
            raise InputError(outcome.error)
        tallies.append(outcome.value.tally)
        yield outcome.value
