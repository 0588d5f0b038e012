"""What `train` and `tune` share before any training: where they start, and what they read."""

from pathlib import Path
from typing import Any

from dictlearn_cli.batch.planning import refuse_overwriting
from dictlearn_cli.batch.selection import inputs_of_one_output
from dictlearn_cli.cli.call import Call
from dictlearn_cli.settings.errors import SettingsError
from dictlearn_cli.settings.training import CheckpointSettings
from dictlearn_cli.tasks.checkpoints import checkpoint_path


def init_file(init: str, starts: tuple[str, ...]) -> Path | None:
    """The file that `--init` names, unless it is one of the built-in `starts`."""
    if init in starts:
        return None
    if init != "-" and not Path(init).exists():
        raise SettingsError(
            f"init is {init!r}, but must be {', '.join(starts)} or an existing file"
        )
    return Path(init)


def resumed_settings(call: Call, stored: dict[str, Any]) -> dict[str, Any]:
    """Those of the earlier run. A length that is typed replaces its steps and its epochs alike."""
    if "steps" in call.typed or "epochs" in call.typed:
        return stored | {"steps": None, "epochs": None}
    return dict(stored)


def training_inputs(call: Call, init: Path | None) -> list[Path]:
    """The files to train on, or none to stop. Neither output nor checkpoint may replace one."""
    paths = [found.path for found in inputs_of_one_output(call)]
    writes = call.output, checkpoint_path(call.settings(CheckpointSettings), call.output)
    refuse_overwriting(filter(None, writes), [*paths, *call.reads, *filter(None, [init])])
    return paths
