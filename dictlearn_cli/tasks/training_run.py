"""Running a training loop for a command: with a progress bar, checkpoints and signals."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dictlearn_cli.batch.run import Run
from dictlearn_cli.batch.signals import deferred_signals
from dictlearn_cli.compute.devices import namespace_of
from dictlearn_cli.io.damage import reporting_damage
from dictlearn_cli.io.ownership import WrittenMeanwhile
from dictlearn_cli.io.resume_group import Progress, load_progress
from dictlearn_cli.optimise.loop import INTERRUPTED, Training
from dictlearn_cli.optimise.state import TrainingState
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.warning import warn
from dictlearn_cli.tasks.checkpoints import Checkpoints, remove_checkpoint


@dataclass(frozen=True)
class TrainingSession:
    """The training of a dictionary or a denoiser on given data."""

    training: Training
    initial: TrainingState  # unless it is resumed
    fingerprint: str  # of the data, which a resumed run must share with the one before
    identity: str  # what a resumed run must share with it, in words for the error
    write: Callable[[Path | str, Progress], None]  # a checkpoint, or the output
    # If given, it writes the output in place of `write`, and returns more facts to report.
    finish: Callable[[str, Progress], Mapping[str, Any]] | None = None


def train_and_report(
    run: Run, session: TrainingSession, checkpoints: Checkpoints, **facts: Any
) -> None:
    """Train, write the output, and report it with `facts` about the model.

    After SIGINT or SIGTERM it writes a checkpoint instead, and raises `Interrupted`.
    """
    state = _resumed(session, checkpoints.resumed) if checkpoints.resumed else session.initial
    if checkpoints.resume:
        run.report.note(f"resuming at step {state.step}" if state.step else "nothing to resume yet")
    progress, checkpoint = Progress(state, session.fingerprint), checkpoints.path
    steps, saved_at = session.training.steps, time.monotonic()

    def after_step(state: TrainingState) -> bool:
        nonlocal saved_at
        bar.update()
        if state.history and state.history["step"][-1] == state.step:
            measures = _latest_measures(state)
            bar.set_postfix({k.removeprefix("held_out_"): v for k, v in measures.items()})
            run.report.detail(f"step {state.step} of {steps}: {_in_words(measures)}")
        if checkpoint and time.monotonic() - saved_at >= checkpoints.interval:
            try:
                session.write(checkpoint, progress)
            except WrittenMeanwhile:
                warn("another run keeps its checkpoint there, so this one has none", checkpoint)
            saved_at = time.monotonic()
        return signalled()

    with deferred_signals() as signalled:
        with run.report.progress(steps, "step", initial=state.step) as bar:
            reason = session.training.run(state, after_step)
        if reason != INTERRUPTED:
            verdict = (session.finish or session.write)(run.output, progress) or {}
            if checkpoint:
                remove_checkpoint(checkpoint)
        elif checkpoint:
            session.write(checkpoint, progress)
            run.report.note(f"step {state.step} is saved in {checkpoint}; go on with --resume")
    measures = _latest_measures(state)
    run.report.aside(f"step {state.step}, after {state.seconds:.1f} s: {_in_words(measures)}")
    facts |= {"steps": state.step, "seconds": state.seconds, "stopped_by": reason} | measures
    run.report.result(run.output, output=run.output, status="written", **facts, **verdict)


def _resumed(session: TrainingSession, path: Path) -> TrainingState:
    state, fingerprint = load_progress(path)
    if fingerprint != session.fingerprint or state.shapes() != session.initial.shapes():
        raise SettingsError(
            f"{path} cannot be resumed, since its {session.identity} were different; "
            "give the inputs and settings of that run, or leave out resume"
        )
    with reporting_damage(path):
        session.training.problem.check(state.weights, state.memory)
    return TrainingState.from_arrays(state.to_arrays(), namespace_of(session.initial.weights))


def _latest_measures(state: TrainingState) -> dict[str, float]:
    """The last row of the history, without the step and the schedules."""
    schedules = ("step", "learning_rate", "momentum")
    return {name: column[-1] for name, column in state.history.items() if name not in schedules}


def _in_words(measures: dict[str, float]) -> str:
    """Such as `objective 0.2671 (held out 0.268), nonzeros 11.2 (held out 11.3)`."""
    words: dict[str, list[str]] = {}
    for name, value in measures.items():
        measure = name.removeprefix("held_out_")
        text = f"{value:.4g}" if measure == name else f"(held out {value:.4g})"
        words.setdefault(measure.replace("_", " "), []).append(text)
    return ", ".join(" ".join([measure, *texts]) for measure, texts in words.items())
