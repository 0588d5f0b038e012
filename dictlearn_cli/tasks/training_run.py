"""Running a training loop for a command: with a progress bar, checkpoints and signals."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dictlearn_cli.batch.signals import deferred_signals
from dictlearn_cli.cli.call import Call
from dictlearn_cli.optimise.loop import INTERRUPTED, Training, Watcher
from dictlearn_cli.optimise.state import TrainingState
from dictlearn_cli.settings.training import CheckpointSettings
from dictlearn_cli.tasks.checkpoints import checkpoint_path, remove_checkpoint

# Writes the state to a path, as a file of the output's own format.
Save = Callable[[Path | str, TrainingState], None]


def train_and_report(
    call: Call, training: Training, state: TrainingState, save: Save, **facts: Any
) -> None:
    """Train, write the output, and report it with `facts` about the model."""
    if call.settings(CheckpointSettings).resume:
        call.report.note(
            f"resuming at step {state.step}" if state.step else "nothing to resume yet"
        )
    reason = _train_and_save(call, training, state, save)
    measures = _latest_measures(state)
    if call.report.on_terminal or call.report.settings.verbose:
        call.report.note(f"step {state.step}, after {state.seconds:.1f} s: {_in_words(measures)}")
    run = {"steps": state.step, "seconds": state.seconds, "stopped_by": reason}
    call.report.result(call.output, output=call.output, status="written", **facts | run | measures)


def _train_and_save(call: Call, training: Training, state: TrainingState, save: Save) -> str:
    """Run to a stop, write the output, and return the setting that ended the run.

    After SIGINT or SIGTERM it writes a checkpoint instead, and raises `Interrupted`.
    """
    settings = call.settings(CheckpointSettings)
    checkpoint = checkpoint_path(settings, call.output)
    with deferred_signals() as signalled:
        with call.report.progress(training.steps, "step", initial=state.step) as bar:
            watcher = _Follower(call, bar, signalled, save, checkpoint, settings.checkpoint_every)
            reason = training.run(state, watcher)
        if reason != INTERRUPTED:
            save(call.output, state)
            if checkpoint:
                remove_checkpoint(checkpoint)
        elif checkpoint:
            save(checkpoint, state)
            call.report.note(f"step {state.step} is saved in {checkpoint}; go on with --resume")
    return reason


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
    call: Call
    bar: Any
    signalled: Callable[[], bool]
    save: Save
    checkpoint: Path | None
    interval: float
    saved_at: float = field(default_factory=time.monotonic)

    def after_step(self, state: TrainingState, steps: int) -> None:
        self.bar.update()
        if state.history and state.history["step"][-1] == state.step:
            measures = _latest_measures(state)
            held_out = {k.removeprefix("held_out_"): v for k, v in measures.items()}
            self.bar.set_postfix(held_out)
            self.call.report.detail(f"step {state.step} of {steps}: {_in_words(measures)}")
        if self.checkpoint and time.monotonic() - self.saved_at >= self.interval:
            self.save(self.checkpoint, state)
            self.saved_at = time.monotonic()

    def wants_to_stop(self) -> bool:
        return self.signalled()
