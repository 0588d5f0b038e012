"""How files are named inside stored files. An absolute path would give away a user or a share."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dictlearn_cli.io.formats import split_dataset


def stored_names(paths: Sequence[str]) -> list[str]:
    """Relative paths as they are; of absolute ones, just enough of the end to tell them apart."""
    absolute = {path: split_dataset(path) for path in paths if Path(path).anchor}
    names: dict[str, str] = {}
    for length in range(1, max((len(file.parts) for file, _ in absolute.values()), default=0)):
        names = {
            path: "/".join(file.parts[1:][-length:]) + (f":{dataset}" if dataset else "")
            for path, (file, dataset) in absolute.items()
        }
        if len(set(names.values())) == len(set(absolute.values())):
            break
    return [names.get(path, path) for path in paths]


def stored_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """`settings`, with just the file's name for an absolute path."""
    return {
        key: stored_names([value])[0] if isinstance(value, str) else value
        for key, value in settings.items()
    }
