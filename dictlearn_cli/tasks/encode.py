"""Coding images, vectors and patch files into one codes file.

The inputs are cut into runs of a fixed number of patches, whatever the threads or workers. Runs
read and code; their rows come back in order, and only this process writes.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import chain, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.arrays.preprocessing import Preprocessing, row_norms
from dictlearn_cli.batch.choice import open_runner
from dictlearn_cli.batch.run import Run
from dictlearn_cli.batch.runner import LocalRunner, Outcome, Runner, attempt
from dictlearn_cli.batch.selection import recording_one_output
from dictlearn_cli.io.codes_writing import CodesWriter, create_codes
from dictlearn_cli.io.discovery import Input
from dictlearn_cli.io.images import read_layout
from dictlearn_cli.settings.coding import CodingSettings
from dictlearn_cli.settings.encoding import EncodingPlan
from dictlearn_cli.settings.errors import AllFailed, InputError
from dictlearn_cli.settings.files import ReadSettings
from dictlearn_cli.tasks.encoder import Coded, Cutting, Encoder, PatchRun, code_run
from dictlearn_cli.tasks.vector_hint import warn_of_vectors

# Values per run: its codes take a few megabytes, and it lasts far longer than handing it out.
RUN_VALUES = 2**21


class Summary(NamedTuple):
    """What was stored for one input."""

    reading: str
    n_rows: int
    nonzeros: int


def encode_files(
    run: Run, inputs: Sequence[Input], dictionary: Dictionary, plan: EncodingPlan
) -> None:
    paths, reading = [found.path for found in inputs], plan.reading
    whole = plan.whole
    if whole and len(dictionary.patch_size) == 1:
        dictionary = _shaped_like(paths[0], dictionary, reading)
    if not whole and len(dictionary.patch_size) > 1:
        warn_of_vectors(run.report, paths, plan.vectors, reading)
    stride = plan.encoding.strides(dictionary.patch_size)
    cutting = Cutting(stride, whole, plan.vectors, reading)
    shared = cutting, plan.device
    with recording_one_output(run, paths) as provenance:
        with closing(Encoder(dictionary, *shared)) as surveyor:
            runs = plan_runs(inputs, surveyor, run.report.failure)
            if not runs:
                raise AllFailed
            dictionary = resolve_coding(plan.coding, surveyor, runs)
        with closing(Encoder(dictionary, *shared)) as encoder:
            _write(run, runs, encoder, provenance, plan.encoding.pack)


def _shaped_like(picture: Path, dictionary: Dictionary, reading: ReadSettings) -> Dictionary:
    """Atoms that are plain vectors, in the shape of a picture if they are of its length."""
    layout = read_layout(picture, reading)
    shaped = dictionary.shaped((layout.height, layout.width))
    # Imported atoms say nothing of preprocessing, and pictures get the usual one.
    return shaped if dictionary.settings else replace(shaped, preprocessing=Preprocessing())


def _write(
    run: Run, runs: Sequence[PatchRun], encoder: Encoder, provenance: str, pack: bool
) -> None:
    paths = [part.source.path for part in runs if part.patches.start == 0]
    n_rows = nonzeros = 0
    with (
        open_runner(run.threads, run.scheduler, reads=paths) as runner,
        run.report.progress(sum(len(part.patches) for part in runs), "patch") as bar,
        create_codes(run.output, encoder.dictionary, provenance, pack=pack) as writer,
    ):
        for outcome in encode_runs(runs, encoder, runner, writer, bar.update):
            if outcome.error is not None:
                run.report.failure(outcome.item, outcome.error)
                continue
            stored = outcome.value
            n_rows, nonzeros = n_rows + stored.n_rows, nonzeros + stored.nonzeros
            run.report.detail(
                f"{outcome.item}: {stored.reading}; {stored.n_rows} codes with "
                f"{stored.nonzeros / stored.n_rows:.1f} non-zeros each"
            )
        if not writer.count:
            raise AllFailed
    run.report.result(
        run.output,
        output=run.output,
        status="written",
        n_images=writer.count,
        n_codes=n_rows,
        nonzeros=nonzeros / n_rows,
        settings=encoder.dictionary.settings,
    )


def plan_runs(
    inputs: Sequence[Input], encoder: Encoder, failed: Callable[[Path, str], None]
) -> list[PatchRun]:
    """Read every header. An input that cannot be coded goes to `failed`, and gets no run."""
    runs = []
    for number, found in enumerate(inputs):
        outcome = attempt(lambda found, *_: encoder.survey(found), found, None, 1)
        if outcome.error is not None:
            failed(found.path, outcome.error)
            continue
        entry, dictionary = outcome.value, encoder.dictionary
        values = entry.rows_per_patch(dictionary) * dictionary.atoms.shape[1]
        count, length = entry.n_patches, max(RUN_VALUES // values, 1)
        runs += [
            PatchRun(number, found, range(start, min(start + length, count)), count)
            for start in range(0, count, length)
        ]
    return runs


def resolve_coding(
    coding: CodingSettings, encoder: Encoder, runs: Sequence[PatchRun]
) -> Dictionary:
    """The dictionary with the preprocessing and settings that its codes will be made with."""
    dictionary = encoder.dictionary
    n_atoms, length = dictionary.atoms.shape
    needs_scale = coding.follows_data and not dictionary.preprocessing.normalize
    norm = _rms_norm(encoder, runs) if needs_scale else 1
    settings = coding.resolved(n_atoms, length, norm / math.sqrt(length)).as_config()
    preprocessing = dictionary.preprocessing
    if coding.max_error is not None:  # The error target is in the image's own units.
        preprocessing = replace(preprocessing, normalize=False)
    return replace(
        dictionary, preprocessing=preprocessing, settings=settings, usage=None, history={}
    )


def encode_runs(
    runs: Sequence[PatchRun],
    encoder: Encoder,
    runner: Runner,
    writer: CodesWriter,
    advance: Callable[[int], None],
) -> Iterator[Outcome]:
    """An outcome per input, whose item is its path and whose value is a `Summary`."""
    sent = runs if isinstance(runner, LocalRunner) else [part.absolute() for part in runs]
    outcomes = zip(runs, runner.map(code_run, sent, encoder), strict=True)
    for (_, source), group in groupby(outcomes, key=lambda pair: pair[0][:2]):
        try:
            results = (_value(one, advance) for _, one in group)
            yield Outcome(source.path, _store(results, writer, encoder.dictionary))
        except InputError as error:
            yield Outcome(source.path, error=str(error))


def _rms_norm(encoder: Encoder, runs: Sequence[PatchRun]) -> float:
    """The scale of the signals, from the first run that can be read and is not all zero."""
    for part in runs:
        with suppress(InputError):  # It is reported when the run is coded.
            if squares := float(np.square(row_norms(encoder.signals(part)), dtype=float).mean()):
                return math.sqrt(squares)
    return 1.0


def _store(results: Iterator[Coded], writer: CodesWriter, dictionary: Dictionary) -> Summary:
    first = next(results)
    entry = first.entry
    assert entry is not None
    nonzeros = writer.add(entry, (coded.run for coded in chain([first], results)))
    kind = "vectors" if entry.matrix else "patches"
    reading = entry.layout.describe() if entry.layout else f"{entry.n_patches} {kind}"
    return Summary(reading, entry.n_patches * entry.rows_per_patch(dictionary), nonzeros)


def _value(outcome: Outcome, advance: Callable[[int], None]) -> Coded:
    advance(len(outcome.item.patches))
    if outcome.error is not None:
        raise InputError(outcome.error)
    return outcome.value
