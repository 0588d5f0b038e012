"""Running a training loop for a command: with a progress bar, checkpoints and signals."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dictlearn_cli.batch.run import Listener, Run
from dictlearn_cli.batch.signals import deferred_signals
from dictlearn_cli.compute.devices import namespace_of
from dictlearn_cli.io.damage import reporting_damage
from dictlearn_cli.io.resume_group import Progress, load_progress
from dictlearn_cli.optimise.loop import INTERRUPTED, Training, Watcher
from dictlearn_cli.optimise.state import TrainingState
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.tasks.checkpoints import Checkpoints, remove_checkpoint


@dataclass(frozen=True)
class TrainingSession:
    """The training of a dictionary or a denoiser on given data."""

    training: Training
    first: TrainingState  # unless it is resumed
    fingerprint: str  # of the data
    identity: str  # in words, what a resumed run must share with the one before
    write: Callable[[Path | str, Progress], None]  # as a file of the output's own format

    # Writes the output in place of `write`, and returns what it has to report.
    conclude: Callable[[str, Progress], dict[str, Any]] | None = None

    def finish(self, path: str, state: TrainingState) -> dict[str, Any]:
        progress = Progress(state, self.fingerprint)
        return (self.conclude or self.write)(path, progress) or {}

    def save(self, path: Path | str, state: TrainingState) -> None:
        self.write(path, Progress(state, self.fingerprint))

    def resume(self, path: Path) -> TrainingState:
        state, fingerprint = load_progress(path)
        if fingerprint != self.fingerprint or state.shapes() != self.first.shapes():
            raise SettingsError(
                f"{path} cannot be resumed, since its {self.identity} were different; "
                "give the inputs and settings of that run, or leave out resume"
            )
        with reporting_damage(path):
            self.training.problem.check(state.weights, state.memory)
        return TrainingState.from_arrays(state.to_arrays(), namespace_of(self.first.weights))


def train_and_report(
    run: Run, session: TrainingSession, checkpoints: Checkpoints, **facts: Any
) -> None:
    """Train, write the output, and report it with `facts` about the model."""
    state = session.resume(checkpoints.resumed) if checkpoints.resumed else session.first
    if checkpoints.resume:
        run.report.note(f"resuming at step {state.step}" if state.step else "nothing to resume yet")
    reason, verdict = _train_and_save(run, session, checkpoints, state)
    measures = _latest_measures(state)
    run.report.aside(f"step {state.step}, after {state.seconds:.1f} s: {_in_words(measures)}")
    end = {"steps": state.step, "seconds": state.seconds, "stopped_by": reason}
    run.report.result(
        run.output, output=run.output, status="written", **facts | end | measures | verdict
    )


def _train_and_save(
    run: Run, session: TrainingSession, checkpoints: Checkpoints, state: TrainingState
) -> tuple[str, dict[str, Any]]:
    """Run to a stop and write the output. Returns the setting that ended it, and any verdict.

    After SIGINT or SIGTERM it writes a checkpoint instead, and raises `Interrupted`.
    """
    checkpoint, training, save = checkpoints.path, session.training, session.save
    with deferred_signals() as signalled:
        with run.report.progress(training.steps, "step", initial=state.step) as bar:
            watcher = _Follower(run.report, bar, signalled, save, checkpoint, checkpoints.interval)
            reason = training.run(state, watcher)
        if reason != INTERRUPTED:
            verdict = session.finish(run.output, state)
            if checkpoint:
                remove_checkpoint(checkpoint)
        elif checkpoint:
            save(checkpoint, state)
            run.report.note(f"step {state.step} is saved in {checkpoint}; go on with --resume")
    return reason, verdict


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


@dataclass
class _Follower(Watcher):
    report: Listener
    bar: Any
    signalled: Callable[[], bool]
    save: Callable[[Path, TrainingState], None]
    checkpoint: Path | None
    interval: float
    saved_at: float = field(default_factory=time.monotonic)

    def after_step(self, state: TrainingState, steps: int) -> None:
        self.bar.update()
        if state.history and state.history["step"][-1] == state.step:
            measures = _latest_measures(state)
            held_out = {k.removeprefix("held_out_"): v for k, v in measures.items()}
            self.bar.set_postfix(held_out)
            self.report.detail(f"step {state.step} of {steps}: {_in_words(measures)}")
        if self.checkpoint and time.monotonic() - self.saved_at >= self.interval:
            self.save(self.checkpoint, state)
            self.saved_at = time.monotonic()

    def wants_to_stop(self) -> bool:
        return self.signalled()
