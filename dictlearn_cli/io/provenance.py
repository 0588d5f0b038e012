"""Reading back the record of how a file was made, from an image or one of our HDF5 files."""

import json
from pathlib import Path
from typing import Any

from dictlearn_cli.io.formats import format_of_contents
from dictlearn_cli.io.stored_provenance import read_provenance


def stored_record(path: Path | str) -> dict[str, Any] | None:
    """None for a file that has no record, and an empty one for a record that is damaged."""
    return record_and_seal(path)[0]


def record_and_seal(path: Path | str) -> tuple[dict[str, Any] | None, str | None]:
    """The `stored_record`, and the seal that was stored in it."""
    text = read_provenance(path)
    if text is None and format_of_contents(path) == "hdf5":
        from dictlearn_cli.io.hdf5 import hdf5_provenance  # This imports NumPy.

        text = hdf5_provenance(path)
    if text is None:
        return None, None
    try:
        record = json.loads(text)
    except (ValueError, RecursionError):
        return {}, None
    if not isinstance(record, dict):
        return {}, None
    seal = record.pop("seal", None)
    return None if seal and not record else record, seal
