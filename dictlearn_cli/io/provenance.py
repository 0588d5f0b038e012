"""Reading back the record of how a file was made, from an image or one of our HDF5 files."""

import json
from pathlib import Path
from typing import Any

from dictlearn_cli.io.formats import format_of_contents
from dictlearn_cli.io.stored_provenance import read_provenance


def stored_record(path: Path | str) -> dict[str, Any] | None:
    """None for a file that has no record, and an empty one for a record that is damaged."""
    text = read_provenance(path)
    if text is None and format_of_contents(path) == "hdf5":
        from dictlearn_cli.io.hdf5 import hdf5_provenance  # This imports NumPy.

        text = hdf5_provenance(path)
    if text is None:
        return None
    try:
        record = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    return record if isinstance(record, dict) else {}
