"""Where a run keeps its checkpoint, and what it resumes from.

A checkpoint never replaces the output, so an older output survives a run that fails.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dictlearn_cli.io.ownership import state_of
from dictlearn_cli.io.seal import State
from dictlearn_cli.io.streams import is_standard_stream
from dictlearn_cli.io.temporary import one_at_a_time, temporary_file
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.training import CheckpointSettings


@dataclass(frozen=True)
class Checkpoints:
    """The checkpoint settings, resolved to files."""

    path: Path | None  # None for an output that is a stream or a device, unless one is named
    interval: float  # in seconds
    resume: bool
    resumed: Path | None  # the checkpoint, or else a finished output, which more steps may extend


NO_CHECKPOINTS = Checkpoints(path=None, interval=0, resume=False, resumed=None)


def plan_checkpoints(settings: CheckpointSettings, output: str) -> Checkpoints:
    path, resumed = _checkpoint_path(settings, output), None
    if settings.resume:
        if path is None:
            raise SettingsError(
                f"resume has nothing to read with output {output}; name a checkpoint"
            )
        candidates = [path] if is_standard_stream(output) else [path, Path(output)]
        resumed = next((one for one in candidates if one.is_file()), None)
    return Checkpoints(path, settings.checkpoint_every, settings.resume, resumed)


def _checkpoint_path(settings: CheckpointSettings, output: str) -> Path | None:
    if settings.checkpoint is None:
        on_disk = not is_standard_stream(output) and (
            Path(output).is_file() or not Path(output).exists()
        )
        return Path(f"{output}.checkpoint") if on_disk else None
    path = Path(settings.checkpoint)
    if is_standard_stream(path) or path.resolve() == Path(output).resolve():
        raise SettingsError(f"checkpoint is {path}, but must be a file other than the output")
    return path


def remove_checkpoint(path: Path) -> None:
    """Claiming its temporary file also sweeps away one that a killed run left half written."""
    place = path.parent, path.name
    with suppress(OSError), temporary_file(*place), one_at_a_time(*place):
        if state_of(path) in (State.UNCHANGED, State.CUT_SHORT):
            path.unlink()
