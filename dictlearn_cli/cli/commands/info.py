"""`dictlearn info`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from dictlearn_cli.cli.call import Call
from dictlearn_cli.cli.command import command
from dictlearn_cli.cli.reporter import printable
from dictlearn_cli.io.discovery import find_inputs
from dictlearn_cli.settings.errors import DictlearnError
from dictlearn_cli.settings.fields import names_dct
from dictlearn_cli.settings.files import ReadSettings

LISTED_WITHOUT_VERBOSE = 10


@command("FILE...", example="dictlearn info dictionary.h5 photo.jpg", groups=[ReadSettings])
def info(call: Call) -> None:
    """Describe dictionaries, codes, patch files, denoisers and images."""
    from dictlearn_cli.io.inspection import inspect_file

    given = call.arguments["file"]
    built_in = [word for word in given if names_dct(word) and not Path(word).is_dir()]
    files = [word for word in given if word not in built_in]
    for path in built_in + [found.path for found in find_inputs(files)]:
        try:
            facts = inspect_file(path, call.settings(ReadSettings))
        except DictlearnError as error:
            call.report.failure(path, str(error))
            continue
        lines = [str(path), *_lines(facts, "  ", call.report.settings.verbose)]
        call.report.result("\n".join(map(printable, lines)), file=path, **facts)


def _lines(facts: dict[str, Any], indent: str, verbose: bool) -> Iterator[str]:
    for key, value in facts.items():
        if isinstance(value, dict):
            yield f"{indent}{key}:"
            yield from _lines(value, indent + "  ", verbose)
        elif key == "images":
            yield f"{indent}{key}:"
            for image in value if verbose else value[:LISTED_WITHOUT_VERBOSE]:
                others = (f"{name} {_text(item)}" for name, item in image.items() if name != "name")
                yield f"{indent}  {image['name']}: {', '.join(others)}"
            if not verbose and len(value) > LISTED_WITHOUT_VERBOSE:
                yield f"{indent}  and {len(value) - LISTED_WITHOUT_VERBOSE} more, which -v lists"
        elif value is not None:
            yield f"{indent}{key}: {_text(value)}"


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return "x".join(map(str, value))
    if isinstance(value, list):
        return ", ".join(map(_text, value)) or "none"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
