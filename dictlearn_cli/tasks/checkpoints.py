"""Where a run keeps its checkpoint, and what it resumes from.

A checkpoint never replaces the output, so an older output survives a run that fails.
"""

from contextlib import suppress
from pathlib import Path

from dictlearn_cli.batch.planning import names_folder
from dictlearn_cli.io.streams import is_standard_stream
from dictlearn_cli.io.temporary import temporary_file
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.training import CheckpointSettings


def checkpoint_path(settings: CheckpointSettings, output: str) -> Path | None:
    """None for an output that is a stream or a device, unless a checkpoint is named."""
    if names_folder(output, several=False):  # better told now than after the training
        raise SettingsError(f"output {output} is a folder; name a file")
    if settings.checkpoint is None:
        on_disk = not is_standard_stream(output) and (
            Path(output).is_file() or not Path(output).exists()
        )
        return Path(f"{output}.checkpoint") if on_disk else None
    path = Path(settings.checkpoint)
    if is_standard_stream(path) or path.resolve() == Path(output).resolve():
        raise SettingsError(f"checkpoint is {path}, but must be a file other than the output")
    return path


def file_to_resume(settings: CheckpointSettings, output: str) -> Path | None:
    """The checkpoint, or else a finished output, which more steps may extend."""
    if not settings.resume:
        return None
    checkpoint = checkpoint_path(settings, output)
    if checkpoint is None:
        raise SettingsError(f"resume has nothing to read with output {output}; name a checkpoint")
    candidates = [checkpoint] if is_standard_stream(output) else [checkpoint, Path(output)]
    return next((path for path in candidates if path.is_file()), None)


def remove_checkpoint(path: Path) -> None:
    """Claiming its temporary file also sweeps away one that a killed run left half written."""
    with suppress(OSError), temporary_file(path.parent, path.name):
        path.unlink()
