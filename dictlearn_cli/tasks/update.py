"""The work of `train --update`: find the inputs that are new, and learn from them alone."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dictlearn_cli.arrays.dictionary import Dictionary
from dictlearn_cli.batch.run import Run
from dictlearn_cli.batch.selection import recording_one_output
from dictlearn_cli.compute.devices import to_host
from dictlearn_cli.io.dictionary_file import load_learned, save_dictionary
from dictlearn_cli.io.fingerprints import FileState, file_states, sha256
from dictlearn_cli.io.ownership import WrittenMeanwhile
from dictlearn_cli.io.provenance import stored_record
from dictlearn_cli.io.resume_group import Progress, load_progress
from dictlearn_cli.io.seen_inputs import Mark, mark_inputs, new_inputs, with_marks
from dictlearn_cli.io.update_group import Learned
from dictlearn_cli.models.dictionary.update import Statistics, UpdateProblem
from dictlearn_cli.settings.errors import AllCodesZero, DictlearnError, NothingToLearn
from dictlearn_cli.settings.warning import warn
from dictlearn_cli.tasks.train import TrainingData, TrainingJob, gather_data
from dictlearn_cli.tasks.training_run import TrainingSession, train_and_report


@dataclass(frozen=True)
class Base:
    """The dictionary that an update starts from."""

    dictionary: Dictionary
    learned: Learned | None  # Files of version 1 lack it.
    states: list[FileState]  # of its file, before that was read


def load_base(path: Path) -> Base:
    states = file_states([path])
    return Base(*load_learned(path), states)


@dataclass(frozen=True)
class Inputs:
    """The inputs of an update, sorted by whether the dictionary has learned from them."""

    new: list[Path]
    marks: dict[Path, Mark]  # of all the inputs
    seen: list[Mark]  # of all that it has learned from, among the inputs or not


def sort_inputs(paths: Sequence[Path], variable: str | None, base: Base) -> Inputs:
    seen = base.learned.seen if base.learned else []
    marks = mark_inputs(paths, variable, seen)
    if not base.learned:
        seen = [marks[path] for path in _first_inputs(list(marks), base.states[0])]
    return Inputs(new_inputs(paths, marks, seen), marks, seen)


def _first_inputs(paths: list[Path], dictionary: FileState) -> list[Path]:
    """Version 1 has one hash of all its inputs, which may be these, or those older than it."""
    recorded = (stored_record(dictionary.path) or {}).get("input")
    with suppress(OSError):
        older = [
            path
            for path in paths
            if all(state.modified <= dictionary.modified for state in file_states([path]))
        ]
        for candidates in (older, paths):
            if isinstance(recorded, dict) and recorded.get("sha256") == sha256(
                file_states(candidates)
            ):
                return candidates
    return []


def update_dictionary(
    run: Run, job: TrainingJob, base: Base, inputs: Inputs, forget: float
) -> None:
    """The output is `base`'s file, and has been claimed since that was read."""
    if file_states([run.output]) != base.states:
        raise WrittenMeanwhile(f"{run.output} was written by someone else just now; run again")
    try:
        with recording_one_output(run, list(job.masks)) as provenance:
            data = gather_data(run, job, base.dictionary, exactly=True)
            _learn(run, job, data, base, inputs, forget, provenance)
    except (NothingToLearn, AllCodesZero) as reason:
        # One black frame must not fail a nightly job until the next picture arrives.
        warn(f"it stays as it is: {reason}", run.output)
        report_unchanged(run)


def report_unchanged(run: Run) -> None:
    run.report.aside(f"{run.output}: nothing new to learn from")
    run.report.record(output=run.output, status="skipped", n_inputs=0)


def _learn(
    run: Run,
    job: TrainingJob,
    data: TrainingData,
    base: Base,
    inputs: Inputs,
    forget: float,
    provenance: str,
) -> None:
    learner = data.learner
    initial = learner.start(base.dictionary.atoms)
    start = to_host(initial.weights)
    earlier = base.learned.statistics if base.learned else _estimated(base, data, start)
    earlier = earlier.forgetting(forget, start)
    problem = UpdateProblem(learner.problem, data.count, earlier, initial.weights)
    learned = [inputs.marks[path] for path in data.sources if path in inputs.marks]
    seen = with_marks(inputs.seen, inputs.marks.values(), learned)
    updates = 1 + (base.learned.updates if base.learned else 0)

    def write(path: Path | str, progress: Progress) -> None:
        learner.require_codes(progress.state)
        statistics = earlier.joined(learner.statistics(progress.state.weights, data.count))
        dictionary = data.dictionary(progress.state, statistics)
        save_dictionary(path, dictionary, None, provenance, Learned(statistics, seen, updates))

    session = TrainingSession(replace(learner.training, problem=problem), initial, "", "", write)
    new_share = data.count / (earlier.count + data.count)
    facts = data.facts() | {"updates": updates, "new_share": new_share}
    train_and_report(run, session, job.checkpoints, **facts)


def _estimated(base: Base, data: TrainingData, atoms: np.ndarray) -> Statistics:
    """For a file of version 1, which has the usage of its atoms and the size of its sample.

    An atom's entries are taken to have been as large as the mean entry is for the new signals.
    """
    new = data.learner.statistics(data.learner.xp.asarray(atoms), data.count)
    usage = new.usage if base.dictionary.usage is None else base.dictionary.usage
    energy = usage * (new.energy.sum() / new.usage.sum() if new.usage.any() else 0)
    count = data.count
    with suppress(DictlearnError, ValueError):  # The fingerprint opens with the number of signals.
        sampled = int(load_progress(base.states[0].path).fingerprint.partition("x")[0])
        count = max(sampled, 1) * data.patches_per_signal
    return Statistics(count, energy.astype(float), usage, atoms)
